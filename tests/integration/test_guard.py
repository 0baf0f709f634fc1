"""The guard. Addresses are only judged here: every request is for a server that the test started."""

import json
import socket

import pytest

from disthealth.errors import SourceError
from disthealth_cli.api import check_async
from disthealth_core.http import guard
from tests.support.samples import JSONLD, NT, PREFIXES, SMALL, checked, gist
from tests.support.site import Page, Site, redirect

NOT_PUBLIC = """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.255.0.9 169.254.1.1 172.16.0.1 172.31.255.255 192.0.0.9
192.0.2.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a00:1
64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: fc00::1 fd12::1 fe80::1%eth0 fec0::1 ff0e::1"""
PUBLIC = "11.0.0.1 100.128.0.1 172.32.0.1 2a00::1 ::ffff:11.0.0.1 64:ff9b::b00:1 2002:b00:1::"


@pytest.mark.parametrize("address", NOT_PUBLIC.split() + PUBLIC.split())
def test_only_globally_routed_addresses_are_public(address):
    assert guard.is_public(address) == (address in PUBLIC.split())


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
@pytest.mark.parametrize("target", ["url", "sparql"])
async def test_no_spelling_of_a_private_address_is_requested_by_default(site, host, target):
    (status,) = (await check_async(**{target: f"http://{host}:{site.server_port}/a"})).distributions
    assert (status.problem, site.asked) == ("blocked", [])
    assert "--allow-private" in status.message


@pytest.mark.parametrize("answers", [1, 2])
async def test_a_name_is_judged_by_what_it_resolves_to(site, monkeypatch, answers):
    found = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", site.server_address)] * answers
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: found)
    site.pages["/a.nt"], url = Page(SMALL, NT), f"http://ships.invalid:{site.server_port}/a.nt"
    assert (gist(*await checked(url=url, allow_private=False)), site.asked) == ("blocked", [])
    assert gist(*await checked(url=url)) == "usable"


@pytest.fixture
def inner(monkeypatch):
    """A second server. Only the first connection of the test counts as public."""
    decisions = iter([True])
    monkeypatch.setattr(guard, "is_public", lambda _: next(decisions, False))
    with Site() as started:
        yield started


async def test_a_redirect_is_guarded(site, inner):
    site.pages["/a.nt"] = redirect(inner.url)
    (status,) = await checked(url=f"{site.url}/a.nt", allow_private=False)
    assert (gist(status), len(site.asked), inner.asked) == ("blocked", 1, [])


async def test_a_context_is_guarded_and_its_file_is_not_blamed(site, inner):
    site.pages["/a"] = Page(json.dumps({"@context": inner.url, "name": "a"}).encode(), JSONLD)
    (status,) = await checked(url=f"{site.url}/a", media_type=JSONLD, allow_private=False)
    assert (gist(status), inner.asked) == ("reachable not-judged", [])
    assert "--allow-private" in status.warnings[0].message


async def test_a_next_page_is_guarded(site, inner):
    site.pages["/1"] = Page(f"{PREFIXES} <> a dcat:Dataset; hydra:next <{inner.url}/2> .".encode())
    with pytest.raises(SourceError, match=r"/2: .*--allow-private"):
        await checked(f"{site.url}/1", allow_private=False)
    assert inner.asked == []


async def test_a_source_and_a_catalogue_endpoint_are_guarded(site):
    for call in (check_async(site.url), check_async(catalog_endpoint=site.url)):
        with pytest.raises(SourceError, match="--allow-private"):
            await call
    assert site.asked == []


async def test_the_proxy_is_not_asked_for_a_private_address(site, monkeypatch):
    with Site() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        (status,) = await checked(url=f"{site.url}/a", allow_private=False)
    assert (gist(status), proxy.asked, site.asked) == ("blocked", [], [])
