"""Random logs: every answer from the database equals what plain Python makes of a ledger in memory."""

from collections import Counter
from datetime import timedelta
from itertools import pairwise
from random import Random

import pytest
from msgspec.structs import replace

from disthealth.documents import Dataset, Status, Summary, Tally
from disthealth_core.exports.summary import Counts, Traits
from disthealth_core.messages import queries
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import decode_event
from disthealth_core.messages.filters import Filters, own_first
from disthealth_core.urls import host_of
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history import archive
from disthealth_rollup.store.state import State
from disthealth_rollup.views.status import status_of
from tests.golden import FORMAT_1, FORMAT_1_RULES, FORMAT_2
from tests.support.events import NT, START, declaration, imported, probed, registered, withdrawn
from tests.support.stored import stored

DATASETS = [
    Dataset(iri="urn:maps", title="Maps", publisher="City Archive", publisher_iri="urn:city"),
    Dataset(iri="urn:deeds", title="Deeds", publisher="City Archive", publisher_iri="urn:town"),
    Dataset(iri="urn:mills", title="Old mills", publisher="Mills", hvd_categories=("urn:mobility",)),
    Dataset(iri="urn:bare"),
]
CHOICES = {
    "state": ["usable", "unusable", "unknown"],
    "label": ["invalid", "unreachable", "unchecked", "changed"],
    "outcome": ["ok", "not-found"],
    "problem": ["not-found", "parse-error"],
    "failing": [True, False],
    "warning": ["rate-limited", "deep-aborted"],
    "high_value": [True, False],
    "format": [NT, "text/turtle"],
    "dataset": ["urn:maps", "urn:mills"],
    "publisher": ["City Archive", "urn:city", "Mills"],
    "host": ["host0", "host1"],
    "source": ["a", "b"],
    "q": ["maps", "host1 city", "/1"],
    "url": ["http://host1/1"],
}
WORST_FIRST = ("unreachable", "invalid", "failing", "changed", "unchecked", "reachable", "usable")
OF_THE_PAST = ("state", "label", "outcome", "problem", "failing", "warning", "format")


def random_log(random, length):
    at_s = 0
    for _ in range(length):
        at_s += random.choice([1, 60, 900])
        number = random.randrange(24)
        one = declaration(
            f"http://host{number % 3}/{number % 20}",
            media_type=NT if number < 16 else "text/turtle",
            source=random.choice("aaab"),
            datasets=tuple(random.sample(DATASETS, random.choice([0, 1, 1, 2]))),
        )
        version, valid = random.choice(["v1", "v1", "v2"]), random.choice([True, True, False, None])
        failure = random.choice(["not-found", "server-error", "rate-limited"])
        yield random.choice(
            [registered(one, at_s)] * 2
            + [withdrawn(one, at_s), imported(one, fingerprint=version, valid=valid, at_s=at_s)]
            + [probed(one, fingerprint=version, valid=valid, at_s=at_s)] * 4
            + [probed(one, failure, at_s=at_s, grace_s=random.choice([0, 9000]))] * 2
        )


def fits(filters, status, only=tuple(CHOICES)):
    probe, datasets = status.reachability, status.datasets
    text = " ".join([status.url, *(f"{one.iri} {one.title or ''} {one.publisher or ''}" for one in datasets)]).lower()
    has = {
        "state": [status.usability.state],
        "label": [status.label],
        "outcome": [probe and probe.outcome],
        "problem": [status.problem],
        "failing": [bool(probe and probe.grace_ends_at)],
        "warning": [one.code for one in status.warnings],
        "high_value": [any(one.hvd_categories for one in datasets)],
        "format": [status.format],
        "dataset": [one.iri for one in datasets],
        "publisher": [name for one in datasets for name in (one.publisher, one.publisher_iri)],
        "host": [host_of(status.url)],
        "source": status.sources,
        "q": [filters.q] if all(word in text for word in (filters.q or "").split()) else [],
        "url": [status.url],
    }
    return all(getattr(filters, name) in (None, *has[name]) for name in only)


@pytest.fixture(scope="module", params=range(4))
def world(request, tmp_path_factory):
    """The database is closed and opened again halfway. `past` has every status after each event."""
    random, ledger, past = Random(request.param), Ledger(), []
    events, path = list(random_log(random, 400)), tmp_path_factory.mktemp("state") / "state.sqlite"
    for position, event in enumerate(events, 1):
        ledger.apply(position, event)
        past.append((event.time, {key: status_of(record) for key, record in ledger.records.items()}))
    with stored(path) as store:
        store.apply(*events[:200])
        store.database.state.commit()
        store.apply(*events[200:220])
        store.database.state.flush()
    with stored(path) as store:
        for event in events[200:]:
            store.apply(event)
            if random.random() < 0.1:
                store.database.state.flush()
        picked = (random.sample(sorted(CHOICES), random.choice([1, 1, 2, 3])) for _ in range(40))
        filters = [Filters(**{name: random.choice(CHOICES[name]) for name in some}) for some in picked]
        yield store, past, [Filters(), *filters]


def test_lists_and_their_totals(world):
    store, past, all_filters = world
    now = sorted(past[-1][1].values(), key=lambda one: (one.url, one.id))
    for filters in all_filters:
        wanted = [replace(one, datasets=own_first(filters, one.datasets)) for one in now if fits(filters, one)]
        assert store.all(filters.asking(queries.Search, limit=3), Status) == wanted
    declared = store.all(queries.Declared(source="b", limit=2), Declaration)
    assert [(one.source, one.id) for one in declared] == [("b", one.id) for one in now if "b" in one.sources]


