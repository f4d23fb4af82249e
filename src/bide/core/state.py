"""All that a run knows. Only `fold.apply` changes it, and it does so in place, so folding is linear.

- Every call without a result is waiting on exactly one step, open request or delegate.
- A request is in `open` or in `closed`, and never moves back.
- A run that has ended has no open request and starts no step.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict

from bide.core.agents import AgentSpec, RunInfo
from bide.core.approval import Approval, Decision, RequestOutcome, no_decision
from bide.core.budget import Account
from bide.core.feed import Ending, Status
from bide.core.files import FileRef
from bide.core.journal import Note
from bide.core.outcomes import Outcome, ToolReturned
from bide.core.payloads import Answer, ClientTool
from bide.core.people import Audience, identity, named
from bide.core.questions import Response
from bide.core.requests import (
    EarlierCall,
    ForkOrigin,
    Kind,
    Receipt,
    Request,
    StoredRequest,
    ThreadEntry,
    request_id,
)
from bide.core.steps import CheckEdit, RunTool, Step, Timer
from bide.core.transcript import RecordedUsage, Transcript, Usage
from bide.core.values import Json, JsonObject, Sparse, Unset, Value

ROOT = 0


class MutableModel(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Place(Value):
    """The owner of a step or a request: a frame, and perhaps one call of its current turn."""

    frame: int
    call: int | None = None


class ApprovedCall(Value):
    """An approved call, kept so that a repeat can be recognised and put to the same people."""

    earlier: EarlierCall
    digests: list[str]
    stages: list[Approval]
    asked: Audience
    """The first stage's audience."""


class PastCall(MutableModel):
    """A call of a function, kept so that a policy can count it."""

    args: JsonObject
    """Validated, if the call was put to people; else as the model gave them."""
    approved_by: list[str] = []
    approved: Sparse[bool] = False
    """Whether people approved it, even if they gave no name."""
    ran: bool = False
    """Whether the tool has run, or may be running."""


class Grant(Value):
    """An approver's word that such calls need not be asked about again in this run."""

    by: str | None
    groups: list[str]
    scope: str
    """A digest of the agent, the tool, the terms and the values that it covers."""


class Call(MutableModel):
    id: str
    tool: str
    args: JsonObject
    step: RunTool | None = None
    """For an unfinished call of a function: how to run it, again if it pauses."""
    approval: Sparse[ApprovedCall | None] = None
    is_new: Sparse[bool] = False
    """It has been found to repeat no approved call."""
    grant: Sparse[str | None] = None
    """The request whose grant let it through."""
    thread: Sparse[list[ThreadEntry]] = []
    """The comments on its closed requests, which the tool and then the model get."""
    journal: list[Note] = []
    edit_notice: str = ""
    """Tells the model, after the result, what an approver changed."""
    result: ToolReturned | None = None
    files: list[FileRef] = []


class Window(MutableModel):
    """How full the model's context window is. Each compaction, made or failed, starts the count afresh."""

    tokens: int = 0
    """How many tokens the conversation filled at the last reply."""
    first_tokens: int = 0
    overflow: Literal["found", "asked"] | None = None
    """The last request did not fit. `asked` once that has been put to a person."""


class Frame(MutableModel):
    """One agent's conversation."""

    agent: str
    parent: Place | None = None
    task: str = ""
    """What a delegate was asked to do. Empty for the root agent."""
    depth: int = 0
    transcript: Transcript | None = None
    """None until the agent is resolved."""
    replied_digest: str | None = None
    replied_length: int = 0
    """The transcript as of the model's last reply, which is what a worker has cached."""
    window: Window = Window()
    calls: list[Call] = []
    unsent: list[str] = []
    """Text for the model's next call, to follow the calls' results."""
    unread: Sparse[list[ThreadEntry]] = []
    """People's messages in `unsent`, for the threads of approvals that open before the model reads them."""
    due: bool = False
    """Whether to call the model once every call has its result."""
    mid_turn: bool = False
    turns: int = 0
    """Model calls since a person last had a say."""
    refusals: Sparse[dict[str, dict[str, int]]] = {}
    """By tool and digest of arguments, how often the model has repeated a rejected call."""
    misfits: Sparse[int] = 0
    """Replies that missed the agent's output type, since the last message."""
    said: str = ""
    """The text of the model's last reply."""
    model: Sparse[str | None] = None
    """The model that gave that reply, if it is not the agent's."""
    exchanges: list[str] = []
    """What a delegate has asked and been told, for its coordinator."""
    files: list[FileRef] = []


