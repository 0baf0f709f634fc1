"""`backup`, `erase` and checkpoints, as an operator and an auditor use them."""

import json
import re
from hashlib import sha256

import httpx
import pytest

from disthealth_core.bus import names
from disthealth_core.bus.log import Entry, as_hashed, stamp
from disthealth_core.checkpoints import Checkpoint, Signer, Tree
from disthealth_core.messages.events import Erased, Erasure, ErasureRecorded, Tombstone, encode
from disthealth_core.records.erased import BLANK
from disthealth_core.records.signing import signed
from disthealth_rollup.history.audit import Auditor, checked_against
from disthealth_rollup.history.log import Extent
from tests.support.events import NT, declaration, probed, registered, resumed
from tests.support.site import Page
from tests.support.system import System, disthealth
from tests.support.waiting import eventually

NAME, DEAD = "jane-roe", declaration()


def forged(export, words):
    """Without the lines that have these words, and with each number and check mended, as a forger would."""
    lines = [json.loads(line) for line in export.splitlines() if words not in line]
    counts, check = {"events": 0, "changes": 0}, b""
    for line in lines[1:-1]:
        line["position"] = counts[line["stream"]] = counts[line["stream"]] + 1
    lines[0]["extent"] |= counts
    for line in lines:
        body = json.dumps({key: value for key, value in line.items() if key != "check"}, separators=",:")[:-1]
        check = sha256(check + body.encode()).hexdigest()[:16].encode()
        yield f'{body},"check":"{check.decode()}"}}\n'


@pytest.mark.slow
def test_a_monitor_is_moved_by_a_backup_and_a_name_is_erased_under_a_checkpoint_that_still_holds(tmp_path, site):
    site.pages["*"] = Page(b"<urn:s> <urn:p> <urn:o> .\n", NT)
    private, backup, held, export = f"{site.url}/{NAME}", tmp_path / "backup.gz", tmp_path / "held", tmp_path / "export"
    system = System(tmp_path, (f"{site.url}/trees", NT), (private, NT), token="")
    erase = ("erase", private, "--reason", f"A request about {private}")

    def audit(*options):
        return disthealth("audit", export, *options)

    with system:
        eventually(lambda: system.labels() == {"trees": "usable", NAME: "usable"})
        held.write_bytes(httpx.get(f"{system.url}/api/checkpoint", trust_env=False).content)
        key = system.get("/api/about")["checkpointKey"]
        assert "--data-dir" in system.command("backup", "--output", backup).stderr
        assert disthealth("backup", "--output", backup, "--data-dir", system.data).returncode == 0
        assert "Stop the monitor first" in disthealth(*erase, "--yes", "--data-dir", system.data).stderr
        honest = system.command("export", "--output", "-").stdout
    export.write_text("".join(forged(honest, id_in(honest, private))))
    assert "The checkpoint in the export states" in audit().stdout
    export.write_text(honest)
    assert audit("--checkpoint", held, "--key", key).returncode == 0
    stranger = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
    assert audit("--checkpoint", held, "--key", stranger).returncode == 1

    token = (system.data / "token").read_text()
    system.variables["DISTHEALTH_DATA_DIR"] = str(moved := tmp_path / "moved")
    assert disthealth("restore", backup, "--data-dir", moved).returncode == 0
    assert (moved / "token").read_text() == token
    declined = disthealth(*erase, "--data-dir", moved, stdin="n\n")
    assert (declined.returncode, private in declined.stdout, "Nothing was erased" in declined.stderr) == (2, True, True)
    assert "Traceback" not in declined.stderr
    assert "Erased" in disthealth(*erase, "--data-dir", moved, stdin="y\n", DISTHEALTH_CONTACT="me@example.org").stdout
    # What an erasure on a cluster left here is not for the folder's own broker to clear away.
    (moved / "erasure.remote.gz").touch()
    site.asked.clear()
    with system:
        eventually(lambda: len(site.asked) > 2)
        assert (system.labels(), system.get("/api/about")["checkpointKey"]) == ({"trees": "usable"}, key)
        export.write_text(system.command("export").stdout)
    assert {asked.path for asked in site.asked} <= {"/trees", "/robots.txt"}
    assert [file for file in (export, *moved.rglob("*")) if file.is_file() and NAME.encode() in file.read_bytes()] == []
    assert (moved / "erasure.remote.gz").exists()
    after = audit("--checkpoint", held, "--key", key)
    assert after.returncode == 0
    assert re.search(r"\d+ events erased on .*: A request about \[erased\]", after.stdout)
    assert "No digest can be recomputed past the erased event" in after.stdout


@pytest.mark.parametrize(
    ("kept", "recorded", "fault"),
    [
        (None, 0, "1 erased event, and its records of erasures account for 0"),
        (probed(DEAD, message=BLANK), 0, "account for 0"),
        (probed(DEAD, message=BLANK), 2, "records more than was erased"),
        (probed(DEAD), 1, "something that no erasure leaves"),
        (resumed("stopped", 0, 10**6), 1, "something that no erasure leaves"),
        (None, 1, None),
        (probed(DEAD, message=BLANK), 1, None),
    ],
)
def test_a_failure_swapped_for_a_tombstone_is_refused_or_shown(kept, recorded, fault):
    def entry(position, event):
        return Entry(position, 0, names.event_subject(event), encode(event))

    tombstone = Tombstone(leaf=bytes(32), logformat=3, kept=kept and encode(kept).decode())
    about = {**stamp("erase"), "subject": "log"}
    events = [registered(DEAD), Erased(**about, data=tombstone)]
    digest = sha256(as_hashed(entry(2, events[1]))).hexdigest()
    events += [ErasureRecorded(**about, data=Erasure(reason="asked", events=recorded, tombstones=digest))] * bool(
        recorded
    )
    auditor = Auditor(Extent(events=len(events), changes=0))
    for position, event in enumerate(events, 1):
        auditor.take("events", entry(position, event))
    findings = auditor.findings()
    if fault:
        assert fault in findings.difference.message
    else:
        assert (findings.difference, findings.rewritten) == (None, {DEAD.url: 1} if kept else {})


def test_a_log_under_a_new_key_extends_a_checkpoint_unless_the_signer_is_pinned():
    old, new, auditor = Signer(bytes(32)), Signer(b"\1" * 32), Auditor(Extent(events=0, changes=0))
    held = Checkpoint.parse(old.checkpoint(Tree()).replace("\n", "  \r\n"))

    def checked(checkpoint, signer, pinned=None):
        found = checked_against(auditor, {"held": checkpoint}, signed(signer, Tree()), pinned)
        return [(bool(one.key), bool(one.fault)) for one in found]

    assert checked(held, new) == [(False, False), (True, False)]
    assert checked(held, new, old.verifier) == [(True, False), (True, True)]
    assert checked(held._replace(text="edited"), old) == [(True, True), (True, False)]


def id_in(export, url):
    return next(json.loads(line)["message"]["subject"] for line in export.splitlines() if url in line)
