"""Approval processes: stages, refusals, cards, threads, withdrawals, deadlines and grants."""

from datetime import UTC, date, datetime, timedelta

import pytest
from pydantic import ValidationError

from bide import Agent, Approval, BideError, Card, Deny, Reply, ToolContext, tool
from bide.core.outcomes import ApprovalNeeded, EditChecked, Faulted, TimerFired
from bide.core.steps import CheckEdit, Expire, RunTool
from bide.core.views.listing import listing
from bide.core.views.notices import notices
from bide.testing import Pipeline, ScriptedModel, call
from tests.core.test_approvals import AGENT, ARGS, act, asking, running
from tests.support.bench import Bench

DAY = timedelta(days=1)
OWNER = Approval(people=["olga", "ana"], label="Budget owner")
FINANCE = Approval("finance", editable=["amount"], expires_after=DAY)
CFO = Approval(people=["cfo"])
OPERATOR = {"by": "sam", "groups": ["operators"]}


def by(name, **more):
    return {"by": name, "groups": ["finance"] if name in ("ana", "ben") else [], **more}


class Payables:
    def __init__(self, policy, *turns, card=None, **model):
        self.paid = []

        @tool(approval=policy, card=card)
        def pay(amount: float, ctx: ToolContext, vendor: str = "ACME") -> str:
            """Pay an invoice."""
            self.paid.append((amount, ctx.approved_by, [(each.by, each.text) for each in ctx.comments]))
            return "Paid."

        self.model = ScriptedModel(*(turns or [call("pay", amount=900)]), then="Done.", **model)
        self.pipeline = Pipeline(Agent("clerk", tools=[pay]), self.model, by="erp", for_="rita")

    async def open(self):
        self.turn = await self.pipeline.turn("Pay.")
        return self

    @property
    def request(self):
        return self.turn.requests[0]

    async def answer(self, name, action="approve", request=None, **more):
        sent = {"request": request or self.request.id, "action": action, **by(name), **more}
        self.turn = await self.pipeline.signal("answer", sent)
        return self.turn.receipts[0]

    @property
    def told(self):
        return [each.text for each in self.pipeline.events if each.type == "tool_result"]


def three_stages(amount):
    return [OWNER, FINANCE, CFO] if amount > 500 else [OWNER, FINANCE] if amount > 100 else []


async def test_each_stage_is_a_request_and_the_tool_learns_who_approved_and_what_they_wrote():
    run = await Payables(three_stages).open()
    first = run.request
    assert (first.audience, first.approval.label, first.expires_at) == (["olga", "ana"], "Budget owner", None)
    assert [str(each.asked) for each in first.approval.chain] == ["olga or ana", "the group finance", "cfo"]
    assert (first.by, first.for_, first.description) == ("erp", "rita", "Pay an invoice.")
    assert (await run.answer("cfo")).verdict == "forbidden"

    receipt = await run.answer("olga", comment="Book it to 4711.")
    assert (receipt.verdict, receipt.request) == ("needs_more", run.request.id)
    assert (run.request.approval.stage, run.request.approval.earlier) == (2, [["olga"]])
    assert (await run.answer("ana", request=first.id)).verdict == "already_decided"
    assert run.request.approval.approved_by == []

    await run.answer("ben")
    assert run.paid == []
    assert (await run.answer("cfo")).verdict == "accepted"
    assert run.paid == [(900, ["olga", "ben", "cfo"], [("olga", "Book it to 4711.")])]
    assert '"olga": "Book it to 4711."' in run.told[0]


async def test_a_person_counts_once_but_may_still_reject():
    run = await Payables(three_stages).open()
    await run.answer("ana")
    assert (await run.answer("ana")).verdict == "forbidden"
    assert (await run.answer("ana", edit={"amount": 5})).verdict == "forbidden"
    assert (await run.answer("ana", "reject")).verdict == "accepted"
    assert (run.paid, run.turn.status) == ([], "done")


