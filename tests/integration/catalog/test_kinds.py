"""Each kind of source, with its paging and its ways of coming short."""

import json
from urllib.parse import parse_qsl

import pytest

from disthealth.documents import Dataset
from disthealth.errors import SourceError
from tests.support.catalogues import AT, names, read, read_whole
from tests.support.samples import CSV, HTML, PREFIXES, TTL
from tests.support.site import Page

NAMESPACES = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dcat="http://www.w3.org/ns/dcat#"'


def package(n):
    resource = {"id": f"r{n}", "url": f"{AT}{n}", "format": "CSV", "mimetype": None, "size": n, "url_type": "upload"}
    organisation = {"id": "o", "title": "Port"}
    return {
        "id": n + 1,
        "title": {"nl": "Schepen", "en": "Ships"},
        "organization": organisation,
        "resources": [resource],
    }


def ckan(order_of):
    """It gives two rows, whatever is asked."""

    def answer(asked):
        order, start = order_of(asked), int(dict(parse_qsl(asked.query)).get("start", 0))
        result = {"count": len(order), "results": [package(n) for n in order[start : start + 2]]}
        return Page(json.dumps({"help": "", "success": True, "result": result}).encode(), "application/json")

    return answer


async def test_ckan_is_paged_by_what_came_and_keeps_the_query(site):
    site.pages["/data/api/action/package_search"] = ckan(lambda _: range(5))
    found = await read(f"{site.url}/data/api/action/package_search?fq=tags:a+b&fq=x&rows=1000")
    assert [(one.url, one.media_type, one.size) for one in found] == [(f"{AT}{n}", CSV, n) for n in range(5)]
    publisher = {"publisher": "Port", "publisher_iri": f"{site.url}/data/organization/o"}
    assert found[0].datasets == (Dataset(iri=f"{site.url}/data/dataset/1", title="Ships", **publisher),)
    query = "fq=tags:a+b&fq=x&rows=1000&sort=id%20asc"
    assert [asked.query for asked in site.asked] == [query, f"{query}&start=2", f"{query}&start=4"]


@pytest.mark.parametrize("later", [[3, 0, 1, 2], [1, 2, 3]], ids=["edited", "deleted"])
async def test_pages_that_shift_during_the_reading_are_read_again(site, later):
    site.pages["/search"] = ckan(lambda _: [0, 1, 2, 3] if len(site.asked) == 1 else later)
    assert await names(f"{site.url}/search") == sorted(map(str, later))


async def test_a_saved_page_of_ckan_says_that_it_is_partial(saved):
    answer = {"success": True, "result": {"count": 9, "results": [package(0)]}}
    found, warnings = await read_whole(saved(json.dumps(answer)))
    assert (len(found), [warning.code for warning in warnings]) == (1, ["partial-source"])


def record(name, wrapped=True):
    dataset = f"""<dcat:Dataset {NAMESPACES} rdf:about="urn:{name}"><dcat:distribution rdf:nodeID="d"/>
        <dcat:distribution><dcat:Distribution rdf:nodeID="d"><dcat:accessURL rdf:resource="{AT}{name}"/>
        </dcat:Distribution></dcat:distribution></dcat:Dataset>"""
    return f"<rdf:RDF {NAMESPACES}>{dataset}</rdf:RDF>" if wrapped else dataset


def oai(inside):
    return Page(
        f'\n<?xml version="1.0"?><OAI-PMH xmlns="http://www.openarchives.org/OAI/2.0/">{inside}</OAI-PMH>'.encode()
    )


def oai_records(*records, token=""):
    items = "".join(f"<record><header/><metadata>{one}</metadata></record>" for one in records)
    deleted = '<record><header status="deleted"/></record>'
    return oai(f"<ListRecords>{items}{deleted}<resumptionToken>{token}</resumptionToken></ListRecords>")


async def test_oai_pmh_is_resumed_with_the_token_alone(site):
    first, second = oai_records(record("a"), record("b", wrapped=False), token="x/1&amp;y"), oai_records(record("c"))
    site.pages["/oai"] = lambda asked: second if "Token" in asked.query else first
    found = await read(f"{site.url}/oai?verb=ListRecords&metadataPrefix=dcat&set=ships")
    assert [(one.url, [dataset.iri for dataset in one.datasets]) for one in found] == [
        (f"{AT}{name}", [f"urn:{name}"]) for name in "abc"
    ]
    assert site.asked[1].query == "verb=ListRecords&resumptionToken=x%2F1%26y"


