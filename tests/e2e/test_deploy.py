"""deploy/, as far as it can be checked without a container engine, and a broker with credentials and TLS."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from base64 import urlsafe_b64encode
from contextlib import ExitStack
from pathlib import Path

import nkeys
import pytest
import trustme
import typer.main

from disthealth_cli.main import app
from disthealth_cli.up.services import SERVICES
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import connected
from disthealth_core.bus.log import append, call, last_position
from disthealth_core.health.watch import HealthWatch
from disthealth_core.settings import Address
from tests.chaos.processes import Service
from tests.integration.test_rollup import DUMP, flap
from tests.support.broker import NATS_SERVER, NATS_VERSION, Broker
from tests.support.events import NT, registered
from tests.support.services import running
from tests.support.site import Page
from tests.support.system import COMMAND, catalogue, disthealth
from tests.support.waiting import eventually, free_port, soon

DEPLOY = Path(__file__).parents[2] / "deploy"
SECRETS = {"NATS_PASSWORD": "sesame1", "NATS_ROUTE_PASSWORD": "sesame2", "DISTHEALTH_TOKEN": "sesame3"}
NODE = SECRETS | {"NATS_NAME": "nats1", "NATS_STORE": "/data", "NATS_MAX_STORE": "100GB"}
NODE["NATS_ROUTES"] = '["nats://route:sesame2@nats1:6222"]'


def run(*command, **variables):
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=60)


def require_valid(configuration, variables):
    checked = run(NATS_SERVER, "-t", "-c", DEPLOY / "nats" / configuration, **variables)
    assert checked.returncode == 0, checked.stderr


def test_the_broker_takes_the_cluster_configuration():
    require_valid("cluster.conf", NODE)


def test_a_newer_broker_takes_the_synced_configuration():
    if NATS_VERSION < (2, 10):
        pytest.skip("sync_interval needs nats-server 2.10")
    require_valid("cluster-synced.conf", NODE)


def test_compose_runs_each_service_with_every_setting_and_gives_each_broker_its_variables(tmp_path):
    programs = (["docker-compose"], ["docker", "compose"])
    compose = next((one for one in programs if shutil.which(one[0]) and run(*one, "version").returncode == 0), None)
    if compose is None:
        pytest.skip("Docker Compose is not installed")
    settings = SECRETS | {"DISTHEALTH_GRACE": "3d"}
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    resolved = run(*compose, "-f", shutil.copy(DEPLOY / "compose.yaml", tmp_path), "config", "--format", "json")
    assert resolved.returncode == 0, resolved.stderr
    containers, nodes = json.loads(resolved.stdout)["services"], ("nats1", "nats2", "nats3")
    for node in nodes:
        require_valid("cluster.conf", containers.pop(node)["environment"])
    assert {name: one["command"] for name, one in containers.items()} == {name: ["run", name] for name in SERVICES}
    assert {one["environment"]["DISTHEALTH_NATS"] for one in containers.values()} == {
        ",".join(f"nats://disthealth:sesame1@{node}:4222" for node in nodes)
    }
    assert {one["environment"]["DISTHEALTH_GRACE"] for one in containers.values()} == {"3d"}
    assert "sesame2" not in json.dumps(containers)


def test_each_variable_that_the_files_name_is_an_option_of_the_services():
    options = {option.envvar for option in typer.main.get_command(app).commands["run"].params}
    files = [DEPLOY / "compose.yaml", DEPLOY / "Dockerfile", *DEPLOY.glob("systemd/*")]
    named = {name for file in files for name in re.findall(r"DISTHEALTH_\w+", file.read_text())}
    assert "DISTHEALTH_NATS" in named
    assert named <= options


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_the_alerts_fire_when_they_should():
    tested = run("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml")
    assert tested.returncode == 0, tested.stdout + tested.stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_takes_the_units(tmp_path):
    # It insists that each program exists.
    for unit in DEPLOY.glob("systemd/*.service"):
        text = unit.read_text().replace("/opt/disthealth/bin/disthealth", COMMAND)
        (tmp_path / unit.name.replace("@", "@probe")).write_text(text.replace("/usr/sbin/nats-server", NATS_SERVER))
    units = list(tmp_path.iterdir())
    verified = run("systemd-analyze", "verify", *units)
    complaints = [line for line in verified.stderr.splitlines() if "disthealth" in line]
    assert (len(units), verified.returncode, complaints) == (3, 0, [])


class Node(Broker):
    """Its store is where its configuration says."""

    def start(self):
        command = [NATS_SERVER, "-c", self.folder, "-a", "127.0.0.1", "-p", str(self.port)]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(self._listens)


def labels(*options):
    found = disthealth("status", "--format", "json", *options).stdout or '{"distributions": []}'
    return [status["label"] for status in json.loads(found)["distributions"]]


@pytest.fixture
def source(site, tmp_path):
    site.pages["*"] = Page(b"<urn:s> <urn:p> <urn:o> .\n", NT)
    (path := tmp_path / "catalog.ttl").write_text(catalogue((f"{site.url}/dump.nt", NT)))
    return path


@pytest.mark.slow
async def test_a_cluster_that_is_healthy_after_raising_its_replicas_survives_its_old_node(tmp_path, monkeypatch):
    ports = [free_port() for _ in range(3)]
    routes = json.dumps([f"nats://route:sesame2@127.0.0.1:{port}" for port in ports])
    with ExitStack() as stack:
        nodes = []
        for number, port in enumerate(ports):
            own = {"NATS_NAME": f"nats{number}", "NATS_STORE": str(tmp_path / f"nats{number}"), "NATS_ROUTES": routes}
            for name, value in (NODE | own).items():
                monkeypatch.setenv(name, value)
            # Three nodes share this machine, so each needs a cluster port of its own.
            configuration = tmp_path / f"nats{number}.conf"
            shipped = (DEPLOY / "nats/cluster.conf").read_text()
            configuration.write_text(shipped.replace("port: 6222", f"listen: 127.0.0.1:{port}"))
            nodes.append(stack.enter_context(Node(configuration)))
        nats = ",".join(node.url.replace("//", "//disthealth:sesame1@") for node in nodes)
        async with connected(Address(url=nats), patience_s=10) as bus:
            await streams.declare(bus)
            await append(bus, registered(DUMP))
            stack.enter_context(Service("rollup", "rollup", tmp_path, tmp_path, {"nats": nats, "replicas": 3}))
            async with running((watch := HealthWatch(bus, ["rollup"])).run()):
                await soon(lambda: watch.health().services[0].state, "working")
                # The watch looks at the broker once a second.
                await asyncio.sleep(1.5)
                await soon(lambda: watch.health().cause, "", 60)
            await flap(bus, 2)
            kept = await streams.own_streams(bus.patient)
            copies = {(await call(bus.patient, f"STREAM.INFO.{name}"))["config"]["num_replicas"] for name in kept}
            assert (names.UPDATES in kept, names.OWN_IMPORTS in kept, copies) == (True, True, {3})
            saved = await asyncio.to_thread(disthealth, "backup", "--output", tmp_path / "saved", DISTHEALTH_NATS=nats)
            assert saved.returncode == 0, saved.stderr
            about = await call(bus.patient, f"STREAM.INFO.{names.EVENTS}")
            assert about["config"].get("compression", "none") == "none"
            nodes[int(about["cluster"]["leader"].removeprefix("nats"))].stop()
            await flap(bus, 2, start=2)
            await soon(lambda: last_position(bus.patient, names.CHANGES), 4, 60)


def signed(issuer, subject, **claims):
    """A NATS JWT, as `nsc` would make it."""

    def encoded(value):
        return urlsafe_b64encode(value).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": claims | {"version": 2}}
    text = b".".join(encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
    return (text + b"." + encoded(issuer.sign(text))).decode()


def by_password(folder):
    """The broker's options, the login in the URL, and our settings."""
    return ("--user", "me", "--pass", "sesame"), "me:sesame@", {}


