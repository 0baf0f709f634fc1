"""export, replay, audit, restore and repair, as an auditor and an operator run them."""

import asyncio
import gzip
import json
import shutil
import subprocess

import pytest

from disthealth.errors import BusError, DisthealthError
from disthealth_cli.reports.history import gap_in_words
from disthealth_core.bus import asking, names, streams
from disthealth_core.bus.connection import connected, persistently
from disthealth_core.bus.log import append, append_all_at, append_at, last_position, nanoseconds, store
from disthealth_core.checkpoints import Checkpoint
from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import Search, StatusPage
from disthealth_core.settings import Address
from disthealth_rollup import changes as change_log
from disthealth_rollup import service as rollup
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history import archive, repair, restore
from disthealth_rollup.history.audit import Auditor
from disthealth_rollup.history.log import LiveLog, Span
from tests.golden import FORMAT_1, FORMAT_1_DIGEST
from tests.integration.test_rollup import DUMP, asks_for_repair, flap, stored_changes, until_changes
from tests.support.broker import Broker
from tests.support.events import DAY_S, NT, declaration, parsed, probed, registered, resumed
from tests.support.services import running
from tests.support.site import Page
from tests.support.system import COMMAND, disthealth
from tests.support.waiting import eventually, free_port, soon

MAPS = "https://example.org/maps.nt"
LINES = FORMAT_1.read_bytes().splitlines(keepends=True)


def quietly(_):
    pass


async def command(broker, *arguments):
    return await asyncio.to_thread(disthealth, *arguments, "--nats", broker.url)