async def test_a_stage_that_can_never_be_met_says_so_until_an_operator_adds_someone():
    run = await Payables([OWNER, Approval(people=["olga"])]).open()
    await run.answer("olga")
    assert "An operator must add someone" in run.request.approval.blocked
    assert [each.type for each in run.turn.events].count("blocked") == 1

    run.turn = await run.pipeline.reassign(run.request.id, to="dora", add=True, by="sam")
    assert (run.request.audience, run.request.approval.blocked) == (["olga", "dora"], None)
    assert (await run.answer("dora")).verdict == "accepted"


@pytest.mark.parametrize(("editor", "stage", "earlier"), [("ben", 1, []), ("ana", 2, [["ana"]])])
async def test_an_edit_in_a_later_stage_begins_again_with_a_new_card(editor, stage, earlier):
    run = await Payables(three_stages, card=lambda amount: Card(f"Pay {amount:.0f}")).open()
    await run.answer("olga")
    receipt = await run.answer(editor, edit={"amount": 400})
    approval = run.request.approval
    assert (receipt.request, run.request.title, approval.stages) == (run.request.id, "Pay 400", 2)
    assert (approval.stage, approval.earlier, approval.approved_by, run.paid) == (stage, earlier, [], [])
    row = [each for each in run.turn.events if each.type == "answer_judged"][-1]
    assert (row.stage, row.card.title) == (2, "Pay 900")


async def test_a_policy_can_say_no_to_a_call_and_to_an_edit():
    def policy(amount):
        return Deny("Too much.") if amount > 1000 else FINANCE

    run = await Payables(policy, call("pay", amount=5000), call("pay", amount=900)).open()
    assert run.told[0].startswith("Denied by policy: Too much.")
    receipt = await run.answer("ana", edit={"amount": 2000})
    assert (receipt.verdict, receipt.detail.endswith("Too much."), run.paid) == ("invalid", True, [])


@pytest.mark.parametrize("together", [False, True])
async def test_a_policy_can_add_up_earlier_calls(together):
    seen = []

    def policy(amount, ctx):
        seen.append([(each.args, each.ran) for each in ctx.earlier])
        return FINANCE if amount + sum(each.args["amount"] for each in ctx.earlier) > 100 else None

    calls = [call("pay", amount="lots"), call("pay", amount=80), call("pay", amount=80)]
    run = await Payables(policy, *([calls] if together else calls)).open()
    assert ([each[0] for each in run.paid], run.request.kind) == ([80], "approval")
    assert max(seen, key=len) == [({"amount": 80, "vendor": "ACME"}, True)]


@pytest.mark.parametrize(
    "terms",
    [
        {"people": []},
        {"people": ["ana", "ANA"], "count": 2},
        {"people": ["x"] * 101},
        {"expires_at": datetime(2030, 1, 1)},
        {"expires_after": 0},
        {"group": "finance", "count": 2, "remember_by": []},
    ],
)
def test_wrong_terms_are_refused_where_they_are_written(terms):
    with pytest.raises(ValidationError):
        Approval(**terms)


@pytest.mark.parametrize(
    ("stages", "cause"),
    [
        (Approval(remember_by=["vendr"]), "Did you mean 'vendor'"),
        ([Approval(remember_by=[]), CFO], "one stage"),
        ([CFO] * 11, "at most 10"),
        ([CFO, None], "not an Approval"),
    ],
)
async def test_wrong_stages_stop_the_app_or_open_a_fault(stages, cause):
    with pytest.raises(BideError, match=cause):
        Payables(stages)
    run = await Payables(lambda: stages).open()
    assert (run.request.body["reason"], cause in run.request.body["message"]) == ("policy_failed", True)


