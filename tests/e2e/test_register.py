"""A register's worth of faults gives exactly the right counts, through a restart, a backup and a restore.

It runs at a tenth of the size. With REGISTER_SCALE=1 it has 17,800 distributions in 2,700 datasets.
"""

import csv
import json
import os
import random
from contextlib import ExitStack

import pytest

from tests.support.site import Page, Site
from tests.support.system import System, disthealth
from tests.support.waiting import eventually

SCALE = float(os.environ.get("REGISTER_SCALE", "0.1"))
TURTLE = "text/turtle"
PAGES = {
    "content-type-mismatch": (170, Page(b"<html></html>", "text/html")),
    "server-error": (60, Page(status=500)),
    "network-error": (45, Page(hang_up=True)),
    "auth-required": (40, Page(status=401)),
    "not-found": (20, Page(status=404)),
    "empty": (30, Page(b"", TURTLE)),
    "table": (9000, Page(b"id\n" * 4000, "text/csv")),
    # Without a delay each answer is sent before the next request arrives, and no limit is ever reached.
    "dump": (8435, Page(b"<urn:s> <urn:p> 1 .", TURTLE, delay_s=0.02)),
}
COUNTS = {name: round(count * SCALE) for name, (count, _) in PAGES.items()}
PROBLEMS = {name: count for name, count in COUNTS.items() if name not in ("table", "dump")}


def register(sites):
    """Its Turtle, and the URLs that are broken for one publisher. Three hosts have nine in ten distributions."""
    chance, lines, broken = random.Random(1), ["@prefix s: <https://schema.org/> ."], set()
    kinds = [name for name, count in COUNTS.items() for _ in range(count)]
    chance.shuffle(kinds)
    for number, kind in enumerate(kinds):
        dataset, site = number % round(2700 * SCALE), chance.choice(sites[:3] if number % 10 else sites)
        url, media_type = f"{site.url}/{kind}?{number}", "text/csv" if kind == "table" else TURTLE
        lines.append(
            f'<urn:set:{dataset}> a s:Dataset ; s:name "=Set {dataset}" ; s:publisher "Musée {dataset % 7}" ; '
            f's:distribution [ s:contentUrl "{url}" ; s:encodingFormat "{media_type}" ] .'
        )
        if kind in PROBLEMS and dataset % 7 == 3:
            broken.add(url)
    return "\n".join(lines), broken


@pytest.mark.slow
def test_an_operator_gets_exact_counts_and_keeps_them(tmp_path):
    def probed():
        return sum((system.get("/api/summary") or {"outcomes": {}})["outcomes"].values())

    def summary():
        found = json.loads(system.command("status", "--format", "json").stdout)["summary"]
        return found["problems"], found["labels"]["usable"]

    expected = (PROBLEMS, COUNTS["dump"] + COUNTS["table"])
    with ExitStack() as stack:
        sites = [stack.enter_context(Site({f"/{name}": page for name, (_, page) in PAGES.items()})) for _ in range(8)]
        system = System(tmp_path, interval="24h", timeout="30s")
        turtle, broken = register(sites)
        system.source.write_text(turtle)
        with system:
            eventually(probed, sum(COUNTS.values()), within_s=150)
            eventually(summary, expected)
            table = system.command("status", "--state", "unusable", "--publisher", "Musée 3", "--format", "csv").stdout
            changes = system.changes()
        rows = list(csv.DictReader(table.removeprefix("\ufeff").splitlines()))
        assert ({row["url"] for row in rows}, {row["dataset"][:2] for row in rows}) == (broken, {"'="})
        assert max(site.most_at_once for site in sites) == 4

        backup = tmp_path / "backup.jsonl.gz"
        assert disthealth("export", "--data-dir", system.data, "--output", backup).returncode == 0
        system.data.rename(tmp_path / "lost")
        assert disthealth("restore", backup, "--data-dir", system.data).returncode == 0
        with system:
            assert (summary(), system.changes()) == (expected, changes)
            assert system.command("audit").returncode == 0
