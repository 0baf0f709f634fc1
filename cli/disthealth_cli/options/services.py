"""Every group of options that the services read. `up` and `run` take them all."""

from dataclasses import dataclass

from disthealth_cli.options.bus import BrokerOptions, BusOptions
from disthealth_cli.options.content import DeepOptions
from disthealth_cli.options.gateway import GatewayOptions
from disthealth_cli.options.monitor import MonitorOptions
from disthealth_cli.options.notices import NoticeOptions
from disthealth_cli.options.sources import SourceOptions
from disthealth_cli.options.web import LoadOptions, WebOptions


@dataclass(frozen=True)
class Options:
    monitor: MonitorOptions
    gateway: GatewayOptions
    bus: BusOptions
    broker: BrokerOptions
    web: WebOptions
    load: LoadOptions
    reading: SourceOptions
    importing: DeepOptions
    notices: NoticeOptions
