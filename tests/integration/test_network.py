"""What plain loopback does not reach: names, certificates, proxies, and remote JSON-LD contexts.

No name is really looked up: a stub answers for the resolver, and every connection is to a server of the test.
"""

import asyncio
import json
import re
import socket
import ssl
import threading
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC, datetime

import pytest
import trustme

from disthealth.errors import DisthealthError, SourceError
from tests.support.samples import JSONLD, NT, SMALL, checked, description, gist
from tests.support.site import Page, Site, redirect

GOOD = Page(SMALL, NT)
CONTEXT = Page(b'{"@context": {"name": "urn:t:name"}}', JSONLD)


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Names under .test are loopback. Others fail as the first label says, and `silent` hangs until the test ends."""
    real, ended = socket.getaddrinfo, threading.Event()

    def resolve(host, *rest, **more):
        if host == "127.0.0.1" or host.endswith(".test"):
            return real("127.0.0.1", *rest, **more)
        if host.startswith("silent"):
            ended.wait()
        raise socket.gaierror(socket.EAI_AGAIN if host.startswith("servfail") else socket.EAI_NONAME, "stub")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    yield
    ended.set()


@pytest.fixture
def secure(tmp_path):
    """An HTTPS site called data.test, with the `ca_bundle` that trusts it."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("data.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site({"/a.nt": GOOD}, tls) as site:
        site.url, site.ca_bundle = f"https://data.test:{site.server_port}", tmp_path / "ca.pem"
        yield site


@asynccontextmanager
async def proxy_to(site, monkeypatch, status=200):
    """Gives the heads of the CONNECT requests that it gets."""

    async def pipe(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)

    async def tunnel(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 %d Said\r\nContent-Length: 0\r\n\r\n" % status)
        if status != 200:
            return writer.close()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", site.server_port)
        return await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    heads = []
    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:pr0xy@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        yield heads


async def test_names_that_fail_or_hang_cost_only_their_own_distributions(site, tmp_path):
    site.pages |= {"/a": GOOD, "/away": redirect("http://gone.invalid/b")}
    urls = [f"http://silent{n}.invalid/" for n in range(40)]
    urls += ["http://servfail.invalid/", f"{site.url}/away", f"http://data.test:{site.server_port}/a"]
    (tmp_path / "c.ttl").write_text(description(*((url, NT) for url in urls)))
    *silent, failing, led_away, healthy = await checked(tmp_path / "c.ttl", timeout=0.5)
    assert ({status.message[:7] for status in silent}, gist(healthy)) == ({"Timeout"}, "usable")
    assert failing.message == "DNS failure: the name servfail.invalid does not resolve."
    hops = [(hop.url, hop.status_code) for hop in led_away.reachability.evidence.hops]
    assert hops == [(f"{site.url}/away", 302), ("http://gone.invalid/b", None)]


async def test_a_dns_failure_is_named():
    (status,) = await checked(url="http://ships.invalid/a.nt")
    assert status.message == "DNS failure: the name ships.invalid does not resolve."


async def test_a_source_whose_name_does_not_resolve_is_refused_with_the_reason():
    with pytest.raises(SourceError, match=r"DNS failure: the name gone\.invalid"):
        await checked("https://gone.invalid/catalogue.ttl")


async def test_a_refused_connection_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        (status,) = await checked(url=f"http://127.0.0.1:{deaf.getsockname()[1]}/a.nt")
    assert (status.problem, status.message) == ("network-error", "Connection refused by 127.0.0.1.")


@pytest.mark.parametrize(
    ("name", "more", "trusted", "says"),
    [
        ("127.0.0.1", {}, True, None),
        ("127.0.0.1", {}, False, "TLS failure: .*issuer"),
        ("other.invalid", {}, True, "TLS failure: .*mismatch"),
        ("127.0.0.1", {"not_after": datetime(2020, 1, 1, tzinfo=UTC)}, True, "TLS failure: .*expired"),
    ],
)
async def test_a_certificate_must_be_trusted_current_and_for_the_host(tmp_path, name, more, trusted, says):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name, **more).configure_cert(tls)
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site({"/a.nt": GOOD}, tls) as site:
        (status,) = await checked(url=f"{site.url}/a.nt", ca_bundle=tmp_path / "ca.pem")
    assert gist(status) == ("network-error" if says else "usable")
    assert re.match(says or "$", status.message or "")


async def test_a_ca_bundle_without_certificates_is_refused(site, tmp_path):
    (tmp_path / "ca.pem").write_text("nothing")
    with pytest.raises(DisthealthError, match="as a CA bundle"):
        await checked(url=site.url, ca_bundle=tmp_path / "ca.pem")