@pytest.mark.parametrize(
    "card",
    [
        lambda: 1 / 0,
        lambda: "Pay",
        lambda: Card("Pay", {"Notes": "x" * 20_000}),
        lambda: Card("Pay", links={"Invoice": "javascript:alert(1)"}),
        lambda: Card("Pay", links={"Invoice": "https://erp.example\\@evil.example"}),
        lambda: Card("Pay", {"Deep": {"a": {"b": 1}}}),
    ],
)
async def test_a_card_that_fails_leaves_a_request_that_says_so(card):
    run = await Payables(FINANCE, card=card).open()
    assert (run.request.card, run.request.body["args"]["amount"]) == (None, 900)
    assert run.request.card_problem.startswith("The card could not be made")


def test_a_card_and_a_thread_stay_out_of_the_memo():
    card = Card("Pay Quill", {"Due": date(2027, 1, 31)})
    bench = Bench(AGENT).reply(call("refund", **ARGS))
    bench.end(bench.step(RunTool), ApprovalNeeded(args=ARGS, approval=FINANCE, card=card))
    bench.signal("comment", {"request": bench.request.id, "text": "Quill?", **by("ana")})
    assert bench.request.card.context == {"Due": "2027-01-31"}
    assert "Quill" not in listing(bench.state).model_dump_json()


async def test_a_comment_decides_nothing_and_the_agent_replies_beside_the_conversation():
    run = await Payables([Approval("finance", 2), CFO], explanation="It is overdue.").open()
    await run.answer("ana")
    id, comment = run.request.id, run.pipeline.comment
    assert (await comment(id, "Hm.", by="eve")).receipts[0].verdict == "forbidden"
    for sender in (by("cfo"), by("erp"), by("rita"), OPERATOR):
        assert (await comment(id, "Noted.", **sender)).receipts[0].verdict == "accepted"

    (request,) = (await comment(id, "Why?", ask=True, **by("ben"))).requests
    said = [(each.by, each.text, each.from_agent) for each in request.thread[-2:]]
    assert said == [("ben", "Why?", False), ("clerk", "It is overdue.", True)]
    assert (request.id, request.approval.approved_by, run.model.requests[-1].tools) == (id, ["ana"], [])

    await run.answer("ben")
    await run.answer("cfo")
    assert run.paid[0][2][-1] == ("ben", "Why?")
    assert len(run.model.requests[-1].messages) == 3


async def test_a_question_that_fails_says_so_in_the_thread():
    run = await Payables(FINANCE, explanation=lambda talk: 1 / 0).open()
    (request,) = (await run.pipeline.comment(run.request.id, "Why?", ask=True, **by("ana"))).requests
    assert request.thread[-1].text.startswith("[No reply from the agent.")


def test_an_answer_does_not_wait_for_the_agents_reply():
    bench = asking()
    bench.signal("comment", {"request": bench.request.id, "text": "Why?", "ask": True, **by("ana")})
    act(bench, "ana")
    assert [type(each.step) for each in bench.state.steps.values()] == [RunTool]


def test_a_full_thread_refuses_comments_and_blocks_no_decision():
    bench = asking()
    comment = {"request": bench.request.id, "text": "More.", **by("ana")}
    verdicts = [bench.signal("comment", comment | {"key": f"k{n}"})[0].verdict for n in (*range(101), 0)]
    assert verdicts[-3:] == ["accepted", "invalid", "duplicate"]
    assert act(bench, "ana", comment="To 4711.").verdict == "accepted"
    assert next(iter(bench.steps(RunTool).values())).comments[-1].text == "To 4711."


async def test_a_requesters_message_reaches_the_approver_and_they_can_withdraw():
    run = await Payables(FINANCE).open()
    run.turn = await run.pipeline.turn("Do not pay.")
    assert [(each.by, each.text) for each in run.request.thread] == [("rita", "Do not pay.")]
    assert run.turn.events[0].left_open == [run.request.id]

    assert (await run.answer("ana", "withdraw")).verdict == "forbidden"
    assert (await run.answer("rita", "withdraw")).verdict == "accepted"
    assert (run.paid, run.turn.status, run.told[0].splitlines()[0]) == (
        [],
        "done",
        "Withdrawn by rita. The call did not run.",
    )


