"""Every format that gets a verdict, by media type. To add one, write its file and name it in `READERS`."""

from functools import lru_cache

from disthealth_core import formats
from disthealth_core.content import (
    csv,
    geopackage,
    image,
    json,
    ogc,
    other_binary,
    parquet,
    pdf,
    shapefile,
    tars,
    workbook,
    xml,
    zips,
)
from disthealth_core.content.chunks import drain
from disthealth_core.content.rdf import reader as rdf
from disthealth_core.content.reader import Reader
from disthealth_core.content.signatures import START_BYTES, compression_of, is_binary, is_web_page

# An archive has no document of its own: it is opened before any reader is called, and its members are read.
ZIP = Reader(
    read=lambda document, _: drain(document.chunks),
    signature=lambda start: compression_of(start) == "zip",
    check_end=zips.check_end,
)
TAR = Reader(read=ZIP.read, signature=tars.is_tar, check_end=tars.check_end)

# When nothing is declared, the first that recognises the bytes is tried. So the particular goes before the general.
READERS: dict[str, Reader] = {
    **workbook.READERS,
    **parquet.READERS,
    **geopackage.READERS,
    **shapefile.READERS,
    **pdf.READERS,
    **image.READERS,
    **other_binary.READERS,
    formats.ZIP: ZIP,
    formats.TAR: TAR,
    **rdf.READERS,
    **ogc.READERS,
    **json.READERS,
    **xml.READERS,
    **csv.READERS,
}


@lru_cache(maxsize=1024)
def reader_for(media_type: str | None) -> Reader | None:
    """A format that is built on another, as GPX is on XML and GTFS on zip, is read as that one."""
    if media_type is None or media_type in (formats.HTML, *formats.SPARQL_TYPES):
        return None
    by_suffix = {"xml": formats.XML, "json": formats.JSON}.get(media_type.rpartition("+")[2])
    return READERS.get(media_type) or READERS.get(formats.BASES.get(media_type) or by_suffix or "")


def has_deep_parse(media_type: str) -> bool:
    reader = reader_for(media_type)
    return media_type not in formats.MAP_SERVICES and (reader is None or reader.read is not None)


def outermost_reader(raw: bytes, syntax: str | None) -> Reader | None:
    """The format whose end is the end of the download, if it has an end or a stated size to check."""
    if tars.is_tar(raw):
        return TAR
    reader = reader_for(syntax)
    if reader and reader.signature and reader.signature(raw[:START_BYTES]):
        return reader if reader.check_end or reader.stated_size else None
    return ZIP if compression_of(raw) == "zip" else None


def suggested_by(start: bytes) -> str | None:
    """The format that the first bytes suggest."""
    if is_web_page(start):
        return None
    may_be_text = not is_binary(start)
    candidates = ((media_type, reader) for media_type, reader in READERS.items() if reader.signature or may_be_text)
    return next((media_type for media_type, reader in candidates if reader.recognises(start)), None)
