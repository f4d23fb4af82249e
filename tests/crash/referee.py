"""The verdicts that the documented rules give, worked out afresh from the signals in history."""

import json
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from tests.crash.evidence import AGAIN, errand_of, opened_at
from tests.crash.plans import AGENTLESS, NEVER_OPENED, REPEAT, THRESHOLD

COUNTED = {"accepted", "needs_more"}
REMARKS = ("comment", "ask")
OWNER = "sam"


class Stage(NamedTuple):
    names: tuple = ()
    group: str | None = None
    count: int = 1
    editable: bool = False
    seconds: float = inf
    remembers: bool = False
    deputies: frozenset = frozenset()

    def asks(self, name, groups):
        return name in (*self.names, *self.deputies) or self.group in groups


def stages_for(tool, amount, earlier=0):
    """The app's policies, written a second time. None is a denial."""
    finance = Stage(group="finance", editable=True)
    if tool == AGENTLESS:
        return (
            (Stage(("ana", "cfo")), finance._replace(count=2))
            if amount > 1000
            else (finance._replace(seconds=3),)
        )
    match tool:
        case "tip":
            return None if earlier + amount > THRESHOLD else ()
        case "order":
            return (Stage(group="finance", remembers=True),)
        case "bid":
            timed = finance._replace(seconds=3)
            return (Stage(("ana", "cfo")), timed) if amount > 1000 else (timed,)
    if amount > 50_000:
        return None
    if amount > 10_000:
        return Stage(("ana", "cfo")), finance, Stage(("cfo",))
    return () if amount <= THRESHOLD else (finance._replace(count=2 if amount > 1000 else 1),)


def errands_in(plan):
    for tool, arguments in (call for turn in plan if turn != REPEAT for call in turn):
        if tool == "junior":
            yield from errands_in(json.loads(arguments["task"]))
        else:
            yield errand_of(arguments), arguments | {"tool": tool}


@dataclass(frozen=True)
class Answer:
    """An answer, a comment or a new deputy. Equal for a sending and for the signal that came of it."""

    request: str
    by: str
    key: str | None
    content: str

    @classmethod
    def of(cls, envelope, body):
        content = {name: body.get(name) for name in ("value", "edit", "comment", "text", "to")}
        content |= {"action": _action(body), "remember": body.get("remember", False)}
        if envelope["request"].endswith(NEVER_OPENED):
            content["value"] = None  # It might be a secret, so Bide leaves it out.
        request, by = envelope["request"], envelope["by"]
        return cls(request, by, envelope.get("key"), json.dumps(content, sort_keys=True))

    def __getitem__(self, name):
        return json.loads(self.content)[name]


@dataclass(frozen=True)
class Progress:
    """How far a call has come through its stages."""

    amount: int | None
    stages: tuple
    passed: tuple = ()
    """Who passed each stage so far."""
    votes: frozenset = frozenset()

    @property
    def is_complete(self):
        return len(self.passed) == len(self.stages)

    @property
    def stage(self):
        return Stage() if self.is_complete else self.stages[len(self.passed)]

    @property
    def earlier(self):
        return frozenset().union(*self.passed)

    def with_vote(self, name):
        votes = self.votes | {name}
        if len(votes) < self.stage.count:
            return replace(self, votes=votes)
        return replace(self, passed=(*self.passed, votes), votes=frozenset())

    def with_deputy(self, name):
        stages = list(self.stages)
        stages[len(self.passed)] = self.stage._replace(deputies=self.stage.deputies | {name})
        return replace(self, stages=tuple(stages))

    def edited(self, amount, stages, editor, groups):
        """The stages begin again. Only the editor's vote stands, and only if the first stage asks them."""
        if not stages:
            return Progress(amount, (Stage(),)).with_vote(editor)
        (first, *later), old = stages, self.stages[0]
        if (first.names, first.group) == (old.names, old.group):
            first = first._replace(deputies=old.deputies)
        again = Progress(amount, (first, *later))
        return again.with_vote(editor) if first.asks(editor, groups) else again


