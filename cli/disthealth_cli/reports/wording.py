"""Parts of a Status in words, for the terminal and for JUnit."""

from disthealth.documents import Status
from disthealth_core import formats
from disthealth_core.formats import Format
from disthealth_core.text import counted, tidy

# What `record_count` counts where it is not rows.
_RECORDS = {
    **dict.fromkeys((formats.GEOJSON, formats.GML, formats.KML, formats.KMZ), "feature"),
    **dict.fromkeys((formats.SHAPEFILE, formats.GEOPACKAGE), "feature"),
    **dict.fromkeys((formats.JSON, formats.JSON_LINES, formats.ATOM, formats.RSS), "item"),
}


def format_of(status: Status) -> str:
    media_type = status.media_type or status.format
    is_only_packing = (formats.format_named(media_type or "") or Format()).compression is not None
    return str(Format(media_type, None if is_only_packing else status.compression))


def size_of(status: Status) -> str | None:
    """What a deep parse counted, in the format's own unit."""
    if status.triple_count:
        return counted(status.triple_count, "triple")
    if status.record_count:
        return counted(status.record_count, _RECORDS.get(status.format or "", "row"))
    return None


def evidence_lines(status: Status) -> list[str]:
    """What a publisher needs to see the failure too: each request, the last answer's headers, and its first words."""
    evidence = status.reachability and status.reachability.evidence
    if not evidence:
        return []
    lines = [
        f"{hop.method}{'' if hop.url == status.url else ' ' + hop.url} -> {hop.status_code or 'no answer'}"
        for hop in evidence.hops
    ]
    if evidence.headers:
        lines.append(" | ".join(f"{name}: {value}" for name, value in evidence.headers))
    if evidence.body:
        lines.append(f"Body: {evidence.body}")
    return [tidy(line, 2000) for line in lines]
