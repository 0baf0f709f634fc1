"""Registering, listing and removing webhooks."""

import secrets
from base64 import b64encode
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.log import last_position
from disthealth_core.bus.selection import ChangeState, Selection, Text
from disthealth_core.bus.webhooks import HOOKS, PROGRESS, DeliveryProgress, Hook, hooks_with_progress
from disthealth_core.urls import normal_url
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import visitable
from disthealth_gateway.operation import Operation
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.responses import document

MAX_HOOKS = 1000


class WebhookRequest(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where to post changes. The other fields filter them as on the stream; a misspelt one is refused."""

    url: Text
    distribution_url: Text | None = None
    state: ChangeState | None = None
    dataset: Text | None = None
    publisher: Text | None = None
    host: Text | None = None


class WebhookCreated(Value, frozen=True, kw_only=True):
    id: str
    secret: Annotated[str, Meta(description="Signs each delivery. It is shown only here.")]


class Webhook(WebhookRequest, frozen=True, kw_only=True):
    """A registered webhook, without its secret or its URL's password."""

    id: str
    created_at: Time
    delivery: DeliveryProgress


class Webhooks(Value, frozen=True, kw_only=True):
    items: list[Webhook]


async def add_webhook(gateway: Gateway, request: Request, wanted: WebhookRequest) -> Response:
    """Have each later change posted to a URL: in order, signed as Standard Webhooks, and retried until taken."""
    target = visitable(wanted.url, gateway.web)
    if len(await HOOKS.all(gateway.bus)) >= MAX_HOOKS:
        raise ProblemError(409, f"There are {MAX_HOOKS:,} webhooks already. Remove one first.")
    selection = Selection(
        url=wanted.distribution_url and normal_url(wanted.distribution_url),
        state=wanted.state,
        dataset=wanted.dataset,
        publisher=wanted.publisher,
        host=wanted.host,
    )
    hook = Hook(
        url=target.location,
        login=target.login,
        secret=f"whsec_{b64encode(secrets.token_bytes(32)).decode()}",
        selection=selection,
        created_at=datetime.now(UTC),
        after=await last_position(gateway.bus, names.CHANGES),
    )
    key = secrets.token_hex(10)
    await HOOKS.put(gateway.bus, key, hook)
    return document(WebhookCreated(id=key, secret=hook.secret), 201)


async def list_webhooks(gateway: Gateway, request: Request, _: None) -> Response:
    """The webhooks, and how delivery to each goes."""
    return document(Webhooks(items=[_shown(*found) for found in await hooks_with_progress(gateway.bus)]))


async def remove_webhook(gateway: Gateway, request: Request, _: None) -> Response:
    """Stop posting to a webhook, also what it has not taken yet."""
    key = request.path_params["id"]
    if await HOOKS.get(gateway.bus, key) is None:
        raise ProblemError(404, "No webhook has this id.")
    await HOOKS.delete(gateway.bus, key)
    await PROGRESS.delete(gateway.bus, key)
    return Response(None, 204)


def _shown(key: str, hook: Hook, progress: DeliveryProgress) -> Webhook:
    return Webhook(
        id=key,
        url=hook.url,
        distribution_url=hook.selection.url,
        state=hook.selection.state,
        dataset=hook.selection.dataset,
        publisher=hook.selection.publisher,
        host=hook.selection.host,
        created_at=hook.created_at,
        delivery=progress,
    )


OPERATIONS = (
    Operation(
        "POST",
        "/api/webhooks",
        add_webhook,
        body=WebhookRequest,
        gives=WebhookCreated,
        status=201,
        access="token",
        refusals={409: "There are too many webhooks."},
    ),
    Operation("GET", "/api/webhooks", list_webhooks, gives=Webhooks, access="token"),
    Operation("DELETE", "/api/webhooks/{id}", remove_webhook, status=204, access="token"),
)
