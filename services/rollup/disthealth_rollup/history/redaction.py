"""What an erasure takes out of each event and record. It does no I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth.errors import DisthealthError
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import DECODING_ERRORS, Event, Probed, Registered, encode
from disthealth_core.messages.filters import spellings_of
from disthealth_core.text import tidy
from disthealth_core.urls import normal_url, url_key

BLANK = "[erased]"
# What shows that a URL or an address goes on, and so is another one. A full stop may end the sentence around it.
_GOES_ON = r"(?![\w/%?=&~+@-]|[.,:;(!$*'][\w/%])"
# A catalogue may give "n/a" or "data" as a URL, and such a word must not be blanked wherever it stands.
_TELLING = re.compile(r"(?=.*[:/]).{8,}")


@dataclass(frozen=True, kw_only=True)
class Request:
    url: str | None = None
    dataset: str | None = None
    contact: str | None = None

    @classmethod
    def of(cls, url: str | None, dataset: str | None, contact: str | None) -> "Request":
        url, dataset, contact = ((one or "").strip() or None for one in (url, dataset, contact))
        if [url, dataset, contact].count(None) != 2:
            raise DisthealthError("Name one thing to erase: a URL, --dataset IRI or --contact ADDRESS.")
        if contact and not re.fullmatch(r"[^@\s]+@[^@\s]+", contact := contact.removeprefix("mailto:")):
            raise DisthealthError(f"{tidy(contact)} is not a mail address.")
        return cls(url=url, dataset=dataset, contact=contact)

    def __str__(self) -> str:
        return tidy(self.url or self.dataset or self.contact or "")


@dataclass
class Survey:
    """Finds, from the registrations, the distributions that a request concerns."""

    request: Request
    # The URLs that each distribution to be erased has had.
    _urls: dict[str, set[str]] = field(default_factory=dict)
    # For each distribution and source: whether its last registration names nothing but the dataset.
    _is_own: dict[tuple[str, str], bool] = field(default_factory=dict)
    _predecessors: dict[str, str] = field(default_factory=dict)
    titles: set[str] = field(default_factory=set)

    @cached_property
    def named(self) -> "Redaction":
        """For what the request itself names."""
        return Redaction(self.request, {}, set(), set())

    def take(self, event: Registered) -> None:
        declared, request = event.data, self.request
        ours = [one for one in declared.datasets if request.dataset and one.iri == request.dataset]
        self.titles.update(one.title for one in ours if one.title)
        is_own = bool(ours) and len(ours) == len(declared.datasets)
        if request.dataset:
            self._is_own[event.subject, declared.source] = is_own
        # A viewer's or a proxy's URL may hold the one that is named.
        is_named = request.url and (
            url_key(declared.url) in spellings_of(request.url) or self.named.is_mentioned_in(encode(declared.url))
        )
        if is_own or is_named or event.subject in self._urls:
            self._urls.setdefault(event.subject, set()).add(declared.url)
        if declared.succeeds:
            self._predecessors[event.subject] = declared.succeeds

    def redaction(self) -> "Redaction":
        shared = {distribution for (distribution, _), is_own in self._is_own.items() if not is_own}
        urls = {distribution: found for distribution, found in self._urls.items() if distribution not in shared}
        inherited: set[str] = set()
        for heir in self._predecessors.keys() - urls.keys():
            earlier = self._predecessors.get(heir)
            while earlier in urls and earlier not in inherited:
                inherited.add(earlier)
                earlier = self._predecessors.get(earlier)
        return Redaction(self.request, urls, inherited, self.titles)


class Redaction:
    def __init__(self, request: Request, urls: dict[str, set[str]], inherited: set[str], titles: set[str]) -> None:
        """`urls` has the distributions that go. A distribution that stays took its state from the `inherited` ones."""
        self.request, self.urls, self._inherited, self.titles = request, urls, inherited, titles
        all_urls = {url for found in urls.values() for url in found} | set(filter(None, [request.url]))
        spelt = {one for url in all_urls for one in (normal_url(url), unquote(normal_url(url)), *spellings_of(url))}
        telling = filter(_TELLING.fullmatch, (*spelt, request.dataset or ""))
        patterns = [*map(_pattern, sorted(telling, key=len, reverse=True))]
        patterns += [rf"(?<![\w.+-])(?i:{_pattern(request.contact)})"] if request.contact else []
        self._mention = re.compile(f"(?:{'|'.join(patterns) or '(?!)'}){_GOES_ON}".encode())

    def is_mentioned_in(self, json: bytes) -> bool:
        return self._mention.search(json) is not None

    def without_mentions(self, json: bytes) -> bytes:
        return self._mention.sub(BLANK.encode(), json)

    def of_event(self, event: Event) -> bytes | None:
        """What may stay of it, or None when nothing need."""
        if event.subject in self.urls:
            if event.subject not in self._inherited:
                return None
            event = _without_texts(event)
        elif isinstance(event, Registered) and self.request.dataset:
            event = replace(event, data=_without_dataset(event.data, self.request.dataset))
        return self.without_mentions(encode(event))

    def of_record(self, json: bytes) -> bytes:
        """For a record of any kind. Whatever a list or a map holds about an erased id or address goes as a whole."""
        try:
            value = msgspec.json.decode(json)
        except DECODING_ERRORS:
            return self.without_mentions(json)
        left = self._pruned(value)
        return self.without_mentions(json if left == value else encode(left))

    def _pruned(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._pruned(item) for item in value if not self._is_gone(item)]
        if isinstance(value, dict):
            return {key: self._pruned(item) for key, item in value.items() if key not in self.urls}
        return BLANK if isinstance(value, str) and value in self.titles else value

    def _is_gone(self, item: Any) -> bool:
        match item:
            case {"id": str(distribution)}:
                return distribution in self.urls
            case [str(address), *_]:
                return self.request.contact is not None and address.casefold() == self.request.contact.casefold()
        return False


def _pattern(text: str) -> str:
    """As it stands inside a string of JSON."""
    return re.escape(encode(text).decode()[1:-1])


def _without_dataset(declared: Declaration, iri: str) -> Declaration:
    others = tuple(one for one in declared.datasets if one.iri != iri)
    if others == declared.datasets:
        return declared

    def not_under_it(iris: Iterable[str]) -> tuple[str, ...]:
        return tuple(one for one in iris if not one.startswith(iri))

    iris, described_at = not_under_it(declared.iris), not_under_it(declared.described_at)
    return replace(declared, datasets=others, other_titles=(), iris=iris, described_at=described_at)


def _without_texts(event: Event) -> Event:
    """Only what decides a state, which its successor's changes rest on."""
    if isinstance(event, Registered):
        was = event.data
        bare = Declaration(source=was.source, url=BLANK, kind=was.kind, keyed_id=event.subject, succeeds=was.succeeds)
        return replace(event, data=bare)
    if isinstance(event, Probed):
        seen = event.data.observation
        codes = tuple(Notice(code=one.code, message=BLANK) for one in seen.warnings)
        seen = replace(seen, message=seen.message and BLANK, warnings=codes, evidence=None, final_url=None, note=None)
        return replace(event, data=replace(event.data, observation=seen))
    return event
