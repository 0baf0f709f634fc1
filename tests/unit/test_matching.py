"""Which distributions an importer's outcome is about, and the verdict that it gives."""

from datetime import UTC, datetime

import pytest

from disthealth.documents import ImportOutcome, LastProbe, Status
from disthealth.rule import NO_VERDICT
from disthealth_core.formats import CSV, PARQUET, SHAPEFILE, TURTLE
from disthealth_core.messages.imports import report_of
from disthealth_importer_listener.matching import concerned, in_our_terms


def status(name, kind="other", **fields):
    return Status(id=name, url="urn:a", kind=kind, usability=NO_VERDICT, label="reachable", **fields)


def outcome(**fields):
    return ImportOutcome(**{"url": "urn:a", "fingerprint": "v1", "outcome": "successful", **fields})


AT_URL = [
    status("turtle", "rdf", media_type=TURTLE),
    status("csv", media_type=CSV, format=CSV),
    status("parquet", media_type="application/parquet", format=PARQUET),
    status("shapes", format=SHAPEFILE),
    status("endpoint", "sparql"),
]


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({}, "turtle"),
        ({"record_count": 3}, "csv parquet shapes"),
        ({"media_type": "CSV"}, "csv"),
        ({"media_type": PARQUET}, "parquet"),
        ({"media_type": SHAPEFILE}, "shapes"),
        ({"media_type": "application/json"}, ""),
    ],
)
def test_an_outcome_finds_its_format_under_any_spelling(fields, wanted):
    assert [one.id for one in concerned(outcome(**fields), AT_URL)] == wanted.split()


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"fingerprint": "|88"}, "|88|etag:a"),
        ({"fingerprint": "|89"}, "|89"),
    ],
)
def test_a_fingerprint_as_lde_computes_it_is_kept_as_ours(fields, kept):
    probe = LastProbe(reachable=True, outcome="ok", fingerprint="|88|etag:a", checked_at=datetime.now(UTC))
    assert in_our_terms(outcome(**fields), status("a", reachability=probe)).fingerprint == kept


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({}, (None, None)),
        ({"record_count": 3, "triple_count": 0}, (None, None)),
        ({"triple_count": 0}, ("empty", None)),
        ({"record_count": 0}, ("empty", "The file holds no records.")),
    ],
)
def test_a_count_of_nothing_is_empty(fields, wanted):
    verdict = report_of(outcome(**fields)).verdict
    assert (verdict.reason, verdict.message) == wanted
