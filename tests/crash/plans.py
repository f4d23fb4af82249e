"""What each run is to do. A plan is the run's prompt: a list of turns, each a list of [tool, arguments]."""

import json
from base64 import b64encode
from itertools import count

PEOPLE = {
    "sam": [],
    "ana": ["finance"],
    "ben": ["finance"],
    "cy": ["finance"],
    "cfo": [],
    "dev": [],
    "eve": [],
    "olga": ["operators"],
    "stranger": [],
}
DEPUTIES = ("dev", "eve")
OUTPUT = "closed"
"""The only value of the clerk's output type."""
AMOUNTS = (50, 500, 500, 5000, 5000, 20_000)
EDITED_LATE = 30_000
"""A payment of this amount passes its first stage, and is edited in its second."""
WITHDRAWN = 700
"""A payment of this amount meets an outsider, a deputy and a question, and is then withdrawn."""
DENIED = 90_000
NEVER_OPENED = ".never"
UNANSWERED = "errand-0"
"""A last question that nobody answers, so that some runs are left for the inbox to show."""
REPEAT = "repeat"
"""A last turn, in which the model repeats the payment just made if an edit took it below the threshold."""
THRESHOLD = 100
USUAL, OTHER = "Acme", "Quill"
"""Vendors. The first order from the usual one gets a grant, which is taken back when the other comes up."""
OUTAGE_PLAN = [[["bid", {"errand": f"errand-{number}", "amount": 5000}] for number in (1, 2)]]
BULK_PLAN = [[["pay", {"errand": f"errand-{number}", "amount": 500}] for number in (1, 2, 3)]]
"""Payments that one person decides in one call."""
AGENTLESS = "approval"
"""The agent of a run that is only an approval, and the one tool in its plan."""
THRIFTY, BUDGET = "thrifty", 40
"""An agent with a budget, in tokens, of two model calls."""
FOLLOW_UP = "Follow-up"
"""It begins each message. A message's first line names it and its run."""
PASSWORD = "open-sesame"
"""It is among the agents' dependencies."""


def agent(number):
    return {10: AGENTLESS, 12: THRIFTY, 16: THRIFTY, 17: THRIFTY}.get(number % 20, "clerk")


def file(number):
    """The text of the file that the run starts with, if it has one."""
    return f"Invoice {number}." if number % 6 == 0 and agent(number) != AGENTLESS else None


def messages(number, dice):
    """The run's follow-up messages. The first is so long, even compressed, that the chat may stay open."""
    if not (length := {4: 4, 18: 7}.get(number % 20)):
        return []
    first, *rest = (f"{FOLLOW_UP} {place} to run-{number}." for place in range(1, length + 1))
    return [f"{first}\n{b64encode(dice.randbytes(6000)).decode()}", *rest]


def plan(number, dice):
    """The run's number picks its theme, so that any 20 runs in a row have every one."""
    errands = (f"errand-{number}" for number in count(1))

    def turn(tools):
        return [call(tool) for tool in dice.choices(tools, k=dice.choice((1, 1, 1, 2)))]

    def call(tool, **given):
        if tool == "junior":
            return [tool, {"task": json.dumps([turn(own)])}]
        return [tool, _arguments(tool, next(errands), dice) | given]

    def orders(*vendors):
        return [call("order", vendor=vendor) for vendor in vendors]

    own = ["AskUser", "AskUserQuestion", "pay", "pay", "pay", "refund", "book", "bid"]
    turns = [turn([*own, "junior"]) for _ in range(dice.choice((1, 1, 1, 2)))]
    payment = call("pay", amount=dice.choice((500, 5000)))
    themes = {
        1: [*turns, [["AskUser", {"question": UNANSWERED}]]],
        **dict.fromkeys((2, 3, 19), (*turns[1:], [payment], REPEAT)),
        5: [orders(USUAL), orders(USUAL, OTHER), orders(USUAL)],
        6: [orders(USUAL), orders(USUAL), orders(USUAL)],
        7: [
            [call("tip"), call("tip"), call("refund", amount=THRESHOLD)],
            *turns[1:],
            [call("tip"), call("pay", amount=DENIED)],
        ],
        8: [*turns[1:], [call("pay", amount=EDITED_LATE)]],
        9: [*turns[1:], [call("pay", amount=WITHDRAWN)]],
        10: [[call(AGENTLESS, amount=dice.choice((500, 5000)))]],
        11: [*turns[1:], [call("refund", amount=AMOUNTS[0], drops=1)]],
        12: [[call("book")]],
        13: BULK_PLAN,
        14: [*turns[1:], [call("refund", drops=dice.choice((1, 2, 6)))]],
        16: [*turns[1:], [call("junior"), call("junior")]],
    }
    return list(themes.get(number % 20, turns))


def is_themed(call, plan):
    """Whether a theme needs this call, so that it must be retried if it is lost."""
    if plan[-1] == REPEAT or plan in (OUTAGE_PLAN, BULK_PLAN) or call.get("tool") in ("order", "tip"):
        return True
    return call.get("args", {}).get("amount") in (THRESHOLD, EDITED_LATE, WITHDRAWN, DENIED)


def _arguments(tool, errand, dice):
    match tool:
        case "AskUser":
            return {"question": errand}
        case "AskUserQuestion":
            options = [{"label": label, "description": label} for label in ("Red", "Blue")]
            question = {"question": errand, "header": "Colour", "options": options, "multiSelect": False}
            return {"questions": [question]}
        case "book":
            return {"errand": errand}
        case "tip":
            return {"errand": errand, "amount": dice.choice((40, 60))}
    return {"errand": errand, "amount": dice.choice(AMOUNTS)}
