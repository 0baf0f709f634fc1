"""For operators and publishers: what happened in a period."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import typer

from disthealth_cli.commands.state import NO_SUCH_PUBLISHER
from disthealth_cli.options import ShowAll, duration, end_of, start_of
from disthealth_core.messages.filters import Scope
from disthealth_core.settings import Address, PublicPage


def report(
    *,
    period: Annotated[
        float, typer.Option(parser=duration, metavar="DURATION", help="How far the report goes back, without --from.")
    ] = "30d",  # type: ignore[assignment]
    start: Annotated[
        datetime | None,
        typer.Option("--from", parser=start_of, metavar="TIME", help="Its first year, month, day or moment, in UTC."),
    ] = None,
    end: Annotated[
        datetime | None,
        typer.Option("--to", parser=end_of, metavar="TIME", help="Its last. A past end replays the log up to there."),
    ] = None,
    scope: Scope,
    output: Annotated[Literal["table", "json", "csv", "html"], typer.Option("--format", help="The output.")] = "table",
    show_all: ShowAll = False,
    page: PublicPage,
    bus: Address,
) -> None:
    """Report what broke, what is failing and what was mended in a period."""
    import sys
    from contextlib import AsyncExitStack
    from functools import partial

    from disthealth_cli import terminal
    from disthealth_cli.commands import freshness, system
    from disthealth_cli.progress import progress
    from disthealth_cli.reports.period import lines_of
    from disthealth_core.bus import asking
    from disthealth_core.exports.report import chunks, period_start
    from disthealth_core.messages.queries import MAX_PERIOD_DAYS, MeasurePeriod, PeriodFigures

    now = datetime.now(UTC)
    end = min(end or now, now)
    start = start or period_start(end, period / 86_400)
    if start >= end:
        terminal.fail("The period must start before it ends, and in the past.")
    if end - start > timedelta(days=MAX_PERIOD_DAYS, seconds=1):
        terminal.fail(f"A period is at most {MAX_PERIOD_DAYS}d long.")

    async def work() -> None:
        query, notes = scope.asking(MeasurePeriod, start=start), []
        async with system.reached(bus) as connection, AsyncExitStack() as stack:
            if end < now:
                from disthealth_rollup.history.log import LiveLog
                from disthealth_rollup.history.past import as_of

                with progress("Replaying") as advance:
                    past = await stack.enter_async_context(as_of(await LiveLog.open(connection), end, advance))
                figures, pages = past.figures(query), partial(past.report_pages, query)
            else:
                figures = await asking.ask(connection, query, PeriodFigures, patience_s=60)
                pages, notes = partial(asking.report_pages, connection, query), await freshness.notes(connection)
            if output == "table":
                async for line in lines_of(figures, pages, show_all=show_all):
                    typer.echo(line)
            else:
                async for chunk in chunks(output, figures, pages, page.page_url()):
                    sys.stdout.buffer.write(chunk)
        if not figures.total and scope.publisher:
            notes.append(NO_SUCH_PUBLISHER)
        for note in notes:
            terminal.note(note)

    terminal.run(work())
