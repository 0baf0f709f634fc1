"""The check that the README shows is a real one."""

import re
from pathlib import Path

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
