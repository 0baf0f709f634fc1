"""What is due when, and how much may go to one host."""

from collections import Counter
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disthealth_core.messages.jobs import LOST_S, Claim, Heartbeat, ImportJob, ProbeJob
from disthealth_core.urls import host_of
from disthealth_rollup.fold.ledger import Ledger
from disthealth_scheduler.agenda import Agenda
from disthealth_scheduler.timing import Policy, import_due, probe_due
from tests.support.events import DAY_S, START, declaration, imported, probed, registered, withdrawn

DUMP, ZERO, HOUR_S = declaration(), START.timestamp(), 3600
FINE = probed(DUMP, valid=True, at_s=0, etag="a")


def record_after(*events, declared=DUMP):
    ledger = Ledger()
    for position, event in enumerate((registered(declared), *events), 1):
        ledger.apply(position, event)
    return ledger.records[declared.id]


@pytest.mark.parametrize(("failures", "hours"), [(1, 1), (2, 2), (3, 4), (5, 16), (6, 24), (40, 24)])
def test_a_failing_distribution_is_probed_sooner_and_then_less_often(failures, hours):
    record = record_after(*(probed(DUMP, "not-found", at_s=n - failures + 1) for n in range(failures)))
    assert probe_due(record, Policy()) == pytest.approx(ZERO + hours * HOUR_S, abs=0.01)


@pytest.mark.parametrize(("retry_after_s", "wait_s"), [(None, 60), (600, 600), (10**8, DAY_S)])
def test_a_429_is_tried_again_when_the_host_says_so(retry_after_s, wait_s):
    record = record_after(probed(DUMP, "rate-limited", at_s=0, retry_after_s=retry_after_s))
    assert probe_due(record, Policy()) == ZERO + wait_s


def test_new_and_redeclared_distributions_are_due_at_once_but_a_new_title_is_no_reason():
    assert probe_due(record_after(), Policy()) == 0
    assert probe_due(record_after(FINE, registered(declaration(modified=START))), Policy()) == 0
    assert probe_due(record_after(FINE, registered(declaration(source="/second.ttl"))), Policy()) > ZERO


