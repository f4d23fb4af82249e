"""One order, a count and a bound on the work, in lists of requests and of runs."""

from datetime import UTC, datetime, timedelta

import pytest

from bide import Agent, Approval, BideError, Fleet, tool
from bide.client import inbox, oldest_first, scanning, search
from bide.client.backend import backend_of
from bide.client.filters import InboxQuery
from bide.core.payloads import AskQuestion
from bide.core.views import listing
from bide.history.execution import Execution
from bide.testing import ScriptedModel, call
from tests.client.test_answering import waiting_run
from tests.support.bench import ASK_NAME
from tests.support.waiting import eventually

CLERK = Agent("clerk", tools=["AskUser"])


async def indexed(lab, count, clause="BideStatus = 'waiting'"):
    async def there():
        return await backend_of(lab.client).search.visibility.count(clause) == count

    await eventually(there)


async def pages(list_, **filters):
    found = [await list_(**filters)]
    while found[-1].next:
        found.append(await list_(**filters, cursor=found[-1].next))
    return found


def titles(found):
    return ["".join(request.title[0] for request in page) for page in found]


async def approvals(lab, names):
    """Each has a card. The first has a second stage."""
    stages = [Approval("ops"), Approval("ops")]
    return [
        await lab.client.request_approval(
            name, stages[: 1 + (name == names[0])], context={"Parity": ["Even", "Odd"][number % 2]}
        )
        for number, name in enumerate(names)
    ]


async def test_pages_keep_one_order_and_count_all_matches_while_requests_close(lab):
    client = lab.client
    async with lab.worker(CLERK):
        runs = await approvals(lab, "ABCDE")
        await client.answer((await lab.asked(runs[0])).id, action="approve", by="ana", groups="ops")
        await indexed(lab, 1, f"BideTags = '{listing.decider_tag('ANA')}'")
        await indexed(lab, 5)

    found = await pages(client.inbox, limit=2)
    assert titles(found) == ["BC", "DE", "A"]
    assert {(page.total, page.note) for page in found} == {(5, None)}
    assert titles(await pages(client.inbox, limit=2, order="newest")) == ["AE", "DC", "B"]
    odd = await pages(client.inbox, limit=1, search="ODD parity")
    assert titles(odd) == ["B", "D"]
    assert odd[0].total == 2
    called = await lab.bide("inbox", "--search", "odd", "--order", "Newest", "--limit", "1", "--json")
    assert [each["title"] for each in called.json()] == ["D"] and "1 of 2" in called.stderr

    # With no worker, visibility never hears of these.
    for request in [*found[0], found[1][0]]:
        await client.answer(request.id, action="reject", by="bo", groups="ops")
    assert titles([await client.inbox(limit=2, cursor=found[0].next)]) == ["EA"]
    left = await pages(client.inbox, limit=1)
    assert titles(left) == ["E", "A"]
    assert left[0].total == 2
    with pytest.raises(BideError, match="cursor"):
        await client.runs(cursor=found[0].next)


async def test_a_stage_that_passed_with_no_worker_is_listed_and_too_many_to_sort_bound_the_work(
    lab, monkeypatch
):
    async with lab.worker(CLERK):
        runs = await approvals(lab, "ZYXWV")
        await indexed(lab, 5)

    await lab.client.answer((await lab.asked(runs[0])).id, action="approve", by="ana", groups="ops")
    assert titles(found := await pages(lab.client.inbox, limit=2)) == ["ZY", "XW", "V"]
    assert found[0][0].approval.stage == 2
    assert titles(await pages(lab.client.inbox, limit=2, order="newest")) == ["VW", "XY", "Z"]

    monkeypatch.setattr(inbox, "MOST_SORTED", 3)

    found = await pages(lab.client.inbox, limit=2)
    assert titles(found) == ["VW", "XY", "Z"]
    assert all(page.total == 5 and "newest runs come first" in page.note for page in found)
    sparse = await lab.client.inbox(limit=2, search="z")
    assert titles([sparse]) == ["Z"]
    assert (sparse.total, sparse.next, sparse.note) == (1, None, None)

    monkeypatch.setattr(scanning, "FEWEST_MISSES", 2)
    monkeypatch.setattr(scanning, "SECONDS_FOR_ANY", 0)
    found = await pages(lab.client.inbox, limit=2, search="z")
    assert titles(found) == ["", "Z"]
    assert found[0].total is None and "2 runs were searched" in found[0].note


