"""The short form of `make chaos`."""

from random import Random

from tests.chaos import faults
from tests.chaos.faults import BROKER, BUS, Fault
from tests.chaos.stage import Setup, Stage

# No probe is killed here: its hosts would be left alone for 9 s.
SHORT = [
    (faults.kill, "rollup-1"),
    (faults.kill, "importer-listener-1"),
    (faults.duplicate, BUS),
    (faults.kill_broker, BROKER),
    (faults.freeze, "rollup-2"),
    (faults.malformed, BUS),
    (faults.kill, "scheduler-1"),
    (faults.late, BUS),
    (faults.delete_snapshot, "rollup-1"),
    (faults.truncate_and_repair, BROKER),
    (faults.kill, "gateway-1"),
]
INSTANCES = {"rollup": 2, "scheduler": 2}


def plan(kinds):
    random = Random(1)
    return lambda _: [Fault(strike, target, random.getrandbits(32)) for strike, target in kinds]


async def test_every_promise_holds_through_a_few_faults(tmp_path):
    stage = await Stage(tmp_path, Setup(instances=INSTANCES, pause_s=0.5), seed=1).run(plan(SHORT))
    assert (stage.violations, stage.struck.total(), stage.measured["repaired gaps"]) == ([], len(SHORT), 1)


async def test_the_run_fails_without_the_positional_check(tmp_path):
    setup = Setup(instances=INSTANCES, pause_s=0.5, positional_check=False)
    stage = await Stage(tmp_path, setup, seed=1).run(plan([(faults.late, BUS)] * 60))
    assert "is stored at position" in stage.violations[0]
