"""The log, reduced to a plan for each distribution and a few facts about each host."""

from collections.abc import Iterator

from msgspec.structs import replace

from disthealth_core.messages.events import Event, Imported, Probed, Registered, Resumed, WentOffline, Withdrawn
from disthealth_core.messages.observations import Observation
from disthealth_core.settings import DAY_S
from disthealth_rollup.fold.record import after_withdrawal
from disthealth_scheduler.cache import Cache, HostState
from disthealth_scheduler.plan import Plan, imported, is_without_request, passed_over, probed, registered
from disthealth_scheduler.settings import Schedule
from disthealth_scheduler.timing import import_due, obeyed_s, pause_s, probe_due

_REMEMBERED_DOWNLOADS = 4096
_PLANS_PER_PAGE = 2000


class Projection:
    def __init__(self, cache: Cache, schedule: Schedule) -> None:
        self.plans, self.schedule = cache, schedule
        self.checkpoint, self.hosts = cache.load()
        self._changed_hosts: set[str] = set()
        # A download is heard of when it ends, and then in an event for each distribution at its URL.
        self._counted_downloads: dict[str, None] = {}

    def apply(self, event: Event, at: float) -> tuple[Plan | None, Plan | None]:
        """Gives the plan of the event's distribution before and after. `at` is on the scheduler's clock."""
        checkpoint = self.checkpoint
        checkpoint.last_event_time = event.time
        if isinstance(event, WentOffline):
            checkpoint.offline_since = checkpoint.offline_since or event.data.since
        elif isinstance(event, Resumed):
            checkpoint.offline_since = None
            checkpoint.unwatched_s += event.unwatched_s
        before = self.plans.get(event.subject)
        if isinstance(event, Registered):
            return before, self._store(before, registered(before, event.subject, event.data))
        if before is None:
            return None, None
        if isinstance(event, Probed) and is_without_request(event):
            return before, self._store(before, passed_over(before, event.data, event.time, checkpoint.unwatched_s, at))
        if isinstance(event, Probed):
            plan = probed(before, event.data, event.time, checkpoint.unwatched_s, at)
            self._note_answer(before, plan, event.data.observation, at)
            return before, self._store(before, plan)
        if isinstance(event, Imported):
            if (report := event.data).job:
                self._note_download(before, report.job, report.downloaded_bytes, report.retry_after_s, at)
            return before, self._store(before, imported(before, report, event.time, at))
        if isinstance(event, Withdrawn):
            if record := after_withdrawal(before.record, event.data.source):
                return before, self._store(before, replace(before, record=record))
            self._forget(before)
            return before, None
        return before, before

    def download_ended(
        self, distribution: str, job: str, size: int | None, retry_after_s: float | None, now: float
    ) -> None:
        """Heard before the log has it, so that the budget and the cooldown hold while the listener is down."""
        if (plan := self.plans.get(distribution)) and job not in self._counted_downloads:
            self._note_download(plan, job, size, retry_after_s, now)
            self.amend(plan, imported_at=now, has_new_version=False)

    def amend(self, plan: Plan, **fields: object) -> None:
        """For what the scheduler knows before the log does."""
        self._store(plan, replace(plan, **fields))

    def replan(self) -> Iterator[None]:
        """Work out every due time anew if the settings changed. It yields now and then, to let other work go on."""
        schedule = self.schedule
        settings = f"{schedule.interval_s} {schedule.deep} {schedule.deep_cooldown_s}"
        if self.checkpoint.planned_for != settings:
            for page in self.plans.pages(_PLANS_PER_PAGE):
                for plan in page:
                    self._store(plan, plan)
                yield
            self.checkpoint.planned_for = settings

    def commit(self, now: float) -> None:
        for name in self._changed_hosts:
            host = self.hosts[name]
            if not host.distributions and now > max(host.paused_until, host.budget_since + DAY_S):
                del self.hosts[name]
        self.plans.commit(self.checkpoint, {name: self.hosts.get(name) for name in self._changed_hosts})
        self._changed_hosts.clear()

    def _store(self, before: Plan | None, plan: Plan) -> Plan:
        if before is None:
            host = self._host(plan.host)
            host.distributions += 1
            host.never_probed += 1
        plan = replace(plan, probe_due=probe_due(plan, self.schedule), import_due=import_due(plan, self.schedule))
        self.plans.put(plan)
        return plan

    def _forget(self, plan: Plan) -> None:
        self.plans.delete(plan.record.id)
        host = self._host(plan.host)
        host.distributions -= 1
        host.never_probed -= plan.probed_at is None
        if host.witness == plan.record.id:
            host.witness = None

    def _note_answer(self, before: Plan, plan: Plan, seen: Observation, at: float) -> None:
        host, distribution = self._host(plan.host), plan.record.id
        host.never_probed -= before.probed_at is None
        host.pace_s = seen.pace_s or 0.0
        if seen.was_answered:
            host.witness = distribution
        # One URL that never answers says nothing about its host. One that has stopped answering does.
        elif host.witness == distribution or (seen.is_silence and before.newest and before.newest.status_code):
            host.witness = None
        if paused_s := pause_s(seen, self.schedule):
            self._pause(plan, at + paused_s)

    def _note_download(self, plan: Plan, job: str, size: int | None, retry_after_s: float | None, at: float) -> None:
        if job in self._counted_downloads:
            return
        self._counted_downloads[job] = None
        if len(self._counted_downloads) > _REMEMBERED_DOWNLOADS:
            del self._counted_downloads[next(iter(self._counted_downloads))]
        host = self._host(plan.hosts[-1])
        if at >= host.budget_since + DAY_S:
            host.budget_since, host.downloaded_bytes = at, 0
        host.downloaded_bytes += size or 0
        if retry_after_s:
            self._pause(plan, at + obeyed_s(retry_after_s, self.schedule))

    def _pause(self, plan: Plan, until: float) -> None:
        host = self._host(plan.hosts[-1])
        host.paused_until = max(host.paused_until, until)

    def _host(self, name: str) -> HostState:
        """For changing it."""
        self._changed_hosts.add(name)
        return self.hosts.get(name) or self.hosts.setdefault(name, HostState())
