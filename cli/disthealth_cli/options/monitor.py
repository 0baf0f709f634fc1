"""What a monitor stores, and how often it looks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from disthealth_cli.options.values import duration, duration_option, size_option, written


@dataclass(frozen=True)
class MonitorOptions:
    data_dir: Annotated[Path, typer.Option(resolve_path=True, help="The folder for what is stored.")] = written(
        "disthealth-data"
    )
    replicas: Annotated[int, typer.Option(min=1, max=5, help="Copies of each stream, on a cluster.")] = 1
    interval: Annotated[float, duration_option("How often to probe, and to read the sources.")] = written("24h")
    grace: Annotated[float, duration_option("How long a transient failure is forgiven.", duration)] = written("7d")
    deep: Annotated[bool, typer.Option(help="Parse whole dumps; or leave that to an outside importer.")] = True
    deep_cooldown: Annotated[float, duration_option("The least time between two deep parses of one dump.")] = written(
        "24h"
    )
    deep_budget: Annotated[int, size_option("How much to download for deep parses from one host in a day.")] = written(
        "10GB"
    )
