"""The ledger's records by URL and by trait, so that a page costs the same at any size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from sortedcontainers import SortedList

from disthealth_core.exports.summary import Counts, Traits
from disthealth_core.urls import host_of
from disthealth_rollup.fold.ledger import label_of
from disthealth_rollup.fold.record import Record
from disthealth_rollup.views.status import outcome_of, problem_of

# A record's place in every list: its URL, then its id.
Key = tuple[str, str]
# A trait's name and value, such as ("state", "unusable").
Facet = tuple[str, str]
EVERYTHING: Facet = ("all", "")


class Index:
    def __init__(self, records: Iterable[Record]) -> None:
        self.counts = Counts()
        members: defaultdict[Facet, list[Key]] = defaultdict(list)
        # Sorted once, here: each list is then born in order. Neighbours are mostly alike, and are counted together.
        ordered = sorted(records, key=lambda record: record.declarations[0].url)
        for (traits, sources), alike in groupby(ordered, lambda record: (traits_of(record), _sources(record))):
            keys = list(map(key_of, alike))
            self.counts.add(traits, len(keys))
            for facet in _facets(traits, sources):
                members[facet] += keys
        self._lists: dict[Facet, SortedList[Key]] = {}
        while members:
            facet, keys = members.popitem()
            self._lists[facet] = SortedList(keys)

    def update(self, before: Record | None, after: Record | None) -> None:
        record = before or after
        if record is None or (before and after and _looks_the_same(before, after)):
            return
        old, new = self._count(before, -1), self._count(after, 1)
        key = next(self.keys(EVERYTHING, key_of(record), inclusive=True)) if before else key_of(record)
        for facet in old - new:
            self._lists[facet].remove(key)
            if not self._lists[facet]:
                del self._lists[facet]
        for facet in new - old:
            if facet not in self._lists:
                self._lists[facet] = SortedList()
            self._lists[facet].add(key)

    def size(self, facet: Facet) -> int:
        return len(self._lists.get(facet, ()))

    def has(self, facet: Facet, key: Key) -> bool:
        return key in self._lists.get(facet, ())

    def keys(self, facet: Facet, after: Key, *, inclusive: bool = False) -> Iterator[Key]:
        keys = self._lists.get(facet)
        return keys.irange(after, inclusive=(inclusive, True)) if keys else iter(())

    def _count(self, record: Record | None, step: int) -> set[Facet]:
        if record is None:
            return set()
        traits = traits_of(record)
        self.counts.add(traits, step)
        return _facets(traits, _sources(record))


def key_of(record: Record) -> Key:
    return record.declarations[0].url, record.id


def traits_of(record: Record) -> Traits:
    published, declaration = record.published, record.declaration
    state = published.state if published else "unknown"
    problem = problem_of(record) if state == "unusable" else None
    host = host_of(declaration.url)
    return Traits(state, label_of(published), outcome_of(record), problem, host, declaration.datasets)


def _looks_the_same(before: Record, after: Record) -> bool:
    """True for most probes, which confirm what was known."""
    return (
        before.declarations is after.declarations
        and before.published is after.published
        and before.verdicts is after.verdicts
        and outcome_of(before) == outcome_of(after)
    )


def _sources(record: Record) -> list[str]:
    return [declaration.source for declaration in record.declarations]


def _facets(traits: Traits, sources: list[str]) -> set[Facet]:
    facets = {EVERYTHING, ("state", traits.state), ("label", traits.label), ("host", traits.host)}
    if traits.outcome:
        facets.add(("outcome", traits.outcome))
    if traits.problem:
        facets.add(("problem", traits.problem))
    for dataset in traits.datasets:
        if dataset.iri:
            facets.add(("dataset", dataset.iri))
        if dataset.publisher:
            facets.add(("publisher", dataset.publisher))
    for source in sources:
        facets.add(("source", source))
    return facets
