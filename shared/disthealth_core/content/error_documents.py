"""What servers send in place of a file, or after a part of it. Data that merely mentions errors is still data.

Each kind is a row in a table, with the source that describes it.
"""

import json
import re
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from disthealth_core import formats
from disthealth_core.content.findings import ErrorDocumentError, PointerError
from disthealth_core.content.signatures import is_web_page, text_start
from disthealth_core.content.xml_stream import local_name, root_of, tree_of
from disthealth_core.text import tidy

_QUOTED_CHARS = 300
# The members of an error in JSON or XML, by their names without case or punctuation.
Members = dict[str, Any]


class _Text(NamedTuple):
    source: str
    pattern: bytes


class _Structure(NamedTuple):
    source: str
    fits: Callable[[Members], object]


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

_FAILURE_NAMES = {"error", "errors", "odataerror", "errormessage", "errormsg", "errordescription", "exception", "fault"}
_WORDING_NAMES = {"message", "messages", "msg", "description", "detail", "details", "title", "reason", "text", "label"}
_STATUS_NAMES = {"code", "status", "statuscode", "httpstatus", "errorcode"}
_TIME_NAMES = {"timestamp", "time", "date"}
# An error holds these and nothing else.
_ERROR_NAMES = {
    *_FAILURE_NAMES,
    *_WORDING_NAMES,
    *_STATUS_NAMES,
    *_TIME_NAMES,
    *re.split(
        r"\s+",
        "success ok type errortype name help instance path url uri method requestid traceid correlationid trace stack "
        "stacktrace documentationurl moreinfo version apiversion locations extensions source locator domain qtime",
    ),
}
# What an API wraps its answer in.
_ENVELOPES = {
    "response",
    "result",
    "results",
    "data",
    "body",
    "d",
    "meta",
    "header",
    "responseheader",
    "root",
    "status",
}
_FAILURE_PHRASES = {status.name.replace("_", "").lower() for status in HTTPStatus if status >= 400} | {
    "accessdenied",
    "missingauthenticationtoken",
}


def _is_plain_error(members: Members) -> bool:
    has_words = not _FAILURE_NAMES.isdisjoint(members) or not _WORDING_NAMES.isdisjoint(members)
    return has_words and _ERROR_NAMES.issuperset(members) and any(_tells_of_failure(*one) for one in members.items())


def _is_world_bank_error(members: Members) -> bool:
    entries = members.get("message") if len(members) == 1 else None
    return isinstance(entries, list) and all(
        isinstance(one, dict) and {*one} == {"id", "key", "value"} for one in entries
    )


_IN_JSON = (
    _Structure("RFC 9457, JSON:API, GraphQL, OData, CKAN, ArcGIS REST and the like", _is_plain_error),
    _Structure("JSON-RPC 2.0, 5", lambda members: {"jsonrpc", "error"} <= {*members} <= {"jsonrpc", "error", "id"}),
    _Structure("The World Bank's Indicators API", _is_world_bank_error),
    _Structure(
        "OpenDataSoft's Explore API, and Salesforce's REST API",
        lambda members: (
            {*members} == {"errorcode", "message"}
            and re.fullmatch(r"[A-Za-z_]{6,}", str(members["errorcode"]))
            and _plain(members["errorcode"]) not in ("success", "noerror")
        ),
    ),
)
# Each is given the root as its one member.
_IN_XML = (
    _Structure("OGC Web Services Common, 8", lambda root: {"exceptionreport", "serviceexceptionreport"} & {*root}),
    _Structure("SOAP 1.2, 5.4", lambda root: _inside(root, "envelope", "body", "fault") is not None),
    _Structure(
        "Amazon S3 and the stores like it, which add fields such as the bucket's name",
        lambda root: all(isinstance(_inside(root, "error", name), str) for name in ("code", "message")),
    ),
    _Structure("SDMX-ML 2.1, the message Error", lambda root: _inside(root, "error", "errormessage") is not None),
    _Structure("OAI-PMH 2.0, 3.6", lambda root: _inside(root, "oaipmh", "error") is not None),
    _Structure(
        "APIs that write XML as they would JSON",
        lambda root: (
            _ERROR_NAMES.issuperset(_names_in(root))
            if {"error", "fault", "exception"} & {*root}
            else _ENVELOPES.issuperset(root) and _is_plain_error(_unwrapped(root))
        ),
    ),
)
_FAILING_ROOT = re.compile(
    r"(?i)(?:Service)?ExceptionReport|error|fault|exception|Envelope|OAI-PMH|response|result|root"
)
_TELLING_NAME = re.compile(rb'(?i)"(?:error|odata.error|exception|fault|message|detail|status|success|code)').search
_LONGEST_ERROR_LIST_BYTES = 4096
# The start of a page without its frame, as a script writes it when it fails.
_FRAGMENT = re.compile(rb"(?i)<(?:br|hr|b|p|h[1-3]|div|span|pre|font|center|table|title|meta|script|style)[\s/>]")
_TITLE = re.compile(rb"(?i)<(?:title|h1)\b[^<>]*+>([^<]++)")
_FAILING_TITLE = re.compile(rb"(?i)error|exception|erreur|fout|fehler|time-?out|unavailable|\b5\d\d\b").search
# With anything before it on its line, the end of a page would be a cell.
_PAGE_END = re.compile(rb"(?i)[\r\n](?:[ \t]*+(?:</\w++>[ \t]*+)*|<(?:!doctype|html)[^\t\r\n]*)</html>\s*+\Z").search
# A server may fail in the middle of a row.
_APPENDED_START = re.compile(rb"(?<=[\w\r\n])(?:[{\[]\s*+[\"{]|<\?xml|<(?:\w++:)?(?:\w*ExceptionReport|Error)[\s>])")


