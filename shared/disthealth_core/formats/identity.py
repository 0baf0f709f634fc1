"""The spellings that decide a distribution's id. This file is frozen.

An id is made of a URL and a media type. If a later release read one more spelling as a media type, the id of each
distribution with that spelling would change, and its history would end. So ids rest on what release 1.0.0 knew, and
whatever has been learnt since goes into `Declaration.format`.
"""

from functools import lru_cache

from disthealth.documents import Compression
from disthealth_core.formats.spellings import Format, read_spelling

_OFFICE = "application/vnd.openxmlformats-officedocument"
# Each type with its aliases (with a slash) and its words, written without case, blanks or punctuation.
_SPELLINGS = {
    "text/turtle": "application/x-turtle application/turtle text/x-turtle text/ttl text/rdf+turtle "
    "application/rdf+turtle ttl turtle rdfturtle rdfttl",
    "application/n-triples": "text/ntriples text/n-triples application/ntriples application/x-ntriples "
    "application/x-n-triples nt ntriples rdfntriples",
    "application/n-quads": "text/x-nquads text/nquads text/n-quads application/nquads "
    "application/x-nquads nq nquads rdfnquads",
    "application/trig": "application/x-trig text/trig trig rdftrig",
    "text/n3": "text/rdf+n3 application/n3 application/rdf+n3 n3 rdfn3 notation3",
    "application/rdf+xml": "text/rdf+xml application/xml+rdf rdfxml",
    "application/ld+json": "application/json+ld application/jsonld application/json-ld jsonld",
    "application/sparql-query": "api/sparql application/sparql sparql sparqlq sparqlendpoint",
    "application/sparql-results+json": "sparqlresultsjson",
    "application/sparql-results+xml": "sparqlresultsxml sparqlqres",
    "text/html": "application/xhtml+xml html htm xhtml html5 webpage",
    "application/json": "text/json application/x-json json",
    "application/xml": "text/xml xml",
    "text/csv": "application/csv text/x-csv application/x-csv text/comma-separated-values "
    "text/x-comma-separated-values csv",
    "text/tab-separated-values": "text/tsv tsv",
    "text/plain": "txt text",
    "application/vnd.ms-excel": "application/excel application/msexcel application/x-excel application/xls xls",
    f"{_OFFICE}.spreadsheetml.sheet": "application/xlsx xlsx",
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
_COMPRESSIONS: dict[Compression, str] = {
    "gzip": "application/gzip application/x-gzip application/x-gunzip application/gzip-compressed gzip xgzip gz",
    "zip": "application/zip application/x-zip application/x-zip-compressed multipart/x-zip zip",
    "bzip2": "application/x-bzip2 application/bzip2 application/x-bzip application/x-bz2 bzip2 bz2",
    "xz": "application/x-xz application/xz xz",
    "zstd": "application/zstd application/x-zstd zstd zst",
}
_KNOWN = {name: Format(usual) for usual, names in _SPELLINGS.items() for name in (usual, *names.split())} | {
    name: Format(None, usual) for usual, names in _COMPRESSIONS.items() for name in names.split()
}


@lru_cache(maxsize=4096)
def identifying_format(spelling: str) -> Format | None:
    """As `format_named`, with the spellings of 1.0.0 only."""
    return read_spelling(spelling, _KNOWN)
