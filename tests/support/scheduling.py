"""A scheduler's decisions with a made-up clock, workers that are there, and no bus."""

import random
from datetime import timedelta
from itertools import count

from msgspec.structs import replace

from disthealth_core.bus.log import stamp
from disthealth_core.messages.events import Probed
from disthealth_core.messages.jobs import Claim, Heartbeat, ImportJob, ProbeJob
from disthealth_core.urls import host_of
from disthealth_scheduler.agenda import Agenda
from disthealth_scheduler.cache import Cache
from disthealth_scheduler.hosts import HostWatch
from disthealth_scheduler.projection import Projection
from disthealth_scheduler.settings import Schedule
from tests.support.events import START, declaration, imported, probed, registered

ZERO = START.timestamp()


def host(job):
    return host_of(job.declaration.url)


class Desk:
    def __init__(self, hosts, cache=None, now=ZERO, policy=None, **schedule):
        """`hosts` gives each name its number of distributions, at http://NAME/0 and on."""
        self.now, ids = now, count()
        self.projection = Projection(cache or Cache(), Schedule(**schedule), policy)
        list(self.projection.replan())
        self.agenda = Agenda(self.projection, lambda: f"{now}-{next(ids)}", now)
        self.take_over()
        self.failures, self.passed_over, self.importers = [], [], 4
        for name, size in hosts.items():
            for number in range(size):
                self.log(registered(declaration(f"http://{name}/{number}")))

    def take_over(self, seed=1):
        """As a scheduler that has just got the lease."""
        self.hosts = HostWatch(self.agenda, None, random.Random(seed), self.now)
        self.connectivity = self.hosts.connectivity

    def log(self, event):
        if answer := self.agenda.apply(event, self.now):
            self.hosts.logged(event, answer)

    def answer(self, job, outcome="ok", took_ms=0, **seen):
        """For an import job, `seen` holds the fields of its report."""
        if isinstance(job, ImportJob):
            event = imported(job.declaration, at_s=self.now - ZERO, job=job.id, **seen)
            self.agenda.download_ended(event.data, self.now)
            self.log(event)
            return
        event = probed(job.declaration, outcome, at_s=self.now - ZERO, job=job.id, grace_s=job.grace_s, **seen)
        event = replace(event, data=replace(event.data, took_ms=took_ms))
        if event.data.observation.is_failure:
            self.connectivity.failed(event)
        else:
            self.log(event)

    def jobs(self, running=(), capacity=64, after_s=0.05):
        self.now += after_s
        for service, kind, slots in (("probe", ProbeJob, capacity), ("importer", ImportJob, self.importers)):
            own = (job for job in running if isinstance(job, kind))
            claims = tuple(Claim(job=job.id, distribution=job.distribution, host=host(job)) for job in own)
            self.agenda.hear(Heartbeat(service=service, instance=service, capacity=slots, claims=claims), self.now)
        for failure in self.hosts.decide(self.now):
            self.failures.append(failure)
            self.log(failure)
        for distribution, report in self.agenda.probes.passed_over(self.now):
            time = START + timedelta(seconds=self.now - ZERO)
            self.passed_over.append(Probed(**stamp("scheduler") | {"time": time}, subject=distribution, data=report))
            self.log(self.passed_over[-1])
        probes, imports = self.agenda.jobs(self.now)
        return [job for series in probes for job in series] + imports

    def run(self, for_s, reply=lambda _: {}, step_s=0.25):
        """Answer each job at once with the fields that `reply` gives. Gives the jobs."""
        end, done = self.now + for_s, []
        while self.now < end:
            for job in self.jobs(after_s=step_s):
                self.answer(job, **reply(job))
                done.append(job)
        return done
