"""What happened to one distribution, for people.

Changes alone would not tell it: a failure within grace is no change, and neither is a 404 that becomes a 401.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from msgspec import Meta

from disthealth.documents import Change, ChangeData, Label, Outcome, Time
from disthealth.rule import Cause, Value
from disthealth_core.messages.events import Probed
from disthealth_core.messages.observations import Observation

_LABELS: dict[Cause | None, Label] = {
    None: "usable",
    "invalid": "invalid",
    "unreachable": "unreachable",
    "no-verdict": "reachable",
    "stale-verdict": "changed",
}


class Moment(Value, frozen=True, kw_only=True, omit_defaults=False):
    """How the distribution stood from `time` on. `outcome` and `statusCode` are of the latest probe."""

    time: Time
    what: Annotated[Literal["probe", "verdict", "withdrawn"], Meta(description="What brought it about.")]
    label: Label | None = None
    shallow: bool = False
    reachable: Annotated[bool, Meta(description="Stays true while its probes fail within grace.")] = False
    outcome: Outcome | None = None
    status_code: int | None = None
    message: str | None = None


def timeline(changes: Iterable[Change], probes: Mapping[int, Probed]) -> list[Moment]:
    """Oldest first. `probes` are by their position in the log, and include those that caused a change."""
    changed = {change.data.caused_by: change for change in changes}
    moments: list[Moment] = []
    standing: ChangeData | None = None
    seen: Observation | None = None
    for position in sorted({*changed, *probes}):
        change, probe = changed.get(position), probes.get(position)
        if probe and _is_telling(probe.data.observation):
            seen = probe.data.observation
        standing = change.data if change else standing
        if standing is None:
            continue
        moment = _moment((probe or changed[position]).time, standing, seen, by_probe=probe is not None)
        if not moments or _essence(moment) != _essence(moments[-1]):
            moments.append(moment)
        if standing.current is None:
            standing = seen = None
    return moments


def _is_telling(seen: Observation) -> bool:
    return seen.outcome == "ok" or seen.is_failure or seen.is_off_limits


def _moment(time: Time, standing: ChangeData, seen: Observation | None, *, by_probe: bool) -> Moment:
    if standing.current is None:
        return Moment(time=time, what="withdrawn")
    label = _LABELS[standing.current.cause]
    if seen and label == "reachable" and (seen.is_off_limits or (seen.excused and seen.is_failure)):
        label = "unchecked"
    return Moment(
        time=time,
        what="probe" if by_probe else "verdict",
        label=label,
        shallow=standing.current.shallow,
        reachable=label not in ("unreachable", "unchecked"),
        outcome=seen.outcome if seen else None,
        status_code=seen.status_code if seen else None,
        message=seen.message if seen and seen.outcome != "ok" else standing.message,
    )


def _essence(moment: Moment) -> object:
    """What makes a moment worth telling apart from the one before it."""
    if moment.outcome in ("ok", None):
        return moment.label, moment.shallow, moment.message
    # Without a status, only the words tell a refused connection from an expired certificate. Their figures vary.
    how = moment.status_code or re.sub(r"\d+", "", moment.message or "")
    return moment.label, moment.shallow, moment.outcome, how
