"""Reading catalogues. What they name under ships.example is only listed, never requested."""

import json
from datetime import UTC, datetime

import pytest
from pyoxigraph import NamedNode, RdfFormat, Store, serialize

from disthealth.documents import Dataset
from disthealth.errors import SourceError
from tests.support.catalogues import AT, PROTOCOL, read
from tests.support.samples import (
    CSV,
    EXTENSIONS,
    HTML,
    JSONLD,
    NT,
    PREFIXES,
    TTL,
    WEB_PAGE,
    XML,
    command,
    description,
    packed,
)
from tests.support.site import Page, Site, redirect

ONE = description((f"{AT}a", CSV))
IANA = "https://www.iana.org/assignments/media-types/"
EU = "http://publications.europa.eu/resource/authority/file-type/"
SCHEMA = {
    "@context": "https://schema.org",
    "@type": "Dataset",
    "name": "Set 0",
    "image": {"contentUrl": f"{AT}logo.png"},
    "distribution": {"@type": "DataDownload", "contentUrl": f"{AT}a", "encodingFormat": CSV},
}
OPEN_DATA = {"title": "Set 0", "distribution": [{"downloadURL": f"{AT}a", "mediaType": CSV}]}


def written_as(syntax):
    output = RdfFormat.from_media_type(syntax)
    quads = Store()
    quads.load(ONE, RdfFormat.TURTLE, to_graph=NamedNode("urn:graph") if output.supports_datasets else None)
    return serialize(quads, format=output)


def script(data):
    return f'<script type="application/ld+json">{json.dumps(data)}</script>'


FORMS = {
    **{syntax: written_as(syntax) for syntax in EXTENSIONS},
    "gzip": packed(written_as(XML), "gzip"),
    "byte order mark": "\ufeff" + ONE,
    "blank before the XML declaration": b"\n" + written_as(XML),
    "n-triples that quote a script": written_as(NT) + b'<urn:set:0> <urn:t:note> "Embed <script src=x>" .\n',
    "turtle with a line like a quad": '<urn:set:0> <urn:t:note> "a", <urn:b> .\n' + ONE,
    "schema.org": json.dumps(SCHEMA),
    "schema.org over https": json.dumps(SCHEMA | {"@context": {"@vocab": "https://schema.org/"}}),
    "schema.org with odd values": json.dumps(SCHEMA | {"@id": 7, "url": {"@id": "a b"}, "about": {"@value": []}}),
    "half an emoji": json.dumps(SCHEMA | {"description": "Cut off \ud83d"}),
    "web page": f'<!doctype html><script type="application/ld+json">{{oops</script><p>{script(SCHEMA)}',
    "part of a web page": script([SCHEMA]),
    "data.json": json.dumps({"dataset": [OPEN_DATA]}),
    "data.json with its context": json.dumps(
        {"@context": "https://project-open-data.cio.gov/v1.1/schema/catalog.jsonld", "dataset": [OPEN_DATA]}
    ),
    "data.json as an array": json.dumps([OPEN_DATA]),
}


@pytest.mark.parametrize("form", FORMS)
async def test_a_catalogue_is_known_by_its_bytes(saved, form):
    (found,) = await read(saved(FORMS[form]))
    assert (found.url, found.media_type, found.datasets[0].title) == (f"{AT}a", CSV, "Set 0")


def test_a_catalogue_is_read_from_standard_input():
    done = command("list", "-", stdin=ONE)
    assert (done.returncode, done.stdout.split()[:3]) == (0, ["other", CSV, f"{AT}a"])


