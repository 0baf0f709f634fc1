"""Starts the rollup."""

from contextlib import suppress
from pathlib import Path

from disthealth_cli.up.wiring import Wiring
from disthealth_rollup import service


async def serve(wiring: Wiring) -> None:
    _remove_old_snapshots(wiring.folder.path / "snapshots")
    await service.run(wiring.bus, wiring.folder.path / "state")


def _remove_old_snapshots(folder: Path) -> None:
    """Release 1.0.0 kept its caches here, and they may take a gigabyte."""
    with suppress(OSError):
        for path in (folder / "rollup", folder / "scheduler", *folder.glob("*.part")):
            path.unlink(missing_ok=True)
        folder.rmdir()