async def test_a_repeated_resumption_token_is_a_warning(site):
    site.pages["/oai"] = oai_records(record("a"), token="same")
    _, (warning,) = await read_whole(f"{site.url}/oai?verb=ListRecords")
    assert (warning.code, "repeats a resumption token" in warning.message) == ("partial-source", True)


def csw(matched, following, *records):
    results = f'<c:SearchResults numberOfRecordsMatched="{matched}" nextRecord="{following}">{"".join(records)}'
    root = 'c:GetRecordsResponse xmlns:c="http://www.opengis.net/cat/csw/2.0.2"'
    return Page(f"<{root}>{results}</c:SearchResults></c:GetRecordsResponse>".encode())


@pytest.mark.parametrize("end", [0, 4])
async def test_csw_is_paged_by_position(site, end):
    first, second = csw(3, 3, record("a"), record("b")), csw(3, end, record("c"))
    site.pages["/csw"] = lambda asked: second if asked.query == "service=CSW&startPosition=3" else first
    assert await names(f"{site.url}/csw?service=CSW&startposition=1") == ["a", "b", "c"]


ONE = f"{PREFIXES} <urn:a> dcat:distribution [ dcat:downloadURL <{AT}a> ] .".encode()


async def test_a_link_header_leads_to_the_next_page(site):
    links = '</1>; rel="first", <2>; rel="next"'
    site.pages = {"/1": Page(ONE, TTL, headers={"Link": links}), "/2": Page(ONE.replace(b"a>", b"b>"), TTL)}
    assert await names(f"{site.url}/1") == ["a", "b"]


@pytest.mark.parametrize(
    ("page", "says"),
    [
        (Page(ONE, headers={"X-SQL-State": "S1TAT", "X-SQL-Message": "incomplete"}), "partial .*incomplete"),
        (Page(ONE, headers={"X-SPARQL-MaxRows": "1000"}), "ends at 1000 rows. Use --catalog-endpoint"),
        (Page(b'{"error": "Bad sort"}', "application/json", status=409), "409 Conflict.*Bad sort"),
        (Page(ONE, status=206), r"partial \(status 206\)"),
        (oai_records(record("a").replace("dcat:accessURL", "u:x")), "In the record about urn:a: Invalid RDF/XML"),
        (csw(1, 0, "<c:Record/>"), "no records in DCAT.*outputSchema"),
        (Page(b"<ExceptionReport><ExceptionText>No such schema</ExceptionText></ExceptionReport>"), "No such schema"),
        (oai('<error code="badResumptionToken">Expired</error>'), "badResumptionToken: Expired"),
        (oai_records("<dc/>"), "no records in DCAT.*metadataPrefix"),
        (oai("\n<ListRecords>\n</record>"), "Invalid XML in the OAI-PMH answer, on line 4"),
        (Page(b'{"success": false, "error": {"message": "Bad sort"}}'), "CKAN reports an error: .*Bad sort"),
        (Page(b'{"success": true, "result": {"results": [\n{'), "Invalid JSON on line 2"),
    ],
    ids=range(12),
)
async def test_a_partial_answer_or_an_error_refuses_the_source(site, page, says):
    site.pages["/c"] = page
    with pytest.raises(SourceError, match=says):
        await read(f"{site.url}/c")


async def test_a_later_page_without_data_does_not_pass_unsaid(site):
    site.pages = {"/1": Page(ONE + b"<> hydra:next <2> ."), "/2": Page(b'{"dataset": [], "errors": []}')}
    assert (await read_whole(f"{site.url}/1"))[1] == []
    site.pages["/2"] = Page(b"")
    _, (warning,) = await read_whole(f"{site.url}/1")
    assert (warning.code, warning.message.endswith("/2 is empty.")) == ("partial-source", True)
    site.pages["/2"] = Page(b'{"status": 500, "error": "Try later"}')
    with pytest.raises(SourceError, match=r"/2: It is an error message.*Try later"):
        await read(f"{site.url}/1")


async def test_a_character_that_xml_forbids_costs_only_itself(saved):
    title = '<title xmlns="http://purl.org/dc/terms/">a\x0bb&#12;c&#xD83D;&#233;</title></dcat:Dataset>'
    dataset = record("a").replace("</dcat:Dataset>", title)
    found = await read(saved(dataset, "alone"), saved(oai_records(dataset.replace(f"{AT}a", f"{AT}b")).body, "wrapped"))
    assert [one.datasets[0].title for one in found] == ["a b c\ufffdé"] * 2


