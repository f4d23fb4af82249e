"""Real Temporal servers for tests to share. Tests that kill a server start their own."""

import asyncio
import socket
import subprocess
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import uuid4

from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError

from bide.temporal.embedded.binary import temporal_binary
from bide.temporal.embedded.supervisor import FLAGS
from tests.support.waiting import eventually

# What `temporal server start-dev` changes by itself, set back to the server's own defaults.
DEFAULTS = {
    "frontend.namespaceRPS.visibility": "10",
    "frontend.persistenceMaxQPS": "2000",
    "history.persistenceMaxQPS": "9000",
    "history.hostLevelCacheMaxSize": "128000",
    "system.forceSearchAttributesCacheRefreshOnRead": "false",
}
# A new namespace's settings are seen sooner than by default, which changes no limit.
_STRICT = DEFAULTS | {"system.namespaceCacheRefreshInterval": '"0.25s"'}
_PLAIN = ("--ip=127.0.0.1", "--headless", "--log-level=error")
# Nobody reads a test server's metrics.
_FEW_METRICS = {f"metrics.breakdownBy{tag}": "false" for tag in ("TaskQueue", "Partition", "BuildID")}


def quick_server(folder):
    """Run a server with the embedded one's settings, except that it does not wait for the disk."""
    flags = [flag for flag in FLAGS if "pragma" not in flag]
    # A deleted execution goes only once these have passed it, by default in half a minute.
    sweeps = {f"history.{queue}ProcessorUpdateAckInterval": '"0.5s"' for queue in ("transfer", "visibility")}
    # Each test has a task queue of its own, and four partitions of it cost a tenth more.
    partitions = {f"matching.numTaskqueue{side}Partitions": "1" for side in ("Read", "Write")}
    return _server(folder, flags, sweeps | partitions)


def strict_server(folder, overrides=None):
    """Run a server at production's default limits, several of which the embedded server raises."""
    return _server(folder, _PLAIN, _STRICT | (overrides or {}))


async def strict_command():
    """The command of such a server, less its port, for a test that starts and kills it itself."""
    return await _command(_PLAIN, _STRICT)


async def _command(flags, config):
    command = [await temporal_binary(), "server", "start-dev", "-f", "temporal.db", *flags]
    command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF"]
    return command + [f"--dynamic-config-value={key}={text}" for key, text in (config | _FEW_METRICS).items()]


async def new_namespace(address):
    """Give a client of a namespace that has never seen Bide, and keeps runs for a day."""
    temporal = await TemporalClient.connect(address, namespace=f"test-{uuid4().hex}")
    await temporal.workflow_service.register_namespace(
        RegisterNamespaceRequest(
            namespace=temporal.namespace, workflow_execution_retention_period=timedelta(1)
        )
    )

    async def exists():
        try:
            return await temporal.count_workflows()
        except RPCError:
            return None

    await eventually(exists)
    return temporal


@asynccontextmanager
async def _server(folder, flags, config):
    """Run a server with no search attributes of Bide's, and give its address."""
    command = await _command(flags, config)
    log = folder / "server.log"
    # Another process may take a port before the server binds it.
    for _ in range(5):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        with log.open("w") as output:
            server = subprocess.Popen(
                [*command, f"--port={port}"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            if await _came_up(server, log):
                yield f"127.0.0.1:{port}"
                return
        finally:
            server.kill()
            await asyncio.to_thread(server.wait)
    raise AssertionError(log.read_text())


async def _came_up(server, log):
    """Wait for the banner, which a server prints once it is ready, or for its exit."""
    await eventually(lambda: server.poll() is not None or "Server:" in log.read_text())
    return server.poll() is None
