"""Waiting for something to come true, without a fixed sleep."""

import asyncio
import inspect
import socket
import time


def free_port():
    with socket.socket() as taker:
        taker.bind(("127.0.0.1", 0))
        return taker.getsockname()[1]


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
