"""For auditors: exporting, replaying and auditing the log."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from disthealth_cli.options import DataDir, ShowAll, TableOrJson, duration, end_of
from disthealth_core.settings import Address

Archive = Annotated[
    Path | None, typer.Argument(metavar="[ARCHIVE]", help="An export (.gz too, or -). Without it, the system's log.")
]


def export(
    *,
    target: Annotated[
        Path | None, typer.Option("--output", help="A file to write, whole or not at all; gzipped if it ends in .gz.")
    ] = None,
    data_dir: DataDir = None,
    bus: Address,
) -> None:
    """Write the whole log as JSON Lines, with a signed checkpoint: the auditor's copy."""
    from contextlib import nullcontext

    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.progress import counting
    from disthealth_rollup.history import archive
    from disthealth_rollup.history.log import LiveLog

    async def work() -> None:
        async with system.reached(bus, data_dir) as connection:
            log, seal = await (await LiveLog.open(connection)).sealed()
            destination = archive.saving(target) if target and str(target) != "-" else nullcontext(output)
            with counting("Exporting", log.extent.messages) as advance, destination as file:
                await archive.write(log, file, advance, seal)
        terminal.note(f"Exported {log.extent}.")
        if seal is None:
            terminal.note("The export has no checkpoint, since no rollup answered. With --data-dir it needs none.")

    output = sys.stdout.buffer
    terminal.run(work())


def replay(
    *,
    path: Archive = None,
    at: Annotated[
        datetime | None,
        typer.Option(
            parser=end_of, metavar="TIME", help="Stop at the first event stored later. A date is its end, in UTC."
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
    from disthealth_cli.commands.system import log_at
    from disthealth_cli.progress import counting
    from disthealth_cli.reports import report_in
    from disthealth_cli.reports.history import show_evidence
    from disthealth_cli.reports.table import when
    from disthealth_core.urls import normal_url
    from disthealth_rollup.history.log import LiveLog
    from disthealth_rollup.history.replay import Replay

    async def work() -> None:
        wanted = url and normal_url(url)
        past = Replay(at, grace, wanted)
        async with log_at(path, bus, data_dir) as log:
            if wanted and isinstance(log, LiveLog):
                with counting("Reading the registrations", None) as advance:
                    await past.read_one_url(log, advance)
            else:
                with counting("Replaying", log.extent.events) as advance:
                    await past.read(log, advance, to_its_end=path is not None)
        evidence = past.evidence()
        if wanted and not evidence:
            raise DisthealthError(f"No source had declared {wanted}{f' by {when(at)}' if at else ''}.")
        terminal.note(
            f"The state {when(at) if at else 'now'}, after {past.ledger.position:,} of {log.extent.events:,} events."
        )
        if grace is not None:
            terminal.note(f"What if the grace had been {grace:g} s (--grace): this is not what was published.")
        report = report_in("details" if wanted and output == "table" else output, show_all=show_all)
        for status in past.statuses():
            report.add(status)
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
    checkpoint_files: Annotated[
        list[Path] | None, typer.Option("--checkpoint", help="An earlier checkpoint that the log must extend.")
    ] = None,
    key: Annotated[
        str | None, typer.Option("--key", help="The public key that must have signed the checkpoints.")
    ] = None,
    output: TableOrJson = "table",
    data_dir: DataDir = None,
    bus: Address,
) -> None:
    """Recompute every change and update, and compare it with the one that was published."""
    from disthealth.errors import ArchiveError, DisthealthError
    from disthealth_cli import terminal
    from disthealth_cli.commands.system import log_at
    from disthealth_cli.progress import counting
    from disthealth_cli.reports.history import show_findings
    from disthealth_core.checkpoints import Checkpoint, Verifier
    from disthealth_rollup.history import archive
    from disthealth_rollup.history.audit import Auditor, checked_against

    async def work() -> bool:
        edits: list[ArchiveError] = []
        held = {str(file): Checkpoint.read(file) for file in checkpoint_files or ()}
        signer = Verifier.parse(key) if key is not None else None
        if signer and not (held or path):
            raise DisthealthError("--key goes with --checkpoint, or with an export, which has a checkpoint of its own.")
        async with log_at(path, bus, data_dir, lambda edit: None if edits else edits.append(edit)) as log:
            if until is not None and until > log.extent.events:
                raise DisthealthError(f"The log ends at position {log.extent.events}, before --until {until}.")
            auditor = Auditor(log.extent, until, {one.size for one in held.values()} | {log.extent.events})
            with counting("Auditing", log.extent.messages) as advance:
                async for lines in log.lines():
                    for line in lines:
                        auditor.take(*line)
                    advance(len(lines))
            own = log.checkpoint if isinstance(log, archive.Archive) else None
        findings, checkpoints = auditor.findings(), checked_against(auditor, held, own, signer)
        return show_findings(findings, checkpoints, str(edits[0]) if edits else None, as_json=output == "json")

    if not terminal.run(work()):
        raise typer.Exit(1)
