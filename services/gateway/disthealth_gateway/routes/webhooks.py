"""Registering, listing, moving and removing webhooks."""

import secrets
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

from litestar import delete, get, patch, post
from litestar.params import JSONBody
from msgspec import Meta
from msgspec.structs import asdict, replace

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.log import last_position
from disthealth_core.messages.filters import ChangeState, EventKinds, Selection, Text, Urls
from disthealth_core.records.webhooks import HOOKS, PROGRESS, DeliveryProgress, Hook, hooks_with_progress
from disthealth_core.secrets import masked
from disthealth_core.urls import normal_url
from disthealth_gateway.inputs import GatewayRequest, Id, token_guard, visitable
from disthealth_gateway.problems import ProblemError

MAX_HOOKS = 1000


class WebhookRequest(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where to post. The other fields filter as on the stream; a misspelt one is refused."""

    url: Text
    events: EventKinds = ("usability",)
    distribution_url: Urls = None
    state: ChangeState | None = None
    dataset: Text | None = None
    publisher: Text | None = None
    host: Text | None = None


class WebhookMove(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: Text


class WebhookCreated(Value, frozen=True, kw_only=True):
    id: str
    secret: Annotated[str, Meta(description="Signs each delivery. It is shown only here.")]


class Webhook(WebhookRequest, frozen=True, kw_only=True):
    """A registered webhook, without its secret or its URL's password, and with the keys in its URL masked."""

    id: str
    created_at: Time
    delivery: DeliveryProgress


class Webhooks(Value, frozen=True, kw_only=True):
    items: list[Webhook]


@post("/api/webhooks", guards=[token_guard], refusals={409: "There are too many webhooks."})
async def add_webhook(request: GatewayRequest, data: JSONBody[WebhookRequest]) -> WebhookCreated:
    """Have later changes or updates posted to a URL: in order, signed as Standard Webhooks, and retried until taken."""
    if data.state and "usability" not in data.events:
        raise ProblemError(422, 'An update has no `state`. Leave that out, or add "usability" to `events`.')
    target = visitable(data.url, request.gateway.web)
    if len(await HOOKS.all(request.gateway.bus)) >= MAX_HOOKS:
        raise ProblemError(409, f"There are {MAX_HOOKS:,} webhooks already. Remove one first.")
    selection = Selection(**{name: getattr(data, name) for name in Selection.__struct_fields__})
    hook = Hook(
        url=target.keyed_url or target.location,
        login=target.login,
        secret=f"whsec_{b64encode(secrets.token_bytes(32)).decode()}",
        selection=replace(selection, url=_each(normal_url, data.distribution_url)),
        created_at=datetime.now(UTC),
        after=await last_position(request.gateway.bus, names.CHANGES),
        after_update=await last_position(request.gateway.bus, names.UPDATES),
    )
    key = secrets.token_hex(10)
    await HOOKS.put(request.gateway.bus, key, hook)
    return WebhookCreated(id=key, secret=hook.secret)


@get("/api/webhooks", guards=[token_guard])
async def list_webhooks(request: GatewayRequest) -> Webhooks:
    """The webhooks, and how delivery to each goes. One with `delivery.disabledAt` gets nothing more."""
    return Webhooks(items=[_shown(*found) for found in await hooks_with_progress(request.gateway.bus)])


@patch("/api/webhooks/{id:str}", status_code=204, guards=[token_guard])
async def move_webhook(request: GatewayRequest, id: Id, data: JSONBody[WebhookMove]) -> None:
    """Post to another URL from now on, also what has not been taken yet. The secret and the filters stay."""
    hook, target = await _hook(request, id), visitable(data.url, request.gateway.web)
    await HOOKS.put(request.gateway.bus, id, replace(hook, url=target.keyed_url or target.location, login=target.login))


@delete("/api/webhooks/{id:str}", guards=[token_guard])
async def remove_webhook(request: GatewayRequest, id: Id) -> None:
    """Stop posting to a webhook, also what it has not taken yet."""
    await _hook(request, id)
    await HOOKS.delete(request.gateway.bus, id)
    await PROGRESS.delete(request.gateway.bus, id)


async def _hook(request: GatewayRequest, key: str) -> Hook:
    if (hook := await HOOKS.get(request.gateway.bus, key)) is None:
        raise ProblemError(404, "No webhook has this id.")
    return hook


def _shown(key: str, hook: Hook, progress: DeliveryProgress) -> Webhook:
    shown = Webhook(id=key, created_at=hook.created_at, delivery=progress, **asdict(hook.selection))
    return replace(shown, url=masked(hook.url), distribution_url=_each(masked, hook.selection.url))


def _each(change: Callable[[str], str], urls: Urls) -> Urls:
    return tuple(map(change, urls)) if isinstance(urls, tuple) else urls and change(urls)


ROUTES = (add_webhook, list_webhooks, move_webhook, remove_webhook)
