"""When each distribution is next due, on the scheduler's clock. A time of 0 means at once."""

from zlib import crc32

from disthealth_core.messages.observations import DEFAULT_RETRY_AFTER_S, Observation
from disthealth_core.settings import DAY_S
from disthealth_scheduler.plan import Plan
from disthealth_scheduler.settings import Schedule

REVALIDATE_AFTER_S = 30 * DAY_S
# An export that is made on demand is often ready within seconds.
_FIRST_POSTPONEMENT_S = 5.0
# A host's Retry-After is obeyed up to the interval, or up to this when the interval is shorter.
_LONGEST_PAUSE_S = 3600.0


def probe_due(plan: Plan, schedule: Schedule) -> float:
    record, last, seen, interval_s = plan.record, plan.probed_at, plan.newest, schedule.interval_s
    if record.redeclared or last is None or seen is None:
        return 0.0
    if plan.passed_over_at is not None:
        return plan.probe_due
    if seen.outcome == "rate-limited":
        return last + pause_s(seen, schedule)
    if plan.postponements:
        doubled_s = _FIRST_POSTPONEMENT_S * 2.0 ** min(plan.postponements - 1, 30)
        return last + max(min(doubled_s, interval_s), obeyed_s(seen.retry_after_s or 0, schedule))
    if record.failures:
        backed_off_s = interval_s * min(2.0 ** min(record.failures - 1, 5) / 24, 1)
        return last + max(backed_off_s, pause_s(seen, schedule))
    # Each has its own moment in the interval, so a catalogue that was added at once is not probed at once for ever.
    earliest = last + interval_s / 24
    moment = interval_s * crc32(record.id.encode()) / 2**32
    return earliest + (moment - earliest) % interval_s


def is_long_overdue(plan: Plan, schedule: Schedule, now: float) -> bool:
    """It still has a state, and the log has said nothing of it for an interval."""
    last = plan.passed_over_at or plan.probed_at
    if last is None or plan.record.latest is None:
        return False
    return now >= max(last + schedule.interval_s, plan.probe_due + schedule.interval_s / 24)


def pause_s(seen: Observation, schedule: Schedule) -> float:
    """How long the host asked to be left alone, with a 429 or a 503."""
    if seen.retry_after_s is None:
        return min(DEFAULT_RETRY_AFTER_S, schedule.interval_s) if seen.outcome == "rate-limited" else 0.0
    if seen.outcome not in ("rate-limited", "server-error"):
        return 0.0
    return obeyed_s(max(seen.retry_after_s, 1.0), schedule)


def obeyed_s(retry_after_s: float, schedule: Schedule) -> float:
    return min(retry_after_s, max(schedule.interval_s, _LONGEST_PAUSE_S))


def can_be_parsed(plan: Plan, schedule: Schedule) -> bool:
    record, seen = plan.record, plan.record.last_ok
    if not schedule.deep or seen is None or record.latest is None or record.failures:
        return False
    # Without a fingerprint no verdict could ever count.
    return bool(seen.syntax and not seen.shallow_only and seen.fingerprint)


def import_due(plan: Plan, schedule: Schedule) -> float | None:
    if not can_be_parsed(plan, schedule):
        return None
    record, last = plan.record, plan.imported_at
    # Until a deep parse has judged the new version of an invalid file, nobody knows whether it is mended.
    if last is None or (record.awaits_deep and plan.has_new_version and plan.is_steady):
        cooled = 0.0
    elif record.aborted and record.aborted.retry_after_s:
        cooled = last + obeyed_s(record.aborted.retry_after_s, schedule)
    else:
        cooled = last + schedule.deep_cooldown_s
    verdict = record.verdict
    if verdict and verdict.depth == "deep" and plan.parsed_at is not None and not record.retagged:
        return max(cooled, plan.parsed_at + REVALIDATE_AFTER_S)
    return cooled
