"""Starts the scheduler."""

from disthealth_cli.up.wiring import Wiring
from disthealth_scheduler import service
from disthealth_scheduler.timing import Policy


async def serve(wiring: Wiring) -> None:
    monitor = wiring.options.monitor
    policy = Policy(
        interval_s=monitor.interval,
        grace_s=monitor.grace,
        per_host=wiring.options.load.per_host,
        deep=monitor.deep,
        deep_cooldown_s=monitor.deep_cooldown,
    )
    await service.run(wiring.bus, policy, wiring.folder.snapshot("scheduler"))
