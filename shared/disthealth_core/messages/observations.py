"""What one probe saw, and whose fault each outcome is."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from disthealth.documents import Evidence, Notice, Outcome, Time
from disthealth.rule import Value

# These say something about us, and nothing about the distribution.
INCONCLUSIVE_OUTCOMES: frozenset[Outcome] = frozenset({"rate-limited", "not-checked"})

# Why there is no verdict. In the log it is the code of a warning, or else the outcome of the same name.
Reason = Literal[
    # These pass, so what was known before still stands.
    "rate-limited",
    "not-ready",
    "own-trouble",
    "not-checked",
    "redacted",
    # We may not look, or cannot, and that will not pass by itself.
    "bot-wall",
    "restricted",
    "robots",
    "skipped",
    "url-too-long",
    # It is reachable, and its contents could not be judged.
    "not-judged",
]
REASONS: dict[str, Reason] = {reason: reason for reason in get_args(Reason)}
OFF_LIMITS_CODES: frozenset[Reason] = frozenset({"bot-wall", "restricted", "robots", "skipped", "url-too-long"})
# The warning of a Status that would be unusable without a rule of the policy.
EXCUSED = "excused"

DEFAULT_RETRY_AFTER_S = 60.0
Seconds = Annotated[float, Meta(ge=0, le=4e9)]


class Observation(Value, frozen=True, kw_only=True):
    outcome: Outcome
    status_code: int | None = None
    message: str | None = None
    fingerprint: str | None = None
    etag: str | None = None
    # The media type that the contents are read as; None when no reader knows them.
    syntax: str | None = None
    # What was served in place of the declared type: the cause of a mismatch, or a header that the bytes overruled.
    served: str | None = None
    retry_after_s: Seconds | None = None
    warnings: tuple[Notice, ...] = ()
    # No deep parse exists for `syntax`, so the file is never downloaded.
    shallow_only: bool = False
    # The length that the server states for the whole file.
    size: int | None = None
    # Of the first bytes, whenever they were read. It shows a change that the fingerprint hides, and the reverse.
    start_digest: str | None = None
    final_url: str | None = None
    evidence: Evidence | None = None
    # The least time between requests to the host, from the policy or robots.txt.
    pace_s: Seconds | None = None
    # From the policy: what would be unusable is not checked; and the rule's note.
    excused: bool = False
    note: str | None = None
    # The server gave no Last-Modified, or only the time of the request.
    undated: bool = False
    # Its Last-Modified, where the fingerprint has the catalogue's later date instead.
    last_modified: Time | None = None

    @property
    def is_failure(self) -> bool:
        return self.outcome != "ok" and self.outcome not in INCONCLUSIVE_OUTCOMES

    @property
    def is_silence(self) -> bool:
        """No answer came, or it broke off. The cause may be that the monitor is offline."""
        return self.outcome == "network-error" and self.status_code is None

    @property
    def was_answered(self) -> bool:
        """The host gave an HTTP answer, if only its headers."""
        hops = self.evidence.hops if self.evidence else ()
        return self.status_code is not None or (bool(hops) and hops[-1].status_code is not None)

    @property
    def reason(self) -> Reason | None:
        """Why it gives no verdict, if that is nobody's fault."""
        warned = (REASONS[warning.code] for warning in self.warnings if warning.code in REASONS)
        return next(warned, REASONS.get(self.outcome))

    @property
    def is_off_limits(self) -> bool:
        return self.reason in OFF_LIMITS_CODES


def pause_after_429(retry_after_s: float | None) -> float:
    return DEFAULT_RETRY_AFTER_S if retry_after_s is None else max(retry_after_s, 1.0)
