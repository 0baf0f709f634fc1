"""About the monitor itself: its health, its metrics, and what a caller may do here."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, TypeVar

from litestar import get
from msgspec import Meta, to_builtins
from prometheus_client import generate_latest

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.log import call, last_position
from disthealth_core.bus.streams import QUEUES
from disthealth_core.messages.health import ServiceHealth
from disthealth_core.messages.queries import Overview, SignCheckpoint, SignedCheckpoint, Summarise
from disthealth_core.records.mail import undelivered
from disthealth_core.records.signing import signer_of
from disthealth_core.records.sources import readings
from disthealth_core.records.webhooks import hooks_with_progress
from disthealth_gateway.inputs import GatewayRequest, TokenState
from disthealth_gateway.metrics import Measurements
from disthealth_gateway.problems import unavailable
from disthealth_gateway.routes.check import Allowance, allowance_of

PROMETHEUS_TEXT = "text/plain; version=0.0.4"
_MEASURE_S, _KEY_S = 3.0, 1.0
_VERSION = version("disthealth")

T = TypeVar("T")


class HealthAnswer(Value, frozen=True, kw_only=True, omit_defaults=False):
    services: tuple[ServiceHealth, ...]
    warnings: Annotated[list[str], Meta(description="What will stop the work unless somebody acts.")]
    now: Annotated[Time, Meta(description="The gateway's clock, to compare the other times with.")]
    current_at: Annotated[
        Time | None, Meta(description="Now, while work is being done. Otherwise, when the last event was logged.")
    ]
    failing_since: Time | None


class About(Value, frozen=True, kw_only=True, omit_defaults=False):
    version: str
    public_check: Annotated[bool, Meta(description="Whether the validator can be used without the token.")]
    token: Annotated[TokenState, Meta(description="Of the Authorization header of this request.")]
    check: Annotated[Allowance, Meta(description="The validator's limits for this caller, where it may be used.")]
    checkpoint_key: Annotated[
        str | None, Meta(description="Verifies checkpoints. It is null while the broker does not answer.")
    ]


@get("/healthz", needs_bus=False, refusals={503: "Work is not being done. It also has the members of a 200."})
async def get_health(request: GatewayRequest) -> HealthAnswer:
    """200 while the work that is due gets done. Otherwise 503, with the cause in `detail`."""
    health, now = request.gateway.watch.health(), datetime.now(UTC)
    answer = HealthAnswer(
        services=health.services,
        warnings=[warning.message for warning in health.warnings],
        now=now,
        current_at=now if health.is_working else health.last_event_at,
        failing_since=health.failing_since,
    )
    if not health.is_working:
        raise unavailable(health.cause, to_builtins(answer))
    return answer


@get("/api/about", needs_bus=False, security=[{}, {"token": []}])
async def get_about(request: GatewayRequest) -> About:
    """The release, whether the token that was sent is right, and what the validator allows."""
    gateway, key = request.gateway, None
    with suppress(*BUS_ERRORS):
        async with asyncio.timeout(_KEY_S):
            key = str((await signer_of(gateway.bus)).verifier) if gateway.bus.nats.is_connected else None
    return About(
        version=_VERSION,
        public_check=gateway.settings.public_check,
        token=request.token,
        check=allowance_of(request),
        checkpoint_key=key,
    )


@get("/api/checkpoint", media_type="text/plain")
async def get_checkpoint(request: GatewayRequest) -> str:
    """The log's length and Merkle root, as a signed C2SP checkpoint. Keep it, to audit a later export against."""
    return (await request.gateway.ask(SignCheckpoint(), SignedCheckpoint)).note


@get("/metrics", media_type=PROMETHEUS_TEXT, needs_bus=False)
async def get_metrics(request: GatewayRequest) -> str:
    """Prometheus metrics. It answers while the broker is down too, with what it still knows."""
    gateway, bus = request.gateway, request.gateway.bus

    async def measured(measure: Callable[[], Awaitable[T]]) -> T | None:
        try:
            async with asyncio.timeout(_MEASURE_S), gateway.log_readers:
                return await measure() if bus.nats.is_connected else None
        except BUS_ERRORS:
            return None

    (events, overview, queues, sources), (hooks, incidents, waiting) = await asyncio.gather(
        asyncio.gather(
            measured(lambda: last_position(bus, names.EVENTS)),
            measured(lambda: gateway.ask(Summarise(), Overview)),
            measured(lambda: _queue_depths(bus)),
            measured(lambda: readings(bus)),
        ),
        asyncio.gather(
            measured(lambda: hooks_with_progress(bus)),
            measured(lambda: gateway.incidents.newest(bus, is_open=True)),
            measured(lambda: undelivered(bus)),
        ),
    )
    measurements = Measurements(
        connected=bus.nats.is_connected,
        health=gateway.watch.health(),
        open_streams=gateway.streams.count,
        most_streams=gateway.capacity.streams,
        overview=overview,
        events=events,
        queues=queues,
        sources=sources,
        undelivered=waiting,
        deliveries=None if hooks is None else [progress for _, _, progress in hooks],
        open_incidents=None if incidents is None else incidents.items,
        all_incidents=gateway.incidents.total,
    )
    return generate_latest(measurements).decode()


async def _queue_depths(bus: Bus) -> dict[str, int]:
    depths = {}
    for stream, queue in QUEUES:
        about = await call(bus, f"CONSUMER.INFO.{stream}.{queue.durable_name}")
        depths[about["name"]] = about["num_pending"] + about["num_ack_pending"]
    return depths


ROUTES = (get_health, get_about, get_checkpoint, get_metrics)
