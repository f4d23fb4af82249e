"""Lists open requests in one order, with a count.

Visibility cannot sort, so the client does: it reads every waiting run that may fit from one page of memos.
Where there are too many for that, the list keeps visibility's order throughout, and says so.
"""

from collections.abc import AsyncIterator, Iterable

from temporalio.client import WorkflowExecution

from bide.client.cursors import Cursor, Section
from bide.client.filters import InboxQuery
from bide.client.listings import ListingReader
from bide.client.oldest_first import oldest_first
from bide.client.results import Page
from bide.client.scanning import Hit, scan, take
from bide.client.visibility import (
    OPEN,
    SAYS_WAITING,
    UNBEGUN,
    WAITING,
    Visibility,
    has_any,
    is_unbegun,
    up_to,
)
from bide.core.requests import Request
from bide.core.views.listing import Listing

MOST_SORTED = 500
MOST_UNBEGUN = 200
"""Each costs a read of history, and while workers are down or behind there can be any number."""

_UNSORTED = "Too many runs are waiting to sort or count their requests, so the newest runs come first."


class InboxReader:
    """Reads one page of an inbox."""

    def __init__(self, visibility: Visibility, runs: ListingReader, query: InboxQuery) -> None:
        self._visibility = visibility
        self._runs = runs
        self._query = query
        self._tagged = [*map(has_any, query.tags())]

    async def page(self) -> Page[Request]:
        query = self._query
        cursor = Cursor.read(query.cursor, "sorted", "waiting", "unbegun")
        if cursor is None and query.limit is None:
            return self.only_page((await scan(self._in_run_order(None), self._pick_newest, None)).items)
        if cursor and cursor.section == "sorted":
            # The list may have grown since its first page, but by newer runs, which can be passed over.
            return await self._sort(await self._newest(4 * MOST_SORTED), cursor)
        # A count goes through the whole backlog, so there is just one: of the runs that are known to wait.
        known = await self._visibility.count(OPEN, SAYS_WAITING, *map(has_any, query.by_tags_alone().tags()))
        is_large = known > MOST_SORTED
        if cursor is None and not is_large and _can_sort(hits := await self._newest(MOST_SORTED + 1)):
            return await self._sort(hits, None)
        found = await scan(self._in_run_order(cursor), self._pick, query.limit)
        if cursor is None and found.following is None:
            return self.only_page(found.items)
        # Where other runs made the list too long to sort, a count without them would mislead.
        estimate = known if is_large and query.is_countable else None
        note = " ".join(filter(None, [_UNSORTED, found.shortfall]))
        following = found.following.write() if found.following else None
        return Page(found.items, following, total=estimate, note=note)

    def parts(self) -> AsyncIterator[list[Request]]:
        """Yield all of the requests that fit, oldest first, a part at a time."""
        return oldest_first(self._visibility, self._runs, [WAITING, *self._tagged], self._pick_newest)

    def only_page(self, requests: Iterable[Request]) -> Page[Request]:
        """Make the one page that holds all of the requests that fit."""
        # A run that moves while visibility is being paged can be listed twice.
        page = self._sorted({each.id: each for each in requests}.values())
        return Page(page, total=len(page))

    async def _newest(self, count: int) -> list[WorkflowExecution]:
        return await take(self._visibility.hits(WAITING, *self._tagged), count)

    async def _sort(self, hits: list[WorkflowExecution], cursor: Cursor | None) -> Page[Request]:
        """Read a page on which each run's requests stand together, at the place of the first.

        The place is taken from the memo, even if that is behind. Otherwise a run whose stage passed with no
        worker would move when it was checked, to a page that does not check it.
        """
        sketches = await self._runs.sketches(hits, with_cards=bool(self._query.search))
        placed, counts = dict[str, Hit[WorkflowExecution]](), dict[str, int]()
        for hit, requests in zip(hits, map(self._fitting, sketches), strict=True):
            if requests:
                placed[hit.run_id], counts[hit.run_id] = Hit(_place_of(requests[0]), hit), len(requests)

        async def in_order() -> AsyncIterator[Hit[WorkflowExecution]]:
            for hit in sorted(placed.values(), key=lambda each: self._rank(each.place)):
                if cursor is None or self._rank(hit.place) >= self._rank(cursor):
                    yield hit

        async def check(hit: WorkflowExecution) -> list[Request]:
            requests = self._fitting(await self._runs.current(hit))
            counts[hit.run_id] = len(requests)
            return requests

        found = await scan(in_order(), check, self._query.limit)
        if cursor is None and found.following is None:
            return self.only_page(found.items)
        following = found.following.write() if found.following else None
        return Page(found.items, following, total=sum(counts.values()), note=found.shortfall)

    def _sorted(self, requests: Iterable[Request]) -> list[Request]:
        return sorted(requests, key=lambda each: self._rank(_place_of(each)))

    def _rank(self, place: Cursor) -> tuple[float, str]:
        return place.at.timestamp() * (1 if self._query.order == "oldest" else -1), place.run

    async def _in_run_order(self, cursor: Cursor | None) -> AsyncIterator[Hit[WorkflowExecution]]:
        """Yield the waiting runs, newest first. Those with no status come last, so they hide nothing."""
        sections: dict[Section, list[str]] = {"waiting": [SAYS_WAITING, *self._tagged], "unbegun": [UNBEGUN]}
        if cursor:
            sections[cursor.section].append(up_to("StartTime", cursor.at))
            if cursor.section == "unbegun":
                del sections["waiting"]
        if self._query.limit is None and cursor is None:
            # In two queries, a run that gained its status in between would be in neither.
            sections = {"waiting": [WAITING, *self._tagged]}
        first = self._query.limit + 1 if self._query.limit else MOST_SORTED
        for section, clauses in sections.items():
            async for hit in self._visibility.hits(OPEN, *clauses, first=first):
                yield Hit(Cursor(section=section, at=hit.start_time), hit)

    async def _pick(self, hit: WorkflowExecution) -> list[Request]:
        if self._query.limit:
            may_fit = bool(self._fitting(await self._runs.sketch(hit, with_cards=bool(self._query.search))))
        else:
            may_fit = self._query.may_fit(await self._runs.memo(hit))
        return self._fitting(await self._runs.current(hit)) if may_fit else []

    async def _pick_newest(self, hit: WorkflowExecution) -> list[Request]:
        """Pick from the run's newest execution, since a whole list may check it long after a rollover.

        Visibility may list that execution too, so the caller must drop repeats.
        """
        if not self._query.may_fit(await self._runs.memo(hit)):
            return []
        newest = await self._runs.describe(hit.id)
        if newest is None or newest.task_queue != hit.task_queue:
            return []
        return self._fitting(await self._runs.current(newest))

    def _fitting(self, listed: Listing | None) -> list[Request]:
        return self._sorted(self._query.pick(listed)) if listed else []


def _can_sort(hits: list[WorkflowExecution]) -> bool:
    return len(hits) <= MOST_SORTED and sum(map(is_unbegun, hits)) <= MOST_UNBEGUN


def _place_of(request: Request) -> Cursor:
    return Cursor(section="sorted", at=request.opened_at, run=request.run)
