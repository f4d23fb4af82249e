"""Archived runs are listed by the same filters as live ones, through the archive's index."""

import asyncio
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest

from bide import Agent, BideError
from bide.client.client import Client
from bide.client.run import record_of
from bide.core.values import digest
from bide.history.archive import Archive
from bide.history.exports import write_export
from bide.history.record import History, Record
from bide.storage.encryption import cipher
from bide.storage.store import Store
from bide.testing import ScriptedModel
from bide.worker import indexing
from tests.cli.test_archive import KEY, NEWER_KEY, Retention
from tests.golden import files as golden
from tests.support.waiting import eventually
from tests.support.web import serving

JUNE = {"since": datetime(2024, 6, 1, tzinfo=UTC), "until": datetime(2024, 7, 1, tzinfo=UTC)}


class CountingStore(Store):
    """Notes each entry that is read, and each name that a listing gives."""

    def __init__(self, location):
        super().__init__(location)
        self.reads, self.listed = [], []

    def read(self, prefix, name):
        self.reads.append(name)
        return super().read(prefix, name)

    def names(self, prefix):
        self.listed += (names := super().names(prefix))
        return names


class Stopped(Exception):
    pass


async def stop(_seconds):
    raise Stopped


@pytest.fixture
def store(lab, monkeypatch):
    monkeypatch.setenv("BIDE_STORE", str(lab.folder / "store"))
    lab.client = Client(lab.temporal, lab.task_queue, store := CountingStore(lab.folder / "store"))
    return store


def past(lab, at, name="terminated_mid_call"):
    """Return a golden run's histories as those of a new run on the lab's queue, which began at this time."""
    histories = golden.load(name).histories
    shift = at - histories[0].started_at
    for history in histories:
        history.events[0].workflow_execution_started_event_attributes.task_queue.name = lab.task_queue
        for event in history.events:
            event.event_time.FromDatetime(event.event_time.ToDatetime(UTC) + shift)
    return histories if len(histories) > 1 else [History(str(uuid4()), histories[0].events)]


def archive_as_released(lab, store, run, histories):
    """Write what the first release's `Archive._write` wrote, which had no index."""
    for history in histories:
        keys = [digest(name)[:24] for name in (run, history.task_queue)]
        times = [f"{at:%Y%m%dT%H%M%S.%fZ}" for at in (history.started_at, history.last_event_at)]
        data = write_export(Record(run, [history])).encode()
        name = "_".join([*times, *keys, history.execution]) + ".json"
        store.write(("archive", lab.temporal.namespace, keys[0]), name, sealed(data))


def sealed(data):
    return keys.encrypt(data) if (keys := cipher()) else data


def a_year(lab, store):
    for month in range(1, 13):
        archive_as_released(lab, store, f"m{month}", past(lab, datetime(2024, month, 15, tzinfo=UTC)))


async def indexed(lab, store):
    index = Archive(lab.temporal, store).index
    await index.complete()
    await index.pack()
    return index


async def ids(lab, store, **filters):
    page = await Client(lab.temporal, lab.task_queue, store).runs(**filters)
    assert not page.warnings
    return [run.id for run in page]


def index_files(lab):
    return [each for each in (lab.folder / "store/archive-index").rglob("*") if each.is_file()]


async def finished(lab, count):
    runs = []
    async with lab.worker(Agent("clerk"), model=ScriptedModel(then="Done.")):
        for n in range(count):
            by, metadata = ["ana", "bo"][n % 2], {"vendor": f"Acme{n}"}
            runs.append(await lab.client.start("clerk", f"Pay T-{n}.", by=by, metadata=metadata))
            await lab.temporal.get_workflow_handle(runs[-1].id).result()
        await runs[0].say("Again.")
        await lab.temporal.get_workflow_handle(runs[0].id).result()

    async def all_closed():
        query = f"TaskQueue = '{lab.task_queue}' AND ExecutionStatus = 'Completed'"
        return (await lab.temporal.count_workflows(query)).count == count + 1

    await eventually(all_closed)
    return runs


