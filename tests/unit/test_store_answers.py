"""What the rollup's database answers, case by case."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from disthealth.documents import Dataset, Status, Summary, Tally
from disthealth_core.bus.log import stamp
from disthealth_core.messages import queries
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import WHOLE_LOG, Interruption, Outage, Resumed, WentOffline
from disthealth_core.messages.queries import BadQueryError, ListNews, MeasurePeriod, News, PeriodFigures, Search
from disthealth_rollup.store import reading
from disthealth_rollup.store.answers import lists, selection
from tests.support.events import DAY_S, START, declaration, imported, probed, registered, withdrawn
from tests.support.stored import stored

DUMP = declaration()
HOUR_S = 3600
MESSAGE_BYTES = 2**20


@pytest.fixture
def store():
    with stored() as opened:
        yield opened


def at(seconds):
    return START + timedelta(seconds=seconds)


def named(name, **dataset):
    return declaration(f"http://host/{name}", datasets=(Dataset(**dataset),) if dataset else ())


def names(store, **filters):
    return [status.url.rpartition("/")[2] for status in store.all(Search(**filters), Status)]


def gone(declared, at_s, grace_s=0):
    return probed(declared, "not-found", at_s=at_s, grace_s=grace_s)


def fine(declared, at_s):
    return probed(declared, valid=True, at_s=at_s)


def resumed(since_s, at_s, cause="stopped"):
    return Resumed(
        **stamp("test") | {"time": at(at_s)}, subject=WHOLE_LOG, data=Interruption(cause=cause, since=at(since_s))
    )


def test_a_switch_between_two_invalid_versions_changes_the_problem(store):
    broken, other = imported(DUMP, fingerprint="v1", valid=False), imported(DUMP, fingerprint="v2", valid=False)
    empty = replace(other, data=replace(other.data, verdict=replace(other.data.verdict, reason="empty")))
    store.apply(registered(DUMP), probed(DUMP, fingerprint="v1"), broken, empty)
    assert (names(store, problem="parse-error"), names(store, problem="empty")) == (["dump"], [])
    store.apply(probed(DUMP, fingerprint="v2"))
    assert (names(store, problem="parse-error"), names(store, problem="empty")) == ([], ["dump"])
    store.apply(withdrawn(DUMP))
    assert store.ask(queries.Summarise(), Summary).problems == {}


@pytest.mark.parametrize("few", [0, 5000])
@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("musee orleans", ["a"]),
        ("MUSE\N{COMBINING ACUTE ACCENT}E d\N{RIGHT SINGLE QUOTATION MARK}orl", ["a"]),
        ("city archive", ["b", "c"]),
        ('"city  archive"', ["b"]),
        ("\u201ccity archive\u201d maps", ["b"]),
        ('"maps city"', []),
        ('archive "city', ["b", "c"]),
        ("lodz strasse", ["caf%C3%A9"]),
        ("café", ["caf%C3%A9"]),
        ("mus%C3%A9e", ["a"]),
        ("f%c3", ["caf%C3%A9"]),
        ("%' OR 1 --", []),
        (' "" ', ["a", "b", "c", "caf%C3%A9"]),
    ],
)
def test_a_search_ignores_case_and_accents_and_keeps_phrases_whole(store, monkeypatch, few, words, found):
    monkeypatch.setattr(selection, "_FEW", few)
    store.apply(
        registered(named("a", publisher="Musée d'Orléans")),
        registered(named("b", title="Maps", publisher="City Archive")),
        registered(named("c", title="Archive of the city")),
        registered(named("caf%C3%A9", title="Łódź, Große Straße")),
    )
    assert names(store, q=words) == found


@pytest.mark.parametrize("declared", ["café.ttl", "caf%C3%A9.ttl", "caf%c3%a9.ttl"])
@pytest.mark.parametrize("asked", ["café.ttl", "caf%C3%A9.ttl"])
def test_a_url_is_found_in_either_spelling(store, declared, asked):
    store.apply(registered(named(declared)), registered(named("cafe.ttl")))
    assert names(store, url=f"HTTP://host/{asked}") == names(store, urls=(f"http://host/{asked}", "x")) == [declared]


def test_a_publisher_is_its_iri_and_keeps_its_past_under_a_new_name(store):
    twin = named("twin", publisher="City Archive", publisher_iri="urn:town")
    before, after = (
        named("ours", publisher="City Archive"),
        named("ours", publisher="Archives", publisher_iri="urn:city"),
    )
    store.apply(registered(twin), registered(before), gone(before, 10))
    assert names(store, publisher="City Archive") == ["ours"]
    store.apply(registered(after, 20))
    assert names(store, publisher="City Archive") == ["twin"]
    assert store.all(queries.ListTallies(by="publisher", sort="name"), Tally) == [
        Tally(name="Archives", iri="urn:city", total=1, unusable=1, troubled=1),
        Tally(name="City Archive", iri="urn:town", total=1, unusable=0),
    ]
    assert [one.name for one in store.all(queries.ListTallies(by="publisher", name="urn:TOWN"), Tally)] == [
        "City Archive"
    ]
    assert [one.kind for one in store.all(ListNews(publisher="urn:city"), News)] == ["broken"]


@pytest.mark.parametrize(
    ("valid", "health"),
    [
        ([True, None], "usable"),
        ([True, False], "partly"),
        ([None, False], "partly"),
        ([False, False], "unusable"),
        ([None, None], "unknown"),
    ],
)
def test_a_datasets_health(store, valid, health):
    for number, verdict in enumerate(valid):
        store.apply(registered(one := named(number, iri="urn:maps")), probed(one, valid=verdict))
    store.apply(registered(named("other", iri="urn:other")))
    found = store.all(queries.ListDatasets(iris=("urn:maps",), health=health), queries.DatasetHealth)
    assert [(one.iri, one.health, one.total) for one in found] == [("urn:maps", health, 2)]


def test_a_withdrawn_distribution_keeps_its_title_and_leads_to_its_successor(store):
    old = named("data", title="Maps")
    new = replace(old, media_type="text/turtle")
    store.apply(registered(old), fine(old, 5), registered(new, 9), withdrawn(old, 10))
    found = store.ask(queries.Describe(id=old.id), queries.Description)
    assert (found.status.datasets[0].title, found.withdrawn_at) == ("Maps", at(10))
    assert [one.id for one in found.others] == [new.id]
    assert names(store, id=old.id) == []
    store.apply(registered(old, 20))
    found = store.ask(queries.Describe(id=old.id), queries.Description)
    assert (found.status.label, found.withdrawn_at) == ("unchecked", None)


def test_news_is_what_a_publisher_would_want_to_hear(store):
    store.apply(registered(DUMP, 0), fine(DUMP, 1), imported(DUMP, at_s=2))
    store.apply(gone(DUMP, 3, grace_s=10), gone(DUMP, 4, grace_s=10), fine(DUMP, 5), gone(DUMP, 6), gone(DUMP, 7))
    store.apply(probed(DUMP, fingerprint="v2", valid=False, at_s=8), probed(DUMP, fingerprint="v3", at_s=9))
    store.apply(imported(DUMP, fingerprint="v3", at_s=10), withdrawn(DUMP, 11))
    told = store.all(ListNews(limit=2), News)[::-1]
    assert [(one.time, one.kind, one.problem, bool(one.remedy)) for one in told] == [
        (at(3), "failing", "not-found", True),
        (at(5), "recovered", None, False),
        (at(6), "broken", "not-found", True),
        (at(8), "broken", "parse-error", True),
        (at(10), "mended", None, False),
        (at(11), "withdrawn", None, False),
    ]
    assert told[0].grace_ends_at == at(13)


def test_the_trend_keeps_an_outage_that_ends_within_the_hour(store):
    three = [named(number) for number in range(3)]
    store.apply(*(event for one in three for event in (registered(one, 0), fine(one, 0))))
    store.apply(gone(three[0], HOUR_S + 1), gone(three[1], HOUR_S + 2), gone(three[2], HOUR_S + 3, grace_s=99))
    store.apply(*(fine(one, HOUR_S + 9) for one in three))
    first, second = store.ask(queries.TraceTrend(), queries.Trend).items
    assert (first.labels, first.peak) == ({"usable": 3}, {"unreachable": 0, "invalid": 0, "failing": 0})
    assert (second.labels, second.peak) == ({"usable": 3}, {"unreachable": 2, "invalid": 0, "failing": 1})


def test_the_trend_starts_with_what_was_there_before_it(store):
    store.apply(registered(DUMP, 0), gone(DUMP, 0))
    (point,) = store.ask(queries.TraceTrend(), queries.Trend, at_s=100 * DAY_S).items
    assert (point.time, point.labels) == (at(10 * DAY_S), {"unreachable": 1})


def test_a_period_sorts_distributions_into_its_lists(store):
    old, new, again, failing, mended, long_ago = declared = [named(name) for name in "abcdef"]
    store.apply(*(event for one in declared for event in (registered(one, 0), fine(one, 0))))
    store.apply(gone(old, 10), gone(again, 10), gone(long_ago, 10), fine(long_ago, 20))
    store.apply(gone(mended, 50, grace_s=30), gone(mended, 90, grace_s=30))
    store.apply(probed(old, "server-error", at_s=110), gone(new, 120), fine(again, 130), gone(again, 140))
    store.apply(fine(mended, 150), gone(failing, 160, grace_s=999))
    lists = {"newlyBroken": ["b", "c"], "stillBroken": ["a"], "failing": ["d"], "mended": ["e"]}
    assert {section: names(store, section=section, start=at(100)) for section in lists} == lists
    figures = store.ask(MeasurePeriod(start=at(100)), PeriodFigures)
    assert figures.counts == {"lostData": 0, "overdue": 0} | {section: len(found) for section, found in lists.items()}
    assert (figures.repairs, figures.median_time_to_repair_s) == (2, (120 + 100) / 2)


OFFLINE = WentOffline(**stamp("test") | {"time": at(70)}, subject=WHOLE_LOG, data=Outage(since=at(60)))


@pytest.mark.parametrize(
    ("events", "availability"),
    [
        ([], 0.3),
        ([withdrawn(DUMP, 40), registered(DUMP, 90), fine(DUMP, 90)], 0.8),
        ([resumed(40, 90)], 0.6),
        ([OFFLINE], 0.5),
        ([OFFLINE, resumed(60, 80, "offline"), resumed(50, 90)], 0.5),
        ([resumed(40, 8 * DAY_S, "clock"), resumed(8 * DAY_S, 50, "clock")], 0.333333),
        ([fine(DUMP, 8 * DAY_S), gone(DUMP, 50)], 0.3),
    ],
)
def test_availability_counts_only_time_that_was_watched(store, events, availability):
    store.apply(registered(DUMP, -50), fine(DUMP, 0), gone(DUMP, 30, grace_s=999), *events)
    figures = store.ask(MeasurePeriod(start=at(-100)), PeriodFigures, at_s=100)
    assert [figures.availability, figures.hosts[0].availability, figures.formats[0].availability] == [availability] * 3


def test_what_no_report_can_ask_for_is_forgotten(store):
    kept = named("kept")
    store.apply(registered(DUMP, 0), registered(kept, 0), gone(DUMP, 1), gone(kept, 1), withdrawn(DUMP, 2))
    store.apply(gone(kept, 500 * DAY_S))
    store.database.state.commit()
    assert store.ask(queries.Describe(id=DUMP.id), queries.Description).status is None
    assert store.all(ListNews(), News) == []
    figures = store.ask(MeasurePeriod(start=at(470 * DAY_S)), PeriodFigures)
    assert (figures.counts["stillBroken"], figures.availability) == (1, 0)


def test_every_answer_fits_in_a_message(store):
    long = "é" * 1000
    datasets = tuple(Dataset(iri=f"urn:{n}", title=long, publisher=f"{n}{long}") for n in range(700))
    shared = [declaration("http://host/sparql", media_type=f"x/{n}", datasets=datasets) for n in range(2)]
    store.apply(*(event for one in shared for event in (registered(one, 0), gone(one, 1))))
    for query in (
        Search(),
        queries.Describe(id=shared[0].id),
        queries.Summarise(),
        queries.ListTallies(by="publisher", limit=1000),
        queries.ListDatasets(limit=1000),
        ListNews(),
    ):
        assert 1000 < len(store.json(query)) < MESSAGE_BYTES
    assert len(store.all(Search(), Status)) == 2


@pytest.mark.parametrize("kind", [Search, queries.ListDatasets, ListNews])
@pytest.mark.parametrize("cursor", ["nonsense", "é", "", "WyJ1cmwiLDk5OTk5OTk5OTk5OTk5OTk5OTksImEiLCJiIl0"])
def test_a_cursor_that_no_page_gave_is_refused(store, kind, cursor):
    with pytest.raises(BadQueryError, match="cursor"):
        store.json(kind(cursor=cursor))


def test_a_long_list_is_not_counted_for_every_page_and_its_rows_are_never_stale(store, monkeypatch):
    monkeypatch.setattr(lists, "_PAGE_S", -1.0)
    monkeypatch.setattr(reading, "_REUSED_FOR", 1e9)
    declared = [declaration(f"http://host{number:03}/", source="ab"[number % 2]) for number in range(200)]
    store.apply(*map(registered, declared))
    assert store.all(queries.Declared(source="a", limit=1), Declaration) == declared[::2]
    store.apply(withdrawn(declared[2]))
    first = store.ask(queries.Declared(source="a", limit=1), queries.DeclarationPage)
    second = store.ask(queries.Declared(source="a", limit=1, cursor=first.next), queries.DeclarationPage)
    assert (first.total, second.total, second.items) == (99, 100, [declared[4]])