async def test_a_deadline_closes_the_request_and_never_approves():
    run = await Payables([OWNER, FINANCE]).open()
    assert (await run.pipeline.advance(400 * DAY)).status == "waiting"
    await run.answer("olga")
    late = run.request.id
    assert (await run.pipeline.advance(DAY - timedelta(seconds=1))).status == "waiting"
    turn = await run.pipeline.advance(1)
    assert [each.outcome for each in turn.events if each.type == "request_closed"] == ["expired"]
    assert (await run.answer("ana", request=late)).verdict == "already_decided"
    assert (run.paid, run.told[0][:8]) == ([], "Expired:")


@pytest.mark.parametrize(
    ("after", "verdict"), [(DAY - timedelta(milliseconds=1), "accepted"), (DAY, "already_decided")]
)
def test_an_answer_counts_only_if_it_was_recorded_before_the_deadline_whatever_the_timer(after, verdict):
    bench = asking(FINANCE)
    bench.state.announces, request = True, bench.request.id
    bench.now += after
    entries = bench.signal("answer", {"request": request, "action": "approve", **by("ana")})
    assert [each.verdict for each in entries if each.type == "answer_judged"] == [verdict]
    assert [each.type for each in notices(bench.state, entries)] == [
        "request.decided" if running(bench) else "request.expired"
    ]


@pytest.mark.parametrize("passes", [True, False])
def test_an_edit_that_came_in_time_is_judged_even_if_the_worker_comes_late(passes):
    bench = asking(FINANCE)
    act(bench, "ana", edit={"amount": 400})
    bench.now += 2 * DAY
    assert act(bench, "ben").verdict == "already_decided"
    bench.end(bench.step(Expire), TimerFired())
    checked = EditChecked(args=ARGS | {"amount": 400}, approval=FINANCE)
    bench.end(bench.step(CheckEdit), checked if passes else Faulted(reason="policy_failed", message="No."))
    assert (bool(running(bench)), bench.state.requests) == (passes, [])


@pytest.mark.parametrize(
    ("again", "verdict"), [({"edit": {"amount": 400}}, "queued"), ({}, "already_decided")]
)
def test_only_a_true_retry_joins_the_queue_after_the_deadline(again, verdict):
    bench = asking(FINANCE)
    act(bench, "ana", edit={"amount": 400}, key="k")
    bench.now += 2 * DAY
    assert act(bench, "ana", key="k", **again).verdict == verdict


@pytest.mark.parametrize("count", [1, 2])
def test_a_withdrawal_after_the_deadline_waits_for_an_edit_that_may_reopen_the_request(count):
    bench = asking(FINANCE)
    act(bench, "ana", edit={"amount": 400})
    bench.now += 2 * DAY
    assert act(bench, "sam", "withdraw", ["operators"]).verdict == "queued"
    terms = FINANCE.model_copy(update={"count": count})
    bench.end(bench.step(CheckEdit), EditChecked(args=ARGS | {"amount": 400}, approval=terms))
    assert (bool(running(bench)), bench.state.requests) == (count == 1, [])


def test_a_late_withdrawal_behind_an_edit_that_is_refused_stops_the_edits_retry_too():
    bench = asking(FINANCE)
    request = bench.request.id
    act(bench, "ana", edit={"amount": 400}, key="k")
    bench.now += 2 * DAY
    assert act(bench, "sam", "withdraw", ["operators"]).verdict == "queued"
    assert act(bench, "ana", edit={"amount": 400}, key="k").verdict == "queued"
    bench.end(bench.step(CheckEdit), Faulted(reason="policy_failed", message="No."))
    assert (bench.state.closed[request].how, bench.state.queued) == ("withdrawn", [])


