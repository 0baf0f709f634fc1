"""The installed command, and a whole `disthealth up`, seen from outside."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.support.waiting import eventually, free_port

COMMAND = str(Path(sys.executable).with_name("disthealth"))
TOKEN = "test-token"


def disthealth(*arguments, stdin="", **variables):
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=os.environ | variables, timeout=120)


def catalogue(*entries):
    """Turtle that declares one dataset for each (url, media type)."""
    lines = ["@prefix dcat: <http://www.w3.org/ns/dcat#> . @prefix dct: <http://purl.org/dc/terms/> ."]
    for number, (url, media_type) in enumerate(entries):
        typed = f'; dcat:mediaType "{media_type}"' if media_type else ""
        lines.append(
            f'<urn:set:{number}> a dcat:Dataset; dct:title "Set {number}"; dcat:distribution <urn:d:{number}> .'
        )
        lines.append(f'<urn:d:{number}> dcat:downloadURL "{url}" {typed} .')
    return "\n".join(lines) + "\n"


def child_of(process, words):
    """The child process that has these words in its command, such as "run probe"."""
    children = [one for one in psutil.Process(process.pid).children() if one.status() != psutil.STATUS_ZOMBIE]
    return next(one for one in children if words in " ".join(one.cmdline()))


class System:
    """Settings are options of `up`, such as grace="5s". It probes every second, and not deeply."""

    def __init__(self, folder, *entries, **settings):
        self.source, self.log, self.data = folder / "catalog.ttl", folder / "up.log", folder / "data"
        self.declare(*entries)
        self.nats_port, self.port = free_port(), free_port()
        self.nats, self.url = f"nats://127.0.0.1:{self.nats_port}", f"http://127.0.0.1:{self.port}"
        own = {"data_dir": self.data, "nats_port": self.nats_port, "port": self.port, "token": TOKEN}
        settings = own | {"interval": "1s", "allow_private": "true", "deep": "false"} | settings
        self.variables = {f"DISTHEALTH_{name.upper()}": str(value) for name, value in settings.items()}

    def declare(self, *entries):
        draft = self.source.with_suffix(".draft")
        draft.write_text(catalogue(*entries))
        draft.replace(self.source)

    def start(self):
        with self.log.open("ab") as log:
            command = [COMMAND, "up", self.source]
            self.process = subprocess.Popen(command, env=os.environ | self.variables, stdout=log, stderr=log)
        eventually(lambda: self.process.poll() is not None or self.get("/api/summary") is not None)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        self.process.terminate()
        return self.process.wait(20)

    def command(self, *arguments):
        return disthealth(*arguments, "--nats", self.nats)

    def get(self, path):
        """None while there is no answer. Polling this costs far less than starting the command again and again."""
        with suppress(httpx.HTTPError):
            return httpx.get(self.url + path, verify=False, trust_env=False, timeout=30).raise_for_status().json()
        return None

    def statuses(self):
        """By the last part of the URL."""
        found = self.get("/api/distributions") or {"items": []}
        return {status["url"].rpartition("/")[2]: status for status in found["items"]}

    def labels(self):
        return {name: status["label"] for name, status in self.statuses().items()}

    def changes(self):
        lines = self.command("watch", "--from", "1", "--no-follow", "--format", "json").stdout.splitlines()
        return [json.loads(line)["data"] for line in lines]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
