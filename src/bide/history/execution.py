"""One execution of a run, fetched from Temporal and folded as far as it has been read."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from time import monotonic
from typing import Self

from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecutionDescription
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.service import RPCError, RPCStatusCode

from bide.core import fold, limits
from bide.core.codes import Code
from bide.core.errors import BideError, shorten
from bide.core.events import Recorded
from bide.core.feed import Entry
from bide.core.state import State
from bide.core.views import listing
from bide.history.paging import Cursor, close_event, next_page
from bide.history.reader import HistoryReader
from bide.temporal import advice, wire
from bide.temporal.codec import Codec

_VISIBILITY_SECONDS = 5
_WORKER_COMES_SECONDS = 0.5
_PAGES_SECONDS = 5


class ExecutionRemoved(BideError):
    """Raised when retention deletes an execution that has been described, but not yet read."""

    def __init__(self, run: str) -> None:
        super().__init__(Code.UNKNOWN_RUN, f"Temporal no longer has the run {run}.")


@contextmanager
def translate_rpc_errors(*ignored: RPCStatusCode) -> Iterator[None]:
    """Raise Temporal's RPC errors as `no_server`. One with an `ignored` status just ends the block."""
    try:
        yield
    except RPCError as error:
        if error.status in ignored:
            return
        remedy = advice.for_error(error, "Check that it is running, then try again.")
        raise BideError(
            Code.NO_SERVER, f"Temporal did not serve the call ({error.message}). {remedy}"
        ) from error


def checked_id(run: str) -> str:
    if not run.strip() or not run.isprintable() or len(run.encode()) > limits.NAME_CHARACTERS:
        raise BideError(Code.INVALID, f"A run's id is 1 to {limits.NAME_CHARACTERS} bytes of printable text.")
    return run


def unknown_run(run: str) -> BideError:
    return BideError(Code.UNKNOWN_RUN, f"There is no run named {shorten(run)!r}. `bide runs` lists them.")


