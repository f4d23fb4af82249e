"""Judging an approve: who counts, how many are needed, and what an edit may touch."""

from bide.core import feed
from bide.core.approval import Approval
from bide.core.bodies import CallBody
from bide.core.defaults import unmarked
from bide.core.errors import shorten, suggest
from bide.core.payloads import Answer
from bide.core.people import by_whom, identity, is_among, named
from bide.core.requests import Request, Ruling
from bide.core.rules.change import Change
from bide.core.schemas import answer_mismatch, is_checkable, mismatch
from bide.core.state import ApprovalProgress, OpenRequest, State
from bide.core.values import JsonObject, changes
from bide.core.votes import count_votes, missing_after

_UNIONS = ("allOf", "anyOf", "oneOf")
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def judge_approval(state: State, waiting: OpenRequest, answer: Answer) -> Ruling:
    """Give the verdict on an `approve`, with or without an edit, from a member of the audience."""
    assert waiting.review
    request = waiting.request
    if why := why_cannot_approve(state, waiting.review, answer.by):
        return "forbidden", why
    if answer.remember and not (request.approval and request.approval.remember):
        return "invalid", "This request does not offer to be remembered. Approve it without that."
    if problem := _edit_problem(state, waiting, answer.edit or {}):
        return "invalid", problem
    if changes(CallBody.of(request).args, answer.edit or {}):
        return "queued", "The edit waits for a worker, which checks it against the tool and its policy."
    return judge_vote(request, answer)


def judge_vote(request: Request, answer: Answer) -> Ruling:
    """Give the verdict on a vote for the arguments as they stand, from someone who may cast it."""
    votes = count_votes(request)
    if is_among(answer.by, votes.approved_by):
        return "duplicate", f"The approval of {answer.by} was already counted."
    how = f"Approved{by_whom(*named(*votes.approved_by, answer.by))}"
    if (missing := missing_after(request, answer.by)) > 0:
        return "needs_more", f"{how}; {missing} more needed."
    if request.approval and (stage := request.approval.stage) < request.approval.stages:
        return "needs_more", f"{how}, which passes stage {stage} of {request.approval.stages}."
    how += ", who is not to be asked again" * answer.remember
    return "accepted", f"{how}: {shorten(answer.comment)}" if answer.comment else f"{how}."


def why_cannot_approve(state: State, review: ApprovalProgress, name: str | None) -> str | None:
    """Say why this member of the audience may not approve, if they may not."""
    if not identity(name):
        return "This approval needs to know who you are: give `by`." if _needs_names(review) else None
    if is_among(name, state.stand_ins):
        return None
    if any(is_among(name, stage.approved_by) for stage in review.passed):
        return f"{name} approved an earlier stage, and a person counts once."
    names = excluded(state, review.terms)
    if is_among(name, names[:1]):
        return f"{name} started this run, so someone else must approve."
    return f"This run is for {name}, so someone else must approve." if is_among(name, names) else None


def excluded(state: State, terms: Approval) -> list[str]:
    """List who may not approve: the run's starter and whom it is for, or in format 1 the first of those."""
    run = state.run
    names = [name for name in (run.by, run.for_) if name and terms.exclude_starter]
    return names if state.format > 1 and identity(run.by) != identity(run.for_) else names[:1]


def check_can_be_met(change: Change, waiting: OpenRequest) -> None:
    """Mark a stage whose audience has too few people left to meet it, and tell the operators."""
    request, review = waiting.request, waiting.review
    if not (review and request.approval) or change.state.format == 1 or change.state.stand_ins:
        return
    votes, why = count_votes(request), None
    will_escalate = review.terms.escalate_to and not review.reminders
    if request.asked.names and not request.asked.groups and not will_escalate:
        counted = {identity(name) for name in (*votes.all_approvers, *votes.excluded)}
        if (left := len(set(map(identity, request.asked.names)) - counted)) < votes.missing:
            why = f"It needs {votes.missing} more, and {left} of those asked may approve."
            why += " An operator must add someone."
    waiting.update_approval(blocked=why)
    if why and not request.approval.blocked:
        change.emit(feed.Blocked, request=waiting.request, detail=why)


def _needs_names(review: ApprovalProgress) -> bool:
    return review.terms.count > 1 or review.terms.exclude_starter or len(review.stages) > 1


def _edit_problem(state: State, waiting: OpenRequest, edit: JsonObject) -> str | None:
    assert waiting.review
    args, editable = CallBody.of(waiting.request).args, waiting.review.terms.editable
    for field in edit:
        if field not in args:
            return f"There is no argument {shorten(field)!r}. {suggest(field, args)}"
        if field not in editable:
            return f"{field!r} is locked. " + (
                f"You may edit: {', '.join(editable)}." if editable else "All are."
            )
    if not edit:
        return None
    agent = state.agents.get(waiting.request.agent)
    if tool := agent and agent.tool(CallBody.of(waiting.request).tool):
        # An edit is only some of the arguments, so it need not fit a union's branches by itself. No run that
        # began in format 1 recorded a union here.
        schema = {key: part for key, part in tool.input_schema.items() if key not in _UNIONS}
        schema["required"] = []
        values = unmarked(edit) if state.format > 1 else edit
        # Only a first look, for a verdict with no worker: the tool's own validation has the last word.
        return answer_mismatch(schema, values, state.format) if is_checkable(schema) else None
    kinds = {name: {"type": _JSON_TYPES[type(value)]} for name, value in args.items() if value is not None}
    return mismatch({"properties": kinds}, edit, state.format)
