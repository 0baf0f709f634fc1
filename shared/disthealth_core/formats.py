"""Media types and compressions, under the many names that catalogues and servers give them."""

import re
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from disthealth.documents import Compression
from disthealth.verdicts import RDF_TYPES

TURTLE = "text/turtle"
N_TRIPLES = "application/n-triples"
N_QUADS = "application/n-quads"
TRIG = "application/trig"
N3 = "text/n3"
RDF_XML = "application/rdf+xml"
JSON_LD = "application/ld+json"
HTML = "text/html"
JSON = "application/json"
XML = "application/xml"
CSV = "text/csv"
EXCEL = "application/vnd.ms-excel"
SPARQL_JSON = "application/sparql-results+json"
SPARQL_XML = "application/sparql-results+xml"
SPARQL_TYPES = frozenset({"application/sparql-query", SPARQL_JSON, SPARQL_XML})
_OFFICE = "application/vnd.openxmlformats-officedocument"
WORKBOOK = f"{_OFFICE}.spreadsheetml.sheet"

# Each type with its aliases (with a slash) and its words, written without case, blanks or punctuation.
_SPELLINGS = {
    TURTLE: "application/x-turtle application/turtle text/x-turtle text/ttl text/rdf+turtle application/rdf+turtle "
    "ttl turtle rdfturtle rdfttl",
    N_TRIPLES: "text/ntriples text/n-triples application/ntriples application/x-ntriples application/x-n-triples "
    "nt ntriples rdfntriples",
    N_QUADS: "text/x-nquads text/nquads text/n-quads application/nquads application/x-nquads nq nquads rdfnquads",
    TRIG: "application/x-trig text/trig trig rdftrig",
    N3: "text/rdf+n3 application/n3 application/rdf+n3 n3 rdfn3 notation3",
    RDF_XML: "text/rdf+xml application/xml+rdf rdfxml",
    JSON_LD: "application/json+ld application/jsonld application/json-ld jsonld",
    "application/sparql-query": "api/sparql application/sparql sparql sparqlq sparqlendpoint",
    SPARQL_JSON: "sparqlresultsjson",
    SPARQL_XML: "sparqlresultsxml sparqlqres",
    HTML: "application/xhtml+xml html htm xhtml html5 webpage",
    JSON: "text/json application/x-json json",
    XML: "text/xml xml",
    CSV: "application/csv text/x-csv application/x-csv text/comma-separated-values text/x-comma-separated-values csv",
    "text/tab-separated-values": "text/tsv tsv",
    "text/plain": "txt text",
    EXCEL: "application/excel application/msexcel application/x-excel application/xls xls",
    WORKBOOK: "application/xlsx xlsx",
    f"{_OFFICE}.wordprocessingml.document": "docx",
    "application/vnd.oasis.opendocument.spreadsheet": "ods",
    "application/vnd.oasis.opendocument.text": "odt",
    "application/msword": "doc",
    "application/pdf": "application/x-pdf pdf",
    "application/geo+json": "application/vnd.geo+json application/geojson geojson",
    "application/gml+xml": "application/vnd.ogc.gml gml",
    "application/vnd.google-earth.kml+xml": "kml",
    "application/vnd.google-earth.kmz": "kmz",
    "application/geopackage+sqlite3": "gpkg geopackage",
    "application/vnd.apache.parquet": "application/x-parquet parquet",
    "application/x-ndjson": "application/jsonl application/ndjson jsonl ndjson",
    "application/atom+xml": "atom",
    "application/rss+xml": "rss",
    "application/epub+zip": "epub",
    "application/octet-stream": "binary/octet-stream application/octetstream application/binary",
    "image/jpeg": "image/jpg jpeg jpg",
    "image/png": "png",
    "image/tiff": "tiff tif",
}
_COMPRESSION_SPELLINGS: dict[Compression, str] = {
    "gzip": "application/gzip application/x-gzip application/x-gunzip application/gzip-compressed gzip xgzip gz",
    "zip": "application/zip application/x-zip application/x-zip-compressed multipart/x-zip zip",
    "bzip2": "application/x-bzip2 application/bzip2 application/x-bzip application/x-bz2 bzip2 bz2",
    "xz": "application/x-xz application/xz xz",
    "zstd": "application/zstd application/x-zstd zstd zst",
}
_TYPES = {name: normal for normal, names in _SPELLINGS.items() for name in (normal, *names.split())}
_COMPRESSIONS = {name: normal for normal, names in _COMPRESSION_SPELLINGS.items() for name in names.split()}
_EXTENSIONS = {
    "ttl": TURTLE,
    "turtle": TURTLE,
    "nt": N_TRIPLES,
    "ntriples": N_TRIPLES,
    "nq": N_QUADS,
    "nquads": N_QUADS,
    "trig": TRIG,
    "n3": N3,
    "rdf": RDF_XML,
    "rdfs": RDF_XML,
    "owl": RDF_XML,
    "jsonld": JSON_LD,
}
NAMES = {
    TURTLE: "Turtle",
    N_TRIPLES: "N-Triples",
    N_QUADS: "N-Quads",
    TRIG: "TriG",
    N3: "N3",
    RDF_XML: "RDF/XML",
    JSON_LD: "JSON-LD",
}
KNOWN_TYPES = frozenset(_SPELLINGS)

