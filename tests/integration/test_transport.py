"""Answers as they come on the wire, and faults of our own machine. These pin what we rely on inside aiohttp."""

import asyncio
import errno
import json
import socket
import ssl
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest
import trustme
import uvloop

from disthealth_core.content.signatures import START_BYTES
from disthealth_core.http import transport
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.web import Web
from disthealth_core.settings import WebSettings
from tests.support.samples import NT, SMALL, checked, description, gist
from tests.support.site import Page, Site

OK, CHUNKS = b"HTTP/1.1 200 OK\r\n", b"5\r\nhello\r\n0\r\n\r\n"


async def fetched(url, **settings):
    """The body, or the failure's outcome and code."""
    async with Web(WebSettings(**{"allow_private": True, "timeout_s": 20, **settings})) as web:
        try:
            return await web.visit(url).request("GET", lambda answer: answer.read_up_to(10**7), {})
        except RequestFailedError as failure:
            return failure.reason or failure.outcome


@pytest.mark.parametrize(
    ("wire", "wanted"),
    [
        (OK + b"Content-Length: 5\r\ncontent-length: 5\r\n\r\nhello", b"hello"),
        (OK + b"Content-Length: 5, 5\r\n\r\nhello", b"hello"),
        (OK + b"Content-Length: 99\r\nTransfer-Encoding: chunked\r\n\r\n" + CHUNKS, b"hello"),
        (OK + b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n" + CHUNKS, b"hello"),
        (OK + b"Transfer-Encoding: identity\r\nContent-Length: 5\r\n\r\nhello", b"hello"),
        (OK + b"X Frame: a\r\n\xc3\xa9: b\r\nno colon\r\n: c\r\nContent-Length : 5\r\n\r\nhello", b"hello"),
        (b"HTTP/1.0 200 OK\nA: b\n c\n\nhello", b"hello"),
        (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + b"Content-Length: 5,5\r\n\r\nhello", b"hello"),
        (OK + b"Content-Length: 5\r\nContent-Length: 05\r\n\r\nhello", b"hello"),
        (OK + b"Content-Length: 5\r\n\r\nhello<!-- made in 3 ms -->", b"hello"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n" + CHUNKS + b"0\r\n\r\n", b"hello"),
        (OK + b"A: b\rc\r\r\nContent-Length: 5\r\n\r\nhello", b"hello"),
        (b"HTTP/2  200\r\nContent-Length: 5\r\n\r\nhello", b"hello"),
        (OK + b"Content-Length: 5\r\nContent-Length: 4\r\n\r\nhello", "network-error"),
        (OK + b"Content-Length: 9, 9\r\n\r\nhello", "network-error"),
        (b"SSH-2.0-OpenSSH\r\n", "network-error"),
    ],
)
@pytest.mark.parametrize("piece", [7, 1000])
async def test_what_curl_downloads_whole_is_read_and_nothing_else(site, wire, wanted, piece):
    def pieces():
        for start in range(0, len(wire), piece):
            yield wire[start : start + piece]
            time.sleep(0.001)

    site.pages["/"] = lambda _: Page(wire=pieces())
    assert await fetched(site.url) == wanted


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.parametrize("pause_s", [0, 0.03])
@pytest.mark.parametrize(("length", "wanted"), [(b"", "network-error"), (b"Content-Length: 5\r\n", b"hello")])
def test_a_reset_breaks_a_body_that_has_no_length(site, new_loop, pause_s, length, wanted):
    def wire():
        yield OK + length + b"\r\nhello"
        time.sleep(pause_s)

    async def after_the_reset():
        # Holding the loop makes the bytes and the reset arrive together.
        fetching = asyncio.create_task(fetched(site.url))
        while not fetching.done():
            time.sleep(0 if pause_s else 0.005)
            await asyncio.sleep(0)
        return fetching.result()

    site.pages["/"] = lambda _: Page(wire=wire(), reset=True)
    with asyncio.Runner(loop_factory=new_loop) as runner:
        assert runner.run(after_the_reset()) == wanted


async def test_a_malformed_chunk_is_named_and_is_no_timeout(site):
    site.pages["*"] = Page(wire=[OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\nFatal error\r\n"])
    (status,) = await checked(url=f"{site.url}/a.nt")
    assert (gist(status), "is not valid HTTP" in status.message) == ("network-error", True)


async def test_a_dropped_request_is_made_three_times_and_aiohttp_adds_none(site):
    site.pages["/"] = Page(hang_up=True)
    assert (await fetched(site.url), len(site.asked)) == ("network-error", 3)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA(key_type=trustme.KeyType.RSA)


@pytest.mark.parametrize(
    ("suites", "is_trusted", "wanted"),
    [
        ("AES256-GCM-SHA384", True, "usable old-tls"),
        ("ECDHE-RSA-AES128-SHA", True, "usable old-tls"),
        ("AES256-GCM-SHA384:ECDHE-RSA-AES128-GCM-SHA256", True, "usable"),
        ("AES256-GCM-SHA384", False, "network-error"),
    ],
)
async def test_old_tls_is_reachable_with_a_warning_and_still_verified(tmp_path, authority, suites, is_trusted, wanted):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    tls.set_ciphers(suites)
    authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA).configure_cert(tls)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site({"*": Page(SMALL, NT)}, tls) as site:
        (status,) = await checked(url=f"{site.url}/a.nt", ca_bundle=tmp_path / "ca.pem")
    assert gist(status) == wanted


@pytest.mark.parametrize("in_body", [False, True])
async def test_time_in_which_we_were_frozen_is_no_timeout(site, in_body):
    def slowly():
        time.sleep(0.2)
        yield b"hello"

    site.pages["/"] = Page(stream=slowly) if in_body else Page(b"hello", delay_s=0.2)
    asyncio.get_running_loop().call_later(0.1, time.sleep, 1)
    assert (await fetched(site.url, timeout_s=0.8), len(site.asked)) == (b"hello", 1)


@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENOBUFS, errno.ENOMEM])
async def test_what_our_machine_lacks_is_not_their_fault(site, monkeypatch, number):
    def no_socket(_):
        raise OSError(number, "lacking")

    monkeypatch.setattr(transport, "guarded_socket", no_socket)
    (status,) = await checked(url=f"{site.url}/a.nt", allow_private=False)
    assert gist(status) == "unchecked own-trouble"


def test_a_name_that_we_had_no_descriptor_to_look_up_is_not_their_fault(monkeypatch):
    def fails(error):
        def fail(*_):
            raise error

        return fail

    monkeypatch.setattr(socket, "getaddrinfo", fails(socket.gaierror(socket.EAI_NONAME, "unknown")))
    monkeypatch.setattr(socket, "socket", fails(OSError(errno.EMFILE, "lacking")))
    with pytest.raises(OSError, match="lacking"):
        transport._look_up("ships.invalid", 80, socket.AF_UNSPEC)


def test_with_few_descriptors_everything_is_still_checked(site, tmp_path):
    site.pages["*"] = Page(SMALL, NT, delay_s=0.1)
    (tmp_path / "c.ttl").write_text(description(*((f"{site.url}/{n}", NT) for n in range(80))))
    check = [
        sys.executable,
        "-m",
        "disthealth_cli",
        "check",
        "c.ttl",
        "--allow-private",
        "--per-host=64",
        "--format=json",
    ]
    done = subprocess.run(["sh", "-c", 'ulimit -n 64; exec "$@"', "-", *check], cwd=tmp_path, capture_output=True)
    assert json.loads(done.stdout)["summary"]["states"]["usable"] == 80


async def test_a_url_that_we_cut_is_not_requested(site):
    (status,) = await checked(url=f"{site.url}/{'x' * 9000}", media_type=NT)
    assert (gist(status), site.asked) == ("unchecked url-too-long", [])


@pytest.mark.parametrize("value", ["a\r\nX-Injected: 1", "a\nb", "a\0"])
async def test_a_header_with_a_control_character_is_not_sent(site, value):
    async with Web(WebSettings(allow_private=True, timeout_s=20)) as web:
        with pytest.raises(RequestFailedError, match="control character"):
            await web.visit(site.url).request("GET", lambda answer: answer.read(), {"If-Range": value})
    assert site.asked == []


async def test_a_connection_is_used_again_only_after_a_whole_answer():
    async def serve(reader, writer):
        connections.append(asked := [])
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                asked.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
                length = 10**6 if asked[-1] == "/long" else START_BYTES
                writer.write(OK + b"Content-Length: %d\r\n\r\n" % length + bytes(START_BYTES))

    connections = []
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with Web(WebSettings(allow_private=True, timeout_s=20)) as web:
            for path in ("/a?b=%20", "/long", "/c"):
                await web.visit(url + path).request("GET", lambda answer: answer.read(), {})
    assert connections == [["/a?b=%20", "/long"], ["/c"]]
