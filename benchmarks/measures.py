"""The measures. Each gets a server of its own, and yields its figures."""

import asyncio
import compileall
import random
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import TypeAlias, TypeVar

import httpx2
import psutil

from benchmarks import histories, script
from benchmarks.actions import actions
from benchmarks.contenders import (
    BARE_BIDE,
    BIDE,
    BY_HAND,
    LANGGRAPH,
    LANGGRAPH_DELTAS,
    PEER,
    WITH_AN_INBOX,
    WITH_RECORDS,
    BareBide,
    Bide,
    BideRun,
    Contender,
    LangGraph,
    Run,
    RunEnded,
    TemporalRun,
    by_hand,
    floors,
    many,
    peer,
)
from benchmarks.growth import chat, flood
from benchmarks.results import Bound, Figure, Table
from benchmarks.rig import ROOT, Rig, cpu_ms, fresh_rig, kill
from benchmarks.watching import followers, streaming
from bide import web_app
from bide.auth.tokens import TokenFile
from bide.client.visibility import OPEN, SAYS_WAITING, Visibility

Findings: TypeAlias = AsyncIterator[Figure | Table]
_Targets: TypeAlias = Mapping[str, tuple[Bound, float]]
_T = TypeVar("_T")

_PAGE = 50
_TURNS_A_ROUND = 10


@dataclass(frozen=True)
class Plan:
    peer_python: str | None = None
    warm_ups: int = 10
    answers: int = 120
    batches: int = 25
    batch: int = 100
    at_once: int = 50
    history_turns: int = 200
    late_turn: int = 1000
    kills: int = 3
    few_waiting: int = 100
    many_waiting: int = 10_000
    many_printed: int = 3000
    quiet_seconds: float = 10
    watched: int = 500
    followers: int = 1500
    rounds: int = 15
    follow_ups: int = 300
    bad_signals: int = 9_000


async def _ready(plan: Plan, *contenders: Contender) -> dict[str, Contender]:
    await asyncio.gather(*(each.start_worker() for each in contenders))
    for each in contenders:
        await many(each.whole_run, plan.warm_ups, at_once=2)
    return {each.name: each for each in contenders}


async def _field(rig: Rig, plan: Plan, *more: Contender) -> dict[str, Contender]:
    peers = [peer(rig, python), LangGraph(rig, python)] if (python := plan.peer_python) else []
    return await _ready(plan, Bide(rig), *more, by_hand(rig), *peers)


async def _interleaved(rounds: int, trials: Mapping[str, Callable[[], Awaitable[_T]]]) -> dict[str, list[_T]]:
    """Each round has one of every trial, in a new order, so that drift and after-effects fall on all."""
    samples: dict[str, list[_T]] = {name: [] for name in trials}
    dice = random.Random(0)
    for _ in range(rounds):
        for name in dice.sample(list(trials), len(trials)):
            samples[name].append(await trials[name]())
    return samples


def _compared(
    title: str,
    unit: str,
    samples: Mapping[str, list[float]],
    targets: _Targets,
) -> list[Figure]:
    figures = []
    for name in (name for name in (BY_HAND, WITH_AN_INBOX, WITH_RECORDS, PEER, LANGGRAPH) if name in samples):
        figure = Figure(title=title, unit=unit, bide=samples[BIDE], against=name, baseline=samples[name])
        if name in targets:
            figure.bound, figure.target = targets[name]
        figures.append(figure)
    if BARE_BIDE in samples:
        bare, baseline = samples[BARE_BIDE], samples[BY_HAND]
        title += ", bare client"
        figures.append(Figure(title=title, unit=unit, bide=bare, against=BY_HAND, baseline=baseline))
    return figures


async def _ms(work: Awaitable[object]) -> float:
    began = perf_counter()
    await work
    return 1000 * (perf_counter() - began)


async def _answer_to_close(run: Run) -> float:
    """One stopwatch for all: from the call that answers until the run's end is stored and reported."""
    closed = asyncio.create_task(run.closed())
    # Lets the long poll reach the server, and the server finish what the question left it to do.
    await asyncio.sleep(0.03)
    elapsed, _ = await asyncio.gather(_ms(closed), run.answer(script.FINISH))
    await run.finished()
    return elapsed


