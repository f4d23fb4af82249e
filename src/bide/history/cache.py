"""A cache of folded executions, so that a client's next call on a run reads only new history."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from cachetools import TTLCache
from temporalio.client import Client as Temporal

from bide.core.errors import BideError
from bide.core.state import State
from bide.history.execution import Execution, ExecutionRemoved, describe
from bide.history.unreadable import reading_run

CACHE_BYTES = 8_000_000
_TTL_SECONDS = 60
_STARTS_KEPT = 1_000


class ExecutionCache:
    """Lends each cached execution to one caller at a time, who puts it back only if all went well."""

    def __init__(self, temporal: Temporal) -> None:
        self.temporal = temporal
        self._executions: TTLCache[str, Execution] = TTLCache(
            CACHE_BYTES, _TTL_SECONDS, getsizeof=lambda execution: execution.bytes_read
        )
        self._started: TTLCache[str, str] = TTLCache(_STARTS_KEPT, _TTL_SECONDS)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, run: str) -> asyncio.Lock:
        return self._locks.setdefault(run, asyncio.Lock())

    def note_start(self, run: str, execution: str) -> None:
        """Remember a new run's execution id, which saves describing the run to find it."""
        self._started[run] = execution

    def peek(self, run: str) -> Execution | None:
        """Return a run's cached execution, which may be stale, only to be looked at."""
        return self._executions.get(run)

    def checkout(self, run: str) -> Execution | None:
        """Remove and return a run's cached execution, which may be stale."""
        return self._executions.pop(run, None)

    async def newest(self, run: str) -> Execution | None:
        """Return the run's latest execution, up to date, or None if Temporal has no such run."""
        return await self._newest_from(run, None)

    async def awaiting(self, run: str, is_over: Callable[[State], bool]) -> Execution | None:
        """Return what `newest` would, but perhaps only after the run's next event.

        It is for a caller who will wait until `is_over` anyway, and mostly saves describing the run.
        """
        cached, started = self.peek(run), self._started.pop(run, None)
        execution = None
        # If the read fails, so will the description, which can tell why.
        with suppress(BideError), reading_run():
            if cached and not is_over(cached.state):
                self.checkout(run)
                await cached.read_on()
                execution = cached
            elif started and not cached:
                execution = await Execution(self.temporal, run, started).begin()
        return execution if execution and execution.was_current else await self._newest_from(run, execution)

    async def _newest_from(self, run: str, known: Execution | None) -> Execution | None:
        info, known = await describe(self.temporal, run), known or self.checkout(run)
        if info is None:
            return None
        with suppress(ExecutionRemoved), reading_run():
            if known is None or known.id != info.run_id:
                return await Execution.load(self.temporal, info)
            await known.catch_up(info.history_length)
            return known
        return None

    def put(self, execution: Execution) -> None:
        if not (execution.closed or execution.reader.awaits_pages or execution.bytes_read > CACHE_BYTES):
            execution.take_entries()
            self._executions[execution.run] = execution
