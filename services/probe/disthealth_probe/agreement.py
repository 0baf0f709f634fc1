"""Whether what a server sends is what the description declares."""

from collections.abc import Mapping

from disthealth.documents import Notice
from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.rdf.reader import RDF
from disthealth_core.content.reader import Expected
from disthealth_core.content.registry import reader_for
from disthealth_core.content.signatures import START_BYTES, compression_of, is_web_page, without_gzip
from disthealth_core.formats import Format, format_named
from disthealth_core.http.answer import Answer
from disthealth_core.http.expectation import overruling_format
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.messages.declarations import Declaration
from disthealth_core.text import tidy

# Types that servers give to whatever they do not know, and archives, which may hold anything.
_GENERIC = frozenset(
    {formats.TEXT, formats.BINARY, formats.XML, formats.JSON, formats.TAR, formats.SEVEN_ZIP, "application/vnd.rar"}
)
# For a declared type, the served types that are that format too. The readers of other formats name their own.
_ALSO = {
    formats.TURTLE: {formats.N_TRIPLES},
    formats.N3: {formats.TURTLE, formats.N_TRIPLES},
    formats.TRIG: {formats.TURTLE, formats.N_TRIPLES},
    formats.N_QUADS: {formats.N_TRIPLES},
    formats.ANY_RDF: {*RDF_TYPES, formats.HDT, "application/owl+xml", "application/trix"},
    # Windows gives CSV files Excel's type.
    formats.CSV: {formats.EXCEL},
}
_NO_FORMAT = Format()
_MEDIA = ("image/", "audio/", "video/")
_LANDING_PAGE = Notice(
    code="landing-page",
    message="The access URL leads to a web page, so the data itself was not checked. Add the address of the file "
    "as a dcat:downloadURL (in schema.org, as contentUrl).",
)


def agreed(declared: Declaration, answer: Answer, expected: Expected | None) -> tuple[tuple[Notice, ...], str | None]:
    """The warnings, and the served type if the bytes overrule it. Raises RequestFailedError for a mismatch."""
    wanted, served, headers = declared.declared_type, answer.served, answer.headers
    if is_landing_page(declared, answer):
        return () if declared.landing or wanted == formats.HTML else (_LANDING_PAGE,), None
    if wanted in formats.MAP_SERVICES and served.media_type != formats.HTML:
        # A service answers in whichever type suits the request.
        return (), None
    start = None if answer.method == "HEAD" else answer.start
    encoding = format_named(headers.get("content-encoding", "")) or _NO_FORMAT
    contents = start and (without_gzip(start, START_BYTES) if encoding.compression else start)
    is_contested = _names_another_format(wanted, served.media_type)
    shown = overruling_format(declared, answer) if is_contested or wanted is None else None
    if is_contested and not shown:
        raise _mismatch(declared, answer, f"the server sends {served}")
    # The parser of RDF gives the better message.
    if _hides_page(answer) and wanted not in (None, formats.HTML, formats.XML, formats.TEXT, *RDF):
        raise _mismatch(declared, answer, "the server sends a web page (text/html)", formats.HTML)
    if wrong := _wrong_compression(declared, served, encoding, start, contents):
        raise _mismatch(declared, answer, wrong)
    if shown:
        proper = "that of the file" if shown.media_type == formats.BINARY else shown.media_type or "an archive's"
        message = f"The server says {served}, and the file is not that. Have it send {proper} as the Content-Type."
        return (Notice(code="generic-type", message=message), *_partial_dump(headers)), served.media_type
    return _warnings(declared, served, expected, contents) + _partial_dump(headers), None


def is_landing_page(declared: Declaration, answer: Answer) -> bool:
    """A web page where one may be, which gets no verdict."""
    if not (declared.landing or declared.via == "dcat:accessURL"):
        return False
    return not overruling_format(declared, answer) if answer.served.media_type == formats.HTML else _hides_page(answer)


def _hides_page(answer: Answer) -> bool:
    is_vague = answer.served.media_type is None or answer.served.media_type in _GENERIC
    if not (is_vague and answer.start):
        return False
    return is_web_page(
        without_gzip(answer.start, START_BYTES) if "content-encoding" in answer.headers else answer.start
    )


