"""The last commit, installed as a user would, with the newest dependencies and none of the development tools.

`make test-install` runs this. It is no part of `make test`, since it needs a package index.
"""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support import system
from tests.support.events import NT
from tests.support.site import Page
from tests.support.system import System, catalogue, disthealth
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[1]
UV = os.environ.get("UV", "uv")


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(folder):
    """It is built from the source archive, so that this is tried too."""
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    run(UV, "build", "--quiet", "--out-dir", folder, folder / "clone")
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}@{run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}"


@pytest.fixture(scope="module", params=[wheel, git_url], autouse=True)
def environment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run(UV, "venv", "--quiet", "--python", sys.executable, "env")
        run(UV, "pip", "install", "--quiet", "--python", "env", request.param(folder))
        patch.setattr(system, "COMMAND", str(folder / "env/bin/disthealth"))
        yield folder / "env"


def packaged():
    """Each file of a package, as a path under site-packages."""
    tracked = run("git", "-C", ROOT, "ls-tree", "-r", "--name-only", "HEAD", "cli", "services", "shared").splitlines()
    return {name[name.index("/disthealth") + 1 :] for name in tracked if "/disthealth" in name}


def test_every_file_is_installed_and_every_module_finds_its_dependencies(environment):
    (packages,) = environment.glob("lib/*/site-packages")
    assert {name for name in packaged() if not (packages / name).is_file()} == set()
    modules = [name[:-3].replace("/", ".") for name in packaged() if name.endswith(".py") and "__" not in name]
    run(environment / "bin/python", "-c", f"import {', '.join(modules)}")


@pytest.fixture
def entries(site):
    site.pages = {"/a.nt": Page(b"<urn:s> <urn:p> <urn:o> .\n", NT), "/b.csv": Page(b"a,b\n1,2\n", "text/csv")}
    return (f"{site.url}/a.nt", NT), (f"{site.url}/b.csv", "text/csv"), (f"{site.url}/gone.csv", "text/csv")


def test_check_parses_in_its_sandbox(entries):
    checked = disthealth("check", "-", "--deep", "--allow-private", stdin=catalogue(*entries))
    assert (checked.returncode, checked.stdout.splitlines()[-1]) == (1, "3 distributions: 1 unusable, 2 usable.")


def test_up_serves_its_page_and_fills_its_templates(entries, tmp_path):
    monitor = System(tmp_path, *entries, deep="true", grace="1s")
    contact = "<urn:set:2> dcat:contactPoint [ <http://www.w3.org/2006/vcard/ns#hasEmail> <mailto:a@example.org> ] .\n"
    monitor.source.write_text(catalogue(*entries) + contact)
    with monitor, httpx.Client(base_url=monitor.url, trust_env=False) as browser:
        eventually(monitor.labels, {"a.nt": "usable", "b.csv": "usable", "gone.csv": "unreachable"})
        files = [name.removeprefix("disthealth_gateway") for name in packaged() if "gateway/web/" in name]
        paths = ["/", "/badge.js", "/openapi.json", "/asyncapi.json", *files]
        assert {path: browser.get(path).status_code for path in paths} == dict.fromkeys(paths, 200)
        report = monitor.command("report", "--format", "html").stdout
        mail = disthealth("preview-mail", "--data-dir", monitor.data, "--folder", tmp_path / "mail")
    assert ("<html" in report, "gone.csv" in report, mail.returncode) == (True, True, 0)
    (letter,) = (path.read_text() for path in tmp_path.glob("mail/*.eml"))
    assert ("text/html" in letter, "gone.csv" in letter) == (True, True)
