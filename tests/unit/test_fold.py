"""The lenient path, as the fold applies it."""

from datetime import timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from disthealth.documents import Dataset, Evidence, Notice
from disthealth.rule import NO_VERDICT
from disthealth_cli.reports.table import in_words
from disthealth_core.messages.events import decode_event, encode
from disthealth_core.messages.outcomes import counts_against
from disthealth_rollup.fold.format2 import confirms
from disthealth_rollup.fold.format3 import after_probe
from disthealth_rollup.fold.ledger import Head, Ledger
from disthealth_rollup.fold.record import Record
from disthealth_rollup.views.status import is_failing, status_of
from tests.chaos import model
from tests.support.events import (
    DAY_S,
    START,
    declaration,
    imported,
    not_checked,
    probed,
    registered,
    resumed,
    withdrawn,
)

DUMP = declaration()
OTHER_SOURCE = declaration(source="/other.ttl", datasets=(Dataset(iri="urn:other"),), modified=START)
FINE = probed(DUMP, valid=True, at_s=0)


def fold(*events, ledger=None):
    ledger = ledger or Ledger()
    changes = [change for event in events for change in ledger.apply(ledger.position + 1, decode_event(encode(event)))]
    return ledger, changes


def failing(day, outcome="server-error"):
    return probed(DUMP, outcome, at_s=day * DAY_S)


def read(fingerprint, start="x", valid=True, **more):
    return probed(DUMP, fingerprint=fingerprint, start_digest=start, valid=valid, **{"size": 9} | more)


