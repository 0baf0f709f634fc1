"""Where the web page and the HTTP API are served, and to whom."""

import socket
from dataclasses import dataclass
from typing import Annotated

from disthealth_core.settings import PublicPage, option


@dataclass(frozen=True, kw_only=True, repr=False)
class GatewaySettings(PublicPage):
    host: Annotated[str, option("The address for the web page and the API.")] = "127.0.0.1"
    port: Annotated[int, option("Their port.", ge=1, le=65535)] = 8080
    token: Annotated[str | None, option("For writes over HTTP. By default, one that the data folder keeps.")] = None
    public_check: Annotated[bool, option("Let anybody use the validator.", "--public-check")] = False

    def own_url(self) -> str:
        """For links, when no public URL is given."""
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"
