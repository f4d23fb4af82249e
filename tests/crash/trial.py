"""One crash test: drive the runs while the killer works, then gather the evidence and check it."""

import asyncio
import json
import sys
import time
import traceback
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from math import inf
from random import Random

import httpx
from google.protobuf.json_format import ParseDict
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from bide.auth.tokens import TokenFile
from bide.history.archived import key_of
from tests.crash import plans
from tests.crash.checker import Violation, check
from tests.crash.cluster import Cluster
from tests.crash.evidence import Evidence, Ledger, Past, closed_executions
from tests.crash.model import FailingModel
from tests.crash.plans import AGENTLESS, BULK_PLAN, OUTAGE_PLAN, PEOPLE
from tests.crash.referee import Referee
from tests.crash.senders import PATIENCE, AgentlessSenders, BulkSenders, OutageSenders, Senders
from tests.support.waiting import eventually

# Enough to keep the cores busy while some runs wait out a lost call.
RUNS_AT_ONCE = 60


@dataclass
class Trial:
    runs: int
    seed: int
    archive: bool = True
    started: int = 0
    finished: int = 0
    checked: int = 0
    counts: dict = field(default_factory=lambda: defaultdict(Counter))
    violations: list = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)

    async def hold(self, folder, on_evidence=lambda evidence: None):
        """All files go in `folder`, and the evidence of each run that broke a rule in its `violations`."""
        file = TokenFile(folder / ".bide" / "tokens.jsonl")
        tokens = {name: file.issue(name, groups) for name, groups in PEOPLE.items()}
        everything = file.issue("sam", ["finance", "operators"])
        ledger, driven = Ledger(folder / "ledger.jsonl"), asyncio.Queue()

        async def examine(evidence):
            await _read_histories(temporal, evidence)
            if self.archive:
                evidence.archive = await _archive(cluster.store, evidence)
            evidence.ledger, evidence.heard = ledger.take(evidence.run), model.heard.pop(evidence.run, [])
            self._examine(evidence, folder)
            on_evidence(evidence)

        async def examine_closed():
            """Check runs as they end, and return those that stay open."""
            still_open = []
            while evidence := await driven.get():
                if evidence.left_waiting or evidence.messages:
                    still_open.append(evidence)
                else:
                    await examine(evidence)
            return still_open

        with FailingModel(Random(f"{self.seed} model")) as model:
            async with Cluster.running(folder, model, self.archive) as cluster:
                self.counts["kills"] = cluster.kills
                temporal = await Temporal.connect(cluster.address)
                async with asyncio.TaskGroup() as tasks:
                    examining = tasks.create_task(examine_closed())
                    await self._drive(cluster, temporal, tokens, driven)
                    driven.put_nowait(None)
                still_open = examining.result()
                inbox = await _inbox(cluster, everything, still_open)
                while still_open:
                    evidence = still_open.pop(0)
                    evidence.inbox = inbox.pop(evidence.run, [])
                    await examine(evidence)
        self.counts["model failures"].update(model.failures)
        for run, requests in inbox.items():
            self._note(Violation(run, "run stranded", f"The run has ended, but the inbox shows {requests}."))
        for run, rows in ledger.untaken().items():
            self._note(Violation(run, "effect repeated", f"{rows} took effect after the run had ended."))
        deaths = [f"{log} ended by itself." for service in cluster.services for log in service.deaths]
        for detail in deaths + model.breaches:
            self._note(Violation("-", "service failed", detail))

    def cut_short(self):
        """Start no more runs. Those that have begun are still seen through and checked."""
        self.runs = self.started

    async def _drive(self, cluster, temporal, tokens, driven):
        outages = count(1)

        async def drive(senders):
            await senders.see_through()
            driven.put_nowait(senders.evidence)

        async def lane():
            while self.started < self.runs:
                self.started += 1
                number, run = self.started, f"run-{self.started}"
                dice = Random(f"{self.seed} {run}")
                evidence = Evidence(run, plans.plan(number, dice), plans.agent(number), plans.file(number))
                evidence.messages = plans.messages(number, dice)
                await drive(_senders_of(evidence)(evidence, self.seed, cluster, temporal, tokens))
                self.finished += 1

        async def prepare_outage():
            evidence = Evidence(f"outage-{next(outages)}", OUTAGE_PLAN)
            senders = OutageSenders(evidence, self.seed, cluster, temporal, tokens)
            tasks.create_task(drive(senders))
            await eventually(senders.are_ready, timeout=PATIENCE)
            return senders.straddle_deadlines

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(cluster.wreck(Random(f"{self.seed} kills"), self, prepare_outage))
            for _ in range(RUNS_AT_ONCE):
                tasks.create_task(lane())

    def _note(self, violation):
        self.violations.append(violation)
        print(": ".join(violation), file=sys.stderr)

    def _examine(self, evidence, folder):
        try:
            violations = check(evidence)
            self._count(evidence)
        except Exception:  # One odd run must not end a trial of hours.
            violations = [Violation(evidence.run, "checker failed", traceback.format_exc())]
        if violations:
            evidence.save(folder / "violations" / evidence.run)
        for violation in violations:
            self._note(violation)
        self.checked += 1

    def _count(self, evidence):
        counts, receipts = self.counts, [each["receipt"] or {} for each in evidence.sendings]
        counts["runs"]["left waiting" if evidence.inbox else "ended"] += 1
        counts["requests"].update(request["kind"] for request in evidence.requests)
        counts["answers"].update(receipt.get("verdict", "no reply") for receipt in receipts)
        counts["rollovers"][""] += sum(
            events[-1].HasField("workflow_execution_continued_as_new_event_attributes")
            for events in evidence.histories
        )
        counts["archived"][""] += len(evidence.archive or ())
        counts["messages"][""] += len(evidence.taken)
        if evidence.messages:
            counts["chats"]["kept open" if _was_kept_open(evidence) else "closed each time"] += 1
        counts["files"][""] += bool(evidence.file)
        counts["in bulk"][""] += sum("place" in each for each in evidence.sendings)
        counts["no agent"].update([evidence.decision["outcome"]] if evidence.decision else [])
        counts["effects"].update(row["effect"] for row in evidence.ledger)
        counts["faults"].update(
            each["body"]["reason"] for each in evidence.requests if each["kind"] == "fault"
        )
        counts["retries"][""] += len(
            {
                sending["request"]
                for sending, receipt in zip(evidence.sendings, receipts, strict=True)
                if sending["body"] == {"action": "retry"}
                and receipt.get("verdict") in ("accepted", "duplicate")
            }
        )

        self._count_processes(evidence)

    def _count_processes(self, evidence):
        """What the referee saw of each kind, so that a trial which missed one shows it."""
        counts, past = self.counts, Past(evidence.histories)
        referee = Referee(evidence, past)
        counts["repeated calls"][""] += len(past.repeats)
        counts["agent replies"][""] += len(evidence.replies)
        for case in (each for each in referee.cases.values() if each.kind == "approval"):
            counts["approvals"][case.outcome] += 1
            counts["later stages"][case.outcome] += bool(case.opening.passed)
            counts["blocked stages"][""] += bool(case.shown["approval"]["blocked"])
            if case.deadline < inf:
                kind = "in an outage" if evidence.met_an_outage else "deadlines"
                counts[kind]["expired" if case.outcome == "expired" else "in time"] += 1
        for answer, verdicts in referee.rulings:
            if verdicts == {"accepted"} and answer["action"] in ("comment", "ask", "add", "forget"):
                counts["other signals"][answer["action"]] += 1
        counts["grants"][""] += len(referee.grants)
        ordered = {row["errand"] for row in evidence.ledger if row["effect"] == "order"}
        counts["granted calls"][""] += sum(not referee.approvals(errand) for errand in ordered)
        told = [text for errand in referee.planned for text in past.told(errand)]
        counts["denied calls"][""] += sum("Denied by policy" in text for text in told)

    def progress(self):
        minutes, seconds = divmod(round(time.monotonic() - self.began), 60)
        return (
            f"{minutes}:{seconds:02}  {self.finished} of {self.runs} runs driven, {self.checked} checked, "
            f"{self.counts['kills'].total()} kills, {len(self.violations)} violations"
        )

    def report(self):
        counts = self.counts | {"violations": Counter(each.rule for each in self.violations)}
        for name in sorted(counts, key=lambda name: (name != "runs", name == "violations")):
            kinds = ", ".join(
                f"{kind} {times:,}" for kind, times in counts[name].most_common() if kind and times
            )
            yield f"{name:<15}{counts[name].total():>7,}  {kinds}".rstrip()
        for violation in self.violations:
            yield ": ".join(violation)