_REGISTRY = re.compile(
    r"https?://(?:www\.)?(?:iana\.org/assignments/media-types/(?:media-types\.xhtml#)?"
    r"|w3\.org/ns/(?:formats|iana/media-types)/"
    r"|publications\.europa\.eu/(?:resource|mdr/resource)/authority/file-type/"
    r"|inspire\.ec\.europa\.eu/media-types/|purl\.org/net/mediatypes/|w3id\.org/spar/mediatype/)([^#]+)"
)
_MEDIA_TYPE = re.compile(
    r"(?:application|audio|font|image|message|model|multipart|text|video)/[\w.+-]{1,127}", re.ASCII
)
_COMPRESSED = re.compile(r"(.+?)[\s+._(-]+(gzip|gz|zip|bzip2|bz2|xz|zstd|zst)\)?")


class Format(NamedTuple):
    """What the contents are, and how they are packed. An archive type names only the latter."""

    media_type: str | None = None
    compression: Compression | None = None

    def __str__(self) -> str:
        return "+".join(part for part in self if part)


@lru_cache(maxsize=4096)
def format_named(spelling: str) -> Format | None:
    """The format that a media type, registry IRI or word names; None for an unknown spelling."""
    name = spelling.strip().lower()[:300]
    if registered := _REGISTRY.match(name):
        name = unquote(registered[1]).rstrip("/")
    name = re.split("[;,]", name)[0].strip(" \"'")
    if known := _known(name):
        return known
    if packed := _COMPRESSED.fullmatch(name):
        contents = format_named(packed[1])
        return contents and Format(contents.media_type, _COMPRESSIONS[packed[2]])
    return Format(name) if _MEDIA_TYPE.fullmatch(name) and not probably_meant(name) else None


def probably_meant(spelling: str) -> str | None:
    """The RDF or SPARQL type that this is a slip of the pen for."""
    name, known = spelling.lower(), sorted(RDF_TYPES | SPARQL_TYPES)
    # A lower cutoff would catch two swapped letters too, but take application/trix for a slip.
    close = get_close_matches(name, known, n=1, cutoff=0.95) or [one for one in known if sorted(one) == sorted(name)]
    return close[0] if close else None


def format_of_file(name: str) -> Format:
    """The RDF type and compression that the extensions of a URL or file name promise."""
    parts = name.partition("?")[0].rpartition("/")[2].lower().split(".")[1:]
    compression = _COMPRESSIONS.get(parts[-1]) if parts else None
    if compression:
        parts.pop()
    return Format(_EXTENSIONS.get(parts[-1]) if parts else None, compression)


def _known(name: str) -> Format | None:
    for key in (name, re.sub("[^a-z0-9]", "", name)):
        if key in _TYPES:
            return Format(_TYPES[key])
        if key in _COMPRESSIONS:
            return Format(None, _COMPRESSIONS[key])
    return None
