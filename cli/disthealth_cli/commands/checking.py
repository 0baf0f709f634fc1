"""For publishers: commands that need no broker."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from disthealth_cli.options import DeepOptions, Endpoints, LoadOptions, ShowAll, SourceOptions, WebOptions

Sources = Annotated[
    list[str] | None, typer.Argument(metavar="SOURCE...", help="A file, a URL, or - for standard input.")
]
MaxPerDataset = Annotated[int, typer.Option(min=0, help="The most distributions of one dataset to check; 0 for all.")]


def list_sources(
    *,
    sources: Sources = None,
    catalog_endpoints: Endpoints = None,
    output: Annotated[Literal["table", "json", "csv"], typer.Option("--format", help="The output.")] = "table",
    web: WebOptions,
    reading: SourceOptions,
) -> None:
    """List what the sources declare, without probing it."""
    from disthealth._http.web import Web
    from disthealth._model.status import status_of
    from disthealth_cli import checking, settings, terminal
    from disthealth_cli.reports import report_in
    from disthealth_cli.strict import unprobed
    from disthealth_cli.targets import sources_named

    async def work() -> None:
        targets = checking.Targets(sources=sources_named(sources, catalog_endpoints))
        async with Web(settings.web_settings(web)) as client:
            distributions = await checking.declared_by(client, targets, settings.source_limits(reading))
        report = report_in("listing" if output == "table" else output)
        for distribution in distributions:
            report.add(status_of(unprobed(distribution.declaration)))
        report.finish()

    if not (sources or catalog_endpoints):
        terminal.fail("Name a source: a file, a URL, - for standard input, or --catalog-endpoint URL.")
    terminal.run(work())


def check(
    *,
    sources: Sources = None,
    catalog_endpoints: Endpoints = None,
    urls: Annotated[list[str] | None, typer.Option("--url", metavar="URL", help="One distribution.")] = None,
    endpoints: Annotated[list[str] | None, typer.Option("--sparql", metavar="URL", help="One SPARQL endpoint.")] = None,
    files: Annotated[list[Path] | None, typer.Option("--file", help="A local dump, parsed to its end.")] = None,
    media_type: Annotated[str | None, typer.Option(help="The declared type of --url or --file.")] = None,
    deep: Annotated[bool, typer.Option(help="Parse whole dumps, not only their first 256 KiB.")] = False,
    max_per_dataset: MaxPerDataset = 100,
    fail_on: Annotated[Literal["error", "warning"], typer.Option(help="What makes the exit status 1.")] = "error",
    output: Annotated[
        Literal["table", "json", "csv", "shacl", "dqv", "junit"], typer.Option("--format", help="The output.")
    ] = "table",
    show_all: ShowAll = False,
    web: WebOptions,
    load: LoadOptions,
    reading: SourceOptions,
    importing: DeepOptions,
) -> None:
    """Check every distribution now, and say what to fix."""
    from disthealth._model.status import counts_against
    from disthealth_cli import checking, settings, terminal
    from disthealth_cli.reports import report_in
    from disthealth_cli.targets import sources_named

    async def work() -> bool:
        targets = checking.Targets(
            sources=sources_named(sources, catalog_endpoints),
            urls=urls or (),
            endpoints=endpoints or (),
            files=files or (),
            media_type=media_type,
        )
        strict = settings.strict_settings(load, importing, deep=deep, max_per_dataset=max_per_dataset)
        checked = await checking.check(targets, settings.web_settings(web), settings.source_limits(reading), strict)
        report = report_in(output, show_all=show_all, fail_on_warning=fail_on == "warning")
        for distribution, status in checked:
            report.add(status, distribution.mentions)
        report.finish()
        if not checked:
            terminal.note("Nothing was checked: no dataset has a distribution with a URL.")
        is_warned = any(counts_against(warning) for _, status in checked for warning in status.warnings)
        return any(status.problem for _, status in checked) or (fail_on == "warning" and is_warned)

    if not (sources or catalog_endpoints or urls or endpoints or files):
        terminal.fail("Name what to check: a description (a file, a URL or -), --url, --sparql or --file.")
    if media_type and not (urls or files):
        terminal.fail("--media-type goes with --url or --file.")
    if terminal.run(work()):
        raise typer.Exit(1)
