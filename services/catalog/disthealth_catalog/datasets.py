"""The datasets that a distribution belongs to: their names, their publishers, and who can be told of a fault."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from disthealth.documents import Dataset
from disthealth_catalog import vocabulary
from disthealth_catalog.details import is_restricted
from disthealth_catalog.graph import Graph
from disthealth_catalog.iris import HAS_SCHEME, is_web_url
from disthealth_catalog.vocabulary import Node, Term, best_text, is_blank, text_of, values
from disthealth_core.messages.filters import dataset_tag
from disthealth_core.text import tidy

_NAME_CHARS = 300
_MOST_ADDRESSES = 10
_ADDRESS = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+'=-]{0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_][\w-]{1,62}")
_PUBLISHED_BY = ("dct:publisher", "schema:publisher")


class Owners(NamedTuple):
    """The datasets of one distribution, taken together."""

    subjects: tuple[str, ...]
    datasets: tuple[Dataset, ...]
    # Each with the tag of the dataset that names it.
    addresses: tuple[tuple[str, str], ...]
    restricted: bool


class Datasets:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        # A dataset's distributions mostly follow each other.
        self.owners = lru_cache(256)(self._owners)
        self._described = lru_cache(20_000)(self._description)
        self._contacts = lru_cache(1024)(self._addresses_of)
        self._agent = lru_cache(1024)(self._name_and_iri)

    def _owners(self, subjects: tuple[str, ...]) -> Owners:
        if len(subjects) == 1:
            return self._described(subjects[0])
        each = [self._described(subject) for subject in subjects]
        return Owners(
            subjects,
            tuple(sorted({one.datasets[0] for one in each}, key=repr)),
            tuple(sorted({address for one in each for address in one.addresses})),
            restricted=bool(each) and all(one.restricted for one in each),
        )

    def _description(self, subject: str) -> Owners:
        node = self._graph.node(subject)
        restricted = bool(is_restricted(self._graph, node))
        dataset = self._dataset(subject, node)
        addresses = tuple((address, dataset_tag(dataset)) for address in self._addresses(node))
        return Owners((subject,), (dataset,), addresses, restricted)

    def _dataset(self, subject: str, node: Node) -> Dataset:
        identifiers = (text_of(term) for term in node.get(vocabulary.IDENTIFIER, ()) if not is_blank(term))
        iri = min(filter(HAS_SCHEME.match, identifiers), default=None) if is_blank(subject) else subject
        title = best_text(node, vocabulary.TITLE)
        publisher, publisher_iri = self._publisher(node)
        return Dataset(
            iri=iri and tidy(iri),
            title=title and tidy(title, _NAME_CHARS),
            publisher=publisher or None,
            publisher_iri=publisher_iri or None,
        )

    def _publisher(self, node: Node) -> tuple[str, str]:
        for name in vocabulary.PUBLISHER:
            if agents := [agent for agent in map(self._agent, node.get(name, ())) if agent[0]]:
                return min(agents)
        return "", ""

    def _name_and_iri(self, agent: Term) -> tuple[str, str]:
        text = text_of(agent).strip()
        # An address is personal data, also where it stands in for a name.
        own = "" if is_blank(agent) or _addresses_in(text) else text
        name = best_text(self._graph.node(agent), vocabulary.NAME) or own
        is_iri = isinstance(agent, str) or (is_web_url(own) and " " not in own)
        return "" if _addresses_in(name) else tidy(name, _NAME_CHARS), tidy(own) if is_iri else ""

    def _addresses(self, dataset: Node) -> list[str]:
        return self._contacts(tuple(values(dataset, vocabulary.CONTACT)), tuple(values(dataset, _PUBLISHED_BY)))

    def _addresses_of(self, contact_points: tuple[Term, ...], publishers: tuple[Term, ...]) -> list[str]:
        found = self._of_agents(contact_points) or self._of_agents(publishers)
        if not found:
            nodes = map(self._graph.node, publishers)
            found = self._of_agents([one for node in nodes for one in values(node, vocabulary.CONTACT)])
        return sorted(set(found))[:_MOST_ADDRESSES]

    def _of_agents(self, agents: Sequence[Term]) -> list[str]:
        emails = [email for agent in agents for email in values(self._graph.node(agent), vocabulary.EMAIL)]
        wrapped = [value for email in emails for value in values(self._graph.node(email), vocabulary.EMAIL_VALUE)]
        return [address for term in (*agents, *emails, *wrapped) for address in _addresses_in(text_of(term))]


def _addresses_in(text: str) -> list[str]:
    """An address, a mailto: IRI, or a list of them. Anything that could add to a mail's headers is no address."""
    if "@" not in text and "%40" not in text:
        return []
    text = re.sub(r"^(?:mailto:\s*)+", "", unquote(text[:1000].strip().partition("?")[0]), flags=re.IGNORECASE)
    parts = (part.strip(" ") for part in re.split("[,;]", text))
    return [part.lower() for part in parts if _ADDRESS.fullmatch(part)]
