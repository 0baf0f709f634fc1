"""From heartbeats and the broker's answers to health."""

import pytest

from disthealth_core.bus.refusals import Refusals
from disthealth_core.health.diagnosis import Roster, copies_of, service_faults, space_fault, space_warning
from disthealth_core.messages.health import Space
from disthealth_core.messages.jobs import Heartbeat

GB = 10**9


def roster_after(service, heartbeats, log_end=0):
    roster = Roster([service], 0)
    roster.log_end = log_end
    for at, instance, fields in heartbeats:
        roster.hear(Heartbeat(service=service, instance=instance, **fields), at)
    return roster


@pytest.mark.parametrize(
    ("heartbeats", "now", "state"),
    [
        ([], 19, "starting"),
        ([], 21, "failing"),
        ([(18, "a", {"trouble": "Still reading."})], 19, "starting"),
        ([(20, "a", {"trouble": "Still reading."})], 21, "failing"),
        ([(1, "a", {})], 5, "working"),
        ([(1, "a", {})], 7, "failing"),
        ([(1, "a", {}), (2, "a", {"trouble": "Stopped."})], 3, "failing"),
        ([(1, "a", {}), (2, "b", {"trouble": "Stopped."})], 3, "working"),
    ],
)
def test_a_service_needs_one_untroubled_instance_once_it_has_had_time_to_start(heartbeats, now, state):
    assert [one.state for one in roster_after("rollup", heartbeats).report(now)] == [state]


@pytest.mark.parametrize(
    ("positions", "trouble"),
    [
        ([7] * 40, "The rollup service does not get past event 7."),
        ([7] * 25, None),
        ([7] * 20 + [8] * 20, None),
        ([100] * 40, None),
    ],
    ids=["stuck", "not for long", "slow", "at the end"],
)
def test_a_service_that_stays_behind_the_log_is_failing_and_hung(positions, trouble):
    roster = roster_after("rollup", [(at, "a", {"position": one}) for at, one in enumerate(positions)], log_end=100)
    assert (roster.report(len(positions))[0].trouble, roster.sign_of_hanging(len(positions))) == (trouble, trouble)


def test_a_service_that_names_its_trouble_is_not_hung_but_a_silent_one_is():
    roster = roster_after("rollup", [(at, "a", {"position": 7, "trouble": "Stopped."}) for at in range(40)], 100)
    assert [roster.sign_of_hanging(now) for now in (40, 50)] == [None, "Its heartbeats have stopped."]


@pytest.mark.parametrize(
    ("heartbeats", "trouble"),
    [
        ([(30, "a", {"backlog": {}}), (30, "b", {})], None),
        ([(30, "a", {"backlog": {}, "trouble": "We are offline."}), (30, "b", {})], "We are offline."),
        ([(20, "a", {"backlog": {}}), (30, "b", {})], None),
        ([(10, "a", {"backlog": {}}), (30, "b", {})], "No scheduler is handing out work."),
    ],
)
def test_a_scheduler_on_standby_does_not_make_up_for_the_active_one(heartbeats, trouble):
    assert roster_after("scheduler", heartbeats).report(31)[0].trouble == trouble


def test_refused_writes_are_named_once_even_beside_an_instance_that_has_nothing_to_write():
    refused = {"trouble": "It is full.", "cannot_store": True}
    for heartbeats in ([(1, "a", {}), (2, "a", refused)], [(2, "a", refused), (2, "b", refused), (2, "c", {})]):
        roster = roster_after("probe", heartbeats)
        faults = service_faults(roster.report(3), roster.heartbeats(3))
        assert [(fault.topic, fault.message) for fault in faults] == [("store", "It is full.")]


@pytest.mark.parametrize(
    ("failures", "stored", "now", "is_trouble"),
    [
        ([0, 1, 2], None, 2, False),
        ([0, 3], None, 4, True),
        ([0, 3], "disthealth.event.verdict.y", 4, False),
        ([0, 3], "disthealth.lease.catalog", 4, True),
        ([0, 3], None, 9, False),
        ([0, 60], None, 60, False),
    ],
)
def test_writes_are_trouble_while_they_keep_failing_for_one_stream(failures, stored, now, is_trouble):
    refusals = Refusals()
    for at in failures:
        refusals.note_failure("disthealth.event.reachability.x", "it is full", at)
    if stored:
        refusals.note_success(stored)
    assert (refusals.trouble(now) is not None) == is_trouble


@pytest.mark.parametrize(
    ("of", "used", "limit", "warns", "fails"),
    [
        ("disk", 7 * GB, 10 * GB, False, False),
        ("disk", 8 * GB, 10 * GB, True, False),
        ("disk", 900 * GB, 1000 * GB, False, False),
        ("disk", 991 * GB, 1000 * GB, True, False),
        ("disk", 10 * GB, 10 * GB, True, True),
        ("store", 11 * GB, 10 * GB, True, False),
    ],
)
def test_space_is_a_warning_well_before_it_is_a_fault(of, used, limit, warns, fails):
    space = Space(of=of, used_bytes=used, limit_bytes=limit)
    assert (bool(space_warning(space)), bool(space_fault(space))) == (warns, fails)


@pytest.mark.parametrize(
    ("leader", "second", "copies"),
    [
        ("a", [{"current": True}], "current"),
        ("a", [], "catching-up"),
        (None, [{"current": True}], "catching-up"),
        ("a", [{"current": False, "active": 10**6, "lag": 900}], "catching-up"),
        ("a", [{"current": False, "offline": True}], "node-down"),
        ("a", [{"current": False, "active": 60 * 10**9}], "node-down"),
    ],
)
def test_a_copy_that_is_catching_up_differs_from_a_node_that_is_down(leader, second, copies):
    assert copies_of({"leader": leader, "replicas": [{"current": True}, *second]}, 3, 10) == copies


def test_a_copy_that_the_leader_never_heard_from_is_new_at_first_and_then_down():
    cluster = {"leader": "a", "replicas": [{"current": True}, {"current": False, "active": 0, "lag": 4}]}
    assert [copies_of(cluster, 3, waited_s) for waited_s in (10, 90)] == ["catching-up", "node-down"]
