"""ArcGIS REST. It gives a web page unless it is asked with `f=json`, and sends its errors with status 200."""

import re
from typing import Any

from msgspec.structs import replace

from disthealth.documents import Notice, Outcome
from disthealth_core import formats
from disthealth_core.content.findings import NotJudgedError, Parsed
from disthealth_core.content.signatures import START_BYTES, without_gzip
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.text import tidy
from disthealth_probe.dump import probe_file
from disthealth_probe.probing import Probing, report_on_service
from disthealth_probe.services.asking import address, fetch_object, object_in, parameters_of

_PATH = re.compile(
    r"([^?]*/rest/services/[^?]+?/(?:Map|Feature|Image|VectorTile|Scene)Server(/\d+)?)(/query)?/?(?:\?|$)", re.I
)
_DESCRIBING = ("html", "json", "pjson")
_FAULTS: dict[object, Outcome] = {
    **dict.fromkeys((401, 403, 498, 499), "auth-required"),
    404: "not-found",
    429: "rate-limited",
}
# A description of a service or a layer has one of these.
_DESCRIPTION = ("currentVersion", "layers", "fields", "type", "serviceDescription")
_OTHER_FORMAT = Notice(code="other-format", message="It is an ArcGIS REST service. Correct the declared format.")


def recognises(declared: Declaration) -> object:
    return "/rest/" in declared.url.lower() and declared.declared_type != formats.HTML and _PATH.match(declared.url)


async def probe(probing: Probing) -> ProbeReport:
    url = probing.declared.url
    found, output = _PATH.match(url), parameters_of(url).get("f", "html").lower()
    assert found
    if output not in _DESCRIBING or (found[3] and output != "html"):
        return await _probe_result(probing)
    try:
        about = await _ask(probing, address(url, "f=json", path=found[1], drops=lambda name: name == "callback"))
        if about is None or about.keys().isdisjoint(_DESCRIPTION):
            return await probe_file(probing)
        lack = await (_lack_of_layer if found[2] else _lack_of_service)(probing, found[1], about)
        parsed = Parsed("empty" if lack else "data", lack)
    except NotJudgedError as error:
        parsed = Parsed("not-judged", str(error))
    is_mislabelled = probing.declared.declared_type in formats.MAP_SERVICES
    return report_on_service(probing, replace(parsed, syntax=formats.JSON, warnings=(_OTHER_FORMAT,) * is_mislabelled))


async def _probe_result(probing: Probing) -> ProbeReport:
    """The URL asks for data, which is judged as a file."""

    def raise_error() -> None:
        if (answers := probing.visit.trail.answers) and answers[-1].status == 200 and answers[-1].is_whole:
            _raise_error_in(object_in(without_gzip(answers[-1].start, START_BYTES)))

    try:
        report = await probe_file(probing)
    except RequestFailedError:
        raise_error()
        raise
    if not (report.verdict and report.verdict.valid):
        raise_error()
    return report


async def _lack_of_service(probing: Probing, path: str, about: dict[str, Any]) -> str | None:
    # Images and tiles need no layers.
    if "layers" not in about or about.get("singleFusedMapCache"):
        return None
    match [one for name in ("layers", "tables") if isinstance(about.get(name), list) for one in about[name]]:
        case []:
            return "The service has no layers."
        case [{"id": int(only)}] if path.lower().endswith("/featureserver"):
            return await _lack_of_layer(probing, f"{path}/{only}", {"capabilities": about.get("capabilities", "query")})
    return None


async def _lack_of_layer(probing: Probing, path: str, about: dict[str, Any]) -> str | None:
    """A group, a raster, and a layer that only draws have no features to count."""
    has_records = about.get("type", "Table") in ("Feature Layer", "Table")
    if not has_records or "query" not in str(about.get("capabilities", "query")).lower():
        return None
    url = address(probing.declared.url, "where=1%3D1", "returnCountOnly=true", "f=json", path=f"{path}/query")
    try:
        counted = await _ask(probing, url)
    except RequestFailedError as failure:
        # A firewall may take 1=1 for an attack, and counting a large table may take long.
        is_about_our_query = failure.timed_out or 400 <= (failure.status or 0) < 500 or failure.status == 504
        if failure.reason in (None, "bot-wall") and (is_about_our_query or re.search("not supported", str(failure))):
            raise NotJudgedError(f"The layer is there, and its features could not be counted. {failure}") from None
        raise
    match counted:
        case {"count": 0} | {"features": []}:
            return "The layer has no features."
        case {"count": int()} | {"features": list()}:
            return None
    raise NotJudgedError("The layer is there, and gave no count of its features.")


async def _ask(probing: Probing, url: str) -> dict[str, Any] | None:
    said = await fetch_object(probing, url)
    _raise_error_in(said)
    return said


def _raise_error_in(said: dict[str, Any] | None) -> None:
    match said:
        case {"error": {"code": int(code)} as error}:
            details = error.get("details") if isinstance(error.get("details"), list) else []
            words = tidy(" ".join(dict.fromkeys(map(str, filter(None, [error.get("message"), *details])))), 300)
        case {"status": "error", "messages": list(messages)}:
            code, words = (said or {}).get("code", 500), tidy(" ".join(map(str, messages)), 300)
        case _:
            return
    # ArcGIS Online says this with 400.
    is_gone = re.search("(?i)not found|invalid url|does not exist", words)
    otherwise: Outcome = "not-found" if is_gone else "http-error" if code == 400 else "server-error"
    message = f"The service answered with ArcGIS's error {code}: {words or 'no reason given'}"
    raise RequestFailedError(_FAULTS.get(str(code).isdecimal() and int(code), otherwise), message, status=200)
