"""A harvest survives a real portal: its miscounts, its stumbles, its result window and its links."""

import json
import logging
import re
from urllib.parse import parse_qsl

import pytest

from disthealth.errors import SourceError
from tests.integration.catalog.test_kinds import csw, oai, oai_records, package, record
from tests.support.catalogues import AT, names, read, read_whole
from tests.support.samples import PREFIXES
from tests.support.site import Page


@pytest.fixture(autouse=True)
def no_quick_retry(monkeypatch):
    """The client itself repeats some requests at once, which is tested with it."""
    monkeypatch.setattr("disthealth_core.http.visit.RETRIES", 0)


def turtle(text):
    return Page(f"{PREFIXES} {text}".encode())


async def test_a_page_that_is_empty_once_loses_nothing(site):
    answers = [Page(b"")]
    site.pages["/1"] = turtle(f"<urn:1> void:dataDump <{AT}1> . <> hydra:next <2> .")
    site.pages["/2"] = lambda _: answers.pop() if answers else turtle(f"<urn:2> void:dataDump <{AT}2> .")
    found, warnings = await read_whole(f"{site.url}/1")
    assert ([one.declaration.url for one in found], list(warnings)) == ([f"{AT}1", f"{AT}2"], [])


def portal(count, given, rows=2):
    def answer(asked):
        start = int(dict(parse_qsl(asked.query)).get("start", 0))
        results = [package(n) for n in range(start, start + rows) if n in given]
        return Page(json.dumps({"success": True, "result": {"count": count(), "results": results}}).encode())

    return answer


@pytest.mark.parametrize(("count", "given"), [(5, range(4)), (8, [0, 1, 4, 5, 6, 7]), (900, [0, 1]), (6, [2, 3, 4, 5])])
async def test_records_that_are_counted_and_never_given_are_said_to_be_missing(site, count, given):
    site.pages["/search"] = portal(lambda: count, given)
    found, (warning,) = await read_whole(f"{site.url}/search")
    assert [one.declaration.url for one in found] == [f"{AT}{n}" for n in given]
    assert f"it has {count} datasets, but gave {len(given)} on repeated tries" in warning.message
    assert [asked.query for asked in site.asked].count("") == 2


async def test_tries_that_disagree_refuse_the_source(site):
    site.pages["/search"] = portal(lambda: 2 + len(site.asked), [0, 1])
    with pytest.raises(SourceError, match="but gave 2, and other numbers on 2 more tries"):
        await read(f"{site.url}/search")


@pytest.mark.parametrize(
    "refusal",
    [Page(status=502), Page(b"{}", "application/json", 500), Page(status=429, headers={"Retry-After": "0"})],
    ids=["502", "500", "429"],
)
async def test_a_later_page_is_tried_again_and_that_is_said(site, refusal, caplog):
    caplog.set_level(logging.INFO, "disthealth.catalog")
    refusals = [refusal]
    site.pages["/1"] = turtle(f"[] void:dataDump <{AT}a> . <> hydra:next <2> .")
    site.pages["/2"] = lambda _: refusals.pop() if refusals else turtle(f"[] void:dataDump <{AT}b> .")
    assert await names(f"{site.url}/1?key=hunter2", max_wait_s=9) == ["a", "b"]
    assert (len(site.methods("/1")), "Trying again" in caplog.text, "hunter2" in caplog.text) == (1, True, False)


@pytest.mark.parametrize(("page", "max_wait_s", "tries"), [(502, 9, 4), (502, 0.015, 2), (404, 9, 1)])
async def test_the_tries_for_one_page_are_bounded(site, page, max_wait_s, tries):
    site.pages = {"/1": turtle(f"[] void:dataDump <{AT}a> . <> hydra:next <2> ."), "/2": Page(status=page)}
    with pytest.raises(SourceError, match=f"at its page .*/2: The server answered {page}"):
        await read(f"{site.url}/1", max_wait_s=max_wait_s)
    assert len(site.methods("/2")) == tries


async def test_no_records_after_a_resumption_token_is_the_end(site):
    first, end = oai_records(record("a"), token="more"), oai('<error code="noRecordsMatch"/>')
    site.pages = {"/oai": lambda asked: end if "Token" in asked.query else first, "/none": end}
    assert await names(f"{site.url}/oai?verb=ListRecords") == ["a"]
    with pytest.raises(SourceError, match="noRecordsMatch"):
        await read(f"{site.url}/none?verb=ListRecords")


RECORDS = {f"{n * 7 % 16:x}{n}": f"20{n + 10}-01-05T00:00:00Z" for n in range(11)}
CQL = re.compile(r"(\w+) (>=|<|LIKE) '([^']*)'")
FILTER = re.compile(r"<PropertyIs(\w+) [^>]*><PropertyName>(\w+)</PropertyName><Literal>([^<]*)")
OPERATORS = {"GreaterThanOrEqualTo": ">=", "LessThan": "<", "Like": "LIKE"}


