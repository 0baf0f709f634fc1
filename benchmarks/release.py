"""Release 1.1.0 as a contender. Its deep parse listed no columns and made no digest."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial

from benchmarks.measure import Run, alternating, show
from benchmarks.tools import DISTHEALTH, HERE, SCRATCH

_VERSION, _COMMIT = "1.1.0", "97a650b"


def beside_release(work: str, check: Callable[[str], Run], runs: int) -> None:
    """`check` takes the command to run. Processor time is compared, since it moves far less than the clock's."""
    commands = {"now": DISTHEALTH, "then": released_command()}
    found = alternating({name: partial(check, one) for name, one in commands.items()}, runs)
    now, then = found["now"], found["then"]
    speed = f"{then.processor_s / now.processor_s:.0%} of its speed in processor time"
    memory = f"largest process {now.largest_mb:.0f} MB, and {then.largest_mb:.0f} MB then"
    show(work, now, f"{_VERSION} {then}", speed, memory)


@cache
def released_command() -> str:
    """Built from the repository's history, with the libraries of its own lock file."""
    folder = SCRATCH / f"release-{_VERSION}"
    source, command = folder / "source", folder / "bin/disthealth"
    if not command.exists():
        source.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "archive", _COMMIT], cwd=HERE.parent, check=True, capture_output=True)
        subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [folder / "bin/pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*install, "--requirement", source / "requirements.lock"], check=True)
        subprocess.run([*install, source], check=True)
    return str(command)
