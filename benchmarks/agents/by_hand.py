"""The least that a durable agent can be: no verdicts, inbox, audit or rollover, and no sandbox to slow it."""

import asyncio
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from anthropic import AsyncAnthropic
from anthropic.types import Message, ToolParam
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks import script

TIMEOUT = timedelta(minutes=1)
TOOLS: list[ToolParam] = [
    {"name": name, "input_schema": {"type": "object", "properties": {argument: {"type": kind}}}}
    for name, argument, kind in [("AskUser", "question", "string"), ("fetch", "left", "integer")]
]

claude = AsyncAnthropic(max_retries=0)
fetch = activity.defn(script.fetch)


async def ask_claude(messages: list[Any]) -> Message:
    async with claude.messages.stream(
        model=script.MODEL, max_tokens=script.MAX_TOKENS, system=script.SYSTEM, tools=TOOLS, messages=messages
    ) as stream:
        return await stream.get_final_message()


@activity.defn
async def call_model(messages: list[Any]) -> list[Any]:
    return [block.to_dict() for block in (await ask_claude(messages)).content]


@workflow.defn(name="Agent", sandboxed=False)
class Agent:
    def __init__(self) -> None:
        self.answers: asyncio.Queue[str] = asyncio.Queue()

    @workflow.signal
    def answer(self, text: str) -> None:
        self.answers.put_nowait(text)

    async def reply(self, messages: list[Any]) -> list[Any]:
        return await workflow.execute_activity(call_model, messages, start_to_close_timeout=TIMEOUT)

    async def ask(self, question: str) -> str:
        return await self.answers.get()

    @workflow.run
    async def run(self, prompt: str) -> str:
        messages: list[Any] = [{"role": "user", "content": prompt}]
        while True:
            reply = await self.reply(messages)
            last = reply[-1]
            if last["type"] == "text":
                return str(last["text"])
            if last["name"] == "AskUser":
                text = await self.ask(last["input"]["question"])
            else:
                left = last["input"]["left"]
                text = await workflow.execute_activity(fetch, left, start_to_close_timeout=TIMEOUT)
            result = {"type": "tool_result", "tool_use_id": last["id"], "content": text}
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]


async def main(agent: type[Agent], *more: Callable[..., Any]) -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    queue = os.environ["BIDE_TASK_QUEUE"]
    async with Worker(client, task_queue=queue, workflows=[agent], activities=[call_model, fetch, *more]):
        print(script.READY, flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(Agent))
