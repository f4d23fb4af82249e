"""Every execution reaches the archive, and is read from there. `make test-retention` has real deletions."""

import asyncio
from datetime import timedelta
from urllib.parse import unquote

import pytest
from temporalio.service import RPCError, RPCStatusCode, WorkflowService

from bide import Agent, Approval, BideError, tool
from bide.client.client import Client
from bide.client.run import record_of
from bide.core.views.effects import Effects
from bide.history.archive import Archive
from bide.history.record import Record
from bide.storage.encryption import Unreadable
from bide.storage.store import Store
from bide.testing import ScriptedModel, call
from bide.worker import archiving
from bide.worker.archiving import Sweeper
from tests.cli.test_archive import Retention
from tests.cli.test_unreadable_runs import written
from tests.support.resets import reset
from tests.support.waiting import eventually
from tests.support.web import serving


@tool(approval=Approval(group="finance", count=2))
def pay(amount: int) -> str:
    """Pay."""
    return f"Paid {amount}."


SHOP = Agent("shop", tools=[pay])
PAY = call("pay", amount=5)
FINANCE = {"action": "approve", "groups": ["finance"]}


@pytest.fixture
def store(lab, monkeypatch):
    monkeypatch.setenv("BIDE_STORE", str(lab.folder / "store"))
    monkeypatch.setattr(archiving, "SWEEP_EVERY", timedelta(seconds=0.2))
    lab.client = Client(lab.temporal, lab.task_queue, store := Store(lab.folder / "store"))
    return store


async def kept(lab, store, run):
    return await Archive(lab.temporal, store).of_run(run.id)


async def remove(retention, run):
    retention.remove(*(await record_of(run)).histories)


async def roll_over(lab, run):
    """Send refused answers until the run has rolled over, and return its closed executions."""
    request = await lab.asked(run)
    first = (await lab.temporal.get_workflow_handle(run.id).describe()).run_id

    async def rolled():
        await lab.client.answer(request.id, action="approve", by="eve")
        *closed, last = (await record_of(run)).histories
        copied = any(each.HasField("activity_task_completed_event_attributes") for each in last.events)
        return last.execution != first and copied and closed

    return await eventually(rolled)


async def test_runs_that_run_no_more_code_are_archived(lab, store, monkeypatch):
    monkeypatch.setenv("BIDE_ARCHIVE", "1")
    unbegun = await lab.client.request_approval("Ship it", by="ana")
    await lab.temporal.get_workflow_handle(unbegun.id).terminate()
    start, late = {"agent": "shop", "prompt": "Pay."}, lab.client.run(f"late-{lab.task_queue}")
    limit = timedelta(seconds=0.1)
    await lab.temporal.start_workflow(
        "BideRun", start, id=late.id, task_queue=lab.task_queue, run_timeout=limit
    )
    async with lab.worker(SHOP, model=ScriptedModel(PAY)):
        voted = await lab.client.start("shop", "Pay.")
        await lab.client.answer((await lab.asked(voted)).id, by="bo", **FINANCE)
        await lab.temporal.get_workflow_handle(voted.id).terminate(reason="Fraud")
        for run in (runs := [unbegun, late, voted]):
            await eventually(lambda run=run: kept(lab, store, run))
    retention = Retention(monkeypatch)
    for run in runs:
        await remove(retention, run)
    assert [(await run.show()).status for run in runs] == ["cancelled", "failed", "cancelled"]
    assert [row.by for row in await voted.audit()] == ["bo"]
    assert await voted.cancel() == []


async def test_a_run_rolls_over_while_the_store_is_down_and_is_archived_once_it_is_back(
    lab, store, monkeypatch
):
    monkeypatch.setenv("BIDE_ARCHIVE", "1")
    monkeypatch.setenv("BIDE_ROLLOVER_EVENTS", "30")
    (in_the_way := lab.folder / "store").touch()
    async with lab.worker(SHOP, model=ScriptedModel(PAY)):
        run = await lab.client.start("shop", "Pay.")
        closed = await roll_over(lab, run)
        in_the_way.unlink()

        async def all_kept():
            return {each.execution for each in closed} <= (await kept(lab, store, run)).keys()

        await eventually(all_kept)
    assert (await run.show()).status == "waiting"


