"""For operators and publishers: what happened in a period."""

from typing import Annotated, Literal

import typer

from disthealth_cli.options.bus import BusOptions
from disthealth_cli.options.filters import NO_SUCH_PUBLISHER, ScopeOptions
from disthealth_cli.options.notices import PublicUrl
from disthealth_cli.options.output import ShowAll
from disthealth_cli.options.values import duration_option, written


def report(
    *,
    period: Annotated[float, duration_option("How far back from now the report goes.")] = written("30d"),
    scope: ScopeOptions,
    output: Annotated[Literal["table", "json", "csv", "html"], typer.Option("--format", help="The output.")] = "table",
    show_all: ShowAll = False,
    public_url: PublicUrl = None,
    bus: BusOptions,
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
    filters = scope.filters()

    async def work() -> None:
        query = filters.asking(MeasurePeriod, start=period_start(datetime.now(UTC), days))
        async with system.reached(bus) as connection:
            figures = await asking.ask(connection, query, PeriodFigures, patience_s=60)
            pages = partial(asking.report_pages, connection, query)
            if output == "table":
                async for line in lines_of(figures, pages, show_all=show_all):
                    typer.echo(line)
            else:
                async for chunk in chunks(output, figures, pages, public_url or None):
                    sys.stdout.buffer.write(chunk)
            notes = await freshness.notes(connection)
        if not figures.total and scope.publisher:
            notes.append(NO_SUCH_PUBLISHER)
        for note in notes:
            terminal.note(note)

    terminal.run(work())
