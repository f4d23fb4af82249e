"""Queries of Temporal's visibility store.

It has one order, which cannot be changed: open executions by their start, then closed ones by their close,
each newest first. It lags, and a namespace may make only 10 calls to it a second.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime, timedelta

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from bide.core.views import listing
from bide.history.execution import translate_rpc_errors
from bide.temporal import advice, wire

LARGEST_PAGE = 500

OPEN = "ExecutionStatus = 'Running'"
SAYS_WAITING = f"{wire.STATUS.name} = 'waiting'"
UNBEGUN = f"{wire.STATUS.name} IS NULL"
"""No worker has given the run a status. One with no agent already waits."""
WAITING = f"{OPEN} AND ({SAYS_WAITING} OR {UNBEGUN})"

_FORMAT_1 = f"{wire.TAGS.name} != {wire.quoted(listing.SINCE_FORMAT_2)}"
OPEN_IN_FORMAT_1 = f"({_FORMAT_1} AND {OPEN})"
_WILDCARDS = {listing.ANY_OF_FORMAT_1: _FORMAT_1, listing.OPEN_OF_FORMAT_1: OPEN_IN_FORMAT_1}


def is_unbegun(hit: WorkflowExecution) -> bool:
    return not hit.typed_search_attributes.get(wire.STATUS)


def has_any(tags: Sequence[str]) -> str:
    """Make a clause for runs with one of these tags, and for those whose tags are not known."""
    wanted = ", ".join(wire.quoted(tag) for tag in [*tags, listing.UNTAGGED] if tag not in _WILDCARDS)
    others = [_WILDCARDS[tag] for tag in tags if tag in _WILDCARDS]
    return f"({' OR '.join([f'{wire.TAGS.name} IN ({wanted})', UNBEGUN, *others])})"


def up_to(attribute: str, at: datetime) -> str:
    """Make a clause for times up to and at this one. Elasticsearch's are finer than Python's."""
    return f"{attribute} < {_just_after(at)}"


def after(attribute: str, at: datetime) -> str:
    return f"{attribute} >= {_just_after(at)}"


def since(attribute: str, at: datetime) -> str:
    return f"{attribute} >= {wire.quoted(at.astimezone(UTC).isoformat())}"


def _just_after(at: datetime) -> str:
    return wire.quoted((at.astimezone(UTC) + timedelta(microseconds=1)).isoformat())


class Visibility:
    """Lists and counts the executions of one task queue, or of all."""

    def __init__(self, temporal: Temporal, task_queue: str | None) -> None:
        self._temporal = temporal
        self._task_queue = task_queue
        self._scope = [f"WorkflowType = '{wire.WORKFLOW}'"]
        if task_queue:
            self._scope.append(wire.narrow_to("TaskQueue", task_queue))

    async def hits(self, *clauses: str, first: int = LARGEST_PAGE) -> AsyncIterator[WorkflowExecution]:
        """Yield the executions that fit, fetching `first` of them at first and more only on demand."""
        size, token = min(first, LARGEST_PAGE), b""
        while True:
            page = self._temporal.list_workflows(self._query(clauses), page_size=size, next_page_token=token)
            with translate_rpc_errors():
                try:
                    await page.fetch_next_page()
                except RPCError as error:
                    clauses = _before_any_worker(clauses, error)
                    continue
            for hit in page.current_page or ():
                if self._task_queue in (None, "", hit.task_queue):
                    yield hit
            if not page.next_page_token:
                return
            size, token = LARGEST_PAGE, page.next_page_token

    async def count(self, *clauses: str) -> int:
        with translate_rpc_errors():
            try:
                return (await self._temporal.count_workflows(self._query(clauses))).count
            except RPCError as error:
                return await self.count(*_before_any_worker(clauses, error))

    def _query(self, clauses: Iterable[str]) -> str:
        return " AND ".join([*self._scope, *clauses])


def _before_any_worker(clauses: tuple[str, ...], error: RPCError) -> tuple[str, ...]:
    """Rewrite a query that failed since no worker has added the search attributes. Raise any other error.

    No run has a status or tags then, so a clause on them fits every open run or else none.
    """
    ours = [each for each in clauses if any(key.name in each for key in wire.SEARCH_ATTRIBUTES)]
    if not (ours and advice.lacks_search_attribute(error)):
        raise error
    stand_ins = {WAITING: OPEN} | {each: "RunId = 'none'" for each in ours if UNBEGUN not in each}
    return tuple(stand_ins.get(each, each) for each in clauses if each in stand_ins or each not in ours)
