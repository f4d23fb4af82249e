"""The floor for a verdict with no worker: `python -m benchmarks.bare_fold REQUEST TEXT`.

It is the bare script, and folds the run as far as its own signal. It has no typer, settings or `Client`, and
never collects garbage.
"""

import gc
import os

gc.disable()
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"

import asyncio  # noqa: E402
import sys  # noqa: E402

from temporalio.client import Client  # noqa: E402

from bide.core.feed import AnswerJudged  # noqa: E402
from bide.core.requests import run_of  # noqa: E402
from bide.history.execution import Execution  # noqa: E402


async def main(request: str, text: str) -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    await client.get_workflow_handle(run_of(request)).signal("answer", {"request": request, "value": text})
    execution = await Execution.newest(client, run_of(request))
    while not any(isinstance(entry, AnswerJudged) for entry in execution.entries):
        await execution.read_on()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    gc.freeze()
