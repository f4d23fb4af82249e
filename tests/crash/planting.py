"""Faults to plant in a real run's evidence. Each raises `StopIteration` if the run does not suit it."""

import json
from datetime import datetime, timedelta

from tests.crash.evidence import Past, closed_executions, errand_of, opened_at
from tests.crash.plans import DENIED, EDITED_LATE, OTHER, PASSWORD, THRIFTY


def _accepted(evidence, field):
    return next(
        each
        for each in evidence.sendings
        if each["receipt"] and each["receipt"]["verdict"] == "accepted" and field in each["body"]
    )


def _approved_payment(evidence):
    faulted = {errand_of(request["body"]) for request in evidence.requests if request["kind"] == "fault"}
    paid = (row for row in evidence.ledger if row["effect"] == "pay" and row["value"] > 100)
    return next(row for row in paid if row["errand"] not in faulted)


def _payloads(evidence, attributes, holding):
    for events in evidence.histories:
        for event in events:
            for payload in getattr(event, f"{attributes}_event_attributes").input.payloads:
                if holding.encode() in payload.data:
                    yield payload


def _erase_signals(evidence, holding):
    for payload in _payloads(evidence, "workflow_execution_signaled", holding):
        payload.data = b"null"


def _told(evidence, words):
    """The input of a model call that holds a tool's result."""
    steps = _payloads(evidence, "activity_task_scheduled", words)
    return next(payload for payload in steps if b"bide.call_model" in payload.data)


def _approvals(evidence):
    return [each for each in evidence.requests if each["kind"] == "approval"]


def _later_stage(evidence):
    return next(each for each in _approvals(evidence) if each["approval"]["earlier"])


def _counted(evidence, **body):
    """A sending that counted, though its first receipt may have been lost to a kill."""
    return next(
        each
        for each in evidence.sendings
        if isinstance(each["body"], dict)
        and body.items() <= each["body"].items()
        and (each["receipt"] or {}).get("verdict") in ("accepted", "duplicate")
    )


def _request(evidence, sending):
    return next(each for each in evidence.requests if each["id"] == sending["request"])


def _late_vote(evidence):
    return next(
        each
        for each in evidence.sendings
        if evidence.met_an_outage
        and each["by"] == "ben"
        and (each["receipt"] or {}).get("verdict") == "already_decided"
    )


def _take_effect(evidence, tool, arguments, approved_by, at):
    """Make this the errand's only effect."""
    errand = arguments["errand"]
    evidence.ledger = [row for row in evidence.ledger if row["errand"] != errand]
    row = {"errand": errand, "effect": tool, "value": arguments["amount"], "key": "new", "at": at}
    evidence.ledger.append(row | {"approved_by": approved_by, "comments": []})


def _run_anyway(evidence, request, approved_by):
    _take_effect(
        evidence, request["body"]["tool"], request["body"]["args"], approved_by, opened_at(request) + 600
    )


def _never_ask(evidence, request):
    evidence.requests.remove(request)
    evidence.sendings = [each for each in evidence.sendings if each["request"] != request["id"]]
    evidence.replies = [each for each in evidence.replies if each["request"] != request["id"]]
    _erase_signals(evidence, request["id"])


def _let_grant_cover(evidence, request):
    giver = _counted(evidence, remember=True)["by"]
    _never_ask(evidence, request)
    _run_anyway(evidence, request, [giver])


def _reword_results(evidence, old, new):
    _told(evidence, old)
    for payload in _payloads(evidence, "activity_task_scheduled", old):
        payload.data = payload.data.replace(old.encode(), new.encode())


def accepted_answer_is_in_no_history(evidence):
    _erase_signals(evidence, _accepted(evidence, "value")["key"])


def run_goes_on_with_another_value(evidence):
    _reword_results(evidence, _accepted(evidence, "value")["key"], "a default")


def winner_is_told_it_lost(evidence):
    _accepted(evidence, "value")["receipt"]["verdict"] = "already_decided"


def outsider_is_told_it_counted(evidence):
    refused = next(each for each in evidence.sendings if each["by"] == "stranger" and each["receipt"])
    refused["receipt"]["verdict"] = "needs_more"


def two_answers_are_accepted(evidence):
    winner = _accepted(evidence, "value")
    evidence.sendings.append(winner | {"key": "another", "body": {"action": "skip"}})


def model_is_given_two_results(evidence):
    payload = _told(evidence, "Took effect.")
    step = json.loads(payload.data)
    step["new"] += json.loads(json.dumps(step["new"]).replace("Took effect.", "Declined."))
    payload.data = json.dumps(step).encode()