def _any_of(*rows: _Text) -> bytes:
    return b"(?:%b)" % b"|".join(row.pattern for row in rows)


_POINTER = re.compile(_any_of(*_POINTERS.values())).match
_MESSAGE = re.compile(
    rb'"?%b[^\r\n]*+(?:\s++[^\r\n]++){0,4}+\s*+\Z|%b\s*+\Z' % (_any_of(*_MESSAGES), _any_of(*_CRASHES))
).match
_CRASH = re.compile(rb"\n(%b)\s*+\Z" % _any_of(*_CRASHES)).search


def refuse_error_document(start: bytes, wanted: str) -> None:
    """Raises ErrorDocumentError, with the server's own words."""
    text = text_start(start)
    is_xml = formats.XML in (wanted, formats.BASES.get(wanted)) or wanted.endswith("+xml")
    if is_web_page(text) or (not is_xml and _FRAGMENT.match(text)):
        title = _TITLE.search(text)
        said = _quoted(title[1] if title else text)
        raise ErrorDocumentError("this is a web page (HTML)" + (f". It says: {said}" if said else ""))
    refuse_error_message(text)


def refuse_error_message(start: bytes) -> None:
    """As `refuse_error_document`, for all but web pages."""
    text = text_start(start)
    if _POINTER(text):
        store = next(name for name, row in _POINTERS.items() if re.match(row.pattern, text))
        raise PointerError(f"this is a {store} pointer, and not the file that it stands for. Link to the file itself")
    if words := _structured_error(text):
        syntax = "XML" if text.startswith(b"<") else "JSON"
        raise ErrorDocumentError(f"this is an error in {syntax}, in place of the data. It says: {words}")
    if _MESSAGE(text) and not _has_even_delimiters(text):
        raise ErrorDocumentError(f"this is an error message, in place of the data. It says: {_quoted(text)}")


def appended_error(end: bytes, *, is_one_column: bool) -> str | None:
    """What a server wrote when it failed after it had begun to send a table. `end` is the end of the file."""
    # With one column, any line may be a row.
    if (crash := _CRASH(end)) and (crash[1].startswith(b"<") or not is_one_column):
        return _quoted(crash[1])
    if not end.rstrip().endswith((b">", b"}", b"]")):
        return None
    if appended_page(end):
        title = _TITLE.search(end, max(end.lower().rfind(b"<html"), 0))
        return _quoted(title[1]) if title and _FAILING_TITLE(title[1]) else None
    starts = [found.start() for found in _APPENDED_START.finditer(end)]
    # Where many rows start in this way, the last is one of them.
    if len(starts) > 3 or (is_one_column and end.rstrip().endswith((b"}", b"]"))):
        return None
    return next(filter(None, (_structured_error(end[at:]) for at in starts)), None)


def appended_page(end: bytes) -> bool:
    return end.rstrip()[-7:].lower() == b"</html>" and _PAGE_END(end) is not None


