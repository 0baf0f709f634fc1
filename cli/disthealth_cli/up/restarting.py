"""Starting again whatever fails or hangs.

Timeouts are counted in our own turns and not read from a clock, so a pause of the whole machine makes nobody look hung.
"""

import asyncio
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn

import nats.errors
from nats.aio.msg import Msg

from disthealth.errors import DisthealthError
from disthealth_core.backoff import backoff_s
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus, explain
from disthealth_core.bus.heartbeat import heartbeat_in, listening
from disthealth_core.bus.log import last_position
from disthealth_core.health.diagnosis import Roster

# On top of the time after which the roster calls a service silent or stalled.
HUNG_S = 10
_FIRST_HEARTBEAT_S = 60
_BLOCKED_LOOP_S = 120
_LONGEST_PAUSE_S = 10.0
_STEADY_S = 30.0
_CANCEL_PATIENCE_S = 5.0

log = logging.getLogger("disthealth.up")


class HungError(DisthealthError):
    pass


async def keep_running(
    name: str,
    attempt: Callable[[], Awaitable[object]],
    pause: Callable[[str, float], Awaitable[None]] | None = None,
) -> NoReturn:
    """Run `attempt` for ever. `pause` gets the reason for a restart and the seconds to wait before it."""
    task, failures, told = asyncio.current_task(), 0, None
    assert task is not None
    while True:
        started = time.monotonic()
        try:
            await attempt()
            reason, bug = "It ended.", None
        except Exception as error:
            reason, bug = _reason_for(error)
        # Cleaning up after a cancellation may raise an error in its place.
        if task.cancelling():
            raise asyncio.CancelledError
        if time.monotonic() - started > _STEADY_S:
            failures, told = 0, None
        if reason != told:
            log.error("Restarting the %s. %s", name, told := reason, exc_info=bug)
        pause_s = backoff_s(failures, 0.1, _LONGEST_PAUSE_S) if failures else 0.0
        await (pause(reason, pause_s) if pause else asyncio.sleep(pause_s))
        failures += 1


async def until_first_ends(*works: Coroutine[Any, Any, object]) -> None:
    """Raises what the first to end raised, once the others have been cancelled."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        (first, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        _, stuck = await asyncio.wait(tasks, timeout=_CANCEL_PATIENCE_S)
    if stuck:
        # It may hold a port or a database, so a second instance cannot start beside it.
        restart_process("A service does not stop when it is told to.")
    if not first.cancelled():
        first.result()


async def until_hung(bus: Bus, service: str, instance: str) -> None:
    """Raises HungError when the broker answers us, and the instance is silent or makes no progress in the log."""
    roster, patience_s, strikes = Roster([service], time.monotonic()), _FIRST_HEARTBEAT_S, 0

    def hear(message: Msg) -> None:
        nonlocal patience_s
        if ((heartbeat := heartbeat_in(message)).service, heartbeat.instance) == (service, instance):
            roster.hear(heartbeat, time.monotonic())
            patience_s = HUNG_S

    async with listening(bus, names.HEARTBEAT, hear):
        while True:
            await asyncio.sleep(1)
            try:
                roster.log_end = await last_position(bus, names.EVENTS)
            except BUS_ERRORS:
                strikes = 0
                continue
            sign = roster.sign_of_hanging(time.monotonic())
            strikes = strikes + 1 if sign else 0
            if strikes > patience_s:
                raise HungError(sign)


async def guard_event_loop() -> None:
    """Code that never returns to the event loop stops every service in the process, and their supervisor too."""
    turned, ended, loop_thread = threading.Event(), threading.Event(), threading.get_ident()

    def watch() -> None:
        blocked_s = 0
        while not ended.wait(1):
            blocked_s = 0 if turned.is_set() else blocked_s + 1
            turned.clear()
            if blocked_s >= _BLOCKED_LOOP_S:
                place = traceback.extract_stack(sys._current_frames()[loop_thread])[-1]
                restart_process(f"It has been stuck for {blocked_s} s, now at {place.filename}:{place.lineno}.")

    threading.Thread(target=watch, daemon=True).start()
    try:
        while True:
            turned.set()
            await asyncio.sleep(1)
    finally:
        ended.set()


def restart_process(reason: str) -> NoReturn:
    """With the same process id, so that whoever started us goes on watching. Our children end as after kill -9."""
    log.error("Restarting the whole process. %s", reason)
    # Another thread writes that line.
    time.sleep(0.2)
    os.execv(sys.executable, sys.orig_argv)


def _reason_for(error: BaseException) -> tuple[str, BaseException | None]:
    """A sentence, and the error itself if it is a bug, whose traceback is worth showing."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, DisthealthError):
        return str(error), None
    if isinstance(error, nats.errors.Error | TimeoutError):
        return f"The broker failed it: {explain(error)}.", None
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.", None
    return f"It met a bug in disthealth: {error!r}", error
