"""What servers send in place of a file: a web page, or an error in XML or JSON. Data about errors is still data."""

import json
import re
from collections.abc import Iterator
from http import HTTPStatus
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from disthealth_core import formats
from disthealth_core.content.findings import InvalidError
from disthealth_core.content.signatures import is_web_page, text_start
from disthealth_core.text import tidy

_QUOTED_CHARS = 300
# The start of a page without its frame, as a script writes it when it fails.
_FRAGMENT = re.compile(rb"(?i)<(?:br|hr|b|p|h[1-3]|div|span|pre|font|center|table|title|meta|script|style)[\s/>]")
_TITLE = re.compile(rb"(?i)<(?:title|h1)\b[^<>]*+>([^<]++)")
# A last line that closes a page, or in which PHP gives up. With anything before it on that line, it would be a cell.
_APPENDED = re.compile(
    rb"(?i)[\r\n][ \t]*+(?:(?:</\w++>[ \t]*+)*</html>|(?:<b>|PHP )?Fatal error(?:</b>)?: [^\r\n]++"
    rb"|thrown in [^\r\n]+ on line [^\r\n]++)\s*+\Z"
)
_FAILING_ROOT = re.compile(
    rb"(?:<\?[^>]*+>\s*+|<!--.*?-->\s*+|<!DOCTYPE[^>\[]*+>\s*+){0,4}+"
    rb"<(?:[\w.-]++:)?(?i:(?P<report>(?:Service)?ExceptionReport)|error|fault|exception|Envelope)[\s/>]",
    re.DOTALL,
)
# Names without case or punctuation. An error holds these and nothing else.
_FAILURE_NAMES = {"error", "errors", "odataerror", "errormessage", "errormsg", "errordescription", "exception", "fault"}
_WORDING_NAMES = {"message", "messages", "msg", "description", "detail", "details", "title", "reason", "text"}
_STATUS_NAMES = {"code", "status", "statuscode", "httpstatus", "errorcode"}
_ERROR_NAMES = {
    *_FAILURE_NAMES,
    *_WORDING_NAMES,
    *_STATUS_NAMES,
    *re.split(
        r"\s+",
        "success ok type errortype name help instance path url uri method timestamp time date requestid traceid "
        "correlationid trace stack stacktrace documentationurl moreinfo version apiversion locations extensions "
        "source locator domain",
    ),
}
_FAILURE_PHRASES = {status.name.replace("_", "").lower() for status in HTTPStatus if status >= 400} | {
    "accessdenied",
    "missingauthenticationtoken",
}


def refuse_error_document(start: bytes, wanted: str) -> None:
    """Raises InvalidError, with the server's own words."""
    text = text_start(start)
    is_xml = formats.XML in (wanted, formats.BASES.get(wanted)) or wanted.endswith("+xml")
    if is_web_page(text) or (not is_xml and _FRAGMENT.match(text)):
        title = _TITLE.search(text)
        said = (title[1] if title else re.sub(rb"<[^>]*+>?", b" ", text)).decode(errors="replace")
        raise InvalidError("this is a web page (HTML)" + (f". It says: {_quoted(said)}" if said.strip() else ""))
    refuse_error_message(text)


def refuse_error_message(start: bytes) -> None:
    """As `refuse_error_document`, for errors in JSON and XML only."""
    text = text_start(start)
    if text.startswith(b"{") and (words := _json_error(text)):
        raise InvalidError(f"this is an error in JSON, in place of the data. It says: {_quoted(words)}")
    if words := _xml_error(text):
        raise InvalidError(f"this is an error in XML, in place of the data. It says: {_quoted(words)}")


def appended_error(end: bytes) -> str | None:
    """The last line of what a server wrote when it failed after it had begun to send the file."""
    found = _APPENDED.search(end)
    return found and _quoted(found[0].decode(errors="replace"))


def _xml_error(text: bytes) -> str | None:
    failing = _FAILING_ROOT.match(text)
    if not failing or b"<!ENTITY" in text:
        return None
    parser: XMLPullParser[Element] = XMLPullParser(["start"])
    elements: list[Element] = []
    try:
        parser.feed(text.decode(errors="replace"))
        elements += (event[-1] for event in parser.read_events() if isinstance(event[-1], Element))
    except ParseError:
        return None
    names = [_plain(element.tag.rpartition("}")[2]) for element in elements]
    if not names or (names[0] == "envelope" and "fault" not in names[:4]):
        return None
    # A store's error has a code and a message, beside fields of its own such as the bucket's name.
    is_error = {"code", "message"} <= set(names[1:3]) and names.count("code") == 1
    if not (failing["report"] or names[0] == "envelope" or is_error or _ERROR_NAMES.issuperset(names)):
        return None
    codes = (value for one in elements for key, value in one.attrib.items() if key.lower().endswith("code"))
    texts = (one.text for one, name in zip(elements, names, strict=True) if one.text and not name.endswith("id"))
    return ": ".join(filter(None, map(str.strip, (*codes, *texts)))) or "nothing"


def _json_error(text: bytes) -> str | None:
    # A first look, since most objects are data and many are not whole in the start.
    if not re.search(rb'(?i)"(?:error|odata.error|exception|fault|message|detail|status|success|code)', text):
        return None
    try:
        filled = {_plain(key): value for key, value in json.loads(text).items() if value not in (None, "", [], {})}
        is_error = _ERROR_NAMES.issuperset(filled) and any(_tells_of_failure(*item) for item in filled.items())
        has_words = not _FAILURE_NAMES.isdisjoint(filled) or not _WORDING_NAMES.isdisjoint(filled)
        return (": ".join(_wording(filled)) or text.decode(errors="replace")) if is_error and has_words else None
    except (ValueError, RecursionError):
        return None


def _tells_of_failure(name: str, value: object) -> bool:
    if name in _FAILURE_NAMES:
        if isinstance(value, list):
            return all(isinstance(one, str) or _is_error_entry(one) for one in value)
        return value is True or _is_failing_status(value) or isinstance(value, str) or _is_error_object(value)
    if name in ("code", "errorcode", "message", "detail") and _plain(str(value)) in _FAILURE_PHRASES:
        return True
    if name in _STATUS_NAMES:
        return _is_failing_status(value) or str(value).lower() in ("error", "fail", "failed", "failure")
    return name in ("success", "ok") and value is False


def _is_failing_status(value: object) -> bool:
    return re.fullmatch("[45][0-9][0-9]", str(value)) is not None


def _is_error_object(value: object) -> bool:
    return isinstance(value, dict) and not (_WORDING_NAMES | _STATUS_NAMES).isdisjoint(map(_plain, value))


def _is_error_entry(value: object) -> bool:
    """A list of errors may well be a log, so its entries must have no field that a server's error would lack."""
    names = set(map(_plain, value)) if isinstance(value, dict) else set()
    return _is_error_object(value) and names <= _ERROR_NAMES and names.isdisjoint({"timestamp", "time", "date"})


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


def _plain(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _quoted(words: str) -> str:
    return tidy(" ".join(words.split()), _QUOTED_CHARS)
