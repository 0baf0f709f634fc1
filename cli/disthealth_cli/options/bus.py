"""How to reach the broker, and how it stores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from disthealth_cli.options.values import file_option, size_option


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


@dataclass(frozen=True)
class BrokerOptions:
    max_store: Annotated[
        int | None,
        size_option(
            "The most that the broker of `up` may store. With --nats, give that broker's max_file_store, "
            "to be warned before it is reached. [default: no limit]"
        ),
    ] = None
    sync: Annotated[
        bool, typer.Option(help="The broker of `up` syncs each write to disk, so that a power cut loses nothing.")
    ] = True
