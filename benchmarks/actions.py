"""What a run with one question costs in Temporal's actions, and which ones."""

import asyncio
from typing import TYPE_CHECKING

from benchmarks import histories, script
from benchmarks.contenders import BIDE, WITH_AN_INBOX, WITH_RECORDS, Bide, by_hand, floors
from benchmarks.results import Figure, Table
from benchmarks.rig import Rig

if TYPE_CHECKING:
    from benchmarks.measures import Findings, Plan

_BUDGET = 7


async def actions(rig: Rig, _plan: "Plan") -> "Findings":
    contenders = Bide(rig), by_hand(rig), *floors(rig)
    await asyncio.gather(*(each.start_worker() for each in contenders))
    counts = {}
    for contender in contenders:
        run = await contender.waiting()
        await run.answer(script.FINISH)
        await run.finished()
        counts[contender.name] = await histories.actions(rig.temporal, run.handle.id)
    totals = {name: sum(each.values()) for name, each in counts.items()}
    title, ours = "Actions for a run with one question", [float(totals[BIDE])]
    yield Figure(title=title, unit="actions", bide=ours, against="The budget", baseline=[_BUDGET], target=1)
    for floor in (WITH_AN_INBOX, WITH_RECORDS):
        yield Figure(title=title, unit="actions", bide=ours, against=floor, baseline=[totals[floor]])
    yield Table(title=title, rows={name: {**each, "All": totals[name]} for name, each in counts.items()})
