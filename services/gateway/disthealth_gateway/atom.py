"""News about distributions as an Atom feed (RFC 4287). All of its text is plain text."""

from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import NAMESPACE_URL, uuid5
from xml.etree.ElementTree import Element, SubElement, tostring

from disthealth_core.exports.wording import update_in_words
from disthealth_core.messages.filters import Filters
from disthealth_core.messages.queries import DataUpdate, News
from disthealth_core.text import tidy
from disthealth_core.urls import URL_CHARS

ATOM = "application/atom+xml"
_HEADLINES: dict[str, str] = {
    "broken": "Cannot be used",
    "mended": "Mended",
    "failing": "Failing",
    "recovered": "Answers again",
    "withdrawn": "Withdrawn",
    "update": "Updated",
}
# An empty feed needs a date too, and a fixed one lets readers keep their copy.
_NEVER = datetime(1970, 1, 1, tzinfo=UTC)


def feed_of(news: Sequence[News | DataUpdate], filters: Filters, page_url: str, query: str) -> bytes:
    """`page_url` is that of the web page, without a final slash, and `query` the filters as a query string."""
    feed = Element("feed", {"xmlns": "http://www.w3.org/2005/Atom", "xml:lang": "en"})
    suffix = f"?{query}" if query else ""
    _text(feed, "id", _id(f"{page_url}/feed.atom{suffix}"))
    _text(feed, "title", f"Health of the data: {_subject(filters, news)}")
    _text(feed, "updated", max((one.time for one in news), default=_NEVER).isoformat())
    _text(SubElement(feed, "author"), "name", "disthealth")
    SubElement(feed, "link", rel="self", type=ATOM, href=f"{page_url}/feed.atom{suffix}")
    SubElement(feed, "link", rel="alternate", type="text/html", href=f"{page_url}/#/distributions{suffix}")
    for one in news:
        entry = SubElement(feed, "entry")
        # With the time, a position that is used anew after the log lost its tail does not pass for old news.
        kind, number = (one.kind, one.position) if isinstance(one, News) else ("update", f"update-{one.sequence}")
        _text(entry, "id", _id(f"{one.id}/{number}/{one.time.timestamp():.0f}"))
        name = next((dataset.title for dataset in one.datasets if dataset.title), one.url)
        _text(entry, "title", f"{_HEADLINES[kind]}: {tidy(name, 200)}")
        _text(entry, "updated", one.time.isoformat())
        SubElement(entry, "link", rel="alternate", type="text/html", href=f"{page_url}/#/distributions/{one.id}")
        SubElement(entry, "category", term=kind)
        SubElement(entry, "content", type="text").text = "\n\n".join(tidy(line, URL_CHARS) for line in _story(one))
    document: bytes = tostring(feed, encoding="utf-8", xml_declaration=True)
    return document


def _subject(filters: Filters, news: Sequence[News | DataUpdate]) -> str:
    given = {name: value for name in Filters.__struct_fields__ if (value := getattr(filters, name)) is not None}
    if filters.publisher:
        datasets = (dataset for one in news for dataset in one.datasets if dataset.publisher_iri == filters.publisher)
        given["publisher"] = next((dataset.publisher for dataset in datasets if dataset.publisher), filters.publisher)
    return ", ".join(f"{name} {value}" for name, value in given.items()) or "all distributions"


def _story(news: News | DataUpdate) -> list[str]:
    publishers = ", ".join(dict.fromkeys(dataset.publisher for dataset in news.datasets if dataset.publisher))
    lines = news.url, publishers and f"Published by {publishers}.", *_details(news)
    return [line for line in lines if line]


def _details(news: News | DataUpdate) -> tuple[str | None, ...]:
    if isinstance(news, DataUpdate):
        return (update_in_words(news),)
    grace_end = news.grace_ends_at and f"{news.grace_ends_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    return (
        news.message,
        f"If it still fails on {grace_end}, it counts as unusable." if grace_end else None,
        news.remedy and f"What to do: {news.remedy}",
    )


def _text(parent: Element, tag: str, text: str) -> None:
    SubElement(parent, tag).text = tidy(text)


def _id(name: str) -> str:
    return uuid5(NAMESPACE_URL, name).urn
