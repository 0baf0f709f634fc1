"""What servers send in place of a file, or after a part of it. Data that merely mentions errors is still data.

Each kind is a row in a table, with the source that describes it.
"""

import re
from http import HTTPStatus
from typing import NamedTuple

from disthealth_core import formats
from disthealth_core.content.findings import ErrorDocumentError, PointerError
from disthealth_core.content.signatures import is_web_page, text_start
from disthealth_core.content.structured_errors import quoted, structured_error


class _Text(NamedTuple):
    source: str
    pattern: bytes


_POINTERS = {
    "Git LFS": _Text(
        "git-lfs, docs/spec.md",
        rb"version (?:https://(?:git-lfs|hawser)\.github\.com/spec/v1|http://git-media\.io/v/2)\s",
    ),
    "git-annex": _Text(
        "git-annex, internals/pointer_file", rb"(?:(?:\.\./)*\.git)?/annex/objects/[\w/-]{1,200}--\S++\s*+\Z"
    ),
}
_STATUS_PHRASES = b"|".join(re.escape(status.phrase).encode() for status in HTTPStatus if status >= 400)
# A whole file of a few lines that starts so. A table's header would go on with a delimiter, or end.
_MESSAGES = (
    _Text("RFC 9110, 15: a status as text", rb"(?i:(?:HTTP\S* )?[45]\d\d[ :-]+(?:%b))(?![,;\t|])" % _STATUS_PHRASES),
    _Text("Virtuoso's SPARQL endpoint", rb"Virtuoso \w+ Error "),
    _Text(
        "Scripts that print why they gave up",
        rb"(?i:(?:\w+ )?(?:error|exception|erreur|fout|fehler)(?: \d+)? ?[:!]) +\w",
    ),
)
# These end a file, after some of its rows or in place of them all. A cell that quoted one would end in a quote.
_CRASHES = (
    _Text(
        "PHP's error handler, as HTML and as text",
        rb"(?:<b>|PHP )?(?:Fatal|Parse) error(?:</b>)?: (?s:.)+ on line (?:<b>)?\d+(?:</b>)?(?:<br ?/?>)?"
        rb'|<b>Fatal error</b>: [^\r\n]++(?<!")',
    ),
    _Text("Python's traceback module", rb'Traceback \(most recent call last\):\s++File "[^"](?s:.)++'),
    _Text(
        "Throwable.printStackTrace in Java, and Exception.ToString in .NET",
        rb"(?:\w++\.)++\w*(?:Exception|Error)\b.*+(?:\s++(?:at \S++.*+(?<![\",])|Caused by: .++|\.\.\. \d+ more))++",
    ),
)

# These end a table in place of a row. A note under a table may speak of a "standard error", so each is precise.
_LAST_WORDS = (
    _Text("PostgreSQL, MySQL, and scripts", rb"(?:ERROR|Error)(?: \d++(?: \(\w++\))?)?:\s++[A-Za-z]"),
    _Text("PHP's PDO, and Oracle", rb"SQLSTATE\[\w{5}\]|ORA-\d{5}: "),
    _Text("OpenDataSoft's exports", rb"Streaming interrupted due to the following error"),
    _Text("RFC 9110, 15: a status as text", rb"(?:HTTP\S* )?5\d\d[ :-]+(?:%b)" % _STATUS_PHRASES),
)

# The start of a page without its frame, as a script writes it when it fails.
_FRAGMENT = re.compile(rb"(?i)<(?:br|hr|b|p|h[1-3]|div|span|pre|font|center|table|title|meta|script|style)[\s/>]")
_TITLE = re.compile(rb"(?i)<(?:title|h1)\b[^<>]*+>([^<]++)")
_FAILING_TITLE = re.compile(rb"(?i)error|exception|erreur|fout|fehler|time-?out|unavailable|\b5\d\d\b").search
# A page starts on a line of its own, or in the middle of a value. After a delimiter it would be a cell.
_PAGE_END = re.compile(
    rb"(?i)(?:[\r\n][ \t]*+(?:</\w++>[ \t]*+)*|(?<=[\w\r\n])<(?:!doctype|html)[^\t\r\n]*)</html>\s*+\Z"
).search
# A server may fail in the middle of a row.
_APPENDED_START = re.compile(rb"(?<=[\w\r\n])(?:[{\[]\s*+[\"{]|<\?xml|<(?:\w++:)?(?:\w*ExceptionReport|Error)[\s>])")


