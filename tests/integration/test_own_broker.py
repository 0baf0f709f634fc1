"""The broker that `up` runs, and the end of a process that does not want to end."""

import signal
import subprocess
import sys

import pytest

from disthealth_cli.settings import StorageSettings
from disthealth_cli.up import broker
from disthealth_cli.up.data_folder import DataFolder
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import FULL_STORE, connected
from disthealth_core.bus.log import call
from disthealth_core.messages.health import Concern, SystemHealth
from tests.support.broker import NATS_VERSION


async def test_it_stores_in_a_folder_of_any_name_without_a_limit_that_depends_on_the_free_space(tmp_path):
    folder = DataFolder(tmp_path / 'Données "d\'été" $HOME \\ #1')
    with folder.locked():
        async with broker.own_broker(folder, broker.unused_port()) as address, connected(address, 10) as bus:
            await streams.declare(bus)
            await call(bus, "STREAM.CREATE.HUGE", {"name": "HUGE", "max_bytes": 10**17})
            config = (await call(bus, f"STREAM.INFO.{names.EVENTS}"))["config"]
    assert (folder.broker_store / "jetstream/DISTHEALTH/streams" / names.EVENTS).is_dir()
    assert config.get("compression") == ("s2" if NATS_VERSION >= (2, 10) else None)


@pytest.mark.parametrize(
    ("sync", "version", "syncs"), [(True, (2, 10, 0), True), (True, (2, 9, 10), False), (False, (2, 15, 1), False)]
)
def test_it_syncs_each_write_where_it_can(tmp_path, sync, version, syncs):
    assert (
        b'"always"' in broker.configuration(DataFolder(tmp_path), 4222, StorageSettings(sync=sync), version)
    ) == syncs


@pytest.mark.parametrize(
    ("faults", "helps"),
    [
        ({"broker": "It cannot be reached."}, True),
        ({"store": "It confirms no write."}, True),
        ({"disk": "It is full.", "store": "It confirms no write."}, False),
        ({"store": FULL_STORE}, False),
        ({"service": "The probe service is silent."}, False),
    ],
)
def test_it_is_restarted_only_when_that_can_help(faults, helps):
    health = SystemHealth(faults=tuple(Concern(topic=topic, message=message) for topic, message in faults.items()))
    assert broker.restart_may_help(health) == helps


def test_sigterm_ends_work_that_never_returns_to_the_event_loop():
    program = """
import time
from disthealth_cli import terminal
async def work():
    print("started", flush=True)
    time.sleep(600)
terminal._STOP_PATIENCE_S = 0.2
terminal.run_program(work())
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0


def test_a_process_whose_event_loop_is_blocked_starts_anew(tmp_path):
    program = """
import os, pathlib, sys, time
from disthealth_cli import terminal
from disthealth_cli.up import restarting
async def work():
    print(os.getpid(), flush=True)
    if not (mark := pathlib.Path(sys.argv[1])).exists():
        mark.touch()
        time.sleep(600)
restarting._BLOCKED_LOOP_S = 1
terminal.run_program(restarting.until_first_ends(restarting.guard_event_loop(), work()))
"""
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "mark"], capture_output=True, text=True, timeout=60
    )
    first, second = done.stdout.split()
    assert (done.returncode, first, "Restarting the whole process" in done.stderr) == (0, second, True)
