"""The archive's index, which finds a period's executions without listing or reading the others.

Each archived execution has one entry, so writers share no file and cannot race. An entry holds the summary
of the run as that execution left it, and is encrypted as the archive is. Its name holds only times, hashes
and the execution's id. Its folder is named for the day of the close and the month in which the run began.
Workers also copy each folder's summaries into one pack, so that searching a day takes one read.

The index can always be made again from the archive, and readers never write to it. The first release kept
none, so until `complete` has marked it whole, readers also list the archive itself.
"""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import groupby
from time import monotonic
from typing import NamedTuple, TypeAlias

from cachetools import LRUCache
from pydantic import ConfigDict, TypeAdapter

from bide.core.errors import BideError
from bide.core.people import is_among
from bide.core.state import State
from bide.core.values import Value, digest
from bide.core.views.listing import RunSummary, summarise_for_lists
from bide.history.archived import TIME, Archived, key_of
from bide.history.record import Record
from bide.history.unreadable import UNREADABLE, reading_run
from bide.runtime.settings import Settings
from bide.storage.encryption import decrypt_if_ours, encrypt_if_on
from bide.storage.store import STORE_IS_DOWN, Store

_WHOLE = "complete"
"""Marks the index as whole, and holds the time at which that was last checked."""
_UNKNOWN = "000000"
"""In a name, for when a run began if its execution could not be read."""
_FOLDER = re.compile(r"\d{8}_\d{6}")
_PACK = re.compile(r"(\d{8}_\d{6})_[0-9a-f]+\.pack")
_CACHED_SUMMARIES = 20_000
_SECONDS_WITH_NO_ARCHIVE = 60


class Indexed(Value):
    """What the index tells of a run, as one execution left it."""

    run: RunSummary
    deciders: list[str] | None = None
    """Who has decided or voted in it. None if only its history can tell."""

    def may_be_decided_by(self, name: str) -> bool:
        return self.deciders is None or is_among(name, self.deciders)


_Summaries: TypeAlias = dict[str, Indexed]
"""By execution."""
_SUMMARIES = TypeAdapter(_Summaries, config=ConfigDict(defer_build=True))


class Period(NamedTuple):
    """Bounds on a search, in UTC. It may find more than they allow, but never less."""

    closed_since: datetime | None = None
    closed_by: datetime | None = None
    began_since: datetime | None = None
    began_before: datetime | None = None
    """These two bound the start of the run, which may be long before that of the execution."""

    def may_be_in(self, folder: str) -> bool:
        if not _FOLDER.fullmatch(folder):
            return False
        day, month = folder.split("_")
        return not (
            (self.closed_since and day < _day(self.closed_since))
            or (self.closed_by and day > _day(self.closed_by))
            or (self.began_since and (day if month == _UNKNOWN else month)[:6] < _day(self.began_since)[:6])
            or (self.began_before and f"{month}01T000000.000000Z" >= _stamp(self.began_before))
        )

    def may_hold(self, entry: "IndexEntry") -> bool:
        return not (
            (self.closed_since and entry.close_time < self.closed_since)
            or (self.closed_by and entry.close_time > self.closed_by)
            or (self.began_since and (entry.began or entry.start_time) < self.began_since)
            or (self.began_before and entry.began and entry.began >= self.began_before)
        )


def _stamp(at: datetime) -> str:
    """Write a time so that it sorts as text. Not every system pads an early year."""
    return at.strftime(TIME).zfill(len("20240101T000000.000000Z"))


def _day(at: datetime) -> str:
    return _stamp(at)[:8]


class IndexEntry(NamedTuple):
    """An archived execution that a search has found. Its properties are those of a hit in visibility."""

    archived: Archived
    began: datetime | None = None
    """When its run began. None if the index has no summary of it."""
    pack: str = ""
    """The name of its folder's pack, which may have its summary."""

    @classmethod
    def named(cls, name: str) -> "IndexEntry | None":
        began, _, rest = name.partition("_")
        if archived := Archived.named(rest):
            with suppress(ValueError):
                return cls(archived, None if began == _UNKNOWN else datetime.fromisoformat(began))
        return None

    @property
    def name(self) -> str:
        return f"{_stamp(self.began) if self.began else _UNKNOWN}_{self.archived.name}"

    @property
    def folder(self) -> str:
        return f"{_day(self.close_time)}_{_day(self.began)[:6] if self.began else _UNKNOWN}"

    @property
    def run_id(self) -> str:
        return self.archived.execution

    @property
    def start_time(self) -> datetime:
        return self.archived.started

    @property
    def close_time(self) -> datetime:
        return self.archived.closed


