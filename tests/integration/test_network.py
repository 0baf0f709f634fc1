"""What plain loopback does not reach: names, HTTPS behind a proxy, and remote JSON-LD contexts.

No name is really looked up: a stub answers for the resolver, and every connection is to a server of the test.
"""

import asyncio
import json
import socket
import ssl
import threading
from contextlib import asynccontextmanager, closing, suppress

import pytest
import trustme

from disthealth.errors import SourceError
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


async def test_a_source_whose_name_does_not_resolve_is_refused_with_the_reason():
    with pytest.raises(SourceError, match=r"DNS failure: the name gone\.invalid"):
        await checked("https://gone.invalid/catalogue.ttl")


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
