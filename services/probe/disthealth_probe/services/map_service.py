"""WMS, WFS, WCS and WMTS. Their capabilities must list a layer, and each layer that the URL names.

Capabilities are large, and a catalogue may list thousands of layers of one service. So one reading serves them all.
"""

import math
import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from disthealth_core import formats
from disthealth_core.content.findings import NotJudgedError, Parsed
from disthealth_core.content.ogc import layers_in
from disthealth_core.content.reader import Expected
from disthealth_core.content.signatures import SLICE_BYTES, START_BYTES, is_web_page, without_gzip
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.samples import Sample
from disthealth_core.http.web import Answer, Visit
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.observations import Observation
from disthealth_core.text import in_bytes, tidy
from disthealth_probe.agreement import agreed, is_landing_page
from disthealth_probe.dump import probe_file
from disthealth_probe.probing import Probing, report_on, report_on_service
from disthealth_probe.services import api
from disthealth_probe.services.asking import address, fetch, parameters_of


class _Service(NamedTuple):
    media_type: str
    # The request for data, and what it cannot do without: one name from each group.
    operation: str
    needs: tuple[tuple[str, ...], ...]
    # The parameters that name layers.
    layers: tuple[str, ...] = ()


_TYPE_NAMES = ("typename", "typenames")
_COVERAGES = ("coverage", "coverageid", "identifier")
_SERVICES = {
    "WMS": _Service(
        formats.WMS, "getmap", (("layers", "sld"), ("bbox",), ("width",), ("height",)), ("layers", "layer")
    ),
    "WFS": _Service(
        formats.WFS, "getfeature", ((*_TYPE_NAMES, "storedquery_id", "featureid", "resourceid"),), _TYPE_NAMES
    ),
    "WMTS": _Service(
        formats.WMTS, "gettile", (("layer",), ("tilematrix",), ("tilerow",), ("tilecol",)), ("layer", "layers")
    ),
    # Its capabilities need not list its coverages.
    "WCS": _Service(formats.WCS, "getcoverage", (_COVERAGES,)),
}
_NAMES = {service.media_type: name for name, service in _SERVICES.items()}
_OPERATIONS = {service.operation: name for name, service in _SERVICES.items()}
# These belong to one layer or one request. Any other may choose the service, as the name of a map file does.
_OF_ONE_LAYER = frozenset(
    {"layers", "layer", *_TYPE_NAMES, *_COVERAGES, "request", "service", "sections", "style", "styles", "bbox", "srs"}
    | {"crs", "srsname", "width", "height", "format", "outputformat", "transparent", "count", "maxfeatures"}
    | {"tilematrixset", "cql_filter", "filter", "time", "namespace", "namespaces", "resulttype"}
)
_IN_PATH = re.compile(r"[/_-](wms|wfs|wmts|wcs)(?:server|capabilities\.xml)?/?(?:\?|$)", re.IGNORECASE)
_MAY_BE_ONE = re.compile("wms|wfs|wmts|wcs", re.IGNORECASE).search
# The first layer may stand behind a list of some thousand coordinate systems. A given one may stand anywhere.
_FIRST_LAYER_BYTES, _ALL_LAYERS_BYTES = 2_000_000, 32_000_000
_CPU_S = 20.0
# One bad moment must not be held against every layer. In the monitor that goes for a missing layer too.
_FAULT_SHARED_S = 10.0


@dataclass(slots=True)
class _Capabilities:
    """One reading of a service's capabilities, however it ended."""

    visit: Visit
    # Bytes that were allowed for it.
    limit: int
    failure: RequestFailedError | None = None
    answer: Answer | None = None
    # None for a web page.
    parsed: Parsed | None = None
    # The prefixes that each name of a layer comes with, and whether those are all the layers.
    layers: dict[str, set[str]] = field(default_factory=dict)
    is_whole: bool = False
    read_at: float = field(default_factory=time.monotonic)
    # The URLs that it has served. One that is probed again, as by `recheck`, is to see the service anew.
    served: set[int] = field(default_factory=set)

    @property
    def size(self) -> int:
        return 5000 + 400 * len(self.layers) + sum(len(answer.start) for answer in self.visit.trail.answers)

    @property
    def is_sound(self) -> bool:
        return self.parsed is not None and self.parsed.finding == "data"

    def lacking(self, names: list[str]) -> list[str]:
        """Servers are lax about case, and take a name with or without the prefix of its workspace."""

        def is_listed(prefix: str, _: str, name: str) -> bool:
            prefixes = self.layers.get(name)
            return bool(prefixes and (not prefix or prefix in prefixes or "" in prefixes))

        return [name for name in names if not is_listed(*name.casefold().rpartition(":"))]


