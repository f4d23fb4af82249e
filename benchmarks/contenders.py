"""The agents behind one interface, each driven as its users would drive it."""

import asyncio
import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Final, TypeVar, cast
from uuid import uuid4

import psutil
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowHandle

import bide
from benchmarks import histories, script
from benchmarks.rig import Rig, cpu_ms, family_cpu_ms
from bide.storage.store import Store

BIDE, BARE_BIDE, BY_HAND, PEER = "Bide", "Bide, bare client", "Hand-written", "Pydantic AI"
WITH_AN_INBOX, WITH_RECORDS = "Hand-written, with an inbox", "Hand-written, with Bide's records"
LANGGRAPH, LANGGRAPH_DELTAS = "LangGraph", "LangGraph, delta channel"

_CHECKPOINT_BYTES = """
SELECT sum(bytes) FROM (
    SELECT thread_id, octet_length(checkpoint::text) + octet_length(metadata::text) AS bytes FROM checkpoints
    UNION ALL SELECT thread_id, octet_length(blob) FROM checkpoint_blobs
    UNION ALL SELECT thread_id, octet_length(blob) FROM checkpoint_writes
) AS stored WHERE thread_id = '{thread}'
"""

_T = TypeVar("_T")

_SIGNALLED: Final = "workflow_execution_signaled_event_attributes"
_ENDS_OF_A_PAUSING_TASK = (
    "workflow_task_completed_event_attributes",
    "upsert_workflow_search_attributes_event_attributes",
)


class RunEnded(Exception):
    """A run ended where it should have asked, as when Temporal terminates it for its size."""


class Run(ABC):
    id: str

    @abstractmethod
    async def asked(self) -> None:
        """Wait for the next question."""

    @abstractmethod
    async def answer(self, cue: str) -> None: ...

    @abstractmethod
    async def result(self) -> object: ...

    @abstractmethod
    async def closed(self) -> object:
        """Wait until the run's end is stored."""

    @abstractmethod
    async def megabytes(self) -> float:
        """Measure what is stored of the run, before compression and without indexes."""

    async def finished(self) -> None:
        if (result := await self.result()) != script.DONE:
            raise RuntimeError(f"{self.id} gave {result!r}.")


class TemporalRun(Run):
    def __init__(self, temporal: Temporal, handle: WorkflowHandle[object, object]) -> None:
        self._temporal, self.handle, self.id = temporal, handle, handle.id

    async def closed(self) -> object:
        return await self.handle.result()

    async def megabytes(self) -> float:
        return await histories.megabytes(self._temporal, self.id)


class PlainRun(TemporalRun):
    def __init__(self, temporal: Temporal, handle: WorkflowHandle[object, object]) -> None:
        super().__init__(temporal, handle)
        self._history = handle.fetch_history_events(wait_new_event=True)

    async def asked(self) -> None:
        # A task that starts nothing means a wait. One long poll costs less than asking by query.
        while True:
            await self._history.fetch_next_page()
            if not self._history.next_page_token:
                raise RunEnded(self.handle.id)
            page = self._history.current_page
            if page and page[-1].WhichOneof("attributes") in _ENDS_OF_A_PAUSING_TASK:
                return

    async def answer(self, cue: str) -> None:
        await self.handle.signal("answer", cue)

    async def result(self) -> object:
        return await self.handle.result()


class ReadBackRun(PlainRun):
    """A plain run whose client waits to see each answer in history, which is the least for a verdict."""

    async def answer(self, cue: str) -> None:
        await super().answer(cue)
        while not any(event.HasField(_SIGNALLED) for event in self._history.current_page or ()):
            await self._history.fetch_next_page()


class BareBideRun(PlainRun):
    """A Bide run driven as the others are: by Temporal's own client, with no receipt."""

    async def asked(self) -> None:
        async for event in self._history:
            for memo in event.workflow_properties_modified_event_attributes.upserted_memo.fields.values():
                if requests := json.loads(memo.data)["requests"]:
                    self._request = requests[0]["id"]
                    return
        raise RunEnded(self.handle.id)

    async def answer(self, cue: str) -> None:
        await self.handle.signal("answer", {"request": self._request, "value": cue})

    async def result(self) -> object:
        return cast(dict[str, object], await self.handle.result())["result"]


class BideRun(TemporalRun):
    request: str

    def __init__(self, client: bide.Client, run: bide.Run) -> None:
        super().__init__(client.temporal, client.temporal.get_workflow_handle(run.id))
        self._client = client
        self._run = run

    async def asked(self) -> None:
        view = await self._run.wait()
        if [request.kind for request in view.requests] != ["text"]:
            raise RuntimeError(f"{view.id} is {view.status}: {view.error or view.requests}")
        self.request = view.requests[0].id

    async def answer(self, cue: str) -> None:
        receipt = await self._client.answer(self.request, cue)
        if receipt.verdict != "accepted":
            raise RuntimeError(f"An answer was not accepted: {receipt}")

    async def result(self) -> object:
        return await self._run.result()


