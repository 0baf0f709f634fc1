"""The nats-server that `up` runs as its child."""

import asyncio
import os
import shutil
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from disthealth.errors import DisthealthError
from disthealth_cli.up.children import Child
from disthealth_cli.up.data_folder import DataFolder
from disthealth_core.text import tidy

_HOST = "127.0.0.1"
_MISSING = (
    "nats-server is not on PATH. Get version 2.9.10 or later: `brew install nats-server` on macOS; on Debian or "
    "Ubuntu, `apt-get download nats-server && dpkg -x nats-server_*.deb nats`, then copy nats/usr/sbin/nats-server "
    "to {folder}; elsewhere, from https://nats.io/download/. Or name a running broker with --nats."
)


@asynccontextmanager
async def own_broker(folder: DataFolder, port: int) -> AsyncIterator[str]:
    """Its URL, once it takes connections. The folder must be locked."""
    own_programs = Path(sys.executable).parent
    program = shutil.which("nats-server", path=os.pathsep.join([*os.get_exec_path(), str(own_programs), "/usr/sbin"]))
    if program is None:
        raise DisthealthError(_MISSING.format(folder=own_programs))
    _require_free(port)
    command = [program, "--jetstream", "--store_dir", str(folder.broker_store), "--addr", _HOST, "--port", str(port)]
    with folder.broker_log.open("wb") as log:
        broker = Child("broker", command, stdout=log, stderr=log, pass_fds=[folder.lock])
        keeping = None
        try:
            while not _listens(port):
                if not broker.is_alive:
                    last = folder.broker_log.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise DisthealthError(f"The broker did not start: {tidy(last)} (see {folder.broker_log})")
                await asyncio.sleep(0.01)
            folder.note_broker(url := f"nats://{_HOST}:{port}")
            keeping = asyncio.create_task(broker.keep_alive())
            yield url
        finally:
            if keeping:
                keeping.cancel()
            await broker.stop()


def unused_port() -> int:
    with socket.create_server((_HOST, 0)) as taker:
        return int(taker.getsockname()[1])


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise DisthealthError(
            f"The broker cannot use port {port}: {reason}. Pass another --nats-port, or name a broker with --nats."
        ) from error


def _listens(port: int) -> bool:
    with socket.socket() as caller:
        return caller.connect_ex((_HOST, port)) == 0
