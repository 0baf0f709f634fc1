"""For auditors and operators: the log as a whole."""

import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from disthealth_cli.options import DataDir, ShowAll, TableOrJson, duration
from disthealth_core.settings import Address

Archive = Annotated[
    Path | None, typer.Argument(metavar="[ARCHIVE]", help="An export (.gz too, or -). Without it, the system's log.")
]


def moment(text: str) -> datetime:
    """A date alone is the end of that day, and a time without a zone is in UTC."""
    try:
        time = datetime.fromisoformat(f"{text}T23:59:59.999999" if re.fullmatch(r"[\d-]{8,10}", text) else text.upper())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter(f"{text!r} is not a time such as 2026-03-03T12:00:00Z or 2026-03-03.") from None


def export(
    *,
    target: Annotated[
        Path | None, typer.Option("--output", help="A file to write, whole or not at all; gzipped if it ends in .gz.")
    ] = None,
    data_dir: DataDir = None,
    bus: Address,
) -> None:
    """Write the whole log as JSON Lines: the backup, and the auditor's copy."""
    from disthealth_cli import terminal
    from disthealth_cli.commands.opening import counting, log_at
    from disthealth_rollup.history import archive

    async def work() -> None:
        async with log_at(None, bus, data_dir) as log:
            with counting("Exporting", log.extent.messages) as advance:
                if target:
                    await archive.save(log, target, advance)
                else:
                    await archive.write(log, output, advance)
        terminal.note(f"Exported {log.extent.events:,} events and {log.extent.changes:,} changes.")

    output = sys.stdout.buffer
    terminal.run(work())


def replay(
    *,
    path: Archive = None,
    at: Annotated[
        datetime | None,
        typer.Option(
            parser=moment, metavar="TIME", help="Stop at the first event stored later. A date is its end, in UTC."
        ),
    ] = None,
    url: Annotated[str | None, typer.Option("--url", help="Only this URL, with the events that explain it.")] = None,
    grace: Annotated[
        float | None, typer.Option(parser=duration, metavar="DURATION", help="What if the grace had been this?")
    ] = None,
    output: Annotated[Literal["table", "json", "csv", "dqv"], typer.Option("--format", help="The output.")] = "table",
    show_all: ShowAll = False,
    data_dir: DataDir = None,
    bus: Address,
) -> None:
    """Recompute the state from the log, now or at a past moment."""
    from disthealth.errors import DisthealthError
    from disthealth_cli import terminal
    from disthealth_cli.commands.opening import counting, log_at
    from disthealth_cli.reports import report_in
    from disthealth_cli.reports.history import show_evidence
    from disthealth_cli.reports.table import when
    from disthealth_core.urls import normal_url, url_key
    from disthealth_rollup.history.replay import Replay
    from disthealth_rollup.views.status import status_of

    async def work() -> None:
        wanted = url and normal_url(url)
        past = Replay(at, grace, wanted)
        async with log_at(path, bus, data_dir) as log:
            with counting("Replaying", log.extent.events) as advance:
                await past.read(log, advance, to_its_end=path is not None)
        records, evidence = past.ledger.records.values(), past.evidence()
        if wanted and not evidence:
            raise DisthealthError(f"No source had declared {wanted}{f' by {when(at)}' if at else ''}.")
        terminal.note(
            f"The state {when(at) if at else 'now'}, after {past.ledger.position:,} of {log.extent.events:,} events."
        )
        if grace is not None:
            terminal.note(f"What if the grace had been {grace:g} s (--grace): this is not what was published.")
        report = report_in("details" if wanted and output == "table" else output, show_all=show_all)
        chosen = (one for one in records if not wanted or url_key(one.declarations[0].url) == url_key(wanted))
        for record in sorted(chosen, key=lambda record: (record.declarations[0].url, record.id)):
            report.add(status_of(record))
        report.finish(
            {"position": past.ledger.position, "whatIfGraceS": grace} | ({"events": evidence} if wanted else {})
        )
        if wanted and output == "table":
            show_evidence(evidence)

    if path and str(path).startswith(("http:/", "https:/")):
        terminal.fail("ARCHIVE is a file. To ask about one distribution, pass --url URL.")
    terminal.run(work())


def audit(
    *,
    path: Archive = None,
    until: Annotated[
        int | None, typer.Option(min=0, metavar="POSITION", help="The last event that the digest covers.")
    ] = None,
    output: TableOrJson = "table",
    data_dir: DataDir = None,
    bus: Address,
) -> None:
    """Recompute every change, and compare it with the one that was published."""
    from disthealth.errors import ArchiveError, DisthealthError
    from disthealth_cli import terminal
    from disthealth_cli.commands.opening import counting, log_at
    from disthealth_cli.reports.history import show_findings
    from disthealth_rollup.history.audit import Auditor

    async def work() -> bool:
        edits: list[ArchiveError] = []
        async with log_at(path, bus, data_dir, lambda edit: None if edits else edits.append(edit)) as log:
            if until is not None and until > log.extent.events:
                raise DisthealthError(f"The log ends at position {log.extent.events}, before --until {until}.")
            auditor = Auditor(log.extent, until)
            with counting("Auditing", log.extent.messages) as advance:
                async for lines in log.lines():
                    for line in lines:
                        auditor.take(*line)
                    advance(len(lines))
        findings = auditor.findings()
        show_findings(findings, str(edits[0]) if edits else None, as_json=output == "json")
        return findings.difference is None and not edits

    if not terminal.run(work()):
        raise typer.Exit(1)


def restore(
    *,
    path: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="An export (.gz too).")],
    data_dir: DataDir = None,
    replicas: Annotated[int, typer.Option(min=1, max=5, help="Copies of each stream, on a cluster.")] = 1,
    bus: Address,
) -> None:
    """Load an export into an empty system."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.commands.opening import counting
    from disthealth_rollup.history import restore

    async def work() -> None:
        with counting("Verifying", None) as advance:
            extent, first = await restore.verified(path, advance)
        async with system.reached(bus, data_dir, replicas=replicas) as connection:
            with counting("Restoring", extent.messages) as advance:
                await restore.restore(connection, path, extent, first, advance)
        typer.echo(f"Restored {extent.events:,} events and {extent.changes:,} changes.")
        terminal.note("An export holds no sources or webhooks: add them again, sources under their old names.")

    if str(path) == "-" or (path.exists() and not path.is_file()):
        terminal.fail("Name a file: the archive is read twice, first to verify it.")
    terminal.run(work())


def repair(*, data_dir: DataDir = None, bus: Address) -> None:
    """Let the rollup go on after the log lost its tail. Deletes nothing."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.commands.opening import counting
    from disthealth_cli.reports.history import gap_in_words
    from disthealth_core.text import counted
    from disthealth_rollup.history import repair
    from disthealth_rollup.history.log import LiveLog

    async def work() -> None:
        async with system.reached(bus, data_dir, needs_credentials=True) as connection:
            log = await LiveLog.open(connection)
            with counting("Reading the log", log.extent.messages) as advance:
                repaired = await repair.repair(connection, log, advance)
        if repaired is None:
            typer.echo("Nothing to repair: every change follows from the events.")
        else:
            typer.echo(f"{gap_in_words(repaired[0])} The rollup will publish {counted(repaired[1], 'correction')}.")

    terminal.run(work())