async def test_lists_say_the_same_before_and_after_retention_to_the_same_people(lab, store, monkeypatch):
    runs, retention = await finished(lab, 2), Retention(monkeypatch)
    async with serving(lab) as site:
        olga, ana, eve = site.user("olga", "operators"), site.user("ana"), site.user("eve")

        async def seen():
            filters = [{}, {"meta": "VENDOR=acme1"}, {"search": "t-0"}, {"by": "bo"}, {"status": "failed"}]
            filters += [{"agent": "other"}, {"until": "2024-01-01T00:00Z"}, {"since": "2024-01-01T00:00Z"}]
            over_http = [(await olga.get("/runs", params=each)).json()["items"] for each in filters]
            pages = [(await each.get("/ui/runs?since=2024-01-01")).text for each in (olga, ana, eve)]
            on_pages = [re.findall(r"<code>(run-\w+)", page) for page in pages]
            return over_http, on_pages, (await lab.bide("runs", "--since", "1h")).stdout

        over_http, on_pages, table = before = await seen()
        assert [len(rows) for rows in over_http] == [2, 1, 1, 1, 0, 0, 0, 2]
        assert on_pages == [[runs[0].id, runs[1].id], [runs[0].id], []]
        assert all(row["ended_at"] > row["started_at"] for row in over_http[0])
        assert re.search("STARTED +ENDED +COST", table)
        for run in runs:
            await run.archive()
        assert await seen() == before
        for run in runs:
            retention.remove(*(await record_of(run)).histories)
        assert await seen() == before
        assert (await olga.get("/ui/runs?since=June")).status_code == 422


async def test_pages_repeat_and_skip_no_run_while_retention_removes_them(lab, store, monkeypatch):
    runs = await finished(lab, 3)
    for run in runs:
        await run.archive()
    for id in ("twin-1", "twin-2"):
        archive_as_released(lab, store, id, past(lab, JUNE["since"]))
    waiting = [await lab.client.request_approval("Ship it") for _ in range(2)]

    async def all_listed():
        return len(found := await ids(lab, store)) == 7 and found

    everything, retention = await eventually(all_listed), Retention(monkeypatch)
    histories = [history for run in runs for history in (await record_of(run)).histories]
    for removed_after in range(1, 7):
        retention.removed.clear()
        pages = [await lab.client.runs(limit=1)]
        while pages[-1].next:
            if len(pages) == removed_after:
                retention.remove(*histories)
            pages.append(await lab.client.runs(limit=1, cursor=pages[-1].next))
        assert [run.id for page in pages for run in page] == everything

    first = await lab.client.runs(limit=1)
    await lab.temporal.get_workflow_handle(waiting[0].id).terminate()
    await waiting[0].archive()
    retention.remove(*(await record_of(waiting[0])).histories)
    assert [run.id for run in (*first, *await lab.client.runs(cursor=first.next))] == everything


async def test_a_released_archive_is_found_whole_and_once_indexed_a_month_does_not_read_a_year(lab, store):
    a_year(lab, store)
    year = [f"m{month}" for month in range(12, 0, -1)]
    assert await ids(lab, store) == year
    assert await ids(lab, store, **JUNE) == ["m6"]
    assert not index_files(lab)

    await indexed(lab, store)
    assert await ids(lab, store) == year
    store.reads, store.listed = [], []
    assert await ids(lab, store, **JUNE) == ["m6"]
    assert len(store.reads) == 1
    assert {name[:6] for name in store.reads + store.listed} == {"202406"}

    store.reads, store.listed = [], []
    assert (await Client(lab.temporal, lab.task_queue, store).audit(**JUNE)).gaps == []
    assert len(store.reads) == 1
    assert {name[:6] for name in store.reads + store.listed} == {"202406"}
    assert not await Client(lab.temporal, "another-queue", store).runs()


async def test_a_worker_indexes_what_the_first_release_archived(lab, store, monkeypatch):
    monkeypatch.setenv("BIDE_ARCHIVE", "1")
    archive_as_released(lab, store, "old", past(lab, JUNE["since"]))

    async def packed():
        return any(each.suffix == ".pack" for each in index_files(lab))

    async with lab.worker(Agent("clerk")):
        await eventually(packed)
    store.reads = []
    assert await ids(lab, store) == ["old"]
    assert [name.rpartition(".")[2] for name in store.reads] == ["pack"]


@pytest.mark.parametrize(
    ("checked_ago", "lists"), [(timedelta(minutes=1), False), (timedelta(hours=1), True)]
)
async def test_a_worker_that_starts_just_after_a_check_does_not_list_the_archive(
    lab, store, monkeypatch, checked_ago, lists
):
    a_year(lab, store)
    index = await indexed(lab, store)
    later = datetime.now(UTC) + checked_ago
    monkeypatch.setattr(indexing, "datetime", SimpleNamespace(now=lambda _zone: later))
    monkeypatch.setattr(indexing, "asyncio", SimpleNamespace(to_thread=asyncio.to_thread, sleep=stop))
    store.listed = []
    with pytest.raises(Stopped):
        await indexing.maintain(index)
    assert bool(store.listed) == lists


async def test_a_run_of_several_executions_is_one_row_with_its_cost(lab, store):
    for name in ("rolled_over", "over_budget"):
        archive_as_released(lab, store, golden.load(name).run, past(lab, JUNE["since"], name))
    await indexed(lab, store)
    states = [golden.load(name).folded()[0] for name in ("rolled_over", "over_budget")]
    assert states[1].usage.dollars
    assert Counter((run.id, run.status, run.dollars) for run in await lab.client.runs()) == Counter(
        (state.run.id, state.status, state.usage.dollars) for state in states
    )


