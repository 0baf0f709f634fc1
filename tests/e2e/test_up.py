"""The whole system, through the installed command."""

import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.events import NT
from tests.support.site import FEBRUARY, Page
from tests.support.system import System, catalogue, child_of, disthealth
from tests.support.waiting import eventually, free_port

EXAMPLES = Path(__file__).parents[2] / "examples"
LINE = b'<urn:item:1> <urn:title> "Map" .\n'
GOOD, LARGE = Page(LINE, NT), LINE * 20_000


def story(system, name):
    states = [
        change["current"] or {"state": "withdrawn"} for change in system.changes() if change["url"].endswith(name)
    ]
    return [state.get("cause", state["state"]) + "?" * state.get("shallow", False) for state in states]


def test_distributions_break_and_mend_and_leave(site, tmp_path):
    site.pages |= dict.fromkeys(["/steady", "/dies", "/leaves"], GOOD)
    entries = [(f"{site.url}/{name}", NT) for name in ("steady", "dies", "gone", "leaves")]
    with System(tmp_path, *entries, grace="2s") as system:
        eventually(system.labels, {"steady": "usable", "dies": "usable", "gone": "unreachable", "leaves": "usable"})
        site.pages |= {"/dies": Page(status=503), "/gone": GOOD}
        system.declare(*entries[:3])
        eventually(system.labels, {"steady": "usable", "dies": "unreachable", "gone": "usable"})

        system.source.write_text("no longer a catalogue")
        eventually(lambda: "Source failing" in system.command("status").stdout)
        assert sorted(system.labels()) == ["dies", "gone", "steady"]
        rows = list(
            csv.DictReader(system.command("status", "--state", "unusable", "--format", "csv").stdout[1:].splitlines())
        )
        assert [(row["url"], row["problem"], row["dataset"]) for row in rows] == [
            (entries[1][0], "server-error", "Set 1")
        ]
        assert "503 Service Unavailable" in system.command("status", entries[1][0]).stdout
        assert system.command("status", entries[0][0], "--state", "unusable").returncode == 0
        assert [story(system, name) for name in ("steady", "leaves")] == [["usable?"], ["usable?", "withdrawn"]]
        before = system.changes()
        assert system.stop() == 0
        system.start()
        assert (system.changes(), len(system.labels())) == (before, 3)
    assert f"unreachable           {site.url}/dies" in system.log.read_text()
    assert "Traceback" not in system.log.read_text()


def test_sources_are_added_checked_rechecked_and_removed(site, tmp_path):
    site.pages["*"] = GOOD
    site.pages["/bad"] = Page(status=404)
    more, faulty = tmp_path / "more.ttl", tmp_path / "faulty.ttl"
    more.write_text(catalogue((site.url.replace("//", "//me:hunter2@") + "/more", NT)))
    faulty.write_text(catalogue((f"{site.url}/bad", NT)))
    with System(tmp_path, (f"{site.url}/first", NT), interval="1h") as system:
        assert system.command("add", more).stdout == f"Added {more}: 1 distribution.\n"
        assert system.command("add", faulty, "--strict", "--allow-private").returncode == 1
        missing = system.command("add", tmp_path / "missing.ttl")
        assert (missing.returncode, "No such file" in missing.stderr) == (2, True)
        eventually(system.labels, {"first": "usable", "more": "usable"})
        assert [asked.headers["Authorization"] for asked in site.asked if asked.path == "/more"] == [
            "Basic bWU6aHVudGVyMg=="
        ]

        site.pages["/first"] = Page(b"<html>", "text/html")
        assert system.command("recheck", f"{site.url}/first").returncode == 0
        eventually(lambda: system.labels()["first"], "unreachable")
        assert system.command("recheck", f"{site.url}/unknown").returncode == 2
        assert "hunter2" not in system.command("export").stdout + system.log.read_text()

        assert system.command("remove", more).returncode == 0
        assert system.command("remove", more).returncode == 2
        listed = json.loads(system.command("sources", "--format", "json").stdout)["sources"]
        assert ([source["location"] for source in listed], list(system.labels())) == ([str(system.source)], ["first"])


