"""Media types and compressions, under the many names that catalogues and servers give them. See table.toml."""

import pkgutil
import re
import tomllib
from functools import lru_cache
from typing import Any

from disthealth.verdicts import RDF_TYPES
from disthealth_core.formats.spellings import SPARQL_JSON as SPARQL_JSON
from disthealth_core.formats.spellings import SPARQL_TYPES as SPARQL_TYPES
from disthealth_core.formats.spellings import SPARQL_XML as SPARQL_XML
from disthealth_core.formats.spellings import Format as Format
from disthealth_core.formats.spellings import bare_name, read_spelling
from disthealth_core.formats.spellings import probably_meant as probably_meant

TURTLE = "text/turtle"
N_TRIPLES = "application/n-triples"
N_QUADS = "application/n-quads"
TRIG = "application/trig"
N3 = "text/n3"
RDF_XML = "application/rdf+xml"
JSON_LD = "application/ld+json"
# Declared as "RDF" or "OWL", which says that it is RDF and leaves the syntax open.
ANY_RDF = "application/rdf"
HTML = "text/html"
TEXT = "text/plain"
BINARY = "application/octet-stream"
JSON = "application/json"
JSON_LINES = "application/x-ndjson"
GEOJSON = "application/geo+json"
XML = "application/xml"
GML = "application/gml+xml"
KML = "application/vnd.google-earth.kml+xml"
KMZ = "application/vnd.google-earth.kmz"
ATOM = "application/atom+xml"
RSS = "application/rss+xml"
CSV = "text/csv"
TSV = "text/tab-separated-values"
EXCEL = "application/vnd.ms-excel"
WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
ODS = "application/vnd.oasis.opendocument.spreadsheet"
PARQUET = "application/vnd.apache.parquet"
GEOPACKAGE = "application/geopackage+sqlite3"
SHAPEFILE = "application/vnd.shp"
# `format_named` reads this type as a compression, without a media type.
ZIP = "application/zip"
TAR = "application/x-tar"
SEVEN_ZIP = "application/x-7z-compressed"
GTFS = "application/gtfs"
PDF = "application/pdf"
PNG = "image/png"
JPEG = "image/jpeg"
TIFF = "image/tiff"
NETCDF = "application/x-netcdf"
HDF = "application/x-hdf"
HDT = "application/vnd.hdt"
WAV = "audio/vnd.wave"
WMS = "application/vnd.ogc.wms_xml"
WFS = "application/vnd.ogc.wfs_xml"
WCS = "application/vnd.ogc.wcs_xml"
WMTS = "application/vnd.ogc.wmts_xml"
MAP_SERVICES = frozenset({WMS, WFS, WCS, WMTS})

_TABLE: dict[str, Any] = tomllib.loads((pkgutil.get_data(__name__, "table.toml") or b"").decode())
_FORMATS: dict[str, dict[str, str]] = _TABLE["formats"]


def _column(name: str) -> dict[str, Format]:
    return {entry: Format(usual) for usual, row in _FORMATS.items() for entry in row.get(name, "").split()}


KNOWN_TYPES = frozenset(_FORMATS)
# What people call each format.
NAMES = {usual: row["name"] for usual, row in _FORMATS.items()} | {ZIP: "zip"}
# The general format that each file of a type also has: zip for XLSX, XML for KML.
BASES = {usual: row["base"] for usual, row in _FORMATS.items() if "base" in row}

_COMPRESSIONS = {name: Format(None, usual) for usual, names in _TABLE["compressions"].items() for name in names.split()}
_EXTENSIONS = _column("extensions")
_KNOWN = {usual: Format(usual) for usual in _FORMATS} | _EXTENSIONS | _column("aliases") | _column("words")
_KNOWN |= _COMPRESSIONS | dict.fromkeys(_TABLE["unspecific"].split(), Format())
_PACKED = {name: read_spelling(parts, _KNOWN) or Format() for name, parts in _TABLE["packed"].items()}
_KNOWN |= _PACKED
# GeoNetwork's "OGC:WMS-1.3.0-http-get-map" and "WWW:LINK-1.0-http--link", OGC's own IRIs, and "WMS 1.3.0".
_PROTOCOL = re.compile(
    r"(?:(?:ogc|glg)[: -]|https?://www\.opengis\.net/def/servicetype/ogc/|https?://www\.opengeospatial\.org/standards/)?"
    r"(wms|wfs|wcs|wmts|kml|gml|csw|sos|www:link|www:download)(?:[-/ ](?:v?\d|http-|c$|$).*)?"
)


@lru_cache(maxsize=4096)
def format_named(spelling: str) -> Format | None:
    """The format that a media type, registry IRI or word names; None for an unknown spelling."""
    protocol = _PROTOCOL.fullmatch(bare_name(spelling))
    return read_spelling(protocol[1] if protocol else spelling, _KNOWN)


def guessed_format(name: str) -> Format:
    """What the extensions of a URL or file name suggest. It is our guess, and never the publisher's word."""
    parts = name.partition("?")[0].rpartition("/")[2].lower().split(".")[1:]
    if parts and parts[-1] in _PACKED:
        return _PACKED[parts[-1]]
    compression = _COMPRESSIONS[parts.pop()].compression if parts and parts[-1] in _COMPRESSIONS else None
    return Format(_EXTENSIONS[parts[-1]].media_type if parts and parts[-1] in _EXTENSIONS else None, compression)


def format_of_file(name: str) -> Format:
    """As `guessed_format`, for the seven RDF types only."""
    guess = guessed_format(name)
    return guess if guess.media_type in RDF_TYPES else Format(None, guess.compression)
