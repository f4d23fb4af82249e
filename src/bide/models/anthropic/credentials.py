"""The SDK's client for the provider that `BIDE_PROVIDER` names, from that provider's own settings."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from anthropic import (
    AnthropicError,
    APIRequest,
    AsyncAnthropic,
    AsyncAnthropicBedrock,
    AsyncAnthropicVertex,
    AsyncAPIResponse,
    AsyncCallNext,
)
from pydantic_core import PydanticSerializationError, to_json

from bide.core.codes import Code
from bide.core.errors import needs_extra, shorten
from bide.models.anthropic.providers import ANTHROPIC, BEDROCK, VERTEX, ClaudePlatform
from bide.models.service import NotSetUp
from bide.runtime.settings import Settings

if TYPE_CHECKING:
    from anthropic.resources.beta import AsyncMessages

ApiClient: TypeAlias = AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicVertex

_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def client_from_environment() -> ApiClient:
    """Make the SDK's client for the configured provider. Raises `NotSetUp`.

    This blocks, since a cloud's credentials may come over the network.
    """
    make = {"anthropic": _anthropic, "bedrock": _bedrock, "vertex": _vertex}[Settings().provider]
    client = make()
    messages_of(client)  # Slow to import.
    return client


def adapted(client: ApiClient) -> ApiClient:
    """Copy a client, to call it as Bide does. Temporal does the retrying, where it is durable and is seen."""
    client = client.with_options(max_retries=0)
    # The clouds' clients take the model's id out of the body, so they must encode it themselves.
    return client.with_middleware(_encode_body) if provider_of(client) is ANTHROPIC else client


async def _encode_body(request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
    """Encode the body in the SDK's place. Its own encoder would take half the time of a late turn."""
    with suppress(PydanticSerializationError):  # The SDK then says what is wrong with the body.
        if request.json is not None:
            request.options.content, request.options.json_data = to_json(request.json), None
    return await call_next(request)


def messages_of(client: ApiClient) -> "AsyncMessages":
    # The clouds' classes borrow this one's methods, which mypy cannot follow.
    return cast("AsyncMessages", client.beta.messages)


def provider_of(client: ApiClient) -> ClaudePlatform:
    if isinstance(client, AsyncAnthropicBedrock):
        return BEDROCK
    return VERTEX if isinstance(client, AsyncAnthropicVertex) else ANTHROPIC


def _anthropic() -> ApiClient:
    try:
        client = AsyncAnthropic(max_retries=0, middleware=[_encode_body])
    except AnthropicError as error:
        raise _no_credentials(ANTHROPIC, error) from None
    if key := client.api_key or client.auth_token:
        ANTHROPIC.check_key(key)
    elif not client.credentials:
        raise _no_credentials(ANTHROPIC)
    return client


def _bedrock() -> ApiClient:
    with _extra("bedrock"):
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError

    try:
        with _region("AWS_REGION", "us-east-1"):
            client = AsyncAnthropicBedrock(max_retries=0)
        # The SDK would send an empty variable as a token, in place of a signature.
        client.api_key = client.api_key or None
        if client.api_key:
            BEDROCK.check_key(client.api_key)
        elif not boto3.Session().get_credentials():
            raise _no_credentials(BEDROCK)
    except (BotoCoreError, ClientError) as error:
        raise _no_credentials(BEDROCK, error) from None
    return client


def _vertex() -> ApiClient:
    with _extra("vertex"):
        import google.auth
        import google.auth.transport.requests
        from google.auth.exceptions import GoogleAuthError

    with _region("CLOUD_ML_REGION", "global"):
        client = AsyncAnthropicVertex(max_retries=0)
    try:
        client.credentials, project = google.auth.default(scopes=[_GOOGLE_SCOPE])
    except GoogleAuthError as error:
        raise _no_credentials(VERTEX, error) from None
    # The SDK builds the path before it loads credentials, so it never learns their project in time.
    client.project_id = client.project_id or project
    if not client.project_id:
        raise NotSetUp(
            Code.BAD_PROVIDER, "No Google Cloud project is set.", "Set ANTHROPIC_VERTEX_PROJECT_ID."
        )
    return client


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        problem = f"BIDE_PROVIDER is {name}."
        raise NotSetUp(Code.BAD_PROVIDER, problem, needs_extra(name)) from None


@contextmanager
def _region(variable: str, example: str) -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise NotSetUp(
            Code.BAD_PROVIDER, "No region is set.", f"Set {variable}, such as to {example}."
        ) from None


def _no_credentials(provider: ClaudePlatform, error: Exception | None = None) -> NotSetUp:
    what = "API key for Claude" if provider is ANTHROPIC else f"credentials for {provider.title}"
    why = f": {shorten(str(error), 400).rstrip('.')}" if error else ""
    return NotSetUp(Code.NO_API_KEY, f"No {what} could be loaded{why}.", provider.how_to_sign_in)
