"""The operator's commands under faults: a backup beside everything else, and erasures that are killed halfway."""

import asyncio
import json
import subprocess
from contextlib import suppress

from disthealth_core.records.erased import BLANK
from tests.chaos.witness import BrokenPromiseError
from tests.support.system import COMMAND, disthealth

# From the first write. One broker is done in a fraction of a second, and a cluster takes several.
_KILL_AFTER_S = (0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.5, 1)


async def back_up(stage, *_):
    """It may fail, since the broker may be down. What it leaves must be whole."""
    path = stage.folder / "backup.gz"
    # While the log lacks its tail, so does a backup, and its audit rightly fails.
    async with stage.held["broker"]:
        backup = await _command("backup", "--output", path, *stage.with_credentials)
    if "Traceback" in backup.stderr:
        raise BrokenPromiseError(f"A backup met a bug: {backup.stderr}")
    stage.measured["backups refused" if backup.returncode else "backups made"] += 1
    if path.exists() and (audit := await _command("audit", path)).returncode:
        raise BrokenPromiseError(f"A backup fails its audit: {audit.stdout}{audit.stderr}")


async def erase_and_kill(stage, url, random):
    """With every service stopped. Gives how far the erasure had come when it was killed."""
    place, held = stage.with_credentials, stage.folder / "checkpoint"
    before = await _exported(place)
    held.write_text(json.loads(before[-1])["checkpoint"]["note"])
    erase = ["erase", url, "--reason", "a test", "--yes", *place]
    with subprocess.Popen([COMMAND, *map(str, erase)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(place[-1].glob("erasure.*")):
            await asyncio.sleep(0.005)
        await asyncio.sleep(random.choice(_KILL_AFTER_S))
        process.kill()
    is_finished, after = not any(place[-1].glob("erasure.*")), None
    # On a broker of its own, an erasure that was committed stops every other command until it is run again.
    with suppress(BrokenPromiseError):
        after = await _exported(place)
    is_untouched = after == before
    if (again := await _command(*erase)).returncode:
        raise BrokenPromiseError(f"An interrupted erasure cannot be finished: {again.stderr}")
    final = await _exported(place)
    if after and not is_untouched and after != final:
        raise BrokenPromiseError("An interrupted erasure left a log that is neither the old nor the new one.")
    if traces := [line for line in final if f'{url}"' in line]:
        raise BrokenPromiseError(f"Erasing {url} left a trace of it: {traces[0]}")
    if touched := _other_changes(before, url) - _other_changes(final, url):
        raise BrokenPromiseError(f"Erasing {url} touched another change: {min(touched)}")
    if (audit := await _command("audit", "--checkpoint", held, *place)).returncode:
        raise BrokenPromiseError(f"The log fails its audit after an erasure: {audit.stdout}{audit.stderr}")
    return "before their commit" if is_untouched else "when they were done" if is_finished else "halfway"


async def _command(*arguments):
    return await asyncio.to_thread(disthealth, *arguments)


async def _exported(place):
    if (export := await _command("export", *place)).returncode:
        raise BrokenPromiseError(f"The log cannot be exported: {export.stderr}")
    return export.stdout.splitlines()


def _other_changes(lines, url):
    """A blank that an earlier erasure left among a repair's corrections is nobody's, and may go later."""
    changes = (line.rpartition(',"check"')[0] for line in lines if line.startswith('{"stream":"changes"'))
    return {line for line in changes if url not in line and f'"url":"{BLANK}"' not in line}
