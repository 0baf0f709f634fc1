"""For operators and publishers: what happened in a period."""

from typing import Annotated, Literal

import typer

from disthealth_cli.commands.state import NO_SUCH_PUBLISHER
from disthealth_cli.options import ShowAll, duration
from disthealth_core.messages.filters import Scope
from disthealth_core.settings import Address, PublicPage


def report(
    *,
    period: Annotated[
        float, typer.Option(parser=duration, metavar="DURATION", help="How far back from now the report goes.")
    ] = "30d",  # type: ignore[assignment]
    scope: Scope,
    output: Annotated[Literal["table", "json", "csv", "html"], typer.Option("--format", help="The output.")] = "table",
    show_all: ShowAll = False,
    page: PublicPage,
    bus: Address,
) -> None:
    """Report what broke, what is failing and what was mended in a period."""
    import sys
    from datetime import UTC, datetime
    from functools import partial

    from disthealth_cli import terminal
    from disthealth_cli.commands import freshness, system
    from disthealth_cli.reports.period import lines_of
    from disthealth_core.bus import asking
    from disthealth_core.exports.report import chunks, period_start
    from disthealth_core.messages.queries import MAX_PERIOD_DAYS, MeasurePeriod, PeriodFigures

    if (days := period / 86_400) > MAX_PERIOD_DAYS:
        terminal.fail(f"--period is at most {MAX_PERIOD_DAYS}d.")

    async def work() -> None:
        query = scope.asking(MeasurePeriod, start=period_start(datetime.now(UTC), days))
        async with system.reached(bus) as connection:
            figures = await asking.ask(connection, query, PeriodFigures, patience_s=60)
            pages = partial(asking.report_pages, connection, query)
            if output == "table":
                async for line in lines_of(figures, pages, show_all=show_all):
                    typer.echo(line)
            else:
                async for chunk in chunks(output, figures, pages, page.page_url()):
                    sys.stdout.buffer.write(chunk)
            notes = await freshness.notes(connection)
        if not figures.total and scope.publisher:
            notes.append(NO_SUCH_PUBLISHER)
        for note in notes:
            terminal.note(note)

    terminal.run(work())
