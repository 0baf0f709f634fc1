"""Input that would exhaust a process meets a limit that is named, and harms nothing else."""

import json
from itertools import chain, repeat

import pytest

from disthealth.errors import SourceError
from disthealth_catalog.reader import reading
from disthealth_catalog.settings import SourceLimits
from disthealth_cli.check import whole
from disthealth_cli.settings import CheckSettings
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.rdf import rdfxml
from disthealth_core.content.rdf.reading import ParseOptions, TripleCounter
from disthealth_core.http.web import Web
from disthealth_core.messages.sources import Source
from disthealth_core.settings import WebSettings
from disthealth_importer.settings import ImportLimits
from tests.support.samples import (
    BYTES,
    JSONLD,
    LARGE,
    NT,
    PREFIXES,
    TTL,
    XML,
    about_ship,
    checked,
    description,
    document,
    gist,
    packed,
)
from tests.support.site import Page

ENTITIES = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
LAUGHS = about_ship("<t:n>&e10;</t:n>", f"<!DOCTYPE rdf:RDF [{ENTITIES}]>").encode()
REPEATS = about_ship(f"<t:n>{'&e;' * 50_000}</t:n>", f'<!DOCTYPE rdf:RDF [<!ENTITY e "{"a" * 60_000}">]>').encode()
NESTED_JSON = b'{"urn:p":' * 5000 + b"1" + b"}" * 5000
NESTED_TERMS = b"<urn:s> <urn:p> " + b"<<( <urn:s> <urn:p> " * 100_000 + b"1" + b" )>>" * 100_000 + b" ."
BLANKS = b" " * 1023 + b"\n"


def bomb(compression):
    return packed(BLANKS[:1] * 2**21, compression) * 500


def endless(start, part):
    return Page(type=BYTES, stream=lambda: chain([start], repeat(part)))


DUMPS = {
    "entities in entities": (XML, Page(LAUGHS), "entities expand"),
    "one entity many times": (XML, Page(REPEATS), "entities expand"),
    "nested JSON": (JSONLD, Page(NESTED_JSON), "nested"),
    "nested triple terms": (TTL, Page(NESTED_TERMS), "nested"),
    "gzip bomb": (NT, Page(bomb("gzip")), "--max-expansion"),
    "zstd bomb": (TTL, Page(bomb("zstd")), "--max-expansion"),
    "archives in archives": (
        NT,
        Page(packed(packed(packed(packed(bomb("gzip"), "gzip"), "xz"), "zstd"), "gzip")),
        "layers",
    ),
    "endless blanks": (NT, endless(b" ", BLANKS * 64), "--max-download"),
    "endless literal": (TTL, endless(b'<urn:s> <urn:p> "', b"a" * 65_536), "16 MiB"),
    "endless JSON string": (JSONLD, endless(b'{"urn:p": "', b"a" * 65_536), "limit of 10 MB"),
    "endless context": (JSONLD, Page(b'{"@context": "/endless", "a": 1}'), "limit of 2 MB"),
}


@pytest.mark.parametrize("name", DUMPS)
async def test_a_dump_past_a_limit_is_not_judged_and_its_neighbour_is(site, tmp_path, name):
    syntax, page, says = DUMPS[name]
    site.pages = {"/bad": page, "/good": Page(document(XML, 3), XML), "/endless": endless(b"[", BLANKS * 64)}
    (tmp_path / "c.ttl").write_text(description((f"{site.url}/bad", syntax), (f"{site.url}/good", XML)))
    (_, bad), (_, good) = await whole.check(
        whole.Targets(sources=[Source(location=str(tmp_path / "c.ttl"))]),
        CheckSettings(
            deep=True,
            web=WebSettings(allow_private=True, timeout_s=20),
            limits=ImportLimits(max_download_bytes=30_000_000, max_expansion=50),
        ),
    )
    assert (bad.label, bad.verdicts, gist(good), good.triple_count) == ("reachable", (), "usable", 3)
    assert {"not-judged", "deep-aborted"} <= {warning.code for warning in bad.warnings}
    assert says in bad.warnings[-1].message


def test_rdf_xml_that_is_nested_until_it_crawls_is_not_judged(monkeypatch):
    monkeypatch.setattr(rdfxml, "_CPU_ALLOWANCE_S", 0.05)
    monkeypatch.setattr(rdfxml, "_CPU_S_PER_MB", 0.1)
    chunks = chain([about_ship("|").partition("|")[0].encode()], repeat(b'<t:p rdf:parseType="Resource">' * 500))
    with pytest.raises(NotJudgedError, match="nested too deeply"):
        rdfxml.parse(chunks, ParseOptions(url="http://ships.example/", take=TripleCounter().take))


async def test_the_probe_reads_only_the_start_of_an_endless_dump(site):
    site.pages["/a.nt"] = endless(LARGE, LARGE)
    (status,) = await checked(url=f"{site.url}/a.nt")
    assert (status.label, status.usability.shallow) == ("usable", True)


def paging(news):
    def page(asked):
        number = int(asked.query or 0)
        return Page(f"{PREFIXES} <urn:set:{number * news}> a dcat:Dataset . <> hydra:next <?{number + 1}> .".encode())

    return page


SOURCES = {
    "entities": (Page(LAUGHS), "entities expand"),
    "nested JSON": (Page(NESTED_JSON), "nested"),
    "nested JSON in a page": (
        Page(b'<html><script type="application/ld+json">{"dataset":%b}</script>' % NESTED_JSON),
        "nested",
    ),
    "nested triple terms": (Page(NESTED_TERMS), "nested"),
    "bomb": (Page(bomb("gzip")), "expands past the limit of 5 MB"),
    "endless body": (endless(b" ", BLANKS * 64), "larger than the limit of 5 MB"),
    "endless new pages": (paging(news=1), "limit of 30 pages"),
    "endless empty pages": (paging(news=0), "pages have no end"),
    "endless contexts": (
        lambda asked: Page(json.dumps({"@context": f"?{asked.query}x"}).encode()),
        "contexts refer to each other",
    ),
}


@pytest.mark.parametrize("name", SOURCES)
async def test_a_source_past_a_limit_is_refused_with_the_reason(site, name):
    site.pages["/c"], says = SOURCES[name]
    async with Web(WebSettings(allow_private=True)) as web:
        with pytest.raises(SourceError, match=says):
            async with reading(web, [Source.at_url(f"{site.url}/c")], SourceLimits(max_bytes=5_000_000, max_pages=30)):
                pass


async def test_a_silent_source_is_refused(site):
    site.pages["/c"] = Page(PREFIXES.encode(), headers={"Content-Length": 9999})
    async with Web(WebSettings(allow_private=True, silence_s=0.3)) as web:
        with pytest.raises(SourceError, match="Timeout"):
            async with reading(web, [Source.at_url(f"{site.url}/c")], SourceLimits()):
                pass
