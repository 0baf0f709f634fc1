"""`make chaos`: two thirds of the faults on one broker, the rest on three. Exits 1 when a promise is broken."""

import argparse
import asyncio
import logging
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.chaos.stage import Setup, Stage, seeded

say = partial(print, flush=True)


async def run(options, folder):
    # So that a run that is told to stop takes its processes and its mount along.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    on_three = options.faults // 3
    shares = {options.nodes: options.faults} if options.nodes else {1: options.faults - on_three, 3: on_three}
    violations = 0
    for nodes, count in shares.items():
        say(f"Seed {options.seed}: {count} faults on {nodes} broker(s).")
        setup = Setup(
            nodes=nodes,
            positional_check=not options.without_positional_check,
            try_mounting=nodes == 1,
            wake_frozen_leader=options.wake_frozen_leader,
        )
        stage = await Stage(folder / f"{nodes}-node", setup, options.seed, say).run(seeded(count, options.seed + nodes))
        say("Faults:", ", ".join(f"{name} {times}" for name, times in sorted(stage.struck.items())))
        if stage.struck["fill_disk"]:
            say(f"The full disk was {stage.disk}.")
        say("Measured:", ", ".join(f"{name} {value:,}" for name, value in stage.measured.items()))
        for violation in stage.violations[:20]:
            say("BROKEN:", violation)
        violations += len(stage.violations)
    return violations


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="fixes the faults and their order, not the timing")
    parser.add_argument("--faults", type=int, default=210)
    parser.add_argument("--nodes", type=int, choices=(1, 3), help="run only that part")
    parser.add_argument("--without-positional-check", action="store_true", help="show that the run can fail")
    parser.add_argument("--wake-frozen-leader", action="store_true", help="nats-server 2.9.10 may then fork its log")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="disthealth-chaos-"))
    logging.getLogger("disthealth").setLevel(logging.ERROR)
    if violations := asyncio.run(run(options, folder)):
        sys.exit(f"Broken promises: {violations}. The logs are in {folder}")
    shutil.rmtree(folder)
    say("Every promise held.")


main()
