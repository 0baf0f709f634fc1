"""For operators: changing and listing what is monitored."""

from typing import Annotated

import typer

from disthealth_cli.options import Endpoints, TableOrJson
from disthealth_cli.settings import CheckSettings
from disthealth_core.settings import Address

Sources = Annotated[list[str] | None, typer.Argument(metavar="SOURCE...", help="Files or URLs.")]


def add(
    *,
    sources: Sources = None,
    catalog_endpoints: Endpoints = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Add a source only if `check` finds no error in it.")
    ] = False,
    bus: Address,
    settings: CheckSettings,
) -> None:
    """Monitor a source from now on."""
    from disthealth_cli import terminal
    from disthealth_cli.check.targets import monitorable
    from disthealth_cli.commands import monitored, system
    from disthealth_cli.reports import report_in
    from disthealth_core.messages.sources import Source

    async def passes(source: Source) -> bool:
        from disthealth_cli.check import whole

        checked = await whole.check(
            whole.Targets(sources=[source]),
            settings,
            on_warning=lambda warning: terminal.note(f"Warning: {warning.message}"),
        )
        report = report_in("table")
        for _, found in checked:
            report.add(found)
        report.finish()
        return not any(found.problem for _, found in checked)

    async def work() -> bool:
        all_added = True
        async with system.reached(bus) as connection:
            for source in monitorable(sources, catalog_endpoints):
                if strict and not await passes(source):
                    terminal.note(f"Not added: {source.location} has errors.")
                    all_added = False
                else:
                    typer.echo(await monitored.add(connection, source))
        return all_added

    if not (sources or catalog_endpoints):
        terminal.fail("Name a source: a file, a URL, or --catalog-endpoint URL.")
    if not terminal.run(work()):
        raise typer.Exit(1)


def remove(*, sources: Sources = None, catalog_endpoints: Endpoints = None, bus: Address) -> None:
    """Stop monitoring a source. What no other source declares is withdrawn."""
    from disthealth_cli import terminal
    from disthealth_cli.check.targets import monitorable
    from disthealth_cli.commands import monitored, system

    async def work() -> None:
        async with system.reached(bus) as connection:
            for source in monitorable(sources, catalog_endpoints):
                typer.echo(f"Removed {await monitored.remove(connection, source)}.")

    if not (sources or catalog_endpoints):
        terminal.fail("Name a source. `disthealth sources` lists them.")
    terminal.run(work())


def sources(*, output: TableOrJson = "table", bus: Address) -> None:
    """List the monitored sources, and how reading them went."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import monitored, system
    from disthealth_core.messages.events import encode

    async def work() -> None:
        async with system.reached(bus) as connection:
            found = await monitored.readings(connection)
        if output == "json":
            typer.echo(encode({"sources": found}))
        else:
            typer.echo(
                "\n".join(map(monitored.in_words, found)) or "No source is monitored. Add one with `disthealth add`."
            )

    terminal.run(work())
