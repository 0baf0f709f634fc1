"""How to read catalogues."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from disthealth_cli.options.values import size_option, written

if TYPE_CHECKING:
    from disthealth_catalog.limits import SourceLimits

Endpoints = Annotated[
    list[str] | None,
    typer.Option("--catalog-endpoint", metavar="URL", help="A SPARQL endpoint to read a catalogue from."),
]


@dataclass(frozen=True)
class SourceOptions:
    max_source_size: Annotated[int, size_option("The largest source, unpacked, all pages together.")] = written("5GB")
    max_pages: Annotated[int, typer.Option(min=1, help="The most pages and linked datasets of one source.")] = 20_000
    max_distributions: Annotated[int, typer.Option(min=1, help="The most distributions of one source.")] = 2_000_000

    def limits(self) -> "SourceLimits":
        from disthealth_catalog.limits import SourceLimits

        return SourceLimits(
            max_bytes=self.max_source_size, max_pages=self.max_pages, max_distributions=self.max_distributions
        )
