"""Warnings about how the data changed, or did not. They stand beside usability, and never alter it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from disthealth.documents import Dataset, Notice, Status
from disthealth_core.messages.filters import dataset_key
from disthealth_core.messages.fingerprint import date_in
from disthealth_core.text import counted, tidy
from disthealth_rollup.fold.record import Record

_LOSSES_STAND_FOR = timedelta(days=30)
# A daily file that skips a long weekend is not late.
_PERIODS, _SLACK = 2, timedelta(days=3)
# A server whose clock was never set, or a build that zeroes its dates, gives 1970 or 1980.
_EARLIEST_YEAR = 1995


def losses(removed: Sequence[str], previous_count: int | None, count: int | None) -> Iterator[Notice]:
    """What would break a pipeline that read the version before."""
    if removed:
        names = tidy(", ".join(removed), 600)
        yield Notice(code="columns-removed", message=f"It has lost {counted(len(removed), 'column')}: {names}.")
    if previous_count and count is not None and 2 * count < previous_count:
        yield Notice(code="records-dropped", message=f"It went from {counted(previous_count, 'record')} to {count:,}.")


def standing_losses(record: Record) -> tuple[Notice, ...]:
    """The latest probe stands for the present, so that this needs no clock."""
    contents, now = record.contents, record.deferred_at or record.checked_at
    if contents is None or not contents.is_update or now is None or now - contents.first_seen >= _LOSSES_STAND_FOR:
        return ()
    return tuple(losses(contents.removed, contents.previous_count, contents.count))


def is_file(record: Record) -> bool:
    """A landing page beside the files says nothing about the age of the data."""
    return not record.declaration.landing


def changed_at(record: Record) -> datetime | None:
    """The latest that its data can have last changed. None when that cannot be told."""
    seen, contents, verdict = record.last_ok, record.contents, record.verdict
    if seen is None or record.latest is None or not record.reachable:
        return None
    served = None if seen.undated else seen.last_modified or date_in(seen.fingerprint)
    served = served if served and served.year >= _EARLIEST_YEAR else None
    # What was parsed tells only while the file is still that version.
    if contents is None or not (verdict and verdict.depth == "deep" and verdict.valid):
        return served
    return contents.first_seen if contents.is_update or served is None else min(served, contents.first_seen)


def overdue_at(frequency_days: float, last_change: datetime) -> datetime:
    return last_change + _PERIODS * timedelta(days=min(frequency_days, 36_500)) + _SLACK


def overdue_warning(dataset: Dataset, last_change: datetime) -> Notice:
    days = dataset.frequency_days or 0
    period = "day or more often" if days <= 1 else f"{days:.0f} days"
    return Notice(
        code="overdue",
        message=f"Its dataset is declared to be updated every {period}, "
        f"and none of its files has changed since {last_change:%Y-%m-%d}.",
    )


class Lateness:
    """Which datasets are overdue, for those who hold every record at once. The rollup keeps this in its database."""

    def __init__(self, records: Iterable[Record], now: datetime) -> None:
        self._now = now
        self._changed: dict[str, datetime | None] = {}
        for record in records:
            for dataset in record.declaration.datasets:
                if dataset.frequency_days and (key := dataset_key(dataset)) and is_file(record):
                    time = changed_at(record)
                    others = self._changed.get(key, time)
                    self._changed[key] = time and others and max(time, others)

    def noted_in(self, status: Status) -> Status:
        for dataset in status.datasets if self._changed else ():
            changed = self._changed.get(dataset_key(dataset) or "")
            if changed and dataset.frequency_days and overdue_at(dataset.frequency_days, changed) < self._now:
                return replace(status, warnings=(*status.warnings, overdue_warning(dataset, changed)))
        return status
