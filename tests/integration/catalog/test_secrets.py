"""A key in a distribution's URL is public only if its catalogue is."""

import pytest

from disthealth.errors import SourceError
from disthealth_core.urls import distribution_id
from tests.support.catalogues import read, read_whole
from tests.support.samples import PREFIXES, command
from tests.support.site import Page

KEYED = f"""{PREFIXES} <set?api_key=hunter2> dct:title "See a?api_key=hunter2"; dcat:distribution <urn:file:hunter2>,
    <gone?token=hunter2> . <urn:file:hunter2> dcat:downloadURL <a?api_key=hunter2>; dct:title "With hunter2" .
    [] dcat:endpointURL <api>; dcat:endpointDescription <api.json?sig=hunter2> ."""


@pytest.fixture
def portal(site):
    site.pages = {
        "/c": Page(KEYED.encode()),
        "/api": Page(status=404),
        "*": lambda asked: Page(b'{"paths": {"/a": 1}}', "application/json", 200 if "hunter2" in asked.query else 401),
    }
    return site


async def test_the_keys_of_a_public_catalogue_are_shown(portal):
    assert (await read(f"{portal.url}/c"))[0].url == f"{portal.url}/a?api_key=hunter2"


@pytest.mark.parametrize("way_in", ["http://me:pass@{}/c", "http://{}/c?ticket=letmein"])
async def test_the_keys_of_a_private_catalogue_are_kept_apart_and_ids_stay(portal, way_in):
    found, warnings = await read_whole(way_in.format(portal.url.removeprefix("http://")))
    file, real = found[0], f"{portal.url}/a?api_key=hunter2"
    assert (file.declaration.url, file.requested.url) == (f"{portal.url}/a?api_key=***", real)
    assert file.declaration.id == distribution_id(real, None, "other")
    assert "hunter2" not in repr(([one.declaration for one in found], warnings))


def test_a_catalogue_that_needs_a_header_is_private_and_its_keys_are_used(portal, tmp_path):
    (policy := tmp_path / "policy.toml").write_text(f'[[rule]]\nurls = "{portal.url}/c"\nheaders = {{ X-Key = "k" }}\n')
    done = command("check", f"{portal.url}/c", "--allow-private", "--policy", str(policy), "--format", "shacl")
    assert ("gone?token=***" in done.stdout, "hunter2" in done.stdout + done.stderr) == (True, False)
    assert {"/a", "/api.json"} <= {asked.path for asked in portal.asked if "hunter2" in asked.query}


@pytest.mark.parametrize("gap", [0, 66])
async def test_the_error_of_a_private_catalogue_quotes_no_key(site, gap):
    site.pages["/c"] = Page(f"<urn:{'a' * 200}> <urn:b> <a?api_key=hunter2> {' ' * gap} oops {'x ' * 99}".encode())
    with pytest.raises(SourceError, match="line 1") as refusal:
        await read(f"{site.url}/c?ticket=letmein")
    assert "ter2" not in str(refusal.value)
