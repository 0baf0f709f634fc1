"""Whether a host is down, from a few probes, and when it is well again."""

import random

import pytest

from disthealth_core.messages.jobs import OpenIncident
from disthealth_scheduler.cache import HostState
from disthealth_scheduler.hosts import Sample, finding
from disthealth_scheduler.probes import Demand
from tests.support.events import DAY_S, declaration, probed, registered, withdrawn
from tests.support.scheduling import Desk

ERROR, HOUR_S = {"outcome": "server-error", "status_code": 503}, 3600


def link(number):
    return declaration(f"http://host/{number}")


def below(dead, reply=ERROR):
    return lambda job: reply if int(job.declaration.url.rpartition("/")[2]) < dead else {}


def healthy(size, seed=1):
    desk = Desk({"host": size}, deep=False, per_host=64)
    desk.take_over(seed)
    desk.run(0.5 + size / 200)
    return desk


def after_one_failure(desk, dead, reply=ERROR):
    """The further probes that it led to."""
    desk.connectivity.ask(link(0).id, Demand.PROBE)
    return len(desk.run(6, below(dead, reply))) - 1


def down(desk):
    return {name: one.affected for name, one in desk.hosts.down.items()}


@pytest.mark.parametrize(
    ("size", "dead", "affected", "probes"),
    [(2, 2, None, 0), (3, 3, 3, 5), (1000, 1000, 1000, 12), (1000, 1, None, 4)],
)
@pytest.mark.parametrize("reply", [ERROR, {"outcome": "network-error"}])
def test_a_host_is_judged_on_a_few_probes(size, dead, affected, probes, reply):
    desk = healthy(size)
    assert (after_one_failure(desk, dead, reply), down(desk).get("host")) == (probes, affected)
    assert not desk.hosts.is_inquiring


@pytest.mark.parametrize("size", [3, 4, 5, 8, 11, 16])
def test_a_small_host_is_down_exactly_when_most_of_it_and_at_least_three_fail(size):
    def is_found(dead, seed):
        after_one_failure(desk := healthy(size, seed), dead)
        return bool(down(desk))

    for dead in range(1, size + 1):
        assert any(is_found(dead, seed) for seed in range(4)) == (dead >= 3 and dead > size / 2)


@pytest.mark.parametrize(
    ("dead", "least", "most"), [(100, 0, 0), (300, 0, 0), (400, 0, 2), (800, 280, 300), (950, 299, 300)]
)
def test_chance_seldom_condemns_or_clears_a_large_host(dead, least, most):
    def inquiry():
        host, sample = HostState(up=999, down=1), Sample()
        for number in chance.sample(range(1, 1000), 64):
            fails = number < dead
            host.up, host.down, sample.held = host.up - fails, host.down + fails, sample.held + (not fails)
            sample.fell = sample.failures = sample.fell + fails
            if found := finding(host, sample):
                return found
        return None

    chance = random.Random(dead)
    assert least <= sum(inquiry() == "down" for _ in range(300)) <= most


@pytest.mark.parametrize("reply", [{"outcome": "not-found", "status_code": 404}, ERROR | {"excused": True}])
def test_links_that_are_gone_or_excused_say_nothing_of_their_host(reply):
    desk = healthy(5)
    desk.now += DAY_S
    desk.run(6, below(5, reply))
    assert (len(desk.failures), down(desk)) == (5, {})


def test_only_what_was_reachable_lately_and_is_still_declared_counts_for_its_host():
    desk, (up, fallen, never, gone, shared, old) = Desk({}), map(link, range(6))
    events = [
        *map(registered, (up, fallen, never, gone, shared, old)),
        registered(declaration(shared.url, source="/b")),
    ]
    events += [probed(one) for one in (up, fallen, gone, shared, old)]
    for event in [*events, probed(old, "server-error"), probed(up, "rate-limited"), withdrawn(gone), withdrawn(shared)]:
        desk.log(event)
    desk.now += 30 * DAY_S
    for one in (fallen, never, old):
        desk.log(probed(one, "server-error"))
    desk.hosts.decide(desk.now)
    assert (desk.projection.hosts["host"].up, desk.projection.hosts["host"].down) == (2, 1)


def test_a_dead_host_is_asked_ever_less_and_is_well_after_three_healthy_checks():
    desk = healthy(100)
    after_one_failure(desk, 100)
    assert len(desk.run(HOUR_S / 2, below(100), step_s=10)) <= 12
    assert desk.hosts.compare({"host": OpenIncident(open_for_s=0, affected=100)}) == []
    asked = desk.run(900, step_s=5)
    assert (down(desk), desk.hosts.well, 16 <= len(asked) <= 20) == ({}, {"host": None}, True)
    assert (desk.projection.hosts["host"].down, desk.hosts.compare({}), desk.hosts.well) == (0, [], {})


def test_a_host_that_flaps_stays_down_until_it_has_been_well_for_longer():
    desk = healthy(8)
    after_one_failure(desk, 8)
    for dead in (0, 8, 0, 8):
        desk.run(300, below(dead), step_s=5)
        assert down(desk) == {"host": 8}
    desk.run(HOUR_S, step_s=20)
    assert down(desk) == {}


def test_a_new_scheduler_finds_what_is_down_now_and_not_the_past():
    def found(dead):
        desk = healthy(6)
        after_one_failure(desk, 6)
        desk.take_over()
        desk.run(6, below(dead))
        return down(desk), desk.projection.hosts["host"].down

    assert (found(6), found(0)) == (({"host": 6}, 6), ({}, 0))


def test_a_new_scheduler_goes_on_with_the_open_incidents_and_closes_none_unseen():
    desk, incidents = healthy(6), {name: OpenIncident(open_for_s=60, affected=9) for name in ("host", "withdrawn")}
    assert desk.hosts.compare(incidents) == []
    desk.run(900, below(6), step_s=5)
    assert (down(desk), list(desk.hosts.well)) == ({"host": 9}, ["withdrawn"])
    assert "withdrawn" in desk.hosts.well["withdrawn"]
    assert (desk.hosts.compare(incidents), list(desk.hosts.well)) == ([], ["withdrawn"])
    desk.run(900, step_s=5)
    assert (down(desk), desk.hosts.well["host"]) == ({}, None)


def test_no_host_is_down_while_we_are_offline():
    desk = Desk({f"h{number}": 5 for number in range(5)}, deep=False, interval_s=2)
    desk.run(2)
    desk.run(20, lambda _: {"outcome": "network-error"})
    assert (desk.connectivity.offline_since is not None, down(desk)) == (True, {})
