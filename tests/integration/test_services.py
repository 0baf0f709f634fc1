"""A service is judged by whether it gives data. The servers' answers are model-written, after their standards."""

import asyncio
import gzip
import json
from functools import partial
from urllib.parse import parse_qsl

import pytest

from disthealth_core.formats import CSV, GEOJSON, HTML, JSON, PNG, WCS, WFS, WMS, WMTS
from disthealth_core.http.samples import sampling
from disthealth_core.messages.jobs import Known
from disthealth_core.settings import WebSettings
from disthealth_probe.probing import Memory
from disthealth_probe.services import map_service
from tests.support.files import EXCEPTION_REPORT, picture
from tests.support.probing import IN_ONE_LOOP, prober, sampler_for_module, summary
from tests.support.samples import WEB_PAGE, checked, description, gist
from tests.support.site import Page

pytestmark = IN_ONE_LOOP
shared_sampler = sampler_for_module()
PAGE, REFUSAL, IMAGE = Page(WEB_PAGE, HTML), Page(EXCEPTION_REPORT, "text/xml"), Page(picture("PNG"), PNG)
API = {"via": "dcat:endpointURL"}


@pytest.fixture
def probed(site, shared_sampler):
    """Services are mostly declared as a way in."""
    return partial(prober(site, shared_sampler), via="dcat:accessURL")


def as_json(value, status=200):
    return Page(json.dumps(value).encode(), JSON, status)


def error(code, message="", *details):
    return as_json({"error": {"code": code, "message": message, "details": details}})


def arcgis(about, query=None):
    def page(asked):
        if dict(parse_qsl(asked.query)).get("f") != "json":
            return PAGE
        return (query or as_json({"count": 3})) if asked.path.endswith("/query") else about

    return page


PARKS = "/arcgis/rest/services/City/Parks"
LAYER = as_json({"currentVersion": 11.1, "type": "Feature Layer", "capabilities": "Map,Query"})
NONE = as_json({"count": 0})


@pytest.mark.parametrize(
    ("path", "page", "wanted"),
    [
        ("MapServer/0", arcgis(LAYER), "valid"),
        ("featureserver/12/?f=html", arcgis(LAYER), "valid"),
        ("MapServer/0/query", arcgis(LAYER), "valid"),
        ("MapServer/0?f=pjson", arcgis(LAYER, NONE), "empty"),
        ("MapServer/0", arcgis(as_json({"type": "Group Layer"}), NONE), "valid"),
        ("MapServer/0", arcgis(as_json({"type": "Feature Layer", "capabilities": "Map"}), NONE), "valid"),
        ("MapServer/0", arcgis(LAYER, error(500, "Error performing query operation")), "server-error"),
        ("MapServer/0", arcgis(LAYER, error(400, "Failed to execute query.")), "http-error"),
        ("MapServer/0", arcgis(LAYER, error(400, "Requested operation is not supported")), "ok not-judged"),
        ("MapServer/0", arcgis(LAYER, Page(status=403)), "ok not-judged"),
        ("MapServer/0", arcgis(LAYER, PAGE), "ok not-judged"),
        ("MapServer/0", arcgis(error(500, "Service City/Parks/MapServer not started")), "server-error"),
        ("MapServer/9", arcgis(error(400, "", "The requested layer (layerId: 9) was not found.")), "not-found"),
        ("MapServer/0", arcgis(error(498, "Invalid Token")), "auth-required"),
        ("MapServer/0", arcgis(error(429, "Too many requests")), "rate-limited"),
        ("MapServer/0", arcgis(as_json({"status": "error", "messages": ["No server machines"]})), "server-error"),
        ("MapServer/0", PAGE, "ok landing-page"),
        ("MapServer", arcgis(as_json({"layers": [{"id": 0}, {"id": 1}]}), NONE), "valid"),
        ("MapServer", arcgis(as_json({"layers": [], "tables": []})), "empty"),
        ("MapServer", arcgis(as_json({"layers": [], "singleFusedMapCache": True})), "valid"),
        ("FeatureServer", arcgis(as_json({"layers": [], "tables": [{"id": 4}]}), NONE), "empty"),
        ("ImageServer", arcgis(as_json({"currentVersion": 11.1})), "valid"),
        ("MapServer/0/query?where=1=1&f=json", as_json({"features": [{"attributes": {"id": 1}}]}), "valid"),
        ("MapServer/0/query?where=1=1&f=geojson", error(499, "Token Required"), "auth-required"),
    ],
)
async def test_arcgis_must_have_features(probed, path, page, wanted):
    assert summary(await probed(f"{PARKS}/{path}", page, JSON)) == wanted


