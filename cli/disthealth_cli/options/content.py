"""Which files to judge, and what a deep parse may cost."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from disthealth_cli.options.values import duration_option, size_option, written

if TYPE_CHECKING:
    from disthealth_importer.limits import ImportLimits


@dataclass(frozen=True)
class DeepOptions:
    judge: Annotated[Literal["all", "rdf"], typer.Option(help="The formats that get a verdict.")] = "all"
    imports: Annotated[int, typer.Option(min=1, max=64, help="Deep parses at once, in one process.")] = 4
    parse_processes: Annotated[
        int | None,
        typer.Option(min=1, max=64, help="Processes that share a large RDF file. [default: cores, up to 4]"),
    ] = None
    max_download: Annotated[int, size_option("The largest file to parse deeply.")] = written("100GB")
    max_expansion: Annotated[int, typer.Option(min=1, help="How many times an archive may expand, past 100 MB.")] = 750
    max_import_time: Annotated[float, duration_option("The time for one deep parse.")] = written("24h")

    def limits(self) -> "ImportLimits":
        from disthealth_importer.limits import ImportLimits

        limits = ImportLimits(
            max_download_bytes=self.max_download, max_expansion=self.max_expansion, max_time_s=self.max_import_time
        )
        return replace(limits, processes=self.parse_processes or limits.processes)
