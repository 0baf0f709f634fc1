"""What the command line gives the gateway."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field

from disthealth.documents import Status
from disthealth_core.messages.sources import Source

# The strict path on a URL or a pasted description: first the number of distributions, then each Status.
Checker = Callable[[Source | bytes], AsyncGenerator[int | Status, None]]


@dataclass(frozen=True, kw_only=True)
class GatewaySettings:
    # With an empty token, nobody may write.
    token: str = field(repr=False)
    public_check: bool = False
    # Health fails while one of these has no instance at work.
    expected_services: tuple[str, ...] = ()