async def latency(rig: Rig, plan: Plan) -> Findings:
    async def answered(contender: Contender) -> float:
        return await _answer_to_close(await contender.waiting())

    field = await _field(rig, plan, BareBide(rig), *floors(rig))
    samples = await _interleaved(
        plan.answers, {name: partial(answered, each) for name, each in field.items()}
    )
    targets: _Targets = {BY_HAND: ("at most", 1.1), PEER: ("under", 1)}
    for figure in _compared("Answer to finished run", "ms", samples, targets):
        yield figure


def _cpu_so_far(contender: Contender) -> dict[str, float]:
    client, worker = cpu_ms(psutil.Process()), cpu_ms(contender.worker)
    return {"Client": client, "Worker": worker, "Temporal or PostgreSQL": contender.server_cpu_ms()}


async def throughput(rig: Rig, plan: Plan) -> Findings:
    field = await _field(rig, plan, BareBide(rig), *floors(rig))

    async def batch(contender: Contender) -> tuple[float, dict[str, float]]:
        before = _cpu_so_far(contender)
        elapsed = await _ms(many(contender.whole_run, plan.batch, plan.at_once))
        spent = {name: (after - before[name]) / plan.batch for name, after in _cpu_so_far(contender).items()}
        return 1000 * plan.batch / elapsed, spent | {"All": sum(spent.values())}

    batches = await _interleaved(plan.batches, {name: partial(batch, each) for name, each in field.items()})
    rates = {name: [rate for rate, _ in each] for name, each in batches.items()}
    title = f"Runs a second, {plan.at_once} at once"
    for figure in _compared(title, "/s", rates, {BY_HAND: ("at least", 0.9), PEER: ("above", 1.05)}):
        yield figure
    yield Table(
        title="CPU for one run, in ms",
        rows={
            name: {process: median(spent[process] for _, spent in each) for process in each[0][1]}
            for name, each in batches.items()
        },
    )


async def history(rig: Rig, plan: Plan) -> Findings:
    field = await _field(rig, plan)
    if plan.peer_python:
        field |= await _ready(plan, LangGraph(rig, plan.peer_python, LANGGRAPH_DELTAS))
    half, whole = plan.history_turns // 2, plan.history_turns
    sizes: dict[str, list[float]] = {}
    footprints = {}
    for name, contender in field.items():
        run = await contender.waiting()
        footprints[f"{name}, waiting"] = await _footprint(rig, run)
        await run.answer(script.FINISH)
        await run.finished()
        footprints[f"{name}, finished"] = await _footprint(rig, run)
        sizes[name] = [size async for size in _rollover(contender, half)]
    first, second = sizes[BIDE]
    title = f"History, {whole} turns"
    yield Figure(title=title, unit="MB", bide=[second], against="The budget", baseline=[2], target=1)
    yield Figure(
        title=title,
        unit="MB",
        bide=[second],
        against=f"Twice {half} turns",
        baseline=[2 * first],
        target=1.05,
    )
    for name in (name for name in (LANGGRAPH, LANGGRAPH_DELTAS) if name in sizes):
        yield Figure(title=title, unit="MB", bide=[second], against=name, baseline=sizes[name][1:])
    columns = f"{half} turns", f"{whole} turns"
    yield Table(
        title="History, in MB",
        rows={
            name: dict.fromkeys(columns, "terminated") | dict(zip(columns, each, strict=False))
            for name, each in sizes.items()
        },
    )
    yield Table(title="A run with one question", rows=footprints)


async def _footprint(rig: Rig, run: Run) -> dict[str, float | str]:
    if isinstance(run, TemporalRun):
        return await histories.footprint(rig.temporal, run.id)
    return {"Bytes": 1e6 * await run.megabytes()}


async def _rollover(contender: Contender, turns: int) -> AsyncIterator[float]:
    """History after `turns`, and after as many again, for as long as Temporal lets the run live."""
    run = await contender.start(script.work(turns))
    for cue in (script.work(turns), script.FINISH):
        try:
            await run.asked()
        except RunEnded:
            return
        yield await run.megabytes()
        await run.answer(cue)
    await run.finished()


