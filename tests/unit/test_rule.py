import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disthealth import (
    DataDumpProbeResult,
    ImportFailed,
    ImportSuccessful,
    NetworkError,
    Reachability,
    ShallowParse,
    SparqlProbeResult,
    Usability,
    ValidityVerdict,
    import_outcome_to_verdict,
    probe_result_to_verdict,
    usability,
)


def verdict(depth, reason=None, fingerprint="now", message=None):
    return ValidityVerdict(
        valid=not reason, reason=reason, message=message, validated_fingerprint=fingerprint, depth=depth
    )


@pytest.mark.parametrize(
    ("reachable", "fingerprint", "verdicts", "state", "cause", "shallow"),
    [
        (False, "now", [verdict("deep")], "unusable", "unreachable", False),
        (True, "now", [], "unknown", "no-verdict", False),
        (True, "now", [verdict("deep", fingerprint="old")], "unknown", "stale-verdict", False),
        (True, None, [verdict("deep", fingerprint=None)], "unknown", "stale-verdict", False),
        (True, "now", [verdict("shallow")], "usable", None, True),
        (True, "now", [verdict("shallow", "empty")], "unusable", "invalid", True),
        (True, "now", [verdict("shallow"), verdict("deep", "parse-error")], "unusable", "invalid", False),
        (True, "now", [verdict("deep", "empty", "old"), verdict("shallow")], "usable", None, True),
        (True, "now", [verdict("deep"), verdict("deep", "empty")], "usable", None, False),
    ],
)
def test_the_first_matching_row_of_the_rule_wins(reachable, fingerprint, verdicts, state, cause, shallow):
    found = usability(Reachability(reachable=reachable, fingerprint=fingerprint), iter(verdicts))
    assert found == Usability(state=state, cause=cause, shallow=shallow)


VERDICTS = st.builds(verdict, st.sampled_from(["shallow", "deep"]), st.sampled_from([None, "empty"]))


@given(st.lists(VERDICTS, min_size=1), st.sampled_from(["shallow", "deep"]), st.sampled_from([None, "empty"]))
def test_a_verdict_on_another_version_never_matters(fresh, depth, reason):
    reachable = Reachability(reachable=True, fingerprint="now")
    assert usability(reachable, [verdict(depth, reason, "old"), *fresh]) == usability(reachable, fresh)


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (ImportSuccessful(triple_count=3), verdict("deep")),
        (ImportSuccessful(), verdict("deep")),
        (ImportSuccessful(triple_count=0), verdict("deep", "empty")),
        (ImportFailed(error="line 2"), verdict("deep", "parse-error", message="line 2")),
    ],
)
def test_an_import_gives_a_deep_verdict(outcome, expected):
    assert import_outcome_to_verdict(outcome, "now") == expected


def dump(**fields):
    return DataDumpProbeResult(**{"url": "urn:x", "status_code": 200, "content_type": "text/turtle", **fields})


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (NetworkError(url="urn:x", message="refused"), None),
        (SparqlProbeResult(url="urn:x", status_code=200), None),
        (dump(status_code=404), None),
        (dump(content_size=10_240, content_type="Text/Turtle; charset=utf-8"), verdict("shallow")),
        (dump(content_size=10_241), None),
        (dump(content_type="text/csv"), None),
        (dump(failure_reason="Distribution is empty"), verdict("shallow", "empty")),
        (dump(failure_reason="bad token"), verdict("shallow", "parse-error", message="bad token")),
        (dump(content_size=10**9, parse=ShallowParse(finding="triples")), verdict("shallow")),
        (dump(content_size=10, parse=ShallowParse(finding="not-judged", message="a limit")), None),
    ],
)
def test_a_probe_gives_a_shallow_verdict_only_on_what_it_read(result, expected):
    assert probe_result_to_verdict(result, "now") == expected


@pytest.mark.parametrize("module", ["disthealth", "disthealth.documents", "disthealth_cli.main"])
def test_the_rule_and_the_help_load_no_network_bus_or_rdf_library(module):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"httpx", "aiohttp", "nats", "faststream", "rdflib", "pyoxigraph"} & set(loaded) == set()
