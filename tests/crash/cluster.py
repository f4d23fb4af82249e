"""A Temporal server at production's limits, two workers and two web replicas, each restarted if it dies."""

import asyncio
import os
import re
import socket
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

from tests.support.processes import Process
from tests.support.servers import strict_command
from tests.support.waiting import eventually

APP = Path(__file__).with_name("app")
EXEC = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
ROLLOVER_EVENTS = 50
RUNS_A_ROUND = 100
KILLS_A_ROUND = 5
# Temporal takes half of the CPU. These cut its share, and change none of its limits.
LESS_COLLECTING = {"GOGC": "400"}
LARGE_CACHE = "--sqlite-pragma=cache_size=-256000"


class Service:
    """`ready` is the match of what its process says on coming up, or None while it is down."""

    def __init__(self, name, args, greeting, folder, env):
        self.name, self._args, self._greeting, self._folder, self._env = name, args, greeting, folder, env
        self.process = self.ready = None
        self.may_start = asyncio.Event()
        self.may_start.set()
        self.deaths = []
        """The logs of processes that had come up, and then ended without being killed."""

    async def keep_up(self):
        for life in count(1):
            await self.may_start.wait()
            log = self._folder / "logs" / f"{self.name}-{life}"
            self.process = process = Process(self._args, self._folder, self._env, log, fresh=False)
            try:
                while process.returncode is None:
                    self.ready = self.ready or re.search(self._greeting, process.stdout + process.stderr)
                    await asyncio.sleep(0.1)
            finally:
                process.kill()
            if self.ready:
                self.deaths.append(log.name)
            self.ready = None

    async def up(self):
        return await eventually(lambda: self.ready, timeout=180)

    async def kill(self):
        await self.up()
        self.ready = None
        self.process.kill()


class Cluster:
    def __init__(self, folder):
        self.folder, self.store = folder, folder / "store"
        self.kills = Counter()
        self.temporal, self.workers, self.replicas = None, [], []

    @classmethod
    @asynccontextmanager
    async def running(cls, folder, model, archive):
        cluster, keepers = cls(folder), []
        (folder / "logs").mkdir()
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(("TEMPORAL_", "ANTHROPIC_", "OPENAI_", "BIDE_", "OTEL_"))
            or name == "BIDE_TEMPORAL_BINARY"
        }
        env |= model.env | LESS_COLLECTING | {"TEMPORAL_CONFIG_FILE": os.devnull, "no_proxy": "127.0.0.1"}

        def start(name, greeting, *args):
            service = Service(name, args, greeting, folder, env)
            keepers.append(asyncio.create_task(service.keep_up()))
            return service

        try:
            command = [*await strict_command(), LARGE_CACHE]
            with socket.create_server(("127.0.0.1", 0)) as listener:
                port = listener.getsockname()[1]
            cluster.temporal = start("temporal", "Server:", "-c", EXEC, *command, f"--port={port}")
            cluster.address = f"127.0.0.1:{port}"
            await cluster.temporal.up()
            env |= {"BIDE_ARCHIVE": str(int(archive)), "BIDE_STORE": str(cluster.store)}
            env |= {"TEMPORAL_ADDRESS": cluster.address, "BIDE_ROLLOVER_EVENTS": str(ROLLOVER_EVENTS)}
            for side in "ab":
                cluster.workers.append(start(f"worker-{side}", "worker started", "-m", "bide", "worker", APP))
                cluster.replicas.append(
                    start(f"web-{side}", r"(http://127\.0\.0\.1:\d+)\D", "-m", "bide", "serve", "--port", 0)
                )
            for service in cluster.services:
                await service.up()
            yield cluster
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.gather(*keepers, return_exceptions=True)

    @property
    def services(self):
        return [self.temporal, *self.workers, *self.replicas]

    async def url(self, dice):
        """As a load balancer would choose."""
        while not (urls := [replica.ready[1] for replica in self.replicas if replica.ready]):
            await asyncio.sleep(0.5)
        return dice.choice(urls)

    async def wreck(self, dice, progress, prepare_outage):
        """Kill every process once a round, spreading the kills over the runs as they start.

        In every other round both workers die together. `prepare_outage` gives what to do while they are down.
        """
        rounds = -(-progress.runs // RUNS_A_ROUND)
        # The two kills of an outage share a mark. Spare marks would leave the last runs in peace.
        moments = rounds * KILLS_A_ROUND - len(range(0, rounds, 2))
        marks = iter(sorted(dice.randrange(progress.runs) for _ in range(moments)))

        async def next_mark():
            mark = next(marks)
            while progress.started <= mark < progress.runs:
                await asyncio.sleep(0.1)
            await asyncio.sleep(dice.uniform(0, 0.5))
            return mark

        for number in range(rounds):
            if await next_mark() >= progress.runs:  # The trial was cut short.
                return
            trapping = self._trap_worker(lambda: progress.finished == progress.runs)
            if number % 2:
                dead = [await trapping or self.workers[0]]
                await self._kill(*dead)
            else:
                _, meanwhile = await asyncio.gather(trapping, prepare_outage())
                await self._outage(meanwhile)
                dead = self.workers
            spared = [each for each in self.services if each not in dead]
            for service in dice.sample(spared, k=len(spared)):
                await next_mark()
                await self._kill(service)

    async def _outage(self, meanwhile):
        for service in self.services:
            await service.up()
        for worker in self.workers:
            worker.may_start.clear()
            await self._kill(worker)
        await meanwhile()
        for worker in self.workers:
            worker.may_start.set()

    async def _trap_worker(self, too_late):
        """The worker that makes the next approved payment, held between that effect and its report."""
        (trap := self.folder / "trap").touch()
        while trap.exists():
            if too_late():
                trap.unlink()
                return None
            await asyncio.sleep(0.05)
        (trapped,) = self.folder.glob("trapped.*")
        trapped.unlink()
        return next((each for each in self.workers if f".{each.process.pid}" == trapped.suffix), None)

    async def _kill(self, service):
        await service.kill()
        self.kills[service.name.partition("-")[0]] += 1
