"""What a file is read as. The declaration goes first, then the served type, the URL's extension, and the bytes.

The probe and the importer both ask here, and this is the one place that knows what `--judge` leaves out.
"""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.ogc import asked_of
from disthealth_core.content.rdf.reader import RDF
from disthealth_core.content.reader import Certainty, Expected, Reader
from disthealth_core.content.registry import ZIP, reader_for, suggested_by
from disthealth_core.content.signatures import (
    START_BYTES,
    compression_of,
    is_binary,
    is_web_page,
    text_start,
    without_gzip,
)
from disthealth_core.formats import Format
from disthealth_core.http.answer import Answer
from disthealth_core.messages.declarations import Declaration

Judge = Literal["all", "rdf"]
_CONTEXT_RELATION = "http://www.w3.org/ns/json-ld#context"
# Brotli has no signature, so only a name can tell it from a damaged file.
_BROTLI = re.compile(r"(?i)\.br(?:otli)?(?:$|[?#])|^application/(?:x-)?br(?:otli)?\b")
_OGC_EXCEPTION = "application/vnd.ogc.se_xml"
_ANY_RDF = ", ".join(sorted(RDF_TYPES, reverse=True))
_TABLES = (formats.CSV, formats.TSV)
_JSON = (formats.JSON, formats.GEOJSON, formats.JSON_LINES)
_TAG = re.compile(rb"</?[A-Za-z]\w*[\s/>]")


class Scope(NamedTuple):
    """The formats that get a verdict."""

    judge: Judge = "all"

    def covers(self, declared: Declaration) -> bool:
        """Otherwise its bytes are wanted only if its answer turns out to be RDF."""
        return self.judge == "all" or declared.kind == "rdf"

    def expected_of(self, declared: Declaration, answer: Answer) -> Expected | None:
        """None for what gets no verdict, such as a web page."""
        stated = stated_type(declared)
        served = answer.served if stated else overruling_format(declared, answer) or answer.served
        packing = declared.compression or served.compression
        media_type, certainty = _format_to_read(stated, served, declared.url, packing)
        if media_type is None or not self._reads(media_type):
            return None
        may_be_brotli = _BROTLI.search(declared.url) or _BROTLI.search(answer.headers.get("content-type", ""))
        # JSON-LD that is served as such carries its own context, and the header is to be ignored.
        may_link = "link" in answer.headers and media_type in RDF and served.media_type != formats.JSON_LD
        return Expected(
            media_type=media_type,
            url=answer.url,
            certainty=certainty,
            is_packed=packing is not None or served.media_type == formats.TAR,
            unopened="Brotli" if may_be_brotli else None,
            served_as_rdf=served.media_type in RDF_TYPES,
            charset=answer.charset,
            link_context=answer.link(_CONTEXT_RELATION) if may_link else None,
        )

    def expected_of_file(self, declared: Declaration, path: Path) -> Expected | None:
        is_own_name = declared.url.startswith("file:") and declared.format is None
        stated = None if is_own_name or declared.declared_type == formats.BINARY else declared.declared_type
        media_type, certainty = _format_to_read(stated, Format(), path.name.replace("?", "_"), declared.compression)
        if media_type == formats.ZIP and not self._reads(media_type):
            # Each member's extension names its syntax.
            media_type = formats.ANY_RDF
        if media_type is None or not self._reads(media_type):
            return None
        return Expected(
            media_type=media_type,
            url=declared.url,
            # A name on one's own disk is one's own word, unlike the end of a stranger's URL.
            certainty="named" if is_own_name and media_type != formats.BINARY else certainty,
            is_packed=declared.compression is not None,
            unopened="Brotli" if path.suffix.lower() == ".br" else None,
        )

    def _reads(self, media_type: str) -> bool:
        return self.judge == "all" or media_type in RDF


def accept(declared: Declaration) -> dict[str, str]:
    wanted = declared.declared_type
    if wanted is None or wanted in formats.MAP_SERVICES:
        return {"Accept": "*/*"}
    return {"Accept": f"{_ANY_RDF if wanted == formats.ANY_RDF else wanted}, */*;q=0.5"}


