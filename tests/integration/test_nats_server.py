"""Fetching nats-server, from a mirror on loopback."""

import asyncio
import io
import logging
import platform
import subprocess
import sys
import tarfile
from hashlib import sha256

import pytest

from disthealth.errors import DisthealthError
from disthealth_cli.up import nats_server
from disthealth_cli.up.nats_server import VERSION, Package, addresses, fetched
from tests.support.site import Page, Site
from tests.support.waiting import free_port

SOUND = b"#!/bin/sh\necho nats-server: v2.15.1\n"
IN_POOL = f"pool/main/n/nats-server/nats-server_{VERSION}-1_amd64.deb"


def debian_package(program):
    files = io.BytesIO()
    with tarfile.open(fileobj=files, mode="w:xz") as archive:
        member = tarfile.TarInfo("./usr/sbin/nats-server")
        member.size = len(program)
        archive.addfile(member, io.BytesIO(program))
    members = {b"debian-binary": b"2.0\n", b"control.tar.xz": b"odd", b"data.tar.xz": files.getvalue()}
    return b"!<arch>\n" + b"".join(
        b"%-48b%-10d`\n%b%b" % (name, len(body), body, b"\n" * (len(body) % 2)) for name, body in members.items()
    )


def pinned(body):
    return {(platform.system(), platform.machine()): Package("amd64", len(body), sha256(body).hexdigest(), "abc")}


PACKAGE = debian_package(SOUND)


@pytest.fixture(autouse=True)
def cache(tmp_path, site, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("DEBIAN_MIRROR", f"{site.url}/debian/")
    site.pages[f"/debian/{IN_POOL}"] = Page(PACKAGE)
    return tmp_path


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


async def test_it_is_fetched_once_with_a_line_that_says_so(cache, site, caplog):
    caplog.set_level(logging.INFO, "disthealth")
    first, second = await fetched(pinned(PACKAGE)), await fetched(pinned(PACKAGE))
    assert [first] == [second] == files_in(cache) == [cache / f"disthealth/{VERSION}-amd64/nats-server"]
    assert (subprocess.check_output([first]), len(site.asked)) == (b"nats-server: v2.15.1\n", 1)
    assert caplog.messages == [f"Fetching nats-server {VERSION} (0 MB) from Debian to {first.parent}."]


async def test_two_that_fetch_at_once_both_get_it(cache):
    first, second = await asyncio.gather(fetched(pinned(PACKAGE)), fetched(pinned(PACKAGE)))
    assert ([first], second.read_bytes()) == (files_in(cache), SOUND)


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        (Page(status=404), "127.0.0.1 answered 404"),
        (Page(b"<html>Sign in to the guest network</html>"), "does not have the pinned SHA-256 sum"),
        (Page(stream=lambda: iter(lambda: b"x" * 4096, None)), "does not have the pinned SHA-256 sum"),
        (Page(PACKAGE, break_at=100), "the download broke off"),
        (Page(hang_up=True), "the download broke off"),
    ],
)
async def test_a_download_that_fails_leaves_nothing_and_names_the_cause_and_the_command(cache, site, page, reason):
    site.pages = {"*": page}
    with pytest.raises(DisthealthError, match=f"{reason}.* install one: (curl|brew) "):
        await fetched(pinned(PACKAGE))
    assert files_in(cache) == []


async def test_another_program_than_the_pinned_one_is_never_run(cache, site):
    other = debian_package(b"#!/bin/sh\ntouch %b/ran\n" % bytes(cache))
    site.pages = {"*": Page(other)}
    with pytest.raises(DisthealthError, match="pinned SHA-256"):
        await fetched({key: one._replace(size=len(other)) for key, one in pinned(PACKAGE).items()})
    assert files_in(cache) == []


@pytest.mark.parametrize("program", [b"#!/bin/sh\nexit 1\n", b"#!/no/such/loader\n"])
async def test_a_build_that_does_not_run_here_is_not_kept(cache, site, program):
    site.pages = {"*": Page(package := debian_package(program))}
    with pytest.raises(DisthealthError, match=r"needs glibc 2\.34"):
        await fetched(pinned(package))
    assert files_in(cache) == []


async def test_a_cache_folder_that_cannot_be_made_is_named(cache):
    (cache / "disthealth").touch()
    with pytest.raises(DisthealthError, match=f"Not a directory: '{cache}/disthealth.* install one: "):
        await fetched(pinned(PACKAGE))


async def test_the_next_address_is_tried_when_the_mirror_has_dropped_it(site, monkeypatch):
    monkeypatch.setattr(nats_server, "addresses", lambda *_: [f"{site.url}/gone", f"{site.url}/debian/{IN_POOL}"])
    assert (await fetched(pinned(PACKAGE))).read_bytes() == SOUND


async def test_a_proxy_is_used_and_its_password_never_shown(site, monkeypatch):
    with Site({"*": Page(hang_up=True)}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:sesame@"))
        with pytest.raises(DisthealthError) as refused:
            await fetched(pinned(PACKAGE))
        monkeypatch.setenv("http_proxy", f"http://me:sesame@127.0.0.1:{free_port()}")
        with pytest.raises(DisthealthError, match=r"cannot connect to 127\.0\.0\.1 \(") as absent:
            await fetched(pinned(PACKAGE))
        monkeypatch.setenv("http_proxy", proxy.url)
        proxy.pages["*"] = Page(PACKAGE)
        assert ((await fetched(pinned(PACKAGE))).read_bytes(), site.asked) == (SOUND, [])
    assert "sesame" not in f"{refused.value} {absent.value}"


async def test_macos_is_told_its_one_command(site, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(DisthealthError, match=r"not on PATH\. .*: brew install nats-server$"):
        await fetched(nats_server.PACKAGES)
    assert site.asked == []


def test_a_program_on_path_wins_and_make_is_told_where_it_is(cache, site):
    (own := cache / "nats-server").touch(0o755)
    command = [sys.executable, "-m", "disthealth_cli.up.nats_server"]
    said = subprocess.check_output(command, env={"PATH": str(cache), "DEBIAN_MIRROR": site.url}, text=True)
    assert (said, site.asked) == (f"{own}\n", [])


def test_only_the_mirror_that_the_user_names_is_asked():
    (package,) = pinned(PACKAGE).values()
    assert addresses(package, "http://mirror.example/debian") == [f"http://mirror.example/debian/{IN_POOL}"]
    assert [url.rpartition("/")[2] for url in addresses(package, None)] == [IN_POOL.rpartition("/")[2], "abc"]
