"""Claude, through the Messages API."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import structlog
from anthropic.types.beta import BetaMessage
from pydantic_core import to_json

from bide.core import limits
from bide.core.outcomes import Faulted, ModelReplied, Summarized
from bide.core.transcript import Transcript, Usage, before_last_reply
from bide.core.values import digest
from bide.models.anthropic import errors, stop_reasons
from bide.models.anthropic.credentials import ApiClient, adapted, client_from_environment, provider_of
from bide.models.anthropic.providers import ANTHROPIC
from bide.models.anthropic.request import ModelRequest, model_request, summary_request
from bide.models.anthropic.streaming import StreamedReply
from bide.models.asking import Verdict, Wanted, ask_until_usable
from bide.models.attachments import Attachments
from bide.models.base import OnText, RetryLater
from bide.models.errors import is_about_a_grammar
from bide.models.service import Connection
from bide.storage.store import Store

_ENVELOPE_BYTES = 1_000
"""Room for what the SDK adds to a body."""

log = structlog.get_logger()

_Judge = Callable[[BetaMessage], Verdict[Wanted]]


class Claude:
    """The `Model` that calls Claude through the Messages API.

    Without a client, it makes one from the environment at the first call. Without a store, it reads files
    from that of the current folder.
    """

    name: str | None = None

    def __init__(self, client: ApiClient | None = None, store: Store | None = None) -> None:
        self._connection = Connection(client_from_environment, client and adapted(client))
        self.refused_formats: set[str] = set()
        """Digests of each model and output format that the server has refused."""
        self._attachments = Attachments(store or Store.for_folder(Path.cwd()))

    async def reply(self, transcript: Transcript, on_text: OnText) -> ModelReplied | Faulted:
        client = await self._connection.client()
        if isinstance(client, Faulted):
            return client
        messages = await self._attachments.fill(transcript.messages)
        if isinstance(messages, Faulted):
            return messages
        request = model_request(transcript.preamble, messages, transcript.preamble.max_tokens)
        judge = partial(stop_reasons.judge, transcript=transcript)
        return await self._ask_for_reply(client, request, judge, on_text)

    async def summarize(self, transcript: Transcript, count: int) -> Summarized | Faulted:
        client = await self._connection.client()
        if isinstance(client, Faulted):
            return client
        messages = await self._attachments.fill(transcript.messages[:count])
        if isinstance(messages, Faulted):
            return messages
        spent = Usage()
        while True:
            request = summary_request(transcript.preamble, messages[:count], transcript.preamble.max_tokens)
            judge = partial(stop_reasons.judge_summary, count=count)
            outcome: Summarized | Faulted = await _ask(client, request, judge, lambda _text: None, spent)
            if isinstance(outcome, Summarized) or outcome.reason not in ("context_full", "bad_request"):
                return outcome
            # What fitted for a reply may leave no room for a summary. Half of it will.
            count, spent = before_last_reply(messages[: count // 2 + 1]), outcome.usage
            if outcome.reason == "bad_request" or not count:
                return Faulted(reason="no_summary", message=ANTHROPIC.problem_in(outcome), usage=spent)

    async def close(self) -> None:
        await self._connection.close()

    async def _ask_for_reply(
        self, client: ApiClient, request: ModelRequest, judge: _Judge[ModelReplied], on_text: OnText
    ) -> ModelReplied | Faulted:
        """Ask with structured outputs, and without them if the server refuses.

        A gateway, a cloud account's policy or a schema's complexity can each rule them out, in words of its
        own. So the test is whether the same request passes without them.
        """
        plain, key = request.without_output_format(), digest(request.params["model"], request.output_format)
        if not request.output_format or key in self.refused_formats:
            return await _ask(client, plain, judge, on_text, Usage())
        first = await _ask(client, request, judge, on_text, Usage())
        if not (isinstance(first, Faulted) and first.reason in ("bad_request", "forbidden")):
            return first
        second = await _ask(client, plain, judge, on_text, first.usage)
        if isinstance(second, ModelReplied):
            self.refused_formats.add(key)
            log.warning("the server refused structured outputs, so they are left out", problem=first.message)
        return second


async def _ask(
    client: ApiClient, request: ModelRequest, judge: _Judge[Wanted], on_text: OnText, spent: Usage
) -> Wanted | Faulted:
    """Ask for a reply, and once more with simpler schemas if the server cannot compile the tools' own."""
    outcome = await _ask_as_built(client, request, judge, on_text, spent)
    if is_about_a_grammar(outcome):
        return await _ask_as_built(client, request.for_a_grammar(), judge, on_text, outcome.usage)
    return outcome


async def _ask_as_built(
    client: ApiClient, request: ModelRequest, judge: _Judge[Wanted], on_text: OnText, spent: Usage
) -> Wanted | Faulted:
    """Ask for a usable reply to this request. The outcome's usage includes `spent`."""
    provider = provider_of(client)
    request = request.for_provider(provider)
    # The clouds have no one way to say this, and it must lead to compaction.
    if (most := provider.request_bytes) and (size := len(to_json(request.body)) + _ENVELOPE_BYTES) > most:
        problem = limits.too_large(f"The request to {provider.title}", size, most)
        return provider.fault("context_full", problem).model_copy(update={"usage": spent})

    async def attempt(max_tokens: int) -> tuple[Verdict[Wanted], Usage]:
        return await _attempt(client, request.with_max_tokens(max_tokens), judge, on_text)

    return await ask_until_usable(attempt, request.params["max_tokens"], on_text, spent)


async def _attempt(
    client: ApiClient, request: ModelRequest, judge: _Judge[Wanted], on_text: OnText
) -> tuple[Verdict[Wanted], Usage]:
    reply = StreamedReply()
    result: Verdict[Wanted]
    try:
        await reply.read(client, request, on_text)
        result = judge(reply.message) if reply.message else RetryLater("The model's reply was empty.")
    except Exception as error:  # Stream decoders and sign-in libraries raise many kinds.
        result = errors.classify(error, provider_of(client), request.params["model"], client.base_url.host)
    return result, stop_reasons.usage_of(reply.message) if reply.message else Usage()
