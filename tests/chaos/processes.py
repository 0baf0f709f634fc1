"""The brokers and the services, each a process of its own."""

import os
import socket
import subprocess
import sys
from itertools import permutations
from pathlib import Path

from tests.chaos.proxy import Proxy
from tests.support.broker import NATS_VERSION, Broker
from tests.support.system import COMMAND
from tests.support.waiting import free_port

UNFENCED = (sys.executable, str(Path(__file__).with_name("unfenced_rollup.py")))


class Service:
    """`kind` is the name of a service, or "up" for all of them."""

    def __init__(self, kind, name, logs, disk, settings, program=(COMMAND,), clock=None):
        self.kind, self.name, self.log, self.data, self.clock = kind, name, logs / f"{name}.log", disk / name, clock
        self._command = [*program, "up"] if kind == "up" else [*program, "run", kind]
        settings = settings | {"data_dir": self.data}
        self.variables = {f"DISTHEALTH_{option.upper()}": str(value) for option, value in settings.items()}
        self.variables |= clock.variables if clock else {}
        # The proxies through which it reaches the brokers, if it does.
        self.links = []

    def start(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("DISTHEALTH_")}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=inherited | self.variables, stdout=log, stderr=log)

    def stop(self):
        """As kill -9."""
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


async def start_brokers(stack, nodes, logs, disk):
    """By server name. Each has `links`: the proxies that carry its routes to and from the other nodes."""
    ports = {f"node{number}": free_port() for number in range(1, nodes + 1)}
    links = {pair: await stack.enter_async_context(Proxy(ports[pair[1]])) for pair in permutations(ports, 2)}
    # Nodes tell each other where they are. They name this port, which takes no connection, so none gets round a proxy.
    closed = stack.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    (settings := logs / "nats.conf").write_text("jetstream { sync_interval: always }\n")
    brokers = {}
    for name, port in ports.items():
        options = ["--name", name, "--log", logs / f"{name}.log", *["-c", settings] * (NATS_VERSION >= (2, 10))]
        if nodes > 1:
            routes = ",".join(link.url for (start, _), link in links.items() if start == name)
            options += ["--cluster_name", "chaos", "--cluster", f"nats://127.0.0.1:{port}", "--routes", routes]
            options += ["--cluster_advertise", f"127.0.0.1:{closed.getsockname()[1]}", "--no_advertise"]
        brokers[name] = stack.enter_context(Broker(disk / name, *options))
        brokers[name].links = [link for pair, link in links.items() if name in pair]
    return brokers
