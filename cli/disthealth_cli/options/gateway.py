"""The web page and the HTTP API."""

from dataclasses import dataclass
from typing import Annotated

import typer


@dataclass(frozen=True)
class GatewayOptions:
    host: Annotated[str, typer.Option(help="The address for the web page and the API.")] = "127.0.0.1"
    port: Annotated[int, typer.Option(min=1, max=65535, help="Their port.")] = 8080
    token: Annotated[str | None, typer.Option(help="For writes over HTTP. [default: one kept in the data folder]")] = (
        None
    )
    public_check: Annotated[bool, typer.Option("--public-check", help="Let anybody use the validator.")] = False
