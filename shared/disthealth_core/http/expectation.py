"""What a download is read as. The declaration goes first, then the served type, the URL's extension, and the bytes."""

import re
from typing import Literal

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.ogc import asked_of
from disthealth_core.content.reader import Certainty, Expected
from disthealth_core.content.registry import reader_for
from disthealth_core.formats import Format
from disthealth_core.http.answer import Answer
from disthealth_core.messages.declarations import Declaration

Judged = Literal["all", "rdf"]
_CONTEXT_RELATION = "http://www.w3.org/ns/json-ld#context"
# Brotli has no signature, so only a name can tell it from a damaged file.
_BROTLI = re.compile(r"(?i)\.br(?:otli)?(?:$|[?#])|^application/(?:x-)?br(?:otli)?\b")
_OGC_EXCEPTION = "application/vnd.ogc.se_xml"
_ANY_RDF = ", ".join(sorted(RDF_TYPES, reverse=True))


def accept(declared: Declaration) -> dict[str, str]:
    wanted = declared.declared_type
    if wanted is None or wanted in formats.MAP_SERVICES:
        return {"Accept": "*/*"}
    return {"Accept": f"{_ANY_RDF if wanted == formats.ANY_RDF else wanted}, */*;q=0.5"}


def expected_of(declared: Declaration, answer: Answer, judged: Judged) -> Expected | None:
    """None for what gets no verdict, such as a web page."""
    served = answer.served
    packing = declared.compression or served.compression
    media_type, certainty = format_to_read(stated_type(declared), served, declared.url, packing)
    is_rdf = media_type in RDF_TYPES or media_type == formats.ANY_RDF
    if media_type is None or (judged == "rdf" and not is_rdf):
        return None
    may_be_brotli = _BROTLI.search(declared.url) or _BROTLI.search(answer.headers.get("content-type", ""))
    return Expected(
        media_type=media_type,
        url=answer.url,
        certainty=certainty,
        is_packed=packing is not None or served.media_type == formats.TAR,
        unopened="Brotli" if may_be_brotli else None,
        served_as_rdf=served.media_type in RDF_TYPES,
        charset=answer.charset,
        # JSON-LD that is served as such carries its own context, and the header is to be ignored.
        link_context=answer.link(_CONTEXT_RELATION) if is_rdf and served.media_type != formats.JSON_LD else None,
    )


def stated_type(declared: Declaration) -> str | None:
    """The declared format of the answer. That to a map service's GetMap or GetFeature is whatever the URL asks for."""
    wanted = declared.declared_type
    is_other_request = wanted in formats.MAP_SERVICES and asked_of(declared.url) not in (None, "getcapabilities")
    return None if is_other_request or wanted == formats.BINARY else wanted


def format_to_read(stated: str | None, served: Format, url: str, packing: str | None) -> tuple[str | None, Certainty]:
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