@pytest.mark.parametrize(
    ("most_sorted", "order", "total"),
    [(4, "AB", 3), (3, "CB", None), (2, "CB", 3)],
    ids=["few", "too many with an unbegun run", "too many"],
)
async def test_a_first_page_takes_one_count_and_one_that_would_mislead_is_not_shown(
    lab, monkeypatch, most_sorted, order, total
):
    async with lab.worker(CLERK):
        await approvals(lab, "ABC")
        await indexed(lab, 3)
    await lab.client.start("clerk", "Go.")
    await indexed(lab, 1, "BideStatus IS NULL")
    visibility, counted = backend_of(lab.client).search.visibility, []
    count = visibility.count
    monkeypatch.setattr(visibility, "count", lambda *clauses: counted.append(clauses) or count(*clauses))
    monkeypatch.setattr(inbox, "MOST_SORTED", most_sorted)

    page = await lab.client.inbox(limit=2, groups=["ops"])

    assert (titles([page]), page.total, len(counted)) == ([order], total, 1)


async def test_a_whole_inbox_comes_in_parts_in_the_same_order_and_the_first_reads_only_the_oldest(
    lab, monkeypatch
):
    async with lab.worker(CLERK):
        runs = await approvals(lab, "ABCDE")
        await indexed(lab, 5)
    # With no worker, the memo still puts this one first.
    await lab.client.answer((await lab.asked(runs[0])).id, action="approve", by="ana", groups="ops")
    monkeypatch.setattr(oldest_first, "RUNS_IN_A_PART", 2)
    monkeypatch.setattr(oldest_first, "LARGEST_PAGE", 3)
    monkeypatch.setattr(oldest_first, "_MOST_GUESSES", 30)
    monkeypatch.setattr(oldest_first, "_AGES", (timedelta(milliseconds=1), timedelta(hours=1)))
    searching, listed = backend_of(lab.client).search, []
    hits = searching.visibility.hits

    async def noted(*clauses, **options):
        async for hit in hits(*clauses, **options):
            listed.append(hit.id)
            yield hit

    monkeypatch.setattr(searching.visibility, "hits", noted)

    parts = searching.requests_in_parts(InboxQuery())
    first = await anext(parts)
    assert titles([first]) == ["B"] and runs[-1].id not in listed
    found = [*first, *[request async for part in parts for request in part]]
    assert titles([found]) == ["BCDEA"]
    assert found == await lab.client.inbox()


async def test_a_whole_inbox_has_a_run_once_that_rolled_over_after_it_was_listed(lab, monkeypatch):
    monkeypatch.setattr("bide.workflows.rollover._SIGNALS", 1)
    searching = backend_of(lab.client).search
    async with lab.worker(CLERK):
        (run,) = await approvals(lab, "A")
        await indexed(lab, 1)
        handle = lab.temporal.get_workflow_handle(run.id)
        listed = [await handle.describe()]
        await handle.signal("noise")
        await indexed(lab, 1, "ExecutionStatus = 'ContinuedAsNew'")

    async def hits(*_, **__):
        for hit in listed:
            yield hit

    monkeypatch.setattr(searching.visibility, "hits", hits)
    for _ in ("only the old execution is listed", "both are"):
        assert titles([await lab.client.inbox()]) == ["A"]
        assert titles([part async for part in searching.requests_in_parts(InboxQuery()) if part]) == ["A"]
        listed.append(await handle.describe())


async def test_a_runs_requests_share_a_page_although_they_opened_apart(lab):
    @tool(approval=lambda: [Approval("ops"), Approval("ops")])
    def pay() -> str:
        """Pay."""

    model = ScriptedModel([call("pay"), call("AskUser", question="Which?")])
    async with lab.worker(Agent("clerk", tools=[pay, "AskUser"]), model=model):
        run = await lab.client.start("clerk", "Go.")

        async def both():
            return (await run.show()).open_requests == 2

        await eventually(both)
        await approvals(lab, "BC")
        [first] = await lab.client.inbox(run=run.id, kind="approval")
        await lab.client.answer(first.id, action="approve", by="ana", groups="ops")
        await indexed(lab, 1, f"BideTags = '{listing.decider_tag('ana')}'")
        await indexed(lab, 3)

    assert titles(await pages(lab.client.inbox, limit=1)) == ["Wp", "B", "C"]
    assert titles(await pages(lab.client.inbox, limit=1, order="newest")) == ["pW", "C", "B"]
    assert titles([await lab.client.inbox()]) == titles([await lab.client.inbox(limit=4)]) == ["WBCp"]


async def test_runs_that_no_worker_has_begun_neither_slow_nor_hide_the_first_page(lab, monkeypatch):
    _, request = await waiting_run(lab, ASK_NAME)
    await backend_of(lab.client).start(AskQuestion.of(agent="mcp", question={"text": "Which?"}))
    for _ in range(12):
        await lab.client.start("clerk", "Go.")
    await indexed(lab, 13, "BideStatus IS NULL")
    await indexed(lab, 1)
    load, loaded = Execution.load, []
    monkeypatch.setattr(Execution, "load", lambda temporal, info: loaded.append(info) or load(temporal, info))

    with monkeypatch.context() as patch:
        patch.setattr(inbox, "MOST_UNBEGUN", 5)
        for name, value in {"FEWEST_MISSES": 2, "SECONDS_FOR_MORE": 0}.items():
            patch.setattr(scanning, name, value)
        page = await lab.client.inbox(limit=3)
        assert page == [request] and page.total is None
        assert len(loaded) <= 4
        assert [each.title for each in await lab.client.inbox(limit=3, cursor=page.next)] == ["Which?"]

    loaded.clear()
    assert [each.title for each in await lab.client.inbox(limit=3)] == [request.title, "Which?"]
    assert loaded == []


