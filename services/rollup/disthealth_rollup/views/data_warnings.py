"""Warnings about how the data changed, or did not. They stand beside usability, and never alter it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from disthealth.documents import Dataset, Notice, Status
from disthealth_core.messages.filters import dataset_key
from disthealth_core.messages.fingerprint import date_in
from disthealth_core.text import counted, tidy
from disthealth_rollup.fold.record import Record

OVERDUE, COLUMNS_REMOVED, RECORDS_DROPPED = "overdue", "columns-removed", "records-dropped"
_LOSSES_STAND_FOR = timedelta(days=30)
# A server whose clock was never set, or a build that zeroes its dates, gives 1970 or 1980.
_EARLIEST_YEAR = 1995


def losses(removed: Sequence[str], previous_count: int | None, count: int | None) -> Iterator[Notice]:
    """What would break a pipeline that read the version before."""
    if removed:
        names = tidy(", ".join(removed), 600)
        yield Notice(code=COLUMNS_REMOVED, message=f"It has lost {counted(len(removed), 'column')}: {names}.")
    if previous_count and count is not None and 2 * count < previous_count:
        yield Notice(code=RECORDS_DROPPED, message=f"It went from {counted(previous_count, 'record')} to {count:,}.")


def standing_losses(record: Record) -> tuple[Notice, ...]:
    """The latest probe stands for the present, so that this needs no clock."""
    contents, now = record.contents, record.deferred_at or record.checked_at
    if contents is None or not contents.is_update or now is None or now - contents.first_seen >= _LOSSES_STAND_FOR:
        return ()
    return tuple(losses(contents.removed, contents.previous_count, contents.count))


def lateness(record: Record) -> dict[str, bool]:
    """For each of its datasets that declares a frequency: whether the last probe found this file too old for it.

    A dataset is overdue when that holds for all its files. So time in which nobody looked makes nothing overdue.
    """
    due = [one for declared in record.declarations for one in declared.datasets if one.frequency_days]
    # A landing page beside the files says nothing about the age of the data.
    if not due or record.declaration.landing:
        return {}
    changed, checked = _changed_at(record), record.checked_at
    age_days = (checked - changed) / timedelta(days=1) if changed and checked else 0
    return {key: age_days > _allowed_days(one) for one in due if (key := dataset_key(one))}


def overdue_among(records: Iterable[Record]) -> set[str]:
    """The keys of the overdue datasets, for those who hold every record. The rollup counts in its database."""
    found: dict[bool, set[str]] = {True: set(), False: set()}
    for record in records:
        for key, is_late in lateness(record).items():
            found[is_late].add(key)
    return found[True] - found[False]


def with_overdue(status: Status, overdue: Container[str | None]) -> Status:
    for dataset in status.datasets:
        if dataset.frequency_days and dataset_key(dataset) in overdue:
            period = "at least daily" if dataset.frequency_days <= 1 else f"every {dataset.frequency_days:.0f} days"
            message = (
                f"Its dataset is declared to be updated {period}, "
                f"and none of its files has changed for more than {_allowed_days(dataset):.0f} days."
            )
            return replace(status, warnings=(*status.warnings, Notice(code=OVERDUE, message=message)))
    return status


def _allowed_days(dataset: Dataset) -> float:
    """Two periods and three days: a daily file that skips a long weekend is not late."""
    return 2 * (dataset.frequency_days or 0) + 3


def _changed_at(record: Record) -> datetime | None:
    """The latest that its data can have last changed. None when that cannot be told."""
    seen, contents, verdict = record.last_ok, record.contents, record.verdict
    if seen is None or record.latest is None or record.failures:
        return None
    served = None if seen.undated else seen.last_modified or date_in(seen.fingerprint)
    served = served if served and served.year >= _EARLIEST_YEAR else None
    # What was parsed tells only while the file is still that version.
    if contents is None or not (verdict and verdict.depth == "deep" and verdict.valid):
        return served
    return contents.first_seen if contents.is_update or served is None else min(served, contents.first_seen)
