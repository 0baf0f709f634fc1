"""For operators and developers: the state of a running system, and its changes."""

from collections.abc import AsyncIterator, Callable
from typing import Annotated, Literal

import typer

from disthealth.documents import Change, Status
from disthealth_cli.options import ShowAll, TableOrJson
from disthealth_core.messages.filters import Filters, Scope, state_of
from disthealth_core.settings import Address

_CAUSES_SHOWN = 50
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
    urls: Annotated[
        list[str] | None, typer.Argument(metavar="[URL]...", help="Show all that is known about these URLs.")
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this gateway over HTTP, not the broker.")
    ] = None,
    fail_on: Annotated[
        Literal["unusable", "failing", "warning"] | None,
        typer.Option(help="Exit 1 if one that is shown is this, or worse."),
    ] = None,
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
    from disthealth.errors import DisthealthError
    from disthealth_cli import terminal
    from disthealth_cli.commands import freshness, monitored, system
    from disthealth_cli.reports import report_in
    from disthealth_core.bus import asking
    from disthealth_core.messages.queries import Search
    from disthealth_core.messages.sources import Reading
    from disthealth_core.text import tidy
    from disthealth_core.urls import URL_CHARS

    order, wanted = "-" * reverse + sort, [filters.asking(Filters, url=tidy(url, URL_CHARS)) for url in urls or ()]
    report = report_in("details" if urls and output == "table" else output, show_all=show_all)

    async def show(statuses: Callable[[Filters], AsyncIterator[Status]]) -> tuple[int, list[str]]:
        """How many there were, and why each of them fails the gate."""
        count, causes = 0, []
        for asked in wanted or [filters]:
            before = count
            async for found in statuses(asked):
                report.add(found)
                count += 1
                if fail_on and (cause := _worse_than(fail_on, found)):
                    causes.append(f"{found.url}: {cause}")
            if count == before and asked.url and filters == Filters():
                raise monitored.unknown_url(asked.url)
            # A mistyped name must not open the gate. That none is in the state asked for is an answer.
            if count == before and fail_on and not await anext(statuses(_whose(asked)), None):
                raise DisthealthError("No monitored distribution matches, so --fail-on has nothing to judge.")
        return count, causes

    async def work() -> bool:
        known: list[Reading] = []
        if server:
            from disthealth_cli.commands.gateway import gateway_at

            async with gateway_at(server) as gateway:
                count, causes = await show(lambda asked: gateway.statuses(asked, order))
                notes = await gateway.notes()
        else:
            async with system.reached(bus) as connection:
                known, at_least = await monitored.readings_once_begun(connection)
                count, causes = await show(
                    lambda asked: asking.statuses(connection, asked.asking(Search, sort=order, at_least=at_least))
                )
                notes = await freshness.notes(connection)
        report.finish(None if server else {"sources": known})
        if not count and filters.publisher:
            terminal.note(NO_SUCH_PUBLISHER)
        troubled = [monitored.in_words(reading) for reading in known if reading.error or reading.shrinkage]
        for line in (*troubled, *notes):
            typer.echo(tidy(line, 4000) if server else line, err=output != "table")
        for cause in causes[:_CAUSES_SHOWN]:
            terminal.note(f"Fails --fail-on {fail_on}: {cause}")
        return bool(causes)

    if terminal.run(work()):
        raise typer.Exit(1)


def _whose(filters: Filters) -> Filters:
    return Filters(**{name: getattr(filters, name) for name in Scope.__struct_fields__})


def _worse_than(level: str, status: Status) -> str | None:
    from disthealth_core.messages.outcomes import counts_against

    probe = status.reachability
    if status.problem:
        return status.message or status.problem
    if level != "unusable" and probe and probe.grace_ends_at:
        return probe.message or probe.outcome
    return next((one.message for one in status.warnings if level == "warning" and counts_against(one.code)), None)


def watch(
    *,
    start: Annotated[
        int | None, typer.Option("--from", min=0, max=2**62, help="Start at this change, inclusive.")
    ] = None,
    events: Annotated[
        list[str] | None,
        typer.Option(metavar="usability|update", help="`usability` for changes, the default, or `update` for updates."),
    ] = None,
    follow: Annotated[bool, typer.Option(help="Wait for new changes; or print those stored, and end.")] = True,
    states: Annotated[
        list[str] | None, typer.Option("--state", help="Only changes to usable, unusable, unknown or withdrawn.")
    ] = None,
    output: TableOrJson = "table",
    bus: Address,
) -> None:
    """Print usability changes, or updates of the data, as they happen."""
    from disthealth.client import Client
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.reports.table import change_line
    from disthealth_core.messages.events import encode

    async def work() -> None:
        async with system.reached(bus) as connection:
            client = Client(connection)
            published = client.updates if events == ["update"] else client.changes
            async for one in published(start=start if follow else start or 1, follow=follow):
                if not states or (isinstance(one, Change) and state_of(one) in states):
                    typer.echo(encode(one) if output == "json" else change_line(one))

    if odd := set(states or ()) - {"usable", "unusable", "unknown", "withdrawn"}:
        terminal.fail(f"--state is usable, unusable, unknown or withdrawn, and not {min(odd)!r}.")
    if events not in (None, ["usability"], ["update"]):
        terminal.fail("--events is usability or update. Each has its own numbers, so watch one at a time.")
    if states and events == ["update"]:
        terminal.fail("An update leads to no state, so --state does not go with --events update.")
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