def windowed(understood):
    """Two records a page, and four for one query. It refuses a constraint on another property, or ignores them all."""

    def fits(name, operator, literal):
        if operator == "LIKE":
            return name.startswith(literal[:-1])
        return (RECORDS[name] >= literal) == (operator == ">=")

    def answer(asked):
        given = dict(parse_qsl(asked.query))
        constraint, start = given.get("constraint", "") if understood else "", int(given.get("startPosition", 1))
        terms = CQL.findall(constraint) + [(key, OPERATORS[op], text) for op, key, text in FILTER.findall(constraint)]
        if start > 4 or any(key != understood for key, *_ in terms):
            return Page(b"<ExceptionReport><ExceptionText>Result window is too large</ExceptionText></ExceptionReport>")
        found = [name for name in RECORDS if all(fits(name, *term[1:]) for term in terms)]
        some = [] if given.get("resultType") == "hits" else found[start - 1 : start + 1]
        return csw(len(found), start + 2, *map(record, some))

    return answer


@pytest.mark.parametrize(
    ("understood", "own"),
    [
        ("Modified", ""),
        ("Identifier", ""),
        ("Modified", "<o:Filter+xmlns:o='http://www.opengis.net/ogc'><o:Own/></o:Filter>"),
    ],
)
async def test_a_csw_is_read_past_its_result_window(site, understood, own):
    site.pages["/csw"] = windowed(understood)
    found, warnings = await read_whole(f"{site.url}/csw?service=CSW&constraint={own}")
    assert ([one.declaration.url.removeprefix(AT) for one in found], warnings) == (sorted(RECORDS), [])
    assert not own or all("Own" in asked.query for asked in site.asked)


@pytest.mark.parametrize("firewall", [None, Page(status=403), Page(b"<!doctype html><p>Rejected")])
async def test_a_csw_that_cannot_be_split_keeps_what_was_read_and_says_so(site, firewall):
    site.pages["/csw"] = lambda asked: ("constraint" in asked.query and firewall) or windowed(None)(asked)
    found, (warning,) = await read_whole(f"{site.url}/csw?service=CSW")
    assert (len(found), "it has 11 datasets, but gave 4" in warning.message) == (4, True)


@pytest.mark.parametrize(
    ("statements", "asked"),
    [
        ("<> dcat:catalog <north>, <south#it>, <c> .", ["north", "south"]),
        ("<> a dcat:Catalog; dct:hasPart <north> . <north> a dcat:Catalog; dct:title 'North' .", ["north"]),
        ("<> a s:DataCatalog; s:hasPart [ s:url 'north' ] .", ["north"]),
        ("<> dcat:catalog <north> . <north> dcat:catalog <town> .", ["town"]),
        ("<> dcat:catalog <north> . <north> dcat:dataset <set> .", []),
        ("<> a dcat:Catalog; dct:hasPart <set> .", []),
        ("<set> dct:hasPart <chapter> .", []),
    ],
)
async def test_a_catalogue_that_is_only_linked_is_read_too(site, statements, asked):
    site.pages["/c"] = turtle(f"{statements} <set> void:dataDump <{AT}a> .")
    site.pages["*"] = lambda request: turtle(f"[] void:dataDump <{AT}{request.path[1:]}> . <> dcat:catalog <c> .")
    assert await names(f"{site.url}/c") == ["a", *asked]
    assert [request.path[1:] for request in site.asked] == ["c", *asked]


async def test_a_linked_catalogue_has_its_own_kind_pages_and_failures(site):
    site.pages = {
        "/c": turtle("<> dcat:catalog <region>, <gone> ."),
        "/region": turtle("<> dcat:catalog <package_search> ."),
        "/package_search": portal(lambda: 3, range(3)),
    }
    found, (warning,) = await read_whole(f"{site.url}/c")
    assert [one.declaration.described_at for one in found] == [(f"{site.url}/package_search",)] * 3
    assert (warning.code, "/gone: The server answered 404" in warning.message) == ("linked-catalogues", True)
    with pytest.raises(SourceError, match="--max-pages"):
        await read(f"{site.url}/c", max_pages=3)


async def test_a_local_catalogue_of_nothing_but_catalogues_is_refused_with_their_names(site, saved):
    with pytest.raises(SourceError, match=f"declares no dataset.* {site.url}/north: Links are only followed"):
        await read(saved(f"{PREFIXES} <> dcat:catalog <{site.url}/north> ."))
    assert site.asked == []
