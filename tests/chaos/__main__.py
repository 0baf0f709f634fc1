"""`make chaos`: seeded faults on one broker, on three, and under `up`. Exits 1 when a promise is broken."""

import argparse
import asyncio
import logging
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.chaos.plan import seeded
from tests.chaos.stage import Setup, Stage
from tests.support import clock
from tests.support.broker import NATS_VERSION

# Faults under `up` get a small share, since each waits until the system has recovered.
SHARES = {"one": 0.6, "three": 0.37, "up": 0.03}

say = partial(print, flush=True)


async def run(options, folder):
    # So that a run that is told to stop takes its processes and its mount along.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    shares = {options.part: 1} if options.part else SHARES
    if not clock.LIBRARY:
        say("LEFT OUT: clock jumps, which need libfaketime.")
    violations = 0
    for number, (part, share) in enumerate(shares.items()):
        count = round(share * options.faults)
        say(f'Seed {options.seed}: {count} faults in part "{part}", on nats-server {".".join(map(str, NATS_VERSION))}.')
        setup = Setup(
            nodes=3 if part == "three" else 1,
            erasures=min(count // 3, 8),
            supervised=part == "up",
            positional_check=not options.without_positional_check,
            try_mounting=part != "three",
            wake_frozen_leader=options.wake_frozen_leader,
        )
        stage = await Stage(folder / part, setup, options.seed, say).run(seeded(count, 3 * options.seed + number))
        say("Faults:", ", ".join(f"{name} {times}" for name, times in sorted(stage.struck.items())))
        if part != "three":
            say(f"A full disk was {stage.disk}." if stage.disk.can_fill else "LEFT OUT: a full disk.")
        say("Measured:", ", ".join(f"{name} {value:,}" for name, value in stage.measured.items()))
        for violation in stage.violations[:20]:
            say("BROKEN:", violation)
        violations += len(stage.violations)
    return violations


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="fixes the faults and their order, not the timing")
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--part", choices=SHARES, help="give all the faults to that part")
    parser.add_argument("--without-positional-check", action="store_true", help="show that the run can fail")
    parser.add_argument("--wake-frozen-leader", action="store_true", help="on nats-server 2.9 too, which may then fork")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="disthealth-chaos-"))
    logging.getLogger("disthealth").setLevel(logging.ERROR)
    if violations := asyncio.run(run(options, folder)):
        sys.exit(f"Broken promises: {violations}. The logs are in {folder}")
    shutil.rmtree(folder)
    say("Every promise held.")


main()
