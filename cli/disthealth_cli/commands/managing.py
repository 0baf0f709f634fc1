"""For operators and developers: commands that talk to a running system."""

from typing import Annotated, Literal

import typer

from disthealth_cli.commands.checking import MaxPerDataset
from disthealth_cli.options import BusOptions, DeepOptions, Endpoints, LoadOptions, ShowAll, SourceOptions, WebOptions

Sources = Annotated[list[str] | None, typer.Argument(metavar="SOURCE...", help="Files or URLs.")]
TableOrJson = Annotated[Literal["table", "json"], typer.Option("--format", help="The output.")]


def add(
    *,
    sources: Sources = None,
    catalog_endpoints: Endpoints = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Add a source only if `check` finds no error in it.")
    ] = False,
    deep: Annotated[bool, typer.Option(help="With --strict: parse whole dumps.")] = False,
    max_per_dataset: MaxPerDataset = 100,
    bus: BusOptions,
    web: WebOptions,
    load: LoadOptions,
    reading: SourceOptions,
    importing: DeepOptions,
) -> None:
    """Monitor a source from now on."""
    from disthealth._model.sources import Source
    from disthealth_cli import monitored, system, terminal
    from disthealth_cli.reports import report_in
    from disthealth_cli.targets import monitorable

    async def passes(source: Source) -> bool:
        from disthealth_cli import checking, settings

        checked = await checking.check(
            checking.Targets(sources=[source]),
            settings.web_settings(web),
            settings.source_limits(reading),
            settings.strict_settings(load, importing, deep=deep, max_per_dataset=max_per_dataset),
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


def remove(*, sources: Sources = None, catalog_endpoints: Endpoints = None, bus: BusOptions) -> None:
    """Stop monitoring a source. What no other source declares is withdrawn."""
    from disthealth_cli import monitored, system, terminal
    from disthealth_cli.targets import monitorable

    async def work() -> None:
        async with system.reached(bus) as connection:
            for source in monitorable(sources, catalog_endpoints):
                await monitored.remove(connection, source)
                typer.echo(f"Removed {source.location}.")

    if not (sources or catalog_endpoints):
        terminal.fail("Name a source. `disthealth sources` lists them.")
    terminal.run(work())


def sources(*, output: TableOrJson = "table", bus: BusOptions) -> None:
    """List the monitored sources, and how reading them went."""
    from disthealth._bus.sources import readings
    from disthealth._model.events import encode
    from disthealth_cli import monitored, system, terminal

    async def work() -> None:
        async with system.reached(bus) as connection:
            found = await readings(connection)
        if output == "json":
            typer.echo(encode({"sources": found}))
        else:
            typer.echo(
                "\n".join(map(monitored.in_words, found)) or "No source is monitored. Add one with `disthealth add`."
            )

    terminal.run(work())


def recheck(*, url: Annotated[str, typer.Argument(metavar="URL")], bus: BusOptions) -> None:
    """Probe the distributions at a URL now."""
    from disthealth._bus import asking
    from disthealth._model.text import counted
    from disthealth_cli import monitored, system, terminal

    async def work() -> None:
        async with system.reached(bus) as connection:
            if not (count := await asking.recheck(connection, url)):
                raise monitored.unknown_url(url)
        typer.echo(f"Probing {counted(count, 'distribution')} now.")

    terminal.run(work())


def status(
    *,
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="Show all that is known about one URL.")] = None,
    state: Annotated[Literal["usable", "unusable", "unknown"] | None, typer.Option(help="Only this state.")] = None,
    problem: Annotated[str | None, typer.Option(help="Only this problem, such as not-found or parse-error.")] = None,
    publisher: Annotated[str | None, typer.Option(help="Only this publisher, by its exact name.")] = None,
    dataset: Annotated[str | None, typer.Option(metavar="IRI", help="Only this dataset.")] = None,
    search: Annotated[str | None, typer.Option(help="Only with these words in the URL, title or publisher.")] = None,
    output: Annotated[Literal["table", "json", "csv", "dqv"], typer.Option("--format", help="The output.")] = "table",
    show_all: ShowAll = False,
    bus: BusOptions,
) -> None:
    """Show the current state."""
    from disthealth._bus import asking
    from disthealth._bus.sources import readings
    from disthealth._model.queries import Search
    from disthealth_cli import monitored, system, terminal
    from disthealth_cli.reports import report_in

    async def work() -> None:
        query = Search(url=url, state=state, problem=problem, publisher=publisher, dataset=dataset, q=search)
        report, count = report_in("details" if url and output == "table" else output, show_all=show_all), 0
        async with system.reached(bus) as connection:
            async for found in asking.statuses(connection, query):
                report.add(found)
                count += 1
            known = await readings(connection)
        if not count and url and query == Search(url=url):
            raise monitored.unknown_url(url)
        report.finish({"sources": known})
        if not count and publisher:
            terminal.note("Nothing matches. --publisher takes the exact name; --search takes a part of it.")
        for failing in filter(lambda reading: reading.error, known):
            typer.echo(monitored.in_words(failing), err=output != "table")

    terminal.run(work())


def watch(
    *,
    start: Annotated[
        int | None, typer.Option("--from", min=0, max=2**62, help="Start at this change, inclusive.")
    ] = None,
    follow: Annotated[bool, typer.Option(help="Wait for new changes; or print those stored, and end.")] = True,
    states: Annotated[
        list[str] | None, typer.Option("--state", help="Only changes to usable, unusable, unknown or withdrawn.")
    ] = None,
    output: TableOrJson = "table",
    bus: BusOptions,
) -> None:
    """Print usability changes as they happen."""
    from disthealth._model.events import encode
    from disthealth.client import Client
    from disthealth_cli import system, terminal
    from disthealth_cli.reports.table import change_line

    async def work() -> None:
        async with system.reached(bus) as connection:
            async for change in Client(connection).changes(start=start if follow else start or 1, follow=follow):
                if not states or (change.data.current.state if change.data.current else "withdrawn") in states:
                    typer.echo(encode(change) if output == "json" else change_line(change))

    if odd := set(states or ()) - {"usable", "unusable", "unknown", "withdrawn"}:
        terminal.fail(f"--state is usable, unusable, unknown or withdrawn, and not {min(odd)!r}.")
    terminal.run(work(), until_stopped=follow)


def set_aside(*, output: TableOrJson = "table", bus: BusOptions) -> None:
    """List the bus messages that could not be used, with the reasons."""
    from disthealth._bus.aside import list_set_aside
    from disthealth._model.events import encode
    from disthealth._model.text import tidy
    from disthealth_cli import system, terminal
    from disthealth_cli.reports.table import when

    async def work() -> None:
        async with system.reached(bus) as connection:
            notes = await list_set_aside(connection)
        if output == "json":
            typer.echo(encode({"messages": notes}))
        else:
            lines = (f"{when(one.time)}  {one.subject}\n  {one.reason}\n  {tidy(one.message, 300)}" for one in notes)
            typer.echo("\n".join(lines) or "No message was set aside.")

    terminal.run(work())
