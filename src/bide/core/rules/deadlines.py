"""Deadlines. One closes its request as `expired`, and never approves it.

An answer counts only if Temporal recorded it before the deadline. So a request expires at the first signal
that was recorded later, or at its timer, whichever is folded first. The workflow and every client fold
those at the same times, with or without a worker.
"""

from datetime import datetime

from bide.core.approval import Approval, deadline
from bide.core.payloads import Answer
from bide.core.requests import Receipt
from bide.core.rules import keys, results
from bide.core.rules.change import Change
from bide.core.state import OpenRequest, State
from bide.core.steps import Expire


def expiry(change: Change, terms: Approval) -> datetime | None:
    """Work out when a request that opens now expires, if it ever does."""
    state = change.state
    # A dry fork asks what might have been, so a date that had passed before it began must not close it.
    if state.dry and terms.expires_at and terms.expires_at <= state.started_at:
        terms = terms.model_copy(update={"expires_at": None})
    return deadline(terms, change.at)


def is_past(change: Change, terms: Approval) -> bool:
    """Whether a request that opened now on these terms would already be overdue."""
    due = expiry(change, terms)
    return due is not None and due <= change.at


def edit_was_in_time(change: Change, waiting: OpenRequest, terms: Approval) -> bool:
    """Whether an edit surely came before the deadline of the terms that the policy gave for it.

    It is judged when a worker comes. All that is known then is that it beat its own request's deadline.
    """
    beaten = waiting.request.expires_at
    return not is_past(change, terms) or bool(beaten and terms.expires_at and beaten <= terms.expires_at)


def set_timer(change: Change, waiting: OpenRequest) -> None:
    if due := waiting.request.expires_at:
        waiting.deadline = change.schedule(waiting.place, Expire(request=waiting.request.id, due=due))


def on_signal(change: Change) -> None:
    """Expire the requests whose deadline came before the signal that is about to be folded."""
    for waiting in change.state.open.values():
        if (due := waiting.request.expires_at) and due <= change.at:
            waiting.overdue = True
    close_overdue(change)


def close_overdue(change: Change) -> None:
    """Close each overdue request, unless answers that came in time still wait for a worker."""
    for waiting in list(change.state.open.values()):
        if waiting.overdue and not waiting.checking:
            change.close(waiting, None, _detail(waiting), "expired")
            if change.state.agentless:
                change.decide_run(waiting, "expire")
            else:
                told = "Expired: nobody decided in time, so the call did not run. You may ask again."
                results.finish(change, waiting.place, told)


def refuse_if_late(state: State, answer: Answer, receipt: Receipt) -> Receipt:
    """Keep a late answer from joining those that came in time, and are queued.

    A withdrawal may join them, since an edit among them can reopen the request with a new deadline.
    """
    if receipt.verdict != "queued" or answer.action == "withdraw":
        return receipt
    if not (waiting := state.open[state.target_of(answer)]).overdue:
        return receipt
    if answer.key and any(keys.is_retry(answer, of=each) for each in state.queued):
        return receipt
    return Receipt(request=answer.request, verdict="already_decided", detail=_detail(waiting))


def _detail(waiting: OpenRequest) -> str:
    return f"Its deadline passed at {waiting.request.expires_at:%Y-%m-%d %H:%M:%S} UTC."
