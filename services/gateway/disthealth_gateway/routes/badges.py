"""Badges by URL: a picture, the shields.io form, and the batches that the live element asks for."""

from typing import Annotated

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response

from disthealth.rule import Value
from disthealth_core.bus.selection import Text
from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import MAX_PAGE, Search
from disthealth_core.urls import normal_url
from disthealth_gateway.badge import Badge, Shield, badge_of, shield_of, svg_of
from disthealth_gateway.context import Gateway
from disthealth_gateway.operation import Operation
from disthealth_gateway.responses import JSON, document, revalidated

SVG = "image/svg+xml"


class OneUrl(Value, frozen=True, kw_only=True):
    """Other parameters are let through: image proxies add their own."""

    url: Annotated[Text, Meta(description="The distribution's URL.")]


class ManyUrls(Value, frozen=True, kw_only=True):
    url: Annotated[list[Text], Meta(min_length=1, max_length=100, description="Repeat it for each URL.")]


class Badges(Value, frozen=True, kw_only=True):
    """One for each URL, in the order asked."""

    items: list[Badge]


async def get_badge_svg(gateway: Gateway, request: Request, asked: OneUrl) -> Response:
    """A picture that names the state at a URL: the worst, if it has several distributions."""
    return revalidated(request, svg_of(await _badge(gateway, asked.url)), SVG)


async def get_badge_json(gateway: Gateway, request: Request, asked: OneUrl) -> Response:
    """The same in the form of a shields.io endpoint."""
    return revalidated(request, encode(shield_of(await _badge(gateway, asked.url))), JSON)


async def list_badges(gateway: Gateway, request: Request, asked: ManyUrls) -> Response:
    """Badges with their explanations, for up to 100 URLs."""
    return document(Badges(items=[await _badge(gateway, url) for url in asked.url]))


async def _badge(gateway: Gateway, url: str) -> Badge:
    url = normal_url(url)
    return badge_of(url, (await gateway.search(Search(url=url, limit=MAX_PAGE))).items)


OPERATIONS = (
    Operation("GET", "/badge.svg", get_badge_svg, parameters=OneUrl, gives=str, media_type=SVG),
    Operation("GET", "/badge.json", get_badge_json, parameters=OneUrl, gives=Shield),
    Operation("GET", "/api/badges", list_badges, parameters=ManyUrls, gives=Badges),
)