def in_format_1(event):
    return replace(event, logformat=1)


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
    "a 429 changes nothing within grace": (
        [failing(0, "rate-limited"), FINE, failing(1, "rate-limited"), failing(8, "rate-limited")],
        ["usable (shallow)"],
    ),
    "after that, what we cannot look at is unknown until we can": (
        [FINE, failing(1, "rate-limited"), not_checked(DUMP, "not-ready", at_s=9 * DAY_S), probed(DUMP)],
        ["usable (shallow)", "reachable", "usable (shallow)"],
    ),
    "and so is what was unusable": (
        [failing(0), failing(1, "rate-limited"), failing(9, "rate-limited")],
        ["unreachable", "reachable"],
    ),
    "a stop is not time in which we could not look": (
        [FINE, failing(1, "rate-limited"), resumed("stopped", 2 * DAY_S, 30 * DAY_S), failing(30, "rate-limited")],
        ["usable (shallow)"],
    ),
    "a state that has lapsed earns no grace": (
        [FINE, failing(1, "rate-limited"), failing(9, "rate-limited"), failing(10)],
        ["usable (shallow)", "reachable", "unreachable"],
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
    "time in which we were stopped is not grace": (
        [FINE, failing(1), resumed("stopped", 2 * DAY_S, 30 * DAY_S), failing(35.9)],
        ["usable (shallow)"],
    ),
    "and the rest of grace then runs out": (
        [FINE, failing(1), resumed("offline", 2 * DAY_S, 30 * DAY_S), failing(36)],
        ["usable (shallow)", "unreachable"],
    ),
    "a stop before the first failure lengthens nothing": (
        [FINE, resumed("stopped", 0, 30 * DAY_S), failing(31), failing(38)],
        ["usable (shallow)", "unreachable"],
    ),
    "a clock that jumps ahead and back neither ends grace nor lengthens it": (
        [
            FINE,
            failing(1),
            resumed("clock", DAY_S, 9 * DAY_S),
            failing(9),
            resumed("clock", 9 * DAY_S, DAY_S),
            failing(8),
        ],
        ["usable (shallow)", "unreachable"],
    ),
    "another start under the same fingerprint sheds the deep verdict, either way": (
        [read("v1"), imported(DUMP), read("v1", "y", False), imported(DUMP, valid=False), read("v1", "x")],
        ["usable (shallow)", "usable", "invalid (shallow)", "invalid", "usable (shallow)"],
    ),
    "a HEAD between two reads hides no change": (
        [read("v1"), imported(DUMP), probed(DUMP), read("v1", "y", False)],
        ["usable (shallow)", "usable", "invalid (shallow)"],
    ),
    "a start that differs at every read settles": (
        [event for start in "abcde" for event in (read("v1", start), imported(DUMP, valid=False))],
        ["usable (shallow)", "invalid", "usable (shallow)", "invalid"],
    ),
    "one new date may be a mend further down": (
        [read("v1"), imported(DUMP, valid=False), read("v2")],
        ["usable (shallow)", "invalid", "usable (shallow)"],
    ),
    "a date that trails the clock settles": (
        [e for n in range(9) for e in (read(f"t{n}"), imported(DUMP, fingerprint=f"t{n}.5", valid=False, job="j"))],
        ["usable (shallow)", "invalid"],
    ),
    "so do several servers with their own dates": (
        [read("a"), imported(DUMP, fingerprint="a", valid=False, job="j"), *map(read, "bcdeabbbcadeb")],
        ["usable (shallow)", "invalid", "usable (shallow)", "invalid"],
    ),
    "until the size changes": (
        [read("a"), read("b"), imported(DUMP, fingerprint="?", valid=False, job="j"), read("c"), read("d", size=10)],
        ["usable (shallow)", "invalid", "usable (shallow)"],
    ),
    "or a later parse finds it mended": (
        [
            read("a"),
            read("b"),
            *(e for ok in (False, True) for e in (imported(DUMP, valid=ok, job="j"), read(f"{ok}"))),
        ],
        ["usable (shallow)", "invalid", "usable"],
    ),
    "downloads that always reach the other of two servers count from the second on": (
        [
            FINE,
            imported(DUMP, at_s=1, fingerprint="v2", valid=False, job="j"),
            probed(DUMP, at_s=2),
            imported(DUMP, at_s=3, fingerprint="v2", valid=False, job="k"),
        ],
        ["usable (shallow)", "invalid"],
    ),
    "but not before a probe has had the chance to see a new version": (
        [FINE, *(imported(DUMP, at_s=n, fingerprint="v2", valid=False, job=f"j{n}") for n in (1, 2))],
        ["usable (shallow)"],
    ),
    "a length that is only sometimes stated is no new file": (
        [
            *(probed(DUMP, fingerprint=f"v{n}", valid=True, start_digest="a", size=n % 2 or None) for n in (0, 1)),
            imported(DUMP, valid=False, job="j"),
            *(probed(DUMP, fingerprint=f"v{n}", valid=True, start_digest="a", size=n % 2 or None) for n in (2, 3)),
        ],
        ["usable (shallow)", "invalid"],
    ),
    "an accusation is withdrawn when we may no longer look": (
        [failing(0), not_checked(DUMP, "skipped"), not_checked(DUMP, "own-trouble"), FINE],
        ["unreachable", "reachable", "usable (shallow)"],
    ),
    "a 202 leaves standing what was known": ([FINE, not_checked(DUMP, "not-ready")], ["usable (shallow)"]),
    "an excuse lasts as long as the probes carry it": (
        [failing(0), probed(DUMP, "not-found", excused=True), failing(2)],
        ["unreachable", "reachable", "unreachable"],
    ),
    "and covers a deep verdict": (
        [probed(DUMP, valid=True, excused=True), imported(DUMP, valid=False)],
        ["usable (shallow)", "reachable"],
    ),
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


@pytest.mark.parametrize(
    ("last", "code"),
    [(not_checked(DUMP, code), code) for code in ("skipped", "robots", "bot-wall", "restricted")]
    + [(probed(DUMP, "not-found", grace_s=0, excused=True), "excused")]
    + [(probed(DUMP, fingerprint="v2", valid=False, excused=True), "excused")],
)
@pytest.mark.parametrize("before", [[], [FINE], [failing(0)], [FINE, imported(DUMP, valid=False)], [FINE, failing(1)]])
def test_what_we_may_not_judge_is_not_checked_whatever_it_was_and_says_why(before, last, code):
    record = fold(registered(DUMP), *before, last)[0].records[DUMP.id]
    status = status_of(record)
    assert (status.usability.state, status.label, status.reachability.outcome) == (
        "unknown",
        "unchecked",
        "not-checked",
    )
    assert (status.problem, status.message, is_failing(record)) == (None, None, False)
    assert [(warning.code, counts_against(warning.code)) for warning in status.warnings] == [(code, False)]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (not_checked(DUMP, "bot-wall"), "Not checked. It ended in not-checked."),
        (probed(DUMP, "not-found", excused=True), "Not checked. The policy excuses its fault. It ended in not-found."),
        (probed(DUMP), None),
    ],
)
def test_a_change_tells_what_is_no_longer_checked_from_what_is_reachable_again(last, message):
    change = fold(registered(DUMP), failing(0), last)[1][-1].data
    assert (change.current, change.message) == (NO_VERDICT, message)


def test_an_excused_fault_is_still_shown_with_its_note_and_evidence():
    evidence = Evidence(body="Gone fishing")
    gone = probed(
        DUMP, "not-found", status_code=404, excused=True, note="Moving", evidence=evidence, final_url="http://b/"
    )
    status = status_of(fold(registered(DUMP), gone)[0].records[DUMP.id])
    probe = status.reachability
    assert (probe.status_code, probe.message, probe.evidence) == (404, "It ended in not-found.", evidence)
    assert (status.note, status.final_url, bool(status.remedy)) == ("Moving", "http://b/", True)


def test_a_table_has_its_format_count_and_one_warning_of_each_code():
    table = declaration(kind="other", media_type=None, iris=("urn:table",))
    shallow, deep = (Notice(code="ragged-rows", message=message) for message in ("Row 2.", "40 rows."))
    seen = probed(table, syntax="text/csv", valid=True, warnings=(shallow,))
    ledger, _ = fold(registered(table), seen, imported(table, record_count=40, warnings=(deep,)))
    status = status_of(ledger.records[table.id])
    assert (status.kind, status.format, status.record_count) == ("other", "text/csv", 40)
    assert (status.iris, status.warnings) == (("urn:table",), (deep,))


