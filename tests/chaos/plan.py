"""Which faults strike, in which order. Each holds its target until it has healed, so faults on others overlap."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from tests.chaos import broker_faults, faults, keeping, supervised_faults
from tests.support import clock
from tests.support.broker import NATS_VERSION

BROKER, BUS, CLOCKS, WORLD = "broker", "bus", "clocks", "world"


class Fault(NamedTuple):
    strike: Callable
    target: str
    seed: int


def seeded(count, seed):
    """Rounds in a seeded order. A round strikes each process in each way."""

    def planner(stage):
        random, planned = Random(seed), []
        one_round = _round_of_up(stage) if stage.setup.supervised else [*_services(stage), *_brokers(stage)]
        while len(planned) < count:
            planned += random.sample(one_round, len(one_round))
        return [Fault(strike, target, random.getrandbits(32)) for strike, target in planned[:count]]

    return planner


def _services(stage):
    for name, service in stage.services.items():
        yield from [(faults.kill, name), (faults.freeze, name)]
        if service.kind in ("rollup", "scheduler"):
            yield faults.spoil_cache, name
        if service.kind == "rollup":
            yield faults.kill_in_transaction, name
        if service.links:
            yield faults.cut_off, name
    yield from [(faults.duplicate, BUS), (faults.late, BUS), (faults.malformed, BUS)] * 2
    yield from [(faults.host_outage, WORLD), (faults.kill_announcing_notifier, WORLD), (keeping.back_up, WORLD)]
    if clock.LIBRARY:
        yield from [(faults.move_all_clocks, CLOCKS), (faults.move_one_clock, CLOCKS)] * 2


def _brokers(stage):
    if len(stage.brokers) > 1:
        # On 2.9, a leader that comes back from silence may go on with a log of its own.
        may_return = NATS_VERSION >= (2, 10) or stage.setup.wake_frozen_leader
        strikes = [broker_faults.kill_leader, broker_faults.lose_follower_tail]
        strikes += [broker_faults.freeze_leader, broker_faults.partition] if may_return else [broker_faults.hang_leader]
    else:
        strikes = [broker_faults.kill_broker, broker_faults.kill_broker, broker_faults.freeze_broker]
        strikes += [broker_faults.lose_event_tail, broker_faults.lose_change_tail]
        strikes += [broker_faults.fill_disk] * stage.disk.can_fill
    return [(strike, BROKER) for strike in strikes]


def _round_of_up(stage):
    strikes = [*supervised_faults.ALWAYS, keeping.back_up]
    strikes += [supervised_faults.fill_its_disk] * stage.disk.can_fill
    strikes += [supervised_faults.move_its_clock] * bool(clock.LIBRARY)
    return [(strike, "up") for strike in strikes]