async def test_the_checkpoint_waits_for_a_run_whose_key_this_worker_lacks(lab, store, monkeypatch):
    monkeypatch.setattr(archiving, "_OVERLAP", timedelta(microseconds=2))
    locked, other = [await lab.client.request_approval(title) for title in ("One", "Two")]
    for run in (locked, other):
        await lab.temporal.get_workflow_handle(run.id).terminate()
    keep = Archive.keep_closed

    async def lacking_a_key(self, run, execution):
        if run == locked.id:
            raise Unreadable
        return await keep(self, run, execution)

    async def swept(run):
        await Sweeper(lab.temporal, store, lab.task_queue).sweep()
        return await kept(lab, store, run)

    with monkeypatch.context() as patch:
        patch.setattr(Archive, "keep_closed", lacking_a_key)
        await eventually(lambda: swept(other))
    assert not await kept(lab, store, locked)
    assert await swept(locked)


async def test_workers_that_sweep_at_once_take_the_runs_in_different_orders(lab, store, monkeypatch):
    runs = [await lab.client.request_approval("Pay.") for _ in range(12)]
    for run in runs:
        await lab.temporal.get_workflow_handle(run.id).terminate()
    taken = []

    async def note(_archive, run, _execution):
        taken.append(run)

    async def whole_order():
        taken.clear()
        await Sweeper(lab.temporal, store, lab.task_queue).sweep()
        return len(taken) == len(runs) and list(taken)

    monkeypatch.setattr(Archive, "keep_closed", note)
    one, other = await eventually(whole_order), await eventually(whole_order)
    assert one != other and sorted(one) == sorted(other)


async def test_a_run_that_cannot_be_folded_is_archived_and_a_list_names_it(lab, store, monkeypatch):
    runs = [await written(lab, kind) for kind in ("newer-step", "too-deep", "unlabelled-timer")]
    for run in runs:
        await run.terminate()

    async def swept():
        await Sweeper(lab.temporal, store, lab.task_queue).sweep()
        return all([await kept(lab, store, run) for run in runs])

    await eventually(swept)
    Retention(monkeypatch).removed.update(run.result_run_id for run in runs)
    [warning] = (await lab.client.runs()).warnings
    assert "Left out 3" in warning and any(run.id in warning for run in runs)
    for run, code in zip(runs, ["newer_format", "damaged_run", "damaged_run"], strict=True):
        with pytest.raises(BideError) as raised:
            await lab.client.run(run.id).show()
        assert raised.value.code == code


async def test_a_reset_run_does_not_take_its_own_archived_execution_for_another_run(lab, store, monkeypatch):
    monkeypatch.setenv("BIDE_ARCHIVE", "1")
    async with lab.worker(SHOP, model=ScriptedModel(PAY)):
        run = await lab.client.start("shop", "Pay.")
        await lab.client.answer((await lab.asked(run)).id, by="bo", **FINANCE)
        await lab.temporal.get_workflow_handle(run.id).terminate()
        await eventually(lambda: kept(lab, store, run))
        await reset(lab, run, "first", signals=False)
        assert (await lab.asked(run)).kind == "approval"


async def test_an_archived_run_opens_and_gives_verdicts_as_it_did_before(lab, store, monkeypatch):
    (note := lab.folder / "note.txt").write_text("Invoice 7")
    async with lab.worker(SHOP, model=ScriptedModel(PAY, "Paid.")):
        run = await lab.client.start("shop", "Pay.", by="ana", files=[note])
        request = (await lab.asked(run)).id
        for by in ("bo", "cy"):
            await lab.client.answer(request, by=by, key=by, **FINANCE)
        await lab.temporal.get_workflow_handle(run.id).result()
    await run.archive()
    open_archived = Archive.open
    [file] = (await run.show()).files
    paths = [f"/runs/{run.id}{part}" for part in ("", "/audit", "/events", f"/files/{file.id}")]
    paths += [f"/requests/{request}", f"/requests?run={run.id}"]

    async with serving(lab) as site:
        people = [site.user("ana"), site.user("bo", "finance"), site.user("di", "finance"), site.user("eve")]

        async def seen_by(http):
            replies = [await http.get(path) for path in paths]
            replies += [await http.post(f"/requests/{request}/answers", json={"action": "approve"})]
            replies += [await http.post(f"/requests/{request}/comments", json={"text": "Why?"})]
            replies += [await http.post(f"/runs/{run.id}/cancel", json={})]
            return [(each.status_code, each.text) for each in replies]

        before = await asyncio.gather(*map(seen_by, people))
        await remove(Retention(monkeypatch), run)
        assert await asyncio.gather(*map(seen_by, people)) == before
        statuses = [[status for status, _ in seen] for seen in before]
        assert statuses[0][: len(paths)] == [200] * len(paths) and statuses[3][: len(paths)] == [404] * len(
            paths
        )

        cookies = {"Cookie": f"bide_session={site.token('ana')}"}
        page = (await site.http().get(f"/ui/runs/{run.id}", headers=cookies)).text
        assert "read from the archive" in page and 'id="composer"' not in page
        assert "cy" in (await site.http().get(f"/ui/requests/{request}", headers=cookies)).text

        for person, path, listed in [(0, "asked", True), (1, "decided", True), (1, "asked", False)]:
            assert (request in unquote((await people[person].get(f"/ui/{path}")).text)) == listed
        monkeypatch.setattr(Archive, "open", lambda *_: pytest.fail("The index tells who has decided."))
        assert request not in unquote((await people[2].get("/ui/decided")).text)
        monkeypatch.setattr(Archive, "open", unavailable)
        assert "warning" in (await people[1].get("/ui/decided")).text
        monkeypatch.setattr(Archive, "open", open_archived)

    verdicts = [(await lab.client.answer(request, by=by, **FINANCE)).verdict for by in ("bo", "di")]
    assert verdicts == ["duplicate", "already_decided"]
    with pytest.raises(BideError, match="cannot be changed"):
        await run.say("Again.")