@pytest.mark.parametrize(("syntax", "holds"), [("text/turtle", "no triples"), ("text/csv", "no data")])
def test_an_empty_file_is_told_in_the_words_of_its_format(syntax, holds):
    seen = probed(DUMP, syntax=syntax, valid=False)
    empty = replace(seen.data, verdict=replace(seen.data.verdict, reason="empty", message=None))
    assert fold(registered(DUMP), replace(seen, data=empty))[1][0].data.message == f"The file holds {holds}."


def test_the_end_of_grace_moves_by_the_time_that_we_were_not_watching():
    ledger, _ = fold(registered(DUMP), FINE, failing(1), resumed("stopped", DAY_S, 4 * DAY_S), failing(5))
    assert status_of(ledger.records[DUMP.id]).reachability.grace_ends_at == START + timedelta(days=11)


def test_a_log_goes_on_under_a_new_format_from_its_first_event_of_that_format():
    old = [in_format_1(event) for event in (registered(DUMP), FINE, not_checked(DUMP, "skipped"))]
    ledger, changes = fold(*old)
    assert (ledger.head.logformat, len(changes)) == (1, 1)
    _, changes = fold(resumed("stopped", 0, 1), old[-1], ledger=ledger)
    assert (ledger.head.logformat, ledger.head.format_since, [one.data.caused_by for one in changes]) == (3, 4, [5])


def test_a_deep_verdict_from_format_1_goes_when_the_first_read_contradicts_its_shallow_one():
    old = [in_format_1(event) for event in (registered(DUMP), probed(DUMP, valid=False), imported(DUMP, valid=False))]
    assert fold(*old, read("v1", valid=False))[0].records[DUMP.id].usability.shallow is False
    assert fold(*old, read("v1", valid=True))[0].records[DUMP.id].usability.state == "usable"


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
_STARTS, _JOBS = st.sampled_from([None, "x", "x", "y"]), st.sampled_from([None, "ours"])
_SEEN = {"fingerprint": _VERSIONS, "valid": _VALID, "at_s": _TIMES, "start_digest": _STARTS, "undated": st.booleans()}
EVENTS = st.lists(
    st.builds(registered, _DECLARED, _TIMES)
    | st.builds(registered, st.just(declaration("http://127.0.0.1/other", succeeds=DUMP.id)), _TIMES)
    | st.builds(withdrawn, _DECLARED, _TIMES)
    | st.builds(probed, _DECLARED, _OUTCOMES, excused=st.booleans(), **_SEEN)
    | st.builds(probed, st.just(DUMP), **_SEEN)
    | st.builds(not_checked, _DECLARED, st.sampled_from(["robots", "not-ready"]), at_s=_TIMES)
    | st.builds(imported, _DECLARED, fingerprint=_VERSIONS, valid=_VALID, at_s=_TIMES, job=_JOBS),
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
    for key, record in ledger.records.items():
        assert last.pop(key, None) == (record.usability or (record.published and NO_VERDICT))
    assert not any(last.values())


@given(EVENTS)
def test_hearing_every_event_twice_gives_the_same_changes_when_no_start_was_read(events):
    events = [event for event in events if event.kind != "reachability" or not event.data.observation.start_digest]
    once, changes = fold(*events)
    twice, repeated = fold(*(event for event in events for _ in range(2)))
    assert once.records == twice.records
    assert [change.data.current for change in changes] == [change.data.current for change in repeated]


@given(EVENTS, _STARTS)
def test_the_short_cut_for_a_confirming_probe_gives_what_the_long_way_does(events, start):
    again = probed(DUMP, fingerprint="a", at_s=30 * DAY_S, start_digest=start)
    record = fold(*events, registered(DUMP), again, again)[0].records[DUMP.id]
    later = START + timedelta(days=31)
    assert confirms(record, again.data)
    assert after_probe(record, later, again.data, DAY_S) == replace(record, checked_at=later)


@given(EVENTS, st.integers(1, 10))
def test_stored_records_and_a_head_carry_on_as_if_there_had_been_no_restart(events, cut):
    events.insert(cut // 2, resumed("stopped", 0, DAY_S))
    before, first = fold(*events[:cut])
    stored = msgspec.msgpack.encode((before.records, before.head))
    after, second = fold(
        *events[cut:], ledger=Ledger(*msgspec.msgpack.decode(stored, type=tuple[dict[str, Record], Head]))
    )
    whole, changes = fold(*events)
    assert (after.records, after.head, encode(first + second)) == (whole.records, whole.head, encode(changes))


@given(EVENTS, st.integers(0, 40), _TIMES, _TIMES)
def test_the_independent_model_gives_the_same_changes(events, cut, since_s, at_s):
    events.insert(cut, resumed("clock", since_s, at_s))
    assert list(model.differences(list(map(encode, events)), list(map(encode, fold(*events)[1])))) == []
