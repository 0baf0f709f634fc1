"""The health route and the metrics."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from disthealth_cli.up.services import needed
from disthealth_core.bus import names
from disthealth_core.bus.heartbeat import send_heartbeat
from disthealth_core.bus.log import last_position, store
from disthealth_core.messages.jobs import Heartbeat
from disthealth_gateway.roster import Roster
from tests.integration.gateway.harness import flap, metric, refusal, serving
from tests.support.waiting import soon


@pytest.mark.parametrize(
    ("heartbeats", "now", "state"),
    [
        ([], 19, "starting"),
        ([], 21, "failing"),
        ([(18, "a", "Still reading.")], 19, "starting"),
        ([(20, "a", "Still reading.")], 21, "failing"),
        ([(1, "a", None)], 5, "working"),
        ([(1, "a", None)], 7, "failing"),
        ([(1, "a", None), (2, "a", "Stopped.")], 3, "failing"),
        ([(1, "a", None), (2, "b", "Stopped.")], 3, "working"),
    ],
)
def test_a_service_needs_one_untroubled_instance_once_it_has_had_time_to_start(heartbeats, now, state):
    roster = Roster(["rollup"], 0)
    for at, instance, trouble in heartbeats:
        roster.hear(Heartbeat(service="rollup", instance=instance, trouble=trouble), at)
    assert [one.state for one in roster.report(now)] == [state]


@pytest.mark.parametrize("expects_importer", [True, False])
async def test_health_fails_while_a_needed_service_does_not_consume(bus, expects_importer):
    async def health_after(trouble):
        for service in ("importer", "probe"):
            await send_heartbeat(bus, Heartbeat(service=service, instance="one", trouble=trouble))
        # The broker keeps a connection's order, so its answer comes after it has passed the heartbeats on.
        await last_position(bus, names.EVENTS)
        return (await client.get("/healthz")).json().get("detail")

    async with serving(
        bus, expected_services=[name for name in needed(deep=expects_importer) if name != "gateway"]
    ) as client:
        assert await health_after(None) is None
        detail = "probe: Cannot consume." + " importer: Cannot consume." * expects_importer
        await soon(lambda: health_after("Cannot consume."), detail)
        assert refusal(await client.get("/healthz")) == 503
        await soon(lambda: health_after(None), None)
        assert (await client.get("/healthz")).status_code == 200


async def test_metrics_count_states_outcomes_probes_queues_and_lag(bus, client):
    await client.get("/api/summary")
    await flap(bus, 2)
    await store(bus, names.IMPORT_OUTCOME, b"{}")
    await send_heartbeat(bus, Heartbeat(service="scheduler", instance="one", backlog={"probe": 7}))
    await soon(lambda: metric(client, 'queue_depth{queue="importer-listener"}'), 1)
    families = text_string_to_metric_families((await client.get("/metrics")).text)
    found = {
        (one.name.removeprefix("disthealth_"), *one.labels.values()): one.value for f in families for one in f.samples
    }
    wanted = {
        ("distributions", "unusable"): 1,
        ("distributions", "usable"): 0,
        ("distributions_by_outcome", "ok"): 1,
        ("probe_duration_seconds_count",): 2,
        ("backlog", "probe"): 7,
        ("events_total",): 3,
        ("changes_total",): 2,
        ("rollup_lag_events",): 0,
        ("failing_sources",): 0,
    }
    assert {name: found.get(name) for name in wanted} == wanted
