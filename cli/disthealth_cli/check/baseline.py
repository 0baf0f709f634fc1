"""Comparing a check with an earlier JSON report, by the rule that gives a monitor's warnings about lost data."""

import json
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from disthealth.documents import Notice, Status
from disthealth.errors import DisthealthError
from disthealth_rollup.fold.format3 import missing_columns
from disthealth_rollup.views.data_warnings import COLUMNS_REMOVED, RECORDS_DROPPED, losses

NOT_COMPARED = "not-compared"
FAILS_THE_GATE = (COLUMNS_REMOVED, RECORDS_DROPPED, NOT_COMPARED)


class _Report(msgspec.Struct):
    distributions: list[Status]


class Baseline:
    def __init__(self, statuses: list[Status]) -> None:
        self._statuses = statuses
        # A file keeps its IRI when it gets a new URL.
        self._by_key = {key: one for one in statuses for key in (*one.iris, one.url, one.id)}

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        if not (saved := path.read_bytes()).strip():
            raise DisthealthError(f"The baseline {path} is empty. Write the new report to another file than that.")
        try:
            statuses = msgspec.convert(json.loads(saved), _Report).distributions
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise DisthealthError(f"The baseline {path} is no report of `check --format json`: {error}.") from None
        if not any(one.problem or _is_parsed(one) for one in statuses):
            raise DisthealthError(
                f"The baseline {path} holds no deep parse. Make it with `check --deep --format json`."
            )
        return cls(statuses)

    def compared(self, statuses: list[Status]) -> list[Status]:
        """Each with a warning for what it has lost. One file beside one file is compared whatever their names."""
        only = self._statuses[0] if len(statuses) == len(self._statuses) == 1 else None
        earlier = [only or self._earlier(one) for one in statuses]
        if statuses and not any(earlier):
            raise DisthealthError("The baseline has none of these distributions, so nothing can be compared.")
        return [
            replace(now, warnings=(*now.warnings, *_losses(before, now))) if before else now
            for before, now in zip(earlier, statuses, strict=True)
        ]

    def dropped_from(self, statuses: list[Status]) -> list[Status]:
        """Those that a catalogue, which was read again, no longer has. Each build may have it at another path."""
        if len(statuses) == len(self._statuses) == 1:
            return []
        earlier = list(filter(None, map(self._earlier, statuses)))
        present, read = {one.id for one in earlier}, {source for one in (*statuses, *earlier) for source in one.sources}
        return [one for one in self._statuses if one.id not in present and not (read and read.isdisjoint(one.sources))]

    def _earlier(self, status: Status) -> Status | None:
        return next(filter(None, map(self._by_key.get, (status.id, status.url, *status.iris))), None)


def _losses(before: Status, now: Status) -> Iterable[Notice]:
    if now.problem or (_count(before) is None and not before.columns):
        return ()
    if not _is_parsed(now):
        return [
            Notice(code=NOT_COMPARED, message="It was not read to its end, so it was not compared with the baseline.")
        ]
    if _count(before) and _count(now) is None:
        return [Notice(code=NOT_COMPARED, message="It has no records that can be counted, and the baseline had.")]
    return losses(missing_columns(before.columns, now.columns), _count(before), _count(now))


def _is_parsed(status: Status) -> bool:
    return any(verdict.depth == "deep" for verdict in status.verdicts)


def _count(status: Status) -> int | None:
    return status.triple_count if status.record_count is None else status.record_count
