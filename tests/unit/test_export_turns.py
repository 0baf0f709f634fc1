"""Exports that are made on request, links that get new URLs, and a policy's interval and `deep`."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from disthealth.documents import Dataset
from disthealth_core.formats import WMS
from disthealth_core.http.policy import Policy, Rule
from disthealth_core.http.url_glob import UrlGlob
from disthealth_core.messages.jobs import ImportJob
from tests.support.events import START, declaration, registered, withdrawn
from tests.support.scheduling import Desk

INTERVAL_S, STEP_S = 1000, 10


class Portal:
    """Its exports are named "dataset-format". What a test puts in `starts`, `ends` and `gone` differs from the rest."""

    def __init__(self, datasets=1, formats=14, declared=None, seen=None, **schedule):
        self.desk = Desk({}, **{"interval_s": INTERVAL_S, "deep_cooldown_s": INTERVAL_S} | schedule)
        self.starts, self.ends, self.gone, self.seen = {}, {}, set(), seen or {}
        self.links = {}
        for dataset in range(datasets):
            for name in (f"{dataset}-{number}" for number in range(formats)):
                about = {"datasets": (Dataset(iri=f"urn:{dataset}"),), "modified": START, "dataset_modified": START}
                self.links[name] = declaration(f"http://portal/{name}", **about | (declared or {}))
                self.desk.log(registered(self.links[name]))
        self.first = self.run(1)

    def run(self, intervals):
        """The requests, as the time in intervals, the export's name, and "probe" or "download"."""
        requests, end = [], self.desk.now + intervals * INTERVAL_S
        while self.desk.now < end:
            self.desk.now += STEP_S
            while jobs := self.desk.jobs() or self.desk.jobs():
                for job in jobs:
                    name = job.declaration.url.rpartition("/")[2].partition("?")[0]
                    self.desk.answer(job, **self._reply(job, name))
                    kind = "download" if isinstance(job, ImportJob) else "probe"
                    requests.append((self.desk.now / INTERVAL_S, name, kind))
        return requests

    def until(self, holds):
        """The requests of the first step in which one is such."""
        requests = []
        while not any(holds(name) for _, name, _ in requests):
            requests = self.run(STEP_S / INTERVAL_S)
        return requests

    def record(self, name):
        return self.desk.projection.plans.get(self.links[name].id).record

    def _reply(self, job, name):
        start, end = (
            job.id if (part := parts.get(name, "")) == "the time" else part for parts in (self.starts, self.ends)
        )
        fingerprint = f"{job.declaration.modified}|{start}"
        if not isinstance(job, ImportJob):
            fine = {"fingerprint": fingerprint, "start_digest": "x" + start, "undated": True, "valid": True} | self.seen
            return {"outcome": "not-found", "status_code": 404} if name in self.gone else fine
        if name in self.gone:
            return {"valid": None, "download_failed": True}
        return {"fingerprint": fingerprint, "valid": end != "broken", "digest": f"{start}/{end}", "downloaded_bytes": 9}


def kinds(requests):
    return Counter(kind for _, _, kind in requests)


def longest_gap(requests, kind=None):
    times = defaultdict(list)
    for time, name, _ in (one for one in requests if kind in (None, one[2])):
        times[name].append(time)
    return max(later - earlier for some in times.values() for earlier, later in pairwise(some))


def test_the_exports_of_a_dataset_take_turns_and_one_download_is_each_ones_probe_and_parse():
    portal = Portal(datasets=3)
    assert kinds(portal.first) == {"probe": 42, "download": 42}
    settling, requests = portal.run(7), portal.run(14)
    assert (kinds(settling), kinds(requests)) == ({"download": 42}, {"download": 84})
    assert longest_gap(portal.first + settling + requests) < 7.05
    assert longest_gap([(time, name[0], kind) for time, name, kind in requests]) < 1.5