class PendingStep(Value):
    place: Place
    step: Step


class PassedStage(Value):
    terms: Approval
    asked: Audience
    approved_by: list[str]


class ApprovalProgress(MutableModel):
    """How far a call's approval has come."""

    terms: Approval
    """The terms of the stage that is open."""
    passed: Sparse[list[PassedStage]] = []
    later: Sparse[list[Approval]] = []
    subject: Sparse[str | None] = None
    proposed: JsonObject
    """The arguments before any edit."""
    editors: list[str] = []
    reminders: int = 0

    @classmethod
    def begin(cls, stages: Sequence[Approval], proposed: JsonObject, **fields: Any) -> Self:
        return cls(terms=stages[0], later=list(stages[1:]), proposed=proposed, **fields)

    @property
    def stages(self) -> list[Approval]:
        return [*(each.terms for each in self.passed), self.terms, *self.later]

    def after(self, stage: PassedStage) -> Self:
        """Move on to the next stage."""
        return self.begin(self.later, self.proposed, editors=self.editors, passed=[*self.passed, stage])


class OpenRequest(MutableModel):
    request: StoredRequest
    place: Place
    review: ApprovalProgress | None = None
    checking: bool = False
    """A worker is checking the first of this request's queued answers."""
    timer: int | None = None
    """The number of the step that times its next reminder."""
    deadline: Sparse[int | None] = None
    """The number of the step that times its deadline."""
    overdue: Sparse[bool] = False
    """Its deadline has passed. It closes once the answers that came in time have been judged."""
    retry: Step | None = None
    """For a frame's fault, the step to try again; without one, the frame goes back to its model."""

    @property
    def first_asked(self) -> Audience:
        """The audience of its approval's first stage."""
        return self.review.passed[0].asked if self.review and self.review.passed else self.request.asked

    def update_approval(self, **fields: Any) -> None:
        assert self.request.approval
        approval = self.request.approval.model_copy(update=fields)
        self.request = self.request.model_copy(update={"approval": approval})


class ClosedRequest(Value):
    kind: Kind
    title: str
    asked: Audience
    detail: str
    secret: list[str] = []
    approved_by: list[str] = []
    """Those whose plain approve carried it, so that a repeat is known as one."""
    successor: Sparse[str | None] = None
    """The request that followed it, after an edit or as the next stage."""
    outcome: Sparse[RequestOutcome | None] = None
    """None in format 1."""

    @property
    def how(self) -> RequestOutcome:
        """Its outcome, which for format 1 is read from the first word of its detail."""
        word = self.detail.split()[0].rstrip(".:").lower()
        if word == "edited":
            word = "approved" if self.detail.endswith("and approved.") else "superseded"
        word = word.replace("retried", "answered")
        return self.outcome or next((each for each in get_args(RequestOutcome) if each == word), "cancelled")


class UsedKey(Value):
    content: str
    receipt: Receipt | None = None


class Fork(MutableModel):
    origin: ForkOrigin
    recorded: dict[str, ToolReturned]
    """For a dry fork, the original's results by `forks.call_digest`."""
    in_flight: dict[int, Outcome]
    """Until the fork begins: how the original's steps that were then in flight ended."""


class Reset(Value):
    """A time that Temporal's `reset` rewound the run."""

    at: datetime
    abandoned: str
    """The execution that was rewound."""
    reason: str


