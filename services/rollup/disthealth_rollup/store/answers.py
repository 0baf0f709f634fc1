"""Answers to queries, from the ledger and its index. Each fits in one message and takes a bounded time."""

import binascii
from base64 import urlsafe_b64decode, urlsafe_b64encode
from bisect import bisect_left
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import accumulate, takewhile

from msgspec import Raw
from msgspec.structs import replace

from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import (
    MAX_PAGE,
    BadQueryError,
    Declared,
    Overview,
    Page,
    ProbeTimes,
    Query,
    Search,
    Summarise,
    TrendPoint,
)
from disthealth_core.urls import normal_url
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.fold.record import Record
from disthealth_rollup.store.index import EVERYTHING, Index, Key, key_of
from disthealth_rollup.views.status import status_of

# A message is at most 1 MiB.
PAGE_BYTES = 900_000
# A search for words has no index. After this many records it returns what it has, so that the fold can go on.
SCANNED_PER_PAGE = 20_000
_FILTERS = ("state", "label", "outcome", "problem", "dataset", "publisher", "host")
_START: Key = ("", "")


class Stopwatch:
    """A histogram of how long probes took."""

    BOUNDS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0)

    def __init__(self) -> None:
        self._counts, self._sum_s = [0] * (len(self.BOUNDS_S) + 1), 0.0

    def add(self, took_s: float) -> None:
        self._counts[bisect_left(self.BOUNDS_S, took_s)] += 1
        self._sum_s += took_s

    def times(self) -> ProbeTimes:
        *counts, total = accumulate(self._counts)
        return ProbeTimes(bounds_s=self.BOUNDS_S, counts=tuple(counts), total=total, sum_s=self._sum_s)


def answer(query: Query, ledger: Ledger, index: Index, stopwatch: Stopwatch) -> bytes:
    match query:
        case Search():
            return encode(_search(query, ledger, index))
        case Declared():
            return encode(_declared(query, ledger, index))
        case Summarise():
            return encode(_overview(ledger, index, stopwatch))
    raise BadQueryError("This rollup does not know the query.")


def _search(search: Search, ledger: Ledger, index: Index) -> Page[Raw]:
    after, words = _key_in(search.cursor), (search.q or "").casefold().split()
    facets = [(name, value) for name in _FILTERS if (value := getattr(search, name)) is not None] or [EVERYTHING]
    url = None if search.url is None else normal_url(search.url)
    total = None
    if search.id is not None:
        found = [key_of(ledger.records[search.id])] if search.id in ledger.records else []
        keys: Iterable[Key] = [key for key in found if key > after and url in (None, key[0])]
    elif url is not None:
        keys = takewhile(lambda key: key[0] == url, index.keys(EVERYTHING, max(after, (url, ""))))
    else:
        facets.sort(key=index.size)
        narrowest = facets.pop(0)
        keys = index.keys(narrowest, after)
        total = None if facets or words else index.size(narrowest)

    def item(key: Key) -> bytes | None:
        if facets and not all(index.has(facet, key) for facet in facets):
            return None
        record = ledger.records[key[1]]
        return _status_json(record) if not words or _mentions(record, words) else None

    return replace(_page(keys, item, search.limit), total=total)


def _declared(query: Declared, ledger: Ledger, index: Index) -> Page[Raw]:
    def item(key: Key) -> bytes:
        return encode(next(one for one in ledger.records[key[1]].declarations if one.source == query.source))

    return _page(index.keys(("source", query.source), _key_in(query.cursor)), item, MAX_PAGE)


def _overview(ledger: Ledger, index: Index, stopwatch: Stopwatch) -> Overview:
    trend = (
        TrendPoint(time=datetime.fromtimestamp(hour * 3600, UTC), labels={str(k): n for k, n in counts.items() if n})
        for hour, counts in ledger.trend.items()
    )
    return Overview(
        summary=index.counts.summary(),
        trend=tuple(trend),
        probe_times=stopwatch.times(),
        position=ledger.position,
        sequence=ledger.sequence,
    )


def _page(keys: Iterable[Key], item: Callable[[Key], bytes | None], limit: int) -> Page[Raw]:
    items: list[Raw] = []
    size, last = 0, _START
    for scanned, key in enumerate(keys):
        found = item(key)
        is_full = found is not None and (len(items) == limit or (size and size + len(found) > PAGE_BYTES))
        if is_full or scanned == SCANNED_PER_PAGE:
            return Page(items=items, next=urlsafe_b64encode(" ".join(last).encode()).decode().rstrip("="))
        if found is not None:
            items.append(Raw(found))
            size += len(found)
        last = key
    return Page(items=items)


def _key_in(cursor: str | None) -> Key:
    if cursor is None:
        return _START
    try:
        url, distribution = urlsafe_b64decode(cursor + "==").decode().split(" ")
    except (binascii.Error, ValueError):
        raise BadQueryError("The cursor is not one that a page gave.") from None
    return url, distribution


def _mentions(record: Record, words: list[str]) -> bool:
    text = record.declarations[0].url
    for declaration in record.declarations:
        for dataset in declaration.datasets:
            text += f" {dataset.iri or ''} {dataset.title or ''} {dataset.publisher or ''}"
    return all(map(text.casefold().__contains__, words))


def _status_json(record: Record) -> bytes:
    status = status_of(record)
    # Thousands of datasets may share one endpoint.
    while len(json := encode(status)) > PAGE_BYTES and status.datasets:
        status = replace(status, datasets=status.datasets[: len(status.datasets) // 2])
    return json