@settings(max_examples=12)
@given(st.integers(1, 9), st.sampled_from([0, 0.5, 1, 3]))
def test_however_many_they_are_each_is_parsed_within_seven_intervals_and_the_requests_are_few(count, cooldown):
    portal = Portal(formats=count, deep_cooldown_s=cooldown * INTERVAL_S)
    settling, requests = portal.run(7), portal.run(14)
    assert longest_gap(portal.first + settling + requests, "download") < 7.05
    assert 12 <= len(requests) <= 16 * max(count / 7, 1)
    assert kinds(requests)["download"] <= 4 * count


@pytest.mark.parametrize(
    "why", [{"deep": False}, {"deep_cooldown_s": 99 * INTERVAL_S}, {"deep_budget_bytes": 1}, {"importers": 0}]
)
def test_a_turn_is_an_ordinary_probe_when_no_download_can_be_made(why):
    importers = why.pop("importers", 4)
    portal = Portal(**why)
    portal.desk.importers = importers
    settling, requests = portal.run(7), portal.run(14)
    assert (kinds(requests), longest_gap(portal.first + settling + requests) < 7.05) == ({"probe": 28}, True)


def test_a_turn_waits_for_its_download_for_half_an_interval_at_most():
    portal, stuck = Portal(), []
    while not stuck:
        stuck = portal.desk.jobs(after_s=STEP_S)
    later = [job for _ in range(400) for job in portal.desk.jobs(stuck, after_s=5)]
    assert (list(map(type, stuck)), len(later) > 0, ImportJob in map(type, later)) == ([ImportJob], True, False)
    assert stuck[0].distribution not in {job.distribution for job in later}


def test_downloads_do_not_stand_in_for_probes_for_ever():
    assert {name for _, name, kind in Portal(formats=7).run(36) if kind == "probe"} == {f"0-{n}" for n in range(7)}


@pytest.mark.parametrize(
    "such",
    [
        {"declared": {"format": WMS}},
        {"declared": {"via": "dcat:endpointURL"}},
        {"declared": {"landing": True}},
        {"declared": {"datasets": ()}},
        {"seen": {"undated": False}},
        {"seen": {"etag": "a"}},
    ],
)
def test_services_pages_and_ordinary_files_keep_their_interval(such):
    assert longest_gap(Portal(formats=3, **such).run(4)) < 1.05


def test_a_failed_download_is_followed_by_a_probe_and_then_by_the_datasets_other_exports():
    portal = Portal(datasets=2)
    portal.gone = {f"0-{number}" for number in range(14)}
    requests = [one for one in portal.until(portal.gone.__contains__) if one[1] in portal.gone]
    assert [kind for _, _, kind in requests] == ["download"] + ["probe"] * 14
    assert {name for name in portal.links if portal.record(name).failures} == portal.gone


def test_one_export_that_is_gone_has_the_others_probed_once():
    portal = Portal()
    portal.gone = {"0-3"}
    assert kinds(portal.until(portal.gone.__contains__)) == {"download": 1, "probe": 14}
    assert {name for _, name, kind in portal.run(5) if kind == "probe"} == portal.gone


@pytest.mark.parametrize("part", ["starts", "ends"])
def test_when_one_changes_the_others_follow_at_once_and_set_nothing_off(part):
    portal = Portal()
    for version in ("second", "third"):
        setattr(portal, part, dict.fromkeys(portal.links, version))
        assert kinds(portal.until(bool)) == {"download": 14}
        assert portal.run(0.9) == []
    assert all(portal.record(name).contents.digest.strip("/") == "third" for name in portal.links)


def test_without_deep_parses_a_change_has_the_others_probed():
    portal = Portal(deep=False)
    portal.starts = dict.fromkeys(portal.links, "second")
    assert (kinds(portal.until(bool)), portal.run(0.9)) == ({"probe": 14}, [])


@pytest.mark.parametrize(("part", "changing"), [("ends", 2), ("starts", 2), ("starts", 14)])
def test_exports_that_hold_the_time_do_not_keep_calling_the_others(part, changing):
    portal = Portal()
    setattr(portal, part, {f"0-{number}": "the time" for number in range(changing)})
    for link in portal.links.values():
        portal.desk.log(withdrawn(link))
        portal.desk.log(registered(link))
    portal.run(10)
    assert kinds(portal.run(14)) == {"download": 28}


