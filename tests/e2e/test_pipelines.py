"""The recipes of docs/pipelines.md, run as they are written, and what surrounds them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from disthealth.documents import Column, Status, Verdict
from disthealth.errors import DisthealthError
from disthealth.rule import Usability
from disthealth_cli.check.baseline import Baseline
from disthealth_core.messages.events import encode
from tests.support.events import NT, START
from tests.support.site import FEBRUARY, Page
from tests.support.system import COMMAND, System, disthealth
from tests.support.waiting import eventually, free_port

FIRST, GATE, ASKING = re.findall(
    r"```sh\n(.*?)```", (Path(__file__).parents[2] / "docs/pipelines.md").read_text(), re.S
)


def table(rows, header="id,street", **more):
    return Page(
        (header + "\n" + "".join(f"{number},Main {number}\n" for number in range(rows))).encode(), "text/csv", **more
    )


def shell(recipe, folder, site, server=""):
    script = recipe.replace("https://data.example.org", site.url).replace("https://monitor.example.org", server)
    variables = {"PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}", "DISTHEALTH_ALLOW_PRIVATE": "true"}
    return subprocess.run(["sh", "-c", script], cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def test_the_baseline_moves_on_until_a_column_and_most_rows_are_gone(tmp_path, site):
    site.pages["/trees.csv"] = table(100)
    assert shell(FIRST, tmp_path, site).returncode == 0
    site.pages["/trees.csv"] = table(50, "street,id")
    assert shell(GATE, tmp_path, site).returncode == 0
    site.pages["/trees.csv"] = table(24, "id,road")
    failed = shell(GATE, tmp_path, site)
    assert (failed.returncode, re.findall(r"csv: (.*)", failed.stderr)) == (
        1,
        ["It has lost 1 column: street.", "It went from 50 records to 24."],
    )
    assert json.loads((tmp_path / "last.json").read_text())["distributions"][0]["recordCount"] == 50


def test_the_gate_names_an_unusable_file_on_standard_error_and_a_loss_fails_in_junit(tmp_path, site):
    site.pages["/trees.csv"] = table(100)
    shell(FIRST, tmp_path, site)
    site.pages["/trees.csv"] = table(3)
    assert (
        '<failure type="records-dropped"'
        in shell(GATE.replace("json --", "junit --") + "\ncat new.json", tmp_path, site).stdout
    )
    site.pages["/trees.csv"] = Page(status=404)
    assert "404 Not Found" in shell(GATE, tmp_path, site).stderr


def status(name, columns="id", depth="deep", **more):
    verdict = Verdict(valid=True, validated_fingerprint="v1", depth=depth, judged_at=START)
    listed = tuple(Column(name=one, type="string") for one in columns.split())
    known = {"usability": Usability(state="usable"), "label": "usable", "verdicts": (verdict,), "columns": listed}
    return Status(id=name, url=f"http://127.0.0.1/{name}", kind="other", sources=("catalogue",), **known | more)


def codes(before, now):
    return [[warning.code for warning in one.warnings] for one in Baseline(before).compared(now)]


def test_files_are_matched_by_iri_or_as_the_only_ones_and_an_unread_one_does_not_pass():
    before = [status("a", "id name", iris=("urn:a",)), status("b", triple_count=10), status("c")]
    now = [status("moved", iris=("urn:a",)), status("b", triple_count=4), status("c", depth="shallow"), status("new")]
    assert codes(before, now) == [["columns-removed"], ["records-dropped"], ["not-compared"], []]
    assert codes([status("monday", "id name")], [status("tuesday")]) == [["columns-removed"]]
    assert codes([status("monday", record_count=200)], [status("tuesday")]) == [["not-compared"]]
    assert Baseline(before).dropped_from(now[1:]) == before[:1]
    assert Baseline(before).dropped_from([replace(one, sources=("elsewhere",)) for one in now[1:]]) == before[:1]
    assert Baseline([replace(before[0], sources=("another",)), *before[1:]]).dropped_from(now[1:]) == []
    assert (codes(before, []), Baseline(before).dropped_from([])) == ([], before)
    with pytest.raises(DisthealthError, match="none of these"):
        codes(before, [status("new")])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_opens_as_powershell_saves_it(tmp_path, encoding):
    (tmp_path / "last.json").write_text(encode({"distributions": [status("a", "año")]}).decode(), encoding)
    assert Baseline.read(tmp_path / "last.json").compared([status("a", "año")])[0].warnings == ()


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "is empty"),
        (b"id,street\n", "is no report"),
        (b"[]", "is no report"),
        (encode({"distributions": [status("a", depth="shallow")]}), "no deep parse"),
    ],
)
def test_a_baseline_that_cannot_serve_is_refused(tmp_path, saved, cause):
    (tmp_path / "last.json").write_bytes(saved)
    with pytest.raises(DisthealthError, match=cause):
        Baseline.read(tmp_path / "last.json")


def test_a_gateway_is_asked_and_watch_tells_of_the_update(tmp_path, site):
    site.pages["/trees.csv"], url = table(100), f"{site.url}/trees.csv"
    with System(tmp_path, (url, "text/csv"), deep="true", deep_cooldown="1s") as system:

        def gate(level, *urls):
            return disthealth("status", "--server", system.url, url, *urls, "--fail-on", level).returncode

        eventually(lambda: system.statuses().get("trees.csv", {}).get("recordCount") == 100)
        assert (shell(ASKING, tmp_path, site, system.url).returncode, gate("warning", url + "x")) == (0, 2)
        assert (gate("unusable", "--dataset", "urn:mistyped"), gate("unusable", "--state", "unusable")) == (2, 0)
        site.pages["/trees.csv"] = table(3, modified=FEBRUARY)
        eventually(lambda: bool(system.statuses()["trees.csv"]["updatedAt"]))
        failed = shell(ASKING, tmp_path, site, system.url)
        assert (failed.returncode, "from 100 records to 3" in failed.stderr, gate("failing")) == (1, True, 0)
        assert "from 100" in system.command("watch", "--events", "update", "--no-follow").stdout
        assert "one at a time" in system.command("watch", "--events", "update", "--events", "usability").stderr
        site.pages["/trees.csv"] = Page(status=404)
        eventually(lambda: system.get("/api/summary").get("failing"), 1)
        assert (gate("failing"), gate("unusable")) == (1, 0)


def test_a_server_that_is_no_gateway_is_named_without_its_password(site):
    site.pages["*"] = Page(b"<html>", "text/html")
    for server in (site.url, f"http://127.0.0.1:{free_port()}"):
        asked = disthealth("status", "--server", server.replace("//", "//me:hunter2@"))
        assert (asked.returncode, server in asked.stderr, "hunter2" in asked.stderr) == (2, True, False)


def test_a_deep_parse_that_we_gave_up_fails_no_build(site):
    body = b"<urn:s> <urn:p> <urn:o> .\n" * 20_000
    answers = iter([Page(body, NT)])
    site.pages["/a.nt"] = lambda _: next(answers, Page(status=503))
    checked = disthealth("check", "--url", f"{site.url}/a.nt", "--deep", "--allow-private", "--fail-on", "warning")
    assert (checked.returncode, "[deep-aborted]" in checked.stdout) == (0, True)