class GraphRun(Run):
    """A LangGraph thread. Each call returns once the graph has asked or ended."""

    def __init__(self, contender: "LangGraph", cue: str) -> None:
        self.id = f"run-{uuid4().hex[:12]}"
        self._contender = contender
        self._ended: asyncio.Future[object] = asyncio.Future()
        self._call = asyncio.create_task(self._invoke(prompt=cue))

    async def _invoke(self, **call: str) -> object:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._contender.port)
        with closing(writer):
            writer.write(json.dumps(call | {"thread": self.id}).encode() + b"\n")
            if not (reply := await reader.read()):
                raise RuntimeError(f"LangGraph failed to run {self.id}.")
        if (result := json.loads(reply)) is not None:
            self._ended.set_result(result)
        return result

    async def asked(self) -> None:
        if await self._call is not None:
            raise RunEnded(self.id)

    async def answer(self, cue: str) -> None:
        self._call = asyncio.create_task(self._invoke(answer=cue))
        await self._call

    async def result(self) -> object:
        return await self._call

    async def closed(self) -> object:
        return await self._ended

    async def megabytes(self) -> float:
        return self._contender.rig.postgres.number(_CHECKPOINT_BYTES.format(thread=self.id)) / 1e6


class Contender:
    worker: psutil.Popen

    def __init__(self, rig: Rig, name: str, module: str, python: str = sys.executable) -> None:
        self.rig = rig
        self.name = name
        self.queue = f"{module}-{uuid4().hex[:8]}"
        self._module = f"benchmarks.agents.{module}"
        self._python = python

    async def start_worker(self) -> None:
        self.worker = await self.rig.start_worker(self._python, self._module, self.queue)

    def server_cpu_ms(self) -> float:
        return cpu_ms(self.rig.server)

    async def start(self, cue: str) -> Run:
        return PlainRun(self.rig.temporal, await self._start("Agent", cue))

    async def _start(self, workflow: str, argument: object) -> WorkflowHandle[object, object]:
        run = f"run-{uuid4().hex[:12]}"
        return await self.rig.temporal.start_workflow(workflow, argument, id=run, task_queue=self.queue)

    async def waiting(self, turns: int = 0) -> Run:
        run = await self.start(script.work(turns))
        await run.asked()
        return run

    async def whole_run(self) -> None:
        run = await self.waiting()
        await run.answer(script.FINISH)
        await run.finished()


class Bide(Contender):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig, BIDE, "with_bide")
        self.client = bide.Client(rig.temporal, self.queue, Store.for_folder(rig.folder))

    async def start(self, cue: str) -> Run:
        return BideRun(self.client, await self.client.start("bench", cue))


class BareBide(Contender):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig, BARE_BIDE, "with_bide")

    async def start(self, cue: str) -> Run:
        return BareBideRun(self.rig.temporal, await self._start("BideRun", {"agent": "bench", "prompt": cue}))


class WithRecords(Contender):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig, WITH_RECORDS, "with_records")

    async def start(self, cue: str) -> Run:
        return ReadBackRun(self.rig.temporal, await self._start("Agent", cue))


class LangGraph(Contender):
    port: int

    def __init__(self, rig: Rig, python: str, name: str = LANGGRAPH) -> None:
        super().__init__(rig, name, "with_langgraph", python)
        deltas = "1" if name == LANGGRAPH_DELTAS else ""
        self._env = rig.env | {"DATABASE_URL": rig.postgres.url, "DELTAS": deltas}

    async def start_worker(self) -> None:
        self.worker, said = await self.rig.spawn(self._python, self._module, self._env, script.READY)
        self.port = int(said.split()[-1])

    def server_cpu_ms(self) -> float:
        return family_cpu_ms(self.rig.postgres.process)

    async def start(self, cue: str) -> Run:
        return GraphRun(self, cue)


def by_hand(rig: Rig) -> Contender:
    return Contender(rig, BY_HAND, "by_hand")


def floors(rig: Rig) -> list[Contender]:
    return [Contender(rig, WITH_AN_INBOX, "with_an_inbox"), WithRecords(rig)]


def peer(rig: Rig, python: str) -> Contender:
    return Contender(rig, PEER, "with_pydantic_ai", python)


async def many(do: Callable[[], Awaitable[_T]], count: int, at_once: int) -> list[_T]:
    turns = iter(range(count))

    async def lane() -> list[_T]:
        return [await do() for _ in turns]

    return [each for done in await asyncio.gather(*(lane() for _ in range(at_once))) for each in done]
