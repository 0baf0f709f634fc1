"""Which distributions and texts a request for erasure concerns. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from disthealth.documents import Dataset
from disthealth.errors import DisthealthError
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import Event, Registered, Repaired, Undecodable, encode
from disthealth_core.messages.filters import dataset_tag
from disthealth_core.records.erased import BLANK, unsigned
from disthealth_core.secrets import masked
from disthealth_core.text import tidy
from disthealth_core.urls import distribution_id, host_of, normal_url, url_key
from disthealth_rollup.fold.record import Record
from disthealth_rollup.history.redaction import Mentions, Redaction, without_dataset


@dataclass(frozen=True, kw_only=True)
class Request:
    url: str | None = None
    dataset: str | None = None
    contact: str | None = None
    # The URL with its keys masked is not meant.
    is_exact: bool = False

    @classmethod
    def of(cls, url: str | None, dataset: str | None, contact: str | None) -> "Request":
        url, dataset, contact = ((one or "").strip().strip("<>") or None for one in (url, dataset, contact))
        if [url, dataset, contact].count(None) != 2:
            raise DisthealthError("Name one thing to erase: a URL, --dataset IRI or --contact ADDRESS.")
        if contact and not re.fullmatch(r"[^@\s]+@[^@\s]+", contact := contact.removeprefix("mailto:")):
            raise DisthealthError(f"{tidy(contact)} is not a mail address.")
        return cls(url=url, dataset=dataset, contact=contact)

    def __str__(self) -> str:
        return tidy(self.url or self.dataset or self.contact or "")

    def mentions(self, urls: Iterable[str] = ()) -> Mentions:
        spelt = [one for url in (*urls, *filter(None, [self.url])) for one in self.forms_of(url)]
        return Mentions(urls=spelt, iri=self.dataset, contact=self.contact)

    def forms_of(self, url: str) -> set[str]:
        normal = normal_url(url)
        return {normal} if self.is_exact else {normal, masked(normal)}


class Survey:
    def __init__(self, request: Request) -> None:
        self._request = request
        # Each URL that was ever declared, with its distributions.
        self._ids: defaultdict[str, set[str]] = defaultdict(set)
        self._predecessors: dict[str, str] = {}
        # A private catalogue's URLs are logged with their keys masked, so several files may share one.
        # Each such distribution with that URL, and those of them whose real URL is the one that is named.
        self._masked: dict[str, str] = {}
        self._named_by_key = set[str]()
        # For each distribution that the dataset ever had: whether its last registration names no other.
        self._was_own: dict[str, bool] = {}
        self._texts, self._tags = set[str](), set[str]()

    def take(self, event: Event | Undecodable) -> None:
        if isinstance(event, Repaired):
            for heard in event.data.announced:
                self._ids[heard.url].add(heard.id)
        if isinstance(event, Registered):
            declared, iri = event.data, self._request.dataset
            self._ids[declared.url].add(event.subject)
            if declared.keyed_id and declared.url != BLANK:
                self._masked[event.subject] = declared.url
                named = self._request.url
                if named and distribution_id(normal_url(named), declared.media_type, declared.kind) == event.subject:
                    self._named_by_key.add(event.subject)
            if declared.succeeds:
                self._predecessors[event.subject] = declared.succeeds
            if ours := [one for one in declared.datasets if iri and one.iri == iri]:
                self._texts.update(_texts_of(declared) if self._is_own(declared) else _names_of(ours))
                self._tags.update(map(dataset_tag, ours))
            if ours or event.subject in self._was_own:
                self._was_own[event.subject] = self._is_own(declared)

    def redaction(self, live: Mapping[str, Record]) -> Redaction:
        """`live` has the distributions that are declared at the end of the log."""
        request = self._request
        own = self._own_ids(live) if request.dataset else self._with_other_signatures(self._named_by_key)
        request = replace(request, is_exact=self._is_told_by_its_key(live, own))
        urls = self._own_urls(live, own) if request.dataset else self._named_urls(request, live)
        # Whatever holds one of them in its own URL goes too, as a viewer's does.
        mentions = request.mentions(urls)
        urls |= {url for url in self._ids if mentions.are_in(encode(url))}
        named = {one for url in urls for one in self._ids[url]} | (own & self._masked.keys())
        # What an earlier erasure kept for a successor goes once nothing rests on it.
        ids = named.union(self._ids.get(BLANK, ()))
        staying = [record for key, record in live.items() if key not in ids]
        declarations = [without_dataset(one, request.dataset) for record in staying for one in record.declarations]
        for iri in {one.iri for declared in declarations for one in declared.datasets if request.url and one.iri}:
            if mentions.are_in(encode(iri)):
                raise DisthealthError(f"Its catalogue would bring it back as a dataset's IRI. Erase --dataset {iri}.")
        in_use = {text for one in declarations for text in (*_texts_of(one), one.url, one.source)}
        in_use.update(text for record in staying for text in _findings_of(record))
        other_urls = self._ids.keys() - urls
        masked_urls = {self._masked[one] for one in named & self._masked.keys()} - urls
        paths = {url.partition("?")[0] for url in urls | masked_urls}
        kin = {one for pair in self._predecessors.items() if not named.isdisjoint(pair) for one in pair}
        kin.update(self._was_own)
        return Redaction(
            mentions=request.mentions(urls),
            dataset=request.dataset,
            dataset_tags=self._tags,
            urls=urls,
            masked_urls=masked_urls,
            links=set(map(unsigned, urls)) - {unsigned(one.url) for one in declarations},
            ids=ids,
            inherited=self._inherited(ids),
            texts=self._texts.union(set(map(host_of, urls)) - set(map(host_of, other_urls))) - in_use - {"", *urls},
            in_use=in_use,
            spared={url for url in other_urls if url.partition("?")[0] in paths or self._ids[url] & kin} - {BLANK},
        )

    def _is_told_by_its_key(self, live: Mapping[str, Record], own: set[str]) -> bool:
        """Whether the named URL, once masked, is also that of a distribution which is not meant."""
        shown = masked(named := normal_url(self._request.url or ""))
        alike = {one for one, url in self._masked.items() if url == shown != named and one in live}
        return bool(alike - own) and (bool(own) or len(alike) > 1)

    def _named_urls(self, request: Request, live: Mapping[str, Record]) -> set[str]:
        if (named := request.url) is None:
            return set()
        keys, link = set(map(url_key, request.forms_of(named))), unsigned(named)
        urls = {url for url in self._ids if url_key(url) in keys}
        # A signed link has had many URLs, but one at a time. Several at once are several files.
        signed = {url for url in self._ids if unsigned(url) == link}
        if not request.is_exact and sum(not self._ids[url].isdisjoint(live.keys()) for url in signed) <= 1:
            urls |= signed
        # What redirects there would have it requested and logged again.
        keys.update(map(url_key, urls))
        return urls | {one.declarations[0].url for one in live.values() if not keys.isdisjoint(_reached_by(one))}

    def _with_other_signatures(self, ids: set[str]) -> set[str]:
        """With those before and after them that differ only in their keys."""
        found, pairs = set(ids), [pair for pair in self._predecessors.items() if self._masked.keys() >= set(pair)]
        for pair in (*pairs, *reversed(pairs)):
            if not found.isdisjoint(pair) and len({unsigned(self._masked[one]) for one in pair}) == 1:
                found.update(pair)
        return found

    def _own_ids(self, live: Mapping[str, Record]) -> set[str]:
        own = {key for key, was_own in self._was_own.items() if was_own and key not in live}
        return own | {key for key, record in live.items() if all(map(self._is_own, record.declarations))}

    def _own_urls(self, live: Mapping[str, Record], own: set[str]) -> set[str]:
        shared = {url for key, record in live.items() if key not in own for url in _reached_by(record)}
        shared |= {url_key(one.source) for key, record in live.items() if key not in own for one in record.declarations}
        return {url for url, ids in self._ids.items() if ids & own and url_key(url) not in shared}

    def _is_own(self, declared: Declaration) -> bool:
        return {one.iri for one in declared.datasets} == {self._request.dataset}

    def _inherited(self, ids: set[str]) -> set[str]:
        inherited: set[str] = set()
        for heir in self._predecessors.keys() - ids:
            earlier = self._predecessors.get(heir)
            while earlier in ids and earlier not in inherited:
                inherited.add(earlier)
                earlier = self._predecessors.get(earlier)
        return inherited


def _reached_by(record: Record) -> Iterator[str]:
    """The keys of the URLs that a probe of it asks for."""
    yield url_key(record.declarations[0].url)
    for seen in filter(None, (record.last_ok, record.latest, record.deferred)):
        hops = [hop.url for hop in seen.evidence.hops] if seen.evidence else []
        yield from map(url_key, filter(None, (seen.final_url, *hops)))


def _texts_of(declared: Declaration) -> Iterator[str]:
    yield from filter(None, (declared.title, *declared.other_titles, *declared.iris, *declared.described_at))
    yield from _names_of(declared.datasets)


def _names_of(datasets: Iterable[Dataset]) -> Iterator[str]:
    for one in datasets:
        yield from filter(None, (one.iri, one.title, one.publisher, one.publisher_iri))


def _findings_of(record: Record) -> Iterator[str]:
    if record.verdict and record.verdict.message:
        yield record.verdict.message
    for column in record.contents.columns if record.contents else ():
        yield from filter(None, (column.name, column.table))