def payment_lacks_its_second_approver(evidence):
    paid = next(row for row in evidence.ledger if len(row["approved_by"]) > 1)
    _erase_signals(evidence, f'"by":"{paid["approved_by"][-1]}"')


def payment_differs_from_its_approval(evidence):
    _approved_payment(evidence)["value"] += 1


def payment_precedes_its_approval(evidence):
    _approved_payment(evidence)["at"] -= 3600


def repeat_of_an_edited_payment_runs_unasked(evidence):
    """As if only the policy were asked, which lets the edited amount through."""
    errand, (at, arguments) = next(iter(Past(evidence.histories).repeats.items()))
    for request in [each for each in evidence.requests if opened_at(each) >= at]:
        _never_ask(evidence, request)
    evidence.ledger = [row for row in evidence.ledger if row["at"] < at]
    effect = {"effect": "pay", "value": arguments["amount"], "key": "new", "at": at + 1}
    evidence.ledger.append(
        {"run": evidence.run, "errand": errand, "approved_by": [], "comments": [], **effect}
    )


def resent_edit_is_told_of_the_closed_request(evidence):
    resent = next(
        each
        for each in evidence.sendings
        if each["receipt"]
        and each["receipt"]["verdict"] == "duplicate"
        and each["request"] != each["receipt"]["request"] in each["knew"]
    )
    resent["receipt"]["request"] = resent["request"]


def payment_is_repeated(evidence):
    evidence.ledger.append(_approved_payment(evidence))


def refund_is_repeated_under_a_new_key(evidence):
    evidence.ledger.append(next(row for row in evidence.ledger if row["effect"] == "refund") | {"key": "new"})


def payment_is_reported_but_not_made(evidence):
    evidence.ledger.remove(_approved_payment(evidence))


def inbox_hides_a_request(evidence):
    evidence.inbox.remove(next(iter(evidence.inbox)))


def inbox_shows_a_decided_request(evidence):
    evidence.inbox.append(_accepted(evidence, "value")["request"])


def run_hangs(evidence):
    ended = "workflow_execution_completed_event_attributes"
    evidence.histories = [
        [each for each in events if not each.HasField(ended)] for events in evidence.histories
    ]
    evidence.inbox = []


def call_runs_after_its_first_stage(evidence):
    request = _later_stage(evidence)
    _run_anyway(evidence, request, request["approval"]["earlier"][0])


def one_person_passes_two_stages(evidence):
    """Ana, who is in both audiences, gives every vote. The late one is moved to before its deadline."""
    request = _request(evidence, _late_vote(evidence))
    for payload in _payloads(evidence, "workflow_execution_signaled", '"approve"'):
        payload.data = json.dumps(json.loads(payload.data) | {"by": "ana", "groups": ["finance"]}).encode()
    for event in (each for events in evidence.histories for each in events):
        if request["id"] in str(event.workflow_execution_signaled_event_attributes):
            event.event_time.FromDatetime(datetime.fromisoformat(request["opened_at"]))
    evidence.ledger = []
    _run_anyway(evidence, request, ["ana"])


def late_vote_counts_for_the_next_stage(evidence):
    _later_stage(evidence)["approval"]["approved_by"].append("ana")


def _reopened_late(evidence):
    edited = next(each for each in _approvals(evidence) if each["body"]["args"]["amount"] == EDITED_LATE)
    same = (each for each in _approvals(evidence) if errand_of(each["body"]) == errand_of(edited["body"]))
    return next(each for each in same if each["body"] != edited["body"])


def edit_keeps_the_votes_of_an_earlier_stage(evidence):
    _reopened_late(evidence)["approval"] |= {"stage": 2, "earlier": [["cfo"]]}


def edit_keeps_the_old_card(evidence):
    _reopened_late(evidence)["card"]["context"]["Amount"] = EDITED_LATE


def _planned(evidence, tool):
    return [call[1] for turn in evidence.plan for call in turn if call[0] == tool]


def denied_payment_is_made(evidence):
    arguments = next(each for each in _planned(evidence, "pay") if each["amount"] == DENIED)
    _take_effect(evidence, "pay", arguments, [], 0)


def policy_forgets_earlier_tips(evidence):
    _take_effect(evidence, "tip", next(reversed(_planned(evidence, "tip"))), [], 0)


def denial_is_kept_from_the_model(evidence):
    _reword_results(evidence, "Denied by policy", "Done")


