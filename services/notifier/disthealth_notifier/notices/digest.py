"""What a run of changes comes to, for a digest: one line for each distribution that is worse or better off."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from disthealth.documents import Change, Status
from disthealth.rule import Usability
from disthealth_core.messages.incidents import Incident
from disthealth_core.urls import host_of

# Without grace, the changes come first and the incident opens once probes have confirmed it.
_BEFORE_OPENING = timedelta(minutes=10)
_NEVER = datetime.max.replace(tzinfo=UTC)


class DigestItem(NamedTuple):
    url: str
    message: str | None = None


class Digest(NamedTuple):
    broken: list[DigestItem]
    mended: list[DigestItem]
    withdrawn: list[DigestItem]


class _Outage(NamedTuple):
    """One or more incidents of a host, with no calm between them."""

    start: datetime
    end: datetime
    # After a host is back, each of its distributions recovers at its own next probe. By this time all have had one.
    settled_at: datetime


class DigestMaker:
    """Give it the changes in order. What broke and was mended in between is no news, and neither is a new link.

    What falls in a host's incident is no news either, unless it is still down when the host has settled.
    """

    def __init__(self, incidents: Iterable[Incident], interval_s: float, since: datetime, until: datetime) -> None:
        self._outages = _outages(incidents, timedelta(seconds=max(2 * interval_s, 60)))
        # By host: the outages that settled in the time that this digest covers.
        self.settled = {
            host: found
            for host, outages in self._outages.items()
            if (found := [one for one in outages if since < one.settled_at <= until])
        }
        self._broken: dict[str, DigestItem] = {}
        self._mended: dict[str, DigestItem] = {}
        self._withdrawn: dict[str, DigestItem] = {}

    def add(self, change: Change) -> None:
        key, data = change.subject, change.data
        item = DigestItem(data.url, data.message)
        self._withdrawn.pop(key, None)
        if data.current is None:
            self._broken.pop(key, None)
            self._mended.pop(key, None)
            self._withdrawn[key] = item
        elif _is_unusable(data.current):
            if self._mended.pop(key, None) or (data.current.cause == "unreachable" and self._fell_in_incident(change)):
                return
            if key in self._broken or not _is_unusable(data.previous) or self._returned_from_incident(change):
                self._broken[key] = item
        elif _is_unusable(data.previous):
            is_untold = self._broken.pop(key, None) or self._returned_from_incident(change)
            # Here a message says why it is not checked any more, and that is no repair.
            if not (is_untold or data.message):
                self._mended[key] = item

    def add_unreachable(self, status: Status) -> None:
        """For each distribution of the hosts in `settled` that is unreachable now."""
        outages = self.settled.get(host_of(status.url), ())
        if status.since and any(one.start <= status.since <= one.end for one in outages):
            self._broken[status.id] = DigestItem(status.url, status.message)

    def digest(self) -> Digest:
        sections = (self._broken, self._mended, self._withdrawn)
        return Digest(*(sorted(items.values(), key=lambda item: item.url) for items in sections))

    def _fell_in_incident(self, change: Change) -> bool:
        return any(one.start <= change.time <= one.end for one in self._outages_at(change))

    def _returned_from_incident(self, change: Change) -> bool:
        was_unreachable = change.data.previous is not None and change.data.previous.cause == "unreachable"
        return was_unreachable and any(one.start <= change.time <= one.settled_at for one in self._outages_at(change))

    def _outages_at(self, change: Change) -> list[_Outage]:
        return self._outages.get(host_of(change.data.url), [])


def _outages(incidents: Iterable[Incident], settling: timedelta) -> dict[str, list[_Outage]]:
    by_host: defaultdict[str, list[_Outage]] = defaultdict(list)
    for incident in sorted(incidents, key=lambda one: one.opened_at):
        if incident.host:
            outages, start, end = by_host[incident.host], incident.opened_at - _BEFORE_OPENING, incident.closed_at
            if outages and incident.opened_at <= outages[-1].settled_at:
                start = outages.pop().start
            outages.append(_Outage(start, end, end + settling) if end else _Outage(start, _NEVER, _NEVER))
    return by_host


def _is_unusable(usability: Usability | None) -> bool:
    return usability is not None and usability.state == "unusable"
