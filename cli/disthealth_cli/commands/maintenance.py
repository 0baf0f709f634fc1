"""For operators: backing up, restoring, repairing and erasing what is stored."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from disthealth.errors import DisthealthError
from disthealth_cli.options import DataDir
from disthealth_cli.settings import StorageSettings
from disthealth_core.settings import Address


def backup(
    *,
    target: Annotated[Path, typer.Option("--output", help="The file to write; gzipped if it ends in .gz.")],
    data_dir: DataDir = None,
    bus: Address,
) -> None:
    """Write the log and every record, secrets included, to a file that only you can read."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.progress import counting
    from disthealth_cli.up.broker import is_own_broker
    from disthealth_cli.up.data_folder import DataFolder
    from disthealth_rollup.history import archive
    from disthealth_rollup.history.backup import TOKEN, noted, others_of
    from disthealth_rollup.history.log import LiveLog

    async def work() -> None:
        folder = DataFolder(data_dir or StorageSettings.data_dir)
        async with system.reached(bus, data_dir, needs_credentials=True) as connection:
            others = await others_of(connection)
            if (data_dir or is_own_broker(bus, folder)) and folder.token_file.exists():
                others.append(noted(TOKEN, TOKEN, folder.token().encode()))
            log, seal = await (await LiveLog.open(connection)).sealed()
            with counting("Backing up", log.extent.messages) as advance, archive.saving(target, is_secret=True) as file:
                await archive.write(log, file, advance, seal, others)
        terminal.note(f"Backed up {log.extent}, with {len(others):,} records. The file holds secrets: keep it private.")

    terminal.run(work())


def restore(
    *,
    path: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="A backup or an export (.gz too).")],
    data_dir: DataDir = None,
    replicas: Annotated[int, typer.Option(min=1, max=5, help="Copies of each stream, on a cluster.")] = 1,
    bus: Address,
) -> None:
    """Load a backup or an export into an empty system."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.progress import counting
    from disthealth_cli.up.data_folder import DataFolder
    from disthealth_rollup.history import restore
    from disthealth_rollup.history.backup import TOKEN

    async def work() -> None:
        with counting("Verifying", None) as advance:
            source = await restore.verified(path, advance)
        is_backup = source.others is not None
        async with system.reached(bus, data_dir, replicas=replicas, is_alone=is_backup) as connection:
            with counting("Restoring", source.extent.messages) as advance:
                await restore.restore(connection, source, advance)
        for name, entry in source.others or ():
            if name == TOKEN and data_dir:
                DataFolder(data_dir).set_token(entry.payload.decode())
        typer.echo(f"Restored {source.extent}.")
        if not is_backup:
            terminal.note("An export holds no sources or webhooks: add them again, sources under their old names.")

    if str(path) == "-" or (path.exists() and not path.is_file()):
        terminal.fail("Name a file: the archive is read twice, first to verify it.")
    terminal.run(work())


def repair(*, data_dir: DataDir = None, bus: Address) -> None:
    """Let the rollup go on after the log lost its tail. Deletes nothing."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.progress import counting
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


def erase(
    *,
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="The distributions at this URL.")] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="IRI", help="A dataset's texts, and the distributions that only it has.")
    ] = None,
    # The first flag gives the variable, and DISTHEALTH_CONTACT is the operator's own address.
    contact: Annotated[
        str | None, typer.Option("--address", "--contact", metavar="ADDRESS", help="A mail address.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Why. It stays in the log, so it must not name the person.")],
    is_sure: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    data_dir: Annotated[
        Path, typer.Option(help="The folder of a stopped `up`; with --nats, one with room for a copy of the log.")
    ] = StorageSettings.data_dir,
    bus: Address,
) -> None:
    """Erase personal data from the log and the records, for good. The monitor must be stopped."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.progress import counting
    from disthealth_cli.reports.history import show_erasure
    from disthealth_cli.up.data_folder import DataFolder
    from disthealth_core.text import counted
    from disthealth_rollup.history import erasure
    from disthealth_rollup.history.log import LiveLog
    from disthealth_rollup.history.survey import Request

    async def work() -> None:
        folder, request = DataFolder(data_dir), Request.of(url, dataset, contact)
        async with system.reached(bus, data_dir, needs_credentials=True, is_alone=True) as connection:
            log = await LiveLog.open(connection)
            with counting("Reading the log", log.extent.messages) as advance:
                plan = await erasure.plan(log, request, advance)
            if plan is None:
                typer.echo("That is erased already.")
                return
            show_erasure(plan)
            if not (is_sure or await terminal.confirmed("Erase this for good?")):
                raise DisthealthError(
                    "Nothing was erased." + " Pass --yes to erase unasked." * (not sys.stdin.isatty())
                )
            with counting("Writing the new log", plan.extent.messages) as advance:
                count = await erasure.commit(plan, reason, system.erasure_file(connection, folder), advance)
            await system.finish_erasure(connection, folder)
        erased = f"{counted(count, 'event')} and {counted(plan.records, 'record')}"
        typer.echo(f"Erased it from {erased}. Earlier backups and exports still hold the data: replace them.")

    if not reason.strip():
        terminal.fail("--reason says why, for the auditors. It cannot be empty.")
    terminal.run(work())
