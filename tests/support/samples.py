"""Small documents and archives to serve, and short ways to check them."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile

from disthealth_cli.api import check_async
from tests.support.site import Site

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TTL, NT, NQ, TRIG, N3 = "text/turtle", "application/n-triples", "application/n-quads", "application/trig", "text/n3"
XML, JSONLD, CSV, HTML = "application/rdf+xml", "application/ld+json", "text/csv", "text/html"
RESULTS, GZIP, BYTES = "application/sparql-results+json", "application/gzip", "application/octet-stream"
EXTENSIONS = {TTL: "ttl", NT: "nt", NQ: "nq", TRIG: "trig", N3: "n3", XML: "rdf", JSONLD: "jsonld"}

BAD_LINE = b'<urn:ship:no name> <urn:t:name> "?" .\n'
WEB_PAGE = b"<!DOCTYPE html>\n<html><head><title>Log in</title></head><body>Who are you?</body></html>\n"
TABLE = b"ship,tons\nAurora,412\n"
ROWS = b'{"head": {"vars": ["s"]}, "results": {"bindings": []}}'
PREFIXES = """@prefix dcat: <http://www.w3.org/ns/dcat#> . @prefix dct: <http://purl.org/dc/terms/> .
@prefix s: <https://schema.org/> . @prefix void: <http://rdfs.org/ns/void#> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix hydra: <http://www.w3.org/ns/hydra/core#> . @prefix foaf: <http://xmlns.com/foaf/0.1/> .
"""


def rdfxml(inside, prolog=""):
    namespaces = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:t="urn:t:"'
    return f"{prolog}<rdf:RDF {namespaces}>\n{inside}</rdf:RDF>\n"


def about_ship(properties, prolog=""):
    return rdfxml(f'<rdf:Description rdf:about="urn:ship:1">{properties}</rdf:Description>\n', prolog)


def document(syntax, count):
    """That many statements, one a line."""
    ships = [(f"urn:ship:{n}", f"Zoë {n * 7919 % 10007}") for n in range(count)]
    if syntax == JSONLD:
        nodes = ",\n".join(json.dumps({"@id": iri, "name": name}, ensure_ascii=False) for iri, name in ships)
        return f'{{"@context": {{"name": "urn:t:name"}}, "@graph": [\n{nodes}]}}'.encode()
    line = {
        XML: '<rdf:Description rdf:about="{}"><t:name>{}</t:name></rdf:Description>\n',
        NQ: '<{}> <urn:t:name> "{}" <urn:fleet> .\n',
        TRIG: '<urn:fleet> {{ <{}> <urn:t:name> "{}" }}\n',
    }.get(syntax, '<{}> <urn:t:name> "{}" .\n')
    text = "".join(line.format(*ship) for ship in ships)
    return (rdfxml(text) if syntax == XML else text).encode()


class _Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def zipped(members, method=zipfile.ZIP_DEFLATED, *, piped=False, when=(1980, 1, 1, 0, 0, 0)):
    """Written to a pipe, a zip gives each member's size only after its bytes."""
    buffer = _Pipe() if piped else io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name, when), content, method)
    return buffer.getvalue()


def packed(content, compression, syntax=NT):
    if compression == "zip":
        return zipped({f"data.{EXTENSIONS[syntax]}": content})
    compress = {
        None: bytes,
        "gzip": lambda data: gzip.compress(data, 6, mtime=0),
        "bzip2": bz2.compress,
        "xz": lambda data: lzma.compress(data, preset=0),
        "zstd": zstd.compress,
    }
    return compress[compression](content)


STREAMED = ["gzip", "bzip2", "xz", "zstd"]
ARCHIVES = [*STREAMED, "zip"]
SMALL = document(NT, 3)
# Well past the 256 KiB of the shallow parse.
LARGE = document(NT, 12_000)


def description(*entries):
    """DCAT with a dataset for each (URL, media type)."""
    return PREFIXES + "".join(
        f'<urn:set:{n}> a dcat:Dataset ; dct:title "Set {n}" ; dcat:distribution <urn:file:{n}> .\n'
        f'<urn:file:{n}> dcat:downloadURL "{url}" ; dcat:mediaType "{media_type}" .\n'
        for n, (url, media_type) in enumerate(entries)
    )


async def checked(*sources, **options):
    """With time to spare, so that a busy machine changes no outcome."""
    return (await check_async(*sources, **{"allow_private": True, "timeout": 20, **options})).distributions


async def served(page, media_type=None, name="data", **options):
    """The status of one page, on a server of its own."""
    with Site({f"/{name}": page}) as site:
        (status,) = await checked(url=f"{site.url}/{name}", media_type=media_type, **options)
    return status


def gist(status):
    """The problem if there is one, else the label; then the codes of the warnings."""
    return " ".join([status.problem or status.label, *(warning.code for warning in status.warnings)])


def command(*arguments, stdin=None):
    line = [sys.executable, "-m", "disthealth_cli", *map(str, arguments)]
    return subprocess.run(line, input=stdin, capture_output=True, encoding="utf-8")