async def test_a_run_that_closed_before_its_state_was_copied_is_still_known(lab, store):
    first, second = past(lab, JUNE["since"], "continued")
    stop = golden.load("terminated_mid_call").histories[0].events[-1]
    stop.event_time.FromDatetime(second.last_event_at)
    cut_short = History(second.execution, [second.events[0], stop])
    archive_as_released(lab, store, "continued", [first, cut_short])
    [run] = await lab.client.runs()
    assert run.agent == golden.load("continued").folded()[0].agent
    assert run.ended_at == second.last_event_at


async def test_writers_at_once_lose_nothing_and_a_day_is_one_read(lab, store):
    archives = [Archive(lab.temporal, store) for _ in range(6)]
    writes = [
        asyncio.to_thread(each._write, f"r{n}", *past(lab, JUNE["since"] + timedelta(minutes=n)))
        for n, each in enumerate(archives)
    ]
    await asyncio.gather(*writes, indexed(lab, store), indexed(lab, store))
    assert len(await ids(lab, store)) == 6
    await indexed(lab, store)
    store.reads = []
    assert await ids(lab, store, metadata={"no": "such"}) == []
    assert len(store.reads) == 1


async def test_upkeep_between_a_writers_two_writes_loses_nothing(lab, store, monkeypatch):
    archive, write = Archive(lab.temporal, store), store.write

    def late(prefix, *rest):
        if prefix[0] == "archive":
            asyncio.run(indexed(lab, store))
        write(prefix, *rest)

    monkeypatch.setattr(store, "write", late)
    await asyncio.to_thread(archive._write, "slow", *past(lab, JUNE["since"]))
    assert await ids(lab, store) == ["slow"]


async def test_the_index_is_encrypted_and_a_damaged_one_loses_nothing(lab, store, monkeypatch):
    monkeypatch.setenv("BIDE_ENCRYPTION_KEY", KEY)
    archive_as_released(lab, store, "secret-id", past(lab, JUNE["since"]))
    monkeypatch.setenv("BIDE_ENCRYPTION_KEY", NEWER_KEY)
    await indexed(lab, store)
    [warning] = (await lab.client.runs(**JUNE)).warnings
    assert "no key here opens it" in warning

    monkeypatch.setenv("BIDE_ENCRYPTION_KEY", f"{NEWER_KEY},{KEY}")
    await indexed(lab, store)
    [run] = await lab.client.runs()
    assert len(index_files(lab)) == 3
    for file in index_files(lab):
        for word in (run.id, run.prompt, "started_at", lab.task_queue):
            assert word.encode() not in file.name.encode() + file.read_bytes()
        file.write_bytes(file.read_bytes()[:40])
    assert await ids(lab, store) == ["secret-id"]


async def test_what_leaves_the_archive_leaves_the_index(lab, store):
    for id in ("erased", "expired", "staying"):
        archive_as_released(lab, store, id, past(lab, JUNE["since"]))
    index = await indexed(lab, store)
    for id in ("erased", "expired"):
        [file] = (lab.folder / "store/archive").rglob(f"*_{digest(id)[:24]}_*")
        file.unlink()
    assert await ids(lab, store) == ["staying"]

    def mentioned():
        return set(re.findall(r'"id":"(\w+)"', "".join(each.read_text() for each in index_files(lab))))

    assert [index.remove("erased") for _ in range(2)] == [1, 0]
    assert mentioned() == {"expired", "staying"}
    await indexed(lab, store)
    assert mentioned() == {"staying"}


async def test_a_store_that_is_down_costs_a_list_only_the_archive(lab):
    await lab.client.request_approval("Ship it")
    client = Client(lab.temporal, lab.task_queue, Store("nowhere://bucket"))
    page = await eventually(client.runs)
    assert "The archive was not searched" in page.warnings[0]
    assert not (await client.runs(status="waiting")).warnings


async def test_a_bucket_with_no_archive_is_not_asked_by_each_list(lab, monkeypatch):
    store = Store(f"memory://{uuid4().hex}")
    client = Client(lab.temporal, lab.task_queue, store)
    assert not await client.runs()
    monkeypatch.setattr(store, "children", lambda _: pytest.fail("The bucket was asked again."))
    assert not await client.runs()


async def test_any_time_may_bound_a_list(lab):
    assert not await lab.client.runs(since=datetime.min, until=datetime.max)
    with pytest.raises(BideError, match="since must come before until"):
        await lab.client.runs(since=JUNE["until"], until=JUNE["since"])
