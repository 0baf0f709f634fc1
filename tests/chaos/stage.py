"""One system under load: start it, strike it, let it settle, and check what it promised."""

import asyncio
import inspect
import json
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from random import Random

from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import BUS_ERRORS, Address, connected, persistently
from tests.chaos import faults, model
from tests.chaos.disk import Disk
from tests.chaos.load import GRACE_S, PER_HOST, Load
from tests.chaos.processes import SERVICES, UNFENCED, Service, brokers
from tests.chaos.witness import BrokenPromiseError, Witness, payloads
from tests.support.services import running
from tests.support.site import Site
from tests.support.system import disthealth
from tests.support.waiting import free_port

_HOSTS = 3
_PATIENCE_S = 90


@dataclass(frozen=True, kw_only=True)
class Setup:
    nodes: int = 1
    # Of the services that have more than one.
    instances: dict = field(default_factory=lambda: {"rollup": 3, "scheduler": 2, "probe": 2})
    pause_s: float = 1.7
    positional_check: bool = True
    try_mounting: bool = False
    wake_frozen_leader: bool = False


class Stage:
    def __init__(self, folder, setup, seed, say=print):
        self.folder, self.setup, self._seed, self._say = folder, setup, seed, say
        self.struck, self.measured, self.violations = Counter(), {}, []

    async def run(self, planner):
        """`planner` gets this stage, and gives the faults."""
        try:
            async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
                await self._start(stack)
                watching = [group.create_task(self.witness.keep_looking())]
                watching.append(group.create_task(self.witness.keep_subscribing(self._gateway)))
                async with running(self.load.keep_changing()), running(self.load.keep_producing()):
                    await self._strike(planner(self))
                await self._settle()
                await self._check()
                for task in watching:
                    task.cancel()
        except* BrokenPromiseError as broken:
            while isinstance(broken, ExceptionGroup):
                broken = broken.exceptions[0]
            self.violations.append(str(broken))
        return self

    async def command(self, *arguments):
        return await asyncio.to_thread(disthealth, *arguments, "--nats", self._nats)

    async def until(self, what, look, patience_s=_PATIENCE_S):
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline:
            with suppress(*BUS_ERRORS):
                if await found if inspect.isawaitable(found := look()) else found:
                    return
            await asyncio.sleep(0.25)
        raise BrokenPromiseError(f"Waited {patience_s} s in vain until {what}.")

    async def _start(self, stack):
        setup, port, source = self.setup, free_port(), self.folder / "catalog.ttl"
        self.disk = stack.enter_context(Disk(self.folder / "disk", try_mounting=setup.try_mounting))
        self.brokers = brokers(setup.nodes, self.folder, self.disk.path)
        for broker in self.brokers.values():
            stack.enter_context(broker)
        self._nats, self._gateway = ",".join(one.url for one in self.brokers.values()), f"http://127.0.0.1:{port}"
        self.bus = await stack.enter_async_context(connected(Address(url=self._nats), patience_s=10))
        await streams.declare(self.bus, setup.nodes)
        self._sites = [stack.enter_context(Site()) for _ in range(_HOSTS)]
        self.witness = Witness(self.bus)
        self.load = Load(self._sites, source, self.witness, Random(self._seed))
        settings = {"nats": self._nats, "replicas": setup.nodes, "port": port, "token": "chaos", "allow_private": True}
        settings |= {"interval": 2, "grace": GRACE_S, "per_host": PER_HOST, "deep_cooldown": 20, "imports": 1}
        self.services = {}
        for kind in SERVICES:
            program = {"program": UNFENCED} if kind == "rollup" and not setup.positional_check else {}
            for name in (f"{kind}-{number + 1}" for number in range(setup.instances.get(kind, 1))):
                service = Service(kind, name, self.folder, self.disk.path, settings, **program)
                self.services[name] = stack.enter_context(service)

        async def is_added():
            return (await self.command("add", source)).returncode == 0

        # On a cluster, a stream that was just made may have no leader yet.
        await self.until("the source is added", is_added)

    async def _strike(self, plan):
        await self.until("the first change", lambda: self.witness.changes)
        held, started = defaultdict(asyncio.Lock), time.monotonic()

        async def strike(fault):
            async with held[fault.target]:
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

        def all_usable():
            last = {step.subject: step.current for step in map(model.step_of, witness.changes.values())}
            return sum(current is not None and current[0] == "usable" for current in last.values()) == len(self.load)

        def all_published():
            stored = [model.step_of(payload) for payload in witness.changes.values()]
            return len(model.expected_steps(witness.events.values(), stored)) <= len(stored) <= len(witness.streamed)

        async def is_at_rest():
            events, changes = await self._log()
            return (len(events), len(changes)) == (len(witness.events), len(witness.changes)) and all_published()

        await self._expect("every import outcome is in the log", lambda: not witness.outcomes_missing(witness.events))
        await self._expect("every distribution is usable again", all_usable)
        self._note_deaths(self.services)
        for service in self.services.values():
            if service.kind not in ("rollup", "gateway"):
                service.stop()
        await self._expect("every change is published", is_at_rest)

    async def _expect(self, what, look):
        try:
            await self.until(what, look, 5 if self.violations else _PATIENCE_S)
        except BrokenPromiseError as broken:
            self.violations.append(str(broken))

    async def _check(self):
        events, changes = await persistently("read the log", self._log)
        self.violations += self.witness.losses(events, changes)
        self.violations += model.differences(events.values(), changes.values())
        self.violations += self._audit_faults(await self.command("audit", "--format", "json"), changes)
        busiest = max(site.most_at_once for site in self._sites)
        if busiest > PER_HOST:
            self.violations.append(f"A host had {busiest} requests at once, and its limit is {PER_HOST}.")
        for service in self.services.values():
            if "bug in disthealth" in service.log.read_text():
                self.violations.append(f"{service.name} met a bug: see {service.log}")
        self.measured |= {
            "events": len(events),
            "changes": len(changes),
            "acknowledged to the run": len(self.witness.acknowledged) + len(self.witness.outcomes),
            "requests": sum(len(site.asked) for site in self._sites),
            "most at once on a host": busiest,
            "repaired gaps": len(self.witness.kept_by_cuts),
        }

    def _audit_faults(self, audit, changes):
        if audit.returncode:
            yield f"audit exits {audit.returncode}: {audit.stdout}{audit.stderr}"
            return
        gaps, cuts = json.loads(audit.stdout)["gaps"], self.witness.kept_by_cuts
        if len(gaps) != len(cuts):
            yield f"audit names {len(gaps)} gaps, after {len(cuts)} cuts."
        for gap, kept in zip(gaps, cuts, strict=False):
            if model.step_of(changes[gap["firstChange"]]).caused_by <= kept:
                yield f"The gap {gap} excuses a change whose cause was not lost."

    async def _log(self):
        return await payloads(self.bus, names.EVENTS), await payloads(self.bus, names.CHANGES)

    def _note_deaths(self, targets):
        for service in (self.services[name] for name in targets if name in self.services):
            if (status := service.process.poll()) is not None:
                self.violations.append(f"{service.name} ended by itself with status {status}: see {service.log}")
                service.start()


def seeded(count, seed):
    return lambda stage: faults.plan(stage, count, Random(seed))
