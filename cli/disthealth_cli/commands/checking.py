"""For publishers: commands that need no broker."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from disthealth_catalog.settings import SourceLimits
from disthealth_cli.options import Endpoints, ShowAll
from disthealth_cli.settings import CheckSettings
from disthealth_core.settings import WebSettings

if TYPE_CHECKING:
    from disthealth.documents import Notice
    from disthealth_cli.reports import ReportWriter

Sources = Annotated[
    list[str] | None, typer.Argument(metavar="SOURCE...", help="A file, a URL, or - for standard input.")
]


def list_sources(
    *,
    sources: Sources = None,
    catalog_endpoints: Endpoints = None,
    output: Annotated[Literal["table", "json", "csv"], typer.Option("--format", help="The output.")] = "table",
    web: WebSettings,
    reading: SourceLimits,
) -> None:
    """List what the sources declare, without probing it."""
    from disthealth_cli import terminal
    from disthealth_cli.check import whole
    from disthealth_cli.check.strict import unprobed
    from disthealth_cli.check.targets import sources_named
    from disthealth_cli.reports import report_in
    from disthealth_core.http.web import Web
    from disthealth_rollup.views.status import status_of

    async def work() -> None:
        named = sources_named(sources, catalog_endpoints)
        async with Web(web) as client, whole.catalogue_of(client, named, reading) as catalogue:
            report = report_in("listing" if output == "table" else output)
            for distribution in catalogue:
                report.add(status_of(unprobed(distribution.declaration)))
            _finish(report, catalogue.warnings)

    if not (sources or catalog_endpoints):
        terminal.fail("Name a source: a file, a URL, - for standard input, or --catalog-endpoint URL.")
    terminal.run(work())


def check(
    *,
    sources: Sources = None,
    catalog_endpoints: Endpoints = None,
    urls: Annotated[list[str] | None, typer.Option("--url", metavar="URL", help="One distribution.")] = None,
    endpoints: Annotated[list[str] | None, typer.Option("--sparql", metavar="URL", help="One SPARQL endpoint.")] = None,
    files: Annotated[list[Path] | None, typer.Option("--file", help="A local file, read to its end.")] = None,
    media_type: Annotated[str | None, typer.Option(help="The declared type of --url or --file.")] = None,
    fail_on: Annotated[Literal["error", "warning"], typer.Option(help="What makes the exit status 1.")] = "error",
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier JSON report. Exit 1 if a column or most records are gone since.")
    ] = None,
    output: Annotated[
        Literal["table", "json", "csv", "shacl", "dqv", "dqv-graphs", "junit"],
        typer.Option("--format", help="The output."),
    ] = "table",
    show_all: ShowAll = False,
    settings: CheckSettings,
    verbose: Annotated[bool, typer.Option("--verbose", help="Print each request on standard error.")] = False,
) -> None:
    """Check every distribution now, and say what to fix."""
    from disthealth_cli import terminal
    from disthealth_cli.check import whole
    from disthealth_cli.check.baseline import FAILS_THE_GATE, Baseline
    from disthealth_cli.check.targets import sources_named
    from disthealth_cli.reports import report_in
    from disthealth_core.http.visit import request_log
    from disthealth_core.messages.outcomes import counts_against

    async def work() -> bool:
        if verbose:
            request_log.setLevel("DEBUG")
        targets = whole.Targets(
            sources=sources_named(sources, catalog_endpoints),
            urls=urls or (),
            endpoints=endpoints or (),
            files=files or (),
            media_type=media_type,
        )
        warnings: list[Notice] = []
        earlier = Baseline.read(baseline) if baseline else None
        checked = await whole.check(
            targets, replace(settings, deep=True) if earlier else settings, on_warning=warnings.append
        )
        statuses = [status for _, status in checked]
        statuses = earlier.compared(statuses) if earlier else statuses
        report = report_in(output, show_all=show_all, fail_on_warning=fail_on == "warning")
        for (distribution, _), status in zip(checked, statuses, strict=True):
            report.add(status, distribution.mentions)
        _finish(report, warnings)
        lost = [f"{one.url}: {why.message}" for one in statuses for why in one.warnings if why.code in FAILS_THE_GATE]
        lost += [f"{one.url}: {one.message or one.problem}" for one in statuses if earlier and one.problem]
        if earlier and targets.sources:
            lost += [f"{one.url}: The catalogue no longer has it." for one in earlier.dropped_from(statuses)]
        for line in lost:
            terminal.note(f"Fails against the baseline: {line}")
        is_warned = any(counts_against(one.code) for one in chain(warnings, *(one.warnings for one in statuses)))
        return bool(lost) or any(one.problem for one in statuses) or (fail_on == "warning" and is_warned)

    if not (sources or catalog_endpoints or urls or endpoints or files):
        terminal.fail("Name what to check: a description (a file, a URL or -), --url, --sparql or --file.")
    if media_type and not (urls or files):
        terminal.fail("--media-type goes with --url or --file.")
    if terminal.run(work()):
        raise typer.Exit(1)


def _finish(report: "ReportWriter", warnings: "list[Notice]") -> None:
    """Warnings about a source as a whole go to standard error, and into a JSON report too."""
    from disthealth_cli import terminal

    report.finish({"warnings": warnings} if warnings else None)
    for warning in warnings:
        terminal.note(f"Warning: {warning.message}")
