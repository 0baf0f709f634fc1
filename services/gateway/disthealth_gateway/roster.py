"""Which services are at work, judged from their pulses."""

from collections.abc import Iterable
from typing import Literal

from disthealth._model.jobs import Pulse, Service
from disthealth._model.text import tidy
from disthealth._rule import Value

SILENT_S = 5.0
# How long after the gateway's own start a service may take to come up and read the log.
START_UP_S = 20.0


class ServiceHealth(Value, frozen=True, kw_only=True):
    service: Service
    state: Literal["working", "starting", "failing"]
    instances: int
    trouble: str | None = None


class Roster:
    def __init__(self, expected: Iterable[Service], now: float) -> None:
        self._expected, self._started_at = tuple(expected), now
        self._heard: dict[tuple[Service, str], tuple[float, Pulse]] = {}
        self._has_worked: set[Service] = set()

    def hear(self, pulse: Pulse, now: float) -> None:
        if (pulse.service, pulse.instance) not in self._heard:
            self._heard = {key: heard for key, heard in self._heard.items() if now - heard[0] < SILENT_S}
        self._heard[pulse.service, pulse.instance] = now, pulse
        if pulse.trouble is None:
            self._has_worked.add(pulse.service)

    def pulses(self, now: float) -> list[Pulse]:
        return [pulse for heard_at, pulse in self._heard.values() if now - heard_at < SILENT_S]

    def report(self, now: float) -> list[ServiceHealth]:
        return [self._health_of(service, now) for service in self._expected]

    def _health_of(self, service: Service, now: float) -> ServiceHealth:
        troubles = [pulse.trouble for pulse in self.pulses(now) if pulse.service == service]
        if working := troubles.count(None):
            return ServiceHealth(service=service, state="working", instances=working)
        is_starting = service not in self._has_worked and now - self._started_at < START_UP_S
        trouble = tidy(next(filter(None, troubles), f"The {service} service is silent."))
        return ServiceHealth(
            service=service, state="starting" if is_starting else "failing", instances=0, trouble=trouble
        )
