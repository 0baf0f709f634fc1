"""What a starter is given, and how it is found. A process loads only the services that it runs."""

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


async def serve(service: str, bus: Bus, options: Options) -> None:
    await _starter(service).serve(Wiring(bus, options, DataFolder(options.monitor.data_dir)))


def _starter(service: str) -> ModuleType:
    return import_module(f"disthealth_cli.up.starters.{service.replace('-', '_')}")