def stated_type(declared: Declaration) -> str | None:
    """The declared format of the answer. That to a map service's GetMap or GetFeature is whatever the URL asks for."""
    wanted = declared.declared_type
    is_other_request = wanted in formats.MAP_SERVICES and asked_of(declared.url) not in (None, "getcapabilities")
    return None if is_other_request or wanted == formats.BINARY else wanted


def overruling_format(declared: Declaration, answer: Answer) -> Format | None:
    """What the bytes are, where they show that the Content-Type is wrong and the declaration is not.

    RDF is left to its header, since that is what its clients choose a parser by.
    """
    stated, served = stated_type(declared), answer.served
    contents = without_gzip(answer.start, START_BYTES)[:START_BYTES]
    if not contents or declared.kind == "rdf" or (stated and stated == served.media_type) or is_web_page(contents):
        return None
    if stated is None:
        return _shown_in_place_of(served, contents, declared)
    if declared.compression and declared.compression in (compression_of(contents), compression_of(answer.start)):
        return Format(stated, declared.compression)
    reader = reader_for(stated)
    return Format(stated) if reader and _is_file_for(reader, stated, contents) else None


def _shown_in_place_of(served: Format, contents: bytes, declared: Declaration) -> Format | None:
    """With nothing declared, the served type is what the file is held to, unless it is plainly something else."""
    is_page = served.media_type == formats.HTML
    reader = ZIP if served.compression == "zip" else None if served.compression else reader_for(served.media_type)
    if served.media_type in RDF or served.media_type == formats.EXCEL:
        return None
    if not is_page and (reader is None or reader.recognises(contents)):
        return None
    shown = suggested_by(contents)
    other = reader_for(shown)
    if other is None or (reader and (other.read is reader.read or shown in reader.also)):
        return Format(None, declared.compression) if is_page and declared.compression else None
    if shown == formats.ZIP:
        return Format(None, "zip")
    if not (other.signature or shown in _TABLES or shown in _JSON):
        return None
    # A page's template may start as JSON does, so that stays a guess, which never condemns.
    return Format(formats.BINARY if is_page else shown)


def _is_file_for(reader: Reader, stated: str, contents: bytes) -> bool:
    if reader.signature:
        return bool(reader.signature(contents)) or suggested_by(contents) in reader.also
    shown = suggested_by(contents)
    if stated in _TABLES:
        return shown in _TABLES or (shown is None and _has_rows(contents))
    if compression_of(contents) == "zip" and formats.BASES.get(stated) == formats.ZIP:
        return True
    if formats.JSON in (stated, formats.BASES.get(stated)) or stated in _JSON or stated.endswith("+json"):
        return shown in _JSON or shown == formats.JSON_LD
    # Any scrap of a page starts as XML does.
    return reader.recognises(contents) and (shown != formats.XML or text_start(contents).startswith(b"<?xml"))


def _has_rows(contents: bytes) -> bool:
    """For a table with one column, a title or ragged rows. A server's note has markup, or is made of sentences."""
    lines = text_start(contents).splitlines()
    rows = [line for line in lines if line.strip() and not line.rstrip().endswith((b".", b"!", b"?", b":"))]
    return len(rows) >= max(3, len(lines) / 2) and not (is_binary(contents) or _TAG.search(contents))


def _format_to_read(stated: str | None, served: Format, url: str, packing: str | None) -> tuple[str | None, Certainty]:
    """The media type, which is formats.BINARY when the bytes must tell, and how sure that is."""
    if stated != formats.ANY_RDF and reader_for(stated):
        return stated, "stated"
    named = formats.guessed_format(url).media_type
    if stated == formats.ANY_RDF:
        return next((one for one in (served.media_type, named) if one in RDF_TYPES), stated), "named"
    if stated is None:
        if served.media_type == formats.HTML:
            return (named, "guessed") if named in RDF_TYPES else (None, "guessed")
        is_telling = served.media_type not in (formats.JSON, formats.XML) or named not in RDF_TYPES
        # Windows serves CSV files with Excel's type.
        if is_telling and served.media_type != formats.EXCEL and reader_for(served.media_type):
            return served.media_type, "stated"
        if served.media_type == _OGC_EXCEPTION:
            return formats.XML, "stated"
        if reader_for(named):
            return named, "guessed"
    if packing == "zip":
        return formats.ZIP, "stated"
    return formats.BINARY if packing or stated is None else None, "guessed"
