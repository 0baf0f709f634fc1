"""Which distributions an import outcome is about."""

from collections.abc import Iterable

from disthealth.documents import ImportOutcome, Status
from disthealth_core.formats import format_named


def concerned(outcome: ImportOutcome, at_url: Iterable[Status]) -> list[Status]:
    rdf = [status for status in at_url if status.kind == "rdf"]
    if outcome.media_type is None:
        return rdf
    named = format_named(outcome.media_type)
    if named is None:
        return []
    # A file declared without a type is known to its importer by the type that it was read as.
    # If its URL is also declared with that type, the fingerprint decides whether the verdict fits both.
    return [status for status in rdf if status.media_type in (named.media_type, None)]
