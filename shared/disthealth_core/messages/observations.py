"""What one probe saw, and whose fault each outcome is."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from disthealth.documents import Evidence, Notice, Outcome
from disthealth.rule import Value
from disthealth.verdicts import RDF_TYPES

# These may pass by themselves, so the lenient path gives them grace.
TRANSIENT_OUTCOMES: frozenset[Outcome] = frozenset(
    {"network-error", "server-error", "not-found", "auth-required", "http-error", "sparql-failed"}
)
# These say something about us, and nothing about the distribution.
INCONCLUSIVE_OUTCOMES: frozenset[Outcome] = frozenset({"rate-limited", "not-checked"})

DEFAULT_RETRY_AFTER_S = 60.0
# A warning that only the bytes give, so a HEAD cannot tell whether it still holds.
UNDECLARED_COMPRESSION = "undeclared-compression"
Seconds = Annotated[float, Meta(ge=0, le=4e9)]
if TYPE_CHECKING:
    Syntax = str
else:
    # Decoded as a literal, each is one string and not a million.
    Syntax = Literal[tuple(sorted(RDF_TYPES))]


class Observation(Value, frozen=True, kw_only=True):
    outcome: Outcome
    status_code: int | None = None
    message: str | None = None
    fingerprint: str | None = None
    etag: str | None = None
    # The RDF type that the contents are read as; None for anything that is not RDF.
    syntax: Syntax | None = None
    # What was served in place of the declared type, for the remedy.
    served: str | None = None
    retry_after_s: Seconds | None = None
    warnings: tuple[Notice, ...] = ()
    # No deep parse exists for `syntax`, so the file is never downloaded.
    shallow_only: bool = False
    size: int | None = None
    # Of the first bytes, when they were read. It shows a change that the fingerprint hides, and the reverse.
    start_digest: str | None = None
    final_url: str | None = None
    evidence: Evidence | None = None
    # The least time between requests to the host, from the policy or robots.txt.
    pace_s: Seconds | None = None
    # From the policy: what would be unusable is not checked; and the rule's note.
    excused: bool = False
    note: str | None = None

    @property
    def pause_s(self) -> float:
        return pause_after_429(self.retry_after_s)


def pause_after_429(retry_after_s: float | None) -> float:
    return DEFAULT_RETRY_AFTER_S if retry_after_s is None else max(retry_after_s, 1.0)
