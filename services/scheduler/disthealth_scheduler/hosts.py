"""Is this host down, or are we? Nothing else in the monitor decides either.

A failure first has to pass `Connectivity`, which asks other hosts whether we are online. Once it is in the log, it
makes its host suspect. At a daily interval, most of a large host's distributions have not been probed since it died,
so a few are probed now and stand for the rest, as in an opinion poll. Only distributions that were reachable count: a
link that has long been dead, or that gives a 404, is neither for nor against its host.

This reads no clock. Each suspect has a generator that yields whenever it must wait, and `decide` moves them all on.
"""

import math
import random
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeVar

from disthealth_core.backoff import backoff_s
from disthealth_core.messages.events import Probed
from disthealth_core.messages.incidents import Timing
from disthealth_core.messages.jobs import HostDown, OpenIncident
from disthealth_scheduler.agenda import Agenda, Answer
from disthealth_scheduler.cache import HostState
from disthealth_scheduler.connectivity import Connectivity
from disthealth_scheduler.plan import HOST_FAILURES, UP, Plan
from disthealth_scheduler.probes import Demand

_LEAST_AFFECTED = 3
# Failed probes, after the one that raised the suspicion, without which no host is called down.
_CONFIRMATIONS = 3
# Probes that are asked for at once; the least when their answers differ; and the most for one suspicion.
_PROBES_AT_ONCE, _PROBES_FOR_A_MIXED_HOST, _MOST_PROBES = 4, 16, 64
# A check of a host that may be back, and how many healthy ones in a row show that it is.
_PROBES_IN_A_CHECK, _HEALTHY_CHECKS = 5, 3
# So many failures with no answer between are looked into at once, even on a host that often fails now and then.
_ALARMING_FALLS = 8
# Standard deviations. With 3, about ten failures in a row condemn a large host, and chance seldom does.
_Z = 3.0
_STEP_EVERY_S, _RECOUNTED_AT_ONCE, _MOST_DRAWS = 0.1, 500, 100
_NOTHING_LEFT = "Its distributions are withdrawn, excused by the policy, or now fail in another way."

T = TypeVar("T")
Waiting = Generator[None, None, T]
Finding = Literal["down", "not-down", "out-of-date"]


@dataclass(eq=False)
class Sample:
    """What the probes of one host have shown since some moment. It holds no id but those that were asked for."""

    since: float = 0.0
    # Distributions that have gone down, and those that have answered and are still up.
    fell: int = 0
    held: int = 0
    # Failed probes, also of those that were down already; the distributions that gave them; and those that came back.
    failures: int = 0
    failing: int = 0
    recovered: int = 0
    longest_fall: int = 0
    has_answered: bool = False
    # Whether the host answered for each distribution that was asked for. None while no probe has told.
    answers: dict[str, bool | None] = field(default_factory=dict)

    def has_heard(self, plan: Plan) -> bool:
        return plan.really_probed_at >= self.since and plan.record.deferred is None


def finding(host: HostState, sample: Sample) -> Finding | None:
    """None while more probes are needed."""
    unheard, polled = max(host.up - sample.held, 0), sample.fell + sample.held
    if host.counted < _LEAST_AFFECTED:
        return "not-down"
    if sample.recovered >= _CONFIRMATIONS and not sample.failures:
        return "out-of-date"
    is_confirmed = host.down >= _LEAST_AFFECTED and sample.failures >= _CONFIRMATIONS
    unheard_down = max(_least_share(sample.fell, polled) * (polled + unheard) - sample.fell, 0) if unheard else 0
    if is_confirmed and host.down + unheard_down > host.counted / 2:
        return "down"
    # A lone failure is soon dismissed. After a second one, chance could hide a majority in so few probes.
    is_enough = not unheard or polled >= (_PROBES_FOR_A_MIXED_HOST if sample.fell else _PROBES_AT_ONCE)
    most = _affected(host, sample) if is_enough else host.down + unheard
    return "not-down" if most <= host.counted / 2 or most < _LEAST_AFFECTED else None


