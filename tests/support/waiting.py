"""Waiting for something to come true, without a fixed sleep."""

import asyncio
import inspect
import itertools
import os
import socket
import time
from contextlib import suppress

# Below the ports that the system hands out, and apart for each test process: nothing else takes one before it is used.
_FIRST_PORT = 12_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw15")[2:]) % 16)
_turns = itertools.count(os.getpid() * 97)


def free_port():
    while True:
        port = _FIRST_PORT + next(_turns) % 1000
        with socket.socket() as taker, suppress(OSError):
            taker.bind(("127.0.0.1", port))
            return port


def eventually(look, wanted=True, within_s=40):
    deadline = time.monotonic() + within_s
    while (found := look()) != wanted and time.monotonic() < deadline:
        time.sleep(0.1)
    assert found == wanted


async def soon(look, wanted=True, within_s=30):
    """`look` may be a plain or an async function."""
    deadline = time.monotonic() + within_s
    while True:
        found = await found if inspect.isawaitable(found := look()) else found
        if found == wanted or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.03)
    assert found == wanted
