"""Finding the program nats-server, or else fetching it. `make` runs this module, which then prints the path."""

import asyncio
import io
import logging
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import aiohttp

from disthealth.errors import DisthealthError
from disthealth_cli import terminal
from disthealth_core.tls import trusting


class Package(NamedTuple):
    """Debian's build. It is unpacked and not installed, so it serves any Linux with glibc 2.34 or later."""

    architecture: str
    size: int
    sha256: str
    # Its name in Debian's archive of snapshots, which keeps a package after the mirrors have dropped it.
    sha1: str


VERSION, _REVISION = "2.15.1", "1"
PACKAGES = {
    ("Linux", "x86_64"): Package(
        "amd64",
        5_351_944,
        "31ef4ceaa84e8248d449e508472e3770c17c3695cb5cb0ee96e03912724ea884",
        "b17ee438c3d363b8b4d3ffcfe0ea5d1299597b2a",
    ),
    ("Linux", "aarch64"): Package(
        "arm64",
        4_498_220,
        "68923b614b6b5594bbd63ffdce7258c2155ec448fb4cb7efd099bf9273eca128",
        "7fdf233bf76a40fb54cca21bd68470dd9a3a4d95",
    ),
}
_OWN_PROGRAMS = Path(sys.executable).parent
_TIMEOUT = aiohttp.ClientTimeout(connect=20, sock_read=30)
_AR_MAGIC_BYTES, _AR_HEADER_BYTES = 8, 60

log = logging.getLogger("disthealth.up")


class _UnfitError(Exception):
    pass


async def program() -> str:
    places = os.pathsep.join([*os.get_exec_path(), str(_OWN_PROGRAMS), "/usr/sbin"])
    return shutil.which("nats-server", path=places) or str(await fetched(PACKAGES))


async def fetched(packages: Mapping[tuple[str, str], Package]) -> Path:
    """The program in the user's cache folder. It is there whole and verified, or not at all."""
    package = packages.get((platform.system(), platform.machine()))
    if package is None:
        raise DisthealthError(f"nats-server is not on PATH. {_remedy()}")
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = Path(cache, "disthealth", f"{VERSION}-{package.architecture}", "nats-server").absolute()
    if not os.access(path, os.X_OK):
        log.info("Fetching nats-server %s (%.0f MB) from Debian to %s.", VERSION, package.size / 1e6, path.parent)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _install(_unpacked(await _download(package)), path)
        except (_UnfitError, OSError) as error:
            reason = str(error).rstrip(".")
            raise DisthealthError(
                f"nats-server is not on PATH, and fetching it failed: {reason}. {_remedy()}"
            ) from None
    return path


def addresses(package: Package, mirror: str | None) -> list[str]:
    in_pool = f"pool/main/n/nats-server/nats-server_{VERSION}-{_REVISION}_{package.architecture}.deb"
    if mirror:
        return [f"{mirror.rstrip('/')}/{in_pool}"]
    return [f"https://deb.debian.org/debian/{in_pool}", f"https://snapshot.debian.org/file/{package.sha1}"]


async def _download(package: Package) -> bytes:
    failures = []
    async with aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as session:
        for url in addresses(package, os.environ.get("DEBIAN_MIRROR")):
            try:
                return await _verified(session, url, package)
            except _UnfitError as error:
                failures.append(str(error))
            except aiohttp.ClientConnectorError as error:
                failures.append(f"cannot connect to {error.host} ({error.os_error.strerror or error.os_error})")
            except (aiohttp.ClientError, ValueError) as error:
                # Their texts may hold the password of a proxy.
                failures.append(f"the download broke off ({type(error).__name__})")
    raise _UnfitError("; then ".join(failures))


async def _verified(session: aiohttp.ClientSession, url: str, package: Package) -> bytes:
    async with session.get(url, ssl=trusting(None)) as response:
        if response.status != 200:
            raise _UnfitError(f"{response.url.host} answered {response.status}")
        try:
            body = await response.content.readexactly(package.size)
        except asyncio.IncompleteReadError as error:
            body = error.partial
    if sha256(body).hexdigest() != package.sha256:
        raise _UnfitError(f"what {response.url.host} sent does not have the pinned SHA-256 sum")
    return body


def _unpacked(package: bytes) -> bytes:
    """A package is an `ar` archive of three members, of which the last holds the files."""
    start = _AR_MAGIC_BYTES
    while not (header := package[start : start + _AR_HEADER_BYTES]).startswith(b"data.tar"):
        size = int(header[48:58])
        start += _AR_HEADER_BYTES + size + size % 2
    with tarfile.open(fileobj=io.BytesIO(package[start + _AR_HEADER_BYTES :])) as files:
        member = files.extractfile("./usr/sbin/nats-server")
        assert member is not None
        return member.read()


def _install(content: bytes, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with (draft := Path(folder, path.name)).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(0o755)
        try:
            subprocess.run([draft, "--version"], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            raise _UnfitError("it needs glibc 2.34 or later, and a cache folder from which programs may run") from None
        draft.replace(path)


def _remedy() -> str:
    makers = f"https://binaries.nats.dev/nats-io/nats-server/v2@v{VERSION}"
    command = f"curl -fsSL {makers} | PREFIX={shlex.quote(str(_OWN_PROGRAMS))} sh"
    if platform.system() == "Darwin":
        command = "brew install nats-server"
    return f"Name a running broker with --nats, or install one: {command}"


async def _print_program() -> None:
    print(await program())


if __name__ == "__main__":
    terminal.run_program(_print_program())
