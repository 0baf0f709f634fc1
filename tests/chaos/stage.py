"""One system under load: start it, strike it, let it settle, and check what it promised."""

import asyncio
import inspect
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from random import Random

import httpx

from disthealth_cli.up.broker import with_credentials
from disthealth_cli.up.data_folder import DataFolder
from disthealth_cli.up.services import SERVICES
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import BUS_ERRORS, connected, persistently
from disthealth_core.settings import Address
from tests.chaos import keeping, model, promises
from tests.chaos.disk import Disk
from tests.chaos.load import GRACE_S, PER_HOST, Load
from tests.chaos.processes import UNFENCED, Service, start_brokers
from tests.chaos.proxy import Proxy
from tests.chaos.witness import BrokenPromiseError, Witness, payloads
from tests.support.clock import WallClock
from tests.support.services import running
from tests.support.site import Page, Site
from tests.support.system import COMMAND, disthealth
from tests.support.waiting import free_port

_HOSTS = 4
_PATIENCE_S = 90


@dataclass(frozen=True, kw_only=True)
class Setup:
    nodes: int = 1
    # One `up` with its own broker, in place of separate processes.
    supervised: bool = False
    # Of the services that have more than one. The last of each reaches the brokers through links that can be cut.
    instances: dict = field(default_factory=lambda: {"rollup": 3, "scheduler": 2, "probe": 2, "notifier": 2})
    pause_s: float = 1.15
    # How many erasures are interrupted at the end.
    erasures: int = 0
    positional_check: bool = True
    try_mounting: bool = False
    wake_frozen_leader: bool = False


