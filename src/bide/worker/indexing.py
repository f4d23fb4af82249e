"""A worker's upkeep of the archive's index."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import count

import structlog

from bide.core.errors import BideError
from bide.history.archive_index import ArchiveIndex

_ROUND = timedelta(minutes=15)
# Twice a day, so that what a worker of the first release archives is indexed before Temporal removes it.
_ROUNDS_BETWEEN_CHECKS = 48

log = structlog.get_logger()


async def maintain(index: ArchiveIndex) -> None:
    """Check the whole index now and again. In between, pack the latest days."""
    # The check lists the whole archive, which the workers of one deploy need not each do.
    if await asyncio.to_thread(index.was_completed_since, datetime.now(UTC) - _ROUND):
        await asyncio.sleep(_ROUND.total_seconds())
    check_due = 0
    for number in count():
        try:
            if number < check_due:
                await index.pack(datetime.now(UTC) - timedelta(days=1))
            else:
                if added := await index.complete():
                    log.info("archive indexed", executions=added)
                await index.pack()
                check_due = number + _ROUNDS_BETWEEN_CHECKS
        except BideError as error:
            log.warning("indexing failed", problem=error.message)
        except Exception:  # Nothing else would notice that the upkeep had stopped.
            log.exception("indexing failed")
        await asyncio.sleep(_ROUND.total_seconds())
