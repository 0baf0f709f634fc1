"""How events change a record under log format 3: the rules of format 2, and those below. See docs/log-format.md.

`check` and the scheduler use the same rules. Release 1.2.0 wrote this format, so a rule can only be changed in a new
one.
"""

import re
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from disthealth.documents import Column
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ImportReport, ProbeReport
from disthealth_rollup.fold import format2
from disthealth_rollup.fold.record import Contents, Record

# An importer lists no more, so a name that such a list lacks may still be in the file.
_LISTED_COLUMNS = 500
_NOT_ASCII = re.compile("[^ -~]")


def after_probe(
    record: Record, time: datetime, report: ProbeReport, grace_s: float, unwatched_s: float = 0.0
) -> Record:
    """`unwatched_s` is all the time so far in which the monitor was not watching."""
    after = format2.after_probe(record, time, report, grace_s, unwatched_s)
    if after.deferred:
        return _after_seeing_nothing(after, time, grace_s, unwatched_s)
    if after.unobserved_since:
        after = replace(after, unobserved_since=None)
    return _noting_failed_parse(record, after)


def after_import(record: Record, time: datetime, report: ImportReport) -> Record:
    verdict = report.verdict
    if verdict and report.job and record.is_export and record.latest and not (record.failures or record.deferred):
        record = _as_probed_by_download(record, time, verdict.validated_fingerprint)
    after = format2.after_import(record, time, report)
    if verdict and verdict.valid and report.job and report.digest:
        after = replace(after, contents=_contents_after(record.contents, time, report, report.digest))
    return _noting_failed_parse(record, after)


def successor_of(predecessor: Record, distribution: str, declaration: Declaration) -> Record:
    """It keeps the grace, the verdicts and the contents. Nothing is said of the new URL until it has been probed."""
    return replace(
        predecessor,
        id=distribution,
        declarations=(declaration,),
        redeclared=True,
        latest=None,
        checked_at=None,
        deferred=None,
        deferred_at=None,
        aborted=None,
        published=None,
        since=None,
    )


def missing_columns(before: Sequence[Column], after: Sequence[Column]) -> tuple[str, ...]:
    """The names that `after` lacks. Sheets and members are often named after their date, so a table that is no longer
    there has lost only the columns that no other table has.
    """
    if len(after) >= _LISTED_COLUMNS:
        return ()
    # When only one of the two was UTF-8, the other has lost its accents, and those are no part of the comparison.
    is_recoded = len({any("\ufffd" in one.name for one in side) for side in (before, after)}) > 1

    def name(column: Column) -> str:
        return _NOT_ASCII.sub("\ufffd", column.name) if is_recoded else column.name

    tables, placed = {one.table for one in after}, {(one.table, name(one)) for one in after}
    new_tables = tables - {one.table for one in before}
    moved = {name(one) for one in after if one.table in new_tables}
    gone = (
        one.name
        for one in before
        if (one.table, name(one)) not in placed and (one.table in tables or name(one) not in moved)
    )
    return tuple(dict.fromkeys(gone))


def _after_seeing_nothing(record: Record, time: datetime, grace_s: float, unwatched_s: float) -> Record:
    if record.unobserved_since is None:
        return replace(record, unobserved_since=time, unobserved_before_s=unwatched_s)
    unobserved_s = (time - record.unobserved_since).total_seconds() - (unwatched_s - record.unobserved_before_s)
    if unobserved_s <= grace_s:
        return record
    # What we knew is too old to repeat, and too old to earn a later failure any grace.
    return replace(record, latest=None, checked_at=None, reachable=False, failing_since=None, failures=0, aborted=None)


def _as_probed_by_download(record: Record, time: datetime, fingerprint: str | None) -> Record:
    """Each request for an export makes it anew, so the download is the latest sight of it."""
    assert record.last_ok
    if record.fingerprint_drifts or fingerprint is None:
        return replace(record, checked_at=time)
    seen = replace(record.last_ok, fingerprint=fingerprint, start_digest=None)
    return replace(record, checked_at=time, latest=seen, last_ok=seen, start_drifts=False)


def _contents_after(before: Contents | None, time: datetime, report: ImportReport, digest: str) -> Contents:
    if before and before.digest == digest:
        return before
    count = report.triple_count if report.record_count is None else report.record_count
    contents = Contents(digest=digest, columns=report.columns or (), count=count, first_seen=time)
    if before is None:
        return contents
    added, removed = (
        missing_columns(contents.columns, before.columns),
        missing_columns(before.columns, contents.columns),
    )
    return replace(contents, is_update=True, previous_count=before.count, added=added, removed=removed)


def _noting_failed_parse(before: Record, after: Record) -> Record:
    """Only a deep parse can show that what a deep parse found wrong has been mended."""
    if not before.awaits_deep and all(verdict.valid for verdict in before.verdicts):
        return after
    failed, now, seen = before.verdict, after.verdict, after.last_ok
    has_failed = before.awaits_deep or (failed is not None and failed.depth == "deep" and not failed.valid)
    can_be_parsed = seen is not None and seen.syntax is not None and not seen.shallow_only
    return replace(after, awaits_deep=has_failed and can_be_parsed and not (now and now.depth == "deep"))
