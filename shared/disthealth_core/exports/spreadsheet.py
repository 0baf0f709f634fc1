"""A Status as a row for a spreadsheet."""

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
)
# Excel refuses a cell of more than 32,767 characters.
_CELL_CHARS = 32_000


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
        [dataset.publisher for dataset in datasets],
        [dataset.title for dataset in datasets],
        [dataset.iri for dataset in datasets],
        status.media_type,
        probe and probe.outcome,
        probe and probe.status_code,
        probe and probe.checked_at,
        probe and probe.failing_since,
        [warning.message for warning in status.warnings],
        status.id,
    )
    return [_cell(value) for value in values]


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds").replace("+00:00", "Z")
    text = " | ".join(dict.fromkeys(filter(None, value))) if isinstance(value, list) else str(value or "")
    # A spreadsheet would run a stranger's title as a formula.
    return ("'" + text if text.startswith(("=", "+", "-", "@")) else text)[:_CELL_CHARS]