def _senders_of(evidence):
    if evidence.agent == AGENTLESS:
        return AgentlessSenders
    return BulkSenders if evidence.plan == BULK_PLAN else Senders


def _was_kept_open(evidence):
    events = (event for events in evidence.histories for event in events)
    return any(b'"keep_open":true' in event.SerializeToString() for event in events)


def _is_recent(evidence):
    """Whether workers may still be catching up with the last event of a run."""
    return time.time() < evidence.histories[-1][-1].event_time.ToSeconds() + PATIENCE


async def _archive(store, evidence):
    """Read a run's executions from the archive's own files, once workers have had time to write them."""
    folder, closed = (
        store / "archive" / "default" / key_of(evidence.run),
        closed_executions(evidence.histories),
    )
    while len(files := [*folder.glob("*.json")]) < len(closed) and _is_recent(evidence):
        await asyncio.sleep(0.5)
    return {
        each["execution"]: [ParseDict(event, HistoryEvent()) for event in each["events"]]
        for file in files
        for each in json.loads(file.read_bytes())["executions"]
    }


async def _inbox(cluster, token, driven):
    """Each run's requests, by one search of the whole inbox. Visibility lags, so it gets time to catch up."""
    last_asked = {each.requests[-1]["id"] for each in driven if each.left_waiting}
    shown = defaultdict(list)

    async def read(http):
        shown.clear()
        query = {"limit": 200}
        while True:
            reply = await http.get(f"{await cluster.url(Random())}/requests", params=query)
            if reply.status_code == 503:
                return False
            for request in reply.raise_for_status().json()["items"]:
                shown[request["run"]].append(request["id"])
            if not (cursor := reply.json()["next"]):
                return last_asked <= {id for ids in shown.values() for id in ids}
            query["cursor"] = cursor

    headers = {"Authorization": f"Bearer {token}"}
    async with httpx.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        # What it still lacks by then is for the checker to report.
        with suppress(AssertionError):
            await eventually(lambda: read(http), timeout=60 + len(last_asked))
    return shown


async def _read_histories(temporal, evidence):
    """Wait out kills, and the time between a client's seeing a run's end and a worker's closing it."""

    async def read():
        try:
            evidence.histories = await _histories(temporal, evidence.run)
        except RPCError:
            return False
        return evidence.left_waiting or Past(evidence.histories).ending or not _is_recent(evidence)

    await eventually(read, timeout=2 * PATIENCE)


async def _histories(temporal, run):
    histories, execution = [], None
    while execution != "":
        events = (await temporal.get_workflow_handle(run, run_id=execution).fetch_history()).events
        histories.insert(0, list(events))
        # Temporal does not chain an execution that a client began after the run's end, but its start does.
        start = events[0].workflow_execution_started_event_attributes.input.payloads[0]
        execution = json.loads(start.data).get("continues", "")
    return histories
