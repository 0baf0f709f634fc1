"""The parser's process. It takes pickled calls on standard input, under limits that the kernel enforces."""

import gc
import pickle
import resource
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress

from disthealth.errors import DisthealthError
from disthealth_core.content.findings import MissingContextError, NotJudgedError
from disthealth_core.text import in_bytes

LENGTH_BYTES = 8


def streamed_input() -> Iterator[bytes]:
    """The chunks that were passed to `Sandbox.stream`."""
    while chunk := _receive():
        still_working()
        yield chunk


def still_working() -> None:
    """Start the call's time limit anew."""
    limit_s = signal.getitimer(signal.ITIMER_PROF)[1]
    signal.setitimer(signal.ITIMER_PROF, limit_s, limit_s)


def report_progress(progress: int) -> None:
    _send("progress", progress)


def _serve(memory_bytes: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit to lower
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    while True:
        function, arguments, cpu_s = pickle.loads(_receive())
        # The default action of this timer's signal ends the process, even in the middle of native code.
        signal.setitimer(signal.ITIMER_PROF, cpu_s, cpu_s)
        try:
            _send("result", function(*arguments))
        except (NotJudgedError, MissingContextError, DisthealthError) as error:
            _send("error", error)
        except MemoryError:
            limits = f"{in_bytes(memory_bytes)} of memory, or 16 MiB for one term"
            _send("error", NotJudgedError(f"Parsing it takes more than the limit of {limits}."))
        except OSError as error:
            _send("error", NotJudgedError(f"The parser could not go on: {error.strerror or error}."))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            _send("error", NotJudgedError(f"The parser met a bug in {place.name}: {error!r}."))
        # Tracebacks tie a file's bytes into cycles of a few objects, and the collector counts objects. Left to it,
        # they would use up the memory limit. What survives is frozen, so that this takes microseconds.
        gc.collect()
        gc.freeze()


def _receive() -> bytes:
    length = sys.stdin.buffer.read(LENGTH_BYTES)
    data = sys.stdin.buffer.read(int.from_bytes(length))
    if len(length) < LENGTH_BYTES or len(data) < int.from_bytes(length):
        raise SystemExit  # the parent is gone
    return data


def _send(kind: str, value: object) -> None:
    data = pickle.dumps((kind, value))
    sys.stdout.buffer.write(len(data).to_bytes(LENGTH_BYTES) + data)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