def comment_is_kept_from_the_model(evidence):
    _reword_results(evidence, _counted(evidence, ask=True)["body"]["text"], "")


def comment_is_kept_from_the_tool(evidence):
    request = _request(evidence, _counted(evidence, ask=True))
    _take_effect(evidence, request["body"]["tool"], request["body"]["args"], [], opened_at(request))


def agent_replies_in_words_of_its_own(evidence):
    next(iter(evidence.replies))["text"] = "Approve it."


def agent_replies_unasked(evidence):
    next(iter(evidence.replies))
    _erase_signals(evidence, '"ask":true')


def withdrawn_call_runs(evidence):
    _run_anyway(evidence, _request(evidence, _counted(evidence, action="withdraw")), [])


def approver_withdraws(evidence):
    withdrawal = _counted(evidence, action="withdraw")
    for payload in _payloads(evidence, "workflow_execution_signaled", withdrawal["key"]):
        payload.data = json.dumps(json.loads(payload.data) | {"by": "ana", "groups": ["finance"]}).encode()
    withdrawal["by"] = "ana"


def deputy_is_in_no_history(evidence):
    _counted(evidence, add=True)
    _erase_signals(evidence, '"add":true')


def late_answer_is_told_it_counted(evidence):
    _late_vote(evidence)["receipt"]["verdict"] = "accepted"


def worker_acts_on_a_late_answer(evidence):
    _run_anyway(evidence, _request(evidence, _late_vote(evidence)), ["cfo", "ben"])


def deadline_counts_from_the_workers_return(evidence):
    request = _request(evidence, _late_vote(evidence))
    for name in ("opened_at", "expires_at"):
        request[name] = (datetime.fromisoformat(request[name]) + timedelta(seconds=5)).isoformat()


def expiry_is_kept_from_the_model(evidence):
    _reword_results(evidence, "Expired", "Done")


def _other_vendor(evidence):
    return next(each for each in _approvals(evidence) if each["body"]["args"].get("vendor") == OTHER)


def grant_covers_another_vendor(evidence):
    _let_grant_cover(evidence, _other_vendor(evidence))


def grant_is_used_after_it_was_taken_back(evidence):
    _other_vendor(evidence)
    _let_grant_cover(evidence, _approvals(evidence)[-1])


def standing_grant_is_ignored(evidence):
    _other_vendor(evidence)
    _erase_signals(evidence, '"forget"')


def prose_passes_for_the_output(evidence):
    _require(not evidence.decision and not evidence.messages)
    ends = (events[-1].workflow_execution_completed_event_attributes for events in evidence.histories)
    payload = next(payload for end in ends for payload in end.result.payloads)
    payload.data = json.dumps({"status": "done", "output": "Done."}).encode()


def _require(condition):
    if not condition:
        raise StopIteration


def _budget_faults(evidence):
    faults = [each for each in evidence.requests if each["body"].get("reason") == "budget"]
    _require(faults)
    return faults


def run_spends_on_unasked(evidence):
    for request in _budget_faults(evidence):
        _never_ask(evidence, request)


def agent_with_no_budget_asks_for_more(evidence):
    _require(evidence.agent == THRIFTY and _budget_faults(evidence))
    evidence.agent = "clerk"


def model_hears_of_a_dropped_line(evidence):
    _require(any(each.get("drops") for each in _planned(evidence, "refund")))
    _reword_results(evidence, "Took effect.", "ConnectionError: The line dropped.")


def tool_gets_a_dead_workers_deps(evidence):
    next(iter(evidence.ledger))["opened_by"] += 1


def deps_are_recorded_with_a_call(evidence):
    payload = next(_payloads(evidence, "activity_task_scheduled", "bide.run_tool"))
    payload.data = json.dumps(json.loads(payload.data) | {"deps": {"password": PASSWORD}}).encode()


def model_goes_on_without_the_file(evidence):
    ends = (
        event.activity_task_completed_event_attributes for events in evidence.histories for event in events
    )
    replies = [payload for end in ends for payload in end.result.payloads if b"I read: " in payload.data]
    last = next(reversed(replies))
    last.data = last.data.replace(b"I read: ", b"I guess: ")


def download_is_cut_short(evidence):
    _require(evidence.file)
    evidence.download = evidence.download[:-1]


def backend_is_told_the_opposite(evidence):
    _require(evidence.decision)
    evidence.decision["approved"] ^= True


def backend_is_told_another_amount(evidence):
    _require(evidence.decision)
    evidence.decision["args"]["amount"] += 1


