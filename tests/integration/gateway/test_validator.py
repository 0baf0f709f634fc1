"""The real validator on loopback servers. No name is ever looked up for real."""

import json
import socket
import ssl

import pytest
import trustme

from tests.integration.gateway.harness import BEARER, refusal, validating
from tests.support.events import NT
from tests.support.samples import BAD_LINE, LARGE, SMALL
from tests.support.site import Page, Site
from tests.support.system import catalogue


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Names under .test are loopback, and no other resolves."""
    real = socket.getaddrinfo

    def resolve(host, *rest, **more):
        if host in ("127.0.0.1", b"127.0.0.1") or host.endswith(".test"):
            return real("127.0.0.1", *rest, **more)
        raise socket.gaierror(socket.EAI_NONAME, "stub")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


async def checked(client, urls, headers=BEARER):
    """A Status for each URL, and the last line."""
    answer = await client.post("/api/check", content=catalogue(*((url, NT) for url in urls)), headers=headers)
    started, *results, finished = map(json.loads, answer.text.splitlines())
    assert sorted(started["urls"]) == sorted(urls)
    by_url = {line["status"]["url"]: line["status"] for line in results}
    return [by_url[url] for url in urls], finished


async def test_https_is_trusted_for_the_name_that_our_authority_signed(bus, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("data.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site({"/small": Page(SMALL, NT), "/large": Page(LARGE + BAD_LINE, NT)}, tls) as site:
        right, wrong = (f"https://{name}.test:{site.server_port}" for name in ("data", "other"))
        site.pages["/catalog"] = Page(catalogue((f"{right}/small", NT)).encode(), "text/turtle")
        async with validating(bus, tmp_path, allow_private=True, ca_bundle=tmp_path / "ca.pem") as client:
            statuses, finished = await checked(client, [f"{right}/small", f"{right}/large", f"{wrong}/small"])
            by_url = await client.post("/api/check", json={"url": f"{right}/catalog"}, headers=BEARER)
            mistrusted = await client.post("/api/check", json={"url": f"{wrong}/catalog"}, headers=BEARER)
    # Only the large file was not read to its end.
    found = [(one["label"], one["usability"].get("shallow", False)) for one in statuses]
    assert (found, finished["shallow"]) == ([("usable", False), ("usable", True), ("unreachable", False)], 1)
    assert json.loads(by_url.text.splitlines()[-1])["summary"]["states"]["usable"] == 1
    assert (refusal(mistrusted), "certificate" in mistrusted.text, "certificate" in statuses[2]["message"]) == (
        422,
        True,
        True,
    )


async def test_a_name_that_does_not_resolve_is_named(bus, tmp_path):
    async with validating(bus, tmp_path) as client:
        (status,), _ = await checked(client, ["https://nowhere.invalid/dump.nt"], headers={})
        source = await client.post("/api/check", json={"url": "https://nowhere.invalid/catalog.ttl"})
    assert (status["problem"], refusal(source)) == ("network-error", 422)
    assert ["nowhere.invalid" in text and "resolve" in text for text in (status["message"], source.text)] == [True] * 2


@pytest.mark.parametrize(("allow_private", "headers"), [(True, {}), (False, BEARER)], ids=["visitor", "operator"])
async def test_a_private_address_is_never_requested(bus, tmp_path, site, allow_private, headers):
    site.pages["*"] = Page(SMALL, NT)
    urls = [f"{site.url}/inside", f"http://inside.test:{site.server_port}/inside"]
    async with validating(bus, tmp_path, allow_private=allow_private) as client:
        statuses, _ = await checked(client, urls, headers)
        sources = [await client.post("/api/check", json={"url": url}, headers=headers) for url in urls]
    assert [one["problem"] for one in statuses] == ["blocked"] * 2
    assert [(refusal(one), "public address" in one.text) for one in sources] == [(422, True)] * 2
    assert site.asked == []
