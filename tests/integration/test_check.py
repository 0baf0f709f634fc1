"""`disthealth check`: its manners, its exit status, its reports and the Python call."""

import csv
import io
import json
import re
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rdflib import RDF, Graph, Literal, Namespace, URIRef
from rdflib.namespace import DCAT, PROV, SH
from typer.testing import CliRunner

from disthealth_cli import terminal
from disthealth_cli.api import check, check_async
from disthealth_cli.main import app
from tests.support.samples import (
    BAD_LINE,
    CSV,
    HTML,
    NT,
    PREFIXES,
    SMALL,
    TABLE,
    WEB_PAGE,
    checked,
    command,
    description,
    gist,
)
from tests.support.site import Page, Site, redirect

DQV = Namespace("http://www.w3.org/ns/dqv#")
NDE = Namespace("https://def.nde.nl/")
GUIDE = Path(__file__).parents[2] / "docs/publishers.md"
PAGES = {
    "/good": Page(SMALL, NT),
    "/bad": Page(SMALL + BAD_LINE, NT),
    "/gone": Page(status=404),
    "/plain": Page(SMALL, "text/plain"),
    "/busy": Page(status=429),
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "catalogue.ttl").write_text(text, encoding="utf-8")
        return tmp_path / "catalogue.ttl"

    return save


@pytest.fixture
def mixed(site, saved):
    site.pages = dict(PAGES)
    return saved(description(*((site.url + path, NT) for path in PAGES)))


@pytest.fixture
def run(monkeypatch):
    """The command, in this process, whose logging and garbage collector it must leave alone."""
    monkeypatch.setattr(terminal, "_prepare_process", lambda: None)
    return lambda *words: CliRunner().invoke(app, ["check", "--allow-private", "--timeout", "20s", *map(str, words)])


@pytest.mark.parametrize(("options", "most"), [({}, 4), ({"per_host": 2}, 2), ({"concurrency": 3}, 3)])
async def test_a_host_gets_as_many_requests_at_once_as_allowed(site, saved, options, most):
    together = threading.Barrier(most, timeout=15)

    def page(_):
        together.wait()
        return Page(SMALL, NT, delay_s=0.03)

    site.pages["*"] = page
    found = await checked(saved(description(*((f"{site.url}/{n}", NT) for n in range(12)))), **options)
    assert (site.most_at_once, len(site.asked), set(map(gist, found))) == (most, 12, {"usable"})


async def test_nobody_waits_behind_a_slow_host(site, saved):
    reached = threading.Event()
    site.pages["*"] = lambda _: Page(SMALL, NT) if reached.wait(15) else Page(status=504)
    with Site({"*": lambda _: reached.set() or Page(SMALL, NT)}) as quick:
        entries = [(f"{site.url}/{n}", NT) for n in range(10)] + [(quick.url, NT)]
        assert set(map(gist, await checked(saved(description(*entries)), concurrency=5))) == {"usable"}


async def test_identical_declarations_cost_one_request_that_names_us(site, saved):
    site.pages["/a"] = Page(SMALL, NT)
    source = saved(description(*((f"{site.url}/a#{n}", NT) for n in range(5))))
    (status,) = await checked(source, contact="ops@ships.example")
    (asked,) = site.asked
    assert len(status.datasets) == 5
    assert re.fullmatch(r"disthealth/\S+ \(\+ops@ships.example\)", asked.headers["User-Agent"])


async def test_a_429_pauses_the_host_and_is_asked_again(site, saved):
    first = iter([Page(status=429, headers={"Retry-After": "1"})])
    site.pages["*"] = lambda _: next(first, Page(SMALL, NT))
    found = await checked(saved(description((f"{site.url}/a", NT), (f"{site.url}/b", NT))), per_host=1)
    assert [gist(status) for status in found] == ["usable"] * 2
    # Only a lower bound: a busy machine makes the pause longer.
    assert site.asked[1].at - site.asked[0].at > 0.95


