"""A URL with blanks to fill in, such as /tiles/{z}/{x}/{y}.png. Nobody is meant to request it as it stands."""

import re

from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.requestable import requestable
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.urls import host_of
from disthealth_probe.dump import probe_file
from disthealth_probe.probing import Probing

# A GUID in braces is longer, and JSON has quotes.
_BLANK = re.compile(r"\$?(?:\{|%7B)([+#./;?&-]?[A-Za-z][\w:,.*-]{0,30})(?:\}|%7D)", re.IGNORECASE)
# The one tile that shows the whole world, in the names that Leaflet, OpenLayers, ArcGIS and WMTS use.
_TOP_TILE = {
    **dict.fromkeys(("z", "x", "y", "-y", "zoom", "level", "row", "col", "tilematrix", "tilerow", "tilecol"), "0"),
    "r": "",
    "style": "default",
}


def recognises(declared: Declaration) -> object:
    return ("{" in declared.url or "%7" in declared.url) and _BLANK.search(declared.url)


async def probe(probing: Probing) -> ProbeReport:
    """Our guess may prove that it works. It cannot prove the opposite, since a map need not have that tile."""
    written, status = probing.declared.url, None
    if not _BLANK.search(host_of(written)):
        url = _BLANK.sub(lambda blank: _TOP_TILE.get(blank[1].lower(), blank[0]), written)
        probing.visit.url = requestable(url)
        try:
            report = await probe_file(probing, is_service=True)
            if report.verdict is None or report.verdict.valid:
                return report
            status = report.observation.status_code
        except RequestFailedError as failure:
            if failure.status is None or failure.reason:
                raise
            status = failure.status
    message = "The URL is a template, and we do not know what to fill in to get data from it."
    raise RequestFailedError("not-checked", message, status=status)
