"""What happened to one distribution, for people.

Changes alone would not tell it: a failure within grace is no change, and neither is a 404 that becomes a 401.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from disthealth.documents import Change, ChangeData, Label, Origin, Outcome, Time
from disthealth.rule import Value
from disthealth_core.messages.events import Event, Imported, Probed
from disthealth_core.messages.labels import checked_usability, label_of
from disthealth_core.messages.observations import Observation
from disthealth_core.messages.queries import DataUpdate


class Moment(Value, frozen=True, kw_only=True, omit_defaults=False):
    """How the distribution stood from `time` on. `outcome` and `statusCode` are of the latest probe."""

    time: Time
    what: Annotated[Literal["probe", "verdict", "update", "withdrawn"], Meta(description="What brought it about.")]
    label: Label | None = None
    shallow: bool = False
    reachable: Annotated[bool, Meta(description="Stays true while its probes fail within grace.")] = False
    outcome: Outcome | None = None
    status_code: int | None = None
    message: str | None = None
    url: Annotated[str, Meta(description="The one that it had then.")]
    not_observed: Annotated[bool, Meta(description="No probe told anything, for so long that its state lapsed.")] = (
        False
    )
    origin: Annotated[Origin | None, Meta(description="Of the verdict that arrived at this moment.")] = None
    update: DataUpdate | None = None


def timeline(changes: Iterable[Change], events: Mapping[int, Event], updates: Iterable[DataUpdate]) -> list[Moment]:
    """Oldest first. `events` are its probes and the causes of its changes, by their position in the log."""
    changed = {change.data.caused_by: change for change in changes}
    moments: list[Moment] = []
    current: ChangeData | None = None
    seen: Observation | None = None
    # The first of the probes in a row that told nothing.
    unobserved: Probed | None = None
    for position in sorted({*changed, *events}):
        change, event = changed.get(position), events.get(position)
        current, time = change.data if change else current, (event or changed[position]).time
        if isinstance(event, Probed) and _is_telling(event.data.observation):
            seen, unobserved = event.data.observation, None
        elif isinstance(event, Probed):
            unobserved = unobserved or event
            if change:
                # Its state has lapsed, so it was not observed for all that time.
                seen, time = event.data.observation, max([unobserved.time, *(one.time for one in moments[-1:])])
        if current is None:
            continue
        moment = _moment(time, current, seen, event)
        if not moments or _essence(moment) != _essence(moments[-1]):
            moments.append(moment)
        if current.current is None:
            current = seen = unobserved = None
    return _with_updates(moments, updates)


def _with_updates(moments: list[Moment], updates: Iterable[DataUpdate]) -> list[Moment]:
    """An update changes no state, so it repeats the one that held."""
    for update in updates:
        place = bisect_right(moments, update.time, key=lambda moment: moment.time)
        held = moments[place - 1] if place else Moment(time=update.time, what="update", url=update.url)
        moments.insert(
            place, replace(held, time=update.time, what="update", url=update.url, origin=None, update=update)
        )
    return moments


def _is_telling(seen: Observation) -> bool:
    return seen.outcome == "ok" or seen.is_failure or seen.is_off_limits


def _moment(time: Time, change: ChangeData, seen: Observation | None, cause: Event | None) -> Moment:
    if change.current is None:
        return Moment(time=time, what="withdrawn", url=change.url)
    label = label_of(checked_usability(change))
    if seen and label == "reachable" and (seen.is_off_limits or (seen.excused and seen.is_failure)):
        label = "unchecked"
    return Moment(
        time=time,
        what="probe" if isinstance(cause, Probed) else "verdict",
        label=label,
        shallow=change.current.shallow,
        reachable=label not in ("unreachable", "unchecked"),
        outcome=seen.outcome if seen else None,
        status_code=seen.status_code if seen else None,
        message=seen.message if seen and seen.outcome != "ok" else change.message,
        url=change.url,
        not_observed=label == "unchecked" and seen is not None and not _is_telling(seen),
        origin=_origin(cause),
    )


def _origin(event: Event | None) -> Origin | None:
    if not isinstance(event, Probed | Imported) or event.data.verdict is None:
        return None
    return "probe" if isinstance(event, Probed) else "importer" if event.data.job else "outside"


def _essence(moment: Moment) -> object:
    """What makes a moment worth telling apart from the one before it."""
    if moment.outcome in ("ok", None):
        return moment.label, moment.shallow, moment.message
    # Without a status, only the words tell a refused connection from an expired certificate. Their figures vary.
    how = moment.status_code or re.sub(r"\d+", "", moment.message or "")
    return moment.label, moment.shallow, moment.outcome, how
