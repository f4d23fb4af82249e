"""`result()` waits for a run's close where it can, and says what the fold would have."""

import asyncio
from unittest.mock import Mock

import pytest
from pydantic import BaseModel

import bide
from bide import Agent, BideError, Client, RunError
from bide.client import endings
from bide.history.execution import Execution
from bide.testing import ScriptedModel
from tests.client.test_answering import CLERK, waiting_run
from tests.history.test_execution_cache import finish_and_continue
from tests.support.bench import ASK_NAME
from tests.support.waiting import PATIENCE, eventually
from tests.workflows.test_long_chats import followed_up, serving


class Guest(BaseModel):
    name: str


@pytest.fixture
def polls(monkeypatch):
    """Each wait for a close, as its task. One lasts as long as Temporal allows, for slow machines."""
    made, poll = [], endings.await_returned

    def recorded(*arguments):
        made.append(asyncio.ensure_future(poll(*arguments)))
        return made[-1]

    monkeypatch.setattr(endings, "await_returned", recorded)
    monkeypatch.setattr(endings, "_CLOSE_SECONDS", PATIENCE)
    return made


def forbid(monkeypatch, method):
    monkeypatch.setattr(Execution, method, Mock(side_effect=AssertionError("It read the run's steps.")))


async def answered(lab, *turns):
    """A run whose answer the lab's client has seen accepted, and no worker has come to."""
    run, request = await waiting_run(lab, ASK_NAME, *turns)
    assert (await lab.client.answer(request.id, "Ana")).verdict == "accepted"
    return run


@pytest.mark.parametrize("key", [None, "a key that is long enough"])
async def test_the_result_after_an_answer_comes_from_the_close_alone(lab, polls, monkeypatch, key):
    if key:
        monkeypatch.setenv("BIDE_ENCRYPTION_KEY", key)
        lab.client = await bide.connect(lab.temporal, task_queue=lab.task_queue)
        lab.temporal = lab.client.temporal
    run = await answered(lab, "Done.")
    async with lab.worker(CLERK):
        await lab.temporal.get_workflow_handle(run.id).result()
    forbid(monkeypatch, "_fetch")

    assert await run.result() == "Done."


async def test_a_typed_output_comes_from_the_close_too(lab, polls, monkeypatch):
    greeter = Agent("greeter", tools=["AskUser"], output=Guest)
    async with lab.worker(greeter, model=ScriptedModel(ASK_NAME)):
        run = await lab.client.start("greeter", "Go.")
        request = await lab.asked(run)
    await lab.client.answer(request.id, "Ana")
    forbid(monkeypatch, "advance")
    async with lab.worker(greeter, model=ScriptedModel(then='{"name": "Ana"}')):
        assert await run.output(Guest) == Guest(name="Ana")
    assert len(polls) == 1


async def test_a_client_that_has_not_seen_the_run_reads_it_once_and_then_awaits_the_close(
    lab, polls, monkeypatch
):
    run = await answered(lab, "Done.")
    forbid(monkeypatch, "advance")
    output = asyncio.create_task(Client(lab.temporal).run(run.id).output())
    await eventually(lambda: polls)
    async with lab.worker(CLERK):
        with pytest.raises(BideError, match="no typed output"):
            await output


async def test_the_result_is_the_newest_though_the_client_last_saw_an_earlier_execution(lab, polls):
    run, request = await waiting_run(lab, ASK_NAME, "First.", "Second.")
    await lab.client.answer(request.id, "Ana")
    await finish_and_continue(lab, run, request)
    async with lab.worker(CLERK):
        assert await run.result() == "Second."


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_a_run_that_closes_with_no_text_says_why(lab, polls, how):
    run = await answered(lab, "Done.")
    if how == "cancel":
        await Client(lab.temporal).run(run.id).cancel(by="bo")
    else:
        await lab.temporal.get_workflow_handle(run.id).terminate()
    async with lab.worker(CLERK):
        with pytest.raises(RunError, match=r"cancelled by bo|terminated") as raised:
            await run.result()
    assert raised.value.code == "run_cancelled"


async def test_a_fault_is_raised_once_a_brief_wait_for_the_close_is_given_up(lab, polls, monkeypatch):
    monkeypatch.setattr(endings, "_CLOSE_SECONDS", 0.1)
    run = await answered(lab)
    async with lab.worker(Agent("other")):
        with pytest.raises(RunError) as raised:
            await run.result()
    assert raised.value.code == "fault"
    assert polls[0].cancelled()


async def test_a_chat_that_is_kept_open_is_followed_step_by_step(lab, polls):
    async with serving(lab):
        run = await followed_up(lab)
        await lab.result(run)
    await run.say("And?")
    async with serving(lab):
        assert await run.result() == "Noted."
    assert not polls


async def test_so_is_a_run_whose_last_notice_leaves_room_for_a_message(lab, polls, monkeypatch):
    monkeypatch.setenv("BIDE_ARCHIVE", "true")
    monkeypatch.setenv("BIDE_STORE", str(lab.folder / "store"))
    async with serving(lab):
        assert await lab.client.ask("host", "Go.") == "Noted."
    assert not polls
