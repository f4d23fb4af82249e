"""Takes in an answer: judges it, writes its row in the audit trail, and uses up its key."""

from bide.core import feed
from bide.core.bodies import CallBody
from bide.core.events import SignalGarbled
from bide.core.files import FileRef, distinct, files_in
from bide.core.payloads import Answer, Signal
from bide.core.requests import DRY_MARK, Receipt
from bide.core.rules import approvals, deadlines, grants, keys
from bide.core.rules.change import Change
from bide.core.rules.decisions import cast_vote, decide
from bide.core.rules.judge import interrupts_named, judge, read_value
from bide.core.state import OpenRequest, State, UsedKey
from bide.core.values import Json
from bide.core.votes import missing_after

_UNCOUNTED_KEPT = 200


def receive(change: Change, answer: Answer, *, was_queued: bool = False) -> None:
    receipt = judge(change.state, answer)
    if not was_queued:
        receipt = deadlines.refuse_if_late(change.state, answer, receipt)
    follow(change, answer, receipt, was_queued=was_queued)


def follow(change: Change, answer: Answer, receipt: Receipt, *, was_queued: bool) -> None:
    """Record a verdict and act on it. Any edit in the answer has been found to change nothing."""
    state = change.state
    waiting = state.open.get(state.target_of(answer) or receipt.request or "")
    if waiting and receipt.verdict == "accepted":
        value = None if answer.action == "withdraw" else read_value(state, waiting, answer)
        files = _files_to_list(state, waiting, answer, value)
        shown = None if waiting.request.secret else value
        record(change, answer, receipt, was_queued=was_queued, value=shown, files=files)
        state.files = distinct([*state.files, *files])
        decide(change, waiting, answer.model_copy(update={"edit": None}), value, receipt.detail)
        return
    record(change, answer, receipt, was_queued=was_queued)
    if waiting and receipt.verdict == "needs_more":
        passes = missing_after(waiting.request, answer.by) == 0
        cast_vote(change, waiting, answer)
        if passes:
            approvals.pass_stage(change, waiting, answer.by, receipt)
    elif receipt.verdict == "accepted" and answer.action == "forget":
        grants.take_back(state, answer.request or "")
    elif receipt.verdict == "held":
        state.held.append(answer)
    elif receipt.verdict == "queued":
        state.queued.append(answer)


def _files_to_list(state: State, waiting: OpenRequest, answer: Answer, value: Json) -> list[FileRef]:
    is_listed = state.format > 1 and waiting.request.kind == "client_tool" and not answer.unlisted
    return distinct(files_in(value)) if is_listed else []


def record(change: Change, answer: Answer, receipt: Receipt, **row: Json) -> None:
    """Write the audit row, and use up the key if the answer counted."""
    state, request = change.state, answer.request or receipt.request
    if state.dry:
        receipt = receipt.model_copy(update={"detail": DRY_MARK + receipt.detail})
    waiting = state.open.get(state.target_of(answer) or request or "")
    if waiting and waiting.review:
        row |= {"tool": CallBody.of(waiting.request).tool, "args_before": CallBody.of(waiting.request).args}
        stage = len(waiting.review.passed) + 1 if len(waiting.review.stages) > 1 else None
        row |= {"stage": stage, "label": waiting.review.terms.label, "card": waiting.request.card}
    change.emit(
        feed.AnswerJudged,
        request=request,
        reopened_as=receipt.request if receipt.request != request else None,
        verdict=receipt.verdict,
        detail=receipt.detail,
        **answer.model_dump(
            include={"name", "action", "edit", "comment", "remember", "by", "groups", "via", "key", "ref"}
        ),
        **row,
    )
    if answer.key and receipt.verdict in ("accepted", "needs_more", "held"):
        state.keys[keys.slot("answer", answer)] = UsedKey(content=keys.content_of(answer), receipt=receipt)
    else:
        _remember_uncounted(state, answer, receipt)


def release_held(change: Change) -> None:
    """Judge each held answer whose interrupt has opened, as if it had just arrived."""
    state = change.state
    for answer in list(state.held):
        if interrupts_named(state, answer.name):
            state.held.remove(answer)
            del state.keys[keys.slot("answer", answer)]
            receive(change, answer)


def refuse_garbled(change: Change, garbled: SignalGarbled) -> None:
    audited = ("answer", "reassign", "comment") if change.state.format > 1 else ("answer", "reassign")
    if garbled.signal not in audited:
        change.emit(feed.SignalRefused, signal=garbled.signal, detail=garbled.problem)
        return
    field = garbled.legible.get
    receipt = Receipt(request=field("request"), verdict="invalid", detail=garbled.problem)
    action = field("action") if garbled.signal == "answer" else garbled.signal
    row = {name: field(name) for name in ("by", "key", "ref")}
    change.emit(feed.AnswerJudged, **dict(receipt), **row, groups=[], action=action)
    _remember_uncounted(change.state, Signal(by=field("by"), key=field("key") or None), receipt)


def move_on(change: Change, waiting: OpenRequest, sender: Signal) -> None:
    """Skip a request because someone who could have answered it sent a message."""
    skip = Answer(
        request=waiting.request.id, action="skip", by=sender.by, groups=sender.groups, via=sender.via
    )
    if waiting.checking:
        receive(change, skip)
        return
    detail = "Skipped by a message" + (f" from {sender.by}." if sender.by else ".")
    record(change, skip, Receipt(request=skip.request, verdict="accepted", detail=detail))
    decide(change, waiting, skip, None, detail, moved_on=True)


def _remember_uncounted(state: State, sender: Signal, receipt: Receipt) -> None:
    if sender.key:
        slot = keys.slot("answer", sender)
        state.uncounted.pop(slot, None)
        state.uncounted[slot] = receipt
        if len(state.uncounted) > _UNCOUNTED_KEPT:
            del state.uncounted[next(iter(state.uncounted))]
