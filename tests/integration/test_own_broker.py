"""The broker that `up` runs, and the end of a process that does not want to end."""

import asyncio
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from base64 import b64encode

import nats
import pytest

from disthealth.errors import DisthealthError
from disthealth_cli.settings import StorageSettings
from disthealth_cli.up import broker
from disthealth_cli.up.data_folder import DataFolder
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import FULL_STORE, connected
from disthealth_core.bus.log import append, call, last_position, store
from disthealth_core.caches import require_sqlite
from disthealth_core.messages.health import Concern, SystemHealth
from disthealth_core.records.logins import LOGINS
from disthealth_core.settings import Address
from tests.support.broker import NATS_VERSION, Broker
from tests.support.certificates import home_made
from tests.support.events import declaration, registered


async def test_it_stores_in_a_folder_of_any_name_without_a_limit_that_depends_on_the_free_space(tmp_path):
    folder = DataFolder(tmp_path / 'Données "d\'été" $HOME \\ #1')
    with folder.locked():
        async with broker.own_broker(folder, broker.unused_port()) as address, connected(address, 10) as bus:
            await streams.declare(bus)
            await call(bus, "STREAM.CREATE.HUGE", {"name": "HUGE", "max_bytes": 10**17})
            config = (await call(bus, f"STREAM.INFO.{names.EVENTS}"))["config"]
    assert (folder.broker_store / "jetstream/DISTHEALTH/streams" / names.EVENTS).is_dir()
    assert config.get("compression") == ("s2" if NATS_VERSION >= (2, 10) else None)


@pytest.fixture
async def services_and_guest(tmp_path):
    folder, port = DataFolder(tmp_path), broker.unused_port()
    with folder.locked():
        async with broker.own_broker(folder, port) as address, connected(address, 10) as bus:
            await streams.declare(bus)

            async def quietly(_):
                pass

            async with await nats.connect(f"nats://127.0.0.1:{port}", error_cb=quietly) as guest:
                yield bus, guest


async def test_a_client_without_the_password_subscribes_in_every_way_and_posts_outcomes(services_and_guest):
    bus, guest = services_and_guest
    subject, jetstream = f"{names.USABILITY}.unusable.a", guest.jetstream()
    plain = await guest.subscribe(f"{names.USABILITY}.>")
    pushed = await jetstream.subscribe(f"{names.USABILITY}.unusable.*", durable="pushed")
    pulled = await jetstream.pull_subscribe(f"{names.USABILITY}.>", durable="pulled")
    await store(bus, subject, b"a change")
    got = [await plain.next_msg(10), await pushed.next_msg(10), *await pulled.fetch(1, 10)]
    assert [(one.subject, one.data) for one in got] == [(subject, b"a change")] * 3
    await got[2].ack_sync()
    assert (await jetstream.publish(names.IMPORT_OUTCOME, b"{}")).stream == names.IMPORTS


async def test_it_reads_no_record_and_writes_nothing_to_the_log(services_and_guest):
    bus, guest = services_and_guest
    await append(bus, registered(declaration()))
    forged, heard = f"{names.EVENT}.registered.forged", []

    async def hear(message):
        heard.append(message.data)

    for subject in (">", "$KV.>", "_SERVICES.>", "_INBOX.>", forged):
        await guest.subscribe(subject, cb=hear)
    await LOGINS.put(bus, "a", "reader:hunter2")
    assert await LOGINS.get(bus, "a") == "reader:hunter2"
    attempts = {
        f"$JS.API.STREAM.MSG.GET.{streams.RECORDS}": {"seq": 1},
        f"$JS.API.DIRECT.GET.{streams.RECORDS}": {"seq": 1},
        f"$JS.API.CONSUMER.CREATE.{streams.RECORDS}": {
            "stream_name": streams.RECORDS,
            "config": {"deliver_subject": "_INBOX.a"},
        },
        f"$JS.API.CONSUMER.CREATE.{names.CHANGES}": {
            "stream_name": streams.RECORDS,
            "config": {"deliver_subject": "_INBOX.a"},
        },
        "$JS.API.STREAM.CREATE.COPY": {"name": "COPY", "mirror": {"name": streams.RECORDS}},
        f"$JS.API.STREAM.DELETE.{names.EVENTS}": {},
        f"$JS.API.STREAM.INFO.{names.EVENTS}": {},
        forged: {},
    }
    if NATS_VERSION >= (2, 10):
        attempts[f"$JS.API.CONSUMER.CREATE.{names.EVENTS}"] = {
            "stream_name": names.EVENTS,
            "config": {"deliver_subject": forged},
        }
    for subject, request in attempts.items():
        for reply in ("_INBOX.a", forged):
            await guest.publish(subject, json.dumps(request).encode(), reply)
    # The broker takes one client's requests in order.
    await guest.jetstream().stream_info(names.EVENTS)
    await asyncio.sleep(0.3)
    assert [one for one in heard if b"hunter2" in one or b64encode(b'"reader:hunter2"') in one] == []
    assert (await last_position(bus, names.EVENTS), "COPY" in (await call(bus, "STREAM.NAMES"))["streams"]) == (
        1,
        False,
    )


async def test_a_folder_that_was_deleted_is_noticed_even_when_another_took_its_place(tmp_path):
    folder = DataFolder(tmp_path / "data")
    with folder.locked():
        shutil.rmtree(folder.path)
        with DataFolder(folder.path).locked(), pytest.raises(DisthealthError, match=f"data folder {folder.path}"):
            await folder.until_gone()


async def test_a_broker_with_small_messages_and_an_old_sqlite_are_refused_at_the_start(tmp_path, monkeypatch):
    _, authority = home_made(tmp_path)
    pem = tmp_path / "server.pem"
    (tmp_path / "small.conf").write_text(f'max_payload: 64KB\ntls {{ cert_file: "{pem}", key_file: "{pem}" }}\n')
    with Broker(tmp_path / "nats", "-c", tmp_path / "small.conf") as small:
        # Python 3.13 and later refuse this authority unless they are told not to.
        async with connected(Address(url=small.url.replace("nats:", "tls:"), ca=authority), 10) as bus:
            with pytest.raises(DisthealthError, match="max_payload"):
                await streams.declare(bus)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(DisthealthError, match=r"needs 3\.32"):
        require_sqlite()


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