def as_json(*arguments):
    done = disthealth(*arguments, "--format", "json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


async def has_changes(bus):
    return await last_position(bus, names.CHANGES) > 0


async def audited(bus, until=None):
    log = await LiveLog.open(bus)
    auditor = Auditor(log.extent, until)
    async for lines in log.lines():
        for line in lines:
            auditor.take(*line)
    return auditor.findings()


async def restored(bus, path=FORMAT_1, advance=quietly):
    await restore.restore(bus, await restore.verified(path, quietly), advance)


async def repaired(bus):
    return await repair.repair(bus, await LiveLog.open(bus), quietly)


@pytest.mark.parametrize(
    ("options", "label", "position"),
    [
        (["--at", "2026-03-01T01:00:05+01:00"], "unchecked", 5),
        (["--at", "2026-03-03"], "usable", 14),
        (["--at", "2026-03-09"], "unreachable", 16),
        (["--at", "2026-03-03", "--grace", "0s"], "unreachable", 14),
        (["--at", "2026-03-09", "--grace", "30d"], "usable", 16),
    ],
)
def test_replay_gives_the_state_at_a_moment_under_the_recorded_grace_or_another(options, label, position):
    past = as_json("replay", FORMAT_1, "--url", MAPS, *options)
    assert ([status["label"] for status in past["distributions"]], past["position"]) == ([label], position)


def test_replay_of_one_url_names_the_events_that_explain_it():
    past = as_json("replay", FORMAT_1, "--url", MAPS, "--at", "2026-03-09")
    assert {event["position"]: event["roles"] for event in past["events"]} == {
        1: ["the last word of https://example.org/catalog.ttl"],
        2: ["the last word of https://example.net/data.json"],
        10: ["the verdict that counts"],
        13: ["the first failure in a row"],
        16: ["the latest probe", "the cause of the last change"],
    }
    too_early = disthealth("replay", FORMAT_1, "--url", MAPS, "--at", "2026-02-01")
    assert (too_early.returncode, "No source had declared" in too_early.stderr) == (2, True)


async def test_an_export_taken_while_events_arrive_is_whole_and_keeps_its_digest(broker, bus, tmp_path):
    async def for_ever():
        while True:
            await flap(bus, 2)
            await asyncio.sleep(0.01)

    await append(bus, registered(DUMP))
    async with running(rollup.run(bus, tmp_path / "snapshot")), running(for_ever()):
        await soon(lambda: has_changes(bus))
        assert (await command(broker, "export", "--output", tmp_path / "log.gz")).returncode == 0
        copy = await asyncio.to_thread(as_json, "audit", tmp_path / "log.gz")
        live = await asyncio.to_thread(as_json, "audit", "--nats", broker.url, "--until", copy["events"])
    assert 0 < copy["changes"] < live["changes"]
    assert (copy["clean"], live["clean"], live["digest"]) == (True, True, copy["digest"])
    assert (await audited(bus, copy["events"] - 1)).digest != copy["digest"]


async def test_changes_not_stored_yet_are_pending_and_a_false_one_is_named(broker, bus):
    await append(bus, registered(DUMP))
    await flap(bus, 3)
    findings = await audited(bus)
    assert (findings.pending, findings.difference, await repaired(bus)) == (3, None, None)
    await store(bus, f"{names.USABILITY}.usable.x", json.dumps(json.loads(LINES[7])["message"]).encode())
    audit = await command(broker, "audit")
    assert (audit.returncode, "Change 1 is not what the events give" in audit.stdout) == (1, True)


async def test_a_repair_voids_no_update_that_a_slow_rollup_still_stores(bus, tmp_path):
    def version(digest):
        return [probed(DUMP, fingerprint=digest, valid=True), parsed(DUMP, 5, digest=digest, fingerprint=digest)]

    ledger, kept = Ledger(), [registered(DUMP), *version("a"), *version("b")]
    events = [*kept, probed(DUMP, "not-found", grace_s=0)]
    given = [one for position, event in enumerate(events, 1) for one in ledger.apply(position, event)]
    (update,) = (one for one in given if names.output_of(one) == "updates")
    await append(bus, *kept)
    for change in given:
        if change is not update:
            await store(bus, names.published_subject(change), encode(change))

    span, _ = await repaired(bus)
    await append_at(bus, 1, names.published_subject(update), encode(update))

    assert (span.first_update, span.last_update) == (2, 1)
    await append(bus, *version("c"))
    async with running(rollup.run(bus, tmp_path)):
        await soon(lambda: last_position(bus, names.UPDATES), 2)
    assert (await audited(bus)).difference is None


def messages(export):
    return [line.rpartition(',"check"')[0] for line in export.splitlines()[1:-1]]


def test_restore_then_export_gives_the_same_bytes_and_a_second_restore_is_refused(tmp_path):
    folder = ("--data-dir", tmp_path / "data")
    assert disthealth("restore", FORMAT_1, *folder).stdout == "Restored 28 events and 18 changes.\n"
    again = disthealth("restore", FORMAT_1, *folder)
    assert (again.returncode, "never writes over" in again.stderr) == (2, True)
    assert messages(disthealth("export", *folder).stdout) == messages(FORMAT_1.read_text())


def test_restore_into_a_running_system_gives_the_same_state_and_numbers_go_on(tmp_path, site):
    site.pages["*"] = Page(b"<urn:s> <urn:p> <urn:o> .\n", NT)
    backup, port = tmp_path / "backup.jsonl", free_port()
    url = f"nats://127.0.0.1:{port}"

    def changes():
        lines = disthealth("watch", "--no-follow", "--format", "json", "--nats", url).stdout.splitlines()
        return [(change["id"], change["data"]["current"]["state"]) for change in map(json.loads, lines)]

    asyncio.run(export_one_probe(tmp_path, declaration(f"{site.url}/dump.nt"), backup))
    options = ["--data-dir", tmp_path / "data", "--nats-port", str(port), "--port", str(free_port())]
    with subprocess.Popen([COMMAND, "up", "--allow-private", "--no-deep", *options], stdout=subprocess.DEVNULL) as up:
        try:
            eventually(lambda: disthealth("status", "--nats", url).returncode, 0)
            assert disthealth("restore", backup, "--data-dir", tmp_path / "data").returncode == 0
            # The restored probe is long overdue, so the scheduler has it repeated at once.
            eventually(changes, [("1", "unusable"), ("2", "usable")])
            assert as_json("audit", "--nats", url, "--until", 2)["digest"] == as_json("audit", backup)["digest"]
        finally:
            up.terminate()


async def export_one_probe(folder, declared, path):
    with Broker(folder / "first") as broker:
        async with connected(Address(url=broker.url), patience_s=10) as bus:
            await streams.declare(bus)
            await append(bus, registered(declared))
            await append(bus, probed(declared, "not-found", at_s=-365 * DAY_S))
            async with running(rollup.run(bus, folder / "snapshot")):
                await until_changes(bus, 1)
            with archive.saving(path) as file:
                await archive.write(await LiveLog.open(bus), file, quietly)


async def test_an_interrupted_restore_is_waited_for_and_goes_on_where_it_stopped(bus, tmp_path, monkeypatch):
    def interrupt(_):
        raise InterruptedError

    monkeypatch.setattr(archive, "_LINES_PER_BATCH", 10)
    with pytest.raises(InterruptedError):
        await restored(bus, advance=interrupt)
    async with running(rollup.run(bus, tmp_path / "snapshot")):
        with pytest.raises(BusError, match="still reading"):
            await asking.ask(bus, Search(), StatusPage, patience_s=1)
        await restored(bus)
        page = await asking.ask(bus, Search(at_least=28), StatusPage, patience_s=30)
    replayed = await asyncio.to_thread(as_json, "replay", FORMAT_1)
    assert json.loads(encode(page.items)) == replayed["distributions"]
    findings = await audited(bus)
    assert (findings.changes, findings.difference, findings.digest) == (18, None, FORMAT_1_DIGEST)


async def test_restore_does_not_finish_a_log_that_is_not_its_own(bus):
    await append(bus, registered(DUMP))
    with pytest.raises(DisthealthError, match="never writes over"):
        await restored(bus)
    assert (await last_position(bus, names.EVENTS), await last_position(bus, names.CHANGES)) == (1, 0)


@pytest.mark.parametrize(("part_bytes", "parts"), [(500_000, 1), (1, 3)])
async def test_after_a_lost_tail_repair_corrects_what_subscribers_heard(
    broker, bus, tmp_path, monkeypatch, part_bytes, parts
):
    monkeypatch.setattr(repair, "_PART_BYTES", part_bytes)
    files, newcomer = broker.folder / "jetstream/$G/streams" / names.EVENTS, declaration("http://127.0.0.1/new")
    async with running(rollup.run(bus, tmp_path / "snapshot")):
        await append(bus, registered(DUMP))
        await append(bus, probed(DUMP, valid=True))
        shutil.copytree(files, tmp_path / "older")
        for event in probed(DUMP, valid=False), registered(newcomer), probed(newcomer, valid=True):
            await append(bus, event)
        await until_changes(bus, 3)
        before = await stored_changes(bus)
        put_back(broker, tmp_path / "older", files)
        await soon(lambda: asks_for_repair(bus))
        assert (await audited(bus)).difference.change == 2
        assert "changes 2 to 3 are lost" in (await repair_in_words(broker, bus, parts))
        await append(bus, probed(DUMP, "content-type-mismatch"))
        await until_changes(bus, 6)
    changes, findings = await stored_changes(bus), await audited(bus)
    assert changes[:3] == before
    assert [(one.url, one.previous.state, one.current and one.current.state) for one in changes[3:]] == [
        (DUMP.url, "unusable", "usable"),
        (newcomer.url, "usable", None),
        (DUMP.url, "usable", "unusable"),
    ]
    assert (findings.difference, findings.gaps) == (None, (Span(first_change=2, last_change=3, start=3),))
    assert (findings.events, await repaired(bus)) == (3 + parts, None)


async def test_a_change_whose_event_was_lost_on_its_way_does_not_take_the_place_of_a_correction(
    broker, bus, tmp_path, monkeypatch
):
    on_its_way, is_repaired = asyncio.Event(), asyncio.Event()

    async def unanswered_once(*arguments):
        if on_its_way.is_set():
            return await append_all_at(*arguments)
        on_its_way.set()
        await is_repaired.wait()
        raise TimeoutError

    files = broker.folder / "jetstream/$G/streams" / names.EVENTS
    async with running(rollup.run(bus, tmp_path / "state")):
        await append(bus, registered(DUMP))
        await flap(bus, 1)
        shutil.copytree(files, tmp_path / "older")
        await flap(bus, 1, start=1)
        await until_changes(bus, 2)
        monkeypatch.setattr(change_log, "append_all_at", unanswered_once)
        await append(bus, probed(DUMP, "content-type-mismatch"))
        await on_its_way.wait()
        put_back(broker, tmp_path / "older", files)
        await persistently("repair", lambda: repaired(bus))
        is_repaired.set()
        await until_changes(bus, 3)
    correction = (await stored_changes(bus))[2]
    assert (correction.current.state, (await audited(bus)).difference) == ("usable", None)


async def repair_in_words(broker, bus, parts):
    """The command runs in a process of its own, where the size of a part cannot be lowered."""
    return (await command(broker, "repair")).stdout if parts == 1 else gap_in_words((await repaired(bus))[0])


async def test_changes_that_were_lost_are_stored_again_without_a_repair(broker, bus, tmp_path):
    files = broker.folder / "jetstream/$G/streams" / names.CHANGES
    shutil.copytree(files, tmp_path / "older")
    await append(bus, registered(DUMP))
    async with running(rollup.run(bus, tmp_path / "snapshot")):
        await flap(bus, 3)
        await until_changes(bus, 3)
        before = await stored_changes(bus)
        put_back(broker, tmp_path / "older", files)
        await soon(lambda: persistently("read the changes", lambda: stored_changes(bus)), before)


def put_back(broker, older, files):
    broker.stop()
    shutil.rmtree(files)
    shutil.move(older, files)
    broker.start()


def with_line(number, *replacements):
    return b"".join([*LINES[: number - 1], *replacements, *LINES[number:]])


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("cut.jsonl", b"".join(LINES[:9])[:-40], "line 9: the archive is truncated"),
        ("short.jsonl", b"".join(LINES[:-1]), "line 48: the archive is truncated"),
        ("cut.gz", gzip.compress(b"".join(LINES), mtime=0)[:-4], "truncated or damaged"),
        ("plain.gz", b"".join(LINES), "line 1: the archive is truncated or damaged"),
        ("edited.jsonl", with_line(7, LINES[6].replace(b"true", b"false")), "line 7: it was edited"),
        ("removed.jsonl", with_line(7), "line 7: it was edited, or lines before it were removed"),
        ("garbled.jsonl", with_line(3, b"\xff\n"), "line 3: it is not a line of an export"),
        ("twice.jsonl", b"".join(LINES * 2), "line 49: it goes on after its last line"),
        ("empty.jsonl", b"", "line 1: it does not start as an export"),
        ("foreign.jsonl", b'{"level": "info"}\n', "line 1: it does not start as an export"),
        ("newer.jsonl", b'{"archive": "disthealth-log", "logformat": 4}\n', "format 4, .* Upgrade disthealth"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
async def test_a_bad_archive_is_refused_with_its_line_and_cause(bus, tmp_path, name, content, complaint):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DisthealthError, match=complaint):
        await restored(bus, tmp_path / name)
    assert await last_position(bus, names.EVENTS) == 0


def test_an_edit_is_a_finding_for_audit_and_a_refusal_for_replay(tmp_path):
    (path := tmp_path / "edited.jsonl").write_bytes(with_line(7, LINES[6].replace(b"true", b"false")))
    audit, replay = disthealth("audit", path), disthealth("replay", path, "--at", "2026-02-01")
    assert (audit.returncode, replay.returncode, replay.stdout) == (1, 2, "")
    assert "Change 1 is not what the events give" in audit.stdout
    assert "line 7: it was edited" in audit.stdout
    assert "line 7: it was edited" in replay.stderr


async def test_a_log_in_a_newer_format_is_refused(broker, bus):
    config = (await bus.jetstream.stream_info(names.EVENTS)).config
    await bus.jetstream.update_stream(config, description="disthealth log, format 4")
    export = await command(broker, "export")
    assert (export.returncode, export.stdout, "Upgrade disthealth" in export.stderr) == (2, "", True)


async def test_a_report_on_a_past_month_is_as_things_stood_at_its_end(broker, bus):
    positions = iter(range(1, 99))

    async def log(event):
        stored = {names.STORED_HEADER: str(nanoseconds(event.time))}
        await append_at(bus, next(positions), names.event_subject(event), encode(event), **stored)

    await log(registered(DUMP, at_s=0))
    await log(probed(DUMP, valid=True, at_s=0))
    await log(probed(DUMP, "not-found", at_s=20 * DAY_S, grace_s=0))
    # The monitor stood still for the last six days of March, and for four of April.
    await log(resumed("stopped", 25 * DAY_S, 35 * DAY_S))
    await log(probed(DUMP, at_s=35 * DAY_S))

    async def report(*period):
        return json.loads((await command(broker, "report", *period, "--format", "json")).stdout)

    march = await report("--from", "2026-03", "--to", "2026-03")
    assert (march["start"], march["end"]) == ("2026-03-01T00:00:00Z", "2026-03-31T23:59:59.999999Z")
    assert ([one["url"] for one in march["newlyBroken"]], march["availability"]) == ([DUMP.url], 0.8)
    assert Checkpoint.parse(march["checkpoint"]).size == 3
    april = await report("--to", "2026-04-30")
    assert (april["counts"]["mended"], april["newlyBroken"]) == (1, [])
    assert "before it ends" in (await command(broker, "report", "--from", "2026-04", "--to", "2026-03")).stderr
