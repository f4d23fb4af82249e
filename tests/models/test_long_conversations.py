"""What a model call does for each earlier message."""

from operator import is_

from bide.models.anthropic.request import model_request
from bide.models.attachments import Attachments
from bide.storage.store import Store
from tests.support.talk import ask, begin


async def test_a_message_that_needs_no_change_is_not_copied(tmp_path):
    transcript = begin("Pay.")
    transcript.append_reply([{"type": "tool_use", "id": "a", "name": "pay", "input": {}}])
    transcript.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]})

    filled = await Attachments(Store.for_folder(tmp_path)).fill(transcript.messages)
    sent = model_request(transcript.preamble, filled, 100).params["messages"]

    assert list(map(is_, sent, transcript.messages)) == [True] * 3


async def test_claudes_own_api_is_sent_a_conversation_without_the_sdks_encoder(standin, claude, monkeypatch):
    monkeypatch.delattr("anthropic._base_client.openapi_dumps")
    standin.script("Done.")

    await ask(claude, transcript := begin("Pay 5 €."))

    assert standin.requests[0]["messages"] == transcript.messages
