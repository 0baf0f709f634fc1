"""What is due when, and how much may go to one host."""

from collections import Counter
from datetime import timedelta
from itertools import cycle, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disthealth.documents import Notice
from disthealth_core.caches import CacheFile
from disthealth_core.http.policy import Terms
from disthealth_core.messages.jobs import LOST_S, Heartbeat, ImportJob, Known, ProbeJob
from disthealth_scheduler.agenda import was_probed_on_other_terms
from disthealth_scheduler.cache import Cache, Checkpoint
from disthealth_scheduler.clock import Clock
from disthealth_scheduler.known import known_of
from disthealth_scheduler.probes import Demand
from disthealth_scheduler.projection import Projection
from disthealth_scheduler.settings import Schedule
from tests.support.events import DAY_S, START, declaration, imported, not_checked, probed, registered, withdrawn
from tests.support.scheduling import ZERO, Desk, host

DUMP, HOUR_S = declaration(), 3600
FINE = probed(DUMP, valid=True, at_s=0, etag="a", start_digest="x")
HEAD = probed(DUMP, at_s=0, etag="a")


def plan_after(*events, declared=DUMP, **schedule):
    projection = Projection(Cache(), Schedule(**schedule))
    for event in (registered(declared), *events):
        projection.apply(event, event.time.timestamp())
    return projection.plans.get(declared.id)


def name(job):
    return job.declaration.url.rpartition("/")[2]


@pytest.mark.parametrize(("failures", "hours"), [(1, 1), (2, 2), (3, 4), (5, 16), (6, 24), (40, 24)])
def test_a_failing_distribution_is_probed_sooner_and_then_less_often(failures, hours):
    plan = plan_after(*(probed(DUMP, "not-found", at_s=n - failures + 1) for n in range(failures)))
    assert plan.probe_due == pytest.approx(ZERO + hours * HOUR_S, abs=0.01)


@pytest.mark.parametrize(
    ("outcome", "retry_after_s", "interval_s", "wait_s"),
    [
        ("rate-limited", None, DAY_S, 60),
        ("rate-limited", None, 1, 1),
        ("rate-limited", 600, DAY_S, 600),
        ("rate-limited", 10**8, DAY_S, DAY_S),
        ("server-error", 30, 1, 30),
        ("server-error", 30, DAY_S, HOUR_S),
        ("server-error", 5 * HOUR_S, DAY_S, 5 * HOUR_S),
    ],
)
def test_retry_after_only_ever_slows_us_down(outcome, retry_after_s, interval_s, wait_s):
    plan = plan_after(probed(DUMP, outcome, at_s=0, retry_after_s=retry_after_s), interval_s=interval_s)
    assert plan.probe_due == ZERO + wait_s


@pytest.mark.parametrize(
    ("times", "retry_after_s", "wait_s"), [(1, None, 5), (3, None, 20), (1, 90, 90), (50, 1, DAY_S)]
)
def test_a_202_is_asked_again_soon_and_then_less_often(times, retry_after_s, wait_s):
    not_yet = not_checked(DUMP, "not-ready", at_s=0, retry_after_s=retry_after_s)
    assert plan_after(*[not_yet] * times).probe_due == ZERO + wait_s


def test_new_and_redeclared_distributions_are_due_at_once_but_a_second_source_is_no_reason():
    assert plan_after().probe_due == 0
    assert plan_after(FINE, registered(declaration(modified=START))).probe_due == 0
    assert plan_after(FINE, registered(declaration(source="/second.ttl", iris=("urn:it",)))).probe_due > ZERO


