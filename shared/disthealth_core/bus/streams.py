"""Every stream and durable consumer, declared in this one place."""

import re
from contextlib import suppress
from typing import Any

from nats.js.api import (
    AckPolicy,
    ConsumerConfig,
    KeyValueConfig,
    PersistMode,
    RePublish,
    RetentionPolicy,
    StoreCompression,
    StreamConfig,
)
from nats.js.errors import APIError, NotFoundError

from disthealth.errors import DisthealthError
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus, explain, persistently
from disthealth_core.bus.log import call
from disthealth_core.messages.events import LOG_FORMAT, NewerFormatError

RECORDS = f"KV_{names.RECORDS_BUCKET}"
KEPT_ASIDE = 10_000
# Pages of answers, declarations and gaps are all cut to fit this.
MESSAGE_BYTES = 2**20
# Error codes for which waiting does not help: no JetStream, no cluster to replicate on, subjects that are taken.
_HOPELESS = (10039, 10074, 10076, 10065)
_NO_STREAM = 10059
_COMPRESSES_SINCE = REPUBLISHES_SINCE = (2, 10)
# Atomic batches came with 2.12, but only from this version on does a batch cost a single sync.
_BATCHES_SINCE = (2, 15)
# Also set on a stream that exists. The description names the log's format, which stops an earlier release at its start.
_UPGRADED = ("description", "subjects", "compression", "allow_atomic", "republish")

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
OWN_OUTCOME_QUEUE = ConsumerConfig(
    durable_name="own-outcomes", filter_subject=f"{names.OWN_OUTCOME}.*", ack_policy=AckPolicy.EXPLICIT, ack_wait=5
)
QUEUES = (
    (names.JOBS, PROBE_QUEUE),
    (names.JOBS, IMPORT_QUEUE),
    (names.IMPORTS, OUTCOME_QUEUE),
    (names.OWN_IMPORTS, OWN_OUTCOME_QUEUE),
)


async def declare(bus: Bus, replicas: int = 1, *, is_erasing: bool = False) -> None:
    """Make what is missing. What exists keeps its limits, and gets at least `replicas` copies."""
    require_capable(bus)
    await require_credentials(bus)
    await persistently("declare the streams", lambda: _declare(bus, replicas, is_erasing))


async def declare_lease(bus: Bus, role: str) -> None:
    """With as many copies as the log has. Each role makes its own stream, so that no list of roles is needed."""
    log = await _stored_config(bus, names.EVENTS) or {}
    config = StreamConfig(names.lease_stream(role), subjects=[f"{names.LEASE}.{role}"], max_msgs=1)
    await _declare_stream(bus, config, log.get("num_replicas", 1))


async def own_streams(bus: Bus) -> list[str]:
    return [name for name in (await call(bus, "STREAM.NAMES"))["streams"] or () if names.is_ours(name)]


async def declare_queue(bus: Bus, stream: str, queue: ConsumerConfig) -> None:
    try:
        await bus.jetstream.consumer_info(stream, queue.durable_name or "")
    except NotFoundError:
        # A lost queue is made anew. A lost log is not: its disk may come back, and an empty log would look healthy.
        if log := await _stored_config(bus, names.EVENTS):
            replicas = log["num_replicas"]
            (config,) = (one for one in _streams(_version(bus), replicas) if one.name == stream)
            await _declare_stream(bus, config, replicas)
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


def require_capable(bus: Bus) -> None:
    if bus.nats.max_payload < MESSAGE_BYTES:
        raise DisthealthError(
            f"The broker at {bus.address} takes messages of at most {bus.nats.max_payload:,} bytes, and disthealth "
            "needs 1 MiB. Set max_payload to 1MB or more in its configuration."
        )


async def require_credentials(bus: Bus) -> None:
    """The broker of `up` gives a client without credentials no answer about the records, only an error beside it."""
    with suppress(*BUS_ERRORS):
        await bus.nats.request(f"$JS.API.STREAM.INFO.{RECORDS}", timeout=1)
    if "permissions violation" in str(bus.nats.last_error).lower():
        raise DisthealthError(
            f"The broker at {bus.address} does not let this client read its records or write to its log. "
            "If it is the broker of `disthealth up`, name that folder with --data-dir."
        )


async def require_no_erasure(bus: Bus) -> None:
    if names.ERASING in await own_streams(bus):
        raise DisthealthError(
            f"An erasure on {bus.address} was interrupted, or is still running. "
            "Run the same `disthealth erase` again, with the same --data-dir, to finish it."
        )


async def require_system(bus: Bus) -> None:
    """For commands that use a system and must not make one."""
    await require_no_erasure(bus)
    if (log := await _stored_config(bus, names.EVENTS)) is None:
        raise DisthealthError(f"The broker at {bus.address} holds no disthealth log. Start `disthealth up`.")
    _check_format(log)


