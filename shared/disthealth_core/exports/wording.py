"""Figures in words, the same in a report, a notice and a terminal."""

from math import floor

from disthealth.documents import UpdateData
from disthealth.verdicts import RDF_TYPES
from disthealth_core.messages.queries import DataUpdate
from disthealth_core.text import counted

_NO_FIGURE = "\N{EN DASH}"


def percent(share: float | None) -> str:
    """Rounded down, so that only what never failed shows as 100%."""
    return _NO_FIGURE if share is None else f"{floor(round(share * 1000, 6)) / 10:g}%"


def in_time(seconds: float | None) -> str:
    if seconds is None:
        return _NO_FIGURE
    for unit, length_s in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length_s:
            return counted(round(seconds / length_s), unit)
    return counted(round(seconds), "second")


def update_in_words(update: UpdateData | DataUpdate) -> str:
    is_rdf = update.kind == "rdf" if isinstance(update, DataUpdate) else update.media_type in RDF_TYPES
    unit, before, now = "triple" if is_rdf else "record", update.previous_record_count, update.record_count
    facts = [] if before is None or now is None else [f"{counted(now, unit)}, from {before:,}."]
    for verb, names in (("Added", update.added_columns), ("Removed", update.removed_columns)):
        facts += [f"{verb}: {', '.join(names)}."] * bool(names)
    return " ".join(facts)
