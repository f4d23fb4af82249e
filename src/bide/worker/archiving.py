"""The sweep that archives each execution of a task queue once it has closed.

A run has itself archived as it ends, through `BideNotices`. But a terminated run runs no more code, and a
rollover can start no child that recorded histories lack. So workers also look for what has closed.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from secrets import token_hex
from typing import NamedTuple, NoReturn

import structlog
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client as Temporal
from temporalio.service import RPCError

from bide.agents.app import App
from bide.client.visibility import LARGEST_PAGE, Visibility, after
from bide.core.codes import Code
from bide.core.errors import BideError
from bide.core.values import digest
from bide.history.archive import Archive
from bide.storage.encryption import Unreadable
from bide.storage.store import Store
from bide.worker.indexing import maintain

SWEEP_EVERY = timedelta(seconds=10)
# How far out of order visibility may list closes.
_OVERLAP = timedelta(minutes=10)
_SWEEPS_IN_RETENTION = 10
_BATCH = 100

log = structlog.get_logger()


@asynccontextmanager
async def sweeping(temporal: Temporal, app: App, task_queue: str) -> AsyncIterator[None]:
    """Archive and index the task queue's closed executions during the block, if the archive is on."""
    if not app.settings.archive:
        yield
        return
    jobs = Sweeper(temporal, app.store, task_queue).run(), maintain(Archive(temporal, app.store).index)
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()


class _Closed(NamedTuple):
    at: datetime
    run: str
    execution: str


class Sweeper:
    """Archives what has closed since a checkpoint, which a task queue's workers share through the store.

    The checkpoint is a close time, and passes no execution that another try might archive. Without one, a
    sweep takes all that Temporal has.
    """

    def __init__(self, temporal: Temporal, store: Store, task_queue: str) -> None:
        self._temporal = temporal
        self._store = store
        self._archive = Archive(temporal, store)
        self._visibility = Visibility(temporal, task_queue)
        self._entry = ("archive-checkpoints", temporal.namespace), digest(task_queue)[:24]
        self._salt = token_hex()
        self._settled: set[_Closed] = set()
        self._unreadable: set[_Closed] = set()

    async def run(self) -> NoReturn:
        while True:
            try:
                await self.sweep()
            except BideError as error:
                log.warning("archiving failed", problem=error.message)
            except Exception:  # Nothing else would notice that the sweeps had stopped.
                log.exception("archiving failed")
            await asyncio.sleep((await self._pause()).total_seconds())

    async def sweep(self) -> None:
        """Archive what has closed, oldest batch first. Raises `BideError` if Temporal or the store fails."""
        checkpoint = await self._checkpoint()
        period = [after("CloseTime", checkpoint - _OVERLAP)] if checkpoint else []
        hits = self._visibility.hits("ExecutionStatus != 'Running'", *period)
        closed = {_Closed(hit.close_time, hit.id, hit.run_id) async for hit in hits if hit.close_time}
        self._settled &= closed
        self._unreadable &= closed
        oldest_first = sorted(closed)
        for batch in (oldest_first[first : first + _BATCH] for first in range(0, len(closed), _BATCH)):
            for each in self._in_own_order(batch):
                await self._keep(each)
            reached = min([batch[-1], *self._unreadable]).at
            if checkpoint is None or reached > checkpoint:
                await asyncio.to_thread(self._store.write, *self._entry, reached.isoformat().encode())

    def _in_own_order(self, batch: list[_Closed]) -> list[_Closed]:
        """Shuffle the runs that are left to do, but not a run's executions.

        Workers that took them in one order would fall into step, and each archive them all.
        """
        left = (each for each in batch if each not in self._settled)
        return sorted(left, key=lambda each: digest(self._salt, each.run))

    async def _keep(self, closed: _Closed) -> None:
        logger = log.bind(run=closed.run, execution=closed.execution)
        try:
            if await self._archive.keep_closed(closed.run, closed.execution):
                logger.info("run archived", executions=1)
        except Unreadable as error:
            # It holds the checkpoint back, for a worker that has the key.
            if closed not in self._unreadable:
                logger.warning("archiving failed", problem=error.message)
            self._unreadable.add(closed)
            return
        except BideError as error:
            if error.code != Code.UNKNOWN_RUN:
                raise
            logger.error("run removed before it was archived")
        self._unreadable.discard(closed)
        self._settled.add(closed)

    async def _checkpoint(self) -> datetime | None:
        try:
            return datetime.fromisoformat((await asyncio.to_thread(self._store.read, *self._entry)).decode())
        except ValueError:
            return None
        except BideError as error:
            if error.code != Code.NOT_IN_STORE:
                raise
            return None

    async def _pause(self) -> timedelta:
        """Choose the wait until the next sweep. A long list is read less often, to spare visibility."""
        pause = min(SWEEP_EVERY * (1 + len(self._settled) // LARGEST_PAGE), _OVERLAP)
        request = DescribeNamespaceRequest(namespace=self._temporal.namespace)
        with suppress(RPCError):
            namespace = await self._temporal.workflow_service.describe_namespace(request)
            if retention := namespace.config.workflow_execution_retention_ttl.ToTimedelta():
                return min(pause, retention / _SWEEPS_IN_RETENTION)
        return pause
