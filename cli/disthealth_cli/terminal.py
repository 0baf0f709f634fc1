"""Running a command's work: the event loop, signals, logs, and errors without tracebacks."""

import asyncio
import concurrent.futures
import gc
import logging
import os
import resource
import signal
import sys
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import typer
import uvloop

from disthealth.errors import DisthealthError
from disthealth_core.text import tidy

T = TypeVar("T")
# Docker kills a container 10 s after its SIGTERM.
_STOP_PATIENCE_S = 8.0


def run(work: Coroutine[Any, Any, T], *, until_stopped: bool = False) -> T:
    """With `until_stopped`, Ctrl-C and SIGTERM are the normal way to end, and exit 0."""
    _prepare_process()
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            return runner.run(_stoppable(work, until_stopped))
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


def run_program(work: Coroutine[Any, Any, None]) -> None:
    """As `run` with `until_stopped`, for a program that has no command line of Typer's around it."""
    try:
        run(work, until_stopped=True)
    except typer.Exit as end:
        sys.exit(end.exit_code)


def fail(message: str) -> NoReturn:
    typer.echo(f"{typer.style('Error:', fg='red', bold=True)} {tidy(message, 4000)}", err=True)
    raise typer.Exit(2)


def note(message: str) -> None:
    typer.echo(tidy(message, 4000), err=True)


async def confirmed(question: str) -> bool:
    """The event loop goes on meanwhile, and keeps the connection to the broker alive."""
    typer.echo(f"{question} [y/N] ", nl=False, err=True)
    answer: concurrent.futures.Future[str] = concurrent.futures.Future()
    # A daemon, since Ctrl-C must not wait for a line.
    threading.Thread(target=lambda: answer.set_result(sys.stdin.readline()), daemon=True).start()
    return (await asyncio.wrap_future(answer)).strip().lower() in ("y", "yes")


async def _stoppable(work: Coroutine[Any, Any, T], until_stopped: bool) -> T:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    # For work that swallows its cancellation, blocks the event loop, or waits for a thread that does not end.
    last_resort = threading.Timer(_STOP_PATIENCE_S, os._exit, [0 if until_stopped else 130])
    last_resort.daemon = True

    def stop(*_: object) -> None:
        if last_resort.ident is None:
            last_resort.start()
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(task.cancel)

    # Not the loop's own handlers, which run only when the loop gets a turn.
    for number in (signal.SIGTERM, signal.SIGINT) if until_stopped else (signal.SIGTERM,):
        signal.signal(number, stop)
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
