"""The log, reduced to a plan for each distribution and a few facts about each host."""

import dataclasses
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from disthealth_core.http.policy import Policy
from disthealth_core.messages.events import (
    Event,
    Imported,
    ImportReport,
    Probed,
    ProbeReport,
    Registered,
    Resumed,
    WentOffline,
    Withdrawn,
)
from disthealth_core.settings import DAY_S
from disthealth_rollup.fold.record import after_withdrawal
from disthealth_scheduler import plan as plans
from disthealth_scheduler.cache import Cache, HostState
from disthealth_scheduler.plan import HOST_FAILURES, UP, Plan
from disthealth_scheduler.settings import Schedule
from disthealth_scheduler.timing import LONGEST_PERIOD, import_due, obeyed_s, pause_s, probe_due

_REMEMBERED_DOWNLOADS = 4096
_PLANS_PER_PAGE = 2000
# In a larger dataset, an export calls those that joined at about its time. Calling all would hold up the lease.
_MOST_CALLED = 1000


class Replanned(NamedTuple):
    before: Plan | None
    # None when it is withdrawn.
    after: Plan | None


class Projection:
    def __init__(self, cache: Cache, schedule: Schedule, policy: Policy | None = None) -> None:
        self.plans, self.schedule, self.policy = cache, schedule, policy or Policy()
        self.checkpoint, self.hosts = cache.load()
        self._changed_hosts: set[str] = set()
        # A download is heard of when it ends, and then again in the log.
        self._counted_downloads: dict[str, None] = {}

    def apply(self, event: Event, at: float) -> list[Replanned]:
        """Gives the plans that the event changes, its own first. `at` is on the scheduler's clock."""
        checkpoint = self.checkpoint
        checkpoint.last_event_time = event.time
        before = self.plans.get(event.subject)
        if isinstance(event, Probed) and before:
            if plans.is_without_request(event):
                plan = plans.passed_over(before, event.data, event.time, checkpoint.unwatched_s, at)
                return [self._store(before, plan)]
            plan = plans.probed(before, event.data, event.time, checkpoint.unwatched_s, at)
            self._note_answer(before, plan, event.data, at)
            return self._store_with_siblings(before, plan, at)
        if isinstance(event, Registered):
            return [self._register(before, event, at)]
        if isinstance(event, Imported) and before:
            self._note_download(before, event.data, at)
            return self._store_with_siblings(before, plans.imported(before, event.data, event.time, at), at)
        if isinstance(event, Withdrawn) and before:
            record = after_withdrawal(before.record, event.data.source)
            return [self.amend(before, record=record) if record else self._forget(before)]
        if isinstance(event, WentOffline):
            checkpoint.offline_since = checkpoint.offline_since or event.data.since
        elif isinstance(event, Resumed):
            checkpoint.offline_since = None
            checkpoint.unwatched_s += event.unwatched_s
        return []

    def download_ended(self, distribution: str, report: ImportReport, now: float) -> list[Replanned]:
        """Heard before the log has it, so that the budget and the cooldown hold while the listener is down."""
        if (plan := self.plans.get(distribution)) and report.job not in self._counted_downloads:
            self._note_download(plan, report, now)
            return [self.amend(plan, imported_at=now, awaits_report=True)]
        return []

    def amend(self, plan: Plan, **fields: object) -> Replanned:
        """Also works out its due times anew."""
        return self._store(plan, replace(plan, **fields))

    def recount(self, host: str, down_by: float, down_since: float | None, most: int) -> int:
        """Give some of those that were down by then another `down_since`, and tell how many."""
        found = self.plans.down_by(host, down_by, most)
        for plan in found:
            self._put(plan, replace(plan, down_since=down_since))
        return len(found)

    def schedule_of(self, plan: Plan) -> Schedule:
        if not self.policy.sets_schedule:
            return self.schedule
        terms = self.policy.terms(plan.record.declarations[0].url)
        return _under(self.schedule, terms.interval_s, terms.deep)

    def replan(self) -> Iterator[None]:
        """Work out every due time anew if the settings changed. It yields now and then, to let other work go on."""
        schedule = self.schedule
        settings = f"{schedule.interval_s} {schedule.deep} {schedule.deep_cooldown_s}"
        if self.checkpoint.planned_for != settings:
            for page in self.plans.pages(_PLANS_PER_PAGE):
                for plan in page:
                    self.amend(plan)
                yield
            self.checkpoint.planned_for = settings

    def commit(self, now: float) -> None:
        for name in self._changed_hosts:
            host = self.hosts[name]
            if not host.distributions and now > max(host.paused_until, host.budget_since + DAY_S):
                del self.hosts[name]
        self.plans.commit(self.checkpoint, {name: self.hosts.get(name) for name in self._changed_hosts})
        self._changed_hosts.clear()

    def _register(self, before: Plan | None, event: Registered, at: float) -> Replanned:
        declared = event.data
        if before is None and declared.succeeds and (predecessor := self.plans.get(declared.succeeds)):
            plan = plans.succeeded(predecessor, event.subject, declared)
        else:
            plan = plans.registered(before, event.subject, declared, at)
        if before is None:
            host = self._host(plan.host)
            host.distributions += 1
            host.never_probed += 1
        return self._store(before, self._with_turn(plan))

    def _store(self, before: Plan | None, plan: Plan) -> Replanned:
        schedule = self.schedule_of(plan)
        parse_at = import_due(plan, schedule)
        plan = replace(plan, probe_due=probe_due(plan, schedule, parse_at), import_due=parse_at)
        if plan != before:
            self._put(before, plan)
        return Replanned(before, plan)

    def _put(self, before: Plan | None, plan: Plan) -> None:
        self.plans.put(plan)
        if before is None or before.down_since != plan.down_since:
            self._count(before, -1)
            self._count(plan, 1)

    def _count(self, plan: Plan | None, change: int) -> None:
        if plan and plan.down_since is not None:
            host = self._host(plan.host)
            host.up += change * (plan.down_since == UP)
            host.down += change * (plan.down_since != UP)

    def _store_with_siblings(self, before: Plan, plan: Plan, at: float) -> list[Replanned]:
        """When an export fails or changes at its own turn, its siblings follow. A follower sets off nothing."""
        plan = self._with_turn(plan)
        stored = [self._store(before, plan)]
        if plan.dataset is None or plan.turn is None or before.is_called or before.record.redeclared:
            return stored
        has_failed = plan.record.failures > 0 and not before.record.failures
        is_seen_anew = plan.record.checked_at != before.record.checked_at
        confirms_probe = before.has_new_version and plan.imported_at != before.imported_at
        if not (has_failed or (is_seen_anew and plan.has_changed and not confirms_probe)):
            return stored
        first = plan.turn - plan.turn % _MOST_CALLED
        near = self.plans.siblings(plan.dataset, range(first, first + _MOST_CALLED))
        siblings = [one for one in near if one.record.id != plan.record.id and not one.record.failures]
        # One that changes each time, as one that holds the time does, is believed only if its siblings do too.
        is_shared = plan.is_steady and 2 * sum(one.has_changed for one in siblings) >= len(siblings)
        if has_failed or not before.has_changed or is_shared:
            for one in siblings:
                interval_s = self.schedule_of(one).interval_s
                stored.append(self._store(one, plans.called(one, at, interval_s, for_new_data=not has_failed)))
        return stored

    def _with_turn(self, plan: Plan) -> Plan:
        if plan.dataset is None or not plan.takes_turns:
            return plan if plan.turn is None and plan.period == 1 else replace(plan, turn=None, period=1)
        turns = self.plans.last_turns(plan.dataset, LONGEST_PERIOD)
        if plan.turn is not None:
            return replace(plan, period=max(len(turns), 1))
        return replace(plan, turn=turns[0] + 1 if turns else 0, period=min(len(turns) + 1, LONGEST_PERIOD))

    def _forget(self, plan: Plan) -> Replanned:
        self.plans.delete(plan.record.id)
        self._count(plan, -1)
        host = self._host(plan.host)
        host.distributions -= 1
        host.never_probed -= plan.probed_at is None
        if host.control_probe == plan.record.id:
            host.control_probe = None
        return Replanned(plan, None)

    def _note_answer(self, before: Plan, plan: Plan, report: ProbeReport, at: float) -> None:
        host, distribution, seen = self._host(plan.host), plan.record.id, report.observation
        host.never_probed -= before.probed_at is None
        host.pace_s = seen.pace_s or 0.0
        took_s = report.took_ms / 1000
        host.probe_s = 0.75 * host.probe_s + 0.25 * took_s if host.probe_s else took_s
        if plan.down_since and seen.outcome in HOST_FAILURES:
            host.failure, host.failure_message, host.failed_at = seen.outcome, seen.message, at
        if seen.was_answered:
            host.control_probe = distribution
        # One URL that never answers says nothing about its host. One that has stopped answering does.
        elif host.control_probe == distribution or (seen.is_silence and before.newest and before.newest.status_code):
            host.control_probe = None
        if paused_s := pause_s(seen, self.schedule):
            self._pause(plan, at + paused_s)

    def _note_download(self, plan: Plan, report: ImportReport, at: float) -> None:
        if report.job is None or report.job in self._counted_downloads:
            return
        self._counted_downloads[report.job] = None
        if len(self._counted_downloads) > _REMEMBERED_DOWNLOADS:
            del self._counted_downloads[next(iter(self._counted_downloads))]
        host = self._host(plan.hosts[-1])
        if at >= host.budget_since + DAY_S:
            host.budget_since, host.downloaded_bytes = at, 0
        host.downloaded_bytes += report.downloaded_bytes or 0
        if report.retry_after_s:
            self._pause(plan, at + obeyed_s(report.retry_after_s, self.schedule))

    def _pause(self, plan: Plan, until: float) -> None:
        host = self._host(plan.hosts[-1])
        host.paused_until = max(host.paused_until, until)

    def _host(self, name: str) -> HostState:
        """For changing it."""
        self._changed_hosts.add(name)
        return self.hosts.get(name) or self.hosts.setdefault(name, HostState())


@lru_cache(maxsize=256)
def _under(schedule: Schedule, interval_s: float | None, deep: bool) -> Schedule:
    return dataclasses.replace(schedule, interval_s=interval_s or schedule.interval_s, deep=schedule.deep and deep)
