"""The peers and the web server, put into a scratch folder when the machine lacks them."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
SCRATCH = HERE.parent / ".bench"
DISTHEALTH = str(Path(sys.executable).with_name("disthealth"))
_UNPACKED = SCRATCH / "debian"


def from_debian(path: str, *packages: str) -> str:
    """A file of Debian's. Its packages are unpacked, not installed, so no service starts."""
    if Path(path).exists():
        return path
    own = _UNPACKED / path.lstrip("/")
    if not own.exists():
        _UNPACKED.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "-qq", "download", *packages], cwd=_UNPACKED, check=True)
        for package in _UNPACKED.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, _UNPACKED], check=True)
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, _UNPACKED.glob("usr/lib/*-gnu")))
    return str(own)


@cache
def node() -> str:
    own = SCRATCH / "node/bin/node"
    if found := shutil.which("node"):
        version = subprocess.run([found, "--version"], capture_output=True, text=True).stdout
        if tuple(map(int, version.strip("v\n").split("."))) >= (22, 19):
            return found
    if not own.exists():
        if not shutil.which("micromamba"):
            sys.exit("The peers need Node.js 22.19 or later on PATH, or micromamba to get it.")
        create = ["micromamba", "create", "-y", "-q", "-p", str(SCRATCH / "node"), "-c", "conda-forge", "nodejs>=22.19"]
        subprocess.run(create, check=True)
    return str(own)


def node_peer(script: str) -> list[str]:
    folder = SCRATCH / "peers"
    if not (folder / "node_modules").exists():
        folder.mkdir(parents=True, exist_ok=True)
        path = f"{Path(node()).parent}{os.pathsep}{os.environ['PATH']}"
        install = ["npm", "install", "--silent", "--prefix", ".", "@lde/distribution-probe@0.2.6", "n3"]
        subprocess.run(install, cwd=folder, env=os.environ | {"PATH": path}, check=True)
    return [node(), str(shutil.copy(HERE / "peers" / script, folder))]