@pytest.mark.parametrize(("days", "runs"), [(0.5, False), (1, True), (3, True)])
def test_an_editors_vote_stands_only_if_it_surely_beat_the_new_deadline(days, runs):
    bench = asking(FINANCE)
    terms = Approval("finance", expires_at=bench.now + days * DAY)
    bench.now += 0.75 * DAY
    act(bench, "ana", edit={"amount": 400})
    bench.now += DAY
    bench.end(bench.step(CheckEdit), EditChecked(args=ARGS | {"amount": 400}, approval=terms))
    assert bool(running(bench)) == runs


async def test_a_grant_does_not_outlast_a_fixed_deadline():
    terms = Approval("finance", remember_by=[], expires_at=datetime.now(UTC) + DAY)
    run = await Payables(terms, call("pay", amount=5), "Paid.", call("pay", amount=6)).open()
    await run.answer("ana", remember=True)
    await run.pipeline.advance(2 * DAY)
    await run.pipeline.turn("One more.")
    await run.pipeline.advance(1)
    assert (len(run.paid), run.told[-1][:8]) == (1, "Expired:")


def test_a_deadline_that_no_clock_could_show_is_refused():
    with pytest.raises(ValidationError, match="greater than 1970"):
        Approval(expires_at=datetime.fromisoformat("0001-01-01T00:00:00+01:00"))


async def test_a_withdrawal_follows_its_call_to_the_next_stage():
    run = await Payables(three_stages).open()
    first = run.request.id
    await run.answer("olga")
    assert (await run.answer("rita", "withdraw", first, key="k")).verdict == "accepted"
    assert (run.paid, run.turn.status, run.told[0][:9]) == ([], "done", "Withdrawn")
    assert (await run.answer("rita", "withdraw", first, key="k")).verdict == "duplicate"


@pytest.mark.parametrize("edited_again", [False, True])
def test_a_withdrawal_is_not_lost_behind_an_edit(edited_again):
    terms = Approval("finance", count=2, editable=["amount"])
    bench = asking(terms)
    first = bench.request.id

    def check(amount):
        return bench.end(bench.step(CheckEdit), EditChecked(args=ARGS | {"amount": amount}, approval=terms))

    act(bench, "ana", edit={"amount": 400})
    if edited_again:
        check(400)
        act(bench, "ben", edit={"amount": 300})
    assert act(bench, "sam", "withdraw", ["operators"], request=first).verdict == "queued"
    check(300)
    assert (bench.state.requests, running(bench)) == ([], [])
    assert list(bench.state.closed.values())[-1].outcome == "withdrawn"


async def test_a_message_from_someone_who_has_approved_skips_nothing():
    run = await Payables([OWNER, FINANCE]).open()
    await run.answer("ana")
    run.turn = await run.pipeline.signal("message", {"text": "Any news?", **by("ana")})
    assert [(each.by, each.text) for each in run.request.thread] == [("ana", "Any news?")]


async def test_a_grant_does_not_bring_back_a_call_that_was_withdrawn():
    small, large = call("pay", amount=5), call("pay", amount=900)
    run = await Payables(by_vendor, [small, large], large).open()
    await run.answer("ana", remember=True)
    await run.answer("rita", "withdraw")
    assert ([each[0] for each in run.paid], run.request.body["args"]["amount"]) == ([5], 900)


async def test_the_policy_for_an_edit_counts_the_calls_made_since():
    def policy(amount, ctx):
        total = amount + sum(each.args["amount"] for each in ctx.earlier)
        return Approval("finance", count=2 if total > 1000 else 1, editable=["amount"])

    run = await Payables(policy, [call("pay", amount=150), call("pay", amount=800)]).open()
    await run.answer("ana", request=run.turn.requests[1].id)
    assert (await run.answer("ana", edit={"amount": 1000})).verdict == "needs_more"