class Stage:
    def __init__(self, folder, setup, seed, say=print):
        self.folder, self.setup, self._seed, self._say = folder, setup, seed, say
        self.struck, self.measured, self.violations = Counter(), Counter(), []
        self.brokers, self.services, self.held = {}, {}, defaultdict(asyncio.Lock)
        self._source, self._port = folder / "catalog.ttl", free_port()

    async def run(self, planner):
        """`planner` gets this stage, and gives the faults."""
        try:
            async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
                await self._start(stack)
                watching = [group.create_task(self.witness.keep_looking())]
                watching.append(group.create_task(self.witness.keep_subscribing(self._http)))
                async with running(self.load.keep_changing()), running(self.load.keep_producing()):
                    await self._strike(planner(self))
                await self._settle()
                await self._check()
                for task in watching:
                    task.cancel()
                await self._erase()
        except* BrokenPromiseError as broken:
            while isinstance(broken, ExceptionGroup):
                broken = broken.exceptions[0]
            self.violations.append(str(broken))
        return self

    async def command(self, *arguments):
        return await asyncio.to_thread(disthealth, *arguments, "--nats", self._nats)

    async def health(self):
        return await self._http.get("/healthz")

    async def is_healthy(self):
        return (await self.health()).status_code == 200

    async def until(self, what, look, patience_s=_PATIENCE_S):
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline:
            with suppress(*BUS_ERRORS, httpx.HTTPError):
                if await found if inspect.isawaitable(found := look()) else found:
                    return
            await asyncio.sleep(0.25)
        health = "nothing"
        with suppress(httpx.HTTPError):
            health = (await self.health()).json().get("detail", "that all is well")
        raise BrokenPromiseError(f"Waited {patience_s} s in vain until {what}. /healthz says: {health}")

    async def _start(self, stack):
        self.disk = stack.enter_context(Disk(self.folder / "disk", try_mounting=self.setup.try_mounting))
        self._sites = [stack.enter_context(Site()) for _ in range(_HOSTS)]
        self._receiver = stack.enter_context(Site({"*": Page()}))
        client = httpx.AsyncClient(base_url=f"http://127.0.0.1:{self._port}", timeout=5, trust_env=False)
        self._http = await stack.enter_async_context(client)
        settings = {"port": self._port, "token": "chaos", "allow_private": True, "per_host": PER_HOST, "imports": 1}
        settings |= {"interval": 2, "grace": GRACE_S, "deep_cooldown": 20}
        settings |= {"notify": self._receiver.url.replace("http", "json")}
        await (self._start_up if self.setup.supervised else self._start_apart)(stack, settings)
        address = Address(url=self._nats)
        if self.setup.supervised:
            # The run writes to the log, which a guest may not.
            address = with_credentials(address, DataFolder(self.services["up"].data))
        self.bus = await stack.enter_async_context(connected(address, patience_s=30))
        await streams.declare(self.bus, self.setup.nodes)
        self.witness = Witness(self.bus)
        self.load = Load(self._sites, self._source, self.witness, Random(self._seed))
        # On a cluster, a stream that was just made may have no leader yet.
        await self.until("the source is added", lambda: self._succeeds("add", self._source))

    async def _start_up(self, stack, settings):
        port, clock = free_port(), WallClock(self.folder / "up.clock")
        self._nats = f"nats://127.0.0.1:{port}"
        up = Service("up", "up", self.folder, self.disk.path, settings | {"nats_port": port}, clock=clock)
        (temporary := self.folder / "tmp").mkdir()
        up.variables["TMPDIR"] = str(temporary)
        self.with_credentials = ("--data-dir", up.data)
        self.services["up"] = stack.enter_context(up)
        await self.until("`up` has a broker", DataFolder(up.data).running_broker)

    async def _start_apart(self, stack, settings):
        setup = self.setup
        self.brokers = await start_brokers(stack, setup.nodes, self.folder, self.disk.path)
        self._nats = ",".join(one.url for one in self.brokers.values())
        self.with_credentials = ("--nats", self._nats, "--data-dir", self.folder / "operator")
        for kind in SERVICES:
            program = UNFENCED if kind == "rollup" and not setup.positional_check else (COMMAND,)
            for number in range(1, (instances := setup.instances.get(kind, 1)) + 1):
                name, links = f"{kind}-{number}", []
                if number == instances > 1:
                    links = [await stack.enter_async_context(Proxy(one.port)) for one in self.brokers.values()]
                own = {"nats": ",".join(link.url for link in links) or self._nats, "replicas": setup.nodes}
                clock = WallClock(self.folder / f"{name}.clock")
                service = Service(kind, name, self.folder, self.disk.path, settings | own, program, clock)
                service.links = links
                self.services[name] = stack.enter_context(service)

    async def _succeeds(self, *command):
        return (await self.command(*command)).returncode == 0

    async def _strike(self, plan):
        await self.until("the first change", lambda: self.witness.changes)
        started = time.monotonic()

        async def strike(fault):
            async with self.held[fault.target]:
                self._note_deaths([fault.target])
                self.struck[fault.strike.__name__] += 1
                self._say(f"{time.strftime('%X')} {self.struck.total():4} {fault.strike.__name__} {fault.target}")
                await fault.strike(self, fault.target, Random(fault.seed))

        async with asyncio.TaskGroup() as group:
            for fault in plan:
                group.create_task(strike(fault))
                await asyncio.sleep(self.setup.pause_s)
        self.measured["seconds of faults"] = round(time.monotonic() - started)

    async def _settle(self):
        """With the faults over, the system must find by itself that every file is fine."""
        self._note_deaths(self.services)
        self.load.calm()
        witness = self.witness

        def states():
            last = {step.subject: step.current for step in map(model.step_of, witness.changes.values())}
            return Counter(current[0] for current in last.values() if current)

        async def is_at_rest():
            stored = [model.step_of(payload) for payload in witness.changes.values()]
            due = model.expected_steps(witness.events.values(), stored)
            is_all_seen = len(await payloads(self.bus, names.CHANGES, len(stored))) == 0
            return not states() and is_all_seen and len(due) <= len(stored) <= len(witness.streamed)

        await self._expect("every import outcome is in the log", lambda: not witness.outcomes_missing(witness.events))
        await self._expect("every distribution is usable again", lambda: states() == {"usable": len(self.load)})
        await self._expect("/healthz is 200", self.is_healthy)
        # Without distributions nothing changes any more, so the logs can be compared.
        await self._expect("the source is removed", lambda: self._succeeds("remove", self._source))
        await self._expect("every change is published", is_at_rest)
        self._note_deaths(self.services)

    async def _expect(self, what, look):
        try:
            await self.until(what, look, 10 if self.violations else _PATIENCE_S)
        except BrokenPromiseError as broken:
            self.violations.append(str(broken))

    async def _check(self):
        async def logs():
            return [await payloads(self.bus, stream) for stream in (names.EVENTS, names.CHANGES, names.INCIDENTS)]

        witness, notices = self.witness, [asked.body for asked in self._receiver.asked]
        async with witness.looking:
            events, changes, incidents = await persistently("read the log", logs)
            self.violations += witness.losses(events, changes)
        self.violations += model.differences(events.values(), changes.values())
        audit = await self.command("audit", "--format", "json")
        self.violations += promises.audit_is_clean(audit, changes, witness.kept_by_cuts)
        self.violations += promises.nobody_is_blamed(self.load.healthy_site, changes, incidents)
        self.violations += promises.incidents_are_announced_once(incidents, notices)
        self.violations += promises.hosts_are_spared(self._sites, PER_HOST)
        self.violations += promises.no_bug_was_met(self.services.values())
        self.measured.update(
            {
                "events": len(events),
                "changes": len(changes),
                "changes that a subscriber got twice": witness.repeats(),
                "incident events": len(incidents),
                "notices": len(notices),
                "acknowledged to the run": len(witness.acknowledged) + len(witness.outcomes),
                "requests": sum(len(site.asked) for site in self._sites),
                "repaired gaps": len(witness.kept_by_cuts),
            }
        )

    async def _erase(self):
        random = Random(self._seed)
        for service in self.services.values():
            service.stop()
        for url in random.sample(self.load.lasting, self.setup.erasures):
            self.measured[f"erasures killed {await keeping.erase_and_kill(self, url, random)}"] += 1

    def _note_deaths(self, targets):
        for service in (self.services[name] for name in targets if name in self.services):
            if (status := service.process.poll()) is not None:
                self.violations.append(f"{service.name} ended by itself with status {status}: see {service.log}")
                service.start()
