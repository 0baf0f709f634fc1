"""Whether a failure is the publisher's, or comes from the monitor being offline.

A probe that got no HTTP answer is withheld while hosts that were answering are asked again. If at
least 3 of them, and at least 80%, are silent too, we are offline and the failure is dropped. Otherwise
it is logged. Deciding before the log is written means that nothing has to be taken back, whatever the
grace.
"""

import math
import random
from dataclasses import dataclass, field
from typing import NamedTuple

from disthealth_core.messages.events import Probed
from disthealth_scheduler.agenda import Agenda
from disthealth_scheduler.plan import Plan
from disthealth_scheduler.probes import Demand

_FEWEST_HOSTS = 3
# Of more hosts than this, a sample decides.
_PANEL_HOSTS = 30
# A poll first asks just enough hosts to show that we are online, and the rest only if those are slow or silent.
_ASK_THE_REST_AFTER_S = 2.0
_POLL_TIMEOUT_S = 60.0
# Each poll costs healthy hosts a few requests, so polls are this far apart, or a quarter of a short interval.
_BETWEEN_POLLS_S = 5.0


class _Silence(NamedTuple):
    event: Probed
    handed_at: float


@dataclass
class _Poll:
    started_at: float
    # Each host, with the distribution that it is asked for.
    panel: dict[str, str]
    unasked: list[str]
    # The failures that this poll decides on. Answers say nothing about a failure that came after them.
    suspects: list[str]
    answered: set[str] = field(default_factory=set)
    silent: set[str] = field(default_factory=set)

    @property
    def answers_needed(self) -> int:
        return len(self.panel) // 5 + 1

    @property
    def shows_online(self) -> bool:
        return len(self.panel) < _FEWEST_HOSTS or len(self.answered) >= self.answers_needed

    @property
    def shows_offline(self) -> bool:
        return len(self.silent - self.answered) > len(self.panel) - self.answers_needed