def test_a_catalogue_added_at_once_spreads_over_the_interval_and_then_keeps_its_times():
    hours, projection = Counter(), Projection(Cache(), Schedule())
    for number in range(960):
        declared = declaration(f"http://host/{number}")
        projection.apply(registered(declared), ZERO)
        first = projection.apply(probed(declared), ZERO)[0].after.probe_due
        assert projection.apply(probed(declared), first + 3)[0].after.probe_due - first == pytest.approx(DAY_S)
        hours[(first - ZERO) // HOUR_S] += 1
    assert len(hours) == 24
    assert max(hours.values()) < 70


@pytest.mark.parametrize(
    ("events", "head_will_do"),
    [
        ([FINE], True),
        ([FINE, *[HEAD] * 5], True),
        ([FINE, *[HEAD] * 6], False),
        ([FINE, *[HEAD] * 6, FINE], True),
        ([FINE, probed(DUMP, "server-error")], False),
        ([FINE, imported(DUMP, valid=None, download_failed=True), FINE], False),
        ([FINE, imported(DUMP, valid=None)], True),
        ([probed(DUMP, start_digest="x")], False),
        ([probed(DUMP, start_digest="x", syntax=None)], True),
        # As release 1.0.0 left a table, which now has a reader.
        ([probed(DUMP, syntax=None)], False),
    ],
)
def test_the_start_is_read_at_every_seventh_probe_and_whenever_there_is_doubt(events, head_will_do):
    assert known_of(plan_after(*events)).judged == head_will_do


@pytest.mark.parametrize(
    ("events", "due"),
    [
        ([], None),
        ([FINE], 0),
        ([probed(DUMP, syntax="text/csv")], 0),
        ([probed(DUMP, syntax="image/tiff", shallow_only=True)], None),
        ([FINE, not_checked(DUMP, "skipped")], None),
        ([FINE, imported(DUMP, at_s=0, fingerprint="old")], 0),
        ([FINE, imported(DUMP, at_s=0, fingerprint="differs each time", job="ours")], ZERO + DAY_S),
        ([FINE, imported(DUMP, at_s=0, valid=None, retry_after_s=30)], ZERO + 30),
        ([probed(DUMP, fingerprint=None)], None),
        ([FINE, probed(DUMP, "not-found")], None),
        ([FINE, imported(DUMP, at_s=0), FINE], ZERO + 30 * DAY_S),
        ([FINE, imported(DUMP, at_s=0, valid=None)], ZERO + DAY_S),
        ([FINE, imported(DUMP, at_s=0), probed(DUMP, fingerprint="v2", etag="b")], ZERO + DAY_S),
        ([FINE, imported(DUMP, at_s=0), probed(DUMP, etag="b"), probed(DUMP, etag="b")], ZERO + DAY_S),
        ([FINE, imported(DUMP, at_s=0), probed(DUMP, etag="a", start_digest="y", valid=True)], ZERO + DAY_S),
        ([FINE, probed(DUMP, etag="b"), imported(DUMP, at_s=0)], ZERO + 30 * DAY_S),
    ],
)
def test_a_deep_parse_is_due_by_fingerprint_etag_start_and_age(events, due):
    assert plan_after(*events).import_due == due
    assert plan_after(*events, deep=False).import_due is None


def test_each_new_version_of_an_invalid_file_is_parsed_at_once_and_only_once():
    def reply(job):
        if isinstance(job, ProbeJob):
            return {"fingerprint": version, "start_digest": "x" + version, "valid": True}
        return {"fingerprint": version, "valid": {"v4": None, "v5": True}.get(version, False)}

    desk, downloads = Desk({"host": 1}, interval_s=1), []
    for version in ("v1", "v2", "v3", "v4", "v5", "v6"):
        downloads += [version for job in desk.run(5, reply) if isinstance(job, ImportJob)]
    assert downloads == ["v1", "v2", "v3", "v4", "v5"]


@pytest.mark.parametrize("undated", [False, True])
@pytest.mark.parametrize("start_changes", [False, True])
@pytest.mark.parametrize("valid", [False, None])
def test_an_invalid_file_that_differs_at_each_request_is_not_downloaded_in_a_loop(undated, start_changes, valid):
    def reply(job):
        if isinstance(job, ProbeJob):
            return {"fingerprint": job.id, "start_digest": job.id * start_changes + "x", "undated": undated}
        return {"fingerprint": job.id, "valid": valid}

    desk = Desk({"host": 1}, interval_s=1)
    desk.run(3, lambda job: {"valid": isinstance(job, ProbeJob)})
    assert sum(isinstance(job, ImportJob) for job in desk.run(30, reply)) == 1


def test_what_waits_behind_a_hosts_pauses_lapses_without_a_request_and_keeps_its_place():
    def busy(job):
        return {"outcome": "rate-limited", "retry_after_s": 10, "status_code": 429} if host(job) == "busy" else {}

    def states():
        plans = (plan for page in desk.projection.plans.pages(100) for plan in page)
        return Counter((plan.host, plan.record.usability is not None) for plan in plans)

    desk = Desk({"busy": 30, "calm": 2}, per_host=1, deep=False, interval_s=10, grace_s=25)
    desk.run(10)
    asked = desk.run(25, busy)
    assert states() == {("busy", True): 30, ("calm", True): 2}
    asked += desk.run(35, busy)
    assert states() == {("busy", False): 30, ("calm", True): 2}
    for distribution in {event.subject for event in desk.passed_over}:
        times = [event.time.timestamp() for event in desk.passed_over if event.subject == distribution]
        assert min(later - earlier for earlier, later in pairwise(times)) >= 10
    tried = [job.distribution for job in asked if host(job) == "busy"]
    after = [job.distribution for job in desk.run(20) if host(job) == "busy"]
    assert (len(tried), len(set(tried)), len(set(after[:30]))) == (6, 6, 30)
    assert set(after[:24]).isdisjoint(tried)
    assert states() == {("busy", True): 30, ("calm", True): 2}


def test_a_short_pause_leaves_no_trace_on_those_that_waited():
    desk = Desk({"host": 30}, per_host=1, deep=False)
    desk.run(10)
    pauses = cycle([{"outcome": "rate-limited", "retry_after_s": HOUR_S / 4}, {}, {}, {}])
    desk.run(2 * DAY_S, lambda _: next(pauses), step_s=120)
    assert desk.passed_over == []


def test_a_large_host_gets_four_at_once_and_keeps_no_other_waiting():
    assert Counter(map(host, Desk({"large": 500, "small": 2}).jobs())) == {"large": 4, "small": 2}


@pytest.mark.parametrize(
    ("size", "seen", "lengths"),
    [
        (100, {"took_ms": 10}, [16, 16]),
        (100, {"took_ms": 200}, [2, 2]),
        (100, {"took_ms": 600}, [1, 1]),
        (100, {"took_ms": 10, "pace_s": 0.01}, [1]),
        (4, {"took_ms": 10}, [1, 1]),
    ],
)
def test_a_quick_host_with_a_long_queue_gets_a_series_of_jobs_for_each_slot(size, seen, lengths):
    desk = Desk({"host": size}, per_host=2, deep=False)
    for job in desk.jobs():
        desk.answer(job, **seen)
    marks = "".join("+" if job.follows else " +" for job in desk.jobs())
    assert list(map(len, marks.split())) == lengths


def test_a_series_holds_its_slot_to_its_end_and_what_is_dropped_of_it_goes_next():
    desk = Desk({"host": 100}, per_host=1, deep=False)
    desk.answer(*desk.jobs(), took_ms=10)
    first, second, *rest = desk.jobs()
    desk.answer(first, took_ms=10)
    desk.agenda.hear(Heartbeat(service="probe", instance="probe", dropped=tuple(job.id for job in rest)), desk.now)
    assert desk.jobs([second]) == []
    desk.answer(second, took_ms=10)
    assert [job.distribution for job in desk.jobs()][: len(rest)] == [job.distribution for job in rest]


def test_probes_trickle_while_a_large_catalogue_is_listed_and_a_recheck_goes_first():
    desk = Desk({f"host{n}": 220 for n in range(60)}, deep=False)
    for _ in range(3):
        for job in desk.jobs():
            desk.answer(job, took_ms=10)
    asked = declaration("http://host7/199").id
    desk.agenda.demand(asked, Demand.PROBE)
    trickle = desk.jobs(after_s=0.21)
    assert (len(trickle), trickle[0].distribution) == (5, asked)
    assert sum(not job.follows for job in desk.jobs(trickle, after_s=0.2)) == 64 - 5


def test_no_more_goes_out_than_the_workers_can_take():
    assert len(Desk({f"host{n}": 4 for n in range(9)}).jobs(capacity=5)) == 5


def test_more_than_a_page_of_the_cache_is_probed_once_each():
    desk, done = Desk({"a": 2700, "b": 2700}, per_host=3000, deep=False), []
    while jobs := desk.jobs(done, capacity=10_000):
        done += jobs
    assert len(done) == len({job.distribution for job in done}) == 5400


def test_a_job_is_handed_out_again_only_when_no_worker_names_it():
    desk = Desk({"host": 2})
    alive, lost = desk.jobs()
    assert desk.jobs([alive], after_s=LOST_S - 1) == []
    assert [job.distribution for job in desk.jobs([alive], after_s=2)] == [lost.distribution]


def test_a_new_scheduler_counts_the_jobs_of_the_old_one():
    inherited = [job for job in Desk({"other": 4, "host": 3}, now=ZERO - 1).jobs() if host(job) == "host"]
    (fresh,) = Desk({"host": 9}).jobs(inherited)
    assert fresh.distribution not in {job.distribution for job in inherited}


@pytest.mark.parametrize("outcome", ["rate-limited", "server-error"])
def test_retry_after_pauses_its_host_alone(outcome):
    desk = Desk({"busy": 3, "calm": 3}, per_host=1, deep=False)
    busy, calm = sorted(desk.jobs(), key=host)
    desk.answer(busy, outcome, retry_after_s=5)
    desk.answer(calm)
    assert list(map(host, running := desk.jobs())) == ["calm"]
    assert list(map(host, desk.jobs(running, after_s=5))) == ["busy"]


def test_a_host_with_a_pace_gets_one_job_for_each():
    desk = Desk({"slow": 20, "other": 20}, deep=False)
    done = desk.run(9, lambda job: {"pace_s": 2.0} if host(job) == "slow" else {})
    # The first four went out before the pace was known.
    assert Counter(map(host, done)) == {"slow": 4 + 5, "other": 20}


def test_hosts_that_redirect_to_one_server_share_its_limit_and_its_pause():
    desk = Desk({f"alias{n}": 4 for n in range(5)}, deep=False, interval_s=100)
    desk.run(1, lambda _: {"final_url": "http://real/file"})
    first, *others = desk.jobs(after_s=200)
    assert len(others) == 3
    desk.answer(first, "rate-limited", status_code=429, retry_after_s=5, final_url="http://real/file")
    assert desk.jobs(others) == []
    assert len(desk.jobs(others, after_s=5)) == 1


def test_a_host_gets_one_download_and_a_finished_one_waits_for_its_cooldown():
    desk = Desk({"host": 2})
    for job in desk.jobs():
        desk.answer(job)
    (first,) = desk.jobs()
    desk.answer(first, valid=None)
    (second,) = desk.jobs()
    desk.answer(second)
    assert (type(first), first.distribution != second.distribution, desk.jobs()) == (ImportJob, True, [])


@pytest.mark.parametrize(("per_host", "pace_s"), [(4, None), (1, None), (4, 1.0)])
def test_a_host_that_always_has_probes_due_gets_downloads_too_and_neither_starves(per_host, pace_s):
    desk = Desk({"host": 200}, per_host=per_host)
    done = desk.run(10, lambda job: {"size": 9, "pace_s": pace_s} if isinstance(job, ProbeJob) else {})
    assert set(map(type, done[-8:])) == {ProbeJob, ImportJob}
    assert desk.agenda.backlog()["probe"] > 0


def test_a_download_that_cannot_start_gives_its_slot_back_to_the_probes():
    desk = Desk({"host": 3}, per_host=1)
    (first,) = desk.jobs()
    desk.answer(first, size=9)
    (second,) = desk.jobs()
    desk.log(withdrawn(first.declaration))
    desk.answer(second, "not-found", status_code=404)
    assert list(map(type, desk.run(1))) == [ProbeJob, ImportJob]


def test_a_429_on_a_download_pauses_its_host_and_then_the_download_is_tried_again():
    desk = Desk({"host": 1})
    desk.answer(*desk.jobs(), size=100)
    desk.answer(*desk.jobs(), valid=None, retry_after_s=30)
    desk.log(registered(declaration("http://host/new")))
    assert desk.jobs(after_s=29) == []
    assert list(map(type, desk.jobs(after_s=1))) == [ProbeJob, ImportJob]


SIZES = [900, None, 40, 70, 30, 50, 20]


def sized(job):
    size = SIZES[int(name(job))]
    return {"size": size} if isinstance(job, ProbeJob) else {"downloaded_bytes": size or 1}


def downloads(jobs):
    return [SIZES[int(name(job))] for job in jobs if isinstance(job, ImportJob)]


def test_downloads_go_smallest_first_until_one_overdraws_the_days_budget(tmp_path):
    def restarted(after_s):
        desk.projection.commit(desk.now)
        desk.projection.plans.close()
        return Desk({}, Cache(tmp_path / "cache"), desk.now + after_s, **schedule)

    schedule = {"deep_budget_bytes": 100, "per_host": 1, "interval_s": 10 * DAY_S}
    desk = Desk({"host": len(SIZES)}, Cache(tmp_path / "cache"), **schedule)
    assert downloads(desk.run(20, sized)) == [20, 30, 40, 50]
    assert (desk.agenda.backlog()["importer"], desk.agenda.trouble(desk.now)) == (0, None)
    desk = restarted(HOUR_S)
    assert downloads(desk.run(20, sized)) == []
    desk.now += DAY_S
    assert downloads(desk.run(20, sized)) == [70, 900]
    desk = restarted(DAY_S)
    assert downloads(desk.run(20, sized)) == [None]
    desk.projection.plans.close()


def test_a_recheck_goes_first_and_starts_from_nothing_whatever_the_cooldown_and_budget():
    desk = Desk({"host": 3}, deep_budget_bytes=1)
    *_, download = desk.run(
        2, lambda job: {"valid": True} | ({"downloaded_bytes": 9} if type(job) is ImportJob else {})
    )
    desk.agenda.demand(download.distribution, Demand.FROM_NOTHING)
    probe, again = desk.run(2)
    assert (probe.known, type(again), again.distribution) == (
        Known(has_answered=True),
        ImportJob,
        download.distribution,
    )


def test_three_rechecks_make_one_probe_and_one_during_a_probe_makes_one_more():
    desk = Desk({"host": 1}, deep=False)
    (first,) = desk.run(1)
    for _ in range(3):
        desk.agenda.demand(first.distribution, Demand.FROM_NOTHING)
    (running,) = desk.jobs()
    for _ in range(3):
        desk.agenda.demand(first.distribution, Demand.FROM_NOTHING)
    assert desk.jobs([running]) == []
    desk.answer(running)
    assert len(desk.run(1)) == 1


def test_a_recheck_whose_job_was_lost_is_not_forgotten():
    desk = Desk({"host": 1}, deep=False)
    (first,) = desk.run(1)
    desk.agenda.demand(first.distribution, Demand.FROM_NOTHING)
    desk.jobs()
    assert [job.known for job in desk.jobs(after_s=LOST_S + 1)] == [Known(has_answered=True)]


def test_a_file_that_is_replaced_during_its_download_is_parsed_again():
    desk = Desk({"host": 1})
    desk.answer(*desk.jobs(), valid=True, start_digest="old")
    (download,) = desk.jobs()
    desk.log(probed(download.declaration, valid=True, start_digest="new"))
    desk.answer(download)
    assert list(map(type, desk.run(2))) == [ImportJob]


def test_what_is_withdrawn_while_it_waits_is_not_probed():
    desk = Desk({"host": 2}, per_host=1, deep=False)
    (job,) = desk.jobs()
    for number in range(2):
        desk.log(withdrawn(declaration(f"http://host/{number}")))
    desk.answer(job)
    assert desk.jobs() == []
    desk.projection.commit(desk.now)
    assert desk.projection.hosts == {}


def test_work_that_is_due_and_not_done_is_trouble_until_it_is_done():
    desk = Desk({"host": 1}, deep=False)
    troubles = [desk.jobs(capacity=0, after_s=6) or desk.agenda.trouble(desk.now) for _ in range(3)]
    assert troubles == [None, None, "Work is due, and no probe service is running."]
    for _ in range(2):
        desk.jobs(after_s=10)
        assert desk.agenda.trouble(desk.now) is None
    (job,) = desk.jobs(after_s=10)
    assert desk.agenda.trouble(desk.now) == "Work is due, and the probe service has reported none of it for 19 s."
    desk.answer(job)
    assert desk.agenda.trouble(desk.now) is None


def test_the_next_check_is_when_it_is_due_or_its_host_allows():
    desk = Desk({"host": 2}, per_host=1)
    (job,) = desk.jobs()
    desk.answer(job, "rate-limited", retry_after_s=50)
    waiting = declaration("http://host/1").id
    assert [desk.agenda.next_probe(one, desk.now) for one in (waiting, "unknown")] == [desk.now + 50, None]


def test_another_interval_replans_what_the_cache_holds(tmp_path):
    desk = Desk({"host": 5}, Cache(tmp_path / "cache"), deep=False)
    desk.run(1)
    desk.projection.commit(desk.now)
    desk.projection.plans.close()
    desk = Desk({}, Cache(tmp_path / "cache"), desk.now + 20, deep=False, interval_s=10)
    assert len(desk.run(0.5)) == 5
    desk.projection.plans.close()


def test_a_damaged_cache_starts_empty_and_two_schedulers_share_no_file(tmp_path):
    (tmp_path / "cache.sqlite").write_bytes(b"not a database" * 100)
    caches = [CacheFile(tmp_path, "cache", Cache) for _ in range(2)]
    assert [cache.database.load() for cache in caches] == [(Checkpoint(), {})] * 2
    assert sorted(path.name for path in tmp_path.glob("*.sqlite")) == ["cache-2.sqlite", "cache.sqlite"]
    for cache in caches:
        cache.close()


@pytest.mark.parametrize(("stopped_s", "passed_s"), [(600, 600), (-8 * DAY_S, 0)])
def test_the_clock_goes_on_after_a_restart_and_never_back(stopped_s, passed_s):
    checkpoint = Checkpoint()
    Clock(checkpoint).note_in(checkpoint)
    checkpoint.wall_clock -= stopped_s
    clock = Clock(checkpoint)
    assert clock.now() - checkpoint.clock == pytest.approx(passed_s, abs=30)
    assert clock.at(clock.wall(clock.now()) + timedelta(days=8)) <= clock.now()


@pytest.mark.parametrize(
    ("event", "terms", "differs"),
    [
        (FINE, Terms(), False),
        (FINE, Terms(skip=True), True),
        (not_checked(DUMP, "skipped"), Terms(skip=True), False),
        (not_checked(DUMP, "skipped"), Terms(), True),
        (probed(DUMP, "not-found", excused=True), Terms(), True),
    ],
)
def test_a_policy_that_changed_while_we_were_stopped_shows_in_the_last_probe(event, terms, differs):
    assert was_probed_on_other_terms(plan_after(event), terms) == differs


def test_a_job_keeps_the_warnings_that_the_probe_answers_from():
    bad = Notice(code="bad-url", message="It has no scheme.")
    declared = declaration(warnings=(Notice(code="other", message="-"), bad))
    assert plan_after(declared=declared).record.declaration.warnings == (bad,)


_STEPS = st.sampled_from(["answer", "quick", "redirect", "fail", "silence", "lose", "recheck", "wait"])


@settings(max_examples=40)
@given(st.lists(st.tuples(_STEPS, st.integers(0, 99)), max_size=60))
def test_whatever_happens_no_host_gets_more_than_its_share_and_nothing_is_forgotten(steps):
    desk, running = Desk({"a": 7, "b": 3, "c": 1}, per_host=2, interval_s=5, deep_cooldown_s=3), []
    replies = {"redirect": {"final_url": "http://a/"}, "fail": {"outcome": "server-error", "status_code": 500}}
    replies |= {"silence": {"outcome": "network-error"}, "answer": {}, "quick": {"took_ms": 5}}
    for step, which in steps:
        running += desk.jobs(running)
        series = {id(one.series): one.series for one in desk.agenda.probes.running.jobs.values()}
        slots = [one.hosts[0] for one in series.values()] + [host(job) for job in running if type(job) is ImportJob]
        assert all(job.id in desk.agenda.probes.running.jobs for job in running if type(job) is ProbeJob)
        assert max(Counter(slots).values(), default=0) <= 2
        assert max(Counter((type(job), job.distribution) for job in running).values(), default=0) <= 1
        if step == "wait":
            desk.now += which / 20
        elif step == "recheck":
            desk.connectivity.ask(declaration(f"http://a/{which % 7}").id, Demand.FROM_NOTHING)
        elif running and (job := running.pop(which % len(running))) and step != "lose":
            desk.answer(job, **(replies[step] if isinstance(job, ProbeJob) else {}))
    desk.run(2 * LOST_S, step_s=1)
    assert len({job.distribution for job in desk.run(10, step_s=0.5) if isinstance(job, ProbeJob)}) == 11