@dataclass
class Case:
    """One request."""

    id: str
    kind: str
    errand: str | None
    shown: dict
    opening: Progress | None = None
    progress: Progress | None = None
    """As it stood before the answer that closed it."""
    result: Progress | None = None
    """As an approval or an edit left it, on closing it."""
    voters: set = field(default_factory=set)
    """Those for whom a plain approval is now a duplicate."""
    saw_edit: bool = False
    winner: Answer | None = None
    outcome: str | None = None
    """The winner's action; or `passed` for a stage, `reopened` for an edit that needs more, or `expired`."""
    at: float | None = None

    @property
    def deadline(self):
        return opened_at(self.shown) + self.progress.stage.seconds


@dataclass
class Grant:
    by: str
    vendor: str
    given_at: float
    taken_at: float = inf


class Referee:
    def __init__(self, evidence, past):
        self.planned = dict(errands_in(evidence.plan))
        for errand, (_, arguments) in past.repeats.items():
            self.planned[errand + AGAIN] = arguments | {"tool": "pay"}
        self.cases, self._past = {}, past
        for each in evidence.requests:
            errand = past.errand_at(each["body"], opened_at(each))
            self.cases[each["id"]] = Case(each["id"], each["kind"], errand, each)
        self.rulings = []
        """Each answer in history, with the verdicts that it may truly get."""
        self.grants, self._keys = {}, {}
        for at, signal in past.signals:
            if isinstance(signal, dict) and "request" in signal and ("key" in signal or "to" in signal):
                self._hear(Answer.of(signal, signal), signal.get("groups", []), at)
        # The senders leave no run before its deadlines have passed.
        for case in self.cases.values():
            self._bring_up_to(case, inf)

    def decided(self, errand, kind, outcome):
        cases = self.cases.values()
        return [case for case in cases if (case.errand, case.kind, case.outcome) == (errand, kind, outcome)]

    def approvals(self, errand):
        return [case for case in self.cases.values() if (case.errand, case.kind) == (errand, "approval")]

    def successor(self, case):
        """The request that took this one's place after a stage or an edit, if one did."""
        if case.outcome not in ("passed", "reopened"):
            return None
        cases = self.approvals(case.errand)
        return next(iter(cases[cases.index(case) + 1 :]), None)

    def stages(self, errand):
        """What a call must pass at first. A repeat has the stages of the call that it repeats."""
        if errand.endswith(AGAIN):
            approved = self.decided(errand.removesuffix(AGAIN), "approval", "approve")
            return approved[0].progress.stages if approved else (Stage(),)
        call, calls = self.planned[errand], list(self.planned.values())
        earlier = [each["amount"] for each in calls[: calls.index(call)] if each["tool"] == call["tool"]]
        return stages_for(call["tool"], call["amount"], sum(earlier))

    def grants_for(self, errand):
        return [each for each in self.grants.values() if each.vendor == self.planned[errand].get("vendor")]

    def weigh(self, answer, groups):
        """The verdicts that this answer may get now."""
        if used := self._keys.get((answer.by, answer.key)):
            return {"duplicate" if used == answer else "invalid"}
        if not (case := self._target(answer)):
            return {"unknown_request"}
        is_operator = "operators" in groups
        may_steer = is_operator or answer.by == OWNER
        match answer["action"]:
            case "comment" | "ask":
                if not (may_steer or any(each.asks(answer.by, groups) for each in case.progress.stages)):
                    return {"forbidden"}
                return _weigh_aside(case, "accepted")
            case "add":
                if answer["to"] in case.progress.stage.deputies:
                    return _weigh_aside(case, "duplicate")
                return _weigh_aside(case, "invalid" if answer["to"] in case.progress.earlier else "accepted")
            case "withdraw":
                return {"forbidden" if not may_steer else "already_decided" if case.outcome else "accepted"}
            case "forget":
                grant = self.grants.get(case.id)
                if not grant or grant.taken_at < inf:
                    return {"invalid"}
                return {"accepted" if is_operator or answer.by == grant.by else "forbidden"}
        return self._weigh_decision(case, answer, groups)

    def _target(self, answer):
        """The request that an answer acts on. A withdrawal follows its call past a stage or an edit."""
        case = self.cases.get(answer.request)
        while case and answer["action"] == "withdraw" and (following := self.successor(case)):
            case = following
        return case

    def _weigh_decision(self, case, answer, groups):
        if not case.progress.stage.asks(answer.by, groups):
            return {"forbidden"}
        has_voted = answer["action"] == "approve" and not answer["edit"] and answer.by in case.voters
        late = "duplicate" if has_voted else "already_decided"
        if not _fits(case, answer):
            # It does not wait behind an edit that is being checked, so either refusal is true.
            return {"invalid", late} if case.outcome else {"invalid"}
        if case.outcome:
            return {late}
        if answer["action"] != "approve":
            return {"accepted"}
        if answer.by in case.progress.earlier:
            return {"forbidden"}
        if not (after := self._after_approval(case, answer, groups)):
            return {"invalid"}
        return {"duplicate" if has_voted else "accepted" if after.is_complete else "needs_more"}

    def _after_approval(self, case, answer, groups):
        """Where an approval would leave the call. None if the terms or the policy refuse it."""
        progress, edit = case.progress, answer["edit"]
        if answer["remember"] and not progress.stage.remembers:
            return None
        if not edit:
            return progress.with_vote(answer.by)
        if not (progress.stage.editable and edit.keys() == {"amount"} and type(edit["amount"]) is int):
            return None
        tool = self.planned[case.errand]["tool"]
        # With no agent there is no policy to ask again.
        stages = self.stages(case.errand) if tool == AGENTLESS else stages_for(tool, edit["amount"])
        return None if stages is None else progress.edited(edit["amount"], stages, answer.by, groups)

    def _bring_up_to(self, case, at):
        if not case.progress:
            case.opening = case.progress = self._first_progress(case)
        if not case.outcome and inf > case.deadline <= at:
            case.outcome, case.at, case.voters = "expired", case.deadline, set()

    def _first_progress(self, case):
        if case.kind == "approval":
            return Progress(self.planned[case.errand]["amount"], self.stages(case.errand) or ())
        return Progress(None, (Stage(group="operators") if case.kind == "fault" else Stage((OWNER,)),))

    def _hear(self, answer, groups, at):
        if case := self._target(answer):
            self._bring_up_to(case, at)
            case.saw_edit |= bool(answer["edit"])
            if answer["action"] == "withdraw" and self._outlived_its_deadline(case):
                case.outcome = None
        self.rulings.append((answer, verdicts := self.weigh(answer, groups)))
        if not verdicts <= COUNTED:
            return
        if answer.key:
            self._keys[answer.by, answer.key] = answer
        match answer["action"]:
            case "add":
                case.progress = case.progress.with_deputy(answer["to"])
            case "forget":
                self.grants[case.id].taken_at = at
            case "approve":
                self._count(case, answer, groups, at)
            case action if action not in REMARKS:
                case.winner, case.outcome, case.at, case.voters = answer, action, at, set()

    def _outlived_its_deadline(self, case):
        """Whether a late withdrawal found an edit still waiting for a worker. Only the outcome shows that."""
        if not (case.outcome == "expired" and case.saw_edit):
            return False
        return any("Withdrawn by" in text for text in self._past.told(case.errand))

    def _count(self, case, answer, groups, at):
        after = self._after_approval(case, answer, groups)
        case.voters = set() if answer["edit"] else case.voters | {answer.by}
        if not answer["edit"] and after.passed == case.progress.passed:
            case.progress = after
            return
        case.winner, case.result, case.at = answer, after, at
        case.outcome = "approve" if after.is_complete else "reopened" if answer["edit"] else "passed"
        if successor := self.successor(case):
            successor.opening = successor.progress = after
            successor.voters = set(after.votes)
        if answer["remember"]:
            self.grants[case.id] = Grant(answer.by, self.planned[case.errand]["vendor"], at)


def _action(body):
    if "text" in body:
        return "ask" if body.get("ask") else "comment"
    return "add" if body.get("add") else body.get("action", "answer")


def _weigh_aside(case, if_open):
    """A comment or a deputy does not wait behind an edit, so it may find a decided request still open."""
    if not case.outcome:
        return {if_open}
    return {"already_decided", if_open, "duplicate"} if case.saw_edit else {"already_decided"}


def _fits(case, answer):
    others = {"approval": ("approve", "reject"), "fault": ("answer", "retry")}.get(case.kind, ("answer",))
    if answer["action"] not in ("skip", *others):
        return False
    if answer["action"] == "answer":
        return bool(str(answer["value"] or "").strip())
    return answer["value"] is None
