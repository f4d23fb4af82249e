"""What the libraries of `bide answer` cost: the bare script with typer and pydantic, reading its signal back.

It has two arguments, one model and no rules. Like `bide answer`, it starts with no garbage collection.
"""

import gc

gc.disable()

import asyncio  # noqa: E402
import os  # noqa: E402

import typer  # noqa: E402
from pydantic import BaseModel  # noqa: E402
from temporalio.client import Client  # noqa: E402


class Answer(BaseModel):
    run: str
    text: str


async def send(answer: Answer) -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    handle = client.get_workflow_handle(answer.run)
    await handle.fetch_history()
    await handle.signal("answer", answer.text)
    async for event in handle.fetch_history_events(wait_new_event=True):
        if event.HasField("workflow_execution_signaled_event_attributes"):
            return


def main(run: str, text: str) -> None:
    asyncio.run(send(Answer(run=run, text=text)))


if __name__ == "__main__":
    gc.freeze()
    typer.run(main)
