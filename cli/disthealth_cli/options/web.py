"""How to make requests, and how many at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from disthealth_cli.options.values import duration_option, file_option, written

if TYPE_CHECKING:
    from disthealth_core.http.web import WebSettings


@dataclass(frozen=True)
class WebOptions:
    timeout: Annotated[float, duration_option("The time for one probe request, in all.")] = written("5s")
    stall_timeout: Annotated[float, duration_option("How long a source or a whole dump may be silent.")] = written(
        "30s"
    )
    allow_private: Annotated[bool, typer.Option("--allow-private", help="Request non-public addresses too.")] = False
    contact: Annotated[str | None, typer.Option(help="A URL or e-mail address for the User-Agent.")] = None
    ca_bundle: Annotated[Path | None, file_option("Certificates to trust beside the system's.")] = None
    policy: Annotated[Path | None, file_option("A TOML file of rules: what to skip, excuse, pace or log in to.")] = None

    def settings(self) -> "WebSettings":
        from disthealth_core.http.web import WebSettings

        return WebSettings(
            timeout_s=self.timeout,
            silence_s=self.stall_timeout,
            allow_private=self.allow_private,
            contact=self.contact,
            ca_bundle=self.ca_bundle,
            policy=self.policy,
        )


@dataclass(frozen=True)
class LoadOptions:
    concurrency: Annotated[int, typer.Option(min=1, max=4096, help="Probes at once, in one process.")] = 64
    per_host: Annotated[int, typer.Option(min=1, max=4096, help="Requests at once to one host.")] = 4
