"""When each distribution is next due. Times are Unix times, and 0 is at once."""

from dataclasses import dataclass
from zlib import crc32

from disthealth.documents import Verdict
from disthealth_core.messages.jobs import Known
from disthealth_core.messages.observations import UNDECLARED_COMPRESSION
from disthealth_rollup.fold.record import Record

_DAY_S = 24 * 3600.0
REVALIDATE_AFTER_S = 30 * _DAY_S


@dataclass(frozen=True, kw_only=True)
class Policy:
    interval_s: float = _DAY_S
    grace_s: float = 7 * _DAY_S
    # Many catalogues keep every dump on one small server.
    per_host: int = 4
    deep: bool = True
    deep_cooldown_s: float = _DAY_S


def probe_due(record: Record, policy: Policy) -> float:
    last = record.deferred_at or record.checked_at
    if record.redeclared or last is None:
        return 0.0
    if until := paused_until(record, policy):
        return until
    if record.failures:
        return last.timestamp() + policy.interval_s * min(2.0 ** min(record.failures - 1, 5) / 24, 1)
    # Each has its own moment in the interval, so a catalogue that was added at once is not probed at once for ever.
    earliest = last.timestamp() + policy.interval_s / 24
    moment = policy.interval_s * crc32(record.id.encode()) / 2**32
    return earliest + (moment - earliest) % policy.interval_s


def paused_until(record: Record, policy: Policy) -> float | None:
    """The end of the pause that its host asked for with a 429."""
    if record.deferred and record.deferred_at and record.deferred.outcome == "rate-limited":
        return record.deferred_at.timestamp() + min(record.deferred.pause_s, policy.interval_s)
    return None


def import_due(record: Record, policy: Policy, attempted_at: float = 0.0) -> float | None:
    """`attempted_at` is an import whose outcome may not be in the log yet."""
    if not (policy.deep and record.last_ok and record.last_ok.syntax) or record.failures:
        return None
    # Without a fingerprint, as for an export made on demand, no verdict could ever count.
    if record.fingerprint is None:
        return None
    last = max(attempted_at, record.imported_at.timestamp() if record.imported_at else 0.0)
    cooled = last + policy.deep_cooldown_s if last else 0.0
    if record.aborted and record.aborted.retry_after_s and not attempted_at:
        cooled = last + min(record.aborted.retry_after_s, policy.interval_s)
    verdict = record.verdict
    if isinstance(verdict, Verdict) and verdict.depth == "deep" and not record.retagged:
        return max(cooled, verdict.judged_at.timestamp() + REVALIDATE_AFTER_S)
    return cooled


def known_of(record: Record) -> Known:
    seen = record.last_ok
    if seen is None:
        return Known()
    # After a failure or a new declaration, only the bytes can tell that all is well.
    is_settled = not (record.failures or record.redeclared)
    head_tells_all = all(warning.code != UNDECLARED_COMPRESSION for warning in seen.warnings)
    return Known(
        fingerprint=seen.fingerprint,
        etag=seen.etag,
        judged=is_settled and head_tells_all and record.verdict is not None,
    )
