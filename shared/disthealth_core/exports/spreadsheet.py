"""Statuses as rows for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime

from disthealth.documents import Status

COLUMNS = (
    "url",
    "label",
    "state",
    "problem",
    "message",
    "remedy",
    "since",
    "publisher",
    "dataset",
    "datasetIri",
    "mediaType",
    "outcome",
    "statusCode",
    "checkedAt",
    "failingSince",
    "warnings",
    "id",
    "format",
    "recordCount",
    "tripleCount",
    "graceEndsAt",
    "finalUrl",
    "publisherIri",
    "distributionIri",
    "note",
)
# Excel refuses a cell of more than 32,767 characters.
_CELL_CHARS, _MOST_CELL_CHARS = 32_000, 32_767
# Where a spreadsheet would start to run a stranger's title as a formula. In many countries Excel splits a line at each
# semicolon, whatever the quotes around it, and other programs do so at a tab.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]{0,200}[-+=@])""")


def csv_of(rows: Iterable[Iterable[object]], *, first: bool) -> bytes:
    """A part of a file. The first has a byte order mark, without which Excel reads UTF-8 as a local code page."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode("utf-8-sig" if first else "utf-8")


def row_of(status: Status) -> list[str]:
    probe, datasets = status.reachability, status.datasets
    values = (
        status.url,
        status.label,
        status.usability.state,
        status.problem,
        status.message,
        status.remedy,
        status.since,
        [dataset.publisher or dataset.publisher_iri for dataset in datasets],
        [dataset.title for dataset in datasets],
        [dataset.iri for dataset in datasets],
        status.media_type,
        probe and probe.outcome,
        probe and probe.status_code,
        probe and probe.checked_at,
        probe and probe.failing_since,
        [warning.message for warning in status.warnings],
        status.id,
        status.format,
        status.record_count,
        status.triple_count,
        probe and probe.grace_ends_at,
        status.final_url,
        [dataset.publisher_iri for dataset in datasets],
        list(status.iris),
        status.note,
    )
    return [cell_of(value) for value in values]


def cell_of(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds").replace("+00:00", "Z")
    text = " | ".join(dict.fromkeys(filter(None, value))) if isinstance(value, list) else str(value)
    return _FORMULA.sub("'", text[:_CELL_CHARS])[:_MOST_CELL_CHARS]
