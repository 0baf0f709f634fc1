"""The check that the README shows is a real one, and the example portal has what `make run` promises."""

import json
import math
import re
import threading
from pathlib import Path

from examples import museum
from tests.support.site import Page, Site
from tests.support.system import disthealth

README = (Path(__file__).parents[2] / "README.md").read_text()
FILES = {
    "trees.csv": ("Street trees", "text/csv", b"id,species\n1,Tilia\n2,Acer\n"),
    "bridges.ttl": ("Bridges", "text/turtle", b"<urn:a> <urn:b> <urn:c> .\n"),
    "budget.csv": ("Budget", "text/csv", b""),
    "parking.json": ("Parking", "application/json", b'{"error": "API key expired"}'),
}


def served(media_type, body):
    """Without the test server's own headers, which name the version of Python."""
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {media_type}" if body else "HTTP/1.1 404 Not Found"
    return Page(wire=[f"{head}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body])


def test_the_readme_shows_what_check_prints(tmp_path):
    (shown,) = re.findall(r"```console\n\$ disthealth check catalog.ttl --deep\n(.*?)```", README, re.DOTALL)
    with Site({f"/{name}": served(*file) for name, (_, *file) in FILES.items()}) as site:
        (source := tmp_path / "catalog.ttl").write_text(
            "@prefix dcat: <http://www.w3.org/ns/dcat#> . @prefix dct: <http://purl.org/dc/terms/> .\n"
            + "".join(
                f'<urn:{name}> a dcat:Dataset; dct:title "{title}"; dcat:distribution '
                f'[ dcat:downloadURL <{site.url}/{name}>; dcat:mediaType "{media_type}" ] .\n'
                for name, (title, media_type, _) in FILES.items()
            )
        )
        checked = disthealth("check", source, "--deep", "--allow-private", COLUMNS="110")
    printed = checked.stdout.replace(site.url, "https://data.example.org")
    assert (checked.returncode, printed) == (1, shown)


def test_the_example_portal_has_a_map_service_an_export_an_overdue_dataset_and_a_column_that_vanishes(
    tmp_path, monkeypatch
):
    with museum.Site(("127.0.0.1", 0), museum.Handler) as site:
        threading.Thread(target=site.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{site.server_port}"
            check = ("check", f"{url}/catalog.ttl", "--deep", "--allow-private", "--format", "json")
            monkeypatch.setattr(museum, "COLUMN_LOST_S", math.inf)
            (before := tmp_path / "before.json").write_text(disthealth(*check).stdout)
            monkeypatch.setattr(museum, "COLUMN_LOST_S", 0)
            after = json.loads(disthealth(*check, "--baseline", before).stdout)["distributions"]
        finally:
            site.shutdown()
    found = {one["url"].removeprefix(url): (one["label"], *(w["code"] for w in one["warnings"])) for one in after}
    wanted = {
        "/wms?service=WMS&layers=wrecks": ("usable",),
        "/wms?service=WMS&layers=lighthouses": ("unreachable",),
        "/exports/tickets.csv": ("usable",),
        "/exhibitions.csv": ("usable", "columns-removed"),
        "/acquisitions.csv": ("usable", "overdue"),
    }
    assert {path: found[path] for path in wanted} == wanted