def test_a_catalogue_added_at_once_spreads_over_the_interval_and_then_keeps_its_times():
    hours = Counter()
    for number in range(960):
        declared = declaration(f"http://host/{number}")
        first = probe_due(record_after(probed(declared, at_s=0), declared=declared), Policy())
        second = probe_due(record_after(probed(declared, at_s=first - ZERO + 3), declared=declared), Policy())
        assert second - first == pytest.approx(DAY_S)
        hours[(first - ZERO) // HOUR_S] += 1
    assert len(hours) == 24
    assert max(hours.values()) < 70


@pytest.mark.parametrize(
    ("events", "due"),
    [
        ([], None),
        ([FINE], 0),
        ([FINE, imported(DUMP, at_s=0, fingerprint="old")], 0),
        ([FINE, imported(DUMP, at_s=0, fingerprint="differs each time", job="ours")], ZERO + DAY_S),
        ([FINE, imported(DUMP, at_s=0, valid=None, retry_after_s=30)], ZERO + 30),
        ([probed(DUMP, fingerprint=None)], None),
        ([FINE, probed(DUMP, "not-found")], None),
        ([FINE, imported(DUMP, at_s=0)], ZERO + 30 * DAY_S),
        ([FINE, imported(DUMP, at_s=0, valid=None)], ZERO + DAY_S),
        ([FINE, imported(DUMP, at_s=0), probed(DUMP, fingerprint="v2", etag="b")], ZERO + DAY_S),
        ([FINE, imported(DUMP, at_s=0), probed(DUMP, etag="b"), probed(DUMP, etag="b")], ZERO + DAY_S),
        ([FINE, probed(DUMP, etag="b"), imported(DUMP, at_s=0)], ZERO + 30 * DAY_S),
    ],
)
def test_a_deep_parse_is_due_by_fingerprint_etag_and_age(events, due):
    assert import_due(record_after(*events), Policy()) == due
    assert import_due(record_after(*events), Policy(deep=False)) is None


class Desk:
    """An agenda with a ledger behind it, and workers that are there."""

    def __init__(self, hosts, **policy):
        self.ledger, self.now, ids = Ledger(), ZERO, count()
        self.agenda = Agenda(self.ledger.records, Policy(**policy), lambda: str(next(ids)))
        for host, size in hosts.items():
            for number in range(size):
                self.log(registered(declaration(f"http://{host}/{number}")))

    def log(self, event):
        self.ledger.apply(self.ledger.position + 1, event)
        self.agenda.review(event.subject, self.now)

    def answer(self, job, outcome="ok", **seen):
        if isinstance(job, ProbeJob):
            self.log(probed(job.declaration, outcome, at_s=self.now - ZERO, **seen))
        self.agenda.answered(job.id, self.now)

    def jobs(self, running=(), capacity=64):
        for service, kind, slots in (("probe", ProbeJob, capacity), ("importer", ImportJob, 4)):
            own = (job for job in running if isinstance(job, kind))
            claims = tuple(Claim(job=job.id, distribution=job.distribution, host=host(job)) for job in own)
            self.agenda.hear(Heartbeat(service=service, instance=service, capacity=slots, claims=claims), self.now)
        return self.agenda.jobs(self.now)


def host(job):
    return host_of(job.declaration.url)


def test_a_large_host_gets_four_at_once_and_keeps_no_other_waiting():
    assert Counter(map(host, Desk({"large": 500, "small": 2}).jobs())) == {"large": 4, "small": 2}


def test_no_more_goes_out_than_the_workers_can_take():
    assert len(Desk({f"host{n}": 4 for n in range(9)}).jobs(capacity=5)) == 5


def test_a_job_is_handed_out_again_only_when_no_worker_names_it():
    desk = Desk({"host": 2})
    alive, lost = desk.jobs()
    desk.now += LOST_S - 1
    assert desk.jobs([alive]) == []
    desk.now += 2
    assert [job.distribution for job in desk.jobs([alive])] == [lost.distribution]


def test_a_new_scheduler_counts_the_jobs_of_the_old_one():
    inherited = [job for job in Desk({"other": 4, "host": 3}).jobs() if host(job) == "host"]
    fresh = Desk({"host": 9}).jobs(inherited)
    assert len(fresh) == 1
    assert fresh[0].distribution not in {job.distribution for job in inherited}


def test_a_429_pauses_its_host_alone():
    desk = Desk({"busy": 3, "calm": 3}, per_host=1, deep=False)
    busy, calm = sorted(desk.jobs(), key=host)
    desk.answer(busy, "rate-limited", retry_after_s=5)
    desk.answer(calm)
    assert list(map(host, running := desk.jobs())) == ["calm"]
    desk.now += 5
    assert list(map(host, desk.jobs(running))) == ["busy"]


def test_a_host_gets_one_download_and_a_finished_one_waits_for_its_cooldown():
    desk = Desk({"host": 2})
    for job in desk.jobs():
        desk.answer(job)
    (first,) = desk.jobs()
    desk.answer(first)
    (second,) = desk.jobs()
    desk.answer(second)
    assert (type(first), first.distribution != second.distribution, desk.jobs()) == (ImportJob, True, [])


def test_a_429_on_a_download_pauses_its_host_and_then_the_download_is_tried_again():
    desk = Desk({"host": 1})
    desk.answer(*desk.jobs())
    (download,) = desk.jobs()
    desk.agenda.answered(download.id, desk.now, retry_after_s=30)
    desk.agenda.imported(download.distribution)
    desk.log(imported(download.declaration, at_s=0, valid=None, retry_after_s=30))
    desk.log(registered(declaration("http://host/new")))
    desk.now += 29
    assert desk.jobs() == []
    desk.now += 1
    assert list(map(type, desk.jobs())) == [ProbeJob, ImportJob]


def test_a_recheck_goes_first_and_reads_the_bytes():
    desk = Desk({"host": 30}, per_host=1, deep=False)
    (job,) = desk.jobs()
    desk.answer(job, valid=True)
    desk.agenda.recheck(job.distribution, desk.now)
    assert [(again.distribution, again.known.judged) for again in desk.jobs()] == [(job.distribution, False)]


def test_a_recheck_of_what_is_waiting_anyway_probes_it_once():
    desk = Desk({"host": 3}, per_host=1, deep=False)
    probes = desk.jobs()
    desk.agenda.recheck(declaration("http://host/0").id, desk.now)
    desk.agenda.recheck(declaration("http://host/1").id, desk.now)
    desk.agenda.recheck(declaration("http://host/2").id, desk.now)
    for job in probes:
        desk.answer(job)
        probes += desk.jobs()
    assert sorted(Counter(job.distribution for job in probes).values()) == [1, 1, 2]


def test_what_is_withdrawn_while_it_waits_is_not_probed():
    desk = Desk({"host": 2}, per_host=1, deep=False)
    (job,) = desk.jobs()
    for number in range(2):
        desk.log(withdrawn(declaration(f"http://host/{number}")))
    desk.answer(job)
    assert desk.jobs() == []


@given(
    st.lists(st.tuples(st.sampled_from(["answer", "fail", "lose", "recheck", "wait"]), st.integers(0, 99)), max_size=60)
)
def test_whatever_happens_no_host_gets_more_than_its_share(steps):
    desk, running = Desk({"a": 7, "b": 3}, per_host=2, interval_s=5, deep_cooldown_s=3), []
    for step, which in steps:
        running += desk.jobs(running)
        assert max(Counter(map(host, running)).values(), default=0) <= 2
        assert max(Counter(host(job) for job in running if isinstance(job, ImportJob)).values(), default=0) <= 1
        if step == "wait":
            desk.now += which / 20
        elif step == "recheck":
            desk.agenda.recheck(declaration(f"http://a/{which % 7}").id, desk.now)
        elif running and (job := running.pop(which % len(running))) and step != "lose":
            desk.answer(job, "ok" if step == "answer" else "server-error")