@pytest.mark.parametrize(("page", "wanted"), [(GOOD, "usable"), (Page(status=407), "unchecked not-checked")])
async def test_requests_go_through_the_proxy_with_its_login(site, monkeypatch, page, wanted):
    site.pages["http://ships.invalid/a.nt"] = page
    monkeypatch.setenv("HTTP_PROXY", site.url.replace("//", "//me:secret@"))
    (status,) = await checked(url="http://ships.invalid/a.nt", allow_private=False)
    assert (gist(status), site.asked[0].headers["Proxy-Authorization"]) == (wanted, "Basic bWU6c2VjcmV0")


async def test_a_certificate_is_checked_inside_the_proxys_tunnel(secure, monkeypatch):
    async with proxy_to(secure, monkeypatch) as heads:
        (status,) = await checked(url=f"{secure.url}/a.nt")
    assert [head.split()[:2] for head in heads] == [["CONNECT", f"data.test:{secure.server_port}"]]
    assert status.message.startswith("TLS failure")


async def test_a_proxy_that_is_down_accuses_nobody_and_no_proxy_goes_round_it(site, monkeypatch):
    site.pages["/a.nt"] = GOOD
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{deaf.getsockname()[1]}")
        assert gist(*await checked(url=f"{site.url}/a.nt")) == "unchecked not-checked"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert gist(*await checked(url=f"{site.url}/a.nt")) == "usable"


async def test_a_login_does_not_follow_a_redirect_from_https_down_to_http(site, secure):
    secure.pages["/down"], site.pages["/a.nt"] = redirect(f"http://data.test:{site.server_port}/a.nt"), GOOD
    (status,) = await checked(
        url=secure.url.replace("//", "//me:secret@") + "/down", media_type=NT, ca_bundle=secure.ca_bundle
    )
    sent = [asked.headers["Authorization"] for asked in (*secure.asked, *site.asked)]
    assert (gist(status), sent) == ("usable", ["Basic bWU6c2VjcmV0", None])


async def test_a_source_and_its_files_are_tunnelled_and_each_side_sees_only_its_own_secret(
    secure, tmp_path, monkeypatch
):
    secure.pages["/c.ttl"] = Page(description((f"{secure.url}/a.nt", NT)).encode(), "text/turtle")
    (tmp_path / "p.toml").write_text(f'[[rule]]\nurls = "{secure.url}/*"\nheaders = {{ X-Key = "hunter2" }}')
    async with proxy_to(secure, monkeypatch) as heads:
        (status,) = await checked(
            f"{secure.url}/c.ttl", ca_bundle=secure.ca_bundle, policy=tmp_path / "p.toml", deep=True
        )
    assert gist(status) == "usable"
    assert {(asked.headers["X-Key"], asked.headers["Proxy-Authorization"]) for asked in secure.asked} == {
        ("hunter2", None)
    }
    assert {("Proxy-Authorization" in head, "hunter2" in head) for head in heads} == {(True, False)}


@pytest.mark.parametrize(
    ("refusal", "wanted"), [(403, "unchecked not-checked"), (407, "unchecked not-checked"), (502, "network-error")]
)
async def test_a_proxy_that_refuses_us_accuses_nobody(secure, monkeypatch, refusal, wanted):
    async with proxy_to(secure, monkeypatch, refusal):
        (status,) = await checked(url=f"{secure.url}/a.nt", ca_bundle=secure.ca_bundle)
    assert (gist(status), "pr0xy" in repr(status)) == (wanted, False)


@pytest.mark.parametrize(
    ("context", "wanted"),
    [
        (CONTEXT, "usable"),
        (redirect("/real"), "usable"),
        (
            Page(
                b"<html>", "text/html", headers={"Link": f'</a>; rel=help, </real>; rel="alternate"; type="{JSONLD}"'}
            ),
            "usable",
        ),
        (Page(status=429, headers={"Retry-After": "600"}), "reachable not-judged"),
        (Page(b"<title>Just a moment...</title>", "text/html", 403), "reachable not-judged"),
        (redirect("https://gone.invalid/context"), "reachable not-judged"),
    ],
)
async def test_a_remote_context_is_asked_for_once_and_its_faults_are_not_the_files(
    site, secure, tmp_path, context, wanted
):
    secure.pages |= {"/context": context, "/real": CONTEXT}
    document = {"@context": f"{secure.url}/context", "@id": "urn:item:1", "name": "Map"}
    site.pages["*"] = Page(json.dumps(document).encode(), JSONLD)
    (tmp_path / "c.ttl").write_text(description(*((f"{site.url}/{n}", JSONLD) for n in range(6))))
    statuses = await checked(tmp_path / "c.ttl", ca_bundle=secure.ca_bundle)
    assert (set(map(gist, statuses)), secure.methods("/context")) == ({wanted}, ["GET"])
