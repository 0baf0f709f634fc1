"""What it means that a reading lacks a distribution: it has a new URL, it is gone, or the reading is short.

A portal that is reindexing gives a short catalogue with no error at all. So a reading that has lost more than a fifth
of the source, and at least 20 distributions, withdraws none of them until three readings in a row agree.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from heapq import nsmallest
from typing import NamedTuple

from msgspec.structs import replace

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_catalog.iris import parameters_of
from disthealth_catalog.missing_url import STAND_IN
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.filters import dataset_key
from disthealth_core.messages.sources import Shrinkage
from disthealth_core.secrets import MASK, is_part_of_signature
from disthealth_core.urls import normal_url

LEAST_MISSING = 20
READINGS_NEEDED = 3
# A large catalogue loses a few more entries each day anyway, so its readings would never agree to the last one.
_LEAST_SHARE_IN_COMMON = 0.98
_SAMPLE_IDS = 200

# It may be gone through several times, since either side may be too large for memory.
Side = Callable[[], Iterable[Declaration]]
_Keys = Callable[[Declaration], Iterable[Hashable]]


class Replacements(NamedTuple):
    # By the id of what is missing, the id of what took its place.
    successors: dict[str, str]
    # These and others that are no loss: their dataset has as many new ones, though we cannot tell which is which.
    replaced: set[str]


def _own_iris(one: Declaration) -> list[str]:
    """An IRI that is the URL changes with it, and one that stands for a blank node changes with each export."""
    return [iri for iri in one.iris if "/.well-known/genid/" not in iri and normal_url(iri) != one.url]


def _places(one: Declaration, *traits: Hashable) -> list[Hashable]:
    return [(key, one.landing, *traits) for key in set(map(dataset_key, one.datasets)) if key]


def _by_iri(*traits: Callable[[Declaration], Hashable]) -> _Keys:
    return lambda one: [(iri, *(trait(one) for trait in traits)) for iri in _own_iris(one)]


def _by_place(*traits: Callable[[Declaration], Hashable]) -> _Keys:
    """Two that each have an IRI of their own, and not the same, say that they are not the same."""
    return lambda one: () if _own_iris(one) else _places(one, *(trait(one) for trait in traits))


def _format(one: Declaration) -> Hashable:
    return one.media_type, one.format, one.kind == "sparql"


def _unsigned(one: Declaration) -> Hashable:
    kept = (item for item in parameters_of(one.url).items() if not is_part_of_signature(item[0]))
    return _path(one), frozenset(kept), _format(one)


def _path(one: Declaration) -> str:
    return one.url.partition("?")[0]


# From the surest sign to the weakest. Each pairs only what is left, and only where it leaves no choice.
_SIGNS: tuple[_Keys, ...] = (
    _by_iri(_unsigned),
    _by_iri(_format, lambda one: one.via),
    _by_iri(),
    lambda one: _places(one, _unsigned(one)) or [_unsigned(one)],
    lambda one: _places(one, _format(one), one.title) if one.title else (),
    _by_place(_format, _path),
    _by_place(_format, lambda one: _path(one).rpartition("/")[2]),
    _by_place(_format),
)
# One that had no URL has no format either.
_SIGN_WITHOUT_URL = _by_place(lambda one: one.title)


def newly_placed(logged: Declaration, declared: Declaration) -> Declaration | None:
    """A monitored URL may take another's place too. This gives it with only the places that it has gained."""
    had = set(map(dataset_key, logged.datasets))
    iris = tuple(iri for iri in _own_iris(declared) if iri not in logged.iris)
    datasets = tuple(one for one in declared.datasets if dataset_key(one) not in had)
    return replace(declared, iris=iris, datasets=datasets) if iris or datasets else None


def replacements(missing: Side, arrived: Side, known: Mapping[str, str], *, few_arrived: bool) -> Replacements:
    """`known` are the successors that the log already names. `few_arrived` tells which side to hold in memory."""
    found, taken = Replacements(dict(known), set(known)), set(known.values())

    def left() -> Iterator[Declaration]:
        return (one for one in missing() if one.id not in found.replaced)

    def free() -> Iterator[Declaration]:
        return (one for one in arrived() if one.id not in taken)

    without_url = (one for one in left() if one.url.startswith(STAND_IN))
    for keys_of, old_ones in (*((sign, left()) for sign in _SIGNS), (_SIGN_WITHOUT_URL, without_url)):
        if few_arrived:
            pairs = [(old, new) for new, old in _only_pairs(keys_of, free(), old_ones)]
        else:
            pairs = _only_pairs(keys_of, old_ones, free())
        choices = Counter(old for old, _ in pairs)
        for (old, old_url), (new, new_url) in (pair for pair in pairs if choices[pair[0]] == 1):
            found.replaced.add(old)
            taken.add(new)
            # The same file under another format must not inherit the verdicts that it got under the first.
            if old_url != new_url or MASK in new_url:
                found.successors[old] = new
    gained = Counter(key for one in free() for key in _places(one)[:1] if _is_alone(one))
    lost: defaultdict[Hashable, list[str]] = defaultdict(list)
    for one in left() if gained else ():
        if _is_alone(one) and (key := _places(one)[0]) in gained:
            lost[key].append(one.id)
    found.replaced.update(old for key, ids in lost.items() if len(ids) <= gained[key] for old in ids)
    return found


def _is_alone(one: Declaration) -> bool:
    return len(_places(one)) == 1


def _only_pairs(
    keys_of: _Keys, few: Iterable[Declaration], many: Iterable[Declaration]
) -> list[tuple[tuple[str, str], tuple[str, str]]]:
    """The ids and URLs of those that share a key which nothing else has."""
    sides: tuple[dict[int, tuple[str, str] | None], ...] = ({}, {})
    for side, declarations in zip(sides, (few, many), strict=True):
        for one in declarations if side is sides[0] or sides[0] else ():
            for key in map(hash, keys_of(one)):
                if side is sides[0] or key in sides[0]:
                    side[key] = None if key in side else (one.id, one.url)
    return list({(first, other) for key, other in sides[1].items() if other and (first := sides[0][key])})


class Losses(Value, frozen=True, kw_only=True):
    """All that the next reading needs to know. It is stored, so a restart does not start the count again."""

    since: Time
    # The size of the source before it shrank. What it has added since must not make the loss look smaller.
    size_before: int
    missing: int
    readings: int
    # The lowest ids of the missing distributions. Ids are hashes, so this is a random sample.
    sample: tuple[str, ...]

    @property
    def shrinkage(self) -> Shrinkage:
        return Shrinkage(
            since=self.since, missing=self.missing, readings=self.readings, readings_needed=READINGS_NEEDED
        )


def losses_after(
    before: Losses | None, logged: int, missing: Sequence[str], now: datetime, *, counts: bool = True
) -> Losses | None:
    """None when the missing distributions may be withdrawn. A reading that the public asked for never `counts`."""
    size = before.size_before if before else logged
    if len(missing) < LEAST_MISSING or 5 * len(missing) <= size:
        return None
    sample = tuple(nsmallest(_SAMPLE_IDS, missing))
    readings = counts + (before.readings if before and _agree(before.sample, sample) else 0)
    if readings >= READINGS_NEEDED:
        return None
    since = before.since if before else now
    return Losses(since=since, size_before=size, missing=len(missing), readings=readings, sample=sample)


def _agree(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    lowest, shared = sorted({*one, *other})[:_SAMPLE_IDS], set(one) & set(other)
    return sum(key in shared for key in lowest) >= _LEAST_SHARE_IN_COMMON * len(lowest)
