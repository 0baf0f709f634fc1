"""What a run of changes comes to, for a digest: one line for each distribution that is worse or better off."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

from disthealth.documents import Change
from disthealth.rule import Usability
from disthealth_core.messages.incidents import Incident
from disthealth_core.urls import host_of

# Without grace, the changes come first and the incident opens once probes have confirmed it.
_BEFORE_OPENING = timedelta(minutes=10)


class DigestItem(NamedTuple):
    url: str
    message: str | None = None


class Digest(NamedTuple):
    broken: list[DigestItem]
    mended: list[DigestItem]
    withdrawn: list[DigestItem]


class DigestMaker:
    """Give it the changes in order. What broke and was mended in between is no news, and neither is a new link."""

    def __init__(self, incidents: Iterable[Incident], interval_s: float) -> None:
        self._incidents: defaultdict[str, list[Incident]] = defaultdict(list)
        for incident in incidents:
            if incident.host:
                self._incidents[incident.host].append(incident)
        # After a host is back, each of its distributions recovers at its own next probe.
        self._after_closing = timedelta(seconds=max(2 * interval_s, 60))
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
        elif _is_unusable(data.previous) and not (self._broken.pop(key, None) or self._returned_from_incident(change)):
            self._mended[key] = item

    def digest(self) -> Digest:
        sections = (self._broken, self._mended, self._withdrawn)
        return Digest(*(sorted(items.values(), key=lambda item: item.url) for items in sections))

    def _fell_in_incident(self, change: Change) -> bool:
        return self._is_near_incident(change, _BEFORE_OPENING, timedelta())

    def _returned_from_incident(self, change: Change) -> bool:
        was_unreachable = change.data.previous is not None and change.data.previous.cause == "unreachable"
        return was_unreachable and self._is_near_incident(change, timedelta(), self._after_closing)

    def _is_near_incident(self, change: Change, before: timedelta, after: timedelta) -> bool:
        return any(
            one.opened_at - before <= change.time and (one.closed_at is None or change.time <= one.closed_at + after)
            for one in self._incidents.get(host_of(change.data.url), ())
        )


def _is_unusable(usability: Usability | None) -> bool:
    return usability is not None and usability.state == "unusable"
