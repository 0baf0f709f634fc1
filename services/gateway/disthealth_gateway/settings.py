"""What the command line gives the gateway."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field

from disthealth.documents import Notice, Status
from disthealth_core.messages.sources import Source

# The strict path on a URL or a pasted description, deep or not. It gives the number of distributions, and then
# each Status and each Notice about the description as a whole.
Checker = Callable[[Source | bytes, bool], AsyncGenerator[int | Status | Notice, None]]


@dataclass(frozen=True, kw_only=True)
class GatewaySettings:
    # With an empty token, nobody may write.
    token: str = field(repr=False)
    public_check: bool = False
    # Where others reach the web page. Without it, links use the address that the request came to.
    public_url: str | None = None