def recognises(declared: Declaration) -> bool:
    if declared.declared_type in formats.MAP_SERVICES:
        return True
    if declared.declared_type not in (None, formats.XML) or not _MAY_BE_ONE(declared.url):
        return False
    return _service_of(declared) is not None and not _asks_for_data(parameters_of(declared.url))


async def probe(probing: Probing) -> ProbeReport:
    declared, asked = probing.declared, parameters_of(probing.declared.url)
    name = _service_of(declared) or ""
    if _asks_for_data(asked):
        return await probe_file(probing, is_service=True)
    wanted = _layers_named(_SERVICES[name], asked)
    found = await _shared_capabilities(probing, name, wanted)
    is_declared = declared.declared_type in formats.MAP_SERVICES
    if not found.is_sound and (found.failure is None or (found.failure.status and not found.failure.reason)):
        if not is_declared:
            return await api.probe(probing)
        # A server may fill in what a request for data lacks, and have no capabilities at this address.
        if asked.get("request", "").lower() in _OPERATIONS:
            return await probe_file(probing, is_service=True)
    probing.visit = found.visit
    return _report(probing, found, wanted)


def _report(probing: Probing, found: _Capabilities, wanted: list[str]) -> ProbeReport:
    declared, answer, parsed = probing.declared, found.answer, found.parsed
    if found.failure:
        raise found.failure.with_traceback(None)
    assert answer
    if parsed is None:
        warnings, _ = agreed(declared, answer, None)
        if not is_landing_page(declared, answer):
            message = "Declared as a map service, but the server sends a web page (text/html)."
            raise RequestFailedError("content-type-mismatch", message, status=answer.status, served=formats.HTML)
        return report_on(Observation(outcome="ok", status_code=answer.status, warnings=warnings))
    missing = found.lacking(wanted)
    if not found.is_sound or parsed.syntax == formats.WCS or (found.layers and not missing):
        return report_on_service(probing, parsed)
    if not found.is_whole:
        why = f"Its capabilities could not be read to their end in time and within {in_bytes(found.limit)}."
        return report_on_service(probing, Parsed("not-judged", why, syntax=parsed.syntax))
    if not found.layers:
        lack = f"The service has no {'feature types' if parsed.syntax == formats.WFS else 'layers'}."
        return report_on_service(probing, Parsed("empty", lack, syntax=parsed.syntax))
    message = f"The service answers, and its capabilities list no layer {tidy(', '.join(missing), 200)}."
    raise RequestFailedError("not-found", message, status=answer.status)


def _service_of(declared: Declaration) -> str | None:
    """The URL's own word goes first."""
    asked = parameters_of(declared.url)
    named = asked.get("service", "").upper()
    if named in _SERVICES:
        return named
    if stated := _NAMES.get(declared.declared_type or ""):
        return stated
    return in_path[1].upper() if not named and (in_path := _IN_PATH.search(declared.url)) else None


def _asks_for_data(asked: dict[str, str]) -> bool:
    """Catalogues often write GetMap with only a layer's name. No server can answer that, but it tells what is meant.

    Nor is a request for a count one for data: its answer never has any.
    """
    operation = asked.get("request", "getcapabilities").lower()
    if asked.get("resulttype", "").lower() == "hits":
        return False
    if operation in _OPERATIONS:
        return all(not asked.keys().isdisjoint(group) for group in _SERVICES[_OPERATIONS[operation]].needs)
    return operation not in ("getcapabilities", "capabilities")