MICRODATA = """<div itemscope itemtype="https://schema.org/Dataset"><h1 itemprop="name">Mühlen</h1>
    <p itemprop="distribution" itemscope><a itemprop="contentUrl" href="a">file</a>
    <meta itemprop="encodingFormat" content="CSV"></p></div>"""
RDFA = """<div typeof="dcat:Dataset"><h1 property="dc:title">Mühlen</h1>
    <p property="dcat:distribution" typeof="dcat:Distribution"><a property="dcat:downloadURL" href="a">file</a>
    <span property="dcat:mediaType">text/csv</span></p></div>"""
SCRIPT = """<script type="application/ld+json">{"@context": "https://schema.org", "name": "Mühlen",
    "distribution": {"url": "a", "encodingFormat": "CSV"}}</script>"""


@pytest.mark.parametrize(
    ("markup", "encoding", "served"),
    [
        (MICRODATA, "latin-1", f"{HTML}; charset=ISO-8859-1"),
        ('<meta charset="windows-1252">' + RDFA, "cp1252", HTML),
        (SCRIPT + MICRODATA.replace("CSV", ""), "utf-16", None),
    ],
    ids=["microdata", "rdfa", "json-ld"],
)
async def test_a_web_page_is_read_in_its_declared_encoding(site, markup, encoding, served):
    site.pages["/page"] = Page(f'<!doctype html><base href="{AT}">{markup}'.encode(encoding), served)
    (found,) = await read(f"{site.url}/page")
    assert (found.url, found.media_type, found.datasets[0].title) == (f"{AT}a", CSV, "Mühlen")


async def test_a_broken_script_about_something_else_is_passed_over(saved):
    trail = '<script type="application/ld+json">{"@type": "BreadcrumbList", "name": "Datasets",}</script>'
    assert await names(saved(f'<!doctype html><base href="{AT}">{trail}{SCRIPT}')) == ["a"]


async def test_a_named_dataset_without_a_url_is_counted_beside_those_that_are_fetched(site):
    site.pages = {"/c": Page(f"{PREFIXES} <> dcat:dataset <a>, <urn:b> .".encode()), "/a": Page(ONE)}
    found, (warning,) = await read_whole(f"{site.url}/c")
    assert (len(found), warning.message.endswith("names 1 dataset without describing them.")) == (1, True)


LINKING = f"{PREFIXES} <> dcat:dataset <a#it>, <a#other>, <gone>, <here> ; s:dataset [ s:url 'b' ] .\n"
LINKING += "<here> a dcat:Dataset; dct:modified '2026' ."


async def test_datasets_that_are_only_linked_are_fetched_once(site):
    site.pages = {"/c": Page(LINKING.encode()), "/a": Page(ONE), "/b": Page(ONE.replace(b"a>", b"b>"))}
    found, (warning,) = await read_whole(f"{site.url}/c")
    assert [one.declaration.described_at for one in found] == [(f"{site.url}/a",), (f"{site.url}/b",)]
    assert sorted(asked.path for asked in site.asked) == ["/a", "/b", "/c", "/gone"]
    assert (warning.code, "/gone: The server answered 404" in warning.message) == ("linked-dataset-failed", True)
    with pytest.raises(SourceError, match="--max-pages"):
        await read(f"{site.url}/c", max_pages=3)


async def test_links_in_a_local_file_are_only_counted(site, saved):
    _, warnings = await read_whole(saved(f"@base <{site.url}/> . {LINKING}"))
    assert [warning.code for warning in warnings] == ["linked-datasets", "nothing-to-check"]
    assert ("4 datasets" in warnings[0].message, site.asked) == (True, [])


async def test_a_key_goes_to_the_pages_of_its_origin_and_is_never_shown(site):
    first = f"{PREFIXES} <?api_key=hunter2#set> void:dataDump <{AT}a> . <> hydra:next <2?page=2> .".encode()
    site.pages = {"/1": Page(first), "/2": Page(b"<urn:b> <urn:c> <urn:d> .")}
    found, _ = await read_whole(f"{site.url}/1?api_key=hunter2&q=1")
    assert [asked.query for asked in site.asked] == ["api_key=hunter2&q=1", "page=2&api_key=hunter2"]
    assert (found[0].declaration.source, "hunter2" in repr(found)) == (f"{site.url}/1?q=1", False)
    site.pages["/2"] = Page(b"Bad key hunter2")
    with pytest.raises(SourceError, match=r"Bad key \*\*\*"):
        await read(f"{site.url}/1?api_key=hunter2")
