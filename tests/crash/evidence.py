"""All that is known of one run from outside Bide, and what its raw histories say."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from temporalio.client import WorkflowHistory

AGAIN = " again"
"""The model's repeat of a call counts as an errand of its own, under the first one's name with this added."""
_CLOSINGS = [f"workflow_execution_{how}_event_attributes" for how in ("completed", "continued_as_new")]


@dataclass
class Evidence:
    run: str
    plan: list
    agent: str = "clerk"
    file: str | None = None
    """The text of the file that it was started with."""
    messages: list = field(default_factory=list)
    """What is to be said to it once it is done."""
    taken: list = field(default_factory=list)
    """The first line of each of those that a replica said was taken, in order."""
    heard: list = field(default_factory=list)
    """For each request to the model that held any of them, their first lines. The stand-in notes these."""
    download: str | None = None
    """What a replica gave for that file at the end."""
    decision: dict | None = None
    """What a replica gave at the end, for an approval with no agent."""
    requests: list = field(default_factory=list)
    """Those that the senders were shown."""
    sendings: list = field(default_factory=list)
    """Each try at an answer, a comment or a new deputy.

    It has `request`, `by`, `key`, `body`, the `receipt` if one came, and `at`. `knew` is the requests that
    the senders had heard of when they sent it. One of several in a call has its `place` there.
    """
    replies: list = field(default_factory=list)
    """The agent's replies that the senders saw in threads: `request` and `text`."""
    left_waiting: bool = False
    mishaps: list = field(default_factory=list)
    ledger: list = field(default_factory=list)
    inbox: list = field(default_factory=list)
    """The ids of the run's requests that the inbox showed at the end."""
    histories: list = field(default_factory=list)
    """The events of each execution, oldest first, as Temporal gave them."""
    archive: dict | None = None
    """The events of each execution in the store's archive, by its id. None if the archive is off."""

    @property
    def met_an_outage(self):
        """Whether it is an outage's extra run. Its plan cannot tell, since any run may draw the same."""
        return self.run.startswith("outage-")

    def save(self, folder):
        folder.mkdir(parents=True)
        rest = {name: value for name, value in vars(self).items() if name not in ("histories", "archive")}
        (folder / "evidence.json").write_text(json.dumps(rest, indent=1))
        for number, events in enumerate(self.histories, 1):
            (folder / f"history-{number}.json").write_text(WorkflowHistory(self.run, events).to_json())


class Ledger:
    """Reads the effects that tools append to a file, each once."""

    def __init__(self, path):
        path.touch()
        self._path, self._offset, self._rows = path, 0, defaultdict(list)

    def untaken(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            # The last piece is empty, or still being written.
            *lines, _ = file.read().split(b"\n")
        for line in lines:
            self._offset += len(line) + 1
            row = json.loads(line)
            self._rows[row["run"]].append(row)
        return self._rows

    def take(self, run):
        return self.untaken().pop(run, [])


def errand_of(value):
    """The errand that a call or a request is about. A model's fault is about none."""
    found = re.search(r"errand-\d+", json.dumps(value))
    return found and found[0]


def closed_executions(histories):
    """The events of each execution that has closed, by its id."""
    return {
        events[0].workflow_execution_started_event_attributes.original_execution_run_id: events
        for events in histories
        if events[-1].WhichOneof("attributes") in _CLOSINGS
    }


def first_line(text):
    return text.partition("\n")[0]


def opened_at(request):
    return datetime.fromisoformat(request["opened_at"]).timestamp()


@dataclass
class Step:
    at: float
    input: dict
    result: dict | None = None
    ended_at: float | None = None

    @property
    def tokens(self):
        usage = (self.result or {}).get("usage", {})
        return sum(count for name, count in usage.items() if name.endswith("_tokens"))


class Past:
    """A run's histories as signals, steps and an ending."""

    def __init__(self, histories):
        self.signals, self.steps = [], []
        self.ending = self.ended_at = self.output = self.decision = None
        for events in histories:
            self._read(events)
        self.repeats = dict(self._find_repeats())
        """By errand, when the model was asked for the turn that repeated it, and the repeat's arguments."""

    def _find_repeats(self):
        called = set()
        for step in self.model_calls:
            for block in _tool_uses(step):
                if (errand := errand_of(block["input"])) in called:
                    yield errand, (step.at, block["input"])
                called.add(errand)

    def errand_at(self, value, at):
        """The errand that something at this time is about. A repeat begins once the first call has ended."""
        errand = errand_of(value)
        return errand + AGAIN if errand in self.repeats and at >= self.repeats[errand][0] else errand

    def _read(self, events):
        scheduled = {}
        for event in events:
            name = event.WhichOneof("attributes")
            details, at = getattr(event, name), event.event_time.ToNanoseconds() / 1e9
            match name.removesuffix("_event_attributes").split("_", 2):
                case ["workflow", "execution", "signaled"]:
                    self.signals.append((at, _json(details.input)))
                case ["activity", "task", "scheduled"]:
                    scheduled[event.event_id] = Step(at, _json(details.input))
                case ["activity", "task", "completed"]:
                    step = scheduled[details.scheduled_event_id]
                    step.result, step.ended_at = _json(details.result), at
                case ["workflow", "execution", "completed"]:
                    self.ending, self.ended_at = _json(details.result)["status"], self.ended_at or at
                    self.output = _json(details.result).get("output")
                    self.decision = _json(details.result).get("decision")
                case ["workflow", "execution", "failed" | "timed_out" | "terminated" | "canceled" as how]:
                    self.ending, self.ended_at = how, at
        self.steps += scheduled.values()

    def calls(self, errand):
        """The steps that ran an errand's tool, or asked its policy."""
        steps = self._of("bide.run_tool")
        return [step for step in steps if self.errand_at(step.input["args"], step.at) == errand]

    @property
    def model_calls(self):
        return self._of("bide.call_model")

    def explanations(self):
        """The texts that the model gave to questions in threads."""
        results = [step.result or {} for step in self._of("bide.explain")]
        return [block.get("text") for result in results for block in result.get("content", [])]

    def told(self, errand):
        """Each different result that the model was given for an errand."""
        calls, results = set(), set()
        for step in self.model_calls:
            frame = step.input["frame"]
            for block in (block for message in step.input["new"] for block in message["content"]):
                if isinstance(block, dict) and (frame, block.get("tool_use_id")) in calls:
                    results.add(json.dumps(block["content"]))
            for block in _tool_uses(step):
                if self.errand_at(block["input"], step.at) == errand:
                    calls.add((frame, block["id"]))
        return results

    def _of(self, kind):
        return [step for step in self.steps if step.input.get("type") == kind]


def _tool_uses(step):
    blocks = (step.result or {}).get("content", [])
    return [block for block in blocks if block["type"] == "tool_use" and block["name"] != "junior"]


def _json(payloads):
    return json.loads(payloads.payloads[0].data)
