"""Counting distributions, one at a time, so that a summary never needs them all at once."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from heapq import nsmallest
from typing import NamedTuple, TypeVar, get_args

from disthealth.documents import Dataset, Label, Notice, Status, Summary, Tally
from disthealth.rule import State
from disthealth_core.urls import host_of

LISTED = 1000
T = TypeVar("T", bound=Tally)


class Condition(NamedTuple):
    """How a distribution is doing."""

    state: str
    label: str
    outcome: str | None
    problem: str | None
    # Its probes fail, and it is still within grace.
    failing: bool

    @property
    def is_troubled(self) -> bool:
        return self.failing or self.state == "unusable"


class Publisher(NamedTuple):
    iri: str | None
    name: str | None

    @property
    def key(self) -> str:
        """A publisher is its IRI where it has one: two bodies may share a name, and one may change its name."""
        return self.iri or self.name or ""


class Traits(NamedTuple):
    """What distributions are counted and filtered by."""

    condition: Condition
    host: str
    format: str
    publishers: tuple[Publisher, ...]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, status: Status) -> "Traits":
        probe = status.reachability
        is_failing = bool(probe and probe.grace_ends_at)
        outcome = probe.outcome if probe else None
        condition = Condition(status.usability.state, status.label, outcome, status.problem, is_failing)
        return cls(
            condition,
            host_of(status.url),
            status.format or "",
            publishers_of(status.datasets),
            codes_of(status.warnings),
        )


def codes_of(warnings: Sequence[Notice]) -> tuple[str, ...]:
    return tuple(sorted({warning.code for warning in warnings})) if warnings else ()


def publishers_of(datasets: Iterable[Dataset]) -> tuple[Publisher, ...]:
    """Each once, under the first name that it is given."""
    found: dict[str, Publisher] = {}
    for dataset in datasets:
        if key := dataset.publisher_iri or dataset.publisher:
            known = found.get(key)
            if known is None or known.name is None:
                found[key] = Publisher(dataset.publisher_iri, dataset.publisher)
    return tuple(found.values())


def summary_of(
    conditions: Iterable[tuple[Condition, int]],
    publishers: Iterable[Tally],
    hosts: Iterable[Tally],
    formats: Iterable[Tally],
    warnings: Mapping[str, int],
) -> Summary:
    columns: list[Counter[str]] = [Counter() for _ in range(4)]
    failing = 0
    for condition, count in conditions:
        failing += count * condition.failing
        for counts, word in zip(columns, condition[:4], strict=True):
            if word:
                counts[word] += count
    states, labels, outcomes, problems = (
        dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))) for counts in columns
    )
    return Summary(
        total=sum(states.values()),
        states=dict.fromkeys(get_args(State), 0) | states,
        labels=dict.fromkeys(get_args(Label), 0) | labels,
        outcomes=outcomes,
        problems=problems,
        publishers=worst(publishers),
        hosts=worst(hosts),
        formats=worst(formats),
        failing=failing,
        warnings={code: count for code, count in sorted(warnings.items()) if count},
    )


def worst(tallies: Iterable[T]) -> tuple[T, ...]:
    return tuple(
        nsmallest(LISTED, tallies, lambda one: (-one.unusable, -one.troubled, -one.total, one.name, one.iri or ""))
    )


class Counts:
    def __init__(self) -> None:
        self._conditions: Counter[Condition] = Counter()
        self._warnings: Counter[str] = Counter()
        self._publishers, self._hosts, self._formats = _Tallies(), _Tallies(), _Tallies()

    def add(self, traits: Traits, step: int = 1) -> None:
        condition = traits.condition
        self._conditions[condition] += step
        self._hosts.add(traits.host, condition, step)
        self._formats.add(traits.format, condition, step)
        for code in traits.warnings:
            self._warnings[code] += step
        for publisher in traits.publishers:
            self._publishers.add(publisher.name, condition, step, publisher.iri)

    def summary(self) -> Summary:
        return summary_of(
            self._conditions.items(), self._publishers.all(), self._hosts.all(), self._formats.all(), self._warnings
        )


class _Tallies:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._names: dict[str, tuple[str, str | None]] = {}

    def add(self, name: str | None, condition: Condition, step: int, iri: str | None = None) -> None:
        if key := iri or name:
            self._counts[key, condition.state] += step
            if condition.is_troubled:
                self._counts[key, "troubled"] += step
                self._counts[key, "failing"] += step * condition.failing
            if name or key not in self._names:
                self._names[key] = name or key, iri

    def all(self) -> Iterable[Tally]:
        for key, (name, iri) in self._names.items():
            usable, unusable, unknown, failing = (
                self._counts[key, one] for one in ("usable", "unusable", "unknown", "failing")
            )
            yield Tally(
                name=name,
                iri=iri,
                total=usable + unusable + unknown,
                usable=usable,
                unusable=unusable,
                failing=failing,
                troubled=self._counts[key, "troubled"],
            )