class State(MutableModel):
    """Everything about one run: its agents, conversations, steps and requests."""

    format: int = 1
    """The version of the rules that judge this run."""
    run: RunInfo
    origin: str
    agent: str
    started_at: datetime
    prompt: Sparse[str] = ""
    """The start of the first prompt, for lists. A handover of format 1 leaves it out."""
    files: Sparse[list[FileRef]] = []
    """The files in its start and its answers, which its readers may open. Empty in format 1."""
    agentless: bool = False
    fork: Fork | None = None
    resets: Sparse[list[Reset]] = []

    agents: dict[str, AgentSpec] = {}
    client_tools: list[ClientTool] = []
    frames: dict[int, Frame] = {}
    steps: dict[int, PendingStep] = {}
    open: dict[str, OpenRequest] = {}
    closed: dict[str, ClosedRequest] = {}
    held: list[Answer] = []
    queued: list[Answer] = []
    keys: dict[str, UsedKey] = {}
    uncounted: dict[str, Receipt] = {}
    """The newest answers that had a key and did not use it up, for the `receipt` query."""
    rejections: dict[str, dict[str, str]] = {}
    """By tool and digest of arguments, what the model was told. A word from a person clears them."""
    approvals: Sparse[dict[str, dict[str, ApprovedCall]]] = {}
    """By tool and digest of arguments, the approved calls. A word from a person clears these too."""
    sessions: Sparse[dict[str, str]] = {}
    """By MCP server, the id of the session that last gave a result, so a worker can tell if it is gone."""
    past_calls: Sparse[dict[str, dict[str, PastCall]]] = {}
    """Every call of a function, by tool and key, oldest first. A handover of format 1 leaves them out."""
    grants: Sparse[dict[str, Grant]] = {}
    """The grants that stand, by the request on which each was given."""
    ever_asked: Audience | None = None
    deciders: Sparse[list[str]] = []
    """All who have decided a request or voted on one, by `identity`. Empty in format 1."""
    announces: bool = False
    archives: Sparse[bool] = False
    watched: Sparse[bool] = False
    """Whether it makes a notice of every change to a request, votes included."""
    rollover_events: int | None = None

    ending: Ending | None = None
    open_until: Unset[datetime] = None
    """Until then its execution does not close when it is done, since another message is expected."""
    ended_at: Unset[datetime] = None
    """Set only with `open_until`. Any other run ends when its execution closes."""
    in_flight_at_cancel: Sparse[list[str]] = []
    """The keys of the calls that a cancel could not be sure of stopping."""
    result: str | None = None
    error: str | None = None
    decision: Decision | None = None
    response: Response | None = None
    usage: RecordedUsage = Usage()
    accounts: Sparse[dict[str, Account]] = {}
    """What each agent that has a budget has spent."""

    serial: int = 0
    """Numbers the steps, calls and requests."""
    position: int = 0

    @property
    def status(self) -> Status:
        return self.ending or ("waiting" if self.open else "running")

    @property
    def has_format(self) -> bool:
        """Whether `format` is settled. A run with an agent learns it from the worker that resolves that."""
        return bool(self.agents) or self.agentless

    @property
    def has_output(self) -> bool:
        """Whether the run is done, and its agent has an output type. Its result is then JSON."""
        agent = self.agents.get(self.agent)
        return self.ending == "done" and agent is not None and agent.output_schema is not None

    @property
    def output(self) -> Json:
        return json.loads(self.result) if self.result and self.has_output else None

    @property
    def dry(self) -> bool:
        return bool(self.fork and self.fork.origin.dry)

    @property
    def stand_ins(self) -> list[str]:
        """Who may answer in place of anyone: the maker of a dry fork, where nothing takes effect."""
        return named(self.fork.origin.by) if self.fork and self.dry else []

    @property
    def busy(self) -> bool:
        """Whether any step other than a timer is under way."""
        return any(not isinstance(pending.step, Timer) for pending in self.steps.values())

    @property
    def requests(self) -> list[Request]:
        return [waiting.request for waiting in self.open.values()]

    @property
    def unfinished(self) -> dict[tuple[int, str], Call]:
        """The calls with no result, by frame and id."""
        calls = ((number, call) for number, frame in self.frames.items() for call in frame.calls)
        return {(number, call.id): call for number, call in calls if not call.result}

    def is_kept_open(self, now: datetime) -> bool:
        """Whether the run is done, and its execution is to wait for another message."""
        return self.ending == "done" and self.open_until is not None and now < self.open_until

    def known_request(self, id: str) -> Request | ClosedRequest | None:
        return self.open[id].request if id in self.open else self.closed.get(id)

    def latest_of(self, request: str) -> str:
        """Follow a request through the edits and stages that came after it."""
        while (closed := self.closed.get(request)) and closed.successor:
            request = closed.successor
        return request

    def call(self, place: Place) -> Call:
        assert place.call is not None
        return self.frames[place.frame].calls[place.call]

    @property
    def has_deadlines(self) -> bool:
        """Whether the very time of a signal could matter."""
        reviews = (waiting.review for waiting in self.open.values() if waiting.review)
        return any(each.expires_after or each.expires_at for review in reviews for each in review.stages)

    @property
    def final_decision(self) -> Decision | None:
        """For a run that was only an approval and has ended: what came of it, a cancellation included."""
        calls = self.frames[ROOT].calls if self.agentless and self.ending else []
        return self.decision or next((no_decision(call.args) for call in calls), None)

    def next_request_id(self) -> str:
        """Foretell the id that the next request will get."""
        return request_id(self.run.id, self.origin, self.serial + 1)

    def audience(self, group: str | None = None) -> Audience:
        """Choose whom to ask: this group, or else the person that the run is for, or else anyone."""
        return Audience(groups=[group]) if group else Audience(names=named(self.run.for_))

    def audience_of(self, terms: Approval) -> Audience:
        if not terms.people:
            return self.audience(terms.group)
        return Audience(names=list(dict.fromkeys(terms.people)), groups=named(terms.group))

    def has_begun(self, step: RunTool) -> bool:
        """Whether this call's tool has run, or is with a worker that may be running it."""
        return self.past_calls[step.tool][step.key].ran or step.key in self.in_flight()

    def earlier_than(self, step: RunTool) -> list[PastCall]:
        """List the calls of this step's tool that came before it, oldest first. An edit comes after all."""
        in_flight, calls = self.in_flight(), self.past_calls.get(step.tool, {})
        edited = {each.step.call.key for each in self.steps.values() if isinstance(each.step, CheckEdit)}
        pick = filter if step.key in edited else takewhile
        before = pick(lambda key: key != step.key, calls)
        return [calls[key].model_copy(update={"ran": calls[key].ran or key in in_flight}) for key in before]

    def repeats_unmade_call(self, step: RunTool, validated: JsonObject) -> bool:
        """Whether the last earlier call with these same arguments has not run."""
        calls = self.past_calls[step.tool]
        before = takewhile(lambda key: key != step.key, calls)
        twins = [key for key in before if calls[key].args in (step.args, validated)]
        return bool(twins) and not (calls[twins[-1]].ran or twins[-1] in self.in_flight())

    def in_flight(self) -> set[str]:
        """Return the keys of the calls that are on their way to a worker, or with one."""
        return {each.step.key for each in self.steps.values() if isinstance(each.step, RunTool)}

    def target_of(self, answer: Answer) -> str:
        """Name the request that an answer acts on. Only a withdrawal follows it past a stage or edit."""
        request = answer.request or ""
        return self.latest_of(request) if answer.action == "withdraw" else request

    def note_asked(self, asked: Audience) -> None:
        self.ever_asked = asked if self.ever_asked is None else self.ever_asked | asked

    def note_decider(self, name: str | None) -> None:
        if self.format > 1 and identity(name) not in self.deciders:
            self.deciders.append(identity(name))

    def note_person(self) -> None:
        for frame in self.frames.values():
            frame.turns = 0
