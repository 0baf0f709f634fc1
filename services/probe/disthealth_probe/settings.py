"""What is probed, and how much at once."""

from dataclasses import dataclass
from typing import Annotated, Literal

from disthealth_core.settings import option


@dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    concurrency: Annotated[int, option("Probes at once, in one process.", ge=1, le=4096)] = 64
    judge: Annotated[Literal["all", "rdf"], option("The formats that get a verdict.")] = "all"
