"""The health route and the metrics."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from litestar import Response, get
from prometheus_client import generate_latest

from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.log import call, last_position
from disthealth_core.bus.sources import readings
from disthealth_core.bus.streams import QUEUES
from disthealth_core.bus.webhooks import hooks_with_progress
from disthealth_gateway.inputs import GatewayRequest
from disthealth_gateway.metrics import Measurements
from disthealth_gateway.problems import unavailable
from disthealth_gateway.roster import ServiceHealth

PROMETHEUS_TEXT = "text/plain; version=0.0.4"
_MEASURE_S = 3.0

T = TypeVar("T")


class Health(Value, frozen=True, kw_only=True):
    services: list[ServiceHealth]


@get("/healthz")
async def get_health(request: GatewayRequest) -> Health:
    """200 while the broker is reached and each service has an instance at work. Else 503, saying which has not."""
    services = request.gateway.roster.report(time.monotonic())
    if failing := [f"{one.service}: {one.trouble}" for one in services if one.state == "failing"]:
        raise unavailable(" ".join(failing))
    return Health(services=services)


@get("/metrics", media_type=PROMETHEUS_TEXT, needs_bus=False)
async def get_metrics(request: GatewayRequest) -> Response[str]:
    """Prometheus metrics. It answers while the broker is down too, with what it still knows."""
    bus = request.gateway.bus

    async def measured(measure: Callable[[], Awaitable[T]]) -> T | None:
        try:
            async with asyncio.timeout(_MEASURE_S), request.gateway.log_readers:
                return await measure() if bus.nats.is_connected else None
        except BUS_ERRORS:
            return None

    events, overview, queues, failing_sources, failing_webhooks = await asyncio.gather(
        measured(lambda: last_position(bus, names.EVENTS)),
        measured(request.gateway.overview),
        measured(lambda: _queue_depths(bus)),
        measured(lambda: _failing_sources(bus)),
        measured(lambda: _failing_webhooks(bus)),
    )
    measurements = Measurements(
        connected=bus.nats.is_connected,
        services=request.gateway.roster.report(time.monotonic()),
        heartbeats=request.gateway.roster.heartbeats(time.monotonic()),
        open_streams=request.gateway.streams.count,
        overview=overview,
        events=events,
        queues=queues,
        failing_sources=failing_sources,
        failing_webhooks=failing_webhooks,
    )
    return Response(generate_latest(measurements).decode(), media_type=PROMETHEUS_TEXT)


async def _queue_depths(bus: Bus) -> dict[str, int]:
    depths = {}
    for stream, queue in QUEUES:
        about = await call(bus, f"CONSUMER.INFO.{stream}.{queue.durable_name}")
        depths[about["name"]] = about["num_pending"] + about["num_ack_pending"]
    return depths


async def _failing_sources(bus: Bus) -> int:
    return sum(reading.error is not None for reading in await readings(bus))


async def _failing_webhooks(bus: Bus) -> int:
    return sum(progress.failures > 0 for _, _, progress in await hooks_with_progress(bus))


ROUTES = (get_health, get_metrics)
