"""Faults of `up`. The run mends nothing here: after each, `up` must get back to work by itself."""

import asyncio
import shutil
import signal
import subprocess

from tests.chaos.faults import SILENCES_S, frozen, shifted
from tests.chaos.witness import BrokenPromiseError
from tests.support.system import child_of

_CHILDREN = ("nats-server", "run rollup", "run probe", "run importer")


async def kill_child(stage, name, random):
    child_of(stage.services[name].process, random.choice(_CHILDREN)).kill()
    await _back_at_work(stage)


async def hang_child(stage, name, random):
    child = child_of(stage.services[name].process, random.choice(_CHILDREN))
    child.suspend()
    await stage.until("`up` ends the child that hangs", lambda: not child.is_running())
    await _back_at_work(stage)


async def hold_up(stage, name, random):
    await frozen(stage.services[name].process, random.choice(SILENCES_S))
    await _back_at_work(stage)


async def kill_up(stage, name, _):
    stage.services[name].stop()
    stage.services[name].start()
    await _back_at_work(stage)


async def end_up_while_a_child_hangs(stage, name, random):
    up = stage.services[name]
    child_of(up.process, random.choice(_CHILDREN)).suspend()
    up.process.send_signal(signal.SIGTERM)
    try:
        status = await asyncio.to_thread(up.process.wait, 10)
    except subprocess.TimeoutExpired:
        status = None
    if status != 0:
        raise BrokenPromiseError(f"10 s after SIGTERM, the exit status of `up` is {status}.")
    up.start()
    await _back_at_work(stage)


async def remove_temporary_folder(stage, name, _):
    shutil.rmtree(stage.services[name].variables["TMPDIR"], ignore_errors=True)
    await _back_at_work(stage)


async def fill_its_disk(stage, name, _):
    async def is_named():
        answer = await stage.health()
        return answer.status_code == 503 and any(word in answer.text for word in ("full", "space", "too large"))

    with stage.disk.full(child_of(stage.services[name].process, "nats-server").pid):
        await stage.until("/healthz names the full disk", is_named)
        await asyncio.sleep(4)
    await _back_at_work(stage)


async def move_its_clock(stage, name, random):
    await shifted([stage.services[name].clock], random)
    await _back_at_work(stage)


async def _back_at_work(stage):
    # By then the witness has read what was stored before the fault.
    await asyncio.sleep(1.5)
    seen = len(events := stage.witness.events)

    def has_probed():
        # The run's own probe events answer no job.
        return any(b".reachability." in event and b'"job"' in event for event in [*events.values()][seen:])

    await stage.until("a probe is in the log again", has_probed)
    await stage.until("/healthz is 200 again", stage.is_healthy)


ALWAYS = (kill_child, kill_child, hang_child, hold_up, kill_up, end_up_while_a_child_hangs, remove_temporary_folder)