async def test_filters_ignore_case_and_find_delegates_in_both_formats_but_bulk_actions_do_not(
    lab, monkeypatch
):
    def model(conversation):
        asks = conversation.last_user_text == "Ask."
        return call("AskUser", question="Which?") if asks else call("taxLawyer", task="Ask.")

    lead = Agent("Lead", delegates=[Agent("taxLawyer", description="Knows tax.", tools=["AskUser"])])
    async with lab.worker(lead, model=ScriptedModel(then=model)):
        await lab.client.start("Lead", "Go.", metadata={"ticketId": "aB-7"})
        await indexed(lab, 1)
        monkeypatch.setattr(listing, "_later_tags", lambda state: ())
        for ticket in ("aB-7", "other"):
            await lab.client.start("Lead", "Go.", metadata={"ticketId": ticket})
        await indexed(lab, 3)

    ticket = {"TICKETID": "ab-7"}
    for limit in (None, 10):
        assert len(await lab.client.inbox(agent="TAXLAWYER", kind="Text", limit=limit)) == 3
        assert len(await lab.client.inbox(agent="lead", metadata=ticket, limit=limit)) == 2
        assert len(await lab.client.runs(agent="LEAD", metadata=ticket, limit=limit)) == 2
        assert await lab.client.inbox(agent="tax", limit=limit) == []
    fleet = Fleet(lab.client)
    for filters in ({"agent": "taxLawyer", "kind": "text"}, {"metadata": ticket}):
        assert (await fleet.plan_cancel(**filters)).targets == []
    assert len((await fleet.plan_cancel(agent="Lead", metadata={"ticketId": "aB-7"})).targets) == 2

    monkeypatch.setattr(search, "MOST_OF_FORMAT_1", 1)
    for list_ in (lab.client.inbox, lab.client.runs):
        typed, other = [await list_(metadata=each) for each in ({"ticketId": "aB-7"}, ticket)]
        assert (len(typed), len(other)) == (2, 1) and "earlier release" in other.note
        assert (await list_()).note is None


async def test_a_run_that_finishes_between_two_pages_is_listed_once(lab):
    async def finish(*numbers):
        for number in numbers:
            await lab.temporal.get_workflow_handle(ids[number]).terminate()

    ids = [(await lab.client.start("clerk", "Go.")).id for _ in range(7)]
    await finish(5, 0)
    await indexed(lab, 2, "ExecutionStatus = 'Terminated'")
    await indexed(lab, 5, "ExecutionStatus = 'Running'")
    first = await lab.client.runs(limit=2)
    await finish(6, 2)
    await indexed(lab, 4, "ExecutionStatus = 'Terminated'")

    listed, page = [*first], first
    while page.next:
        listed += (page := await lab.client.runs(limit=2, cursor=page.next))
    assert [ids.index(run.id) for run in listed] == [6, 4, 3, 2, 1, 0, 5]


@pytest.mark.parametrize(
    ("search", "found"),
    [
        *((words, True) for words in ("pay ACME", "straße", "toner 1800", "T-4711", "o'neil?", "12.5", "\t")),
        *((words, False) for words in ("pay globex", "args", "null", "%", "finance", "nei", "3f")),
        ("O:27neil:3f.1", True),
    ],
)
def test_a_search_finds_what_a_person_reads(search, found):
    run = {"id": "o'neil?", "agent": "clerk", "status": "waiting", "open_requests": 1}
    request = {
        "id": "o:27neil:3f.1",
        "run": run["id"],
        "agent": "clerk",
        "kind": "approval",
        "title": "Pay Acme",
        "card": {"title": "Pay Acme", "context": {"Lines": [{"Item": "Toner", "Amount": 1800, "Tax": None}]}},
        "body": {"tool": "pay", "args": {"to": {"street": "Hauptstrasse"}, "rate": 12.5}},
        "metadata": {"ticket": "t-4711"},
        "actions": [],
        "audience": ["finance"],
        "asked": {"groups": ["finance"]},
        "opened_at": (now := datetime.now(UTC)),
    }
    listed = listing.Listing.model_validate({"run": run | {"started_at": now}, "requests": [request]})
    assert bool(InboxQuery.of(search=search).pick(listed)) is found
