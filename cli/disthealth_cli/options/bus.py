"""How to reach the broker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from disthealth_cli.options.values import file_option


@dataclass(frozen=True)
class BusOptions:
    nats: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The broker; several with commas. Commands default to nats://127.0.0.1:4222."),
    ] = None
    nats_creds: Annotated[Path | None, file_option("A NATS credentials file. A password or token goes in the URL.")] = (
        None
    )
    nats_ca: Annotated[Path | None, file_option("The CA that signed the broker's certificate.")] = None
    nats_cert: Annotated[Path | None, file_option("Our certificate, for a broker that asks for one.")] = None
    nats_key: Annotated[Path | None, file_option("The key of that certificate.")] = None