@pytest.mark.parametrize("wait", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT", "soon", None])
async def test_a_long_pause_is_not_waited_for_and_accuses_nobody(site, saved, wait):
    site.pages["*"] = Page(status=429, headers={"Retry-After": wait})
    found = await checked(saved(description(*((f"{site.url}/{n}", NT) for n in range(3)))), per_host=1)
    assert ([gist(status) for status in found], len(site.asked)) == (["unchecked rate-limited"] * 3, 1)


@pytest.mark.parametrize(("cap", "usable"), [(2, 3), (0, 5)])
async def test_the_cap_counts_for_each_dataset(site, saved, cap, usable):
    site.pages["*"] = Page(SMALL, NT)
    text = (
        f"@base <{site.url}> . {PREFIXES} [] void:dataDump <1.nt>, <2.nt>, <3.nt>, <4.nt> . [] void:dataDump <5.nt> ."
    )
    found = await checked(saved(text), max_per_dataset=cap)
    assert sorted(map(gist, found)) == ["unchecked not-checked"] * (5 - usable) + ["usable"] * usable
    assert len(site.asked) == usable


@pytest.mark.parametrize(
    ("path", "on_error", "on_warning"),
    [("/good", 0, 0), ("/bad", 1, 1), ("/gone", 1, 1), ("/plain", 0, 1), ("/busy", 0, 0)],
)
def test_the_exit_status_follows_the_findings(site, run, path, on_error, on_warning):
    site.pages, target = PAGES, ("--url", site.url + path, "--media-type", NT)
    assert (run(*target).exit_code, run(*target, "--fail-on", "warning").exit_code) == (on_error, on_warning)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ((), "Name what to check"),
        (("absent.ttl",), "absent.ttl: No such file"),
        (("--url", "x", "--media-type", "what"), "not a media type"),
        (("--url", "x", "--timeout", "soon"), "not a duration"),
    ],
)
def test_a_check_that_cannot_run_exits_2(run, words, says):
    done = run(*words)
    assert (done.exit_code, done.stdout) == (2, "")
    assert says in done.stderr


def test_the_table_puts_failures_first_each_with_its_remedy(run, mixed):
    table = run(mixed).stdout
    assert re.findall(r"^(\S) .*?(?:\[(.*)\])?: 1?\d$", table, re.M) == [
        ("✗", "parse-error"),
        ("✗", "not-found"),
        ("!", "generic-type"),
        ("?", "rate-limited"),
        ("✓", ""),
    ]
    assert table.count("Fix: ") == 2
    assert "5 distributions: 2 unusable, 2 usable, 1 unchecked; 2 with warnings." in table


def test_a_long_group_is_shortened_unless_all_is_asked(site, saved, run):
    source = saved(description(*((f"{site.url}/{n}", NT) for n in range(25))))
    short, full = run(source).stdout, run(source, "--all").stdout
    assert (short.count(site.url), full.count(site.url), "and 15 more" in short) == (10, 25, True)


@pytest.mark.parametrize(
    ("statements", "page"),
    [
        ("dcat:distribution [ dcat:downloadURL <a>; dct:format 'CSV' ]", "foaf:page"),
        ("s:distribution [ s:contentUrl <a>; s:encodingFormat 'CSV' ]", "schema:documentation"),
    ],
)
async def test_a_remedy_speaks_the_vocabulary_of_the_description(site, saved, statements, page):
    site.pages["/a"] = Page(WEB_PAGE, HTML)
    (status,) = await checked(saved(f"@base <{site.url}> . {PREFIXES} [] {statements} ."))
    assert page in status.remedy


def test_json_has_a_summary_and_a_status_for_each(run, mixed):
    report = json.loads(run(mixed, "--format", "json").stdout)
    assert report["summary"]["states"] == {"usable": 2, "unusable": 2, "unknown": 1}
    bad = report["distributions"][1]
    assert bad["usability"] == {"state": "unusable", "cause": "invalid", "shallow": True}
    assert bad["verdicts"][0]["validatedFingerprint"] == bad["reachability"]["fingerprint"]


def test_csv_has_a_row_for_each(run, mixed):
    rows = list(csv.DictReader(io.StringIO(run(mixed, "--format", "csv").stdout_bytes.decode("utf-8-sig"))))
    assert [row["problem"] for row in rows] == ["", "parse-error", "not-found", "", ""]


@pytest.mark.parametrize(("fail_on", "more"), [("error", []), ("warning", ["generic-type"])])
def test_junit_has_a_case_for_each_and_a_failure_for_each_error(run, mixed, fail_on, more):
    root = ElementTree.fromstring(run(mixed, "--format", "junit", "--fail-on", fail_on).stdout_bytes)
    assert [failure.get("type") for failure in root.iter("failure")] == ["parse-error", "not-found", *more]
    assert root.attrib == {"tests": "5", "failures": str(2 + len(more)), "errors": "0", "skipped": "1"}


