"""`BideRun`: turns what Temporal delivers into events, folds them, and starts the steps that the core names.

Within one workflow task the order is fixed: signals, then Temporal's own cancellation, then results
by step number, then timers. `history/reader.py` follows it too, which is what makes its verdicts true.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta
from functools import partial, wraps
from itertools import count
from typing import NoReturn

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from bide.core import events, fold
from bide.core.errors import BideError
from bide.core.events import Recorded
from bide.core.formats import FORMAT
from bide.core.handover import Handover, Page
from bide.core.payloads import Continue, ReceiptQuery
from bide.core.rules.judge import receipt_for
from bide.core.views.notices import notices
from bide.core.views.returned import returned_json
from bide.temporal import wire
from bide.workflows import steps
from bide.workflows.backlog import Backlog
from bide.workflows.keep_open import OpenWindow
from bide.workflows.metrics import Meter, log_entries
from bide.workflows.notices import NoticeSender
from bide.workflows.pacer import Pacer
from bide.workflows.rollover import RolloverPolicy
from bide.workflows.visibility import Publisher


def _now() -> datetime:
    return wire.moment(workflow.time_ns())


def _any_arguments(
    run: Callable[["BideRun", RawValue], Awaitable[RawValue]],
) -> Callable[..., Awaitable[RawValue]]:
    """Let `run` take any number of arguments, so that a bad start fails and is not retried for ever."""

    @wraps(run)
    async def with_one(self: "BideRun", *arguments: object) -> RawValue:
        return await run(self, wire.raw(wire.data_of(arguments)))

    return with_one


# No sandbox: no user code runs here and the core is pure, so it would only cost time and memory.
@workflow.defn(name=wire.WORKFLOW, sandboxed=False)
class BideRun:
    def __init__(self) -> None:
        self.state = fold.blank(workflow.info().workflow_id, _now())
        self._signals: list[tuple[int, str, bytes]] = []
        self._signal_numbers = count()
        self._backlog = Backlog()
        self._cancel_requested = False
        self._running: dict[int, steps.Running] = {}
        self._cancelled_steps: set[int] = set()
        self._notices = NoticeSender()
        self._rollover = RolloverPolicy()
        self._pacer = Pacer()
        self._window = OpenWindow()
        self._publisher = Publisher()

    @workflow.run
    @_any_arguments
    async def run(self, payload: RawValue) -> RawValue:
        await self._begin(payload.payload.data)
        while True:
            self._fold_arrivals()
            if self._backlog:
                await self._until(lambda: self._has_signals_or_results() or self._backlog.can_go_on)
                continue
            self._run_steps()
            self._notices.send()
            self._publisher.publish(self.state, called=self._is_busy())
            if self._can_close():
                return self._close()
            self._window.set_timer(self.state)
            if self._can_roll_over():
                # Signals wake this loop before a timer or a cancellation of the same task is delivered.
                await self._until(steps.pass_turn().done)
                if not self._has_arrivals():
                    self._roll_over()
            await self._until(lambda: self._has_arrivals() or self._can_close() or self._can_roll_over())

    @workflow.signal(dynamic=True)
    def on_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        self._signals.append((next(self._signal_numbers), name, wire.data_of(arguments)))
        self._rollover.signals += 1

    @workflow.query
    def receipt(self, query: RawValue) -> RawValue:
        """Answer the query for the receipt of an answer, by its idempotency key."""
        try:
            receipt = receipt_for(self.state, ReceiptQuery.read(query.payload.data))
        except BideError as error:
            raise ApplicationError(error.message) from None
        return wire.raw(receipt.model_dump_json().encode() if receipt else wire.NULL)

    async def _begin(self, data: bytes) -> None:
        """Set up the state from the start: a new run's, or one handed over by a rollover or a fork."""
        info = workflow.info()
        since_epoch = info.workflow_start_time - wire.moment(0)
        at = self.state.started_at = wire.moment(since_epoch // timedelta(microseconds=1) * 1000)
        read = partial(events.read_start, info.workflow_id, info.original_execution_run_id, data, at)
        start = read(newest=1)
        # The marker tells a replay, and `HistoryReader`, whether the run's worker knew any later format.
        if isinstance(start, events.RunStopped) and workflow.patched(f"format-{FORMAT}"):
            start = read(newest=FORMAT)
        if not isinstance(start, Continue | events.RunForked):
            self._apply(start)
            if self.state.agentless and self.state.format > 1:
                # Nothing else in its history would stop an older client from taking the start for a bad one.
                await self._until(steps.pass_turn(wire.LATER_FORMAT).done)
            await self._resolve_in_place()
            return
        handover = await (self._copy_pages(start) if isinstance(start, Continue) else self._receive_pages())
        state = handover.state()
        if state is None:
            self._apply(events.nothing_to_continue(at))
            return
        self.state = state
        self._rollover.inherit(handover)
        if isinstance(start, events.RunForked):
            self._apply(start)

    async def _resolve_in_place(self) -> None:
        """Resolve the agent in a local activity, to save a round trip. Failing that, the usual step runs."""
        for number, step in fold.next_steps(self.state).items():
            if attempt := steps.start_in_place(number, step):
                await self._until(attempt.done)
                if steps.resolved_in_place(attempt):
                    self._running[number] = attempt

    async def _copy_pages(self, start: Continue) -> Handover:
        handover = Handover(start.after)
        while wanted := handover.wanted():
            copying = steps.copy_page(wanted)
            await self._until(copying.done)
            handover.add(Page.model_validate_json(copying.result().payload.data))
        return handover

    async def _receive_pages(self) -> Handover:
        handover, others = Handover(None), []
        while handover.wanted():
            await self._until(lambda: bool(self._signals))
            if not handover.take_signal(*(signal := self._signals.pop(0))[1:]):
                others.append(signal)
        self._signals[:0] = others
        return handover

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Wait for a condition. Temporal's cancellation is noted as an event, and does not end the wait."""
        while True:
            try:
                return await workflow.wait_condition(condition)
            except asyncio.CancelledError:
                if workflow.cancellation_reason() is None:
                    raise
                self._cancel_requested = True

    def _apply(self, event: Recorded) -> None:
        meter = Meter(self.state, event)
        entries = fold.apply(self.state, event)
        self._notices.add(notices(self.state, entries))
        if not workflow.unsafe.is_replaying():
            log_entries(self.state.run.id, entries)
            meter.count(entries)

    def _has_arrivals(self) -> bool:
        return self._has_signals_or_results() or self._pacer.is_due or self._window.is_due

    def _has_signals_or_results(self) -> bool:
        ended = any(each.done() for each in self._running.values())
        return bool(self._signals) or self._cancel_requested or ended

    def _fold_arrivals(self) -> None:
        at = _now()
        signals, self._signals = self._signals, []
        for number, name, data in signals:
            self._backlog.add(events.RawSignal(name, data, at), number)
        if self._cancel_requested:
            self._cancel_requested = False
            self._backlog.add(events.temporal_cancelled(at))
        ended = [number for number, running in self._running.items() if running.done()]
        self._cancelled_steps.difference_update(ended)
        outcomes = {number: steps.outcome_of(self._running.pop(number)) for number in ended}
        for event in events.steps_ended({number: each for number, each in outcomes.items() if each}, at):
            self._backlog.add(event)
        for recorded in self._backlog.release(self.state, in_place=self._is_full()):
            self._apply(recorded)

    def _run_steps(self) -> None:
        wanted = fold.next_steps(self.state)
        for number, running in self._running.items():
            if number not in wanted and number not in self._cancelled_steps:
                self._cancelled_steps.add(number)
                running.cancel()
        self._pacer.resume()
        if self._is_full():
            return
        for number, step in wanted.items():
            if number not in self._running:
                if not self._pacer.admits(step, len(self._running)):
                    return
                self._running[number] = steps.start(number, step, self.state)

    def _is_busy(self) -> bool:
        """Whether an activity is in flight. Timers do not count, since the next execution sets them again."""
        return any(isinstance(running, workflow.ActivityHandle) for running in self._running.values())

    def _is_full(self) -> bool:
        """Whether this execution has grown enough to roll over."""
        return not self.state.ending and self._rollover.calls_for_rollover(self.state, busy=self._is_busy())

    def _can_roll_over(self) -> bool:
        return not self._is_busy() and self._notices.idle and self._is_full()

    def _roll_over(self) -> NoReturn:
        # The new execution must be in the inbox before any worker has come to it.
        self._publisher.publish_now(self.state)
        start = wire.pack(Continue(continues=workflow.info().run_id))
        workflow.continue_as_new(start, search_attributes=self._publisher.attributes)

    def _can_close(self) -> bool:
        if not self.state.ending or self._running or not self._notices.idle:
            return False
        return not self._window.holds(self.state) or self._rollover.calls_for_rollover(self.state, busy=False)

    def _close(self) -> RawValue:
        if self.state.ending == "failed":
            raise ApplicationError(self.state.error or "", type="RunFailed", non_retryable=True)
        if self.state.ending == "cancelled" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        return wire.raw(returned_json(self.state))
