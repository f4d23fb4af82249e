from datetime import timedelta

import pytest

from bide.core.approval import Approval
from bide.core.events import WATCH
from bide.core.outcomes import ApprovalNeeded, TimerFired
from bide.core.people import Audience
from bide.core.steps import Remind, RunTool
from bide.core.views.notices import VOTED, notices
from bide.core.views.returned import closes_as_it_ends
from bide.testing import call
from tests.core.test_approvals import asking
from tests.support.bench import ASK_NAME, Bench


def told(bench):
    bench.state.announces = True
    return notices(bench.state, bench.entries)


def answered(**start):
    bench = Bench(**start).reply(ASK_NAME)
    bench.answer("Lima", by="ana")
    return bench.reply("Done.")


def test_a_request_is_told_to_its_audience_and_an_ending_to_the_run_s_owners():
    opened, decided, ended = told(answered(by="sam", metadata={"order": "7"}, **{"for": "ana"}))
    assert (opened.type, opened.to, opened.title) == ("request.opened", Audience(names=["ana"]), "Your name?")
    assert (decided.type, decided.to, decided.by) == ("request.decided", opened.to, "ana")
    assert decided.request_id == opened.request.id
    assert (ended.type, ended.to.names, ended.detail) == ("run.ended", ["sam", "ana"], "Done.")
    assert ended.run.metadata == {"order": "7"}


def test_a_decision_says_who_answered_what():
    detail = told(answered())[1].detail
    assert "ana" in detail and "Lima" in detail


def test_ids_differ_between_notices_and_not_between_replays():
    ids = [notice.id for notice in told(answered())]
    assert len(set(ids)) == 3
    assert ids == [notice.id for notice in told(answered())]


def test_an_app_with_no_targets_costs_no_routine_notices():
    bench = answered()
    assert notices(bench.state, bench.entries) == []


def test_the_archive_needs_only_the_ending_and_not_that_of_a_chat_that_is_kept_open():
    bench = answered()
    bench.state.archives = True
    assert [notice.type for notice in notices(bench.state, bench.entries)] == ["run.ended"]
    bench.state.open_until = bench.entries[-1].at + timedelta(hours=1)
    assert notices(bench.state, bench.entries) == []


def test_reminders_reach_targets_that_were_added_while_the_run_waited():
    bench = asking(Approval("finance", remind_after=60, escalate_to="cfo"))
    bench.end(bench.step(Remind), TimerFired())
    assert [(notice.type, notice.to.groups) for notice in notices(bench.state, bench.entries)] == [
        ("request.escalated", ["finance", "cfo"]),
        ("request.reminder", ["finance", "cfo"]),
    ]


def test_a_notice_stays_small():
    bench = Bench().reply(call("AskUser", question="Well?", context="x" * 9_000))
    bench.answer("Yes")
    opened, _, ended = told(bench.reply("y" * 9_000))
    assert (opened.request.body, len(ended.detail)) == ({}, 4_000)


@pytest.mark.parametrize(("format", "watched", "types"), [(2, True, [VOTED]), (2, False, []), (1, True, [])])
def test_only_a_watched_run_of_format_2_tells_of_a_vote(format, watched, types):
    bench = Bench(format=format).reply(call("pay"))
    bench.end(bench.step(RunTool), ApprovalNeeded(args={}, approval=Approval("finance", count=2)))
    bench.state.announces = True
    if watched:
        bench.signal(WATCH, b"")
    vote = bench.answer(action="approve", by="ana", groups=["finance"])
    assert [notice.type for notice in notices(bench.state, [vote])] == types


@pytest.mark.parametrize("flag", [None, "announces", "archives", "watched"])
def test_a_run_closes_as_it_ends_unless_its_ending_makes_a_notice(flag):
    bench = answered()
    if flag:
        setattr(bench.state, flag, True)
    assert closes_as_it_ends(bench.state) == (flag is None) == (not notices(bench.state, bench.entries))
