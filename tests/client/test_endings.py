"""`result()` waits for a run's close where it can, and says what the fold would have."""

import asyncio

import pytest
from pydantic import BaseModel
from temporalio.service import WorkflowService

import bide
from bide import Agent, BideError, Client, RunError
from bide.client import endings
from bide.history.execution import Execution
from bide.testing import ScriptedModel
from tests.client.test_answering import CLERK, waiting_run
from tests.history.test_execution_cache import finish_and_continue
from tests.support.bench import ASK_NAME
from tests.support.waiting import PATIENCE
from tests.workflows.test_long_chats import followed_up, serving


class Guest(BaseModel):
    name: str


@pytest.fixture
def patient(monkeypatch):
    """Have a wait for the close outlast the test, so that a slow machine takes the same path."""
    monkeypatch.setattr(endings, "_CLOSE_SECONDS", 10 * PATIENCE)


def forbid_folding(monkeypatch):
    async def fetch(_):
        raise AssertionError("It read the run's steps.")

    monkeypatch.setattr(Execution, "_fetch", fetch)


async def answered(lab, *turns):
    """A run whose answer the lab's client has seen accepted, and no worker has come to."""
    run, request = await waiting_run(lab, ASK_NAME, *turns)
    assert (await lab.client.answer(request.id, "Ana")).verdict == "accepted"
    return run


@pytest.mark.parametrize("key", [None, "a key that is long enough"])
async def test_the_result_after_an_answer_comes_from_the_close_alone(lab, patient, monkeypatch, key):
    if key:
        monkeypatch.setenv("BIDE_ENCRYPTION_KEY", key)
        lab.client = await bide.connect(lab.temporal, task_queue=lab.task_queue)
        lab.temporal = lab.client.temporal
    run = await answered(lab, "Done.")
    async with lab.worker(CLERK):
        await lab.temporal.get_workflow_handle(run.id).result()
    forbid_folding(monkeypatch)

    assert await run.result() == "Done."
    with pytest.raises(BideError, match="no typed output"):
        await run.output()


async def test_a_typed_output_comes_from_the_close_too(lab, patient, monkeypatch):
    run = await lab.client.start("greeter", "Go.")
    await run.show()
    async with lab.worker(Agent("greeter", output=Guest), model=ScriptedModel('{"name": "Ana"}')):
        await lab.temporal.get_workflow_handle(run.id).result()
    forbid_folding(monkeypatch)

    assert await run.output(Guest) == Guest(name="Ana")


async def test_a_run_that_is_followed_from_its_start_is_read_once_and_then_awaited(lab, patient, monkeypatch):
    fetch, calls, awaited = WorkflowService.get_workflow_execution_history, [], asyncio.Event()

    async def counted(service, request, **options):
        calls.append(request)
        if len(calls) == 2:
            awaited.set()
        return await fetch(service, request, **options)

    monkeypatch.setattr(WorkflowService, "get_workflow_execution_history", counted)
    result = asyncio.create_task(lab.client.ask("host", "Go."))
    await asyncio.wait_for(awaited.wait(), PATIENCE)
    async with serving(lab):
        assert await result == "Noted."
    assert len(calls) == 2


async def test_the_result_is_the_newest_though_the_client_last_saw_an_earlier_execution(lab, patient):
    run, request = await waiting_run(lab, ASK_NAME, "First.", "Second.")
    await lab.client.answer(request.id, "Ana")
    await finish_and_continue(lab, run, request)
    async with lab.worker(CLERK):
        assert await run.result() == "Second."


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_a_run_that_closes_with_no_text_says_why(lab, patient, how):
    run = await answered(lab, "Done.")
    if how == "cancel":
        await Client(lab.temporal).run(run.id).cancel(by="bo")
    else:
        await lab.temporal.get_workflow_handle(run.id).terminate()
    async with lab.worker(CLERK):
        with pytest.raises(RunError, match=r"cancelled by bo|terminated") as raised:
            await run.result()
    assert raised.value.code == "run_cancelled"


async def test_a_fault_is_raised_though_the_run_never_closes(lab):
    run = await lab.client.start("clark", "Go.")
    await run.show()
    async with lab.worker(CLERK), asyncio.timeout(PATIENCE):
        with pytest.raises(RunError, match="Did you mean 'clerk'"):
            await run.result()


async def test_a_chat_that_is_kept_open_is_not_awaited_until_it_closes(lab, patient):
    async with serving(lab):
        run = await followed_up(lab)
        await lab.result(run)
    await run.say("And?")
    async with serving(lab), asyncio.timeout(PATIENCE):
        assert await run.result() == "Noted."
