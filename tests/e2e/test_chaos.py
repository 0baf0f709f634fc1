"""The short form of `make chaos`."""

from random import Random

import pytest

from tests.chaos import broker_faults, faults
from tests.chaos.plan import BROKER, BUS, Fault
from tests.chaos.stage import Setup, Stage

# No probe is killed here: its hosts would be left alone for 9 s.
SHORT = [
    (faults.kill, "rollup-1"),
    (faults.kill, "importer-listener-1"),
    (faults.duplicate, BUS),
    (broker_faults.kill_broker, BROKER),
    (faults.freeze, "rollup-2"),
    (faults.malformed, BUS),
    (faults.kill, "scheduler-1"),
    (faults.late, BUS),
    (faults.spoil_cache, "rollup-1"),
    (broker_faults.lose_event_tail, BROKER),
    (faults.kill, "gateway-1"),
]
INSTANCES = {"rollup": 2, "scheduler": 2}


def plan(kinds):
    random = Random(1)
    return lambda _: [Fault(strike, target, random.getrandbits(32)) for strike, target in kinds]


@pytest.mark.slow
async def test_every_promise_holds_through_a_few_faults(tmp_path):
    stage = await Stage(tmp_path, Setup(instances=INSTANCES, pause_s=0.5), seed=1).run(plan(SHORT))
    assert (stage.violations, stage.struck.total(), stage.measured["repaired gaps"]) == ([], len(SHORT), 1)


@pytest.mark.slow
async def test_the_run_fails_without_the_positional_check(tmp_path):
    setup = Setup(instances=INSTANCES, pause_s=0.5, positional_check=False)
    stage = await Stage(tmp_path, setup, seed=1).run(plan([(faults.late, BUS)] * 60))
    assert "is stored at position" in stage.violations[0]
