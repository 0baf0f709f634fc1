"""From heartbeats and the broker's answers to the system's health. Every `now` is on a monotonic clock."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from disthealth_core.messages.health import Concern, ServiceHealth, Space
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.text import in_bytes, tidy

SILENT_S = 5.0
# How long after our own start a service may take to come up and read the log.
START_UP_S = 20.0
# How long a service may stay at one position of a log that has moved on.
STALLED_S = 30.0
# Handing the scheduler's lease over takes about 5 s.
_LEADERLESS_S = 15.0
_WARN_AT_SHARE = 0.8
# A large disk that is mostly full of other things is no worry while this much is left.
_AMPLE_BYTES = 10**10
_NO_ROOM_BYTES = 2**16
_NEW_COPY_S = 60.0

Copies = Literal["current", "catching-up", "node-down"]


@dataclass
class _Instance:
    heartbeat: Heartbeat
    heard_at: float
    # When it last moved on in the log, or was at its end.
    progressed_at: float


class Roster:
    """Which services are at work. One instance that is heard, has no trouble and keeps up with the log is enough."""

    def __init__(self, expected: Iterable[str], now: float) -> None:
        self._expected, self._started_at = tuple(expected), now
        self._instances: dict[tuple[str, str], _Instance] = {}
        self._has_worked: set[str] = set()
        self._led_at = now
        self.log_end = 0

    def hear(self, heartbeat: Heartbeat, now: float) -> None:
        key = heartbeat.service, heartbeat.instance
        before = self._instances.get(key)
        if before is None:
            self._instances = {name: one for name, one in self._instances.items() if now - one.heard_at < SILENT_S}
        is_behind = heartbeat.position is not None and heartbeat.position < self.log_end
        stands_still = before is not None and is_behind and before.heartbeat.position == heartbeat.position
        self._instances[key] = _Instance(heartbeat, now, before.progressed_at if before and stands_still else now)
        if heartbeat.trouble is None:
            self._has_worked.add(heartbeat.service)
        if heartbeat.backlog is not None or (heartbeat.service == "scheduler" and heartbeat.trouble):
            self._led_at = now

    def heartbeats(self, now: float) -> list[Heartbeat]:
        return [one.heartbeat for one in self._heard(now)]

    def report(self, now: float) -> tuple[ServiceHealth, ...]:
        return tuple(self._health_of(service, now) for service in self._expected)

    def sign_of_hanging(self, now: float) -> str | None:
        """For a roster of one instance. One that names its own trouble is alive, and a restart would not help it."""
        if not (heard := self._heard(now)):
            return "Its heartbeats have stopped."
        return None if heard[0].heartbeat.trouble else _trouble_of(heard[0], now)

    def _heard(self, now: float) -> list[_Instance]:
        return [one for one in self._instances.values() if now - one.heard_at < SILENT_S]

    def _health_of(self, service: str, now: float) -> ServiceHealth:
        instances = [one for one in self._heard(now) if one.heartbeat.service == service]
        troubles = [_trouble_of(one, now) for one in instances]
        # A scheduler that stands by does not make up for the active one, which is the one that reports a backlog.
        active = [_trouble_of(one, now) for one in instances if one.heartbeat.backlog is not None]
        if any(active):
            troubles = active
        elif service == "scheduler" and None in troubles and now - self._led_at > _LEADERLESS_S:
            troubles = ["No scheduler is handing out work."]
        if working := troubles.count(None):
            return ServiceHealth(service=service, state="working", instances=working)
        is_starting = service not in self._has_worked and now - self._started_at < START_UP_S and not active
        trouble = tidy(next(filter(None, troubles), f"The {service} service is silent."))
        return ServiceHealth(
            service=service, state="starting" if is_starting else "failing", instances=0, trouble=trouble
        )


def _trouble_of(instance: _Instance, now: float) -> str | None:
    heartbeat = instance.heartbeat
    if heartbeat.trouble is None and now - instance.progressed_at > STALLED_S:
        return f"The {heartbeat.service} service does not get past event {heartbeat.position}."
    return heartbeat.trouble


def service_faults(services: Sequence[ServiceHealth], heartbeats: Sequence[Heartbeat]) -> Iterator[Concern]:
    """A store that refuses writes troubles every service, and is named once."""
    refusals = dict.fromkeys(tidy(one.trouble) for one in heartbeats if one.trouble and one.cannot_store)
    if refusals:
        yield Concern(topic="store", message=next(iter(refusals)))
    for one in services:
        if one.state == "failing" and one.trouble not in refusals:
            yield Concern(topic="service", message=f"{one.service}: {one.trouble}")


def space_fault(space: Space) -> Concern | None:
    # A store at its limit shows as refused writes, and the limit that we were told may be wrong.
    if space.of == "disk" and space.limit_bytes - space.used_bytes < _NO_ROOM_BYTES:
        return Concern(topic="disk", message="The disk of the data folder is full.")
    return None


def space_warning(space: Space) -> Concern | None:
    left = max(space.limit_bytes - space.used_bytes, 0)
    if space.used_bytes < _WARN_AT_SHARE * space.limit_bytes or left >= _AMPLE_BYTES:
        return None
    what = "disk of the data folder" if space.of == "disk" else "broker's store"
    share = min(space.used_bytes / space.limit_bytes, 1)
    return Concern(topic=space.of, message=f"The {what} is {share:.0%} full, with {in_bytes(left)} of space left.")


def copies_of(cluster: dict[str, Any], wanted: int, waited_s: float) -> Copies:
    """`cluster` is that part of the broker's description of a stream or a consumer. We have watched for `waited_s`."""

    def is_down(follower: dict[str, Any]) -> object:
        # Zero means that the leader has never heard from it: the copy is brand new, or its node was down already.
        silent_s = follower.get("active", 0) / 1e9
        return follower.get("offline") or (silent_s > SILENT_S if silent_s else waited_s > _NEW_COPY_S)

    followers = cluster.get("replicas") or []
    behind = [one for one in followers if not one.get("current")]
    if not cluster.get("leader") or len(followers) < wanted - 1:
        return "catching-up"
    if not all(map(is_down, behind)):
        return "catching-up"
    return "node-down" if behind else "current"
