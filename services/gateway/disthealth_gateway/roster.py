"""Which services are at work, judged from their heartbeats."""

from collections.abc import Iterable
from typing import Literal

from disthealth.rule import Value
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.text import tidy

SILENT_S = 5.0
# How long after the gateway's own start a service may take to come up and read the log.
START_UP_S = 20.0


class ServiceHealth(Value, frozen=True, kw_only=True):
    service: str
    state: Literal["working", "starting", "failing"]
    instances: int
    trouble: str | None = None


class Roster:
    def __init__(self, expected: Iterable[str], now: float) -> None:
        self._expected, self._started_at = tuple(expected), now
        self._heard: dict[tuple[str, str], tuple[float, Heartbeat]] = {}
        self._has_worked: set[str] = set()

    def hear(self, heartbeat: Heartbeat, now: float) -> None:
        if (heartbeat.service, heartbeat.instance) not in self._heard:
            self._heard = {key: heard for key, heard in self._heard.items() if now - heard[0] < SILENT_S}
        self._heard[heartbeat.service, heartbeat.instance] = now, heartbeat
        if heartbeat.trouble is None:
            self._has_worked.add(heartbeat.service)

    def heartbeats(self, now: float) -> list[Heartbeat]:
        return [heartbeat for heard_at, heartbeat in self._heard.values() if now - heard_at < SILENT_S]

    def report(self, now: float) -> list[ServiceHealth]:
        return [self._health_of(service, now) for service in self._expected]

    def _health_of(self, service: str, now: float) -> ServiceHealth:
        troubles = [heartbeat.trouble for heartbeat in self.heartbeats(now) if heartbeat.service == service]
        if working := troubles.count(None):
            return ServiceHealth(service=service, state="working", instances=working)
        is_starting = service not in self._has_worked and now - self._started_at < START_UP_S
        trouble = tidy(next(filter(None, troubles), f"The {service} service is silent."))
        return ServiceHealth(
            service=service, state="starting" if is_starting else "failing", instances=0, trouble=trouble
        )