async def turns(rig: Rig, plan: Plan) -> Findings:
    await _ready(plan, bide := Bide(rig))
    rounds = min(plan.rounds, plan.late_turn // _TURNS_A_ROUND)
    # The rounds are spread evenly about the late turn.
    long_run = await bide.waiting(plan.late_turn - rounds * _TURNS_A_ROUND // 2)

    async def go_on(run: Run) -> float:
        await rig.take_model_calls()
        await run.answer(script.work(_TURNS_A_ROUND))
        await run.asked()
        return 1000 * median(after - before for before, after in pairwise(await rig.take_model_calls()))

    async def early() -> float:
        return await go_on(await bide.waiting(_TURNS_A_ROUND // 2))

    samples = await _interleaved(rounds, {"late": partial(go_on, long_run), "early": early})
    yield Figure(
        title=f"Time per turn, at turn {plan.late_turn:,}",
        unit="ms",
        bide=samples["late"],
        against="Turn 10",
        baseline=samples["early"],
        target=1.7,
    )


async def resume(rig: Rig, plan: Plan) -> Findings:
    async def after_kill(contender: Contender) -> float:
        run, holder = await contender.waiting(), contender.worker
        await contender.start_worker()
        kill(holder)
        return await _answer_to_close(run) / 1000

    field = await _field(rig, plan)
    samples = await _interleaved(
        plan.kills, {name: partial(after_kill, each) for name, each in field.items()}
    )
    for figure in _compared("Resume after kill -9", "s", samples, {BY_HAND: ("at most", 0.2)}):
        yield figure


async def waiting(rig: Rig, plan: Plan) -> Findings:
    """Memory and the inbox, which share the slow work of starting the runs."""
    await _ready(plan, crowded := Bide(rig))
    idle = crowded.worker.memory_info().rss / 1e6
    runs = await many(lambda: _waiting_id(crowded), min(plan.many_printed, plan.many_waiting), plan.at_once)
    yield await _first_rows(crowded, len(runs), plan)
    runs += await many(lambda: _waiting_id(crowded), plan.many_waiting - len(runs), plan.at_once)
    watched = random.Random(0).sample(runs, min(plan.watched, len(runs)))
    transitions, cpu = await _transitions(rig, watched), cpu_ms(crowded.worker)
    await asyncio.sleep(plan.quiet_seconds)
    cpu = cpu_ms(crowded.worker) - cpu
    moved = await _transitions(rig, watched) - transitions
    yield Figure(
        title=f"Worker memory, {len(runs):,} waiting",
        unit="MB",
        bide=[crowded.worker.memory_info().rss / 1e6],
        against="Idle",
        baseline=[idle],
        target=1.5,
    )
    yield Table(
        title=f"While {len(runs):,} runs wait for {plan.quiet_seconds:g} seconds",
        rows={BIDE: {f"State transitions in {len(watched)} of them": moved, "Worker CPU, ms": cpu}},
    )
    # A server of its own, or the few would be searched for among the many.
    async with fresh_rig() as other:
        await _ready(plan, sparse := Bide(other))
        await many(sparse.waiting, plan.few_waiting, plan.at_once)
        await asyncio.gather(_listed(crowded, len(runs)), _listed(sparse, plan.few_waiting))
        async for figure in _first_pages(crowded, sparse, plan):
            yield figure


async def _waiting_id(contender: Contender) -> str:
    return (await contender.waiting()).id


async def _transitions(rig: Rig, runs: list[str]) -> int:
    """Any task, timer or heartbeat is a transition."""
    found = [await rig.temporal.get_workflow_handle(run).describe() for run in runs]
    return sum(each.raw_info.state_transition_count for each in found)


async def _listed(bide: Bide, count: int) -> None:
    while (await bide.rig.temporal.count_workflows("BideStatus = 'waiting'")).count != count:
        await asyncio.sleep(0.2)


async def _first_rows(crowded: Bide, count: int, plan: Plan) -> Figure:
    """Time `bide inbox` from the start of its process to its first row, against a tenth as many requests."""
    compileall.compile_dir(ROOT / "src", quiet=1)

    async def first_row(rig: Rig) -> float:
        began = perf_counter()
        async with rig.reading(Path(sys.executable).with_name("bide"), "inbox") as output:
            headings, row = await output.readline(), await output.readline()
            if not (headings.startswith(b"REQUEST") and row.startswith(b"run-")):
                raise RuntimeError(f"The inbox begins with {headings + row!r}.")
            return 1000 * (perf_counter() - began)

    async with fresh_rig() as other:
        await _ready(plan, sparse := Bide(other))
        await many(sparse.waiting, few := count // 10, plan.at_once)
        await asyncio.gather(_listed(crowded, count), _listed(sparse, few))
        trials = {"many": partial(first_row, crowded.rig), "few": partial(first_row, other)}
        samples = await _interleaved(plan.rounds, trials)
    return Figure(
        title=f"bide inbox, first row of {count:,}",
        unit="ms",
        bide=samples["many"],
        against=f"Of {few:,}",
        baseline=samples["few"],
        target=1.5,
    )


async def _first_pages(crowded: Bide, sparse: Bide, plan: Plan) -> Findings:
    """Time the page that a person gets, and the list that a program gets, each with its count."""

    async def page(http: httpx2.AsyncClient, count: int) -> float:
        elapsed = await _ms(getting := asyncio.ensure_future(http.get("/ui")))
        html, size = getting.result().text, min(_PAGE, count)
        if html.count("data-request=") != size or f"<title>Inbox ({count:,})" not in html:
            raise RuntimeError(f"The page does not show {size} requests of {count}.")
        return elapsed

    async def listed(bide: Bide, count: int) -> float:
        elapsed = await _ms(getting := asyncio.ensure_future(bide.client.inbox(limit=_PAGE)))
        size = min(_PAGE, count)
        if (len(getting.result()), getting.result().total) != (size, count):
            raise RuntimeError(f"The list does not hold {size} requests of {count}.")
        return elapsed

    async def counted() -> float:
        return await _ms(Visibility(crowded.rig.temporal, crowded.queue).count(OPEN, SAYS_WAITING))

    many, few = plan.many_waiting, plan.few_waiting
    async with _signed_in(crowded) as of_many, _signed_in(sparse) as of_few:
        comparisons = {
            "First inbox page": (partial(page, of_many, many), partial(page, of_few, few)),
            "First list in Python": (partial(listed, crowded, many), partial(listed, sparse, few)),
        }
        for title, (with_many, with_few) in comparisons.items():
            await asyncio.gather(with_many(), with_few())
            samples = await _interleaved(plan.rounds, {"many": with_many, "few": with_few, "count": counted})
            figure = partial(Figure, title=f"{title}, {many:,} waiting", unit="ms", bide=samples["many"])
            yield figure(against=f"{few} waiting", baseline=samples["few"], target=2)
            floor = [sum(each) for each in zip(samples["few"], samples["count"], strict=True)]
            yield figure(against=f"{few} waiting, plus one count of {many:,}", baseline=floor)


def _signed_in(bide: Bide) -> httpx2.AsyncClient:
    """Make a client of the web app, which runs in this process."""
    folder = bide.rig.folder
    return httpx2.AsyncClient(
        transport=httpx2.ASGITransport(web_app(bide.client, folder=folder)),
        base_url="http://127.0.0.1",
        headers={"Authorization": f"Bearer {TokenFile.for_folder(folder).issue('ana', ['finance'])}"},
    )


async def command(rig: Rig, plan: Plan) -> Findings:
    # As installing a wheel would. With PYTHONDONTWRITEBYTECODE, each process would compile Bide anew.
    compileall.compile_dir(ROOT / "src", quiet=1)
    await _ready(plan, bide := Bide(rig), plain := by_hand(rig))

    async def process(contender: Contender, *line: str) -> float:
        run = await contender.waiting()
        elapsed = await _ms(
            rig.run(*line, run.request if isinstance(run, BideRun) else run.id, script.FINISH)
        )
        await run.finished()
        return elapsed

    bare, libraries, fold = "A bare script", "A script with typer and pydantic", "A script with only the fold"
    trials = {
        BIDE: partial(process, bide, str(Path(sys.executable).with_name("bide")), "answer"),
        bare: partial(process, plain, sys.executable, "-m", "benchmarks.bare_signal"),
        libraries: partial(process, plain, sys.executable, "-m", "benchmarks.bare_verdict"),
        fold: partial(process, bide, sys.executable, "-m", "benchmarks.bare_fold"),
    }
    samples = await _interleaved(plan.rounds, trials)
    figure = partial(Figure, title="bide answer, whole process", unit="ms", bide=samples[BIDE])
    yield figure(against=bare, baseline=samples[bare], target=1.3)
    for floor in (libraries, fold):
        yield figure(against=floor, baseline=samples[floor])


MEASURES = {
    each.__name__: each
    for each in (
        latency,
        throughput,
        actions,
        history,
        turns,
        resume,
        waiting,
        command,
        streaming,
        followers,
        chat,
        flood,
    )
}
