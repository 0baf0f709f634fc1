"""The datasets that a distribution belongs to: their names, their publishers, and who can be told of a fault."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from disthealth.documents import Dataset
from disthealth_catalog import vocabulary
from disthealth_catalog.details import frequency_of, is_restricted, modified_of
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.iris import HAS_SCHEME, is_web_url
from disthealth_catalog.spool import Graph
from disthealth_catalog.vocabulary import Node, Term, Text, is_blank, text_of, values
from disthealth_core.messages.declarations import MOST_TITLES
from disthealth_core.messages.filters import dataset_tag
from disthealth_core.text import tidy

_NAME_CHARS = 300
_MOST_ADDRESSES = _MOST_PUBLISHERS = _MOST_CATEGORIES = 10
_ADDRESS = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+'=-]{0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_][\w-]{1,62}")


class Owners(NamedTuple):
    """The datasets of one distribution, taken together."""

    subjects: tuple[str, ...]
    # A dataset is here once for each of its publishers. One that was erased is not.
    datasets: tuple[Dataset, ...] = ()
    # Each with the tag of the dataset that names it.
    addresses: tuple[tuple[str, str], ...] = ()
    restricted: bool = False
    modified: datetime | None = None
    other_titles: tuple[str, ...] = ()


class _Publisher(NamedTuple):
    name: str | None = None
    iri: str | None = None
    addresses: tuple[str, ...] = ()


class Datasets:
    def __init__(self, graph: Graph, languages: tuple[str, ...], disclosure: Disclosure) -> None:
        self._graph, self._languages, self._disclosure = graph, languages, disclosure
        self._categories = graph.hvd_categories()
        # A dataset's distributions mostly follow each other.
        self.owners = lru_cache(256)(self._owners)
        self._described = lru_cache(20_000)(self._description)
        self._contacts = lru_cache(1024)(self._addresses_of)
        # Thousands of distributions are called "CSV" or "Download".
        self._shown_names = lru_cache(1024)(lambda *texts: tuple(dict.fromkeys(map(self._shown_name, texts))))
        self._publishers = lru_cache(1024)(self._publishers_among)

    def titles(self, node: Node) -> tuple[str, ...]:
        """The one to show, and then those in other languages."""
        texts = vocabulary.texts_by_preference(node, vocabulary.TITLE, self._languages)
        return self._shown_names(*texts[:MOST_TITLES]) if texts else ()

    def _owners(self, subjects: tuple[str, ...]) -> Owners:
        if len(subjects) == 1:
            return self._described(subjects[0])
        each = [one for one in map(self._described, subjects) if one.datasets]
        return Owners(
            tuple(one.subjects[0] for one in each) or subjects,
            tuple(sorted({dataset for one in each for dataset in one.datasets}, key=repr)),
            tuple(sorted({address for one in each for address in one.addresses})),
            restricted=bool(each) and all(one.restricted for one in each),
            modified=max(filter(None, (one.modified for one in each)), default=None),
            other_titles=tuple(sorted({title for one in each for title in one.other_titles})[:MOST_TITLES]),
        )

    def _description(self, subject: str) -> Owners:
        node, iri = self._graph.node(subject), None
        if not is_blank(subject):
            iri = tidy(subject)
        elif identifiers := [text_of(term) for term in node.get(vocabulary.IDENTIFIER, ()) if not is_blank(term)]:
            iri = tidy(min(filter(HAS_SCHEME.match, identifiers), default="")) or None
        if self._disclosure.hides_dataset(iri):
            return Owners((subject,))
        titles, frequency_days = self.titles(node), frequency_of(self._graph, node)
        categories = self._shown_names(*sorted(self._categories.get(subject, ()))[:_MOST_CATEGORIES])
        contacts = self._contacts(*values(node, vocabulary.CONTACT))
        datasets, addresses = [], []
        for publisher in self._publishers_of(node):
            dataset = Dataset(
                iri=iri and self._disclosure.shown(iri),
                title=titles[0] if titles else None,
                publisher=publisher.name,
                publisher_iri=publisher.iri,
                frequency_days=frequency_days,
                hvd_categories=categories,
            )
            datasets.append(dataset)
            addresses += [(address, dataset_tag(dataset)) for address in contacts or publisher.addresses]
        restricted = bool(is_restricted(self._graph, node))
        return Owners((subject,), tuple(datasets), tuple(addresses), restricted, modified_of(node), titles[1:])

    def _publishers_of(self, dataset: Node) -> list[_Publisher]:
        """At least one, which may be nobody."""
        for name in vocabulary.PUBLISHER:
            if name in dataset and (publishers := self._publishers(*dataset[name])):
                return publishers
        # A dataset may have dozens of creators, who are its authors. One stands in for the publisher, and gets no mail.
        agents = values(dataset, vocabulary.PUBLISHER)
        creators = next(filter(None, (self._publishers(*dataset.get(name, ())) for name in vocabulary.CREATOR)), None)
        return [(creators[0] if creators else _Publisher())._replace(addresses=self._addresses_of_publishers(agents))]

    def _publishers_among(self, *agents: Term) -> list[_Publisher]:
        """A name in several languages is one publisher. So is a node whose name is given beside it as text."""
        tags = {agent.language for agent in agents if isinstance(agent, Text) and agent.language}
        language = min(tags, key=lambda tag: vocabulary.language_rank(tag, self._languages), default="")
        by_name: dict[tuple[str, str], list[Term]] = {}
        nameless: list[Term] = []
        for agent in agents:
            if isinstance(agent, str) or agent.language in ("", language):
                name, iri = self._name_and_iri(agent)
                (by_name.setdefault((name, iri), []) if name else nameless).append(agent)
        for name, iri in list(by_name):
            if iri:
                by_name[name, iri] += by_name.pop((name, ""), [])
        return [
            _Publisher(name, iri or None, self._addresses_of_publishers(own + nameless))
            for (name, iri), own in sorted(by_name.items(), key=lambda item: item[0])[:_MOST_PUBLISHERS]
        ]

    def _name_and_iri(self, agent: Term) -> tuple[str, str]:
        text = text_of(agent).strip()
        # An address is personal data, also where it stands in for a name.
        own = "" if is_blank(agent) or _addresses_in(text) else text
        name = vocabulary.best_text(self._graph.node(agent), vocabulary.NAME, self._languages) or own
        is_iri = isinstance(agent, str) or (is_web_url(own) and " " not in own)
        return "" if _addresses_in(name) else self._shown_name(name), self._disclosure.shown(
            tidy(own)
        ) if is_iri else ""

    def _shown_name(self, text: str) -> str:
        return tidy(self._disclosure.shown(text), _NAME_CHARS)

    def _addresses_of_publishers(self, agents: Sequence[Term]) -> tuple[str, ...]:
        contacts = (one for agent in agents for one in values(self._graph.node(agent), vocabulary.CONTACT))
        return self._contacts(*agents) or self._contacts(*contacts)

    def _addresses_of(self, *agents: Term) -> tuple[str, ...]:
        emails = [email for agent in agents for email in values(self._graph.node(agent), vocabulary.EMAIL)]
        wrapped = [value for email in emails for value in values(self._graph.node(email), vocabulary.EMAIL_VALUE)]
        found = {address for term in (*agents, *emails, *wrapped) for address in _addresses_in(text_of(term))}
        return tuple(one for one in sorted(found) if not self._disclosure.hides_contact(one))[:_MOST_ADDRESSES]


def _addresses_in(text: str) -> list[str]:
    """An address, a mailto: IRI, or a list of them. Anything that could add to a mail's headers is no address."""
    if "@" not in text and "%40" not in text:
        return []
    text = re.sub(r"^(?:mailto:\s*)+", "", unquote(text[:1000].strip().partition("?")[0]), flags=re.IGNORECASE)
    parts = (part.strip(" ") for part in re.split("[,;]", text))
    return [part.lower() for part in parts if _ADDRESS.fullmatch(part)]
