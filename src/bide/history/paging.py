"""Fetches the next events of one execution's history, by long poll or else by asking again and again.

Temporal allows a namespace only so many long polls at once, and refuses the rest. Plain reads do not count
among them, so a reader that is refused still gets its events.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import NamedTuple, Self

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import HistoryEventFilterType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import (
    GetWorkflowExecutionHistoryRequest,
    GetWorkflowExecutionHistoryReverseRequest,
)
from temporalio.client import Client as Temporal
from temporalio.service import RPCError, RPCStatusCode

# Temporal counts a page in batches, each of one event or more. So a page with fewer events is the last.
_PAGE_SIZE = 256
_TAIL_SIZE = 4
_SHORTEST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 5
_TASK_OPENS = ("workflow_task_scheduled_event_attributes", "workflow_task_started_event_attributes")


@dataclass(frozen=True)
class Cursor:
    """How far a history has been read."""

    token: bytes = b""
    """Where the next long poll begins. A plain read cannot move it, so that poll may repeat events."""
    settled: int = 0
    """The id of the last event read, leaving out `open_task`."""
    open_task: tuple[HistoryEvent, ...] = ()
    """The events of a final workflow task that has not ended. Temporal may drop them and reuse their ids."""
    refused: bool = False
    """Whether the last long poll failed. The next read then begins with a plain one, to save a call."""

    def unread(self, events: Sequence[HistoryEvent]) -> list[HistoryEvent]:
        return [each for each in events if each.event_id > self.settled and each not in self.open_task]

    def after(self, events: Sequence[HistoryEvent]) -> Self:
        settled, open_task = self.settled, self.open_task
        for event in events:
            if event.WhichOneof("attributes") in _TASK_OPENS:
                open_task = (*open_task[-1:], event)
            else:
                settled, open_task = event.event_id, ()
        return replace(self, settled=settled, open_task=open_task)


class Page(NamedTuple):
    events: list[HistoryEvent]
    cursor: Cursor
    is_last: bool
    """Whether Temporal is known to have had no later event."""


async def next_page(temporal: Temporal, execution: WorkflowExecution, cursor: Cursor) -> Page:
    """Wait for the events after `cursor`. Only a closed execution gives none. Raises `RPCError`."""
    began = monotonic()
    while True:
        if cursor.refused and (events := cursor.unread(await _tail(temporal, execution, cursor.settled))):
            return Page(events, cursor.after(events), is_last=True)
        try:
            page = await _long_poll(temporal, execution, cursor)
        except RPCError as error:
            # If any other fault lasts, the plain read raises it, after the SDK's retries.
            if error.status == RPCStatusCode.NOT_FOUND:
                raise
            if cursor.refused:
                # A verdict is due at once, but a run that has been quiet for long will likely stay so.
                pause = _SHORTEST_PAUSE_SECONDS + (monotonic() - began) / 3
                await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
            cursor = replace(cursor, refused=True)
        else:
            if page.events or not page.cursor.token:
                return page
            cursor = page.cursor


async def close_event(temporal: Temporal, execution: WorkflowExecution) -> HistoryEvent | None:
    """Make one long poll for an execution's last event. Return None if that lapses or fails."""
    request = GetWorkflowExecutionHistoryRequest(
        namespace=temporal.namespace,
        execution=execution,
        wait_new_event=True,
        history_event_filter_type=HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT,
    )
    with suppress(RPCError):
        response = await temporal.workflow_service.get_workflow_execution_history(request, retry=False)
        return next(iter(response.history.events), None)
    return None


async def _long_poll(temporal: Temporal, execution: WorkflowExecution, cursor: Cursor) -> Page:
    request = GetWorkflowExecutionHistoryRequest(
        namespace=temporal.namespace,
        execution=execution,
        maximum_page_size=_PAGE_SIZE,
        next_page_token=cursor.token,
        wait_new_event=True,
    )
    # The SDK would retry a refusal, for many seconds.
    response = await temporal.workflow_service.get_workflow_execution_history(request, retry=False)
    events = cursor.unread(_committed(response.history.events))
    moved = replace(cursor.after(events), token=response.next_page_token, refused=False)
    return Page(events, moved, is_last=len(response.history.events) < _PAGE_SIZE)


async def _tail(temporal: Temporal, execution: WorkflowExecution, after: int) -> Sequence[HistoryEvent]:
    """Read a history from its end back to the event `after`, or further. Returns the oldest first."""
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=temporal.namespace, execution=execution, maximum_page_size=_TAIL_SIZE
    )
    events: list[HistoryEvent] = []
    while True:
        response = await temporal.workflow_service.get_workflow_execution_history_reverse(request, retry=True)
        events += response.history.events
        if not response.next_page_token or (events and events[-1].event_id <= after + 1):
            return _committed(events[::-1])
        request.next_page_token = response.next_page_token
        request.maximum_page_size = min(4 * request.maximum_page_size, _PAGE_SIZE)


def _committed(page: Sequence[HistoryEvent]) -> Sequence[HistoryEvent]:
    """Drop a final workflow task that is being retried, since Temporal will use its event ids again.

    A retry that went through can end a page too. It is kept, since its start is when its results were folded.
    """
    end = len(page)
    if end and page[end - 1].HasField("workflow_task_started_event_attributes"):
        end -= 1
    retried = end and page[end - 1].workflow_task_scheduled_event_attributes.attempt > 1
    # An event gets its `task_id` when it is stored.
    return page[: end - 1] if retried and not page[end - 1].task_id else page