def test_an_export_that_differs_at_each_request_keeps_its_verdict():
    portal = Portal(formats=1)
    portal.starts["0-0"] = "the time"
    portal.run(3)
    assert kinds(portal.run(10)) == {"download": 10}


def test_a_broken_end_is_found_within_seven_intervals_and_its_mend_after_a_cooldown():
    portal = Portal(formats=1)
    portal.ends["0-0"] = "broken"
    portal.run(6.1)
    assert portal.record("0-0").usability.cause == "invalid"
    assert kinds(portal.run(5)) == {"download": 5}
    portal.ends.clear()
    portal.run(1.05)
    assert portal.record("0-0").usability.state == "usable"


@pytest.mark.parametrize("date", ["modified", "dataset_modified"])
@pytest.mark.parametrize(("deep", "wanted"), [(True, "download"), (False, "probe")])
def test_a_new_date_in_the_catalogue_costs_one_request_at_once_whatever_the_cooldown(date, deep, wanted):
    portal = Portal(formats=7, deep=deep, deep_cooldown_s=99 * INTERVAL_S)
    for link in portal.links.values():
        portal.desk.log(registered(replace(link, **{date: START + timedelta(days=1)})))
    assert (kinds(portal.run(0.01)), portal.run(0.9)) == ({wanted: 7}, [])
    assert {portal.record(name).verdict.depth for name in portal.links} == {"deep" if deep else "shallow"}


def test_a_datasets_first_date_is_a_change_too():
    portal = Portal(formats=1)
    for date in (None, START):
        portal.desk.log(registered(replace(portal.links["0-0"], dataset_modified=date)))
        assert kinds(portal.run(0.01)) == {"download": 1}


def test_a_new_date_during_a_download_has_it_made_again():
    portal = Portal(formats=1)
    link = portal.links["0-0"]
    portal.desk.log(registered(replace(link, dataset_modified=START + timedelta(days=1))))
    (running,) = portal.desk.jobs()
    portal.desk.log(registered(replace(link, dataset_modified=START + timedelta(days=2))))
    portal.desk.answer(running, fingerprint=portal.record("0-0").fingerprint)
    assert kinds(portal.run(0.01)) == {"download": 1}


@pytest.mark.parametrize("undated", [False, True])
def test_links_that_are_signed_anew_at_each_reading_are_probed_once_and_keep_all_else(undated):
    def plans():
        return [portal.desk.projection.plans.get(link.id) for link in portal.links.values()]

    portal = Portal(datasets=20, formats=10, seen={"undated": undated})
    turns = [plan.turn for plan in plans()]
    for reading in range(3):
        portal.gone = {"0-0"} if reading else set()
        for name, old in portal.links.items():
            portal.links[name] = replace(old, url=f"http://portal/{name}?signed={reading}", succeeds=old.id)
            portal.desk.log(registered(portal.links[name]))
            portal.desk.log(withdrawn(old))
        assert kinds(portal.run(0.01)) == {"probe": 200}
    assert {(plan.record.usability.state, plan.record.verdict.depth) for plan in plans()} == {("usable", "deep")}
    assert ([plan.turn for plan in plans()], portal.record("0-0").failures) == (turns, 2)
    host = portal.desk.projection.hosts["portal"]
    assert (host.distributions, host.never_probed) == (200, 0)


def rules(**sets):
    return Policy([Rule(urls=(UrlGlob("*/0-0"),), sets=sets)])


def test_a_rule_sets_the_interval_and_forbids_deep_parses_until_it_is_lifted():
    portal = Portal(formats=2, seen={"undated": False}, policy=rules(interval_s=INTERVAL_S / 4, deep=False))
    assert [name for _, name, kind in portal.first if kind == "download"] == ["0-1"]
    assert Counter(name for _, name, _ in portal.run(4)) == {"0-0": 16, "0-1": 4}
    list(portal.desk.agenda.follow_policy(rules(interval_s=50 * INTERVAL_S), None, lambda: portal.desk.now))
    assert [kind for _, name, kind in portal.run(2) if name == "0-0"] == ["download"]