async def test_arcgis_gets_the_token_with_each_request_and_no_report_shows_it(site, probed):
    report = await probed(f"{PARKS}/MapServer/0?token=hunter2", arcgis(LAYER, error(498, "Bad token hunter2")))
    assert [asked.query.partition("&")[0] for asked in site.asked] == ["token=hunter2"] * 2
    assert report.observation.message == "The service answered with ArcGIS's error 498: Bad token ***"


async def test_a_services_fingerprint_changes_with_its_finding_alone(probed):
    pages = [arcgis(LAYER), arcgis(LAYER, as_json({"count": 4})), arcgis(LAYER, NONE), arcgis(LAYER, PAGE)]
    seen = [(await probed(f"{PARKS}/MapServer/0", page)).observation for page in pages]
    assert (seen[0], len({one.fingerprint for one in seen}), seen[0].shallow_only) == (seen[1], 3, True)


def features(count, **more):
    point = {"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [4, 51]}}
    return Page(json.dumps({"type": "FeatureCollection", "features": [point] * count, **more}).encode(), GEOJSON)


def ogc_api(items, collections=({"id": "trees"},)):
    documents = {
        "v1": {"links": [{"rel": "conformance"}, {"rel": "http://www.opengis.net/def/rel/ogc/1.0/data"}]},
        "collections": {"links": [], "collections": collections},
        "trees": {"links": [{"rel": "items", "type": GEOJSON, "href": "http://behind-proxy.invalid/items?f=json"}]},
    }

    def page(asked):
        if "json" not in asked.headers["Accept"] or "f=html" in asked.query:
            return PAGE
        name = asked.path.rpartition("/")[2]
        return items if name == "items" else as_json(documents[name])

    return page


@pytest.mark.parametrize(
    ("path", "page", "wanted"),
    [
        ("/collections/trees", ogc_api(features(1, numberMatched=900)), "valid"),
        ("/collections/trees/?f=html", ogc_api(features(0)), "empty"),
        ("/collections/trees/items", ogc_api(features(0)), "empty"),
        ("/collections/trees", ogc_api(Page(status=500)), "server-error"),
        ("/collections/trees", ogc_api(error(500, "No database")), "parse-error"),
        ("/collections/trees", ogc_api(Page(status=400)), "ok not-judged"),
        ("/collections/trees", ogc_api(PAGE), "ok not-judged"),
        ("/collections", ogc_api(None), "valid"),
        ("", ogc_api(None), "valid"),
        ("", ogc_api(None, collections=[]), "empty"),
        ("/collections/trees", PAGE, "ok landing-page"),
        (
            "/collections/trees",
            lambda asked: Page(status=406) if "json" in asked.headers["Accept"] else PAGE,
            "ok landing-page",
        ),
        ("/collections/trees", as_json({"title": "Prints", "links": 7}), "valid"),
        ("/collections/trees", Page(status=404), "not-found"),
    ],
)
async def test_an_ogc_api_must_have_features_and_a_museum_need_not(probed, path, page, wanted):
    assert summary(await probed(f"/ogc/features/v1{path}", page)) == wanted


async def test_a_collection_is_asked_for_one_item_with_its_key(site, probed):
    await probed("/collections/trees?apikey=k", ogc_api(features(1)))
    assert [(asked.path, asked.query) for asked in site.asked] == [
        ("/collections/trees", "apikey=k"),
        ("/collections/trees/items", "apikey=k&f=json&limit=1"),
    ]


def wms(*names, padding=0):
    layers = "".join(f"<Layer><Name>{name}</Name><Style><Name>plain</Name></Style></Layer>" for name in names)
    inside = (
        f"<Service><Name>WMS</Name></Service><Layer>{'<CRS>EPSG:4326</CRS>' * padding}<Layer>{layers}</Layer></Layer>"
    )
    return Page(f"<WMS_Capabilities>{inside}</WMS_Capabilities>".encode(), "text/xml")


def serving(capabilities):
    return lambda asked: capabilities if "request=GetCapabilities" in asked.query else REFUSAL


QUAYS, LARGE = wms("port:quays", "Bomen één"), wms("quays", padding=120_000)
TYPES = Page(b"<w:WFS_Capabilities><w:FeatureType><w:Name>port:quays</w:Name></w:FeatureType></w:WFS_Capabilities>")
TILES = Page(b"<Capabilities><Contents><Layer><ows:Identifier>quays</ows:Identifier></Layer></Contents></Capabilities>")
WHOLE_MAP = "request=GetMap&layers=quays&bbox=0,0,1,1&width=9&height=9"


@pytest.mark.parametrize(
    ("format", "query", "page", "wanted"),
    [
        (WMS, "", serving(QUAYS), "valid"),
        (WMS, "LAYERS=Quays,port%3Aquays,Bomen+%C3%A9%C3%A9n", serving(QUAYS), "valid"),
        (WMS, "layers=Ortho_(2020)", serving(wms("Ortho_(2020)")), "valid"),
        (WMS, "layers=Bomen+%E9%E9n", serving(QUAYS), "valid"),
        (WFS, "typeNames=(quays)(port:quays)", serving(TYPES), "valid"),
        (WFS, "request=GetFeature&typeNames=quays&resultType=hits", serving(TYPES), "valid"),
        (WMS, "layers=quays,trees", serving(QUAYS), "not-found"),
        (WMS, "layers=city:quays", serving(QUAYS), "not-found"),
        (WMS, "layers=plain", serving(QUAYS), "not-found"),
        (WMS, "layers=port:quays", serving(wms("quays")), "valid"),
        (WMS, "", serving(wms()), "empty"),
        (WMS, "layers=quays", serving(LARGE), "valid"),
        (WMS, "layers=trees", serving(Page(gzip.compress(QUAYS.body), "text/xml")), "not-found"),
        (WMS, "layers=trees", serving(Page(LARGE.body[:-60], "text/xml")), "ok not-judged"),
        (WMS, "request=GetMap&layers=quays", serving(QUAYS), "valid"),
        (WMS, "request=GetMap&layers=quays", IMAGE, "valid"),
        (WMS, WHOLE_MAP, serving(QUAYS), "parse-error"),
        (WMS, WHOLE_MAP, IMAGE, "valid"),
        (WMS, "", REFUSAL, "parse-error"),
        (WMS, "", PAGE, "ok landing-page"),
        (WMS, "", serving(TYPES), "valid other-format"),
        (WFS, "typeNames=quays", serving(TYPES), "valid"),
        (WFS, "typeName=p:quays&namespace=xmlns(p=urn:port)", serving(TYPES), "valid"),
        (WFS, "typeName=trees", serving(TYPES), "not-found"),
        (WFS, "request=GetFeature", serving(Page(b"<WFS_Capabilities><FeatureTypeList/></WFS_Capabilities>")), "empty"),
        (WMTS, "layer=quays", serving(TILES), "valid"),
        (WMTS, "request=GetTile&layer=trees", serving(TILES), "not-found"),
        (WCS, "", serving(Page(b"<Capabilities><ServiceMetadata/></Capabilities>")), "valid"),
        (None, "service=wms&layers=trees", serving(QUAYS), "not-found"),
    ],
)
async def test_a_map_service_must_have_the_layers_that_its_url_names(probed, format, query, page, wanted):
    report = await probed(f"/ows?{query}", page, format)
    assert (summary(report), bool(report.verdict) <= report.observation.shallow_only) == (wanted, True)


@pytest.mark.parametrize(
    ("path", "format", "sent"),
    [
        ("/ows?map=/a%20b&LAYERS=quays&", WMS, "map=/a%20b&service=WMS&request=GetCapabilities"),
        ("/ows?REQUEST=GetCapabilities&version=1.1.1", WMS, "version=1.1.1&service=WMS&request=GetCapabilities"),
        ("/geoserver/wms?request=GetCapabilities", None, "service=WMS&request=GetCapabilities"),
        (f"/ows?{WHOLE_MAP}", WMS, WHOLE_MAP),
    ],
)
async def test_a_map_service_gets_one_request_with_the_parameters_that_it_needs(site, probed, path, format, sent):
    await probed(path, QUAYS, format)
    assert [asked.query for asked in site.asked] == [sent]


@pytest.mark.parametrize("path", ["/tiles", "/tiles/", "/tiles/1.0.0/", "/tiles/1.0.0/WMTSCapabilities.xml"])
async def test_the_capabilities_of_a_wmts_are_found_at_their_path(site, probed, path):
    site.pages["/tiles/1.0.0/WMTSCapabilities.xml"] = TILES
    assert summary(await probed(path, Page(status=404), WMTS)) == "valid"


@pytest.mark.parametrize(("page", "wanted"), [(ogc_api(features(0)), "empty"), (serving(TYPES), "valid")])
async def test_what_is_declared_as_a_wfs_may_be_its_successor(probed, page, wanted):
    assert summary(await probed("/collections/trees", page, WFS)) == wanted


async def test_an_ogc_api_is_found_under_a_bare_version(probed):
    assert summary(await probed("/roads/ogc/v1", ogc_api(None), WFS)) == "valid"


@pytest.mark.parametrize(
    ("path", "wanted"), [("/graphql", "ok not-judged"), ("/Docks.svc", "ok not-judged"), ("/graphql?q=a", "http-error")]
)
async def test_a_known_endpoint_is_not_dead_for_wanting_an_operation(probed, path, wanted):
    assert summary(await probed(path, as_json({"errors": [{"message": "No query"}]}, 400), JSON)) == wanted


async def test_a_page_whose_name_only_suggests_a_service_is_a_page(probed):
    assert summary(await probed("/dataset/quays-wms", PAGE)) == "ok landing-page"


@pytest.mark.parametrize(("page", "wanted"), [(QUAYS, "not-found"), (Page(status=500), "server-error")])
async def test_a_check_reads_capabilities_once_for_all_layers(site, tmp_path, page, wanted):
    site.pages["*"] = page
    (tmp_path / "c.ttl").write_text(description(*((f"{site.url}/wms?layers=l{n}", WMS) for n in range(50))))
    assert (set(map(gist, await checked(tmp_path / "c.ttl"))), len(site.asked)) == ({wanted}, 1)


async def test_the_monitor_shares_a_reading_until_a_layer_is_probed_again_or_it_is_old(site, probed, monkeypatch):
    async def readings(layer, memory):
        await probed(f"/wms?layers={layer}", wms("a", "b", "c"), WMS, memory=memory)
        return len(site.asked)

    daily, brief = Memory(86_400), Memory(0.1)
    assert [await readings(layer, daily) for layer in "abcab"] == [1, 1, 1, 2, 2]
    monkeypatch.setattr(map_service, "_FAULT_SHARED_S", 0)
    assert [await readings(layer, daily) for layer in "xc"] == [3, 3]
    await readings("a", brief)
    await asyncio.sleep(0.02)
    assert await readings("b", brief) == 5


async def test_judging_rdf_alone_asks_no_service_for_data(site, probed):
    async with sampling(WebSettings(allow_private=True, timeout_s=20), "rdf") as sampler:
        report = await probed("/wms", Page(bytes(20_000), "text/xml"), WMS, sampler=sampler)
    assert (summary(report), [(asked.method, asked.query) for asked in site.asked]) == ("ok", [("HEAD", "")])


FAULT = (
    b'<s:Envelope xmlns:s="urn:soap"><s:Body><s:Fault><faultstring>None</faultstring></s:Fault></s:Body></s:Envelope>'
)
FILE = {"via": "dcat:downloadURL", "media_type": CSV}


@pytest.mark.parametrize(
    ("declared", "page", "wanted"),
    [
        (API, Page(status=405), "ok not-judged"),
        (API, Page(status=415), "ok not-judged"),
        (API, Page(FAULT, "text/xml", 500), "ok not-judged"),
        (API, Page(FAULT, "text/xml"), "ok not-judged"),
        (API, Page(status=500), "server-error"),
        (API, Page(status=404), "not-checked"),
        (API | {"known": Known(has_answered=True)}, Page(status=404), "not-found"),
        (API | {"known": Known(has_answered=True)}, Page(status=400), "not-checked"),
        (API | {"format": WMS}, Page(status=404), "not-found"),
        ({}, Page(status=405), "ok not-judged"),
        ({}, Page(status=415), "ok not-judged"),
        (FILE, Page(status=415), "http-error"),
        (FILE, Page(status=405, headers={"Allow": "POST, OPTIONS"}), "ok not-judged"),
        (FILE, Page(status=405), "http-error"),
        (FILE, Page(FAULT, "text/xml", 500), "server-error"),
    ],
)
async def test_an_api_is_not_dead_for_refusing_a_bare_get(probed, declared, page, wanted):
    assert summary(await probed("/api", page, **declared)) == wanted


@pytest.mark.parametrize(
    ("root", "path", "wanted"),
    [(404, "/openapi", "ok"), (400, "/openapi", "ok"), (404, "/gone", "not-found"), (500, "/openapi", "server-error")],
)
async def test_an_api_is_judged_by_its_description_when_its_root_has_nothing(site, probed, root, path, wanted):
    site.pages |= {"/api": Page(status=root), "/openapi": Page(b"{}")}
    assert summary(await probed("/api", Page(status=404), description_url=site.url + path, **API)) == wanted


@pytest.mark.parametrize(
    ("path", "page", "wanted"),
    [
        ("/{z}/{x}/{-y}{r}.png", Page(status=404), "valid"),
        ("/%7BTileMatrix%7D/%7BTileCol%7D/%7BTileRow%7D.png", Page(status=404), "valid"),
        ("/far/{z}/{x}/{y}.png", Page(status=404), "not-checked"),
        ("/far/{z}/{x}/{y}.png", Page(status=204), "not-checked"),
        ("/stations/{id}", Page(status=500), "not-checked"),
        ("/{6F9619FF-8B86-D011-B42D-00C04FC964FF}.png", Page(status=404), "not-found"),
    ],
)
async def test_a_template_may_be_shown_to_work_and_is_never_dead_for_our_guess(site, probed, path, page, wanted):
    site.pages["/0/0/0.png"] = IMAGE
    assert summary(await probed(path, page, PNG, via="dcat:downloadURL")) == wanted