async def describe(
    temporal: Temporal, run: str, execution: str | None = None
) -> WorkflowExecutionDescription | None:
    """Describe the named execution, or else the newest. Return None if Temporal has no such Bide run."""
    with translate_rpc_errors(RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
        found = await temporal.get_workflow_handle(run, run_id=execution).describe()
        return found if found.workflow_type == wire.WORKFLOW else None
    return None


async def pending_activities(
    temporal: Temporal, run: str, execution: str | None = None
) -> Sequence[PendingActivityInfo]:
    info = await describe(temporal, run, execution)
    return info.raw_description.pending_activities if info else ()


async def start_input(temporal: Temporal, run: str) -> bytes:
    """Fetch what the run's newest execution was started with, and nothing else of its history."""
    with translate_rpc_errors():
        first = await anext(temporal.get_workflow_handle(run).fetch_history_events(page_size=1))
    await decode_history(temporal.data_converter, [first])
    return wire.data_of([*map(RawValue, first.workflow_execution_started_event_attributes.input.payloads)])


async def await_returned(temporal: Temporal, run: str, execution: str | None) -> bytes | None:
    """Wait for the named execution, or else the newest, to close. Return its workflow's result, if any."""
    last = await close_event(temporal, WorkflowExecution(workflow_id=run, run_id=execution or ""))
    if not (last and last.HasField("workflow_execution_completed_event_attributes")):
        return None
    await decode_history(temporal.data_converter, [last])
    return wire.data_of([*map(RawValue, last.workflow_execution_completed_event_attributes.result.payloads)])


class Execution:
    """One Temporal execution of a run, with the state that its history has been folded to so far."""

    def __init__(
        self,
        temporal: Temporal,
        run: str,
        id: str,
        on_history: Callable[[Sequence[HistoryEvent]], None] = lambda _: None,
    ) -> None:
        self.temporal = temporal
        self._on_history = on_history
        self.run = run
        self.id = id
        self.reader = HistoryReader(run)
        self.state: State
        self.entries: list[Entry] = []
        """The entries that folding has produced since the last `take_entries`."""
        self.events_read = 0
        self.bytes_read = 0
        self._cursor = Cursor()
        self._read_all = False
        self._rolled_over_from = ""
        self._has_worker = False

    @classmethod
    async def newest(cls, temporal: Temporal, run: str) -> Self:
        info = await describe(temporal, run)
        if info is None:
            raise unknown_run(run)
        return await cls.load(temporal, info)

    @classmethod
    async def load(
        cls, temporal: Temporal, info: WorkflowExecutionDescription, inherited: State | None = None
    ) -> Self:
        """Read and fold an execution. `inherited` is its predecessor's last state, if that is at hand."""
        return await cls(temporal, info.id, info.run_id).begin(info.history_length, inherited)

    async def begin(self, length: int = 1, inherited: State | None = None) -> Self:
        """Read and fold the first `length` events, and any more that come with them."""
        happened = await self.read_unfolded(length)
        if not inherited:
            happened += await self._await_copy()
        self.state, first = self.reader.first_state(inherited or await self._inherited())
        self._fold(first + happened)
        return self

    async def read_unfolded(self, length: int) -> list[Recorded]:
        """Read like `begin`, for a caller that folds the history itself. It leaves no `state`."""
        happened: list[Recorded] = []
        while self._is_short_of(length):
            happened += await self._fetch()
        return happened + await self._await_fork()

    @property
    def closed(self) -> bool:
        return self.reader.closed

    @property
    def was_current(self) -> bool:
        """Whether the last read left nothing unread, in this execution or in a later one."""
        return self._read_all and not self.closed

    @property
    def may_close(self) -> bool:
        """Whether the last read left a workflow task under way, and a long poll could see it close."""
        return bool(self._cursor.open_task) and not self._cursor.refused

    @property
    def awaits_fork(self) -> bool:
        return bool(self.reader.forked) and self.reader.awaits_pages and not self.closed

    def _is_short_of(self, length: int) -> bool:
        return self.events_read < length and not self.closed

    async def catch_up(self, length: int) -> None:
        while self._is_short_of(length):
            await self.read_on()

    async def read_on(self) -> None:
        """Wait for more history, and fold it. It may add no entry."""
        self._fold(await self._fetch())

    async def advance(self) -> Self:
        """Read more history, and return the execution that has it: this one, or its successor."""
        if not self.closed:
            await self.read_on()
            return self
        info = await describe(self.temporal, self.run, self.reader.rolled_over_to or None)
        if info is None:
            raise ExecutionRemoved(self.run)
        return await self.load(self.temporal, info, self.state if self.reader.rolled_over_to else None)

    def take_entries(self) -> list[Entry]:
        taken, self.entries = self.entries, []
        return taken

    async def predecessor(self) -> WorkflowExecutionDescription | None:
        """Describe the execution that this one took over from, if Temporal still has it."""
        handover = self.reader.handover
        if handover is None or self.reader.forked:
            return None
        if handover.pages:
            source = handover.pages[0].source
            return await describe(self.temporal, self.run, source) if source else None
        return await newest_before(self.temporal, self.run, self.id, handover.after)

    async def _inherited(self) -> State | None:
        # No worker has copied the state yet, and a verdict must not wait for one.
        earlier = await self.predecessor() if self.reader.awaits_pages else None
        return (await self.load(self.temporal, earlier)).state if earlier else None

    async def _await_fork(self) -> list[Recorded]:
        """Wait for the pages of a fork's state, which follow its start unless their sender died."""
        happened: list[Recorded] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(_PAGES_SECONDS):
                while self.awaits_fork:
                    happened += await self._fetch()
        return happened

    async def _await_copy(self) -> list[Recorded]:
        """Give a worker a moment to copy a continued run's state, which spares this reader a search."""
        happened: list[Recorded] = []
        if self.reader.forked or self._rolled_over_from:
            return happened
        age = max(0, (datetime.now(UTC) - self.reader.started_at).total_seconds())
        began = monotonic() - age
        with suppress(TimeoutError):
            while self.reader.awaits_pages and not self.closed:
                patience = _WORKER_COMES_SECONDS + (_VISIBILITY_SECONDS if self._has_worker else 0)
                if (left := began + patience - monotonic()) <= 0:
                    break
                happened += await asyncio.wait_for(self._fetch(), left)
        return happened

    async def _fetch(self) -> list[Recorded]:
        page, execution = None, WorkflowExecution(workflow_id=self.run, run_id=self.id)
        with translate_rpc_errors(RPCStatusCode.NOT_FOUND):
            page = await next_page(self.temporal, execution, self._cursor)
        if page is None:
            raise ExecutionRemoved(self.run)
        history = page.events
        await decode_history(self.temporal.data_converter, history)
        # Only now, so that a read which is cancelled loses nothing.
        self._cursor, self._read_all = page.cursor, page.is_last
        self.bytes_read += sum(event.ByteSize() for event in history)
        if history:
            self.events_read = history[-1].event_id
        if history and history[0].event_id == 1:
            started = history[0].workflow_execution_started_event_attributes
            self._rolled_over_from = started.continued_execution_run_id
        self._has_worker = self._has_worker or any(
            event.HasField("workflow_task_completed_event_attributes") for event in history
        )
        self._on_history(history)
        return self.reader.read(history)

    def _fold(self, happened: list[Recorded]) -> None:
        for event in happened:
            self.entries += fold.apply(self.state, event)


async def decode_history(converter: DataConverter, history: Iterable[HistoryEvent]) -> None:
    """Undo the payload codec, in place, on the parts of these events that Bide reads."""
    codec = converter.payload_codec or Codec(None)
    for event in history:
        kind = event.WhichOneof("attributes") or ""
        # Most of a history. No reader needs their failures, which a worker with another key may have written.
        if kind.startswith(("workflow_task_", "activity_task_started")):
            continue
        attributes = getattr(event, kind, None)
        for name in ("input", "result"):
            if getattr(getattr(attributes, name, None), "payloads", None):
                await codec.decode_wrapper(getattr(attributes, name))
        for payloads in event.marker_recorded_event_attributes.details.values():
            await codec.decode_wrapper(payloads)
        for payload in _labels(event):
            payload.CopyFrom((await codec.decode([payload]))[0])
        if hasattr(attributes, "failure"):
            await codec.decode_failure(attributes.failure)  # type: ignore[union-attr]


def _labels(event: HistoryEvent) -> Iterator[Payload]:
    if event.user_metadata.HasField("summary"):
        yield event.user_metadata.summary
    if event.HasField("workflow_properties_modified_event_attributes"):
        yield from event.workflow_properties_modified_event_attributes.upserted_memo.fields.values()


class VisibilityLag:
    """Times the searches for a new execution by how long the last one took to be listed.

    A namespace may make only 10 searches a second, or 30 on Temporal Cloud, so the first should succeed.
    """

    def __init__(self) -> None:
        self._seconds = 0.0

    async def attempts(self) -> AsyncIterator[None]:
        """Yield each time that a search is due. The caller stops at the first that succeeds."""
        # A little sooner each time, so that the estimate follows a lag that shrinks.
        waited = self._seconds = 0.9 * self._seconds
        await asyncio.sleep(waited)
        yield
        pause = 0.1
        while waited < _VISIBILITY_SECONDS:
            pause = min(2 * pause, _VISIBILITY_SECONDS - waited)
            await asyncio.sleep(pause)
            waited = self._seconds = waited + pause
            yield


async def newest_before(
    temporal: Temporal, run: str, execution: str, known: str | None, lag: VisibilityLag | None = None
) -> WorkflowExecutionDescription | None:
    """Return the execution that this one is to take over from.

    `known` may be stale: between a sender's look and its start, someone else can continue the run
    and finish it again. Only visibility lists a run's executions, and it lags, so it is trusted once
    it shows the successor.
    """
    if (successor := await describe(temporal, run, execution)) is None:
        return None
    if known and successor.raw_info.first_run_id != successor.run_id:
        # Temporal itself chained these two, so nothing came between.
        return await describe(temporal, run, known)
    query = (
        f"RunId = {wire.quoted(successor.run_id)} OR {wire.TAGS.name} IN ({wire.quoted(listing.id_tag(run))})"
    )
    started: dict[str, float] = {}
    async for _ in (lag or VisibilityLag()).attempts():
        with translate_rpc_errors():
            listed = temporal.list_workflows(query)
            started = {each.run_id: each.start_time.timestamp() async for each in listed}
        if successor.run_id in started:
            break
    own_start = started.get(successor.run_id, successor.start_time.timestamp())
    earlier = [execution for execution, at in started.items() if at < own_start]
    newest = max(earlier, key=started.__getitem__, default=known)
    return await describe(temporal, run, newest) if newest and newest != successor.run_id else None
