"""An import outcome as the log keeps it. The listener and `check --deep` both go through this."""

from collections.abc import Sequence

from msgspec.structs import replace

from disthealth.documents import Column, ImportOutcome, Notice
from disthealth.verdicts import ImportFailed, ImportSuccessful, import_outcome_to_verdict
from disthealth_core.messages.events import ImportReport
from disthealth_core.text import tidy


def report_of(outcome: ImportOutcome, digest: str | None = None, columns: Sequence[Column] = ()) -> ImportReport:
    """Only our own importer knows the `digest` and the `columns` of a valid file."""
    error = tidy(outcome.error or "The importer gave no reason.")
    report = ImportReport(job=outcome.job, downloaded_bytes=outcome.downloaded_bytes)
    if outcome.outcome == "aborted":
        return replace(
            report, aborted=error, retry_after_s=outcome.retry_after_s, download_failed=outcome.download_failed
        )
    warnings = tuple(Notice(code=tidy(one.code, 64), message=tidy(one.message)) for one in outcome.warnings)
    if outcome.outcome == "failed":
        verdict = import_outcome_to_verdict(ImportFailed(error=error), outcome.fingerprint)
        return replace(report, verdict=verdict, warnings=warnings)
    triples, records = outcome.triple_count, outcome.record_count
    count = triples if records is None else records + (triples or 0)
    verdict = import_outcome_to_verdict(ImportSuccessful(triple_count=count), outcome.fingerprint)
    if records == 0 and not verdict.valid:
        verdict = replace(verdict, message=tidy(outcome.error or "The file holds no records."))
    if verdict.valid and digest:
        report = replace(report, digest=digest, columns=tuple(columns) or None)
    return replace(report, verdict=verdict, triple_count=triples, record_count=records, warnings=warnings)
