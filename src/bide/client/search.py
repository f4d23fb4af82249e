"""Finding runs and open requests. Visibility narrows the search, and each row is then checked afresh."""

import asyncio
from collections.abc import AsyncIterator
from time import monotonic
from typing import TypeVar

from temporalio.client import Client as Temporal
from temporalio.client import WorkflowExecution

from bide.client.archived_runs import ArchivedRuns
from bide.client.filters import InboxQuery, ListQuery, RunQuery
from bide.client.inbox import MOST_UNBEGUN, InboxReader
from bide.client.listings import FoldedCache, ListingReader, whole_listing
from bide.client.prompts import with_prompt
from bide.client.results import Page
from bide.client.run_list import RunListReader
from bide.client.scanning import take
from bide.client.visibility import LARGEST_PAGE, OPEN_IN_FORMAT_1, WAITING, Visibility, is_unbegun
from bide.core.requests import Request
from bide.core.views.listing import Listing, RunSummary
from bide.history.archive_index import ArchiveIndex
from bide.history.execution import Execution
from bide.history.unreadable import reading_run

_T = TypeVar("_T")
_Query = TypeVar("_Query", bound=ListQuery)

GLANCE_SECONDS = 3.0
MOST_OF_FORMAT_1 = 500
"""With more runs of format 1 open, a filter by agent or metadata goes by their tags and reads none."""
_RECOUNT_SECONDS = 60.0

_BY_TAGS_ALONE = (
    "Too many runs of an earlier release are open to search each. They are found by their own agent and not "
    "a delegate, and by a spelling that is as you typed it, or in lower, upper or title case."
)


class Search:
    """Lists the runs and open requests of one task queue, or of all."""

    def __init__(self, temporal: Temporal, task_queue: str | None, index: ArchiveIndex) -> None:
        self._task_queue = task_queue
        self._index = index
        self._temporal = temporal
        self._cache = FoldedCache()
        self.visibility = Visibility(temporal, task_queue)
        self._glancing = asyncio.Lock()
        self._glance: list[Listing] = []
        self._glance_expires = 0.0
        self._open_of_format_1 = 0
        self._recount_at = 0.0

    def reader(self) -> ListingReader:
        return ListingReader(self._temporal, self._cache)

    async def runs(self, query: RunQuery) -> Page[RunSummary]:
        """List the runs that fit, each once, whether Temporal has it, or the archive, or both."""
        runs, query = self.reader(), await self._affordable(query)
        archive = ArchivedRuns(self._index, self._task_queue, runs, query) if query.may_be_archived else None

        async def pick(hit: WorkflowExecution) -> list[RunSummary]:
            if not query.may_fit(await runs.memo(hit)):
                return []
            if not (found := await runs.current(hit)):
                return await archive.pick_removed(hit.id, hit.run_id) if archive else []
            with runs.omitted.reading(hit.id):
                found = await with_prompt(self._temporal, found)
                return [found.run] if query.fits_run(found.run) else []
            return []

        reader = RunListReader(self.visibility, runs, query, archive=archive)
        page = with_warnings(await reader.page(pick, archive.pick if archive else None), query, runs)
        page.warnings += archive.report() if archive else []
        return page

    async def requests(self, query: InboxQuery) -> Page[Request]:
        runs = self.reader()
        if query.run is not None:
            with reading_run():
                found = whole_listing((await Execution.newest(self._temporal, query.run)).state)
            return InboxReader(self.visibility, runs, query).only_page(query.pick(found))
        query = await self._affordable(query)
        return with_warnings(await InboxReader(self.visibility, runs, query).page(), query, runs)

    async def requests_in_parts(self, query: InboxQuery) -> AsyncIterator[Page[Request]]:
        """Yield a list for which `query.can_stream`, as it is read. An empty last part has the warnings."""
        runs, query = self.reader(), await self._affordable(query)
        async for part in InboxReader(self.visibility, runs, query).parts():
            yield Page(part)
        yield with_warnings(Page[Request](), query, runs)

    async def _affordable(self, query: _Query) -> _Query:
        """Keep a filter by agent or metadata from reading a whole backlog of format 1."""
        if query.tags() == (narrower := query.by_tags_alone()).tags():
            return query
        if monotonic() >= self._recount_at:
            self._open_of_format_1 = await self.visibility.count(OPEN_IN_FORMAT_1)
            self._recount_at = monotonic() + _RECOUNT_SECONDS
        return narrower if self._open_of_format_1 > MOST_OF_FORMAT_1 else query

    async def waiting(
        self, runs: ListingReader, *clauses: str, most: int, most_unbegun: int = MOST_UNBEGUN
    ) -> tuple[list[Listing], bool]:
        """Read the newest waiting runs from their memos, unchecked. Also say whether those were all."""
        hits = await take(self.visibility.hits(WAITING, *clauses, first=most + 1), most + 1)
        begun = [hit for hit in hits[:most] if not is_unbegun(hit)]
        unbegun = [hit for hit in hits[:most] if is_unbegun(hit)]
        sketches = await runs.sketches([*begun, *unbegun[:most_unbegun]])
        return [each for each in sketches if each], len(sketches) == len(hits)

    async def glance(self) -> list[Listing]:
        """Return the newest waiting runs as they were a moment ago. All who ask share one search."""
        async with self._glancing:
            if monotonic() >= self._glance_expires:
                self._glance, _ = await self.waiting(self.reader(), most=LARGEST_PAGE - 1, most_unbegun=20)
                self._glance_expires = monotonic() + GLANCE_SECONDS
            return self._glance


def with_warnings(page: Page[_T], query: ListQuery, runs: ListingReader) -> Page[_T]:
    """Say what was left out of the page: each run that could not be read, and those not searched."""
    # A later page may hold only runs under a retired key, and must still lead on to the next.
    if not query.cursor:
        runs.omitted.require_key()
    page.warnings = runs.omitted.report()
    if not query.reads_format_1:
        page.note = " ".join(filter(None, [page.note, _BY_TAGS_ALONE]))
    return page