def is_only_failing(status):
    return status.usability.state != "unusable" and status.reachability and status.reachability.grace_ends_at


@pytest.mark.parametrize(
    ("order", "key"),
    [
        ("url", lambda one: 0),
        ("since", lambda one: one.since or START),
        ("label", lambda one: WORST_FIRST.index("failing" if is_only_failing(one) else one.label)),
        ("host", lambda one: host_of(one.url)),
        ("title", lambda one: next((dataset.title for dataset in one.datasets if dataset.title), "~")),
        ("publisher", lambda one: next((dataset.publisher for dataset in one.datasets if dataset.publisher), "~")),
    ],
)
def test_orders(world, order, key):
    store, past, _ = world
    expected = sorted(past[-1][1].values(), key=lambda one: (key(one), one.url, one.id))
    assert store.all(queries.Search(sort=order, limit=4), Status) == expected
    assert store.all(queries.Search(sort=f"-{order}", limit=4), Status) == expected[::-1]


def test_summaries_and_tallies(world):
    store, past, all_filters = world
    for filters in all_filters:
        counts = Counts()
        for status in past[-1][1].values():
            if fits(filters, status):
                counts.add(Traits.of(status))
        expected = counts.summary()
        assert store.ask(filters.asking(queries.Summarise), Summary) == expected
        for by, tallies in (("host", expected.hosts), ("publisher", expected.publishers), ("format", expected.formats)):
            assert tuple(store.all(filters.asking(queries.ListTallies, by=by, limit=2), Tally)) == tallies


def test_datasets(world):
    store, past, all_filters = world
    for filters in all_filters:
        expected = {}
        for dataset in DATASETS:
            members = [one for one in past[-1][1].values() if dataset in one.datasets]
            is_own = filters.publisher in (None, dataset.publisher, dataset.publisher_iri)
            is_own &= not filters.high_value or bool(dataset.hvd_categories)
            if is_own and filters.dataset in (None, dataset.iri) and any(fits(filters, one) for one in members):
                states = Counter(one.usability.state for one in members)
                expected[dataset.iri] = len(members), states["usable"], states["unusable"]
        found = store.all(filters.asking(queries.ListDatasets, limit=1), queries.DatasetHealth)
        assert {one.iri: (one.total, one.usable, one.unusable) for one in found} == expected


def counted_over_time(past, filters):
    """After each event, the checked distributions that were in the condition asked for, and whose they are now."""
    last_seen = {key: status for _, statuses in past for key, status in statuses.items()}
    owners = [name for name in CHOICES if name not in OF_THE_PAST]
    ours = {key for key, status in last_seen.items() if fits(filters, status, owners)}
    lapses = {
        (key, status.reachability.not_observed_since, time)
        for time, statuses in past
        for key, status in statuses.items()
        if status.label == "unchecked" and status.reachability
    }
    for time, statuses in past:
        unobserved = {key for key, since, until in lapses if since <= time <= until}
        mine = (statuses[key] for key in ours & statuses.keys() - unobserved)
        yield time, [one for one in mine if one.label != "unchecked" and fits(filters, one, OF_THE_PAST)]


def troubles(statuses):
    found = Counter("failing" if is_only_failing(one) else one.label for one in statuses)
    return {name: found[name] for name in ("unreachable", "invalid", "failing")}


def test_trends_and_availability(world):
    store, past, all_filters = world
    for filters in all_filters[:12]:
        timeline = list(counted_over_time(past, filters))
        for point in store.ask(filters.asking(queries.TraceTrend), queries.Trend).items:
            before = [counted for time, counted in timeline if time < point.time][-1:]
            during = [counted for time, counted in timeline if timedelta() <= time - point.time < timedelta(hours=1)]
            assert point.labels == Counter(one.label for one in during[-1])
            moments = [troubles(counted) for counted in before + during]
            assert point.peak in moments
            assert sum(point.peak.values()) == max(sum(moment.values()) for moment in moments)
            assert point.failing == sum(bool(one.reachability.grace_ends_at) for one in during[-1])
        up_s = watched_s = 0
        for (start, counted), (until, _) in pairwise(timeline[100:]):
            watched_s += (until - start).total_seconds() * len(counted)
            up_s += (until - start).total_seconds() * sum(one.reachability.outcome == "ok" for one in counted)
        figures = store.ask(filters.asking(queries.MeasurePeriod, start=past[100][0]), queries.PeriodFigures)
        assert figures.availability == (round(up_s / watched_s, 6) if watched_s else None)


@pytest.mark.parametrize("path", [FORMAT_1, FORMAT_1_RULES, FORMAT_2], ids=lambda path: path.name)
async def test_a_restart_after_every_event_gives_the_changes_of_a_ledger_in_memory(path):
    with archive.opened(path) as log:
        entries = [entry async for lines in log.lines() for stream, entry in lines if stream == "events"]
    ledger = Ledger()
    with stored() as store:
        for entry in entries:
            state, event = State(store.database.writer), decode_event(entry.payload)
            state.unpublished.clear()
            state.apply(entry, event)
            state.commit()
            assert state.unpublished == list(ledger.apply(entry.position, event))
        assert dict(State(store.database.writer).ledger.records) == ledger.records
    assert ledger.sequence > 10
