"""The spreadsheet, the feed, the report and the DQV documents."""

import csv
from xml.etree import ElementTree

import jsonschema
from pyoxigraph import RdfFormat, parse

from disthealth.documents import Dataset
from tests.integration.gateway.harness import happen, refusal, serving
from tests.support.events import declaration, imported, probed, registered

ATOM = {"": "http://www.w3.org/2005/Atom"}
HOSTILE = "<b>Maps</b> & ]]> \x0b"
BROWSER = {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}
CITY, TOWN = (
    Dataset(iri=f"urn:dataset:{key}", title=HOSTILE, publisher="City Archive", publisher_iri=f"urn:org:{key}")
    for key in ("city", "town")
)
FINE, BROKEN, TWIN = (
    declaration(f"http://127.0.0.1/{name}", datasets=(dataset,))
    for name, dataset in (("fine", CITY), ("broken", CITY), ("twin", TOWN))
)


async def publish(bus):
    await happen(bus, *map(registered, (FINE, BROKEN, TWIN)), probed(FINE), imported(FINE))
    await happen(bus, probed(BROKEN, "not-found", message=HOSTILE), probed(TWIN, "not-found"))


async def test_the_spreadsheet_has_every_page_no_formula_and_the_mark_that_excel_needs(bus, client):
    declared = [declaration(f"http://127.0.0.1/{n:03}", datasets=(Dataset(title="=1+1, é"),)) for n in range(300)]
    await happen(bus, *map(registered, declared), probed(declared[0]))
    text = (await client.get("/api/distributions.csv?label=unchecked")).content.decode()
    assert (text[0], text.count("\ufeff")) == ("\ufeff", 1)
    rows = list(csv.DictReader(text[1:].splitlines()))
    assert [(row["url"], row["dataset"]) for row in rows] == [(one.url, "'=1+1, é") for one in declared[1:]]


async def test_a_download_that_fails_shows_a_browser_a_page_and_a_program_a_problem(bus):
    async with serving(bus) as client:
        shown = await client.get("/api/distributions.csv", headers=BROWSER)
        assert (shown.status_code, shown.headers["content-type"]) == (503, "text/html; charset=utf-8")
        assert "content-disposition" not in shown.headers
        assert "&lt;b&gt;" in (await client.get("/api/distributions.csv?<b>=1", headers=BROWSER)).text
        assert refusal(await client.get("/api/distributions.csv?x=1", headers={"Accept": "text/html, */*"})) == 400


async def test_a_feed_has_one_publishers_news_as_text_under_ids_that_last(bus, rollup):
    async def feed(publisher="urn:org:city"):
        answer = await client.get("/feed.atom", params={"publisher": publisher})
        assert answer.headers["content-type"] == "application/atom+xml"
        return ElementTree.fromstring(answer.content)

    def texts(element, path):
        return [found.text for found in element.findall(path, ATOM)]

    await publish(bus)
    async with serving(bus, public_url="https://health.example.org/monitor/") as client:
        before, empty = await feed(), await feed("nobody")
        await happen(bus, probed(BROKEN, valid=True))
        after = await feed()
    assert texts(after, "title") == ["Health of the data: publisher City Archive"]
    assert texts(after, "entry/title") == ["Mended: <b>Maps</b> & ]]>", "Cannot be used: <b>Maps</b> & ]]>"]
    assert texts(after, "entry/content")[1].startswith(f"{BROKEN.url}\n\nPublished by City Archive.\n\n<b>Maps")
    assert (texts(after, "id"), texts(after, "entry/id")[1:]) == (texts(before, "id"), texts(before, "entry/id"))
    assert len({*texts(after, ".//id"), *texts(empty, "id")}) == 4
    link = after.find("entry/link", ATOM).get("href")
    assert link == f"https://health.example.org/monitor/#/distributions/{BROKEN.id}"
    # What RFC 4287 requires of every feed.
    assert [len(texts(empty, path)) for path in ("id", "title", "updated", "author/name", "entry")] == [1, 1, 1, 1, 0]


async def test_a_report_comes_in_three_forms(bus, client):
    await publish(bus)
    json, table, page = [
        await client.get("/api/report", params={"publisher": "urn:org:city", "days": 7, "format": form})
        for form in ("json", "csv", "html")
    ]
    assert ([one["url"] for one in json.json()["newlyBroken"]], json.json()["total"]) == ([BROKEN.url], 2)
    components = (await client.get("/openapi.json")).json()["components"]
    jsonschema.validate(json.json(), {"$ref": "#/components/schemas/PeriodReport", "components": components})
    rows = csv.DictReader(table.content.decode("utf-8-sig").split("\r\n"))
    assert [(row["section"], row["url"]) for row in rows] == [("newlyBroken", BROKEN.url)]
    assert (BROKEN.url in page.text, TWIN.url in page.text, "<b>Maps" in page.text) == (True, False, False)
    assert page.headers["content-security-policy"].startswith("default-src 'none'; style-src 'unsafe-inline';")


async def test_quality_is_given_for_dead_links_too_and_deep_verdicts_in_named_graphs(bus, client):
    await publish(bus)
    turtle = await client.get("/api/quality.ttl?publisher=urn:org:town")
    values = {quad.object.value for quad in parse(turtle.content, RdfFormat.TURTLE)}
    assert ("http://www.w3.org/ns/dqv#QualityMeasurement" in values, TWIN.url in values) == (True, True)
    assert FINE.url not in turtle.text
    graphs = {quad.graph_name for quad in parse((await client.get("/api/quality.nq")).content, RdfFormat.N_QUADS)}
    assert ["city" in graph.value for graph in graphs] == [True]
