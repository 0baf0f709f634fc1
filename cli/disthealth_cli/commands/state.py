"""For operators and developers: the state of a running system, and its changes."""

from typing import Annotated, Literal

import typer

from disthealth_cli.options.bus import BusOptions
from disthealth_cli.options.output import ShowAll, TableOrJson


def recheck(*, url: Annotated[str, typer.Argument(metavar="URL")], bus: BusOptions) -> None:
    """Probe the distributions at a URL now."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import monitored, system
    from disthealth_core.bus import asking
    from disthealth_core.text import counted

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
    from disthealth_cli import terminal
    from disthealth_cli.commands import monitored, system
    from disthealth_cli.reports import report_in
    from disthealth_core.bus import asking
    from disthealth_core.bus.sources import readings
    from disthealth_core.messages.queries import Search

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
    from disthealth.client import Client
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.reports.table import change_line
    from disthealth_core.messages.events import encode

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
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.reports.table import when
    from disthealth_core.bus.aside import list_set_aside
    from disthealth_core.messages.events import encode
    from disthealth_core.text import tidy

    async def work() -> None:
        async with system.reached(bus) as connection:
            notes = await list_set_aside(connection)
        if output == "json":
            typer.echo(encode({"messages": notes}))
        else:
            lines = (f"{when(one.time)}  {one.subject}\n  {one.reason}\n  {tidy(one.message, 300)}" for one in notes)
            typer.echo("\n".join(lines) or "No message was set aside.")

    terminal.run(work())