async def test_every_spelling_of_a_format_is_normalised(saved):
    spellings = {
        'dcat:mediaType " Text/Turtle;charset=UTF-8"': (TTL, None, "rdf"),
        'dcat:mediaType "application/x-turtle"': (TTL, None, "rdf"),
        'dcat:mediaType "application/n-triples+gzip"': (NT, "gzip", "rdf"),
        'dcat:mediaType "application/ld+json+zip; profile=x"': (JSONLD, "zip", "rdf"),
        f"dcat:mediaType <{IANA}application/rdf%2Bxml>": (XML, None, "rdf"),
        f'dcat:mediaType "{IANA}text/csv"; dcat:packageFormat <{IANA}application/zip>': (CSV, "zip", "other"),
        'dcat:mediaType "text/turtle"; dcat:compressFormat "application/x-bzip2"': (TTL, "bzip2", "rdf"),
        f'dcat:mediaType "text/turtle"; dcat:compressFormat <{EU}XZ>': (TTL, "xz", "rdf"),
        'dcat:mediaType "application/zstd"; dct:format "N-Triples"': (NT, "zstd", "rdf"),
        'dcat:mediaType "application/gzip"': (None, "gzip", "other"),
        'dcat:mediaType "text/csv"; s:encodingFormat "text/turtle"; dct:format "PDF"': (CSV, None, "other"),
        's:encodingFormat "text/turtle", "application/gzip"; dct:format "PDF"': (TTL, "gzip", "rdf"),
        f"dct:format <{EU}RDF_XML>": (XML, None, "rdf"),
        f"dct:format <{EU}JSON_LD>": (JSONLD, None, "rdf"),
        f"dct:format <{EU}RDF_N_QUADS>": ("application/n-quads", None, "rdf"),
        "void:feature <http://www.w3.org/ns/formats/Turtle>": (TTL, None, "rdf"),
        'dct:format ".ttl.gz"': (TTL, "gzip", "rdf"),
        'dct:format "CSV (zip)"@en': (CSV, "zip", "other"),
        'dct:format [ rdf:value "text/csv"; rdfs:label "Table" ]': (CSV, None, "other"),
        'dct:format [ rdfs:label "RDF/XML" ]': (XML, None, "rdf"),
        'dcat:mediaType "application/x-netcdf"': ("application/x-netcdf", None, "other"),
        'dcat:mediaType ""': (None, None, "other"),
        'dct:format "Logbook"': (None, None, "other", "unknown-format"),
        'dcat:mediaType "text/turtel"': (None, None, "other", "unknown-format"),
        'dcat:mediaType "application/n-tripples"': (None, None, "other", "unknown-format"),
        'dct:format "CSV", "PDF"': (None, None, "other", "several-formats"),
        'dcat:mediaType "application/sparql-query"': ("application/sparql-query", None, "sparql"),
        f"dct:conformsTo {PROTOCOL}": (None, None, "sparql"),
    }
    text = "".join(
        f"[] dcat:distribution [ dcat:accessURL <{AT}{n:02}>; {about} ] .\n" for n, about in enumerate(spellings)
    )
    found = [
        (one.media_type, one.compression, one.kind, *(warning.code for warning in one.warnings))
        for one in await read(saved(PREFIXES + text))
    ]
    assert dict(zip(spellings, found, strict=True)) == spellings


@pytest.mark.parametrize(
    ("statements", "wanted"),
    [
        (
            'dcat:distribution [ dcat:accessURL <a>; dcat:downloadURL <b>; dct:format "CSV" ]',
            [("a", None, "other"), ("b", CSV, "other")],
        ),
        ('dcat:distribution [ dcat:accessURL <a#top>; dcat:downloadURL <a>; dct:format "CSV" ]', [("a", CSV, "other")]),
        (
            f"dcat:distribution [ dcat:accessService [ dcat:endpointURL <q>; dct:conformsTo {PROTOCOL} ] ]",
            [("q", None, "sparql")],
        ),
        (
            f"s:distribution [ s:contentUrl <q>; s:usageInfo {PROTOCOL} ]; s:logo [ s:contentUrl <logo> ]",
            [("q", None, "sparql")],
        ),
        (
            "void:dataDump <a.nt.gz>, <b>; void:sparqlEndpoint <q#one>, <q#two>",
            [("a.nt.gz", None, "rdf"), ("b", None, "other"), ("q", None, "sparql")],
        ),
        (
            'void:dataDump <a.nt>, <b.rdf>; void:feature "N-Triples", "RDF/XML"',
            [("a.nt", NT, "rdf"), ("b.rdf", XML, "rdf")],
        ),
        (
            'dcat:distribution [ dcat:downloadURL <a>; dct:format "TTL" ], [ dcat:downloadURL <a>; dct:format "NT" ]',
            [("a", NT, "rdf"), ("a", TTL, "rdf")],
        ),
        (f'dcat:distribution [ dcat:downloadURL " {AT}old maps ", "", [] ]', [("old%20maps", None, "other")]),
        (
            'dcat:distribution [ dcat:downloadURL <a b>; dcat:byteSize "big"; dct:modified "0000" ]',
            [("a%20b", None, "other")],
        ),
        ("a dcat:Dataset", []),
    ],
)
async def test_each_vocabulary_gives_its_urls(saved, statements, wanted):
    found = await read(saved(f"@base <{AT}> . {PREFIXES} <urn:set> {statements} ."))
    assert [(one.url.removeprefix(AT), one.media_type, one.kind) for one in found] == wanted


async def test_declared_many_times_it_is_one_with_all_its_datasets(saved):
    first = f"""{PREFIXES} <urn:a> dct:title "Schepen"@nl, "Ships"@en; dct:publisher [ foaf:name "Port" ];
        dcat:distribution [ dcat:downloadURL <{AT}a#x>; dct:format "TTL"; dct:modified "2025"; dcat:byteSize 1 ] ."""
    second = f"""{PREFIXES} <urn:b> s:distribution [ s:contentUrl "HTTP://me:secret@Ships.example/a";
        s:encodingFormat "text/turtle+gzip"; s:dateModified "2026-01-05T11:00:00+01:00"; s:contentSize "2" ] ."""
    (found,) = await read(saved(first, "first"), saved(second, "second"))
    assert (found.url, found.modified, found.size) == (f"{AT}a", datetime(2026, 1, 5, 10, tzinfo=UTC), 2)
    assert found.compressions == (None, "gzip")
    assert found.datasets == (Dataset(iri="urn:a", title="Ships", publisher="Port"), Dataset(iri="urn:b"))


