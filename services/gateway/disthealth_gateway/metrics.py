"""What the system knows about itself, as Prometheus metrics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from disthealth.documents import Outcome
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.messages.queries import Overview
from disthealth_gateway.roster import ServiceHealth


@dataclass(frozen=True, kw_only=True)
class Measurements(Collector):
    """What could not be measured is left out, since a zero would pass for a fact."""

    connected: bool
    services: Sequence[ServiceHealth]
    heartbeats: Sequence[Heartbeat]
    open_streams: int
    overview: Overview | None = None
    events: int | None = None
    queues: Mapping[str, int] | None = None
    failing_sources: int | None = None
    failing_webhooks: int | None = None

    def collect(self) -> Iterator[Metric]:
        yield _gauge("bus_connected", "Whether this gateway reaches the broker.", self.connected)
        yield _gauge("open_streams", "Streams of changes open on this gateway.", self.open_streams)
        instances = {str(one.service): one.instances for one in self.services}
        yield _gauges("service_instances", "Instances at work.", "service", instances)
        backlog = next((heartbeat.backlog for heartbeat in self.heartbeats if heartbeat.backlog is not None), {})
        yield _gauges("backlog", "Work that is due and not handed out yet.", "service", backlog)
        yield _gauges("queue_depth", "Messages waiting in a work queue or in hand.", "queue", self.queues or {})
        if self.failing_sources is not None:
            yield _gauge("failing_sources", "Sources that could not be read.", self.failing_sources)
        if self.failing_webhooks is not None:
            yield _gauge("failing_webhooks", "Webhooks that did not take their next change.", self.failing_webhooks)
        if self.events is not None:
            yield CounterMetricFamily("disthealth_events", "Events in the log.", self.events)
        if self.overview:
            yield from _of_rollup(self.overview, self.events)


def _of_rollup(overview: Overview, events: int | None) -> Iterator[Metric]:
    summary, times = overview.summary, overview.probe_times
    outcomes = dict.fromkeys(get_args(Outcome), 0) | summary.outcomes
    yield _gauges("distributions", "Distributions by state.", "state", summary.states)
    yield _gauges("distributions_by_label", "Distributions by label.", "label", summary.labels)
    yield _gauges("distributions_by_outcome", "Distributions by their latest probe's outcome.", "outcome", outcomes)
    yield CounterMetricFamily("disthealth_changes", "Changes published.", overview.sequence)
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
