"""What the system knows about itself, as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from disthealth.documents import Outcome
from disthealth_core.messages.health import Concern, SystemHealth, Topic
from disthealth_core.messages.incidents import Incident, IncidentKind
from disthealth_core.messages.queries import Overview
from disthealth_core.messages.sources import Reading
from disthealth_core.records.webhooks import DeliveryProgress


@dataclass(frozen=True, kw_only=True)
class Measurements(Collector):
    """What could not be measured is left out, since a zero would pass for a fact."""

    connected: bool
    health: SystemHealth
    open_streams: int
    most_streams: int
    overview: Overview | None = None
    events: int | None = None
    queues: Mapping[str, int] | None = None
    undelivered: Mapping[str, int] | None = None
    sources: Sequence[Reading] | None = None
    deliveries: Sequence[DeliveryProgress] | None = None
    open_incidents: Sequence[Incident] | None = None
    all_incidents: int = 0

    def collect(self) -> Iterator[Metric]:
        yield _gauge("bus_connected", "Whether this gateway reaches the broker.", self.connected)
        yield _gauge("open_streams", "Streams of changes open on this gateway.", self.open_streams)
        yield _gauge("max_streams", "How many streams this gateway can hold.", self.most_streams)
        yield from _of_health(self.health)
        yield _gauges("queue_depth", "Messages waiting in a work queue or in hand.", "queue", self.queues or {})
        yield _gauges(
            "undelivered", "Notices and mails that wait after a failed try.", "channel", self.undelivered or {}
        )
        if self.sources is not None:
            failing = sum(one.error is not None for one in self.sources)
            yield _gauge("failing_sources", "Sources that could not be read.", failing)
            doubted = sum(one.shrinkage is not None for one in self.sources)
            yield _gauge("sources_in_doubt", "Sources that shrank so much that nothing is withdrawn yet.", doubted)
        if self.deliveries is not None:
            failing = sum(one.failures > 0 and not one.disabled_at for one in self.deliveries)
            yield _gauge("failing_webhooks", "Webhooks that did not take their next change.", failing)
            disabled = sum(one.disabled_at is not None for one in self.deliveries)
            yield _gauge("disabled_webhooks", "Webhooks whose receiver answered 410.", disabled)
        if self.open_incidents is not None:
            lasting = Counter(one.kind for one in self.open_incidents)
            by_kind = {kind: lasting[kind] for kind in get_args(IncidentKind)}
            yield _gauges("open_incidents", "Incidents that last.", "kind", by_kind)
            yield CounterMetricFamily("disthealth_incidents", "Incidents opened.", self.all_incidents)
        if self.events is not None:
            yield CounterMetricFamily("disthealth_events", "Events in the log.", self.events)
        if self.overview:
            yield from _of_rollup(self.overview, self.events)


def _of_health(health: SystemHealth) -> Iterator[Metric]:
    yield _gauge("healthy", "Whether the work that is due gets done.", health.is_working)
    yield _gauges("fault", "Why work is not being done.", "topic", _by_topic(health.faults))
    yield _gauges("warning", "What will stop the work unless somebody acts.", "topic", _by_topic(health.warnings))
    yield _gauges(
        "service_instances", "Instances at work.", "service", {one.service: one.instances for one in health.services}
    )
    yield _gauges("backlog", "Work that is due and not handed out yet.", "service", health.backlog or {})
    yield _gauges("space_used_bytes", "Space in use.", "of", {one.of: one.used_bytes for one in health.spaces})
    yield _gauges("space_limit_bytes", "Space in all.", "of", {one.of: one.limit_bytes for one in health.spaces})
    if health.last_event_at:
        yield _gauge(
            "last_event_timestamp_seconds", "When the newest event was logged.", health.last_event_at.timestamp()
        )


def _by_topic(concerns: Sequence[Concern]) -> dict[str, int]:
    return {topic: any(one.topic == topic for one in concerns) for topic in get_args(Topic)}


def _of_rollup(overview: Overview, events: int | None) -> Iterator[Metric]:
    summary, times = overview.summary, overview.probe_times
    outcomes = dict.fromkeys(get_args(Outcome), 0) | summary.outcomes
    yield _gauges("distributions", "Distributions by state.", "state", summary.states)
    yield _gauges("distributions_by_label", "Distributions by label.", "label", summary.labels)
    yield _gauges("distributions_by_outcome", "Distributions by their latest probe's outcome.", "outcome", outcomes)
    yield _gauge("failing_distributions", "Distributions whose probes fail within grace.", summary.failing)
    yield CounterMetricFamily("disthealth_changes", "Changes published.", overview.sequence)
    yield CounterMetricFamily("disthealth_updates", "Updates of the data published.", overview.updates)
    buckets = [*zip(map(str, times.bounds_s), times.counts, strict=True), ("+Inf", times.total)]
    yield HistogramMetricFamily("disthealth_probe_duration_seconds", "How long probes took.", buckets, times.sum_s)
    if events is not None:
        yield _gauge(
            "rollup_lag_events", "Events that the rollup has not read yet.", max(events - overview.position, 0)
        )


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"disthealth_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"disthealth_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
