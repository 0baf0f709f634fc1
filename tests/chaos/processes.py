"""The brokers and the services, each a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.broker import Broker
from tests.support.system import COMMAND
from tests.support.waiting import free_port

UNFENCED = (sys.executable, str(Path(__file__).with_name("unfenced_rollup.py")))
SERVICES = ("rollup", "scheduler", "probe", "importer", "importer-listener", "catalog", "gateway")


class Service:
    def __init__(self, kind, name, logs, disk, settings, program=(COMMAND,)):
        self.kind, self.name, self.log, self.data = kind, name, logs / f"{name}.log", disk / name
        self._command = [*program, "run", kind]
        settings = settings | {"data_dir": self.data}
        self._variables = {f"DISTHEALTH_{option.upper()}": str(value) for option, value in settings.items()}

    def start(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("DISTHEALTH_")}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=inherited | self._variables, stdout=log, stderr=log)

    def stop(self):
        """As kill -9."""
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


def brokers(nodes, logs, disk):
    """By server name."""
    routes = {f"node{number}": f"nats://127.0.0.1:{free_port()}" for number in range(1, nodes + 1)}
    made = {}
    for name, route in routes.items():
        cluster = ["--cluster_name", "chaos", "--cluster", route, "--routes", ",".join(routes.values())]
        made[name] = Broker(disk / name, "--name", name, "--log", logs / f"{name}.log", *(cluster if nodes > 1 else ()))
    return made
