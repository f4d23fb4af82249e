"""The floor for Bide's own promises: the agent with an inbox, and the least of each record that Bide keeps.

It records its definition, prices each call, lists its cost and logs each step. Its client reads each answer
back, as a verdict needs. It still has no fold, rules, metrics or heartbeats.
"""

import asyncio
import logging
from typing import Any

import genai_prices
from temporalio import activity, workflow

from benchmarks import script
from benchmarks.agents import by_hand
from benchmarks.agents.with_an_inbox import ListedAgent

log = logging.getLogger("agent")


@activity.defn
async def define() -> list[Any]:
    log.info("agent resolved")
    return [script.MODEL, script.SYSTEM, by_hand.TOOLS]


@activity.defn
async def call_and_price(messages: list[Any]) -> tuple[list[Any], float]:
    reply = await by_hand.ask_claude(messages)
    usage = genai_prices.Usage(input_tokens=reply.usage.input_tokens, output_tokens=reply.usage.output_tokens)
    price = genai_prices.calc_price(usage, script.MODEL, provider_id="anthropic")
    log.info("model replied")
    return [block.to_dict() for block in reply.content], float(price.total_price)


@workflow.defn(name="Agent", sandboxed=False)
class RecordedAgent(ListedAgent):
    dollars = 0.0

    async def reply(self, messages: list[Any]) -> list[Any]:
        content, dollars = await workflow.execute_activity(
            call_and_price, messages, start_to_close_timeout=by_hand.TIMEOUT
        )
        self.dollars += dollars
        return content

    async def ask(self, question: str) -> str:
        log.info("request opened")
        answer = await super().ask(question)
        log.info("answer taken")
        return answer

    @workflow.run
    async def run(self, prompt: str) -> str:
        await workflow.execute_local_activity(define, start_to_close_timeout=by_hand.TIMEOUT)
        result = await super().run(prompt)
        workflow.upsert_memo({"dollars": self.dollars})
        log.info("run ended")
        return result


if __name__ == "__main__":
    logging.basicConfig()
    log.setLevel(logging.INFO)
    asyncio.run(by_hand.main(RecordedAgent, define, call_and_price))
