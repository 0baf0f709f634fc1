"""Counting distributions, one at a time, so that a summary never needs them all at once."""

from collections import Counter
from heapq import nsmallest
from typing import NamedTuple, get_args

from disthealth.documents import Dataset, Label, Status, Summary, Tally
from disthealth.rule import State
from disthealth_core.urls import host_of

LISTED = 1000


class Traits(NamedTuple):
    """What distributions are counted and filtered by."""

    state: str
    label: str
    outcome: str | None
    problem: str | None
    host: str
    datasets: tuple[Dataset, ...]

    @classmethod
    def of(cls, status: Status) -> "Traits":
        outcome = status.reachability.outcome if status.reachability else None
        return cls(status.usability.state, status.label, outcome, status.problem, host_of(status.url), status.datasets)

    @property
    def publishers(self) -> set[str]:
        return {dataset.publisher for dataset in self.datasets if dataset.publisher}


class Counts:
    def __init__(self) -> None:
        self._conditions: Counter[tuple[str, str, str | None, str | None]] = Counter()
        self._publishers, self._hosts = _Owners(), _Owners()

    def add(self, traits: Traits, step: int = 1) -> None:
        """A step of -1 takes a distribution out again."""
        self._conditions[traits[:4]] += step
        unusable = traits.state == "unusable"
        self._hosts.add(traits.host, unusable, step)
        for publisher in traits.publishers:
            self._publishers.add(publisher, unusable, step)

    def summary(self) -> Summary:
        states, labels, outcomes, problems = (self._by(column) for column in range(4))
        return Summary(
            total=sum(states.values()),
            states=dict.fromkeys(get_args(State), 0) | states,
            labels=dict.fromkeys(get_args(Label), 0) | labels,
            outcomes=outcomes,
            problems=problems,
            publishers=self._publishers.worst(),
            hosts=self._hosts.worst(),
        )

    def _by(self, column: int) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for condition, count in self._conditions.items():
            if count and (word := condition[column]):
                counts[word] += count
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


class _Owners:
    def __init__(self) -> None:
        self._total: Counter[str] = Counter()
        self._unusable: Counter[str] = Counter()

    def add(self, name: str, unusable: bool, step: int) -> None:
        self._total[name] += step
        if unusable:
            self._unusable[name] += step

    def worst(self) -> tuple[Tally, ...]:
        ranked = ((-self._unusable[name], -total, name) for name, total in self._total.items() if total and name)
        return tuple(Tally(name=name, total=-total, unusable=-bad) for bad, total, name in nsmallest(LISTED, ranked))
