"""A loopback link between two of the run's own processes, which can be cut."""

import asyncio
from contextlib import contextmanager, suppress

from tests.support.waiting import free_port


class Proxy:
    def __init__(self, target_port):
        self.port, self._target_port = free_port(), target_port
        self.url = f"nats://127.0.0.1:{self.port}"
        self._is_whole, self._connections = asyncio.Event(), set()
        self._is_whole.set()

    @contextmanager
    def cut(self):
        """As a real partition does, it closes nothing, and what was sent meanwhile arrives late."""
        self._is_whole.clear()
        try:
            yield
        finally:
            self._is_whole.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader, writer):
        self._connections.add(connection := asyncio.create_task(self._connect(reader, writer)))
        connection.add_done_callback(self._connections.discard)

    async def _connect(self, reader, writer):
        try:
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
                await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        finally:
            writer.close()

    async def _copy(self, reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(2**16):
                    await self._is_whole.wait()
                    writer.write(data)
                    await writer.drain()
            await self._is_whole.wait()
        finally:
            writer.close()
