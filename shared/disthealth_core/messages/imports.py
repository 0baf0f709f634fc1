"""An import outcome as the log keeps it. The listener and `check --deep` both go through this."""

from disthealth.documents import ImportOutcome
from disthealth.verdicts import ImportFailed, ImportSuccessful, import_outcome_to_verdict
from disthealth_core.messages.events import ImportReport
from disthealth_core.text import tidy


def report_of(outcome: ImportOutcome) -> ImportReport:
    error = tidy(outcome.error or "The importer gave no reason.")
    match outcome.outcome:
        case "aborted":
            return ImportReport(aborted=error, retry_after_s=outcome.retry_after_s, job=outcome.job)
        case "failed":
            verdict = import_outcome_to_verdict(ImportFailed(error=error), outcome.fingerprint)
            return ImportReport(verdict=verdict, job=outcome.job)
        case "successful":
            verdict = import_outcome_to_verdict(
                ImportSuccessful(triple_count=outcome.triple_count), outcome.fingerprint
            )
            return ImportReport(verdict=verdict, triple_count=outcome.triple_count, job=outcome.job)