def _names_another_format(declared: str | None, served: str | None) -> bool:
    if declared is None or served is None or served in _GENERIC or _fits(declared, served):
        return False
    # Two types that we do not know may well be two names for one format.
    is_known = served in formats.KNOWN_TYPES or (served.startswith(_MEDIA) and not declared.startswith(_MEDIA))
    return served == formats.HTML or (is_known and declared in formats.KNOWN_TYPES)


def _fits(declared: str, served: str) -> bool:
    if served == declared or served in _ALSO.get(declared, ()):
        return True
    if served == formats.HTML or declared in RDF:
        return False
    reader = reader_for(declared)
    return (
        declared == formats.BINARY
        or (reader is not None and served in reader.also)
        or served == formats.BASES.get(declared)
        or declared == formats.BASES.get(served)
        or (declared == formats.JSON and served.endswith("+json"))
        or (declared == formats.XML and served.endswith("+xml"))
        or (declared == formats.TEXT and (served.startswith("text/") or served == formats.N_TRIPLES))
    )


def _wrong_compression(
    declared: Declaration, served: Format, encoding: Format, start: bytes | None, contents: bytes | None
) -> str | None:
    accepted = declared.compressions
    is_foreign = served.compression not in (None, *accepted) and not _is_zip_by_nature(declared.declared_type)
    if declared.media_type and served.media_type and is_foreign:
        return f"the server sends {served}"
    if None in accepted or start == b"":
        return None
    if start is None:
        # Headers that do not promise the declared compression are settled by a GET.
        is_promised = served.compression in accepted or encoding.compression in accepted or served == Format()
        is_silent = served.compression is None and served.media_type == formats.BINARY
        return None if is_promised or is_silent else f"the server sends {served}"
    found = compression_of(contents or b"") or compression_of(start)
    if found in accepted or compression_of(start) in accepted or len(start) < 6:
        return None
    if found and not (encoding.compression and contents and compression_of(contents) is None):
        return f"the file is compressed with {found}"
    return f"the server sends {served or 'a file'} that is not compressed"


def _warnings(
    declared: Declaration, served: Format, expected: Expected | None, contents: bytes | None
) -> tuple[Notice, ...]:
    syntax = expected.media_type if expected and reader_for(expected.media_type) else None
    accepted = (*declared.compressions, "zip") if _is_zip_by_nature(syntax) else declared.compressions
    # Many formats that a catalogue names by a word have no registered type for a server to send.
    wanted = syntax if syntax in RDF_TYPES else declared.media_type and declared.declared_type
    is_right_archive = served.compression is not None and served.compression in accepted
    if wanted and not is_right_archive and not (served.media_type and _fits(wanted, served.media_type)):
        said = f"says {served}" if served != Format() else "names no type"
        message = f"The server {said}, where {wanted} is expected. Have it send that as the Content-Type."
        return (Notice(code="generic-type", message=message),)
    found = compression_of(contents or b"")
    if syntax and found and found not in accepted and not served.compression:
        message = f"The file is compressed with {found}, and neither the description nor the server says so."
        return (Notice(code="undeclared-compression", message=message),)
    return ()


def _partial_dump(headers: Mapping[str, str]) -> tuple[Notice, ...]:
    """Virtuoso sends this header with a 200 when it stopped a query early."""
    if "x-sql-state" not in headers:
        return ()
    said = tidy(f"{headers['x-sql-state']} {headers.get('x-sql-message', '')}", 300)
    message = f"The server says that the dump may be incomplete (X-SQL-State: {said}). Publish it as a file instead."
    return (Notice(code="partial-dump", message=message),)


def _is_zip_by_nature(media_type: str | None) -> bool:
    return formats.ZIP in (media_type, formats.BASES.get(media_type or "")) or media_type in (
        formats.SHAPEFILE,
        # The warning for XLSX that is declared as XLS says more.
        formats.EXCEL,
    )


def _mismatch(declared: Declaration, answer: Answer, found: str, served: str | None = None) -> RequestFailedError:
    wanted = declared.declared_type
    if wanted == formats.ANY_RDF or wanted in formats.MAP_SERVICES:
        wanted = formats.NAMES[wanted]
    message = f"Declared as {Format(wanted, declared.compression)}, but {found}."
    served = served or answer.served.media_type
    return RequestFailedError("content-type-mismatch", message, status=answer.status, served=served)
