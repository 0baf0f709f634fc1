"""The rule itself. A verdict counts only while its fingerprint is the file's."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

State = Literal["usable", "unusable", "unknown"]
Cause = Literal["invalid", "unreachable", "no-verdict", "stale-verdict"]
Reason = Literal["parse-error", "empty"]
Depth = Literal["shallow", "deep"]


class Value(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Frozen, equal by value, camelCase in JSON. Values form no cycles, so the collector can skip them."""


class Reachability(Value, frozen=True, kw_only=True):
    """Whether a distribution answers, and which version of the file it serves."""

    reachable: bool
    fingerprint: str | None = None


class ValidityVerdict(Value, frozen=True, kw_only=True):
    """Whether the version of a file with this fingerprint parses."""

    valid: bool
    reason: Reason | None = None
    message: str | None = None
    validated_fingerprint: str | None = None
    depth: Depth


class Usability(Value, frozen=True, kw_only=True):
    """The answer. `shallow` marks one that rests on the start of the file alone."""

    state: State
    cause: Cause | None = None
    shallow: bool = False


UNREACHABLE = Usability(state="unusable", cause="unreachable")
NO_VERDICT = Usability(state="unknown", cause="no-verdict")
STALE_VERDICT = Usability(state="unknown", cause="stale-verdict")
_BY_VERDICT = {
    (True, "deep"): Usability(state="usable"),
    (True, "shallow"): Usability(state="usable", shallow=True),
    (False, "deep"): Usability(state="unusable", cause="invalid"),
    (False, "shallow"): Usability(state="unusable", cause="invalid", shallow=True),
}


def usability(reachability: Reachability, verdicts: Iterable[ValidityVerdict]) -> Usability:
    """Roll the two signals up. Unreachable wins; then a fresh deep verdict; then a fresh shallow one."""
    if not reachability.reachable:
        return UNREACHABLE
    verdicts = tuple(verdicts)
    if not verdicts:
        return NO_VERDICT
    verdict = deciding_verdict(reachability.fingerprint, verdicts)
    return STALE_VERDICT if verdict is None else _BY_VERDICT[verdict.valid, verdict.depth]


def deciding_verdict(fingerprint: str | None, verdicts: Iterable[ValidityVerdict]) -> ValidityVerdict | None:
    """The first fresh deep verdict, else the first fresh one."""
    # Two missing fingerprints say nothing about being the same file.
    if fingerprint is None:
        return None
    first = None
    for verdict in verdicts:
        if verdict.validated_fingerprint == fingerprint:
            if verdict.depth == "deep":
                return verdict
            first = first or verdict
    return first