def test_shacl_has_a_result_for_each_finding(site, run, mixed):
    graph = Graph().parse(data=run(mixed, "--format", "shacl").stdout, format="turtle")
    report = graph.value(None, RDF.type, SH.ValidationReport)
    terms = (SH.focusNode, SH.resultPath, SH.value, SH.resultSeverity)
    assert graph.value(report, SH.conforms) == Literal(False)
    assert {tuple(graph.value(one, term) for term in terms) for one in graph.objects(report, SH.result)} == {
        (URIRef(f"urn:file:{n}"), DCAT.downloadURL, URIRef(site.url + path), SH[severity])
        for n, path, severity in [
            (1, "/bad", "Violation"),
            (2, "/gone", "Violation"),
            (3, "/plain", "Warning"),
            (4, "/busy", "Info"),
        ]
    }


def test_dqv_has_a_measurement_for_each_verdict_under_a_stable_name(site, run, mixed):
    graph, again = (Graph().parse(data=run(mixed, "--format", "dqv").stdout, format="turtle") for _ in range(2))
    validity = graph.subjects(DQV.isMeasurementOf, NDE["metric#distribution-rdf-valid"])
    measured = {str(graph.value(one, DQV.computedOn)).removeprefix(site.url): one for one in validity}
    values = {path: graph.value(one, DQV.value).value for path, one in measured.items()}
    assert values == {"/good": True, "/bad": False, "/plain": True}
    assert set(graph.subjects()) == set(again.subjects())
    bad = measured["/bad"]
    assert graph.value(bad, DQV.isMeasurementOf) == NDE["metric#distribution-rdf-valid"]
    assert str(graph.value(bad, NDE["probe#sourceFingerprint"])) == f"2026-01-05T10:00:00.000Z|{len(SMALL + BAD_LINE)}"
    (usage,) = graph.objects(bad, PROV.wasGeneratedBy / PROV.qualifiedUsage)
    assert graph.value(usage, NDE["failure#reason"]) == NDE["distribution-validity-failure#parse-error"]
    assert "line 4" in graph.value(usage, NDE["failure#message"])


@pytest.mark.parametrize("output", ["table", "json", "csv", "junit", "shacl", "dqv"])
def test_no_report_shows_a_password_or_drives_the_terminal(site, run, output):
    login = site.url.replace("//", "//me:swordfish@")
    odd = [
        login.replace("http", "htp"),
        login.replace("//", "/"),
        login.replace("://", "//"),
        login.replace("http", "ftp"),
    ]
    urls = ", ".join(f'"{url}/x"' for url in odd)
    text = f"""{PREFIXES} <{login}/set> dct:title "=1+1 \\u001b]0;x\\u0007\\u009b2J\\u202e <&> {login}";
        dcat:distribution <{login}/file> . <{login}/file> dct:format "NT";
        dcat:downloadURL <{login}/bad>, <{login}/away>, "{login}/\\u001b[2J", {urls} ."""
    site.pages = {
        "/c": Page(text.encode()),
        "/bad": Page(f"<{login}/a b> \x1b[2J".encode(), NT),
        "/away": redirect(login.replace("http", "gopher")),
    }
    done = run(f"{login}/c", "--format", output)
    assert done.exit_code == 1
    assert "/bad" in done.stdout
    assert not re.search("swordfish|[\x1b\x07\x9b\u202e]|,=1", done.output)


def test_a_refused_source_does_not_show_its_password(site):
    done = command("check", site.url.replace("//", "//me:swordfish@"), "--allow-private")
    assert (done.returncode, done.stderr) == (2, f"Error: Cannot read {site.url}: The server answered 404 Not Found.\n")


async def test_the_sync_call_works_inside_a_running_loop_and_agrees_with_the_async_one(mixed):
    options = {"allow_private": True, "timeout": 20}
    for report in (check(mixed, **options), await check_async(mixed, **options)):
        assert ([gist(status) for status in report.errors], report.summary.total) == (["parse-error", "not-found"], 5)


@pytest.mark.parametrize(
    ("options", "error"), [({}, ValueError), ({"url": "x", "per_host": 0}, ValueError), ({"uri": "x"}, TypeError)]
)
def test_the_call_refuses_wrong_options(options, error):
    with pytest.raises(error):
        check(**options)


def test_the_example_in_the_guide_runs(site, saved, monkeypatch, capsys):
    site.pages["/table"] = Page(TABLE, CSV)
    monkeypatch.chdir(saved(description((f"{site.url}/table", CSV), (f"{site.url}/gone", NT))).parent)
    (example,) = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.S)
    exec(example, {})
    assert capsys.readouterr().out.startswith(f"{site.url}/gone not-found")
