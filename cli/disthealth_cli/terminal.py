"""Running a command's work: the event loop, signals, logs, and errors without tracebacks."""

import asyncio
import gc
import logging
import resource
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import typer
import uvloop

from disthealth.errors import DisthealthError
from disthealth_core.text import tidy

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T], *, until_stopped: bool = False) -> T:
    """With `until_stopped`, Ctrl-C and SIGTERM are the normal way to end, and exit 0."""
    _prepare_process()
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            return runner.run(_stoppable(work, (signal.SIGTERM, signal.SIGINT) if until_stopped else (signal.SIGTERM,)))
    except (KeyboardInterrupt, asyncio.CancelledError):
        raise typer.Exit(0 if until_stopped else 130) from None
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, DisthealthError):
            fail(str(cause))
        if isinstance(cause, BrokenPipeError):
            raise cause from None
        if isinstance(cause, OSError) and cause.strerror:
            fail(f"{cause.filename}: {cause.strerror}." if cause.filename else f"{cause.strerror}.")
        logging.exception("This is a bug in disthealth.")
        raise typer.Exit(2) from None


def fail(message: str) -> NoReturn:
    typer.echo(f"{typer.style('Error:', fg='red', bold=True)} {tidy(message, 4000)}", err=True)
    raise typer.Exit(2)


def note(message: str) -> None:
    typer.echo(tidy(message, 4000), err=True)


async def _stoppable(work: Coroutine[Any, Any, T], signals: tuple[signal.Signals, ...]) -> T:
    task = asyncio.current_task()
    assert task is not None
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return await work


class _ToStandardError(logging.Handler):
    """It looks `sys.stderr` up each time, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        record.msg, record.args = tidy(record.getMessage(), 4000), None
        record.name = record.name.removeprefix("disthealth.")
        with suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


def _prepare_process() -> None:
    line = "%(asctime)s %(levelname)-7s %(name)s: %(message)s"
    logging.basicConfig(format=line, datefmt="%Y-%m-%d %H:%M:%S", handlers=[_ToStandardError()])
    logging.getLogger("disthealth").setLevel(logging.INFO)
    # It logs a traceback for each hiccup that the services wait out by themselves.
    logging.getLogger("faststream").setLevel(logging.CRITICAL)
    # Its warnings are about its own TLS plumbing, which users can do nothing about.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    # macOS allows 256 open files by default, and running out would look like the servers' fault.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else min(hard, 65_536)), hard))
    # Nearly everything that is made here either lives long or holds no cycle.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
