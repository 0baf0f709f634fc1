"""What a starter is given, and how it is found. A process loads only the services that it runs."""

import socket
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from disthealth_cli.options.services import Options
from disthealth_cli.up.data_folder import DataFolder
from disthealth_cli.up.services import needed
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.health import HealthWatch

if TYPE_CHECKING:
    from disthealth_core.http.web import WebSettings

__all__ = ["Options", "Wiring", "check", "serve"]


@dataclass(frozen=True)
class Wiring:
    bus: Bus
    options: Options
    folder: DataFolder
    # The gateway's socket, in a process that runs the gateway.
    listener: socket.socket | None

    def web_settings(self) -> "WebSettings":
        """The processes that share a data folder also share each host's limit and pause."""
        options = self.options
        return replace(
            options.web.settings(),
            per_host=options.load.per_host,
            longest_pause_s=options.monitor.interval,
            hosts_file=self.folder.path / "hosts",
        )

    def health_watch(self) -> HealthWatch:
        expected = needed(deep=self.options.monitor.deep)
        return HealthWatch(self.bus, expected, self.folder.path, self.options.broker.max_store)


def check(service: str, options: Options) -> None:
    """Raises DisthealthError for a setting that cannot work, which no restart would mend."""
    if own_check := getattr(_starter(service), "check", None):
        own_check(options)
    elif service == "gateway":
        _gateway_socket(options).close()


async def serve(service: str, bus: Bus, options: Options) -> None:
    is_unmoved = service == "gateway" and not hasattr(_starter(service), "check")
    listener = _gateway_socket(options) if is_unmoved else None
    await _starter(service).serve(Wiring(bus, options, DataFolder(options.monitor.data_dir), listener))


def _gateway_socket(options: Options) -> socket.socket:
    from disthealth_gateway.service import listen

    return listen(options.gateway.host, options.gateway.port)


def _starter(service: str) -> ModuleType:
    return import_module(f"disthealth_cli.up.starters.{service.replace('-', '_')}")
