"""What one probe saw, and whose fault each outcome is."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from disthealth._rule import Value
from disthealth._verdicts import RDF_TYPES
from disthealth.documents import Notice, Outcome

# These may pass by themselves, so the lenient path gives them grace.
TRANSIENT: frozenset[Outcome] = frozenset(
    {"network-error", "server-error", "not-found", "auth-required", "http-error", "sparql-failed"}
)
# These say something about us, and nothing about the distribution.
OURS: frozenset[Outcome] = frozenset({"rate-limited", "not-checked"})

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

    @property
    def pause_s(self) -> float:
        return pause_after_429(self.retry_after_s)


def pause_after_429(retry_after_s: float | None) -> float:
    return DEFAULT_RETRY_AFTER_S if retry_after_s is None else max(retry_after_s, 1.0)
