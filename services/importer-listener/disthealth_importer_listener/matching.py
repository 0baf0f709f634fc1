"""Which distributions an import outcome is about, and which version of each."""

from collections.abc import Iterable

from msgspec.structs import replace

from disthealth.documents import ImportOutcome, Status
from disthealth.verdicts import RDF_TYPES
from disthealth_core.formats import format_named
from disthealth_core.messages.fingerprint import lde_form


def concerned(outcome: ImportOutcome, at_url: Iterable[Status]) -> list[Status]:
    files = [status for status in at_url if status.kind != "sparql"]
    rdf, others = [one for one in files if one.kind == "rdf"], [one for one in files if one.kind != "rdf"]
    if outcome.media_type is None:
        if outcome.triple_count is not None:
            return rdf
        return others if outcome.record_count is not None else rdf or others
    named = _usual(outcome.media_type)
    # A file declared without a type is known to its importer by the type that it was read as.
    # If its URL is also declared with that type, the fingerprint decides whether the verdict fits both.
    if named in RDF_TYPES:
        return [status for status in rdf if status.media_type is None or _usual(status.media_type) == named]
    declared_so = [one for one in others if _usual(one.media_type or one.format) == named]
    return declared_so or [one for one in others if _usual(one.format) == named]


def in_our_terms(outcome: ImportOutcome, status: Status) -> ImportOutcome:
    """An importer that computes lde's fingerprint leaves out the ETag or digest that ours may have."""
    ours = status.reachability.fingerprint if status.reachability else None
    is_same_version = outcome.fingerprint is not None and outcome.fingerprint == lde_form(ours)
    return replace(outcome, fingerprint=ours) if is_same_version else outcome


def _usual(media_type: str | None) -> str | None:
    named = format_named(media_type) if media_type else None
    return (named and (named.media_type or named.compression)) or media_type
