"""What is in the data and when it changed; and a distribution that outlives its URL."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from disthealth.documents import Column, Dataset, Status, Summary, Update
from disthealth_core.exports.wording import update_in_words
from disthealth_core.messages import queries
from disthealth_core.messages.events import Withdrawal
from disthealth_core.messages.queries import DataUpdate, ListNews, ListUpdates, News, Search
from disthealth_core.records.mail import LastMail
from disthealth_notifier.mail.news import link_of, news_for
from disthealth_rollup.fold.format3 import missing_columns
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.views.data_warnings import overdue_among
from tests.support.events import DAY_S, START, declaration, imported, parsed, probed, registered, resumed, withdrawn
from tests.support.stored import stored

TREES = declaration("http://host/trees")
DAILY = Dataset(iri="urn:daily", frequency_days=1)


@pytest.fixture
def store():
    with stored() as opened:
        yield opened


def version(name, rows, columns="id street", at_s=0, declared=TREES, digest=None):
    seen = probed(declared, fingerprint=name, valid=True, at_s=at_s)
    return seen, parsed(declared, rows, columns, fingerprint=name, digest=digest or name, at_s=at_s)


def status(store, declared=TREES):
    (found,) = store.all(Search(id=declared.id), Status)
    return found


def codes(store, declared=TREES):
    return [warning.code for warning in status(store, declared).warnings]


def updates(store, **filters):
    found = store.all(ListUpdates(limit=1, **filters), DataUpdate)
    return [(one.previous_record_count, one.record_count, one.added_columns, one.removed_columns) for one in found]


def news(store):
    return [(one.url.rpartition("/")[2], one.kind) for one in store.all(ListNews(), News)][::-1]


def test_only_other_data_is_an_update(store):
    store.apply(registered(TREES), *version("v1", 100), *version("v2", 100, digest="v1"))
    store.apply(probed(TREES, fingerprint="v3"), imported(TREES, fingerprint="v3", valid=False, job="j"))
    store.apply(*version("v4", 100, digest="v1"))
    assert (updates(store), status(store).updated_at) == ([], None)
    store.apply(*version("v5", 130, "street id", at_s=5))
    assert (updates(store), codes(store)) == ([(100, 130, (), ())], [])
    assert status(store).updated_at == START + timedelta(seconds=5)
    assert [one.name for one in status(store).columns] == ["street", "id"]
    assert (updates(store, host="host"), updates(store, host="other")) == (updates(store), [])


def test_an_outside_importer_makes_no_update():
    ledger, (seen, ours) = Ledger(), version("v2", 5)
    events = registered(TREES), *version("v1", 100), seen, replace(ours, data=replace(ours.data, job=None))
    assert not [one for n, event in enumerate(events, 1) for one in ledger.apply(n, event) if isinstance(one, Update)]
    assert ledger.records[TREES.id].verdict.origin == "outside"


def test_losses_stand_until_the_next_update_or_for_30_days(store):
    store.apply(registered(TREES), *version("v1", 100), *version("v2", 49, "id road"))
    assert updates(store) == [(100, 49, ("road",), ("street",))]
    assert (status(store).label, codes(store)) == ("usable", ["columns-removed", "records-dropped"])
    assert store.ask(queries.MeasurePeriod(start=START), queries.PeriodFigures).counts["lostData"] == 1
    store.apply(probed(TREES, fingerprint="v2", at_s=29 * DAY_S))
    assert len(store.all(Search(warning="records-dropped"), Status)) == 1
    store.apply(probed(TREES, fingerprint="v2", at_s=30 * DAY_S))
    assert (codes(store), store.ask(queries.Summarise(), Summary).warnings) == ([], {})
    store.apply(*version("v3", 10, "id road", at_s=31 * DAY_S))
    assert codes(store) == ["records-dropped"]
    store.apply(*version("v4", 5, "id road", at_s=32 * DAY_S))
    assert codes(store) == []


@pytest.mark.parametrize(
    ("before", "after", "missing"),
    [
        ("a b", "b a c", ()),
        ("2025:a 2025:b notes:c", "2026:a 2026:b notes:c", ()),
        ("a b", "trees:a trees:b notes:c", ()),
        ("trees:id parks:id parks:area", "trees:id parks:area", ("id",)),
        ("trees:id parks:id", "trees:id", ("id",)),
    ],
)
def test_a_column_is_missing_from_its_own_table_unless_that_was_renamed(before, after, missing):
    def columns(text):
        parts = (word.rpartition(":") for word in text.split())
        return [Column(name=name, type="string", table=table or None) for table, _, name in parts]

    assert missing_columns(columns(before), columns(after)) == missing


def dated(name, modified_day, probed_day, dataset=DAILY, **declared):
    one = declaration(f"http://host/{name}", datasets=(dataset,), **declared)
    date = "" if modified_day is None else (START + timedelta(days=modified_day)).isoformat()
    return registered(one), probed(one, fingerprint=f"{date}|9", undated=not date, at_s=probed_day * DAY_S)


@pytest.mark.parametrize(
    ("files", "is_overdue"),
    [
        ([dated("a", 0, 5)], False),
        ([dated("a", 0, 5.1)], True),
        ([dated("a", 0, 99), dated("b", 98, 99)], False),
        ([dated("a", 0, 99), dated("b", None, 99)], False),
        ([dated("a", 0, 99), dated("page", None, 99, landing=True)], True),
        ([dated("a", 0, 99), dated("b", 0, 99)[:1]], False),
        ([dated("a", -20_000, 99)], False),
        ([dated("a", 0, 99, Dataset(iri="urn:daily"))], False),
    ],
)
def test_a_dataset_is_overdue_when_all_its_files_were_seen_to_be_old(store, files, is_overdue):
    store.apply(*(event for events in files for event in events))
    count = len(files) * is_overdue
    assert overdue_among(store.database.state.ledger.records.values()) == ({"urn:daily"} if is_overdue else set())
    assert len(store.all(Search(warning="overdue"), Status)) == count
    assert sum(one.code == "overdue" for found in store.all(Search(), Status) for one in found.warnings) == count
    figures = store.ask(queries.MeasurePeriod(start=START), queries.PeriodFigures, at_s=300 * DAY_S)
    assert (figures.overdue_datasets, figures.counts["overdue"]) == (is_overdue, count)


def test_a_file_that_only_gets_new_dates_becomes_overdue_and_an_update_ends_that(store):
    daily = replace(TREES, datasets=(DAILY,))
    store.apply(registered(daily))
    for day, digest, wanted in ((0, "a", []), (4, "a", []), (6, "a", ["overdue"]), (7, "b", [])):
        fingerprint = f"{(START + timedelta(days=day)).isoformat()}|9"
        store.apply(*version(fingerprint, 5, at_s=day * DAY_S, declared=daily, digest=digest))
        assert codes(store) == wanted


def test_a_file_is_mended_only_by_a_verdict_as_deep_as_the_one_that_failed(store):
    store.apply(registered(TREES), probed(TREES, valid=True), imported(TREES, valid=False))
    store.apply(probed(TREES, fingerprint="v2", valid=True))
    assert (status(store).label, codes(store), news(store)) == ("usable", ["awaiting-parse"], [("trees", "broken")])
    store.apply(imported(TREES, fingerprint="v2", valid=False), probed(TREES, fingerprint="v3", valid=True))
    assert news(store) == [("trees", "broken")]
    store.apply(imported(TREES, fingerprint="v3"))
    assert (codes(store), news(store)) == ([], [("trees", "broken"), ("trees", "mended")])


def test_an_invalid_file_that_can_no_longer_be_judged_is_not_mended(store):
    store.apply(registered(TREES), probed(TREES, valid=False), probed(TREES, fingerprint="v2"))
    link, events = replaced(TREES, "trees.txt", 0)
    store.apply(*events, probed(link, fingerprint="v2"))
    assert news(store) == [("trees", "broken")]
    told = LastMail().with_conditions({link.id: "invalid"})
    assert not news_for(told, [link_of(status(store, link))]).is_worth_a_mail
    store.apply(probed(link, fingerprint="v3", valid=True))
    assert news(store) == [("trees", "broken"), ("trees.txt", "mended")]
    assert len(news_for(told, [link_of(status(store, link))]).mended) == 1


def test_whoever_asks_about_a_shared_url_gets_their_own_dataset(store):
    first = Dataset(iri="urn:a", title="A", publisher="Alpha", hvd_categories=("x",))
    second = Dataset(iri="urn:b", title="B", publisher="Beta")
    store.apply(registered(declaration("http://host/shared", datasets=(first, second))))
    for filters, wanted in (({}, first), ({"publisher": "Beta"}, second), ({"dataset": "urn:b"}, second)):
        assert [one.datasets[0] for one in store.all(Search(**filters), Status)] == [wanted]
    assert [one.iri for one in store.all(queries.ListDatasets(high_value=True), queries.DatasetHealth)] == ["urn:a"]


def replaced(old, name, at_s):
    new = declaration(f"http://host/{name}", succeeds=old.id)
    gone = replace(withdrawn(old, at_s), data=Withdrawal(source=old.source, successor=new.id))
    return new, (registered(new, at_s), gone)


def test_a_new_url_mends_a_broken_link_and_the_old_one_leads_to_it(store):
    store.apply(registered(TREES, 0), probed(TREES, "not-found", at_s=10))
    second, events = replaced(TREES, "second", 20)
    store.apply(*events)
    assert status(store, second).label == "unchecked"
    third, events = replaced(second, "third", 30)
    store.apply(probed(second, "not-found", at_s=20), *events, probed(third, valid=True, at_s=40))
    assert news(store) == [("trees", "broken"), ("third", "mended")]
    figures = store.ask(queries.MeasurePeriod(start=START), queries.PeriodFigures, at_s=60)
    assert (figures.counts["mended"], figures.median_time_to_repair_s) == (1, 30)
    assert store.ask(queries.Describe(id=TREES.id), queries.Description).successor.id == third.id
    assert store.ask(queries.Describe(id=third.id), queries.Description).predecessors == (second.id, TREES.id)
    assert store.ask(queries.MeasureAvailability(id=third.id), queries.Availability, at_s=60).share == 0.5


def test_a_signed_link_keeps_its_verdict_its_data_and_its_grace(store):
    store.apply(registered(TREES), *version("v1", 100))
    link, labels = TREES, []
    for day in range(1, 12):
        link, events = replaced(link, f"trees?Expires={day}", day * DAY_S)
        store.apply(*events, probed(link, "ok" if day < 3 else "server-error", at_s=day * DAY_S))
        labels.append((status(store, link).label, status(store, link).record_count))
    assert labels == [("usable", 100)] * 9 + [("unreachable", 100)] * 2
    assert [kind for _, kind in news(store)] == ["failing", "broken"]


def test_updates_under_an_earlier_url_fit_the_filters_of_today(store):
    store.apply(registered(TREES), *version("v1", 100), *version("v2", 3))
    link = TREES
    for day in (1, 2):
        link, events = replaced(link, f"trees?Expires={day}", day * DAY_S)
        store.apply(*events, probed(link, fingerprint="v2", valid=True, at_s=day * DAY_S))
    assert codes(store, link) == ["records-dropped"]
    for filters in ({}, {"warning": "records-dropped"}, {"url": link.url}, {"url": TREES.url}, {"state": "usable"}):
        found = store.all(ListUpdates(**filters), DataUpdate)
        assert (filters, [(one.id, one.url) for one in found]) == (filters, [(TREES.id, TREES.url)])
    assert updates(store, warning="columns-removed") == updates(store, url="http://host/other") == []


@pytest.mark.parametrize(
    ("kind", "media_type", "words"), [("rdf", "text/turtle", "3 triples"), ("other", "text/csv", "3 records")]
)
def test_an_update_is_told_in_the_unit_of_its_file(store, kind, media_type, words):
    declared = declaration("http://host/trees", kind=kind, media_type=media_type)
    events = registered(declared), *version("v1", 100, declared=declared), *version("v2", 3, declared=declared)
    store.apply(*events)
    ledger = Ledger()
    (published,) = [one for n, event in enumerate(events, 1) for one in ledger.apply(n, event) if type(one) is Update]
    (listed,) = store.all(ListUpdates(), DataUpdate)
    assert update_in_words(listed) == update_in_words(published.data) == f"{words}, from 100."


def test_saving_a_table_as_utf_8_loses_no_column():
    lossy, sound, other = ([Column(name=name, type="integer")] for name in ("ann\ufffde", "année", "annèe"))
    assert (missing_columns(lossy, sound), missing_columns(sound, lossy)) == ((), ())
    assert missing_columns(sound, other) == ("année",)


def test_a_stop_is_left_out_of_grace_before_it_is_logged_and_after(store):
    def grace_ends_on_day(now_day, last_watched_day):
        present = store.database.state.present(*(START + timedelta(days=day) for day in (now_day, last_watched_day)))
        store.present = present
        return (status(store).reachability.grace_ends_at - START) / timedelta(days=1)

    store.apply(registered(TREES), probed(TREES, at_s=0), probed(TREES, "not-found", at_s=DAY_S))
    assert (grace_ends_on_day(2, 2), grace_ends_on_day(32, 2)) == (8, 38)
    store.apply(resumed("stopped", 2 * DAY_S, 32 * DAY_S))
    assert (grace_ends_on_day(32, 2), grace_ends_on_day(33, 33)) == (38, 38)


def test_accessibility_counts_status_codes_without_grace(store):
    answers = {
        "a": ("ok", 200),
        "b": ("not-found", 404),
        "c": ("content-type-mismatch", 200),
        "d": ("network-error", None),
    }
    for name, (outcome, code) in answers.items():
        one = declaration(f"http://host/{name}")
        store.apply(registered(one), probed(one, at_s=0), probed(one, outcome, status_code=code, at_s=1))
    for name, landing in (("page", True), ("api", False)):
        store.apply(registered(one := declaration(f"http://host/{name}", via="dcat:accessURL", landing=landing)))
    store.apply(probed(one, "rate-limited", status_code=429, at_s=1))
    mqa = store.ask(queries.MeasurePeriod(start=START), queries.PeriodFigures).mqa
    assert (mqa.download_url.share, mqa.download_url.status_codes) == (0.5, {"200": 2, "404": 1, "none": 1})
    assert (mqa.access_url.requested, mqa.access_url.share, mqa.with_download_url) == (1, 0, 0.8)


def test_a_search_finds_every_title_and_a_dataset_opens_without_an_iri(store):
    dataset = Dataset(title="Bomen", publisher="Gent")
    store.apply(registered(replace(TREES, title="Export 2026", other_titles=("Arbres",), datasets=(dataset,))))
    assert [len(store.all(Search(q=words), Status)) for words in ("arbres", "export", "trees mills")] == [1, 1, 0]
    assert store.all(queries.ListDatasets(title="gent"), queries.DatasetHealth) == []
    (found,) = store.all(queries.ListDatasets(title="bomen"), queries.DatasetHealth)
    assert [one.id for one in store.all(Search(dataset=found.key), Status)] == [TREES.id]
