"""Whether what a server sends is what the description declares."""

from collections.abc import Mapping
from typing import NamedTuple

from disthealth.documents import Notice
from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.signatures import compression_of, is_web_page, without_gzip
from disthealth_core.formats import Format, format_named, format_of_file
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.observations import UNDECLARED_COMPRESSION

# Types that servers give to whatever they do not know.
_GENERIC = frozenset({"text/plain", "application/octet-stream", formats.XML, formats.JSON})
# For a declared type, the served types that are that format too.
_ALSO = {
    formats.TURTLE: {formats.N_TRIPLES},
    formats.N3: {formats.TURTLE, formats.N_TRIPLES},
    formats.TRIG: {formats.TURTLE, formats.N_TRIPLES},
    formats.N_QUADS: {formats.N_TRIPLES},
    # Windows gives CSV files Excel's type, and catalogues call every workbook "Excel".
    formats.CSV: {formats.EXCEL},
    formats.EXCEL: {formats.WORKBOOK},
}


class Agreement(NamedTuple):
    # The RDF type to read the contents as.
    syntax: str | None
    mismatch: str | None = None
    served: str | None = None
    warnings: tuple[Notice, ...] = ()


def agreement(declared: Declaration, headers: Mapping[str, str], start: bytes | None = None) -> Agreement:
    """From the headers, and from the start of the body if it was read."""
    served = format_named(headers.get("content-type", "")) or Format()
    syntax = _syntax(declared, served)
    encoding = format_named(headers.get("content-encoding", "")) or Format()
    contents = start and (without_gzip(start, 4096) if encoding.compression else start)
    if _names_another_format(declared.media_type, served.media_type):
        return Agreement(syntax, _mismatch(declared, f"the server sends {served}"), served.media_type)
    # RDF is parsed, and its parser gives the better message.
    if contents and not syntax and _is_vague(served) and _is_data(declared) and is_web_page(contents):
        return Agreement(syntax, _mismatch(declared, "the server sends a web page (text/html)"), formats.HTML)
    if wrong := _wrong_compression(declared, served, encoding, start, contents):
        return Agreement(syntax, _mismatch(declared, wrong), served.media_type)
    return Agreement(syntax, warnings=_warnings(declared, served, syntax, contents))


def _syntax(declared: Declaration, served: Format) -> str | None:
    if declared.media_type:
        return declared.media_type if declared.media_type in RDF_TYPES else None
    if served.media_type in RDF_TYPES:
        return served.media_type
    # A repository's page about data.ttl is a fine landing page.
    if declared.landing and served.media_type == formats.HTML:
        return None
    return format_of_file(declared.url).media_type


def _names_another_format(declared: str | None, served: str | None) -> bool:
    if declared is None or served is None or served in _GENERIC or _fits(declared, served):
        return False
    if served == formats.HTML:
        return True
    # Two types that we do not know may well be two names for one format.
    is_known = served in formats.KNOWN_TYPES or served.startswith(("image/", "audio/", "video/"))
    return is_known and declared in formats.KNOWN_TYPES


def _fits(declared: str, served: str) -> bool:
    if served == declared or served in _ALSO.get(declared, ()):
        return True
    if served == formats.HTML:
        return False
    return (
        declared == "application/octet-stream"
        or (declared == formats.JSON and served.endswith("+json"))
        or (declared == formats.XML and served.endswith("+xml"))
        or (declared == "text/plain" and (served.startswith("text/") or served == formats.N_TRIPLES))
    )


def _wrong_compression(
    declared: Declaration, served: Format, encoding: Format, start: bytes | None, contents: bytes | None
) -> str | None:
    accepted = declared.compressions
    if declared.media_type and served.media_type and served.compression not in (None, *accepted):
        return f"the server sends {served}"
    if None in accepted or start == b"":
        return None
    if start is None:
        # Headers that do not promise the declared compression are settled by a GET.
        is_promised = served.compression in accepted or encoding.compression in accepted or served == Format()
        is_silent = served.compression is None and served.media_type == "application/octet-stream"
        return None if is_promised or is_silent else f"the server sends {served}"
    found = compression_of(contents or b"") or compression_of(start)
    if found in accepted or compression_of(start) in accepted or len(start) < 6:
        return None
    if found and not (encoding.compression and contents and compression_of(contents) is None):
        return f"the file is compressed with {found}"
    return f"the server sends {served or 'a file'} that is not compressed"


def _warnings(declared: Declaration, served: Format, syntax: str | None, contents: bytes | None) -> tuple[Notice, ...]:
    expected = declared.media_type or syntax
    is_right_archive = served.compression is not None and served.compression in declared.compressions
    if expected and not is_right_archive and not (served.media_type and _fits(expected, served.media_type)):
        said = f"says {served}" if served != Format() else "names no type"
        message = f"The server {said}, where {expected} is expected. Have it send that as the Content-Type."
        return (Notice(code="generic-type", message=message),)
    found = compression_of(contents or b"")
    if syntax and found and found not in declared.compressions and not served.compression:
        message = f"The file is compressed with {found}, and neither the description nor the server says so."
        return (Notice(code=UNDECLARED_COMPRESSION, message=message),)
    return ()


def _is_vague(served: Format) -> bool:
    return served.media_type is None or served.media_type in _GENERIC


def _is_data(declared: Declaration) -> bool:
    return declared.media_type not in (None, formats.HTML, formats.XML, "text/plain")


def _mismatch(declared: Declaration, found: str) -> str:
    return f"Declared as {Format(declared.media_type, declared.compression)}, but {found}."
