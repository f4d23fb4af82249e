"""A handle on one run, across all of its executions."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from datetime import datetime
from typing import Any, TypeVar, Unpack, overload
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from bide.client.backend import Backend, backend_of
from bide.client.callbacks import CallbackRunner, RunError
from bide.client.endings import await_ending
from bide.client.filters import AuditFilters
from bide.client.replies import draft_answer
from bide.client.results import Audit, RunView, archived_view, run_view
from bide.client.signals import close_kept_open, continue_with, find_kept_open, read_back, read_to_end, send
from bide.core.approval import Decision
from bide.core.codes import Code
from bide.core.errors import BideError, explain
from bide.core.feed import Entry, MessageTaken
from bide.core.payloads import Cancel, Message
from bide.core.people import names
from bide.core.requests import Action, Receipt
from bide.core.rules import messages
from bide.core.sender import protect_named, with_keep_open
from bide.core.state import State
from bide.core.values import Json, JsonObject
from bide.core.views.cancelling import already_ended, too_late_for
from bide.core.views.returned import FinalText
from bide.history.exports import with_content, write_export
from bide.history.record import Record
from bide.history.unreadable import UNREADABLE, cancel_unread

_T = TypeVar("_T")

_CANCEL_UNSEEN = "Temporal has the cancel, but does not show it yet. Look at the run to see what it stopped."


class Run:
    """A handle on one run. Get one from `Client.start` or `Client.run`. The run goes on without it.

    Its methods raise `BideError` with the code `unknown_run` if there is no such run.

    Attributes:
        id: The run's id.
        created: Whether the call that returned this handle started the run. False if its id was taken.

    Example:
        ```python
        import bide
        from bide.testing import ScriptedModel

        async with bide.local(bide.Agent("host"), model=ScriptedModel("Hello.", "Goodbye.")) as client:
            run = await client.start("host", "Hi.")
            assert await run.result() == "Hello."
            await run.say("Bye.")
            texts = [event.text async for event in run.events() if event.type == "text"]
            assert texts == ["Hello.", "Goodbye."]
        ```
    """

    def __init__(
        self, backend: Backend, id: str, created: bool = False, callbacks: CallbackRunner | None = None
    ) -> None:
        self._backend = backend
        self._callbacks = callbacks
        self.id = id
        self.created = created

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    async def show(self) -> RunView:
        """Return the run's status, open requests and result as they are now."""
        if (execution := await self._backend.cache.newest(self.id)) is None:
            return archived_view(await self._backend.archived_state(self.id))
        self._backend.cache.put(execution)
        return run_view(execution.state, closed=execution.closed)

    async def wait(self, timeout: float | None = None) -> RunView:
        """Wait until the run has a request open, or has ended.

        Args:
            timeout: Seconds after which to return anyway, without raising.

        Returns:
            The run as it then is.
        """
        return await self._backend.wait(self.id, timeout)

    async def result(self) -> str:
        """Wait for the run to end, however long people take, and return its final text.

        Raises:
            RunError: The run failed, was cancelled or opened a fault; or a callback raised, or its
                answers kept being refused. Word of a fault can take a second.
        """
        return (await self._done()).text

    @overload
    async def output(self, as_type: type[_T], /) -> _T: ...
    @overload
    async def output(self, as_type: object = ..., /) -> Any: ...

    async def output(self, as_type: Any = Any, /) -> Any:
        """Wait for the run to end, however long people take, and return its agent's typed output.

        Args:
            as_type: The type to return it as, usually the agent's `output`. Without it, you get JSON data.

        Raises:
            RunError: As for `result`.
            BideError: The run's agent has no `output`, or the value is not of this type (`invalid`).
        """
        adapter: TypeAdapter[Any] = TypeAdapter(as_type)
        final = await self._done()
        if not final.is_output:
            why = f"The run {self.id} has no typed output: it began with no agent that has an `output`."
            raise BideError(Code.INVALID, f"{why} Read its result instead.")
        try:
            return adapter.validate_json(final.text)
        except ValidationError as error:
            why = f"The output of the run {self.id} does not fit {error.title}: {explain(error)}"
            raise BideError(Code.INVALID, why) from None

    async def decision(self) -> Decision:
        """Wait until an approval with no agent is decided, however long people take.

        Returns:
            The decision. Go ahead only if it is `approved`, and then with its `args`, which may be edited.
            A run that is cancelled gives one that is not approved.

        Raises:
            BideError: The run is not such an approval (`invalid`), or does not exist (`unknown_run`).
        """
        execution = await self._backend.cache.awaiting(self.id, lambda state: bool(state.ending))
        while execution and execution.state.agentless and not execution.state.ending:
            execution = await execution.advance()
        state = execution.state if execution else await self._backend.archived_state(self.id)
        if decision := state.final_decision:
            return decision
        raise BideError(
            Code.INVALID, f"The run {self.id} is not an approval with no agent. {state.error or ''}".strip()
        )

    async def events(self, after: int = 0, follow: bool = True) -> AsyncIterator[Entry]:
        """Yield the run's events in order.

        Args:
            after: Skip events up to this `position`, to resume an earlier read.
            follow: Wait for new events until the run has ended. If false, stop at the latest.

        Raises:
            BideError: `history_expired` if Temporal's retention has removed some of them.
        """
        entries = None
        async for _, entries in self._backend.readings(self.id, after):
            for entry in entries:
                yield entry
            if not follow:
                return
        if entries is None:  # Only the archive can have the run.
            for entry in (await record_of(self)).entries_after(after):
                yield entry

    async def audit(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        by: str | None = None,
        groups: Iterable[str] = (),
        **filters: Unpack[AuditFilters],
    ) -> Audit:
        """List this run's answers, refused ones too, oldest first.

        Args:
            since: Leave out answers before this time. A time with no zone is local.
            until: Leave out answers at or after this time.
            by: Only this person's answers, and the calls that they approved.
            groups: Only answers from a member of one of these groups.
            **filters: `effects=True` adds a row for each tool call, with how it ended, and for a
                cancellation. `tools`, `outcomes`, `agent`, `metadata` and `search` narrow the rows.

        Returns:
            The rows. Its `gaps` say what retention has removed.
        """
        from bide.client.audit import Selection, read_audit  # Late, so that `bide answer` starts sooner.

        wanted = Selection(since, until, by, groups, **filters)
        return (await read_audit(self._backend, wanted, self.id)).in_memory()

    async def export(self) -> str:
        """Return the whole run and its stored content, as the JSON text that `bide export` prints."""
        return write_export(await with_content(await record_of(self), self._backend.store))

    async def archive(self) -> int:
        """Copy the run's closed executions to the archive now, and return how many were new to it.

        Raises:
            BideError: `run_open` if the run is a finished chat that is kept open, and no worker closes it.
        """
        if execution := await find_kept_open(self._backend.temporal, self.id):
            await close_kept_open(execution)
        return await self._backend.archive.keep(self.id)

    async def answer(
        self,
        name: str,
        value: Json = None,
        *,
        key: str | None = None,
        action: Action = "answer",
        edit: JsonObject | None = None,
        comment: str | None = None,
        by: str | None = None,
        groups: Iterable[str] = (),
        via: str | None = None,
    ) -> Receipt:
        """Answer a `ctx.interrupt` by its name. If it is not open yet, the answer is held until it is.

        The arguments that are not listed here are those of `Client.answer`.

        Args:
            name: The interrupt's name. A secret cannot be answered by name.
            key: Required, so that a retry cannot answer a later interrupt of the same name.

        Returns:
            The run's verdict, which may be `held` or a refusal.
        """
        content = {"value": value, "action": action, "edit": edit, "comment": comment, "key": key}
        answer = draft_answer({"name": name, **content, "by": by, "groups": names(groups), "via": via})
        return await self._backend.deliver(self.id, answer, protect=protect_named)

    async def say(
        self,
        text: str,
        *,
        by: str | None = None,
        groups: Iterable[str] = (),
        key: str | None = None,
        client_tools: list[JsonObject] | None = None,
    ) -> list[str]:
        """Send the agent a message. A run that is done continues with it.

        Open requests that the sender may answer are skipped, faults aside.

        Args:
            text: The message.
            by: Who sends it.
            groups: Their groups.
            key: Makes a retry safe: the same message with the same key is taken once.
            client_tools: If given, these replace the client tools that were declared before.

        Returns:
            The ids of the approvals that stay open, since the sender may not answer them. The message
            joins their threads. To stop one, answer it with the action `withdraw`.

        Raises:
            BideError: `run_ended` if the run failed or was cancelled, or `invalid`.
        """
        message = Message.of(
            text=text, by=by, groups=names(groups), key=key, client_tools=client_tools, ref=uuid4().hex
        )
        left_open = await self._say(message)
        if self._callbacks:
            self._callbacks.follow()
        return left_open

    async def cancel(self, *, by: str | None = None, comment: str | None = None) -> list[str]:
        """Cancel the run and close its requests, even if this client cannot read it. A repeat is harmless.

        Args:
            by: Who cancels it.
            comment: Why.

        Returns:
            What the cancel came too late for, as sentences: approved calls that had already run, and
            calls that were under way. Empty if there are none.

        Raises:
            BideError: `run_ended` if it is done or has failed, even if that was a moment before.
        """
        cancel = Cancel.of(by=by, comment=comment)
        try:
            return await self._cancel(cancel)
        except UNREADABLE as error:
            await cancel_unread(self._backend.temporal, self.id, cancel, error)
            return []

    def detach(self) -> None:
        """Stop calling this run's callbacks. The run goes on."""
        if self._callbacks:
            self._callbacks.stop()
            self._callbacks = None

    async def _say(self, message: Message) -> list[str]:
        while True:
            execution = await self._backend.newest(self.id)
            messages.require_known(execution.state, message)
            if messages.is_repeat(execution.state, message):
                return messages.still_open(execution.state, message)
            if problem := messages.objection(execution.state, message):
                raise BideError(Code.RUN_ENDED if execution.state.error else Code.INVALID, problem)
            sent = with_keep_open(
                execution.state, message, execution.reader.handover, closed=execution.closed
            )
            if execution.closed and not execution.reader.rolled_over_to:
                await continue_with(execution, "message", sent)
                return []
            if await send(execution, "message", sent):
                try:
                    # If a cancel or a twin got in first, the next round says so.
                    if isinstance(taken := await read_back(execution, message.ref), MessageTaken):
                        self._backend.cache.put(execution)
                        return taken.left_open
                except TimeoutError:
                    return messages.left_open(execution.state, message)

    async def _cancel(self, cancel: Cancel) -> list[str]:
        while execution := await self._backend.cache.newest(self.id):
            if not execution.state.ending and await send(execution, "cancel", cancel):
                try:
                    # An answer may have ended the run between the look and the signal.
                    await read_to_end(execution)
                except TimeoutError:
                    return [_CANCEL_UNSEEN]
            if execution.state.ending:
                return _after_cancel(execution.state, closed=execution.closed)
        return _after_cancel(await self._backend.archived_state(self.id), closed=True)

    async def _done(self) -> FinalText:
        """Wait until the run is done. Raises `RunError` if it or a callback fails first."""
        if self._callbacks is None:
            return await self._ending()
        ending, failing = asyncio.create_task(self._ending()), asyncio.create_task(self._callbacks.failure())
        try:
            await asyncio.wait([ending, failing], return_when=asyncio.FIRST_COMPLETED)
            if not ending.done():
                raise failing.result()
            return ending.result()
        finally:
            ending.cancel()
            failing.cancel()

    async def _ending(self) -> FinalText:
        ending = await await_ending(self._backend, self.id)
        if self._callbacks:
            await self._callbacks.finished()
        if isinstance(ending, RunError):
            raise ending
        return ending


async def record_of(run: Run) -> Record:
    """Return a run's whole history, from Temporal or, where retention has removed it, from the archive."""
    return await backend_of(run).archive.record(run.id)


def _after_cancel(state: State, *, closed: bool) -> list[str]:
    """Say what a cancel came too late for. Raises `run_ended` if the run ended in some other way."""
    if state.ending != "cancelled":
        raise BideError(Code.RUN_ENDED, already_ended(state))
    return too_late_for(state, closed=closed)
