"""The kinds of service, each of which is asked in its own way whether it gives data.

To add one, write a file with `recognises` and `probe`, and give it a row in `KINDS`. A wrong "unusable" is worse than
no verdict: where only the shape of its URL suggests a kind, it is probed as a file unless its answer confirms that.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from disthealth_core.http.expectation import Scope
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_probe.probing import Probing
from disthealth_probe.services import api, arcgis, map_service, ogc_api, sparql, template


class Kind(NamedTuple):
    source: str
    recognises: Callable[[Declaration], object]
    # Raises RequestFailedError.
    probe: Callable[[Probing], Awaitable[ProbeReport]]
    # False for a kind whose requests are needed even to tell whether it is reachable.
    is_for_a_verdict: bool = True


# The first that recognises a declaration probes it.
KINDS = (
    Kind("SPARQL 1.1 Protocol", sparql.recognises, sparql.probe, is_for_a_verdict=False),
    Kind("RFC 6570, and the tiles of web maps", template.recognises, template.probe, is_for_a_verdict=False),
    Kind("ArcGIS REST API", arcgis.recognises, arcgis.probe),
    Kind("OGC API Features, part 1", ogc_api.recognises, ogc_api.probe),
    Kind("OGC WMS 1.3, WFS 2.0, WCS 2.0 and WMTS 1.0", map_service.recognises, map_service.probe),
    Kind("DCAT 3, data services; SOAP 1.1 and 1.2", api.recognises, api.probe, is_for_a_verdict=False),
)


def kind_of(declared: Declaration, scope: Scope) -> Kind:
    is_judged = scope.covers(declared)
    return next(kind for kind in KINDS if (is_judged or not kind.is_for_a_verdict) and kind.recognises(declared))
