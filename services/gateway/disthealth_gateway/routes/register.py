"""The current state of many distributions: lists and counts. All take the same filters."""

from typing import Annotated

from litestar import Response, get
from msgspec import Meta

from disthealth.documents import Summary
from disthealth_core.messages.filters import Filters, Text, Words
from disthealth_core.messages.queries import (
    Cursor,
    DatasetPage,
    Health,
    Limit,
    ListDatasets,
    ListNews,
    ListTallies,
    ListUpdates,
    NewsPage,
    Order,
    Overview,
    Search,
    StatusPage,
    Summarise,
    TallyOrder,
    TallyPage,
    TraceTrend,
    Trend,
    UpdatePage,
)
from disthealth_gateway.inputs import GatewayRequest, QueryString
from disthealth_gateway.responses import encoded


class Paging(Filters, frozen=True, kw_only=True):
    limit: Limit = 100
    cursor: Cursor = None


class DistributionListing(Paging, frozen=True, kw_only=True):
    sort: Order = "url"


class DatasetListing(Paging, frozen=True, kw_only=True):
    iri: Annotated[Text | None, Meta(description="The dataset's IRI.")] = None
    health: Health | None = None
    title: Annotated[Words | None, Meta(description="Words that must all stand in its title.")] = None


class TallyListing(Paging, frozen=True, kw_only=True):
    q: Annotated[Words | None, Meta(description="Words that must all stand in its own name or IRI.")] = None
    sort: TallyOrder = "-unusable"


@get("/api/distributions")
async def list_distributions(
    request: GatewayRequest, query_string: QueryString[DistributionListing]
) -> Response[StatusPage]:
    """A page of distributions, and how many fit in all. Follow `next` until it is null."""
    search = query_string.asking(Search, sort=query_string.sort, **_page(query_string))
    return encoded(await request.gateway.ask_json(search))


@get("/api/datasets")
async def list_datasets(request: GatewayRequest, query_string: QueryString[DatasetListing]) -> Response[DatasetPage]:
    """The datasets with a distribution that fits. The health of each rests on all its distributions."""
    iris = query_string.iri and (query_string.iri,)
    query = query_string.asking(
        ListDatasets, iris=iris, health=query_string.health, title=query_string.title, **_page(query_string)
    )
    return encoded(await request.gateway.ask_json(query))


@get("/api/publishers")
async def list_publishers(request: GatewayRequest, query_string: QueryString[TallyListing]) -> Response[TallyPage]:
    """Every publisher, with counts of its distributions that fit."""
    return encoded(await request.gateway.ask_json(_tallies("publisher", query_string)))


@get("/api/hosts")
async def list_hosts(request: GatewayRequest, query_string: QueryString[TallyListing]) -> Response[TallyPage]:
    """Every host, with counts of its distributions that fit."""
    return encoded(await request.gateway.ask_json(_tallies("host", query_string)))


@get("/api/news")
async def list_news(request: GatewayRequest, query_string: QueryString[Paging]) -> Response[NewsPage]:
    """What broke, began to fail, was mended, recovered or was withdrawn, newest first."""
    return encoded(await request.gateway.ask_json(query_string.asking(ListNews, **_page(query_string))))


@get("/api/updates")
async def list_updates(request: GatewayRequest, query_string: QueryString[Paging]) -> Response[UpdatePage]:
    """Changes of the data itself, newest first."""
    return encoded(await request.gateway.ask_json(query_string.asking(ListUpdates, **_page(query_string))))


@get("/api/summary")
async def get_summary(request: GatewayRequest, query_string: QueryString[Filters]) -> Summary:
    """Counts by state, label, outcome, problem, format, publisher and host."""
    return (await request.gateway.ask(query_string.asking(Summarise), Overview)).summary


@get("/api/trend")
async def get_trend(request: GatewayRequest, query_string: QueryString[Filters]) -> Response[Trend]:
    """Counts by label over time."""
    return encoded(await request.gateway.ask_json(query_string.asking(TraceTrend)))


def _tallies(by: str, listing: TallyListing) -> ListTallies:
    return listing.asking(ListTallies, by=by, q=None, name=listing.q, sort=listing.sort, **_page(listing))


def _page(paging: Paging) -> dict[str, object]:
    return {"limit": paging.limit, "cursor": paging.cursor}


ROUTES = (
    list_distributions,
    list_datasets,
    list_publishers,
    list_hosts,
    list_news,
    list_updates,
    get_summary,
    get_trend,
)
