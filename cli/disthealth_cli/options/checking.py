"""The settings of a strict check."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from disthealth_cli.options.content import DeepOptions
from disthealth_cli.options.web import LoadOptions

if TYPE_CHECKING:
    from disthealth_cli.check.strict import StrictSettings

MaxPerDataset = Annotated[int, typer.Option(min=0, help="The most distributions of one dataset to check; 0 for all.")]


@dataclass(frozen=True)
class TraceOptions:
    verbose: Annotated[bool, typer.Option("--verbose", help="Print each request on standard error.")] = False

    def start(self) -> None:
        if self.verbose:
            from disthealth_core.http.visit import request_log

            request_log.setLevel("DEBUG")


def strict_settings(load: LoadOptions, importing: DeepOptions, *, deep: bool, max_per_dataset: int) -> "StrictSettings":
    from disthealth_cli.check.strict import StrictSettings

    return StrictSettings(
        deep=deep,
        judge=importing.judge,
        concurrency=load.concurrency,
        per_host=load.per_host,
        max_per_dataset=max_per_dataset,
        imports=importing.imports,
        limits=importing.limits(),
        reads_folders=True,
    )
