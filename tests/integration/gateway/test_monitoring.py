"""The health route and the metrics."""

from prometheus_client.parser import text_string_to_metric_families

from disthealth_core.bus import names
from disthealth_core.bus.heartbeat import send_heartbeat
from disthealth_core.bus.log import store
from disthealth_core.messages.jobs import Heartbeat
from tests.integration.gateway.harness import flap, metric, refusal, serving
from tests.support.waiting import soon


async def test_health_names_the_cause_and_the_age_of_the_answers_while_work_is_not_done(bus, rollup):
    async def health_after(trouble):
        await send_heartbeat(bus, Heartbeat(service="probe", instance="one", trouble=trouble))
        return await client.get("/healthz")

    async def status_after(trouble):
        return (await health_after(trouble)).status_code, await metric(client, "healthy")

    await flap(bus, 1)
    async with serving(bus, expected_services=["probe"]) as client:
        await soon(lambda: status_after(None), (200, 1))
        await soon(lambda: metric(client, 'service_instances{service="probe"}'), 1)
        healthy = (await health_after(None)).json()
        assert healthy["currentAt"] == healthy["now"]
        await soon(lambda: status_after("Cannot consume."), (503, 0))
        failing = await health_after("Cannot consume.")
        assert (refusal(failing), "Cannot consume." in failing.json()["detail"]) == (503, True)
        assert failing.json()["currentAt"] < healthy["now"] < failing.json()["failingSince"]
        assert await metric(client, 'fault{topic="service"}') == 1
        await soon(lambda: status_after(None), (200, 1))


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