class Connectivity:
    def __init__(self, agenda: Agenda, offline_since: float | None, chance: random.Random) -> None:
        self._agenda, self._chance = agenda, chance
        self.offline_since = offline_since
        self.silent_hosts: tuple[str, ...] = ()
        self._online_since = -math.inf
        self._poll: _Poll | None = None
        self._next_poll_at = -math.inf
        self._outage_panel: list[str] = []
        self._silences: dict[str, _Silence] = {}
        self._second_tries: set[str] = set()
        # For each host that has been silent since: the start of a poll that showed that we were online.
        self._doubted_since: dict[str, float] = {}
        self._confirmed: list[Probed] = []

    def failed(self, event: Probed) -> None:
        """Take a failure from a probe. If it counts, `decide` gives it back."""
        probes, job, seen = self._agenda.probes, event.data.job or "", event.data.observation
        running, plan = probes.running.jobs.get(job), self._agenda.projection.plans.get(event.subject)
        if running is None:
            # It was given up on, and so is due again.
            return
        self._agenda.job_ended(job)
        if seen.was_answered or not seen.is_silence:
            self._note(event, running.handed_at)
        elif plan and self._poll and self._poll.panel.get(plan.host) == event.subject:
            self._poll.silent.add(plan.host)
        if plan is None or (seen.is_silence and running.handed_at < self._online_since):
            probes.withhold(job)
            probes.resume(event.subject)
        elif self.offline_since is not None:
            probes.withhold(job)
            if probes.is_demanded(event.subject):
                probes.resume(event.subject)
        # What is already unreachable has nothing to lose, and is not worth a poll.
        elif not seen.is_silence or (plan.record.failures and not plan.record.reachable and not self._silences):
            self._confirmed.append(event)
        else:
            probes.withhold(job)
            self._silences[event.subject] = _Silence(event, running.handed_at)

    def logged(self, event: Probed, handed_at: float | None) -> None:
        self._second_tries.discard(event.subject)
        if handed_at is not None and not event.data.observation.is_failure:
            self._note(event, handed_at)

    def ask(self, distribution: str, demand: Demand) -> None:
        """Probe it next, even if it already failed in this outage."""
        if self.offline_since is not None and distribution not in self._agenda.probes.running:
            self._agenda.probes.resume(distribution)
        self._agenda.demand(distribution, demand)

    def decide(self, now: float) -> list[Probed]:
        """Go on with the poll, and give the failures that count. `offline_since` may change."""
        if self._poll is None and (self._silences or self.offline_since is not None) and now >= self._next_poll_at:
            self._poll = self._new_poll(now)
        if poll := self._poll:
            if now - poll.started_at > _POLL_TIMEOUT_S:
                self._close_late(poll)
            elif poll.shows_online:
                self._end(now, poll)
                self._find_online(poll, now)
            elif poll.shows_offline:
                self._end(now, poll)
                self._find_offline(poll, now)
            else:
                self._ask_more(poll, now)
        confirmed, self._confirmed = self._confirmed, []
        return confirmed

    def _note(self, event: Probed, handed_at: float) -> None:
        poll, was_answered = self._poll, event.data.observation.was_answered
        plan = self._agenda.projection.plans.get(event.subject) if poll or self._doubted_since else None
        if plan and was_answered:
            self._doubted_since.pop(plan.host, None)
        if plan is None or poll is None or handed_at < poll.started_at or plan.host not in poll.panel:
            return
        if was_answered:
            poll.answered.add(plan.host)
        elif poll.panel[plan.host] == event.subject and plan.host not in poll.answered:
            # No request was made, so this host has no say.
            del poll.panel[plan.host]
            poll.silent.discard(plan.host)

    def _new_poll(self, now: float) -> _Poll:
        hosts, soon = self._agenda.projection.hosts, now + _BETWEEN_POLLS_S
        answering = [
            name for name, host in hosts.items() if host.control_probe and self._agenda.can_be_asked(name, soon)
        ]
        self._chance.shuffle(answering)
        # A new sample at each poll would in the end draw enough of the few hosts that still answer.
        answering.sort(key=lambda name: name not in self._outage_panel)
        panel = {name: hosts[name].control_probe or "" for name in answering[:_PANEL_HOSTS]}
        silent = {name for name, control_probe in panel.items() if control_probe in self._silences}
        return _Poll(now, panel, [name for name in panel if name not in silent], list(self._silences), silent=silent)

    def _ask_more(self, poll: _Poll, now: float) -> None:
        is_slow = now - poll.started_at > _ASK_THE_REST_AFTER_S
        poll.unasked = [host for host in poll.unasked if host in poll.panel and host not in poll.answered | poll.silent]
        while poll.unasked and (
            is_slow or len(poll.panel) - len(poll.unasked) - len(poll.silent) < poll.answers_needed
        ):
            self.ask(poll.panel[poll.unasked.pop()], Demand.PROBE)

    def _close_late(self, poll: _Poll) -> None:
        """Hosts that had no turn have no say. Without a single answer, another poll follows."""
        if poll.answered:
            poll.panel = {host: poll.panel[host] for host in poll.answered | poll.silent}
            poll.started_at = math.inf
        else:
            self._poll = None

    def _end(self, now: float, poll: _Poll) -> None:
        between_s = min(_BETWEEN_POLLS_S, self._agenda.projection.schedule.interval_s / 4)
        self._poll, self._next_poll_at = None, now + between_s if len(poll.panel) >= _FEWEST_HOSTS else now

    def _find_online(self, poll: _Poll, now: float) -> None:
        probes = self._agenda.probes
        if self.offline_since is not None:
            self.offline_since, self._online_since, self._outage_panel = None, now, []
            probes.resume_all()
        for distribution in poll.suspects:
            event, handed_at = self._silences.pop(distribution)
            plan = self._agenda.projection.plans.get(distribution)
            if plan and len(poll.panel) >= _FEWEST_HOSTS and self._needs_second_try(plan, handed_at):
                self._doubted_since.setdefault(plan.host, min(poll.started_at, now))
                self._second_tries.add(distribution)
                probes.resume(distribution)
                self._agenda.demand(distribution, Demand.PROBE)
            else:
                self._confirmed.append(event)

    def _needs_second_try(self, plan: Plan, handed_at: float) -> bool:
        """An outage that is shorter than the timeout is over by the time that its failures arrive."""
        is_second = plan.record.id in self._second_tries or handed_at >= self._doubted_since.get(plan.host, math.inf)
        was_healthy = plan.record.reachable and not plan.record.failures
        return was_healthy and not is_second and self._agenda.projection.hosts[plan.host].control_probe is not None

    def _find_offline(self, poll: _Poll, now: float) -> None:
        if self.offline_since is None:
            self.offline_since = min((silence.handed_at for silence in self._silences.values()), default=now)
        self.silent_hosts, self._outage_panel = tuple(sorted(poll.silent - poll.answered)), list(poll.panel)
        # They stay withheld, and are probed again when we are back.
        self._silences.clear()
        self._second_tries.clear()
        self._doubted_since.clear()
