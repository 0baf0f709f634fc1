"""What the rollup's news comes to, for a digest: one line for each distribution that is worse or better off."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from disthealth.documents import Status
from disthealth_core.messages.incidents import Incident
from disthealth_core.messages.queries import News
from disthealth_core.urls import host_of

DIGESTED = ("broken", "mended", "withdrawn")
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
    """Give it the news in order. What broke and was mended in between is left out.

    What falls in a host's incident is left out too, unless it is still down when the host has settled.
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

    def add(self, news: News) -> None:
        key, item = news.id, DigestItem(news.url, news.message)
        self._withdrawn.pop(key, None)
        if news.kind == "withdrawn":
            self._broken.pop(key, None)
            self._mended.pop(key, None)
            self._withdrawn[key] = DigestItem(news.url)
        elif news.kind == "broken":
            if self._mended.pop(key, None) or (news.label == "unreachable" and self._fell_in_incident(news)):
                return
            was_unusable = news.previous in ("unreachable", "invalid")
            if key in self._broken or not was_unusable or self._returned_from_incident(news):
                self._broken[key] = item
        elif news.kind == "mended" and not (self._broken.pop(key, None) or self._returned_from_incident(news)):
            self._mended[key] = DigestItem(news.url)

    def add_unreachable(self, status: Status) -> None:
        """For each distribution of the hosts in `settled` that is unreachable now."""
        outages = self.settled.get(host_of(status.url), ())
        if status.since and any(one.start <= status.since <= one.end for one in outages):
            self._broken[status.id] = DigestItem(status.url, status.message)

    def digest(self) -> Digest:
        sections = (self._broken, self._mended, self._withdrawn)
        return Digest(*(sorted(items.values(), key=lambda item: item.url) for items in sections))

    def _fell_in_incident(self, news: News) -> bool:
        return any(one.start <= news.time <= one.end for one in self._outages.get(host_of(news.url), ()))

    def _returned_from_incident(self, news: News) -> bool:
        outages = self._outages.get(host_of(news.url), ())
        return news.previous == "unreachable" and any(one.start <= news.time <= one.settled_at for one in outages)


def _outages(incidents: Iterable[Incident], settling: timedelta) -> dict[str, list[_Outage]]:
    by_host: defaultdict[str, list[_Outage]] = defaultdict(list)
    for incident in sorted(incidents, key=lambda one: one.opened_at):
        if incident.host:
            outages, start, end = by_host[incident.host], incident.opened_at - _BEFORE_OPENING, incident.closed_at
            if outages and incident.opened_at <= outages[-1].settled_at:
                start = outages.pop().start
            outages.append(_Outage(start, end, end + settling) if end else _Outage(start, _NEVER, _NEVER))
    return by_host
