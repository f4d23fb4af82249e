"""The process that owns a folder's Temporal server, and stops it when its last user has gone."""

import asyncio
import ctypes
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TextIO

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.client import Client as TemporalClient

from bide.temporal import search_attributes
from bide.temporal.embedded.locks import POLL_SECONDS, ServerHome

HOST = "127.0.0.1"
RETENTION = timedelta(days=36_500)

_START_SECONDS = 60
_NAMESPACE_REFRESH_SECONDS = 0.25
_PR_SET_PDEATHSIG = 1
FLAGS = (
    f"--ip={HOST}",
    "--headless",
    "--log-level=error",
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
    # Or the words of an erased run would stay in the file's free space.
    "--sqlite-pragma=secure_delete=ON",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    # By default a busy shard looks for new tasks only every 50 ms, and this server has one shard.
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",
    '--dynamic-config-value=history.workflowIdReuseMinimalInterval="0s"',
    # As in production. A development server would read the cluster's record for each use of an attribute.
    "--dynamic-config-value=system.forceSearchAttributesCacheRefreshOnRead=false",
    f'--dynamic-config-value=system.namespaceCacheRefreshInterval="{_NAMESPACE_REFRESH_SECONDS}s"',
)


class ServerExited(Exception):
    """The server ended before it was ready. It has said why in the log."""


def supervise(home: ServerHome, binary: Path, claim: int) -> None:
    """Keep the server running until it has no users. `claim` is the descriptor of the database's lock."""
    deserted = threading.Event()
    barrier: list[TextIO] = []

    def watch_users() -> None:
        barrier.append(home.outlast_users())  # Held until this process ends.
        deserted.set()

    threading.Thread(target=watch_users, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    # A server that dies is started again on the same port, where its clients find it by themselves.
    port, may_move = _last_port(home) or _free_port(), True
    while not deserted.is_set():
        try:
            with _server(home, binary, port, claim) as server:
                may_move = False
                while server.poll() is None and not deserted.wait(0.25):
                    pass
        except ServerExited:
            if not may_move:
                sys.exit(1)
            port, may_move = _free_port(), False  # Something may have taken the port since it was chosen.


@contextmanager
def _server(home: ServerHome, binary: Path, port: int, claim: int) -> Iterator[subprocess.Popen[bytes]]:
    with home.stage_address(f"{HOST}:{port}") as staged:
        server = subprocess.Popen(
            # The database is named relative to `cwd`, since Temporal puts its name in a URI unescaped.
            [binary, "server", "start-dev", f"--port={port}", "-f", home.database.name, *FLAGS],
            cwd=home.path,
            pass_fds=[claim, staged.fileno()],
            preexec_fn=_death_signal_setter(),
        )
        try:
            asyncio.run(asyncio.wait_for(_prepare(server, port), _START_SECONDS))
            Path(staged.name).replace(home.address)
            yield server
        finally:
            # Every commit is already on disk, and a polite stop takes seconds.
            server.kill()
            server.wait()


async def _prepare(server: subprocess.Popen[bytes], port: int) -> None:
    while True:
        if server.poll() is not None:
            raise ServerExited
        with suppress(RuntimeError):
            temporal = await TemporalClient.connect(f"{HOST}:{port}")
            break
        await asyncio.sleep(POLL_SECONDS)
    await search_attributes.register(temporal)
    await keep_runs(temporal)


async def keep_runs(temporal: TemporalClient) -> None:
    """Raise the namespace's retention, since by default Temporal forgets a run a day after it closes."""
    service, namespace = temporal.workflow_service, temporal.namespace
    described = await service.describe_namespace(DescribeNamespaceRequest(namespace=namespace), retry=True)
    if described.config.workflow_execution_retention_ttl.ToTimedelta() != RETENTION:
        update = UpdateNamespaceRequest(namespace=namespace)
        update.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
        await service.update_namespace(update, retry=True)
        # A run's retention is fixed when it closes, from a cache that offers no way to ask if it is fresh.
        await asyncio.sleep(2 * _NAMESPACE_REFRESH_SECONDS)


def _last_port(home: ServerHome) -> int | None:
    try:
        return _free_port(int(home.address.read_text().rpartition(":")[2]))
    except (OSError, ValueError, OverflowError):
        return None


def _free_port(wanted: int = 0) -> int:
    with socket.create_server((HOST, wanted)) as listener:
        return int(listener.getsockname()[1])


def _death_signal_setter() -> Callable[[], object] | None:
    """Return what a child calls to be killed when this process dies, which only Linux offers.

    It is looked up before the fork: afterwards, a thread that is gone may hold the loader's lock.
    """
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    supervise(ServerHome(Path(sys.argv[1])), Path(sys.argv[2]), int(sys.argv[3]))