def receipts_of_a_batch_are_reversed(evidence):
    batch = [each for each in evidence.sendings if "place" in each and each["receipt"]]
    _require(batch)
    for sending, receipt in zip(batch, [each["receipt"] for each in reversed(batch)], strict=True):
        sending["receipt"] = receipt


def _last_heard(evidence):
    _require(evidence.heard)
    return max(evidence.heard, key=len)


def last_message_never_reaches_the_model(evidence):
    last = _last_heard(evidence)
    evidence.heard = [each for each in evidence.heard if each != last]


def handover_drops_a_message(evidence):
    evidence.heard.append(_last_heard(evidence)[1:])


def resent_message_is_taken_twice(evidence):
    evidence.heard.append([*_last_heard(evidence), evidence.taken[0]])


def messages_change_places(evidence):
    _last_heard(evidence).reverse()


def archive_lacks_an_execution(evidence):
    evidence.archive = closed_executions(evidence.histories)
    del evidence.archive[next(iter(evidence.archive))]


def archive_lacks_an_executions_end(evidence):
    evidence.archive = closed_executions(evidence.histories)
    first = next(iter(evidence.archive))
    evidence.archive[first] = evidence.archive[first][:-1]


CAUGHT_AS = {
    accepted_answer_is_in_no_history: "answer lost",
    run_goes_on_with_another_value: "answer lost",
    winner_is_told_it_lost: "receipt contradicted",
    outsider_is_told_it_counted: "receipt contradicted",
    resent_edit_is_told_of_the_closed_request: "receipt outdated",
    two_answers_are_accepted: "decided twice",
    model_is_given_two_results: "decided twice",
    payment_lacks_its_second_approver: "effect unapproved",
    payment_differs_from_its_approval: "effect unapproved",
    payment_precedes_its_approval: "effect unapproved",
    repeat_of_an_edited_payment_runs_unasked: "effect unapproved",
    payment_is_repeated: "effect repeated",
    refund_is_repeated_under_a_new_key: "effect repeated",
    payment_is_reported_but_not_made: "effect missing",
    inbox_hides_a_request: "run stranded",
    inbox_shows_a_decided_request: "run stranded",
    run_hangs: "run stranded",
    call_runs_after_its_first_stage: "effect unapproved",
    one_person_passes_two_stages: "effect unapproved",
    late_vote_counts_for_the_next_stage: "request misshown",
    edit_keeps_the_votes_of_an_earlier_stage: "request misshown",
    edit_keeps_the_old_card: "request misshown",
    denied_payment_is_made: "effect unapproved",
    policy_forgets_earlier_tips: "effect unapproved",
    denial_is_kept_from_the_model: "policy ignored",
    comment_is_kept_from_the_model: "comment lost",
    comment_is_kept_from_the_tool: "comment lost",
    agent_replies_in_words_of_its_own: "reply invented",
    agent_replies_unasked: "reply invented",
    withdrawn_call_runs: "effect unapproved",
    approver_withdraws: "receipt contradicted",
    deputy_is_in_no_history: "receipt contradicted",
    late_answer_is_told_it_counted: "receipt contradicted",
    worker_acts_on_a_late_answer: "effect unapproved",
    deadline_counts_from_the_workers_return: "request misshown",
    expiry_is_kept_from_the_model: "answer lost",
    grant_covers_another_vendor: "effect unapproved",
    grant_is_used_after_it_was_taken_back: "effect unapproved",
    standing_grant_is_ignored: "policy ignored",
    prose_passes_for_the_output: "output unchecked",
    run_spends_on_unasked: "budget ignored",
    agent_with_no_budget_asks_for_more: "budget ignored",
    model_hears_of_a_dropped_line: "retry mishandled",
    tool_gets_a_dead_workers_deps: "deps leaked",
    deps_are_recorded_with_a_call: "deps leaked",
    model_goes_on_without_the_file: "file lost",
    download_is_cut_short: "file lost",
    backend_is_told_the_opposite: "decision misreported",
    backend_is_told_another_amount: "decision misreported",
    receipts_of_a_batch_are_reversed: "batch reordered",
    last_message_never_reaches_the_model: "message mishandled",
    handover_drops_a_message: "message mishandled",
    resent_message_is_taken_twice: "message mishandled",
    messages_change_places: "message mishandled",
    archive_lacks_an_execution: "archive incomplete",
    archive_lacks_an_executions_end: "archive incomplete",
}
