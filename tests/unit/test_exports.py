"""Statuses as quality measurements, spreadsheets and reports."""

import csv
import io
import re
from datetime import timedelta
from html.parser import HTMLParser

import msgspec
import pytest
import rdflib
from msgspec.structs import replace
from rdflib import PROV, Graph, Namespace, URIRef

from disthealth.documents import Change, ChangeData, Dataset, Status
from disthealth.rule import NO_VERDICT
from disthealth_cli.commands.freshness import in_words
from disthealth_cli.reports.table import change_line
from disthealth_core.exports import quality, report, report_page, wording
from disthealth_core.exports.spreadsheet import COLUMNS, cell_of, csv_of, row_of
from disthealth_core.messages.health import Concern, SystemHealth
from disthealth_core.messages.queries import MeasurePeriod, PeriodFigures, PeriodReport, Search
from disthealth_core.urls import host_of
from tests.support.events import START, declaration, imported, probed, registered
from tests.support.stored import stored

DQV, NDE, OURS = Namespace("http://www.w3.org/ns/dqv#"), Namespace("https://def.nde.nl/"), Namespace("urn:disthealth:")
RDF_VALID, REACHABLE = "distribution-rdf-valid", "urn:disthealth:distribution-reachable"
USABILITY = "urn:disthealth:distribution-usability"
MAPS = Dataset(iri="http://example.org/maps#it", title="Cartes d'Orléans", publisher="Musée", publisher_iri="urn:musee")
DUMP = declaration(datasets=(MAPS,), iris=("urn:maps:dump",))
TABLE = replace(DUMP, kind="other", media_type="text/csv")
HOSTILE = '=1+1 <script>alert("x")</script>'


def status_after(declared, *events):
    with stored() as store:
        store.apply(registered(declared), *events)
        return store.all(Search(), Status)[0]


def measured(status):
    graph = Graph().parse(data=quality.turtle([status]), format="turtle")
    pairs = list(graph.subject_objects(DQV.isMeasurementOf))
    found = {str(metric).rpartition("#")[2]: graph.value(one, DQV.value).value for one, metric in pairs}
    assert len(found) == len(pairs)
    return found


@pytest.mark.parametrize(
    ("declared", "events", "expected"),
    [
        (DUMP, [], {}),
        (DUMP, [probed(DUMP, "rate-limited")], {}),
        (DUMP, [probed(DUMP, "not-found")], {REACHABLE: False, USABILITY: "unusable"}),
        (DUMP, [probed(DUMP, valid=True)], {REACHABLE: True, USABILITY: "usable", RDF_VALID: True}),
        (
            DUMP,
            [probed(DUMP, valid=True), imported(DUMP, valid=False)],
            {REACHABLE: True, USABILITY: "unusable", RDF_VALID: False},
        ),
        (DUMP, [probed(DUMP), imported(DUMP), probed(DUMP, fingerprint="v2")], {REACHABLE: True, USABILITY: "unknown"}),
        (
            TABLE,
            [probed(TABLE, valid=False, syntax="text/csv")],
            {REACHABLE: True, USABILITY: "unusable", "urn:disthealth:distribution-valid": False},
        ),
    ],
)
def test_only_the_deciding_verdict_is_measured_and_only_rdf_by_the_rdf_metric(declared, events, expected):
    assert measured(status_after(declared, *events)) == expected


@pytest.mark.parametrize("url", ["http://host/a b[1]", "no url at all"])
def test_a_dead_link_is_tied_to_its_dataset_and_distribution_with_the_reason(url):
    declared = replace(DUMP, url=url)
    page = quality.turtle([status_after(declared, probed(declared, "not-found", message='A "quoted"\\ word'))])
    graph = Graph().parse(data=page + quality.turtle([]) + page, format="turtle")
    reason = DQV.hasQualityMeasurement / PROV.wasGeneratedBy / PROV.qualifiedUsage / NDE["failure#reason"]
    for owner in (MAPS.iri, "urn:maps:dump"):
        assert set(graph.objects(URIRef(owner), reason)) == {OURS["finding:not-found"]}
    assert {type(one) for one in graph.objects(None, DQV.computedOn)} == {URIRef}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_register_finds_deep_verdicts_on_rdf_and_no_others_in_a_graph_for_each_dataset():
    version = '|88|etag:"a"'
    deep = [probed(DUMP, fingerprint=version, valid=True), imported(DUMP, fingerprint=version, valid=False)]
    others = [
        status_after(DUMP, probed(DUMP, valid=True)),
        status_after(DUMP, *deep, probed(DUMP, fingerprint="v2", valid=True)),
        status_after(TABLE, probed(TABLE, syntax="text/csv"), imported(TABLE)),
    ]
    assert quality.named_graphs(others) == b""
    graphs = rdflib.Dataset()
    graphs.parse(data=quality.named_graphs([status_after(DUMP, *deep)]), format="nquads")
    name = "https://data.netwerkdigitaalerfgoed.nl/dkg/distribution-validity/http%3A%2F%2Fexample.org%2Fmaps%23it"
    rows = graphs.graph(URIRef(name)).query(
        f"""SELECT ?value ?fingerprint ?reason {{
            <{MAPS.iri}> dcat:distribution/dcat:accessURL ?url .
            ?one dqv:computedOn ?url ; dqv:isMeasurementOf <{NDE}metric#{RDF_VALID}> ; dqv:value ?value ;
                <{NDE}probe#sourceFingerprint> ?fingerprint ;
                prov:wasGeneratedBy/prov:qualifiedUsage/<{NDE}failure#reason> ?reason }}""",
        initNs={"dqv": DQV, "prov": PROV, "dcat": rdflib.DCAT},
    )
    assert [tuple(map(str, row)) for row in rows] == [
        ("false", "|88", f"{NDE}distribution-validity-failure#parse-error")
    ]


