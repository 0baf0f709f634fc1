"""For operators and developers: the state of a running system, and its changes."""

from typing import Annotated, Literal

import typer

from disthealth_cli.options import ShowAll, TableOrJson
from disthealth_core.messages.filters import Filters
from disthealth_core.settings import Address

NO_SUCH_PUBLISHER = "Nothing matches. --publisher takes the IRI or the exact name; --search takes a part of it."


def recheck(*, url: Annotated[str, typer.Argument(metavar="URL")], bus: Address) -> None:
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
    filters: Filters,
    sort: Annotated[
        Literal["url", "since", "label", "title", "publisher", "host"], typer.Option(help="The order of the output.")
    ] = "url",
    reverse: Annotated[bool, typer.Option("--reverse", help="Reverse the order.")] = False,
    output: Annotated[
        Literal["table", "json", "csv", "dqv", "dqv-graphs"], typer.Option("--format", help="The output.")
    ] = "table",
    show_all: ShowAll = False,
    bus: Address,
) -> None:
    """Show the current state."""
    from contextlib import suppress

    from disthealth.errors import BusError
    from disthealth_cli import terminal
    from disthealth_cli.commands import freshness, monitored, system
    from disthealth_cli.reports import report_in
    from disthealth_core.bus import asking
    from disthealth_core.messages.queries import Search
    from disthealth_core.text import tidy
    from disthealth_core.urls import URL_CHARS

    filters = filters.asking(Filters, url=tidy(url, URL_CHARS) if url else None)

    async def work() -> None:
        report, count = report_in("details" if url and output == "table" else output, show_all=show_all), 0
        async with system.reached(bus) as connection:
            async for found in asking.statuses(connection, filters.asking(Search, sort="-" * reverse + sort)):
                report.add(found)
                count += 1
            known, notes = [], await freshness.notes(connection)
            with suppress(BusError):
                known = await monitored.readings(connection, patience_s=0.5)
        if not count and url and filters == Filters(url=url):
            raise monitored.unknown_url(url)
        report.finish({"sources": known})
        if not count and filters.publisher:
            terminal.note(NO_SUCH_PUBLISHER)
        troubled = [monitored.in_words(reading) for reading in known if reading.error or reading.in_doubt]
        for line in (*troubled, *notes):
            typer.echo(line, err=output != "table")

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
    bus: Address,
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


def set_aside(*, output: TableOrJson = "table", bus: Address) -> None:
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