def _is_known_down(host: HostState) -> bool:
    return host.down >= _LEAST_AFFECTED and host.down > host.counted / 2


def _affected(host: HostState, sample: Sample) -> int:
    """Those that are down, and the same share of those not probed yet as of those that were."""
    polled = sample.fell + sample.held
    return host.down + round(max(host.up - sample.held, 0) * (sample.fell / polled if polled else 1))


def _is_healthy(host: HostState, sample: Sample) -> bool:
    """Four in five of the distributions asked for answered, and probes made meanwhile say nothing else."""
    answers = [answer for answer in sample.answers.values() if answer is not None]
    if not answers or sample.failing > host.counted / 2 or sample.longest_fall >= _LEAST_AFFECTED:
        return False
    # Where every distribution was asked, there is no chance to allow for.
    return sum(answers) >= (0.5 if len(answers) >= host.counted else 0.8) * len(answers)


def _least_share(failed: int, polled: int) -> float:
    """The lower end of Wilson's score interval."""
    if not polled:
        return 0.0
    spread = _Z * math.sqrt(failed * (polled - failed) / polled + _Z**2 / 4)
    return (failed + _Z**2 / 2 - spread) / (polled + _Z**2)


class HostWatch:
    """For one term of the active scheduler."""

    def __init__(self, agenda: Agenda, offline_since: float | None, chance: random.Random, now: float) -> None:
        self.agenda, self.chance, self.now = agenda, chance, now
        self.connectivity = Connectivity(agenda, offline_since, chance)
        self.timing = Timing(agenda.projection.schedule.interval_s, agenda.projection.schedule.grace_s)
        self.down: dict[str, HostDown] = {}
        # Hosts that are down no longer, until their incidents are closed; with the reason, unless it is that they work.
        self.well: dict[str, str | None] = {}
        known_down = (name for name, host in agenda.projection.hosts.items() if _is_known_down(host))
        self._suspects = {name: _Suspect(self, name) for name in known_down}

    @property
    def is_inquiring(self) -> bool:
        return any(suspect.is_in_question for suspect in self._suspects.values())

    def logged(self, event: Probed, answer: Answer) -> None:
        self.connectivity.logged(event, answer.handed_at)
        name = answer.before.host
        if name not in self._suspects and answer.before.down_since == UP and answer.after.down_since:
            self._suspects[name] = _Suspect(self, name)
        if suspect := self._suspects.get(name):
            suspect.hear(event, answer)

    def decide(self, now: float) -> list[Probed]:
        """Go on with every inquiry, and give the failures that count."""
        if now >= self.now + _STEP_EVERY_S:
            self.now = now
            self._suspects = {name: one for name, one in self._suspects.items() if next(one.steps, True) is None}
        return self.connectivity.decide(now)

    def compare(self, incidents: Mapping[str, OpenIncident]) -> list[HostDown]:
        """Gives the hosts that are down and have no incident, or one with another count.

        The incidents are the only lasting record, so this is also how a new scheduler learns which hosts were down.
        """
        self.well = {name: why for name, why in self.well.items() if name in incidents}
        for name in incidents.keys() - self.down.keys() - self.well.keys():
            suspect = self._suspects[name] = _Suspect(self, name, self.now - incidents[name].open_for_s)
            suspect.report(incidents[name].affected)
        return [
            one for name, one in self.down.items() if name not in incidents or incidents[name].affected != one.affected
        ]