def rows_in(data):
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))


def test_a_spreadsheet_has_every_publisher_and_runs_no_formula():
    shared = replace(DUMP, datasets=(Dataset(title=HOSTILE, publisher="Mills"), MAPS))
    status = replace(status_after(shared, probed(shared, valid=True)), record_count=0)
    (row,) = rows_in(csv_of([COLUMNS], first=True) + csv_of([row_of(status)], first=False))
    assert (row["publisher"], row["publisherIri"], row["recordCount"]) == ("Mills | Musée", "urn:musee", "0")
    assert (row["dataset"], row["distributionIri"]) == (f"'{HOSTILE} | {MAPS.title}", "urn:maps:dump")


async def written(form, broken=3):
    hostile = Dataset(title=HOSTILE, publisher=HOSTILE, publisher_iri="urn:x")
    with stored() as store:
        for number in range(broken):
            one = declaration(f"http://<b>/{number}", media_type="<i>", datasets=(hostile,))
            store.apply(registered(one, 0), probed(one, "not-found", at_s=5, message=HOSTILE))

        async def pages(section):
            for status in store.all(Search(section=section, start=START), Status):
                yield [status]
                yield []

        figures = store.ask(MeasurePeriod(start=START, publisher="urn:x"), PeriodFigures, at_s=10)
        return b"".join([chunk async for chunk in report.chunks(form, figures, pages, "https://health.example/")])


@pytest.mark.parametrize("broken", [0, 3])
async def test_a_report_in_json_and_csv_joins_its_pages(broken):
    found = msgspec.json.decode(await written("json", broken), type=PeriodReport)
    assert (len(found.newly_broken), found.still_broken, found.availability) == (broken, [], 0 if broken else None)
    assert [row["section"] for row in rows_in(await written("csv", broken))] == ["newlyBroken"] * broken


async def test_a_report_in_html_shows_strangers_text_as_text_and_says_what_it_leaves_out(monkeypatch):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    monkeypatch.setattr(report_page, "LISTED", 2)
    parser.feed((await written("html")).decode())
    assert (tags.count("a"), {"script", "i", "link", "img"} & set(tags)) == (2, set())
    assert {HOSTILE, f"Distribution health: {HOSTILE}", "http://<b>/1", "<b>", "Newly broken (3)"} <= set(texts)
    assert any("The first 2 are listed" in text for text in texts)
    assert b"0 distributions at the end" in await written("html", broken=0)


def test_a_host_that_fails_within_grace_is_not_drawn_green_in_a_report():
    with stored() as store:
        store.apply(registered(DUMP, 0), probed(DUMP, valid=True, at_s=1), probed(DUMP, "server-error", at_s=5))
        page = report_page.page_of(store.ask(MeasurePeriod(start=START), PeriodFigures, at_s=10), {}, None)
    rows = re.findall(r'<th scope="row">(.*?)</th>.*?<rect class="(\w+)" x="0%" width="100.0%"', page, re.S)
    assert rows == [("N-Triples", "failing"), (host_of(DUMP.url), "failing")]


@pytest.mark.parametrize(("share", "shown"), [(0.99999, "99.9%"), (1, "100%"), (0.29, "29%"), (0, "0%")])
def test_only_what_never_failed_shows_as_100_percent(share, shown):
    assert wording.percent(share) == shown


@pytest.mark.parametrize(("message", "word"), [(None, "reachable"), ("Not checked. It met a bot wall.", "unchecked")])
def test_a_change_to_what_is_not_checked_is_not_printed_as_reachable(message, word):
    about = {"url": DUMP.url, "media_type": None, "kind": "rdf", "fingerprint": None, "previous": None}
    data = ChangeData(sequence=1, caused_by=1, current=NO_VERDICT, message=message, **about)
    assert word in change_line(Change(id="1", subject=DUMP.id, time=START, data=data))


def test_a_monitor_that_makes_no_progress_says_how_old_its_answers_are():
    full = SystemHealth(faults=(Concern(topic="store", message="The store is full."),))
    assert in_words(SystemHealth(), START, START) == []
    assert in_words(full, START, START + timedelta(hours=5)) == [
        "The monitor is not making progress. The store is full. "
        "These answers are at least 5 hours old: the last probe was at 2026-03-01 00:00:00Z."
    ]


@pytest.mark.parametrize(
    ("text", "cell"),
    [("x;=1+1;", "x;'=1+1;"), ('a; "@SUM(1)', "a;' \"@SUM(1)"), ("a\t-2", "a\t'-2"), ("Maps; plans", "Maps; plans")],
)
def test_no_part_of_a_cell_is_a_formula_wherever_a_spreadsheet_splits_it(text, cell):
    assert cell_of(text) == cell