@pytest.mark.slow
def test_the_deep_parse_finds_a_late_error_even_when_its_worker_is_killed(site, tmp_path):
    def slowly():
        yield LARGE
        while not released:
            time.sleep(0.05)
        yield b"<urn:two words> <urn:title> 1 .\n"

    released = False
    site.pages["/dump"] = Page(type=NT, stream=slowly, headers={"ETag": '"1"'})
    with System(tmp_path, (f"{site.url}/dump", NT), deep="true", interval="1h", deep_cooldown="1s") as system:
        eventually(lambda: site.methods("/dump"), ["GET", "GET"])
        child_of(system.process, "run importer").kill()
        released = True
        eventually(lambda: story(system, "dump"), ["usable?", "invalid"])
        assert "line 20001" in system.statuses()["dump"]["message"]

        site.pages["/dump"] = Page(LARGE, NT, modified=FEBRUARY)
        system.command("recheck", f"{site.url}/dump")
        eventually(lambda: system.statuses()["dump"]["tripleCount"], 20_000)
        assert "QualityMeasurement" in system.command("status", "--format", "dqv").stdout


def test_the_example_importer_overrules_the_probe(site, tmp_path):
    site.pages["/dump"] = Page(LARGE + b"broken\n", NT)
    with System(tmp_path, (f"{site.url}/dump", NT)) as system:
        eventually(system.labels, {"dump": "usable"})
        example = [sys.executable, EXAMPLES / "outside_importer.py", f"{site.url}/dump", system.nats]
        assert subprocess.run(example, capture_output=True, text=True).stdout == "failed\n"
        eventually(system.labels, {"dump": "invalid"})


@pytest.mark.slow
def test_it_restarts_its_broker_keeps_others_out_and_leaves_no_child_behind(site, tmp_path):
    site.pages["/dump"] = GOOD
    with System(tmp_path, (f"{site.url}/dump", NT)) as system:
        eventually(system.labels, {"dump": "usable"})
        child_of(system.process, "nats-server").kill()
        second = disthealth("up", "--data-dir", system.data, "--port", free_port(), "--nats-port", free_port())
        assert (second.returncode, "Another disthealth is using" in second.stderr) == (2, True)
        site.pages["/dump"] = Page(b"<html>", "text/html")
        eventually(system.labels, {"dump": "unreachable"})
        children = psutil.Process(system.process.pid).children(recursive=True)
        system.process.kill()
        eventually(lambda: [one for one in children if one.is_running() and one.status() != "zombie"], [])


@pytest.mark.parametrize("option", ["--port", "--nats-port"])
def test_a_port_in_use_is_named(tmp_path, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"--port": free_port(), "--nats-port": free_port(), option: taken.getsockname()[1]}
        done = disthealth("up", "--data-dir", tmp_path, *(word for pair in ports.items() for word in pair))
    assert (done.returncode, str(ports[option]) in done.stderr, option in done.stderr) == (2, True, True)


def test_a_first_source_that_cannot_be_read_stops_it_and_is_not_kept(tmp_path):
    ports = ("--port", free_port(), "--nats-port", free_port())
    done = disthealth("up", tmp_path / "typo.ttl", "--data-dir", tmp_path / "data", *ports)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        2,
        f"Error: Cannot read {tmp_path}/typo.ttl: No such file or directory.",
    )


@pytest.mark.parametrize("command", ["status", "watch", "export"])
def test_a_broker_that_is_down_is_named_without_its_password(command):
    done = disthealth(command, "--nats", f"nats://me:hunter2@127.0.0.1:{(port := free_port())}")
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: Cannot reach the broker at nats://127.0.0.1:{port}: nothing listens there.")


@pytest.mark.parametrize(("option", "value"), [("--interval", "soon"), ("--interval", "0s"), ("--max-download", "big")])
def test_a_bad_setting_is_refused_by_name(option, value):
    variable = "DISTHEALTH_" + option[2:].replace("-", "_").upper()
    for done in (disthealth("up", option, value), disthealth("up", **{variable: value})):
        assert (done.returncode, option in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_the_demo_shows_a_file_breaking_and_stops_cleanly_on_ctrl_c():
    variables = os.environ | {"PYTHONUNBUFFERED": "1"}
    command = [sys.executable, EXAMPLES / "demo.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=variables) as demo:
        try:
            next(line for line in demo.stdout if "letters.nt (was usable (shallow))" in line and "line 9001" in line)
        finally:
            demo.send_signal(signal.SIGINT)
        assert ("Traceback" in demo.stdout.read(), demo.wait()) == (False, 0)