class _Suspect:
    """From a first failure, through the probes that confirm it, to the checks that show that the host is well."""

    def __init__(self, watch: HostWatch, name: str, down_since: float | None = None) -> None:
        self._watch, self._name, self._timing = watch, name, watch.timing
        self._projection = watch.agenda.projection
        self._samples: list[Sample] = []
        # Distributions that went down since the last inquiry, and how many did so with no answer between.
        self._falls = self._falls_in_a_row = 0
        self.is_in_question = down_since is None
        self.steps = self._attend(down_since)

    @property
    def _host(self) -> HostState:
        return self._projection.hosts.get(self._name) or HostState()

    def hear(self, event: Probed, answer: Answer) -> None:
        seen, before, after = event.data.observation, answer.before, answer.after
        is_ok, has_failed = seen.outcome == "ok", seen.outcome in HOST_FAILURES and bool(after.down_since)
        was_up, was_down = before.down_since == UP, bool(before.down_since)
        self._falls += has_failed and was_up
        self._falls_in_a_row = 0 if is_ok else self._falls_in_a_row + (has_failed and was_up)
        says_nothing = seen.outcome == "not-checked" or (seen.excused and seen.is_failure)
        answered = None if says_nothing else seen.outcome not in HOST_FAILURES
        for sample in self._samples:
            was_held, was_failing = was_up and sample.has_heard(before), was_down and sample.has_heard(before)
            sample.held = max(sample.held + is_ok - was_held, 0)
            sample.failing = max(sample.failing + has_failed - was_failing, 0)
            sample.failures += has_failed
            sample.fell += has_failed and was_up
            sample.recovered += is_ok and was_down
            sample.longest_fall = max(sample.longest_fall, self._falls_in_a_row if has_failed and was_up else 0)
            sample.has_answered |= bool(answered)
            if event.subject in sample.answers:
                sample.answers[event.subject] = answered

    def report(self, affected: int) -> None:
        host = self._host
        message = host.failure_message or host.failure or "It gives no answer."
        self._watch.well.pop(self._name, None)
        self._watch.down[self._name] = HostDown(
            host=self._name, affected=affected, outcome=host.failure, message=message
        )

    def _attend(self, down_since: float | None) -> Waiting[None]:
        timing, inquiries = self._timing, 0
        while True:
            with self._sampling() as sample:
                if down_since is not None or (yield from self._confirm(sample)):
                    yield from self._until_well(sample, down_since or self._watch.now)
                    del self._watch.down[self._name]
                    self._watch.well[self._name] = None if self._host.counted else _NOTHING_LEFT
                    yield from self._presume_well()
                    down_since = None
            # Each inquiry costs the host a few requests, so one that only fails now and then gets ever fewer.
            inquiries += 1
            yield from self._until(
                self._is_alarming, backoff_s(inquiries, timing.least_step_s / 4, timing.longest_step_s)
            )
            if not (_is_known_down(self._host) or (yield from self._until(lambda: self._falls, timing.longest_step_s))):
                return

    def _confirm(self, sample: Sample) -> Waiting[bool]:
        self.is_in_question = True
        # A distribution that has failed for long is a dead link, and says nothing new about its host.
        yield from self._recount(self._host.failed_at - self._timing.memory_s, None)
        connectivity = self._watch.connectivity
        is_down = connectivity.offline_since is None and (yield from self._inquire(sample)) == "down"
        if is_down := is_down and connectivity.offline_since is None:
            self.report(_affected(self._host, sample))
        self.is_in_question, self._falls, self._falls_in_a_row = False, 0, 0
        return is_down

    def _inquire(self, sample: Sample) -> Waiting[Finding | None]:
        asked = 0
        while (found := finding(host := self._host, sample)) is None and asked < _MOST_PROBES:
            drawn = self._draw(range(host.up), _PROBES_AT_ONCE + min(sample.held, _MOST_DRAWS))
            some = list(islice((plan for plan in drawn if not sample.has_heard(plan)), _PROBES_AT_ONCE))
            # Those that are down already can confirm that the host still is, or show that it is back.
            if _is_known_down(host) or not some:
                some += self._draw(range(host.up, host.counted), _CONFIRMATIONS)
            if not some or not (yield from self._probe(sample, some, lambda: finding(self._host, sample))):
                break
            asked += len(some)
        if found == "out-of-date":
            yield from self._presume_well()
        return found

    def _until_well(self, outage: Sample, down_since: float) -> Waiting[None]:
        """`outage` has gathered the probes since the suspicion, or since this scheduler took over."""
        healthy = relapses = 0
        is_estimating = bool(outage.failures)
        while self._host.counted and healthy < _HEALTHY_CHECKS:
            with self._sampling() as sample:
                if healthy:
                    yield from self._until(lambda: not self._host.counted, self._timing.step_after(relapses))
                else:
                    wait_s = self._timing.wait_while_down(self._watch.now - down_since)
                    yield from self._until(lambda: not self._host.counted, wait_s / 8)
                    yield from self._until(lambda: sample.recovered or not self._host.counted, wait_s * 7 / 8)
                if (yield from self._check(sample, is_likely_down=not (healthy or sample.held))):
                    healthy += 1
                    continue
            healthy, relapses = 0, relapses + bool(healthy)
            # Once it has begun to recover, a lower count would understate the outage.
            is_estimating = is_estimating and not outage.recovered
            # After a restart, those that are down may have been dead before the outage.
            least = max(self._watch.down[self._name].affected, self._host.down if outage.fell else 0)
            if self._host.counted:
                self.report(_affected(self._host, outage) if is_estimating else least)

    def _check(self, sample: Sample, *, is_likely_down: bool) -> Waiting[bool]:
        if is_likely_down:
            # One request is enough to see that nothing has changed.
            host = self._host
            yield from self._probe(sample, list(self._draw(range(host.up if host.down else 0, host.counted), 1)))
            if not sample.has_answered:
                return False
        yield from self._probe(sample, list(self._draw(range(self._host.counted), _PROBES_IN_A_CHECK)))
        return _is_healthy(self._host, sample)

    def _probe(self, sample: Sample, plans: list[Plan], enough: Callable[[], object] = bool) -> Waiting[bool]:
        """Waits until each has had a new probe, or until the answers are `enough`. False if that took too long."""
        sample.answers, probes = {plan.record.id: None for plan in plans}, self._watch.agenda.probes
        for distribution in sample.answers:
            self._watch.connectivity.ask(distribution, Demand.PROBE)

        def is_over() -> object:
            return enough() or not any(map(probes.is_under_way, sample.answers))

        return (yield from self._until(is_over, self._timing.patience_s(self._host.paused_until - self._watch.now)))

    def _draw(self, places: range, most: int) -> Iterator[Plan]:
        """At random. Those of the host's distributions that are up have the first places, and then those down."""
        chosen = self._watch.chance.sample(places, min(most, len(places)))
        return filter(None, (self._projection.plans.counted_at(self._name, place) for place in chosen))

    def _presume_well(self) -> Waiting[None]:
        """The host answers, so failures that no probe has repeated yet are out of date."""
        self._falls = self._falls_in_a_row = 0
        yield from self._recount(self._watch.now, UP)

    def _recount(self, down_by: float, down_since: float | None) -> Waiting[None]:
        while self._projection.recount(self._name, down_by, down_since, _RECOUNTED_AT_ONCE) == _RECOUNTED_AT_ONCE:
            yield

    def _is_alarming(self) -> bool:
        return self._falls_in_a_row >= _ALARMING_FALLS or (self._falls > 0 and _is_known_down(self._host))

    def _until(self, holds: Callable[[], object], within_s: float) -> Waiting[bool]:
        deadline = self._watch.now + within_s
        while not holds():
            if self._watch.now >= deadline:
                return False
            yield
        return True

    @contextmanager
    def _sampling(self) -> Iterator[Sample]:
        """Gathers what every probe of the host shows, asked for or not."""
        self._samples.append(sample := Sample(self._watch.now))
        try:
            yield sample
        finally:
            self._samples.remove(sample)