def _layers_named(service: _Service, asked: dict[str, str]) -> list[str]:
    # Only WFS groups names in parentheses. A name that is not written in UTF-8 cannot be compared.
    separators = "[,()]" if service.media_type == formats.WFS else ","
    written = (name.strip() for key in service.layers for name in re.split(separators, asked.get(key, "")))
    # With a namespace of its own, a URL may call a workspace by any prefix.
    has_own_prefixes = "namespace" in asked or "namespaces" in asked
    return [name.rpartition(":")[2] if has_own_prefixes else name for name in written if name and "\ufffd" not in name]


async def _shared_capabilities(probing: Probing, name: str, wanted: list[str]) -> _Capabilities:
    memory, own, began = probing.memory, hash(probing.declared), time.monotonic()
    limit, urls = _ALL_LAYERS_BYTES if wanted else _FIRST_LAYER_BYTES, _addresses(probing.declared.url, name)

    def will_do(found: _Capabilities) -> bool:
        is_good = found.is_sound and bool(found.layers) and not found.lacking(wanted)
        is_fresh = (found.is_sound and memory.shared_s == math.inf) or began - found.read_at < _FAULT_SHARED_S
        is_enough = found.is_whole or not found.is_sound or found.limit >= limit
        return own not in found.served and (is_good or (is_fresh and is_enough))

    async def read(_: str) -> _Capabilities:
        first = await _read(probing, urls[0], _SERVICES[name].media_type, limit)
        for url in urls[1:] if not first.is_sound and first.visit.trail.answers else ():
            if first.failure and first.failure.reason:
                break
            trail = first.visit.trail
            if (other := await _read(probing, url, _SERVICES[name].media_type, limit)).is_sound:
                return other
            first.visit.trail = trail
        return first

    found: _Capabilities = await memory.shared.get(f"{urls[0]} {probing.visit.credentials.login}", read, will_do)
    found.served.add(own)
    return found


def _addresses(url: str, name: str) -> list[str]:
    """Where the capabilities may be, in the order in which to try."""
    path = url.partition("?")[0]
    bare = address(url, drops=_OF_ONE_LAYER.__contains__)
    if path.lower().endswith("capabilities.xml"):
        return [bare]
    by_parameters = address(bare, f"service={name}", "request=GetCapabilities")
    if name != "WMTS":
        return [by_parameters]
    # A WMTS may take only requests that are written as paths (WMTS 1.0, 10.2).
    root = re.sub(r"/1\.0\.0(?:/.*)?$|/$", "", path)
    return [by_parameters, *(address(bare, path=f"{root}{folder}/WMTSCapabilities.xml") for folder in ("/1.0.0", ""))]


async def _read(probing: Probing, url: str, media_type: str, limit: int) -> _Capabilities:
    sampler, found = probing.sampler, _Capabilities(probing.visit, limit)
    # A large service takes long to list its layers, and all of them depend on this one answer.
    timeout_s = max(sampler.web.settings.timeout_s, sampler.web.settings.silence_s)
    try:
        found.answer, whole = await fetch(probing, url, {"Accept": "*/*"}, limit, timeout_s)
        if not is_web_page(without_gzip(whole.raw, START_BYTES)):
            expected = Expected(media_type=media_type, url=url, charset=found.answer.charset)
            start = Sample(whole.raw[:SLICE_BYTES], is_whole=False) if len(whole.raw) > SLICE_BYTES else whole
            found.parsed = await sampler.judge(start, expected, found.answer.headers)
        if found.is_sound:
            arguments = (whole.raw, found.answer.charset, limit)
            names, found.is_whole = await sampler.in_sandbox(layers_in, *arguments, cpu_s=_CPU_S)
            for prefix, _, name in (one.casefold().rpartition(":") for one in names):
                found.layers.setdefault(name, set()).add(prefix)
    except RequestFailedError as failure:
        # Its traceback would keep the whole answer in memory.
        found.failure = failure.with_traceback(None)
    except NotJudgedError as error:
        found.parsed = Parsed("not-judged", str(error), syntax=media_type)
    found.read_at = time.monotonic()
    return found
