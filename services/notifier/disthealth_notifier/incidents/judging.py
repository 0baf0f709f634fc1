"""Whether a host is down, judged from a few probes.

At a daily interval, most of a large host's distributions have not been probed since it died. So those that were
probed stand for the rest, as in an opinion poll.
"""

import math
from collections.abc import Collection
from typing import Literal

from disthealth_notifier.incidents.hosts import Host, HostSample

LEAST_AFFECTED = 3
# Failed probes, after the one that raised the suspicion, without which nothing opens.
CONFIRMATIONS = 3
# Probes that are asked for at once; the least when their answers differ; and the most for one suspicion.
PROBES_AT_ONCE, PROBES_FOR_A_MIXED_HOST, MOST_PROBES = 4, 16, 64
# A check of a host that may be back, and how many healthy ones in a row close its incident.
PROBES_IN_A_CHECK, HEALTHY_CHECKS = 5, 3
# Standard deviations. With 3, about ten failures in a row condemn a large host, and chance seldom does.
_Z = 3.0

Finding = Literal["down", "not-down", "out-of-date"]


def finding(host: Host, sample: HostSample) -> Finding | None:
    """None while more probes are needed."""
    down, unheard, polled = len(host.down), _unheard(host, sample), sample.fell + len(sample.held)
    if host.size < LEAST_AFFECTED:
        return "not-down"
    if sample.recovered >= CONFIRMATIONS and not sample.failures:
        return "out-of-date"
    is_confirmed = down >= LEAST_AFFECTED and sample.failures >= CONFIRMATIONS
    unheard_down = max(_least_share(sample.fell, polled) * (polled + unheard) - sample.fell, 0) if unheard else 0
    if is_confirmed and down + unheard_down > host.size / 2:
        return "down"
    # A lone failure is soon dismissed. After a second one, chance could hide a majority in so few probes.
    is_enough = not unheard or polled >= (PROBES_FOR_A_MIXED_HOST if sample.fell else PROBES_AT_ONCE)
    most = affected(host, sample) if is_enough else down + unheard
    if most <= host.size / 2 or most < LEAST_AFFECTED:
        return "not-down"
    return None


def is_known_down(host: Host) -> bool:
    return len(host.down) >= LEAST_AFFECTED and len(host.down) > host.size / 2


def affected(host: Host, sample: HostSample) -> int:
    """Those that are down, and the same share of those not probed yet as of those that were."""
    polled = sample.fell + len(sample.held)
    return len(host.down) + round(_unheard(host, sample) * (sample.fell / polled if polled else 1))


def is_healthy(host: Host, sample: HostSample, asked: Collection[str]) -> bool:
    """Four in five of the distributions asked for answered, and probes made meanwhile say nothing else."""
    answers = [answer for distribution in asked if (answer := sample.answers.get(distribution)) is not None]
    failing = sum(answer is False and distribution in host.down for distribution, answer in sample.answers.items())
    if not answers or failing > host.size / 2 or sample.longest_fall >= LEAST_AFFECTED:
        return False
    # Where every distribution was asked, there is no chance to allow for.
    return sum(answers) >= (0.5 if len(answers) >= host.size else 0.8) * len(answers)


def _unheard(host: Host, sample: HostSample) -> int:
    return len(host.up) - len(sample.held & host.up)


def _least_share(failed: int, polled: int) -> float:
    """The lower end of Wilson's score interval."""
    if not polled:
        return 0.0
    spread = _Z * math.sqrt(failed * (polled - failed) / polled + _Z**2 / 4)
    return (failed + _Z**2 / 2 - spread) / (polled + _Z**2)
