"""The system's health, kept up to date from the heartbeats and the broker.

Healthy means that work is being done: the broker stores what it is given, and each service is heard, names no
trouble and keeps up with the log. The health route, the metrics, `status`, the notices and `up` all take it from here.
"""

import asyncio
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
from nats.aio.msg import Msg

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus, explain
from disthealth_core.bus.heartbeat import HEARTBEAT_S, heartbeat_in, listening
from disthealth_core.bus.log import call
from disthealth_core.bus.streams import QUEUES, own_streams
from disthealth_core.health import diagnosis
from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_core.messages.health import Concern, Space, SystemHealth

# An election or a restart of the broker takes a few seconds, and is no fault yet.
_BROKER_PATIENCE_S = 5.0


class HealthWatch:
    """Keep `run` going, and call `health` at any time.

    `folder` is on the disk to watch. `max_store` is the broker's `max_file_store`, which it does not tell its clients.
    """

    def __init__(
        self, bus: Bus, expected: Iterable[str], folder: Path | None = None, max_store: int | None = None
    ) -> None:
        self._bus, self._folder, self._max_store = bus, folder, max_store
        self._answered_at = time.monotonic()
        self._roster = diagnosis.Roster(expected, self._answered_at)
        self._broker_error = "it does not answer"
        self._last_event_at: datetime | None = None
        self._spaces: dict[str, Space] = {}
        self._copies: diagnosis.Copies = "current"
        # The highest number of copies that were all seen current. Falling behind after that is only a warning.
        self._copies_wanted = self._copies_reached = 1
        self._copies_wanted_at = self._answered_at
        self._failing_since: float | None = None

    async def run(self) -> None:
        """Watch, and answer `ask_health`."""

        async def answer(request: Msg) -> None:
            with suppress(*BUS_ERRORS):
                await request.respond(encode(self.health()))

        questions = await self._bus.nats.subscribe(names.HEALTH, queue="health", cb=answer)
        try:
            await self.watch()
        finally:
            with suppress(*BUS_ERRORS):
                await questions.unsubscribe()

    async def watch(self) -> None:
        def hear(message: Msg) -> None:
            self._roster.hear(heartbeat_in(message), time.monotonic())

        async with listening(self._bus, names.HEARTBEAT, hear):
            while True:
                await self._look()
                await asyncio.sleep(HEARTBEAT_S)

    def health(self) -> SystemHealth:
        now = time.monotonic()
        services, heartbeats = self._roster.report(now), self._roster.heartbeats(now)
        spaces = tuple(self._spaces.values())
        faults = [*filter(None, map(diagnosis.space_fault, spaces))]
        warnings = [*filter(None, map(diagnosis.space_warning, spaces))]
        if broker_fault := self._broker_fault(now):
            faults.append(broker_fault)
        if self._bus.nats.is_connected:
            faults += diagnosis.service_faults(services, heartbeats)
        if self._copies == "catching-up" and self._copies_reached < self._copies_wanted:
            faults.append(Concern(topic="replicas", message="The log's new copies are not current yet. Stop no node."))
        elif self._copies != "current":
            warnings.append(Concern(topic="replicas", message="A node of the broker is down or behind. Stop no other."))
        self._failing_since = (self._failing_since or now) if faults else None
        since = self._failing_since
        return SystemHealth(
            faults=tuple(faults),
            warnings=tuple(warnings),
            services=services,
            failing_since=None if since is None else datetime.now(UTC) - timedelta(seconds=now - since),
            last_event_at=self._last_event_at,
            spaces=spaces,
            backlog=next((one.backlog for one in heartbeats if one.backlog is not None), None),
        )

    def _broker_fault(self, now: float) -> Concern | None:
        if not self._bus.nats.is_connected:
            return Concern(topic="broker", message="The broker cannot be reached.")
        if now - self._answered_at > _BROKER_PATIENCE_S:
            return Concern(topic="broker", message=f"The broker cannot serve the log: {self._broker_error}.")
        return None

    async def _look(self) -> None:
        if self._folder:
            with suppress(OSError):
                disk = shutil.disk_usage(self._folder)
                # Not its total, which counts blocks that only root may use.
                self._note_space(Space(of="disk", used_bytes=disk.used, limit_bytes=disk.used + disk.free))
        try:
            await self._ask_broker()
        except BUS_ERRORS as error:
            self._broker_error = explain(error).rstrip(".")
        # So that `failing_since` is right even when nobody asks.
        self.health()

    async def _ask_broker(self) -> None:
        log = await call(self._bus, f"STREAM.INFO.{names.EVENTS}")
        self._answered_at = time.monotonic()
        self._roster.log_end = log["state"]["last_seq"]
        if self._roster.log_end:
            self._last_event_at = datetime.fromisoformat(log["state"]["last_ts"])
        if (wanted := log["config"]["num_replicas"]) != self._copies_wanted:
            self._copies_wanted, self._copies_wanted_at = wanted, time.monotonic()
            self._copies = "catching-up" if wanted > 1 else "current"
        account = await call(self._bus, "INFO")
        # The broker counts each copy against an account's limit, while `max_file_store` holds for one node.
        limits = (account["limits"]["max_storage"] // self._copies_wanted, self._max_store or 0)
        limit = min((one for one in limits if one > 0), default=0)
        self._note_space(Space(of="store", used_bytes=account["storage"] // self._copies_wanted, limit_bytes=limit))
        if self._copies_wanted > 1:
            self._copies = await self._look_at_copies()
            if self._copies == "current":
                self._copies_reached = self._copies_wanted

    async def _look_at_copies(self) -> diagnosis.Copies:
        operations = [f"STREAM.INFO.{stream}" for stream in await own_streams(self._bus)]
        operations += [f"CONSUMER.INFO.{stream}.{queue.durable_name}" for stream, queue in QUEUES]

        async def cluster_of(operation: str) -> dict[str, Any]:
            with suppress(*BUS_ERRORS):
                return dict((await call(self._bus, operation)).get("cluster", {}))
            return {}

        clusters = await asyncio.gather(*map(cluster_of, operations))
        waited_s = time.monotonic() - self._copies_wanted_at
        found = {diagnosis.copies_of(cluster, self._copies_wanted, waited_s) for cluster in clusters}
        return "catching-up" if "catching-up" in found else "node-down" if "node-down" in found else "current"

    def _note_space(self, space: Space) -> None:
        if space.limit_bytes:
            self._spaces[space.of] = space


async def ask_health(bus: Bus) -> SystemHealth | None:
    """For a command, which cannot wait for heartbeats: what a running watch says, or None when none answers."""
    try:
        return msgspec.json.decode((await bus.nats.request(names.HEALTH, timeout=1)).data, type=SystemHealth)
    except (*BUS_ERRORS, *DECODING_ERRORS):
        return None
