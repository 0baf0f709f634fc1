"""Every stream and durable consumer, declared in this one place."""

import re
from typing import Literal, get_args

from nats.js.api import AckPolicy, ConsumerConfig, KeyValueConfig, RetentionPolicy, StreamConfig
from nats.js.errors import NotFoundError

from disthealth.errors import DisthealthError
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus, explain, persistently
from disthealth_core.messages.events import LOG_FORMAT, NewerFormatError

Role = Literal["scheduler", "catalog", "webhooks"]
SETTINGS = f"KV_{names.SETTINGS_BUCKET}"
KEPT_ASIDE = 10_000
# Error codes for which waiting does not help: no JetStream, no cluster to replicate on, subjects that are taken.
_HOPELESS = (10039, 10074, 10076, 10065)

PROBE_QUEUE = ConsumerConfig(
    durable_name="probe",
    filter_subject=names.PROBE_JOB,
    # Pushed, since pulling costs a round trip a job. The subject is fixed, so a durable made anew finds its workers.
    deliver_subject="disthealth.deliver.probe",
    deliver_group="probe",
    ack_policy=AckPolicy.EXPLICIT,
    # Only the scheduler may hand a job out again: a redelivery would exceed the host's limit.
    max_deliver=1,
    max_ack_pending=100_000,
)
IMPORT_QUEUE = ConsumerConfig(
    durable_name="importer", filter_subject=names.IMPORT_JOB, ack_policy=AckPolicy.EXPLICIT, max_deliver=1
)
OUTCOME_QUEUE = ConsumerConfig(
    durable_name="importer-listener",
    filter_subject=names.IMPORT_OUTCOME,
    ack_policy=AckPolicy.EXPLICIT,
    ack_wait=5,
    # One at a time across all listeners: of two outcomes for one file, the later must win.
    max_ack_pending=1,
)
QUEUES = ((names.JOBS, PROBE_QUEUE), (names.JOBS, IMPORT_QUEUE), (names.IMPORTS, OUTCOME_QUEUE))


def lease_stream(role: Role) -> str:
    return f"DISTHEALTH_LEASE_{role.upper()}"


async def declare(bus: Bus, replicas: int = 1) -> None:
    """Make what is missing. What exists keeps its settings, except that its replicas are raised to `replicas`."""
    await persistently("declare the streams", lambda: _declare(bus, replicas))


async def declare_queue(bus: Bus, stream: str, queue: ConsumerConfig) -> None:
    try:
        await bus.jetstream.consumer_info(stream, queue.durable_name or "")
    except NotFoundError:
        await bus.jetstream.add_consumer(stream, queue)


async def passed_over(bus: Bus, stream: str, queue: ConsumerConfig) -> int | None:
    """A position that the durable has wrongly left behind, if there is one.

    After a full disk or a power cut, a queue may count from an earlier number while its durable does not.
    """
    durable = await bus.jetstream.consumer_info(stream, queue.durable_name or "")
    state = (await bus.jetstream.stream_info(stream)).state
    if durable.delivered and durable.delivered.stream_seq > state.last_seq:
        return int(durable.delivered.stream_seq)
    # An acknowledged message leaves its queue. Among the jobs, one that is left may be the other durable's.
    if (
        stream != names.JOBS
        and state.messages
        and durable.ack_floor
        and state.first_seq <= durable.ack_floor.stream_seq
    ):
        return state.first_seq
    return None


async def require_system(bus: Bus) -> None:
    """For commands that use a system and must not make one."""
    try:
        _check_format((await bus.jetstream.stream_info(names.EVENTS)).config)
    except NotFoundError:
        raise DisthealthError(f"The broker at {bus.address} holds no disthealth log. Start `disthealth up`.") from None


async def _declare(bus: Bus, replicas: int) -> None:
    try:
        await _declare_stream(bus, StreamConfig(name=SETTINGS), replicas)
    except Exception as error:
        if getattr(error, "err_code", None) in _HOPELESS:
            raise DisthealthError(f"The broker at {bus.address} cannot keep the log: {explain(error)}.") from error
        raise
    for config in _streams():
        await _declare_stream(bus, config, replicas)
    for stream, queue in QUEUES:
        await declare_queue(bus, stream, queue)


async def _declare_stream(bus: Bus, config: StreamConfig, replicas: int) -> None:
    try:
        existing = (await bus.jetstream.stream_info(config.name or "")).config
    except NotFoundError:
        if config.name == SETTINGS:
            await bus.jetstream.create_key_value(KeyValueConfig(names.SETTINGS_BUCKET, replicas=replicas))
        else:
            await bus.jetstream.add_stream(config, num_replicas=replicas)
        return
    _check_format(existing)
    if (existing.num_replicas or 1) < replicas:
        await bus.jetstream.update_stream(existing, num_replicas=replicas)


def _check_format(config: StreamConfig) -> None:
    named = re.fullmatch(r"disthealth log, format (\d+)", config.description or "")
    if named and int(named[1]) > LOG_FORMAT:
        raise NewerFormatError(named[1])


def _streams() -> list[StreamConfig]:
    def log(name: str, subjects: str) -> StreamConfig:
        description = f"disthealth log, format {LOG_FORMAT}"
        return StreamConfig(name, description, [f"{subjects}.>"], deny_delete=True, deny_purge=True)

    queue = RetentionPolicy.WORK_QUEUE
    # EVENTS comes last: a command that finds it can count on the rest.
    return [
        *(StreamConfig(lease_stream(role), subjects=[f"{names.LEASE}.{role}"], max_msgs=1) for role in get_args(Role)),
        StreamConfig(names.IMPORTS, subjects=[names.IMPORT_OUTCOME], retention=queue),
        StreamConfig(names.JOBS, subjects=[f"{names.JOB}.*"], retention=queue, max_age=60, duplicate_window=60),
        StreamConfig(names.SET_ASIDE, subjects=[f"{names.ASIDE}.>"], max_msgs=KEPT_ASIDE, max_msgs_per_subject=1),
        log(names.CHANGES, names.USABILITY),
        log(names.EVENTS, names.EVENT),
    ]
