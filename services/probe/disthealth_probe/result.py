"""What a probe ends in."""

from msgspec import Struct

from disthealth.rule import ValidityVerdict
from disthealth_core.content.findings import Parsed
from disthealth_core.http.failures import RequestFailedError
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
            )
        )

    def report(self, *, grace_s: float = 0, job: str | None = None, took_ms: int = 0) -> ProbeReport:
        return ProbeReport(
            observation=self.observation, verdict=self.verdict, grace_s=grace_s, job=job, took_ms=took_ms
        )