async def _declare(bus: Bus, replicas: int, is_erasing: bool) -> None:
    try:
        if not is_erasing:
            await require_no_erasure(bus)
        if await _stored_config(bus, RECORDS) is None:
            await bus.jetstream.create_key_value(KeyValueConfig(names.RECORDS_BUCKET, replicas=replicas))
        # 2.9 lets a lone broker raise the number of copies, and then never has them.
        if replicas > 1 and "name" not in (await call(bus, f"STREAM.INFO.{RECORDS}")).get("cluster", {}):
            raise DisthealthError(
                f"The broker at {bus.address} cannot keep the log in {replicas} copies, since it is not in a cluster."
            )
        await _declare_stream(bus, StreamConfig(RECORDS), replicas)
    except Exception as error:
        if getattr(error, "err_code", None) in _HOPELESS:
            raise DisthealthError(f"The broker at {bus.address} cannot keep the log: {explain(error)}.") from error
        raise
    for config in _streams(_version(bus), replicas):
        await _declare_stream(bus, config, replicas)
    if replicas > 1:
        for name in await own_streams(bus):
            await _declare_stream(bus, StreamConfig(name), replicas)
    for stream, queue in QUEUES:
        await declare_queue(bus, stream, queue)


async def _declare_stream(bus: Bus, config: StreamConfig, replicas: int) -> None:
    existing = await _stored_config(bus, config.name or "")
    if existing and config.name == names.JOBS and replicas > 1 and existing.get("persist_mode") == PersistMode.ASYNC:
        # Such a stream can have no copies. Its jobs are handed out again.
        await call(bus, f"STREAM.DELETE.{names.JOBS}")
        existing = None
    replicas = max(existing["num_replicas"], replicas) if existing else replicas
    if config.compression and replicas > 1:
        # A cluster node of 2.15.1 that starts after a crash can compress its last block, and then append to it as if
        # it had not. That ruins its copy of the stream.
        config.compression = StoreCompression.NONE
    if existing is None:
        await bus.jetstream.add_stream(config, num_replicas=replicas)
        return
    _check_format(existing)
    wanted = existing | {"num_replicas": replicas}
    wanted |= {setting: value for setting, value in config.as_dict().items() if setting in _UPGRADED and value}
    if wanted != existing:
        await call(bus, f"STREAM.UPDATE.{config.name}", wanted)


async def _stored_config(bus: Bus, stream: str) -> dict[str, Any] | None:
    """As the broker gives it: an update through nats-py's own type would drop the settings that it does not know."""
    try:
        return dict((await call(bus, f"STREAM.INFO.{stream}"))["config"])
    except APIError as error:
        if error.err_code == _NO_STREAM:
            return None
        raise


def _version(bus: Bus) -> tuple[int, int]:
    version = bus.nats.connected_server_version
    return version.major or 0, version.minor or 0


def _check_format(config: dict[str, Any]) -> None:
    named = re.fullmatch(r"disthealth log, format (\d+)", config.get("description", ""))
    if named and int(named[1]) > LOG_FORMAT:
        raise NewerFormatError(named[1])


def _streams(version: tuple[int, int], replicas: int) -> list[StreamConfig]:
    def log(name: str, subjects: str, description: str = f"disthealth log, format {LOG_FORMAT}") -> StreamConfig:
        config = StreamConfig(name, description, [f"{subjects}.>"], deny_delete=True, deny_purge=True)
        if name in (names.CHANGES, names.UPDATES):
            config.subjects = [f"{subjects}.>", names.erased_subject(name)]
        if version >= _COMPRESSES_SINCE:
            config.compression = StoreCompression.S2
        if version >= REPUBLISHES_SINCE:
            config.republish = RePublish(f"{subjects}.>", f"{names.REPUBLISHED}.{subjects}.>")
        if version >= _BATCHES_SINCE:
            config.allow_atomic = True
        return config

    queue = RetentionPolicy.WORK_QUEUE
    jobs = StreamConfig(names.JOBS, subjects=[f"{names.JOB}.*"], retention=queue, max_age=60, duplicate_window=60)
    if version >= _BATCHES_SINCE and replicas == 1:
        # A job that is lost is handed out again, and syncing it would take most of the broker's time for it.
        jobs.persist_mode = PersistMode.ASYNC
    # EVENTS comes last: a command that finds it can count on the rest.
    return [
        StreamConfig(names.IMPORTS, subjects=[names.IMPORT_OUTCOME], retention=queue),
        StreamConfig(names.OWN_IMPORTS, subjects=[f"{names.OWN_OUTCOME}.*"], retention=queue),
        jobs,
        StreamConfig(names.SET_ASIDE, subjects=[f"{names.ASIDE}.>"], max_msgs=KEPT_ASIDE, max_msgs_per_subject=1),
        log(names.INCIDENTS, names.INCIDENT, "disthealth incidents"),
        log(names.UPDATES, names.UPDATE),
        log(names.CHANGES, names.USABILITY),
        log(names.EVENTS, names.EVENT),
    ]
