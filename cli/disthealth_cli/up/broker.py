"""The nats-server that `up` runs as its child, and restarts when it ends, hangs or stops storing."""

import asyncio
import json
import logging
import os
import re
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from disthealth.errors import DisthealthError
from disthealth_cli.settings import StorageSettings
from disthealth_cli.up import accounts, nats_server
from disthealth_cli.up.children import Child, child_process
from disthealth_cli.up.data_folder import DataFolder
from disthealth_cli.up.restarting import HUNG_S, HungError, keep_running, until_first_ends
from disthealth_core.bus.connection import FULL_STORE, connected
from disthealth_core.health.watch import HealthWatch
from disthealth_core.messages.health import SystemHealth
from disthealth_core.settings import Address
from disthealth_core.text import tidy

OLDEST = (2, 9, 10)
_SYNCS_SINCE = (2, 10, 0)
_HOST = "127.0.0.1"
# Left to itself, the broker allows 75% of what is free when it starts, which a grown log exceeds after a restart.
# It also counts a compressed log at its full size. So the disk is the limit, and the health watch looks at that.
_NO_LIMIT = 2**60
# Go lets its heap double between collections. This trades a little processor time for a sixth less memory.
_GO_SETTINGS = {"GOGC": "40"}
_LOG_BYTES = 10**7
# It reads its whole store before it listens, which takes minutes for years of events after a crash.
_START_PATIENCE_S = 1800

log = logging.getLogger("disthealth.up")


@asynccontextmanager
async def own_broker(folder: DataFolder, port: int, options: StorageSettings | None = None) -> AsyncIterator[Address]:
    """Its address with the services' credentials, once it takes connections.

    The folder must be locked. Only a first start that fails is an error.
    """
    broker = _OwnBroker(await nats_server.program(), folder, port, options or StorageSettings())
    _require_free(port)
    keeping = asyncio.create_task(keep_running("broker", broker.run))
    try:
        await broker.started
        yield broker.address
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])


class _OwnBroker:
    def __init__(self, program: str, folder: DataFolder, port: int, options: StorageSettings) -> None:
        self._folder, self._port, self._program = folder, port, program
        self._configuration = configuration(folder, port, options, _version_of(self._program))
        self._url = f"nats://{_HOST}:{port}"
        self.address = _as_services(self._url, folder)
        _move_into_account(folder.broker_store / "jetstream")
        self.started = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        try:
            await self._run()
        except Exception as error:
            if self.started.done():
                raise
            self.started.set_exception(error)
            await asyncio.Future()

    async def _run(self) -> None:
        command, locks = [self._program, "--config", "/dev/stdin"], [self._folder.lock]
        self._folder.require_present()
        self._bound_log()
        with self._folder.broker_log.open("ab") as output:
            options = {"stdout": output, "stderr": output, "pass_fds": locks, "env": {**_GO_SETTINGS, **os.environ}}
            async with child_process(command, self._configuration, **options) as child:
                await self._until_listening(child)
                if not self.started.done():
                    self._folder.note_broker(self._url)
                    self.started.set_result(None)
                try:
                    await until_first_ends(child.until_ended(), self._until_useless())
                finally:
                    if not self._folder.is_present():
                        # On its way out it would write its state, into what may by now be another system's folder.
                        child.kill()

    async def _until_listening(self, child: Child) -> None:
        for _ in range(100 * _START_PATIENCE_S):
            if _listens(self._port):
                return
            if not child.is_alive:
                break
            await asyncio.sleep(0.01)
        raise DisthealthError(f"The broker did not start. {self._last_words()}")

    async def _until_useless(self) -> None:
        """After a failed write, nats-server takes no more messages for that stream until it is restarted."""
        async with connected(self.address, patience_s=HUNG_S, quiet=True) as bus:
            watch = HealthWatch(bus, (), self._folder.path)

            async def count_strikes() -> None:
                strikes = 0
                while strikes < HUNG_S:
                    await asyncio.sleep(1)
                    strikes = strikes + 1 if restart_may_help(watch.health()) else 0
                    self._bound_log()
                raise HungError(f"{watch.health().cause} {self._last_words()}")

            await until_first_ends(watch.watch(), count_strikes())

    def _bound_log(self) -> None:
        with suppress(OSError):
            if self._folder.broker_log.stat().st_size > _LOG_BYTES:
                os.truncate(self._folder.broker_log, 0)

    def _last_words(self) -> str:
        path, said = self._folder.broker_log, ""
        with suppress(OSError):
            said = path.read_text(errors="replace").rpartition("Starting nats-server")[2]
        errors = re.findall(r"\[(?:ERR|FTL)\] (.*)|^(nats-server: .*)", said, re.MULTILINE)
        return f"Its last error, in {path}: {tidy(''.join(errors[-1]))}" if errors else f"Its log is {path}."


def restart_may_help(health: SystemHealth) -> bool:
    """Not while there is no room: a broker that starts then cannot mend its files, and may cut the log."""
    topics = {fault.topic for fault in health.faults}
    return bool(topics & {"broker", "store"}) and "disk" not in topics and FULL_STORE not in health.cause


def configuration(folder: DataFolder, port: int, options: StorageSettings, version: tuple[int, ...]) -> bytes:
    jetstream: dict[str, object] = {
        "store_dir": str(folder.broker_store),
        "max_file_store": options.max_store_bytes or _NO_LIMIT,
    }
    if options.sync and version >= _SYNCS_SINCE:
        jetstream["sync_interval"] = "always"
    elif options.sync:
        log.warning("This nats-server is older than 2.10, so a power cut can lose the last two minutes of the log.")
    # Its parser reads JSON, except for \u escapes.
    settings = {"listen": f"{_HOST}:{port}", "jetstream": jetstream} | accounts.accounts(folder.password(), version)
    return os.fsencode(json.dumps(settings, indent=1, ensure_ascii=False))


def with_credentials(address: Address, folder: DataFolder) -> Address:
    """Whoever can read the data folder reaches its broker as the services do."""
    return _as_services(folder.running_broker() or "", folder) if is_own_broker(address, folder) else address


def is_own_broker(address: Address, folder: DataFolder) -> bool:
    return [one.replace("//localhost:", f"//{_HOST}:") for one in address.servers] == [folder.running_broker()]


def _as_services(url: str, folder: DataFolder) -> Address:
    return Address(url=url.replace("//", f"//{accounts.USER}:{folder.password()}@"), inbox=accounts.INBOX)


def _move_into_account(store: Path) -> None:
    """Up to release 1.1.0 the broker had no accounts, and kept the streams in its global one."""
    if (store / "$G/streams").is_dir() and not (store / accounts.ACCOUNT).exists():
        (store / "$G").rename(store / accounts.ACCOUNT)


def unused_port() -> int:
    with socket.create_server((_HOST, 0)) as taker:
        return int(taker.getsockname()[1])


def _version_of(program: str) -> tuple[int, ...]:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace")
    version = tuple(map(int, re.findall(r"\d+", said.stdout)[:3]))
    if version < OLDEST:
        wanted, found = ".".join(map(str, OLDEST)), tidy(said.stdout or said.stderr)
        raise DisthealthError(f"{program} is not nats-server {wanted} or later. It says: {found}")
    return version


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
