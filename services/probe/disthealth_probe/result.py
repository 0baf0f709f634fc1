"""What a probe ends in."""

from msgspec import Struct
from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth.rule import ValidityVerdict
from disthealth_core.content.findings import Parsed
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.policy import Terms
from disthealth_core.http.web import Visit
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.observations import Observation


class ProbeResult(Struct, frozen=True):
    observation: Observation
    verdict: ValidityVerdict | None = None
    parsed: Parsed | None = None

    @classmethod
    def failed(cls, failure: RequestFailedError) -> "ProbeResult":
        return cls(
            Observation(
                outcome=failure.outcome,
                status_code=failure.status,
                message=str(failure),
                retry_after_s=failure.retry_after_s,
                warnings=(Notice(code=failure.code, message=str(failure)),) if failure.code else (),
            )
        )

    def seen_on(self, visit: Visit) -> "ProbeResult":
        """With what the visit's latest request showed on its way: redirects, old TLS, and evidence for a fault."""
        seen, verdict, trail = self.observation, self.verdict, visit.trail
        if seen.outcome == "ok" and (warnings := trail.warnings()):
            seen = replace(seen, warnings=seen.warnings + warnings)
        if final_url := trail.final_url:
            seen = replace(seen, final_url=final_url)
        if seen.outcome != "ok" or (verdict and not verdict.valid):
            seen = replace(seen, evidence=seen.evidence or trail.evidence())
        if seen.message or seen.warnings:
            hide = visit.credentials.hidden_in
            warnings = tuple(replace(one, message=hide(one.message)) for one in seen.warnings)
            message, served = seen.message and hide(seen.message), seen.served and hide(seen.served)
            seen = replace(seen, message=message, served=served, warnings=warnings)
        return self if seen is self.observation else replace(self, observation=seen)

    def under(self, terms: Terms, pace_s: float = 0.0) -> "ProbeResult":
        """The fold has no settings, so what the policy says travels with each observation."""
        pace_s = max(pace_s, terms.pace_s)
        if not (terms.excuse or terms.note or pace_s):
            return self
        seen = replace(self.observation, excused=terms.excuse, note=terms.note, pace_s=pace_s or None)
        return replace(self, observation=seen)

    def report(self, *, grace_s: float = 0, job: str | None = None, took_ms: int = 0) -> ProbeReport:
        return ProbeReport(
            observation=self.observation, verdict=self.verdict, grace_s=grace_s, job=job, took_ms=took_ms
        )
