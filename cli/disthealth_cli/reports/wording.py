"""Parts of a Status in words, for the terminal and for JUnit."""

from disthealth.documents import Status
from disthealth_core.formats import Format
from disthealth_core.text import counted, tidy

# What `record_count` counts, by a word in the media type. The first that fits wins.
_RECORDS = {"geo": "feature", "shape": "feature", "shp": "feature", "json": "item"}


def format_of(status: Status) -> str:
    return str(Format(status.media_type or status.format, status.compression))


def size_of(status: Status) -> str | None:
    """What a deep parse counted, in the format's own unit."""
    if status.triple_count:
        return counted(status.triple_count, "triple")
    if status.record_count:
        noun = next((noun for word, noun in _RECORDS.items() if word in (status.format or "")), "row")
        return counted(status.record_count, noun)
    return None


def evidence_lines(status: Status) -> list[str]:
    """What a publisher needs to see the failure too: each request, the last answer's headers, and its first words."""
    evidence = status.reachability and status.reachability.evidence
    if not evidence:
        return []
    lines = [f"{hop.method} {hop.url} -> {hop.status_code or 'no answer'}" for hop in evidence.hops]
    if evidence.headers:
        lines.append(" | ".join(f"{name}: {value}" for name, value in evidence.headers))
    if evidence.body:
        lines.append(f"Body: {evidence.body}")
    return [tidy(line, 2000) for line in lines]