def _any_of(*rows: _Text) -> bytes:
    return b"(?:%b)" % b"|".join(row.pattern for row in rows)


_POINTER = re.compile(_any_of(*_POINTERS.values())).match
_MESSAGE = re.compile(
    rb'"?%b[^\r\n]*+(?:\s++[^\r\n]++){0,4}+\s*+\Z|%b\s*+\Z' % (_any_of(*_MESSAGES), _any_of(*_CRASHES))
).match
_CRASH = re.compile(rb"\n(%b)\s*+\Z" % _any_of(*_CRASHES)).search
_LAST_WORD = re.compile(rb"\n(%b[^\r\n]*+(?:\s++[^\r\n]++){0,2}+)\s*+\Z" % _any_of(*_LAST_WORDS)).search


def refuse_error_document(start: bytes, wanted: str) -> None:
    """Raises ErrorDocumentError, with the server's own words."""
    text = text_start(start)
    is_xml = formats.XML in (wanted, formats.BASES.get(wanted)) or wanted.endswith("+xml")
    if is_web_page(text) or (not is_xml and _FRAGMENT.match(text)):
        title = _TITLE.search(text)
        said = quoted(title[1] if title else text)
        raise ErrorDocumentError("this is a web page (HTML)" + (f". It says: {said}" if said else ""))
    refuse_error_message(text)


def refuse_error_message(start: bytes) -> None:
    """As `refuse_error_document`, for all but web pages."""
    text = text_start(start)
    if _POINTER(text):
        store = next(name for name, row in _POINTERS.items() if re.match(row.pattern, text))
        raise PointerError(f"this is a {store} pointer, and not the file that it stands for. Link to the file itself")
    if words := structured_error(text):
        syntax = "XML" if text.startswith(b"<") else "JSON"
        raise ErrorDocumentError(f"this is an error in {syntax}, in place of the data. It says: {words}")
    if _MESSAGE(text) and not _has_even_delimiters(text):
        raise ErrorDocumentError(f"this is an error message, in place of the data. It says: {quoted(text)}")


def appended_error(end: bytes, *, is_one_column: bool, short_ending: str) -> str | None:
    """What a server wrote when it failed after it had begun to send a table.

    `end` is the end of the file, and `short_ending` is the table's.
    """
    if short_ending and (words := _LAST_WORD(end)) and words[1].startswith(short_ending.encode(errors="replace")[:5]):
        return quoted(words[1])
    # With one column, any line may be a row.
    if (crash := _CRASH(end)) and (crash[1].startswith(b"<") or not is_one_column):
        return quoted(crash[1])
    if not end.rstrip().endswith((b">", b"}", b"]")):
        return None
    if appended_page(end):
        title = _TITLE.search(end, max(end.lower().rfind(b"<html"), 0))
        return quoted(title[1]) if title and _FAILING_TITLE(title[1]) else None
    starts = [found.start() for found in _APPENDED_START.finditer(end)]
    # Where many rows start in this way, the last is one of them.
    if len(starts) > 3 or (is_one_column and end.rstrip().endswith((b"}", b"]"))):
        return None
    return next(filter(None, (structured_error(end[at:]) for at in starts)), None)


def appended_page(end: bytes) -> bool:
    return end.rstrip()[-7:].lower() == b"</html>" and _PAGE_END(end) is not None


def _has_even_delimiters(text: bytes) -> bool:
    """Then it is a table, whose first cell happens to read as an error."""
    lines = text.splitlines()
    return len(lines) > 1 and any(len({line.count(one) for line in lines}) == 1 for one in b",;\t|" if one in text)
