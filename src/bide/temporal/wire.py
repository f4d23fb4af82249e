"""Bide's side of Temporal's wire: its fixed names, and payloads as plain JSON.

Payloads are built here and not by the client's data converter, because the default one sorts keys,
which reorders tool schemas and misses the prompt cache. A payload codec still applies.
"""

import json
import re
from binascii import crc32
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.common import RawValue, SearchAttributeKey

from bide.core.errors import shorten
from bide.storage.encryption import Unreadable


class DefaultQueue(str):
    """A task queue's name that nobody chose, unlike the same name passed by a caller."""


WORKFLOW = "BideRun"
NOTICES_WORKFLOW = "BideNotices"
SLACK_WORKFLOW = "BideSlack"
ERASED_WORKFLOW = "BideErased"
"""Holds the id of an erased run. No worker runs it."""
WATCHED_WORKFLOW = "BideWatched"
"""Marks a model call whose text someone is watching. No worker runs it."""
TASK_QUEUE: str = DefaultQueue("bide")
MEMO = "bide"
NULL = b"null"
LATER_FORMAT = b'{"type":"later_format"}'
"""A marker's result that no outcome fits, so that a client of format 1 knows that it cannot read the run."""
_NEVER_RESET = "bide-never-reset"
ENCRYPTED = b"binary/bide-encrypted"

STATUS = SearchAttributeKey.for_keyword("BideStatus")
TAGS = SearchAttributeKey.for_keyword_list("BideTags")
SEARCH_ATTRIBUTES = (STATUS, TAGS)

_EPOCH = datetime.fromtimestamp(0, UTC)
_PLAIN = re.compile(r"[\w .,:/@+=#-]*")


def raw(data: bytes) -> RawValue:
    """Wrap JSON bytes as a payload."""
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=data))


def pack(value: BaseModel) -> RawValue:
    """Serialise a model as a payload, keeping the order of its keys."""
    return raw(value.model_dump_json(exclude_none=True).encode())


def stamp(step: RawValue, execution: str) -> None:
    """Mark a step as scheduled by this execution, which has never been reset.

    A reset copies a pending step into an execution with another id, which voids the stamp.
    """
    step.payload.metadata[_NEVER_RESET] = execution.encode()


def is_stamped(step: RawValue, execution: str) -> bool:
    return step.payload.metadata.get(_NEVER_RESET) == execution.encode()


def data_of(values: Sequence[object]) -> bytes:
    """Return the JSON bytes of a call's one argument. Several give `[]`, which no reader accepts."""
    match values:
        case []:
            return b""
        case [RawValue(payload=payload)]:
            # Where there is no codec. Taken for nonsense, it would fail the run or refuse a good answer.
            if token_in(payload):
                raise Unreadable
            return payload.data
    return b"[]"


def enclose(token: bytes) -> Payload:
    """Wrap ciphertext as a payload, behind a checksum."""
    return Payload(metadata={"encoding": ENCRYPTED}, data=crc32(token).to_bytes(4) + token)


def token_in(payload: Payload) -> bytes | None:
    """Return a payload's ciphertext, or None if it is not encrypted.

    The checksum lets a reader with no key tell ciphertext from what is only labelled so.
    """
    if payload.metadata.get("encoding") != ENCRYPTED:
        return None
    checksum, token = payload.data[:4], payload.data[4:]
    return token if crc32(token).to_bytes(4) == checksum else None


def quoted(text: str) -> str:
    """Quote text of Bide's own for a visibility query. For a user's text, there is `narrow_to`."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def narrow_to(attribute: str, text: str) -> str:
    """Return a clause that matches this value and maybe others, so the caller must check each hit.

    SQL visibility pastes a value into its own query. There PostgreSQL's driver takes `?` for a parameter,
    and a quote or a backslash matches nothing. So only the plain start of the text is sent.
    """
    plain = text[: match.end()] if (match := _PLAIN.match(text)) else ""
    if plain == text:
        return f"{attribute} = '{text}'"
    return f"{attribute} STARTS_WITH '{plain}'" if plain else f"{attribute} IS NOT NULL"


def open_runs_query(task_queue: str) -> str:
    """Return a query for a queue's open runs. It may match other queues too, as `narrow_to` does."""
    queue = narrow_to("TaskQueue", task_queue)
    return f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus = 'Running' AND {queue}"


def moment(nanoseconds: int) -> datetime:
    """Convert Temporal's time to a datetime, cut to the millisecond so that all readers agree."""
    return _EPOCH + timedelta(milliseconds=nanoseconds // 1_000_000)


def failure_text(failure: Failure) -> str:
    """Say why an activity failed, in the same words for a workflow and a client."""
    if failure.HasField("timeout_failure_info") and not failure.HasField("cause"):
        return "its worker stopped responding"
    return (
        failure_text(failure.cause)
        if failure.HasField("timeout_failure_info")
        else shorten(_message(failure), 500)
    )


def _message(failure: Failure) -> str:
    """Read a failure's message, which encryption moves into a payload."""
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(data_of([RawValue(failure.encoded_attributes)]))["message"])
    return failure.message
