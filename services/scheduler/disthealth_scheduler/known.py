"""What a probe is told of the earlier ones, so that it can spare the host."""

from disthealth.verdicts import SMALL_BODY_BYTES
from disthealth_core.messages.fingerprint import needs_bytes
from disthealth_core.messages.jobs import Known
from disthealth_scheduler.plan import Plan

# HEAD may go on answering for a file that GET no longer gives, or that was replaced in place.
READ_EVERY = 7


def known_of(plan: Plan, *, from_nothing: bool = False) -> Known:
    """`from_nothing` leaves out all that would spare the probe any work."""
    record, seen = plan.record, plan.record.last_ok
    if seen is None:
        return Known()
    # An answer from a service's description, in place of its root, leaves no fingerprint. Without a latest probe, the
    # answer is too old to go by, or came from a former URL.
    has_answered = seen.fingerprint is not None and record.latest is not None
    if from_nothing:
        return Known(has_answered=has_answered)
    is_in_doubt = (
        record.failures > 0
        or record.redeclared
        or record.deferred is not None
        or (record.aborted is not None and record.aborted.download_failed)
    )
    was_read_lately = seen.start_digest is not None and plan.unread_probes < READ_EVERY - 1
    return Known(
        fingerprint=seen.fingerprint,
        etag=seen.etag,
        # A file that has a reader and no verdict is read until it gets one.
        judged=was_read_lately and not is_in_doubt and (record.verdict is not None or seen.syntax is None),
        syntax=seen.syntax,
        shallow_only=seen.shallow_only,
        warnings=seen.warnings,
        served=seen.served,
        skips_head=(seen.size or 0) <= SMALL_BODY_BYTES or (seen.syntax is not None and needs_bytes(seen.fingerprint)),
        has_answered=has_answered,
    )