async def test_with_no_archive_to_read_an_open_run_keeps_its_votes(lab, store, monkeypatch):
    monkeypatch.setenv("BIDE_ROLLOVER_EVENTS", "30")
    async with lab.worker(SHOP, model=ScriptedModel(PAY)):
        run = await lab.client.start("shop", "Pay.")
        request = (await lab.asked(run)).id
        await lab.client.answer(request, by="bo", comment="Checked the PO", **FINANCE)
        await roll_over(lab, run)
    *closed, _ = (await record_of(run)).histories
    Retention(monkeypatch).remove(*closed)
    async with serving(lab) as site:
        cookies = {"Cookie": f"bide_session={site.token('cy', 'finance')}"}
        for names in (Store.names, unavailable):
            monkeypatch.setattr(Store, "names", names)
            page = await site.http().get(f"/ui/runs/{run.id}", headers=cookies)
            assert "Checked the PO" in page.text.partition('id="trail"')[2]
            page = await site.http().get(f"/ui/requests/{request}", headers=cookies)
            assert page.status_code == 200 and "Checked the PO" in page.text
            assert (await run.audit())[0].comment == "Checked the PO"
            assert request in unquote((await site.user("bo", "finance").get("/ui/decided")).text)


async def test_an_execution_that_is_deleted_while_it_is_being_read_comes_from_the_archive(
    lab, store, monkeypatch
):
    monkeypatch.setenv("BIDE_ROLLOVER_EVENTS", "30")
    async with lab.worker(SHOP, model=ScriptedModel(PAY)):
        run = await lab.client.start("shop", "Pay.")
        await roll_over(lab, run)
    await lab.temporal.get_workflow_handle(run.id).terminate()
    await run.archive()

    async def read():
        events = [each async for each in run.events()]
        return (await run.show()).model_dump(), events, list(await run.audit()), await record_of(run)

    before, removed = await read(), set()
    fetch = WorkflowService.get_workflow_execution_history

    async def fetch_unless_removed(service, request, **options):
        if request.execution.run_id in removed:
            raise RPCError("not found", RPCStatusCode.NOT_FOUND, b"")
        return await fetch(service, request, **options)

    monkeypatch.setattr(WorkflowService, "get_workflow_execution_history", fetch_unless_removed)
    for history in before[-1].histories:
        removed.add(history.execution)
        assert await read() == before


async def test_a_run_goes_on_although_its_calls_cannot_be_carried_over(lab, store, monkeypatch):
    monkeypatch.setenv("BIDE_ROLLOVER_EVENTS", "30")
    monkeypatch.setattr(Effects, "take", lambda *_: 1 / 0)
    async with lab.worker(SHOP, model=ScriptedModel(PAY)):
        run = await lab.client.start("shop", "Pay.")
        await roll_over(lab, run)
    carried = Record(run.id, (await record_of(run)).histories[-1:]).carried()
    assert carried.whole and not carried.all_effects


def unavailable(*_):
    raise BideError("store_unavailable", "The store could not be used.")
