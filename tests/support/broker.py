"""A real nats-server on a port and in a folder of its own. It is the first one on PATH."""

import re
import shutil
import socket
import subprocess
from contextlib import asynccontextmanager

from disthealth_core.bus import streams
from disthealth_core.bus.connection import connected
from disthealth_core.settings import Address
from tests.support.waiting import eventually, free_port

NATS_SERVER = shutil.which("nats-server") or "/usr/sbin/nats-server"
NATS_VERSION = tuple(map(int, re.findall(r"\d+", subprocess.check_output([NATS_SERVER, "-v"], text=True))[:3]))


class Broker:
    def __init__(self, folder, *options):
        self.folder, self.port, self._options = folder, free_port(), options
        self.url = f"nats://127.0.0.1:{self.port}"

    def start(self):
        command = [NATS_SERVER, "-js", "-sd", self.folder, "-a", "127.0.0.1", "-p", str(self.port), *self._options]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(self._listens)

    def stop(self):
        """As kill -9."""
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@asynccontextmanager
async def bus_of(broker):
    async with connected(Address(url=broker.url), patience_s=10) as connection:
        await streams.declare(connection)
        yield connection
