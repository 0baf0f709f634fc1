"""A server's error in JSON or XML. Each sign is a row in a table, with the source that describes it."""

import json
import re
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from disthealth_core.content.xml_stream import local_name, root_of, tree_of
from disthealth_core.text import tidy

_QUOTED_CHARS = 300
# The members of an error in JSON or XML, by their names without case or punctuation.
Members = dict[str, Any]


class _Structure(NamedTuple):
    source: str
    fits: Callable[[Members], object]


_FAILURE_NAMES = {
    *("error", "errors", "odataerror", "errormessage", "errormsg", "errordescription"),
    *("exception", "exceptionmessage", "fault"),
}
_MESSAGE_NAMES = {"message", "messages", "msg", "detail", "details", "reason"}
_WORDING_NAMES = {*_MESSAGE_NAMES, "description", "title", "text", "label"}
_STATUS_NAMES = {"code", "status", "stat", "statuscode", "httpstatus", "errorcode"}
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
        "stacktrace documentationurl moreinfo version apiversion locations extensions source locator domain qtime "
        "exceptiontype innerexception servedby",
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
    # Amazon's services
    *("accessdenied", "missingauthenticationtoken"),
    # OGC Web Services Common, whose codes OGC API keeps
    *("noapplicablecode", "invalidparametervalue", "missingparametervalue", "operationnotsupported"),
    # ASP.NET Web API
    *("anerrorhasoccurred", "authorizationhasbeendeniedforthisrequest"),
}
_SOUNDS_WRONG = re.compile(r"(?i)error|exception|fail|invalid|denied|\bnot\b|\bno\b|unavailable|time-?out").search


def _is_plain_error(members: Members) -> bool:
    has_words = not _FAILURE_NAMES.isdisjoint(members) or not _WORDING_NAMES.isdisjoint(members)
    if not (has_words and _ERROR_NAMES.issuperset(members)):
        return False
    return any(_tells_of_failure(*one) for one in members.items()) and not _is_a_named_thing(members)


def _is_a_named_thing(members: Members) -> bool:
    """A bus line may have the code 404, and a lift the status "failure"."""
    name, status = str(members.get("name") or members.get("title") or ""), members.get("status")
    if not (name and "description" in members) or _plain(name) in _FAILURE_PHRASES:
        return False
    if status == "error" or _is_failing_status(status):
        return False
    return (_FAILURE_NAMES | _MESSAGE_NAMES).isdisjoint(members) and not _SOUNDS_WRONG(name)


def _is_world_bank_error(members: Members) -> bool:
    entries = members.get("message") if len(members) == 1 else None
    return isinstance(entries, list) and all(
        isinstance(one, dict) and {*one} == {"id", "key", "value"} for one in entries
    )


def _is_geoserver_error(members: Members) -> bool:
    entries = members.get("exceptions") if {*members} <= {"version", "exceptions"} else None
    return isinstance(entries, list) and all(isinstance(one, dict) and {"locator", "text"} <= {*one} for one in entries)


_IN_JSON = (
    _Structure("RFC 9457, JSON:API, GraphQL, OData, CKAN, ArcGIS REST and the like", _is_plain_error),
    _Structure("JSON-RPC 2.0, 5", lambda members: {"jsonrpc", "error"} <= {*members} <= {"jsonrpc", "error", "id"}),
    _Structure(
        "Socrata's SODA API, which adds what was asked for",
        lambda members: (
            members.get("error") is True
            and "message" in members
            and re.fullmatch(r"[a-z_-]++(?:\.[a-z_-]++)++", str(members.get("code")))
        ),
    ),
    _Structure("GeoServer, when asked for exceptions in JSON", _is_geoserver_error),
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
            if {"error", "fault", "exception"} & {*root} or _is_failing_status(_inside(root, "errors", "error", "code"))
            else _ENVELOPES.issuperset(root) and _is_plain_error(_unwrapped(root))
        ),
    ),
)
_FAILING_ROOT = re.compile(
    r"(?i)(?:Service)?ExceptionReport|errors?|fault|exception|Envelope|OAI-PMH|response|result|root"
)
_TELLING_NAME = re.compile(rb'(?i)"(?:error|odata.error|exception|fault|message|detail|status|success|code)').search
_LONGEST_ERROR_LIST_BYTES = 4096


def error_in_json(value: object) -> str | None:
    """The server's words, if the value is an error and nothing else."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        # A list of errors with their times is a log, even when it is short.
        value = value[0] if _TIME_NAMES.isdisjoint(map(_plain, value[0])) else None
    members = _unwrapped(value) if isinstance(value, dict) else {}
    if any(row.fits(members) for row in _IN_JSON):
        return quoted(": ".join(dict.fromkeys(_wording(members))) or json.dumps(value))
    return None


def structured_error(text: bytes) -> str | None:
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
    return quoted(": ".join(filter(None, map(str.strip, (*codes, *texts))))) or "nothing"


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
            if _plain(name) in _FAILURE_NAMES | _WORDING_NAMES | _STATUS_NAMES | {"value", "exceptions"}:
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


def quoted(words: str | bytes) -> str:
    text = words if isinstance(words, str) else re.sub(rb"<[^>]*+>?", b" ", words).decode(errors="replace")
    return tidy(" ".join(text.split()), _QUOTED_CHARS)
