"""What a host's robots.txt says to disthealth by name.

Groups for `*` are left alone: they are meant for crawlers, and a download in a catalogue is an invitation.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

from disthealth_core.http.policy_file import MAX_PACE_S

if TYPE_CHECKING:
    from protego import Protego

AGENT = "disthealth"
# RFC 9309 has a crawler read at least this much.
MAX_ROBOTS_BYTES = 500 * 1024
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


def rules_in(robots_txt: bytes) -> RobotRules:
    text = "\n".join(robots_txt.decode("utf-8-sig", "replace").splitlines())
    if AGENT not in text.lower():
        return RobotRules()
    from protego import Protego

    # Protego would fall back on `*`, or on any name that ours starts with, so the other groups get another name.
    renamed = _AGENT_LINE.sub(lambda line: f"User-agent: {AGENT if line[1].lower() == AGENT else 'other'}", text)
    return RobotRules(Protego.parse(renamed), len(text))
