"""Waiting for a run's result, without reading each step that leads to it.

An execution closes in a workflow task, and its last event holds the result. So while a task is under way,
one poll for that event can take the place of a read for each step. That poll shows no fault, so it is brief.
"""

import asyncio
from contextlib import suppress

from pydantic import ValidationError

from bide.client.backend import Backend
from bide.client.callbacks import RunError, faulted
from bide.core.codes import Code
from bide.core.requests import Request
from bide.core.state import State
from bide.core.views.returned import FinalText, Returned, closes_as_it_ends
from bide.history.execution import Execution, await_returned

# Also how late a fault, or any other news but the close, can be noticed.
_CLOSE_SECONDS = 1


async def await_ending(backend: Backend, run: str) -> FinalText | RunError:
    """Wait for a run to end, and return its text, or why it has none. Raises `RunError` at a fault."""
    cache = backend.cache
    # A message may since have continued the cached execution, so this poll is for whichever is newest.
    if _is_worth_awaiting(cache.peek(run)) and (final := await _text_at_close(backend, run, None)):
        cache.checkout(run)
        return final
    execution = await cache.awaiting(run, _is_over)
    while execution and not execution.state.ending:
        if fault := _fault(execution.state):
            raise faulted(fault)
        if _is_worth_awaiting(execution) and (final := await _text_at_close(backend, run, execution.id)):
            return final
        execution = await execution.advance()
    state = execution.state if execution else await backend.archived_state(run)
    if execution and state.open_until:
        cache.put(execution)  # A chat's next message reads on from here.
    if state.ending == "done":
        return FinalText.of(state)
    return RunError(Code(f"run_{state.ending}"), f"The run {run} has no result. {state.error}", run)


def _is_worth_awaiting(execution: Execution | None) -> bool:
    if execution is None or not execution.may_close:
        return False
    return closes_as_it_ends(execution.state) and not _is_over(execution.state)


async def _text_at_close(backend: Backend, run: str, execution: str | None) -> FinalText | None:
    """Return the run's text if its execution soon closes with one. Anything else is left to the fold."""
    with suppress(TimeoutError, ValidationError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            if returned := await await_returned(backend.temporal, run, execution):
                return Returned.model_validate_json(returned).final_text
    return None


def _is_over(state: State) -> bool:
    return bool(state.ending or _fault(state))


def _fault(state: State) -> Request | None:
    return next((each for each in state.requests if each.kind == "fault"), None)