class ArchiveIndex:
    """Writes and searches the index of one namespace. Methods that are not async block.

    `read` opens one execution in the archive.
    """

    def __init__(self, store: Store, namespace: str, read: Callable[[Archived], Record]) -> None:
        self._store = store
        self._read = read
        self._prefix, self._archive = ("archive-index", namespace), ("archive", namespace)
        self._packs: LRUCache[str, _Summaries] = LRUCache(_CACHED_SUMMARIES, _weight)
        self._unpacking = threading.Lock()
        self._unasked_until = 0.0

    @contextmanager
    def adding(self, archived: Archived, record: Record) -> Iterator[None]:
        """Index the execution whose file the block writes.

        The entry is written before, so that no crash leaves a file without one. It is written again after,
        since `complete` may have taken it meanwhile for that of a file which has expired.
        """
        entry, summaries = self._make_entry(archived, record)
        self._save(entry.folder, entry.name, summaries)
        yield
        self._save(entry.folder, entry.name, summaries)

    def remove(self, run: str) -> int:
        """Delete all that the index has of a run, and count its entries. Call it once its files are gone."""
        key = key_of(run)
        entries = [each for each in self._entries() if each.archived.run_key == key]
        for entry in entries:
            self._delete(entry)
        return len(entries)

    async def complete(self) -> int:
        """Make the index agree with the archive and mark it as whole. Return how many summaries it gained."""
        indexed = await asyncio.to_thread(self._entries)
        kept = set(await asyncio.to_thread(self.executions))
        missing = kept - {each.archived for each in indexed if each.began}
        added = [await asyncio.to_thread(self._add_late, archived) for archived in missing]
        for entry in indexed:
            if entry.archived not in kept:
                await asyncio.to_thread(self._delete_if_orphaned, entry)
        await asyncio.to_thread(self._store.write, self._prefix, _WHOLE, _stamp(datetime.now(UTC)).encode())
        return sum(added)

    def was_completed_since(self, since: datetime) -> bool:
        with suppress(BideError):
            return self._store.read(self._prefix, _WHOLE) >= _stamp(since).encode()
        return False

    async def pack(self, closed_since: datetime | None = None) -> None:
        """Bring the packs up to date, for the days since this time."""
        names = await asyncio.to_thread(self._store.children, self._prefix)
        for folder in filter(Period(closed_since).may_be_in, names):
            await asyncio.to_thread(self._pack, folder)

    async def search(self, task_queue: str | None, period: Period) -> AsyncIterator[IndexEntry]:
        """Yield a period's executions, the last to close first. A day is listed only once it is reached."""
        key = task_queue and key_of(task_queue)
        async for entries in self._batches(period):
            for entry in sorted(entries, key=lambda each: (each.close_time, each.run_id), reverse=True):
                if key in (None, "", entry.archived.queue_key) and period.may_hold(entry):
                    yield entry

    def look_up(self, entry: IndexEntry) -> Indexed:
        """Return the run as this execution left it. Raises `BideError` if the archive cannot tell either."""
        return self._indexed_summary(entry) or self._summarise(entry.archived)

    def executions(self, *run_key: str) -> list[Archived]:
        """List what the archive itself has, of one run or of all, in the order in which they closed."""
        names = self._store.names((*self._archive, *run_key))
        return sorted(filter(None, map(Archived.named, names)), key=lambda each: each.closed)

    async def _batches(self, period: Period) -> AsyncIterator[list[IndexEntry]]:
        if monotonic() < self._unasked_until:
            return
        names = await asyncio.to_thread(self._store.children, self._prefix)
        if _WHOLE not in names:
            yield await asyncio.to_thread(self._every_execution)
            return
        for _, of_day in groupby(filter(period.may_be_in, reversed(names)), lambda name: name[:8]):
            found = await asyncio.gather(*(asyncio.to_thread(self._entries, each) for each in of_day))
            yield [entry for entries in found for entry in entries]

    def _every_execution(self) -> list[IndexEntry]:
        kept = self.executions()
        # Workers may archive although this process was not told so, but each list need not ask a bucket.
        if not (kept or self._store.is_folder or Settings().archive):
            self._unasked_until = monotonic() + _SECONDS_WITH_NO_ARCHIVE
        indexed = {each.archived: each for each in self._entries()} if kept else {}
        return [indexed.get(each) or IndexEntry(each) for each in kept]

    def _entries(self, *folder: str) -> list[IndexEntry]:
        names = self._store.names((*self._prefix, *folder))
        packs = {found[1]: found[0] for found in map(_PACK.fullmatch, names) if found}
        entries = filter(None, map(IndexEntry.named, names))
        return [each._replace(pack=packs.get(each.folder, "")) for each in entries]

    def _pack(self, folder: str) -> None:
        entries = self._entries(folder)
        # Named for what it covers, so that workers who pack at once write the same file.
        name = f"{folder}_{digest([each.name for each in entries])}.pack"
        if entries and entries[0].pack != name:
            found = {each.run_id: self._indexed_summary(each) for each in entries}
            self._save(folder, name, {id: summary for id, summary in found.items() if summary})
        # An erasure may have removed one of them meanwhile.
        is_true = {each.run_id for each in entries} <= {each.run_id for each in self._entries(folder)}
        self._delete_packs(folder, but=name if is_true else None)

    def _make_entry(self, archived: Archived, record: Record | None = None) -> tuple[IndexEntry, _Summaries]:
        """Summarise an execution. If it cannot be read, the entry is empty and readers try in turn."""
        try:
            summary = self._summarise(archived, record)
        except BideError as error:
            if error.code in STORE_IS_DOWN:
                raise
            return IndexEntry(archived), {}
        return IndexEntry(archived, summary.run.started_at), {archived.execution: summary}

    def _add_late(self, archived: Archived) -> bool:
        entry, summaries = self._make_entry(archived)
        self._save(entry.folder, entry.name, summaries)
        if entry.began:
            empty = IndexEntry(archived)
            self._store.delete((*self._prefix, empty.folder), empty.name)
        # An erasure may have passed through the index while this entry was being made.
        self._delete_if_orphaned(entry)
        return bool(entry.began)

    def _delete_if_orphaned(self, entry: IndexEntry) -> None:
        if not self._is_kept(entry.archived):
            self._delete(entry)
            # Its writer may have been about to write the file.
            if self._is_kept(entry.archived):
                self._add_late(entry.archived)

    def _is_kept(self, archived: Archived) -> bool:
        return archived in self.executions(archived.run_key)

    def _delete(self, entry: IndexEntry) -> None:
        # Packs go before, since only the entry leads to them after a crash, and after, since one may be new.
        self._delete_packs(entry.folder)
        self._store.delete((*self._prefix, entry.folder), entry.name)
        self._delete_packs(entry.folder)

    def _delete_packs(self, folder: str, but: str | None = None) -> None:
        for name in filter(_PACK.fullmatch, self._store.names((*self._prefix, folder))):
            if name != but:
                self._store.delete((*self._prefix, folder), name)

    def _indexed_summary(self, entry: IndexEntry) -> Indexed | None:
        with self._unpacking:
            if entry.pack and entry.pack not in self._packs:
                self._packs[entry.pack] = self._load(entry.folder, entry.pack)
            packed = self._packs.get(entry.pack, {}).get(entry.run_id)
        return packed or (self._load(entry.folder, entry.name).get(entry.run_id) if entry.began else None)

    def _save(self, folder: str, name: str, summaries: _Summaries) -> None:
        self._store.write((*self._prefix, folder), name, encrypt_if_on(_SUMMARIES.dump_json(summaries)))

    def _load(self, folder: str, name: str) -> _Summaries:
        """Read an entry or a pack. One that cannot be read counts as empty, since it is only a copy."""
        try:
            return _SUMMARIES.validate_json(decrypt_if_ours(self._store.read((*self._prefix, folder), name)))
        except ValueError:
            return {}
        except BideError as error:
            if error.code in STORE_IS_DOWN:
                raise
            return {}

    def _summarise(self, archived: Archived, record: Record | None = None) -> Indexed:
        record = record or self._read(archived)
        try:
            with reading_run():
                state = self._last_state(record)
                deciders = list(state.deciders) if state.format > 1 else None
                return Indexed(run=summarise_for_lists(state, archived.closed), deciders=deciders)
        except UNREADABLE as error:
            # A file's name does not tell the run's id, which is needed to export or erase it.
            raise BideError(error.code, f"The run {record.run!r} is in {archived.name}. {error}") from error

    def _last_state(self, record: Record) -> State:
        state, _ = record.folded()
        # One that closed before a worker had copied the run's state knows nothing of the run by itself.
        if not state.agent and (wanted := record.histories[0].predecessor):
            for earlier in self.executions(key_of(record.run)):
                if earlier.execution == wanted:
                    histories = [*self._read(earlier).histories, *record.histories]
                    return self._last_state(Record(record.run, histories))
        return state


def _weight(summaries: _Summaries) -> int:
    return min(len(summaries) + 1, _CACHED_SUMMARIES)
