"""What a host's robots.txt says to disthealth by name.

Groups for `*` are left alone: they are meant for crawlers, and a download in a catalogue is an invitation.
"""

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from yarl import URL

from disthealth_core.content.signatures import without_gzip
from disthealth_core.http.answer import Answer
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.fetch_cache import FetchCache
from disthealth_core.http.limiter import Limiter
from disthealth_core.http.policy_file import MAX_PACE_S
from disthealth_core.urls import host_of

if TYPE_CHECKING:
    from protego import Protego

AGENT = "disthealth"
# RFC 9309 has a crawler read at least this much.
MAX_ROBOTS_BYTES = 500 * 1024
_FRESH_S, _UNKNOWN_FRESH_S = 24 * 3600.0, 3600.0
_CACHE_BYTES, _ENTRY_BYTES = 20_000_000, 200
_AGENT_LINE = re.compile(r"^[ \t]*user[- ]?agent[ \t:]+([a-z_-]*)[^\r\n]*", re.IGNORECASE | re.MULTILINE)


class RobotRules(NamedTuple):
    """Without `groups`, everything is allowed."""

    groups: "Protego | None" = None
    # Of the text that they were read from.
    size: int = 0
    # The host gave no answer to go by, so it is asked again sooner.
    is_unknown: bool = False

    def allows(self, url: str) -> bool:
        return self.groups is None or self.groups.can_fetch(url, AGENT)

    @property
    def delay_s(self) -> float:
        delay_s = self.groups.crawl_delay(AGENT) if self.groups else None
        return min(delay_s, MAX_PACE_S) if delay_s and delay_s > 0 else 0.0


class Robots:
    """Reads each origin's robots.txt once a day."""

    def __init__(self, fetch: Callable[[str], Awaitable[bytes]], limiter: Limiter) -> None:
        self._fetch, self._limiter = fetch, limiter
        # The last rules of each origin that has any for us. They hold while its robots.txt cannot be read.
        self._last: dict[str, RobotRules] = {}
        self._cache = FetchCache[RobotRules](
            fresh_s=lambda rules: _UNKNOWN_FRESH_S if rules.is_unknown else _FRESH_S,
            size_of=lambda rules: _ENTRY_BYTES + rules.size,
            max_size=_CACHE_BYTES,
        )

    async def rules_for(self, url: URL) -> RobotRules:
        return await self._cache.get(f"{url.scheme}://{url.raw_authority}", self._read)

    async def _read(self, origin: str) -> RobotRules:
        try:
            rules = rules_in(await self._fetch(f"{origin}/robots.txt"))
        except RequestFailedError as failure:
            if failure.outcome == "rate-limited" and failure.status is None:
                # We did not ask, and may not ask for anything else either.
                raise
            # RFC 9309 has a crawler stay away after a 5xx, but that would hide the very outages that we look for.
            if failure.status is None or failure.status >= 500 or failure.reason == "rate-limited":
                return self._last.get(origin, RobotRules())._replace(is_unknown=True)
            rules = RobotRules()
        self._last.pop(origin, None)
        if rules.groups:
            self._last[origin] = rules
        self._limiter.keep_pace(host_of(origin), rules.delay_s)
        return rules


async def text_of_robots(answer: Answer) -> bytes:
    answer.require_success()
    return without_gzip(await answer.read_up_to(MAX_ROBOTS_BYTES), MAX_ROBOTS_BYTES)


def rules_in(robots_txt: bytes) -> RobotRules:
    text = "\n".join(robots_txt.decode("utf-8-sig", "replace").splitlines())
    if AGENT not in text.lower():
        return RobotRules()
    from protego import Protego

    # Protego would fall back on `*`, or on any name that ours starts with, so the other groups get another name.
    renamed = _AGENT_LINE.sub(lambda line: f"User-agent: {AGENT if line[1].lower() == AGENT else 'other'}", text)
    return RobotRules(Protego.parse(renamed), len(text))