def by_credentials_file(folder):
    kinds = (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    operator, system, account, user = (nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind)) for kind in kinds)
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = unlimited | dict.fromkeys(("conn", "mem_storage", "disk_storage", "streams", "consumer"), -1)
    configuration = {
        "operator": signed(operator, operator, type="operator"),
        "system_account": system.public_key.decode(),
        "resolver": "MEMORY",
        "resolver_preload": {
            system.public_key.decode(): signed(operator, system, type="account"),
            account.public_key.decode(): signed(operator, account, type="account", limits=limits),
        },
    }
    (folder / "nats.conf").write_text(json.dumps(configuration, indent=1))
    (folder / "user.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{signed(account, user, type='user', **unlimited)}\n"
        f"------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n"
        "------END USER NKEY SEED------\n"
    )
    return ("-c", folder / "nats.conf"), "", {"nats_creds": folder / "user.creds"}


@pytest.mark.parametrize("admission", [by_password, by_credentials_file])
def test_commands_and_workers_reach_a_broker_that_wants_credentials_and_a_certificate(tmp_path, source, admission):
    authority = trustme.CA()
    ca, stranger, server, client = (tmp_path / f"{name}.pem" for name in ("ca", "stranger", "server", "client"))
    authority.cert_pem.write_to_path(ca)
    trustme.CA().cert_pem.write_to_path(stranger)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(client)
    tls = ("--tlsverify", "--tlscert", server, "--tlskey", server, "--tlscacert", ca)
    demands, login, credentials = admission(tmp_path)
    with Broker(tmp_path / "nats", *demands, *tls) as broker, ExitStack() as stack:
        nats = f"tls://{login}127.0.0.1:{broker.port}"
        settings = {"nats": nats, "nats_ca": ca, "nats_cert": client, "nats_key": client} | credentials

        def options(**other):
            return [f"--{name.replace('_', '-')}={value}" for name, value in (settings | other).items() if value]

        for kind in ("catalog", "scheduler", "probe", "rollup"):
            stack.enter_context(Service(kind, kind, tmp_path, tmp_path, settings | {"allow_private": True}))
        eventually(lambda: disthealth("add", source, *options()).returncode, 0)
        eventually(lambda: labels(*options()), ["usable"])
        wrong_password = disthealth(
            "status", *options(nats=f"tls://me:sesame-not@127.0.0.1:{broker.port}", nats_creds=None)
        )
        wrong_authority = disthealth("status", *options(nats_ca=stranger))
    assert (wrong_password.returncode, "authorization" in wrong_password.stderr.lower()) == (2, True)
    assert (wrong_authority.returncode, "certificate" in wrong_authority.stderr) == (2, True)
    said = [wrong_password.stderr, wrong_authority.stderr, *(log.read_text() for log in tmp_path.glob("*.log"))]
    assert "sesame" not in "".join(said)