RELATIVE = SCHEMA | {"distribution": {"contentUrl": "a.csv"}}


@pytest.mark.parametrize(
    ("body", "media_type", "path"),
    [
        (PREFIXES + "[] void:dataDump <a.csv> .", TTL, "/new/a.csv"),
        (PREFIXES + '[] void:dataDump "../a.csv" .', "text/plain", "/a.csv"),
        (json.dumps(RELATIVE), "application/json", "/new/a.csv"),
        (f'<html><base href="/files/">{script(RELATIVE)}', HTML, "/files/a.csv"),
        (
            '<v:Dataset xmlns:v="http://rdfs.org/ns/void#" xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
            'xml:base="files/"><v:dataDump r:resource="a.csv"/></v:Dataset>',
            XML,
            "/new/files/a.csv",
        ),
    ],
)
async def test_relative_urls_resolve_against_where_the_page_really_is(site, body, media_type, path):
    site.pages = {"/old": redirect("/new/page?id[]=1&a=b"), "/new/page": Page(body.encode(), media_type)}
    assert [one.url for one in await read(f"{site.url}/old")] == [site.url + path]


def page_linking(number, link):
    return f"{PREFIXES} _:set dct:title 'Set {number}'; void:dataDump <{AT}{number}> . <> {link} .".encode()


async def test_pages_are_followed_once_each_and_only_their_origin_gets_the_login(site):
    with Site({"/3": Page(page_linking(3, f"hydra:next <{site.url}/1>"), TTL)}) as other:
        site.pages = {
            "/1": Page(page_linking(1, "hydra:view [ hydra:next <2> ]"), TTL),
            "/2": Page(packed(page_linking(2, f'hydra:nextPage "{other.url}/3"'), "gzip")),
        }
        found = await read(site.url.replace("//", "//me:secret@") + "/1")
    assert [[dataset.title for dataset in one.datasets] for one in found] == [["Set 1"], ["Set 2"], ["Set 3"]]
    asked = [(one.path, "Authorization" in one.headers) for one in site.asked + other.asked]
    assert asked == [("/1", True), ("/2", True), ("/3", False)]


async def test_local_pages_may_follow_a_local_source_but_never_a_fetched_one(saved, site):
    second = saved(page_linking(2, "a hydra:Collection"), "2.ttl")
    assert len(await read(saved(page_linking(1, "hydra:next <2.ttl>")))) == 2
    site.pages = {
        "/next": Page(page_linking(1, f"hydra:next <{second.as_uri()}>")),
        "/context": Page(json.dumps(SCHEMA | {"@context": saved('{"@context": {}}', "c").as_uri()}).encode()),
    }
    for path in site.pages:
        with pytest.raises(SourceError, match="file: URL"):
            await read(site.url + path)


@pytest.mark.parametrize(
    ("page", "says"),
    [
        (Page(status=503), "at its page .*/2: The server answered 503"),
        (Page(ONE.encode(), break_at=400), "at its page .*/2: The body was cut short"),
        (Page(ONE.encode() + b"oops"), "at its page .*/2: Invalid Turtle on line 7"),
        (Page(WEB_PAGE, HTML), "at its page .*/2: .*web page"),
    ],
)
async def test_a_failed_page_refuses_the_whole_source(site, page, says):
    site.pages = {"/1": Page(page_linking(1, "hydra:next <2>")), "/2": page}
    with pytest.raises(SourceError, match=f"Cannot read {site.url}/1, {says}"):
        await read(f"{site.url}/1")


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (ONE[:-20], "Invalid Turtle on line 6"),
        (written_as(XML)[:-12], r"Invalid RDF/XML on line \d+"),
        ('{"dataset": [\n{"title": "a",}]}', "line 2"),
        (f"<html>\n\n{script(SCHEMA).replace('}}', '}')}", "line 3"),
        (packed(ONE.encode(), "gzip")[:-9], "gzip archive is damaged"),
        (WEB_PAGE, "declares no dataset"),
        (PREFIXES + "<urn:a> dct:title 'a' .", "declares no dataset"),
        ("", "declares no dataset"),
    ],
    ids=range(8),
)
async def test_a_refusal_names_the_source_the_cause_and_the_place(saved, content, says):
    with pytest.raises(SourceError, match=f"my-catalogue: .*{says}"):
        await read(saved(content, "my-catalogue"))


async def test_a_path_that_is_no_file_is_refused(tmp_path):
    for path, says in [(tmp_path / "absent", "absent: No such file"), (tmp_path, "Is a directory")]:
        with pytest.raises(SourceError, match=says):
            await read(path)
