"""What the probe of a file or of a service works with, and how a finding becomes its report."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache
from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth.rule import ValidityVerdict
from disthealth_core.content.findings import Parsed
from disthealth_core.http.fetch_cache import FetchCache
from disthealth_core.http.samples import Sampler
from disthealth_core.http.web import Visit
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.fingerprint import Version, digest_of
from disthealth_core.messages.jobs import Known
from disthealth_core.messages.observations import Observation
from disthealth_core.settings import DAY_S

# Servers get mended, so what did not work is tried again after this.
_REMEMBERED_S, _REMEMBERED_URLS = 30 * DAY_S, 100_000
_LONGEST_SHARED_S, _SHARED_BYTES = 3600.0, 32_000_000


class Memory:
    """What the probes of one process, or of one check, know of each other. It only saves requests, and may be lost."""

    def __init__(self, interval_s: float | None = None) -> None:
        """`interval_s` is the monitor's. A check sees each distribution once, so nothing grows old in it."""
        # By the hash of a URL: how much speaks against sending it a HEAD, and that it has ignored a Range.
        self.vain_heads: TTLCache[int, int] = TTLCache(_REMEMBERED_URLS, _REMEMBERED_S)
        self.vain_ranges: TTLCache[int, bool] = TTLCache(_REMEMBERED_URLS, _REMEMBERED_S)
        self.shared_s = math.inf if interval_s is None else min(interval_s / 10, _LONGEST_SHARED_S)
        # Answers that serve many distributions, such as the capabilities of a service. Each has a `size`.
        self.shared = FetchCache[Any](
            fresh_s=lambda _: self.shared_s, size_of=lambda one: one.size, max_size=_SHARED_BYTES
        )


@dataclass(slots=True)
class Probing:
    """One probe that is under way."""

    sampler: Sampler
    memory: Memory
    declared: Declaration
    known: Known
    # The report's evidence and final URL come from its latest request.
    visit: Visit
    on_parse: Callable[[Parsed], object] | None


def report_on(seen: Observation, parsed: Parsed | None = None) -> ProbeReport:
    """With the shallow verdict that the parse gives, or else a warning that says why it gives none."""
    verdict = None
    if parsed and parsed.finding != "not-judged":
        is_valid = parsed.finding == "data"
        verdict = ValidityVerdict(
            valid=is_valid,
            reason=None if is_valid else "empty" if parsed.finding == "empty" else "parse-error",
            message=None if is_valid else parsed.message,
            validated_fingerprint=seen.fingerprint,
            depth="shallow",
        )
    elif parsed and parsed.syntax:
        seen = replace(seen, warnings=(*seen.warnings, not_judged(parsed.message)))
    return ProbeReport(observation=seen, verdict=verdict, grace_s=0)


def not_judged(why: str | None) -> Notice:
    return Notice(code="not-judged", message=f"Not judged. {why}")


def report_on_service(probing: Probing, parsed: Parsed) -> ProbeReport:
    """A service has no versions. Its fingerprint stands for the finding, so that no verdict outlives that."""
    answers, digest = probing.visit.trail.answers, digest_of(f"{parsed.syntax} {parsed.finding}".encode())
    parsed = probing.visit.credentials.hidden_in_parse(parsed)
    seen = Observation(
        outcome="ok",
        status_code=answers[-1].status if answers else 200,
        fingerprint=Version().fingerprint(digest),
        syntax=parsed.syntax,
        warnings=parsed.warnings,
        shallow_only=True,
        start_digest=digest,
    )
    return report_on(seen, parsed)
