"""Badges by URL: a picture, the shields.io form, and the batches that the live element asks for."""

from typing import Annotated

from litestar import Response, get
from msgspec import Meta

from disthealth.rule import Value
from disthealth_core.bus.selection import Text
from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import MAX_PAGE, Search
from disthealth_core.urls import normal_url
from disthealth_gateway.badge import Badge, Shield, badge_of, shield_of, svg_of
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import GatewayRequest, QueryString
from disthealth_gateway.responses import JSON, revalidated

SVG = "image/svg+xml"


class OneUrl(Value, frozen=True, kw_only=True):
    """Other parameters are let through: image proxies add their own."""

    url: Annotated[Text, Meta(description="The distribution's URL.")]


class ManyUrls(Value, frozen=True, kw_only=True):
    url: Annotated[list[Text], Meta(min_length=1, max_length=100, description="Repeat it for each URL.")]


class Badges(Value, frozen=True, kw_only=True):
    """One for each URL, in the order asked."""

    items: list[Badge]


@get("/badge.svg", media_type=SVG)
async def get_badge_svg(request: GatewayRequest, query_string: QueryString[OneUrl]) -> Response[str]:
    """A picture that names the state at a URL: the worst, if it has several distributions."""
    return revalidated(request, svg_of(await _badge(request.gateway, query_string.url)), SVG)


@get("/badge.json")
async def get_badge_json(request: GatewayRequest, query_string: QueryString[OneUrl]) -> Response[Shield]:
    """The same in the form of a shields.io endpoint."""
    return revalidated(request, encode(shield_of(await _badge(request.gateway, query_string.url))), JSON)


@get("/api/badges")
async def list_badges(request: GatewayRequest, query_string: QueryString[ManyUrls]) -> Badges:
    """Badges with their explanations, for up to 100 URLs."""
    return Badges(items=[await _badge(request.gateway, url) for url in query_string.url])


async def _badge(gateway: Gateway, url: str) -> Badge:
    url = normal_url(url)
    return badge_of(url, (await gateway.search(Search(url=url, limit=MAX_PAGE))).items)


ROUTES = (get_badge_svg, get_badge_json, list_badges)