def error_in_json(value: object) -> str | None:
    """The server's words, if the value is an error and nothing else."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        # A list of errors with their times is a log, even when it is short.
        value = value[0] if _TIME_NAMES.isdisjoint(map(_plain, value[0])) else None
    members = _unwrapped(value) if isinstance(value, dict) else {}
    if any(row.fits(members) for row in _IN_JSON):
        return _quoted(": ".join(dict.fromkeys(_wording(members))) or json.dumps(value))
    return None


def _structured_error(text: bytes) -> str | None:
    try:
        if text.startswith((b"{", b"[")):
            return error_in_json(json.loads(text)) if _may_be_json_error(text) else None
        root = tree_of(text) if text.startswith(b"<") and _FAILING_ROOT.fullmatch(root_of(text) or "") else None
        if root is None or not any(row.fits({_name(root): _as_json(root)}) for row in _IN_XML):
            return None
    except (ValueError, RecursionError):
        return None
    codes = (value for one in root.iter() for key, value in one.items() if key.lower().endswith("code"))
    texts = (one.text for one in root.iter() if one.text and not _name(one).endswith(("id", "date", "request")))
    return _quoted(": ".join(filter(None, map(str.strip, (*codes, *texts))))) or "nothing"


def _may_be_json_error(text: bytes) -> bool:
    """A first look, since most JSON is data, and much of it is not whole in the start."""
    return (text.startswith(b"{") or len(text) < _LONGEST_ERROR_LIST_BYTES) and _TELLING_NAME(text) is not None


def _unwrapped(value: Members, depth: int = 0) -> Members:
    """The members that have a value, with those of its envelopes. What says that all went well wraps no error."""
    members = {_plain(name): one for name, one in value.items() if one not in (None, "", [], {})}
    is_success = members.get("success") is True or str(members.get("status")).lower() in ("ok", "success", "200")
    for name in [] if is_success or depth == 3 else sorted(_ENVELOPES.intersection(members)):
        if isinstance(members[name], dict):
            inner = _unwrapped(members.pop(name), depth + 1)
            members = inner | members
    return members


def _tells_of_failure(name: str, value: object) -> bool:
    if name in _FAILURE_NAMES:
        if isinstance(value, list):
            return all(isinstance(one, str) or _is_error_entry(one) for one in value)
        is_text = isinstance(value, str) and _plain(value) not in ("", "false", "none", "no", "null", "ok")
        return value is True or is_text or _is_failing_status(value) or _is_error_object(value)
    if name in ("code", "errorcode", "message", "detail") and _plain(str(value)) in _FAILURE_PHRASES:
        return True
    if name in _STATUS_NAMES:
        return _is_failing_status(value) or str(value).lower() in ("error", "fail", "failed", "failure")
    return name in ("success", "ok") and value in (False, "false")


def _is_failing_status(value: object) -> bool:
    return re.fullmatch("[45][0-9][0-9]", str(value)) is not None


def _is_error_object(value: object) -> bool:
    return isinstance(value, dict) and not (_WORDING_NAMES | _STATUS_NAMES).isdisjoint(map(_plain, value))


def _is_error_entry(value: object) -> bool:
    """A list of errors may well be a log, so its entries must have no field that a server's error would lack."""
    if not isinstance(value, dict) or not _is_error_object(value):
        return False
    own_names = {*map(_plain, value)} - ({"id"} if _is_failing_status(value.get("status")) else set())
    return own_names <= _ERROR_NAMES - _TIME_NAMES


def _has_even_delimiters(text: bytes) -> bool:
    """Then it is a table, whose first cell happens to read as an error."""
    lines = text.splitlines()
    return len(lines) > 1 and any(len({line.count(one) for line in lines}) == 1 for one in b",;\t|" if one in text)


def _as_json(element: Element) -> Any:
    children: Members = {}
    for child in element:
        name, value = _name(child), _as_json(child)
        children[name] = [children[name], value] if name in children else value
    codes = {_plain(key): value for key, value in element.items() if _plain(key) in _STATUS_NAMES}
    text = (element.text or "").strip()
    return (codes | children | ({"text": text} if text else {})) if children or codes else text


def _inside(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _names_in(inner)


def _wording(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            if _plain(name) in _FAILURE_NAMES | _WORDING_NAMES | _STATUS_NAMES | {"value"}:
                yield from _wording(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _wording(inner)
    elif value and value is not True:
        yield str(value)


def _name(element: Element) -> str:
    return _plain(local_name(element.tag))


def _plain(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _quoted(words: str | bytes) -> str:
    text = words if isinstance(words, str) else re.sub(rb"<[^>]*+>?", b" ", words).decode(errors="replace")
    return tidy(" ".join(text.split()), _QUOTED_CHARS)
