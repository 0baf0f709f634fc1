"""How a server says that its answer holds only a part of the records."""

from collections.abc import Mapping
from typing import NamedTuple

from disthealth_core.text import counted


class _Sign(NamedTuple):
    source: str
    # The member, or the attribute of the root, that has the number of all records.
    total: str | None = None
    # The one that is set when records were left out.
    more: str | None = None
    # A name that could mean anything counts only beside one of these.
    beside: tuple[str, ...] = ()


_PAGING = ("limit", "offset", "start", "page", "per_page", "perPage", "page_size", "pageSize", "rows", "_links")
_SIGNS = (
    _Sign("WFS 2.0 and OGC API Features", total="numberMatched"),
    _Sign("WFS 2.0, when the total is unknown", more="next", beside=("numberMatched",)),
    _Sign("GeoServer's GeoJSON", total="totalFeatures"),
    _Sign("ArcGIS REST, the operation Query", more="exceededTransferLimit"),
    _Sign("OpenDataSoft's Explore API 2", total="total_count"),
    _Sign("OpenDataSoft's Search API 1", total="nhits"),
    _Sign("CKAN's datastore_search, and many other APIs with pages", total="total", beside=(*_PAGING, "resource_id")),
    _Sign("Django REST framework, and CKAN's package_search", total="count", beside=("next", "search_facets")),
    _Sign("OData 4", total="@odata.count", more="@odata.nextLink"),
    _Sign("OData 3", total="odata.count", more="odata.nextLink"),
    _Sign("OData 2", total="__count", more="__next"),
    _Sign("OpenSearch", total="totalResults"),
    _Sign("Spring Data", total="totalElements"),
    _Sign("Solr", total="numFound"),
)
NAMES = frozenset(name for sign in _SIGNS for name in (sign.total, sign.more, *sign.beside) if name)


def partial_result(members: Mapping[str, object], records: int | None) -> str | None:
    """The warning's message. `records` is None when the answer was not read to its end."""
    given = _count(members.get("numberReturned")) if records is None else records
    signs = [sign for sign in _SIGNS if not sign.beside or not members.keys().isdisjoint(sign.beside)]
    total = next(filter(None, (_count(members.get(sign.total or "")) for sign in signs)), None)
    advice = "Publish the whole data as a file, or raise the server's limit."
    if total and given is not None:
        return f"The answer holds only {given:,} of {total:,} records. {advice}" if 0 < given < total else None
    if given != 0 and any(members.get(sign.more or "") for sign in signs):
        where = f"after {counted(given, 'record')}" if given else "at its limit"
        return f"The server stopped {where}, and has more. {advice}"
    return None


def _count(value: object) -> int | None:
    return int(str(value)) if isinstance(value, int | str) and str(value).isdecimal() and len(str(value)) < 19 else None