def test_a_message_that_the_model_has_not_read_reaches_the_next_approver():
    bench = Bench(AGENT)
    bench.reply(call("refund", **ARGS))
    bench.signal("message", {"text": "Do not pay.", "by": "rita"})
    bench.end(bench.step(RunTool), ApprovalNeeded(args=ARGS, approval=FINANCE))
    assert [(each.by, each.text) for each in bench.request.thread] == [("rita", "Do not pay.")]
    act(bench, "ana", "reject")
    bench.reply(call("refund", **ARGS | {"amount": 1}))
    bench.end(bench.step(RunTool), ApprovalNeeded(args=ARGS | {"amount": 1}, approval=FINANCE))
    assert bench.request.thread == []


def test_a_request_with_no_deadline_sets_no_timer():
    assert asking().state.steps == {}
    assert asking(Approval(expires_at=datetime(2027, 1, 1, tzinfo=UTC))).steps(Expire)


def by_vendor(amount):
    return Approval("finance", remember_by=["vendor"]) if amount < 1000 else Approval("finance")


async def test_a_grant_covers_calls_with_the_same_values_and_terms_until_it_is_taken_back():
    turns = [{"amount": 5}, {"amount": 5}, {"amount": 6, "vendor": "Quill"}, {"amount": 2000}, {"amount": 7}]
    run = await Payables(by_vendor, *(call("pay", **each) for each in turns)).open()
    granted = run.request.id
    assert run.request.approval.remember == 'calls with vendor "ACME"'
    await run.answer("ana", remember=True)
    assert [each[:2] for each in run.paid] == [(5, ["ana"])] * 2
    row = [each for each in run.turn.events if each.type == "answer_judged"][-1]
    assert (row.action, row.by, row.request, row.args_before["amount"]) == ("grant", "ana", granted, 5)

    await run.answer("ben", "reject")
    assert (await run.answer("ben", remember=True)).verdict == "invalid"
    assert (await run.answer("ben", "forget", granted)).verdict == "forbidden"
    assert (await run.answer("ana", "forget", granted)).verdict == "accepted"
    await run.answer("ben", "reject")
    assert (run.request.body["args"]["amount"], len(run.paid)) == (7, 2)


async def test_a_grant_outlasts_a_follow_up_message():
    run = await Payables(by_vendor, call("pay", amount=5), "Paid.", call("pay", amount=6)).open()
    await run.pipeline.turn(answers=[Reply.approve(remember=True, **by("ana"))])
    assert ((await run.pipeline.turn("One more.")).status, len(run.paid)) == ("done", 2)


def test_a_grant_that_is_taken_back_does_not_cover_the_retry_of_a_call_that_never_began():
    terms = Approval("finance", remember_by=[])
    bench = asking(terms)
    granted = bench.request.id
    act(bench, "ana", remember=True)
    bench.returns("Paid.")
    bench.reply(call("refund", **ARGS)).end(bench.step(RunTool), ApprovalNeeded(args=ARGS, approval=terms))
    bench.end(bench.step(RunTool), Faulted(reason="missing_tool", message="Gone."))
    act(bench, "sam", "forget", ["operators"], request=granted)
    bench.answer(action="retry")
    assert (len(bench.steps(RunTool)), running(bench)) == (1, [])
    earlier = bench.state.past_calls["refund"].values()
    assert [(each.approved, each.approved_by) for each in earlier] == [(True, ["ana"]), (False, [])]


async def test_a_later_stages_approver_who_comments_too_late_is_told_so():
    run = await Payables(three_stages).open()
    passed = run.request.id
    await run.answer("olga")
    turns = [await run.pipeline.comment(passed, "Wait.", by=name) for name in ("cfo", "eve")]
    assert [each.receipts[0].verdict for each in turns] == ["already_decided", "forbidden"]


def test_a_grant_ends_with_a_cancelled_run():
    bench = asking(Approval("finance", remember_by=[]))
    granted = bench.request.id
    act(bench, "ana", remember=True)
    bench.signal("cancel", {})
    assert act(bench, "ana", "forget", request=granted).verdict == "already_decided"
