"""Telling the monitor's own outage, stop or clock jump from a publisher's failure."""

from collections import Counter
from datetime import timedelta

import pytest

from disthealth_core.messages.events import Interruption
from disthealth_scheduler.clock import Interruptions
from disthealth_scheduler.probes import Demand
from tests.support.events import DAY_S, START, declaration
from tests.support.scheduling import Desk, host

SILENCE, NOT_FOUND = {"outcome": "network-error"}, {"outcome": "not-found", "status_code": 404}


def healthy(hosts, each=3, **schedule):
    desk = Desk({f"h{n}": each for n in range(hosts)}, **{"deep": False, "grace_s": 0, "interval_s": 2} | schedule)
    desk.run(2)
    return desk


def silent(hosts):
    return lambda job: SILENCE if int(host(job)[1:]) < hosts else {}


def blamed(desk):
    return Counter(desk.projection.plans.get(event.subject).host for event in desk.failures)


@pytest.mark.parametrize(
    ("hosts", "gone", "offline"),
    [(1, 1, False), (2, 2, False), (3, 2, False), (3, 3, True), (4, 3, False), (5, 4, True), (10, 7, False),
     (10, 8, True), (8, 1, False), (100, 50, False), (100, 95, True)],
)  # fmt: skip
def test_we_are_offline_when_three_hosts_and_four_fifths_are_silent(hosts, gone, offline):
    desk = healthy(hosts, each=3 if hosts < 50 else 1)
    desk.run(12, silent(gone))
    assert (desk.connectivity.offline_since is not None, len(blamed(desk))) == (offline, 0 if offline else gone)


def test_after_an_outage_everything_is_probed_again_and_the_host_that_stays_silent_fails():
    desk = healthy(8)
    desk.run(5, silent(8))
    assert len({job.distribution for job in desk.run(5, silent(1))}) == 24
    assert (desk.connectivity.offline_since, set(blamed(desk))) == (None, {"h0"})


def test_at_a_daily_interval_one_silence_leads_to_asking_and_the_outage_is_known_within_seconds():
    desk = healthy(8, interval_s=DAY_S)
    desk.connectivity.ask(declaration("http://h0/0").id, Demand.PROBE)
    asked = desk.run(4, silent(8))
    assert (desk.connectivity.offline_since is not None, desk.failures, len(asked) <= 9) == (True, [], True)
    desk.run(6)
    assert (desk.connectivity.offline_since, desk.failures) == (None, [])


def test_one_dead_host_costs_a_few_others_a_request():
    desk = healthy(60, each=1, interval_s=DAY_S)
    desk.connectivity.ask(declaration("http://h0/0").id, Demand.PROBE)
    asked = desk.run(60, silent(1))
    assert (blamed(desk), len(asked)) == ({"h0": 1}, 2 + 2 * 7)


def test_an_outage_that_is_over_before_its_timeouts_arrive_blames_nobody():
    desk = healthy(8)
    for job in desk.jobs(after_s=2)[:5]:
        desk.answer(job, **SILENCE)
    desk.run(15)
    assert desk.failures == []


def test_a_hosts_next_file_that_is_silent_too_serves_as_the_second_try():
    desk = healthy(4, each=2, interval_s=DAY_S)
    for number in range(2):
        desk.connectivity.ask(declaration(f"http://h0/{number}").id, Demand.PROBE)
        asked = desk.run(1, silent(1))
    asked += desk.run(30, silent(1))
    assert sum(job.declaration.url == "http://h0/1" for job in asked) == 1
    assert declaration("http://h0/1").id in {event.subject for event in desk.failures}


def test_while_offline_not_even_a_404_from_a_host_that_still_answers_counts():
    desk = healthy(10)
    desk.run(4, silent(9))
    desk.run(4, lambda job: silent(9)(job) or NOT_FOUND)
    assert (desk.connectivity.offline_since is not None, desk.failures) == (True, [])


def test_a_url_that_never_answers_on_each_healthy_host_is_no_outage():
    desk = Desk({f"h{n}": 3 for n in range(4)}, deep=False, interval_s=2)
    desk.run(10, lambda job: SILENCE if job.declaration.url.endswith("/2") else {})
    assert (desk.connectivity.offline_since, len(blamed(desk))) == (None, 4)


def test_hosts_that_answer_with_errors_are_no_outage():
    desk = healthy(8)
    desk.run(4, lambda _: NOT_FOUND)
    assert (desk.connectivity.offline_since, len(blamed(desk))) == (None, 8)


@pytest.mark.parametrize(
    ("wall_s", "monotonic_s", "found"),
    [
        (0.1, 0.1, None),
        (40, 40, ("stopped", 0)),
        (8 * DAY_S, 0.1, ("clock", 0.1)),
        (-3600, 0.1, ("clock", 0.1)),
        (-3600, 40, ("stopped", 0)),
    ],
)
def test_a_gap_or_a_jump_between_two_ticks_is_an_interruption(wall_s, monotonic_s, found):
    interruptions = Interruptions(None)
    assert interruptions.tick(START, 50) is None
    expected = found and Interruption(cause=found[0], since=START + timedelta(seconds=found[1]))
    assert interruptions.tick(START + timedelta(seconds=wall_s), 50 + monotonic_s) == expected


def test_the_time_since_an_earlier_scheduler_last_watched_is_a_stop():
    assert Interruptions(START).tick(START + timedelta(days=3), 0) == Interruption(cause="stopped", since=START)
