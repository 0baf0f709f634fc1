"""The lenient path, as the fold applies it."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from disthealth.documents import Dataset
from disthealth_cli.reports.table import in_words
from disthealth_core.messages.events import decode_event, encode
from disthealth_rollup.fold.format2 import after_probe
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.fold.record import confirms
from disthealth_rollup.views.status import status_of
from tests.support.events import DAY_S, START, declaration, imported, probed, registered, withdrawn

DUMP = declaration()
OTHER_SOURCE = declaration(source="/other.ttl", datasets=(Dataset(iri="urn:other"),), modified=START)
FINE = probed(DUMP, valid=True, at_s=0)


def fold(*events, ledger=None):
    ledger = ledger or Ledger()
    changes = [change for event in events for change in ledger.apply(ledger.position + 1, decode_event(encode(event)))]
    return ledger, changes


def failing(day, outcome="server-error"):
    return probed(DUMP, outcome, at_s=day * DAY_S)


STORIES = {
    "nothing is published before the first probe": ([imported(DUMP)], []),
    "a failure within grace changes nothing": ([FINE, failing(1), failing(7.9)], ["usable (shallow)"]),
    "grace runs from the first failure": ([FINE, failing(1), failing(8)], ["usable (shallow)", "unreachable"]),
    "one success resets the grace": (
        [FINE, failing(1), probed(DUMP, at_s=2 * DAY_S), failing(3), failing(9)],
        ["usable (shallow)"],
    ),
    "a definite failure counts at once": (
        [FINE, failing(1, "content-type-mismatch")],
        ["usable (shallow)", "unreachable"],
    ),
    "and a transient one after it gets no grace": (
        [FINE, failing(1, "blocked"), failing(2)],
        ["usable (shallow)", "unreachable"],
    ),
    "what was never reachable gets no grace": ([failing(0)], ["unreachable"]),
    "a 429 is never a change": (
        [failing(0, "rate-limited"), FINE, failing(1, "rate-limited"), failing(99, "rate-limited")],
        ["usable (shallow)"],
    ),
    "a deep verdict overrules a shallow one": (
        [FINE, imported(DUMP, valid=False), FINE],
        ["usable (shallow)", "invalid"],
    ),
    "a newer deep verdict replaces an older": (
        [FINE, imported(DUMP, valid=False), imported(DUMP)],
        ["usable (shallow)", "invalid", "usable"],
    ),
    "an aborted import is no verdict": ([FINE, imported(DUMP, valid=None)], ["usable (shallow)"]),
    "a new file without a verdict is stale": ([FINE, probed(DUMP, fingerprint="v2")], ["usable (shallow)", "changed"]),
    "an early verdict applies once its file is seen": (
        [FINE, imported(DUMP, fingerprint="v2"), probed(DUMP, fingerprint="v2")],
        ["usable (shallow)", "usable"],
    ),
    "late verdicts never push out the current one": (
        [FINE, *(imported(DUMP, fingerprint=f"old{n}", valid=False) for n in range(20))],
        ["usable (shallow)"],
    ),
    "the last source withdraws it": ([FINE, withdrawn(DUMP), FINE], ["usable (shallow)", "withdrawn"]),
    "another source keeps it": ([FINE, registered(OTHER_SOURCE), withdrawn(DUMP)], ["usable (shallow)"]),
    "what nobody heard of leaves in silence": ([withdrawn(DUMP)], []),
}


@pytest.mark.parametrize("name", STORIES)
def test_each_story_gives_its_changes(name):
    events, expected = STORIES[name]
    _, changes = fold(registered(DUMP), *events)
    assert [in_words(change.data.current, absent="withdrawn") for change in changes] == expected


def test_a_failure_in_grace_shows_beside_the_state_that_it_keeps():
    ledger, _ = fold(registered(DUMP), FINE, failing(1), failing(2), failing(3, "rate-limited"))
    status = status_of(ledger.records[DUMP.id])
    probe = status.reachability
    assert (status.label, probe.reachable, probe.outcome, probe.fingerprint) == ("usable", True, "server-error", "v1")
    assert (probe.failing_since, probe.grace_ends_at) == (START + timedelta(days=1), START + timedelta(days=8))
    assert [warning.code for warning in status.warnings] == ["rate-limited"]


def test_several_sources_give_one_status_with_all_datasets():
    ledger, _ = fold(registered(declaration(datasets=(Dataset(iri="urn:first"),))), registered(OTHER_SOURCE))
    (record,) = ledger.records.values()
    assert [dataset.iri for dataset in status_of(record).datasets] == ["urn:first", "urn:other"]
    assert record.declaration.modified == START


def test_another_grace_asks_what_if():
    _, changes = fold(registered(DUMP), FINE, failing(1), failing(2), ledger=Ledger(grace_s=DAY_S))
    assert [change.data.current.state for change in changes] == ["usable", "unusable"]


_DECLARED = st.sampled_from([DUMP, OTHER_SOURCE, declaration("http://127.0.0.1/other")])
_TIMES, _VERSIONS, _VALID = st.integers(0, 20 * DAY_S), st.sampled_from("abcde"), st.sampled_from([None, True, False])
_OUTCOMES = st.sampled_from(["ok", "ok", "not-found", "blocked", "rate-limited"])
EVENTS = st.lists(
    st.builds(registered, _DECLARED, _TIMES)
    | st.builds(withdrawn, _DECLARED, _TIMES)
    | st.builds(probed, _DECLARED, _OUTCOMES, fingerprint=_VERSIONS, valid=_VALID, at_s=_TIMES)
    | st.builds(imported, _DECLARED, fingerprint=_VERSIONS, valid=_VALID, at_s=_TIMES),
    min_size=10,
    max_size=40,
).map(lambda events: [registered(DUMP, 0), *events])


@given(EVENTS)
def test_changes_form_an_unbroken_chain_that_ends_in_the_state(events):
    ledger, changes = fold(*events)
    last = {}
    for number, change in enumerate(changes, 1):
        assert (change.data.sequence, change.data.previous) == (number, last.get(change.subject))
        assert change.data.current != change.data.previous
        last[change.subject] = change.data.current
    published = {key: record.usability for key, record in ledger.records.items() if record.usability}
    assert {key: state for key, state in last.items() if state} == published


@given(EVENTS)
def test_hearing_every_event_twice_changes_nothing(events):
    once, changes = fold(*events)
    twice, repeated = fold(*(event for event in events for _ in range(2)))
    assert once.records == twice.records
    assert [change.data.current for change in changes] == [change.data.current for change in repeated]


@given(EVENTS)
def test_the_short_cut_for_a_confirming_probe_gives_what_the_long_way_does(events):
    again = probed(DUMP, fingerprint="a", at_s=30 * DAY_S)
    for record in fold(*events, probed(DUMP, fingerprint="a"), *events[-2:])[0].records.values():
        if confirms(record, again.data):
            assert after_probe(record, again.time, again.data, DAY_S) == replace(record, checked_at=again.time)
