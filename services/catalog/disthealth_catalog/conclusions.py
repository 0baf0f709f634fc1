"""What can be told once a source's pages are all in the spool. This runs in the parser's process."""

from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from disthealth_catalog import spool, vocabulary
from disthealth_catalog.catalogue import DistributionTable
from disthealth_catalog.datasets import Datasets
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.distributions import disclosed, distributions_in
from disthealth_catalog.graph import Graph
from disthealth_catalog.iris import is_web_url
from disthealth_catalog.settings import SourceLimits
from disthealth_catalog.vocabulary import Node, is_blank, text_of
from disthealth_core.sandbox import child

# All that a catalogue says of a dataset that it only links to.
_LINK_ONLY = frozenset(
    {vocabulary.TYPE, vocabulary.IS_CATALOGUE, vocabulary.IDENTIFIER, vocabulary.PLAIN_URL, *vocabulary.TITLE}
)
_BATCH = 200
_SUBCATALOGUES_NAMED = 10


class Survey(NamedTuple):
    # As many as `Graph.count_items` finds, when a total was stated.
    items: int
    # How many of the datasets that the source only names are to be found at each URL. "" counts those without one.
    links: Counter[str]
    # The URLs of the first catalogues that it names as its parts, without their datasets.
    subcatalogues: list[str]


class Outcome(NamedTuple):
    distributions: int
    # It has a dataset or a data service, with or without distributions.
    is_catalogue: bool


def survey(path: Path, limits: SourceLimits, counts_items: bool) -> Survey:
    links = Counter[str]()
    with spool.opened(path) as database:
        graph = Graph(database)
        for subject, node in graph.members_without_distributions():
            child.still_working()
            if node.keys() <= _LINK_ONLY and (vocabulary.PLAIN_URL in node or not is_blank(subject)):
                link = _url_of(subject, node)
                if link or not node or vocabulary.PLAIN_URL in node:
                    # A few more than the limit are enough to refuse the source.
                    links[link if len(links) <= limits.max_pages + 1 else ""] += 1
        parts = (_url_of(part, graph.node(part)) for part in graph.catalogues_without_datasets())
        subcatalogues = sorted(set(islice(filter(None, parts), _SUBCATALOGUES_NAMED)))
        return Survey(graph.count_items() if counts_items else 0, links, subcatalogues)


def _url_of(subject: str, node: Node) -> str:
    places = [subject, *map(text_of, node.get(vocabulary.PLAIN_URL, ()))]
    return next(filter(is_web_url, places), "").partition("#")[0]


def conclude(
    path: Path, output: Path, source: str, limits: SourceLimits, with_mentions: bool, disclosure: Disclosure
) -> Outcome:
    """Add the source's distributions to those in `output`."""
    count, has_service = 0, False
    with spool.opened(path) as database, closing(DistributionTable(output)) as table:
        graph = Graph(database)
        found = distributions_in(
            graph, Datasets(graph, limits.languages, disclosure), source, with_mentions=with_mentions
        )
        found = disclosed(found, disclosure) if disclosure.is_private or disclosure.erased else found
        while batch := list(islice(found, _BATCH)):
            child.still_working()
            count += len(batch)
            # An accessURL beside each downloadURL makes two URLs of one declared distribution.
            limits.require_distributions(count // 2)
            has_service = has_service or any(one.declaration.via == "dcat:endpointURL" for one in batch)
            table.add(batch)
        table.merge_repeats(child.still_working)
        return Outcome(count, has_service or graph.has_dataset())
