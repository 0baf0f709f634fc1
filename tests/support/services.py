"""A service inside the test's own event loop."""

import asyncio
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def running(service):
    """Run a coroutine for the length of the block. If it fails, so does the test."""
    task = asyncio.ensure_future(service)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
