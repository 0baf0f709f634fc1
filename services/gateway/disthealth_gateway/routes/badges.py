"""Badges for a URL or a dataset: a picture, the shields.io form, and the batches that the live element asks for."""

from typing import Annotated

from litestar import Response, get, post
from litestar.params import JSONBody
from msgspec import Meta, field

from disthealth.rule import Value
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Text
from disthealth_core.messages.queries import MAX_PAGE, DatasetPage, ListDatasets
from disthealth_core.urls import normal_url
from disthealth_gateway.badge import Badge, Shield, badge_of, dataset_badge_of, shield_of
from disthealth_gateway.badge_picture import svg_of
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import GatewayRequest, QueryString
from disthealth_gateway.responses import JSON, revalidated

SVG = "image/svg+xml"
BATCH = 100


class OneBadge(Value, frozen=True, kw_only=True):
    """Other parameters are let through: image proxies add their own."""

    url: Annotated[Text | None, Meta(description="A distribution's URL.")] = None
    dataset: Annotated[Text | None, Meta(description="Or else a dataset's IRI.")] = None

    def __post_init__(self) -> None:
        if (self.url is None) == (self.dataset is None):
            raise ValueError("Give either `url` or `dataset`")


class ManyBadges(Value, frozen=True, kw_only=True):
    url: Annotated[list[Text], Meta(description="Repeat it for each URL.")] = field(default_factory=list)
    dataset: Annotated[list[Text], Meta(description="Repeat it for each dataset's IRI.")] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not 1 <= len(self.url) + len(self.dataset) <= BATCH:
            raise ValueError(f"Give 1 to {BATCH} of `url` and `dataset` together")


class Badges(Value, frozen=True, kw_only=True):
    """One for each URL and then one for each dataset, in the order asked."""

    items: list[Badge]


@get("/badge.svg", media_type=SVG)
async def get_badge_svg(request: GatewayRequest, query_string: QueryString[OneBadge]) -> Response[str]:
    """A picture that names the health of a dataset, or the state at a URL: the worst, if it has several entries."""
    return revalidated(request, svg_of(await _badge(request.gateway, query_string)), SVG)


@get("/badge.json")
async def get_badge_json(request: GatewayRequest, query_string: QueryString[OneBadge]) -> Response[Shield]:
    """The same in the form of a shields.io endpoint."""
    return revalidated(request, encode(shield_of(await _badge(request.gateway, query_string))), JSON)


@get("/api/badges")
async def list_badges(request: GatewayRequest, query_string: QueryString[ManyBadges]) -> Badges:
    """Up to 100 badges, with their explanations."""
    return Badges(items=await _badges(request.gateway, query_string.url, query_string.dataset))


@post("/api/badges", status_code=200)
async def list_badges_by_post(request: GatewayRequest, data: JSONBody[ManyBadges]) -> Badges:
    """The same, for URLs that are too long for a request line. It changes nothing."""
    return Badges(items=await _badges(request.gateway, data.url, data.dataset))


async def _badge(gateway: Gateway, asked: OneBadge) -> Badge:
    return (await _badges(gateway, [asked.url] if asked.url else [], [asked.dataset] if asked.dataset else []))[0]


async def _badges(gateway: Gateway, urls: list[str], iris: list[str]) -> list[Badge]:
    badges = [badge_of(normal_url(url), found) for url, found in zip(urls, await gateway.at_urls(urls), strict=True)]
    if iris:
        pages = gateway.pages(ListDatasets(iris=tuple(iris)), DatasetPage, MAX_PAGE)
        datasets = {dataset.iri: dataset async for page in pages for dataset in page}
        badges += [dataset_badge_of(iri, datasets.get(iri)) for iri in iris]
    return badges


ROUTES = (get_badge_svg, get_badge_json, list_badges, list_badges_by_post)
