"""When each distribution is next due, on the scheduler's clock. A time of 0 means at once."""

from zlib import crc32

from disthealth_core.backoff import backoff_s
from disthealth_core.messages.observations import DEFAULT_RETRY_AFTER_S, Observation
from disthealth_core.settings import DAY_S
from disthealth_scheduler.plan import Plan, Reparse
from disthealth_scheduler.settings import Schedule

REVALIDATE_AFTER_S = 30 * DAY_S
# In intervals: the longest that an export goes unseen or unparsed, and the longest that downloads stand in for its
# probes. Only a probe looks at its headers and its redirects.
LONGEST_PERIOD, _PROBED_EVERY = 7, 28
# The time that the listener may take to log a download.
REPORTED_IN_S = 5.0
# An export that is made on demand is often ready within seconds.
_FIRST_POSTPONEMENT_S = 5.0
# A host's Retry-After is obeyed up to the interval, or up to this when the interval is shorter.
_LONGEST_PAUSE_S = 3600.0
# Multiples of the golden ratio stay evenly spread, however many there are.
_GOLDEN = 0.618034


def probe_due(plan: Plan, schedule: Schedule, import_due: float | None) -> float:
    record, last, seen, interval_s = plan.record, plan.probed_at, plan.newest, schedule.interval_s
    if record.redeclared or last is None or seen is None:
        return 0.0
    if plan.passed_over_at is not None:
        return plan.probe_due
    if seen.outcome == "rate-limited":
        return last + pause_s(seen, schedule)
    if plan.postponements:
        backed_off_s = backoff_s(plan.postponements, _FIRST_POSTPONEMENT_S, interval_s)
        return last + max(backed_off_s, obeyed_s(seen.retry_after_s or 0, schedule))
    if record.failures:
        return last + max(backoff_s(record.failures, interval_s / 24, interval_s), pause_s(seen, schedule))
    if record.deferred or not record.is_export:
        return _next_turn(plan, last, interval_s)
    if record.aborted and record.aborted.download_failed and _was_aborted_last(plan):
        return 0.0
    turn = _next_turn(plan, last, interval_s)
    if plan.is_called and plan.called_at is not None:
        return min(turn, plan.called_at)
    # A download that comes a little later will do as well.
    return import_due if import_due is not None and turn < import_due <= last + plan.period * interval_s else turn


def import_due(plan: Plan, schedule: Schedule) -> float | None:
    if not can_be_parsed(plan, schedule):
        return None
    record, cooled, parsed_at = plan.record, _cooled_at(plan, schedule), plan.parsed_at
    verdict = record.verdict
    if verdict is None or verdict.depth != "deep" or parsed_at is None:
        return cooled
    if not record.is_export:
        return cooled if record.retagged else max(cooled, parsed_at + REVALIDATE_AFTER_S)
    interval_s = schedule.interval_s
    if plan.reparse:
        return max(cooled, plan.called_at or 0.0)
    if not verdict.valid:
        return max(cooled, parsed_at + interval_s / 24)
    # The fingerprint covers only its start, so it is parsed at the last turn that comes in time.
    turn, deadline = _next_turn(plan, plan.probed_at or parsed_at, interval_s), parsed_at + LONGEST_PERIOD * interval_s
    # A probe of a file whose start differs at each request would only make it lose its verdict.
    can_wait = turn + plan.period * interval_s <= deadline and (plan.is_steady or record.fingerprint_drifts)
    return max(cooled, deadline if can_wait else min(turn, deadline))


def can_be_parsed(plan: Plan, schedule: Schedule) -> bool:
    record, seen = plan.record, plan.record.last_ok
    if not schedule.deep or seen is None or record.latest is None or record.failures:
        return False
    # Without a fingerprint no verdict could ever count.
    return bool(seen.syntax and not seen.shallow_only and seen.fingerprint)


def download_serves_as_probe(plan: Plan, schedule: Schedule, now: float) -> bool:
    record = plan.record
    if not record.is_export or plan.import_due is None or record.redeclared or record.deferred:
        return False
    return not _was_aborted_last(plan) and now < plan.really_probed_at + _PROBED_EVERY * schedule.interval_s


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


def _next_turn(plan: Plan, last: float, interval_s: float) -> float:
    """Each has its own moment, so a catalogue that was added at once is not probed at once for ever."""
    if plan.turn is None or plan.dataset is None or plan.period == 1:
        earliest = last + interval_s / 24
        return earliest + (interval_s * crc32(plan.record.id.encode()) / 2**32 - earliest) % interval_s
    round_number, place = divmod(plan.turn, plan.period)
    moment = interval_s * (plan.dataset % 7000 / 1000 + place + round_number * _GOLDEN % 1)
    earliest = last + interval_s
    return min(earliest + (moment - earliest) % (plan.period * interval_s), last + LONGEST_PERIOD * interval_s)


def _cooled_at(plan: Plan, schedule: Schedule) -> float:
    record, last = plan.record, plan.imported_at
    # Until a deep parse has judged the new version of an invalid file, nobody knows whether it is mended.
    is_urgent = plan.reparse is Reparse.AT_ONCE or (record.awaits_deep and plan.has_new_version and plan.is_steady)
    if last is not None and plan.awaits_report:
        return last + max(schedule.deep_cooldown_s, REPORTED_IN_S)
    if last is None or is_urgent:
        return 0.0
    if record.aborted and record.aborted.retry_after_s:
        return last + obeyed_s(record.aborted.retry_after_s, schedule)
    return last + schedule.deep_cooldown_s


def _was_aborted_last(plan: Plan) -> bool:
    """No probe has come after that download."""
    is_aborted = plan.record.aborted is not None and not plan.awaits_report
    return is_aborted and (plan.imported_at or 0.0) > (plan.probed_at or 0.0)
