"""The settings of a strict check."""

from typing import TYPE_CHECKING, Annotated

import typer

from disthealth_cli.options.content import DeepOptions
from disthealth_cli.options.web import LoadOptions

if TYPE_CHECKING:
    from disthealth_cli.check.strict import StrictSettings

MaxPerDataset = Annotated[int, typer.Option(min=0, help="The most distributions of one dataset to check; 0 for all.")]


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
    )
