"""Timing whole processes, and weighing them with all their children."""

import resource
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil


@dataclass(frozen=True)
class Run:
    seconds: float
    # Peak memory: of all processes together, with shared pages counted once (PSS), and of the largest one (RSS).
    total_mb: float
    largest_mb: float
    # Of all its processes together. Only `alternating` fills it in.
    processor_s: float = 0.0

    def __str__(self) -> str:
        spent = f" ({self.processor_s:.1f} s of processor time)" if self.processor_s else ""
        return f"{self.seconds:.2f} s{spent}, {self.total_mb:.0f} MB"


class Scales:
    """Samples a process tree twice a second until the block ends."""

    def __init__(self, pid: int) -> None:
        self._root, self._done = psutil.Process(pid), threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self.total_mb = self.largest_mb = 0.0

    def __enter__(self) -> "Scales":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while True:
            with suppress(psutil.Error):
                sizes = [one.memory_full_info() for one in (self._root, *self._root.children(recursive=True))]
                self.total_mb = max(self.total_mb, sum(size.pss for size in sizes) / 1e6)
                self.largest_mb = max(self.largest_mb, *(size.rss / 1e6 for size in sizes))
            if self._done.wait(0.5):
                return


def timed(command: Sequence[str], is_right: Callable[[str], bool] = lambda _: True) -> Run:
    """A run that gives the wrong answer is no measurement."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=output, stderr=errors) as process, Scales(process.pid) as scales:
            process.wait()
            seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode or not is_right(text := output.read()):
            raise RuntimeError(f"{command} went wrong: {errors.read()[-500:] or text[-500:]}")
    return Run(seconds, scales.total_mb, scales.largest_mb)


def alternating(contenders: Mapping[str, Callable[[], Run]], runs: int) -> dict[str, Run]:
    """Medians. Taking turns spreads the machine's moods over all."""
    rounds = [{name: _with_processor_time(contender) for name, contender in contenders.items()} for _ in range(runs)]
    fields = ("seconds", "total_mb", "largest_mb", "processor_s")
    return {
        name: Run(*(statistics.median(getattr(one[name], field) for one in rounds) for field in fields))
        for name in contenders
    }


def _with_processor_time(contender: Callable[[], Run]) -> Run:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    run = contender()
    return replace(run, processor_s=spent() - before)


def median_ms(action: Callable[[], object], times: int) -> float:
    def once() -> float:
        started = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - started)

    return statistics.median(once() for _ in range(times))


def show(work: str, *figures: object) -> None:
    print(f"{work}: {'; '.join(map(str, figures))}", flush=True)
