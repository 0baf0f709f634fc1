"""Backups and erasures on a real broker, with a log that is made up."""

import json

import pytest
from msgspec.structs import replace
from nats.js.api import ConsumerConfig

from disthealth.client import Client
from disthealth.documents import Dataset
from disthealth.errors import DisthealthError
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import connected
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import append, one_by_one, store
from disthealth_core.messages.events import Withdrawal
from disthealth_core.records import mail
from disthealth_core.records.contacts import addresses_for, store_contacts
from disthealth_core.records.erased import erased
from disthealth_core.records.logins import LOGINS
from disthealth_core.records.store import Records
from disthealth_core.settings import Address
from disthealth_rollup import service as rollup
from disthealth_rollup.history import archive, erasure, restore
from disthealth_rollup.history.audit import Auditor
from disthealth_rollup.history.backup import others_of
from disthealth_rollup.history.log import LiveLog
from disthealth_rollup.history.redaction import Request
from disthealth_rollup.history.replay import Replay
from tests.integration.test_rollup import until_changes
from tests.support.broker import Broker
from tests.support.events import declaration, parsed, probed, registered, withdrawn
from tests.support.services import running

NAME = "jane-roe"
HERS, OTHER = Dataset(iri=f"urn:set:{NAME}", title=f"Sick leave of {NAME}"), Dataset(iri="urn:set:trees", title="Trees")
PRIVATE = declaration(f"http://127.0.0.1/{NAME}.nt", datasets=(HERS,))
PUBLIC = declaration("http://127.0.0.1/trees.nt", datasets=(OTHER,))


def quietly(_):
    pass


async def logged(bus, folder, events, changes):
    for event in events:
        await append(bus, event)
    async with running(rollup.run(bus, folder / "cache")):
        await until_changes(bus, changes)


def two_histories():
    events = [registered(PUBLIC), registered(PRIVATE)]
    for one in (PUBLIC, PRIVATE):
        events += [probed(one, valid=True), parsed(one, 10, digest="a")]
    for one in (PRIVATE, PUBLIC):
        events += [probed(one, fingerprint="v2", valid=True), parsed(one, 2, digest="b", fingerprint="v2")]
    return [*events, probed(PUBLIC, "not-found", grace_s=0, message=f"It redirects to {PRIVATE.url}.")]


async def erase(bus, folder, *, delete_copies=lambda: None, advance=quietly, **request):
    plan = await erasure.plan(await LiveLog.open(bus), Request(**request), quietly)
    await erasure.commit(plan, "personal data", folder / "new.gz", advance)
    await erasure.finish(bus, folder / "new.gz", delete_copies, advance)
    return plan


async def backed_up(bus, path):
    others = await others_of(bus)
    with archive.saving(path, is_secret=True) as file:
        await archive.write(await LiveLog.open(bus), file, quietly, None, others)
    return path.read_text()


async def audited(bus, *sizes):
    log = await LiveLog.open(bus)
    auditor = Auditor(log.extent, tree_sizes=sizes)
    async for lines in log.lines():
        for line in lines:
            auditor.take(*line)
    findings = auditor.findings()
    assert findings.difference is None
    return findings, auditor.roots


async def stored(bus, stream):
    return {entry.position: entry.payload async for batch in read(bus, stream) for entry in batch}


async def statuses(bus, url=None):
    replay, log = Replay(None, None, url), await LiveLog.open(bus)
    await (replay.read_one_url(log, quietly) if url else replay.read(log, quietly, to_its_end=True))
    return list(replay.statuses())


async def test_an_erased_url_leaves_no_trace_and_all_else_keeps_its_numbers_and_bytes(bus, tmp_path):
    await logged(bus, tmp_path, two_histories(), 9)
    await LOGINS.put(bus, PRIVATE.id, "jane:secret")
    before = {stream: await stored(bus, stream) for stream in names.OUTPUTS.values()}
    _, roots = await audited(bus, 3, 11)

    plan = await erase(bus, tmp_path, url=PRIVATE.url.replace("http", "HTTP"))

    assert (plan.own_events, plan.other_events, plan.records) == (5, 1, 1)
    assert "jane" not in await backed_up(bus, tmp_path / "backup")
    findings, roots_now = await audited(bus, 3, 11)
    assert (roots_now, findings.digest, findings.first_erased) == (roots, None, 2)
    assert [(one.position, one.events, one.reason) for one in findings.erasures] == [(12, 6, "personal data")]
    for stream, was in before.items():
        kept, now = {at: one for at, one in was.items() if NAME.encode() not in one}, await stored(bus, stream)
        assert kept
        assert (now.keys(), kept.items() <= now.items()) == (was.keys(), True)
    assert {one.data.url async for one in Client(bus).changes(start=1, follow=False)} == {PUBLIC.url}
    assert [(one.url, one.label) for one in await statuses(bus)] == [(PUBLIC.url, "unreachable")]
    assert (await erased(bus)).has_url(PRIVATE.url)
    assert await erasure.plan(await LiveLog.open(bus), Request(url=PRIVATE.url), quietly) is None

    await logged(bus, tmp_path, [probed(PUBLIC, fingerprint="v2")], 10)
    await erase(bus, tmp_path, url=PUBLIC.url)
    findings, roots_now = await audited(bus, 3, 11)
    assert (roots_now, [one.events for one in findings.erasures], await statuses(bus)) == (roots, [6, 6], [])


async def test_a_dataset_takes_its_own_distributions_along_and_leaves_a_shared_one(bus, tmp_path):
    shared = declaration("http://127.0.0.1/shared.nt", datasets=(HERS, OTHER), other_titles=(f"Verzuim {NAME}",))
    await logged(bus, tmp_path, [*two_histories(), registered(shared), probed(shared, valid=True)], 10)
    await erase(bus, tmp_path, dataset=HERS.iri)
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    assert [(one.url, one.datasets) for one in await statuses(bus)] == [(shared.url, (OTHER,)), (PUBLIC.url, (OTHER,))]
    assert (await audited(bus))[0].changes == 10


async def test_a_successor_keeps_the_state_that_it_took_from_an_erased_url(bus, tmp_path):
    old = declaration(PRIVATE.url)
    heir = declaration("http://127.0.0.1/leave.nt", succeeds=old.id)
    leaving = replace(withdrawn(old), data=Withdrawal(source=old.source, successor=heir.id))
    events = [registered(old), probed(old, valid=True, final_url=f"http://127.0.0.1/files/{NAME}")]
    events += [parsed(old, 10, digest="a"), registered(heir), leaving, probed(heir, "not-found")]
    await logged(bus, tmp_path, events, 4)
    before = await statuses(bus)
    assert await statuses(bus, heir.url) == before
    await erase(bus, tmp_path, url=old.url)
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    assert [(one.label, one.record_count) for one in await statuses(bus, heir.url)] == [(before[0].label, 10)]
    await audited(bus)


async def test_a_contact_goes_from_the_records_and_others_stay(bus, tmp_path):
    await logged(bus, tmp_path, [registered(PUBLIC), probed(PUBLIC, valid=True)], 1)
    rows = [(PUBLIC.id, address, "tag") for address in ("Jane@city.example", "mary-jane@city.example")]
    await store_contacts(bus, PUBLIC.source, rows)
    token = await mail.token_for(bus, "jane@city.example")
    await erase(bus, tmp_path, contact="jane@city.example")
    assert await addresses_for(bus, [(PUBLIC.id, [PUBLIC.source])]) == {PUBLIC.id: {("mary-jane@city.example", "tag")}}
    assert (await mail.is_subscribed(bus, token), (await erased(bus)).has_contact("JANE@city.example")) == (None, True)
    assert (await audited(bus))[0].digest


@pytest.mark.parametrize("request_", [{"url": "data"}, {"url": PUBLIC.url[:-3]}, {"dataset": "urn:set:tree"}])
async def test_a_part_of_a_name_erases_nothing(bus, tmp_path, request_):
    await logged(bus, tmp_path, [registered(PUBLIC), probed(PUBLIC, valid=True)], 1)
    with pytest.raises(DisthealthError, match="Neither the log nor the records hold"):
        await erase(bus, tmp_path, **request_)


@pytest.mark.parametrize(("step", "is_committed"), [(0, False), (2, False), (3, True), (4, True)])
async def test_an_interrupted_erasure_leaves_the_old_log_or_the_new_one(bus, tmp_path, step, is_committed):
    await logged(bus, tmp_path, two_histories(), 9)
    (before, roots), steps = await audited(bus, 11), iter(range(99))

    def interrupt(*_):
        if next(steps) == step:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        await erase(bus, tmp_path, url=PRIVATE.url, advance=interrupt, delete_copies=interrupt)
    if is_committed:
        for start in (streams.declare, streams.require_system):
            with pytest.raises(DisthealthError, match="interrupted"):
                await start(bus)
    await erasure.finish(bus, tmp_path / "new.gz", lambda: None, quietly)
    after, roots_now = await audited(bus, 11)
    assert (after.events, after.changes, roots_now) == (before.events + is_committed, before.changes, roots)
    assert (NAME in await backed_up(bus, tmp_path / "backup")) != is_committed
    assert not list(tmp_path.glob("new*"))


async def test_a_backup_holds_a_new_kind_of_record_a_waiting_outcome_and_a_subscribers_place(bus, tmp_path):
    await logged(bus, tmp_path, two_histories(), 9)
    novel = Records("novel", int)
    await novel.put(bus, "kept", 7)
    await novel.put(bus, "deleted", 8)
    await novel.delete(bus, "deleted")
    await store(bus, names.IMPORT_OUTCOME, b'{"url": "http://127.0.0.1/waiting"}')
    await bus.jetstream.add_consumer(names.CHANGES, ConsumerConfig(durable_name="theirs"))
    subscription = await bus.jetstream.pull_subscribe_bind("theirs", names.CHANGES)
    for message in await subscription.fetch(3):
        await message.ack_sync()
    await backed_up(bus, tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0

    with Broker(tmp_path / "second") as broker:
        async with connected(Address(url=broker.url), patience_s=10) as new:
            await streams.declare(new)
            await restore.restore(new, await restore.verified(tmp_path / "backup", quietly), quietly)
            assert await novel.all(new) == {"kept": 7}
            assert b"/waiting" in (await one_by_one(new, names.IMPORTS))[0].payload
            for stream in (names.EVENTS, names.CHANGES, names.UPDATES):
                assert await stored(new, stream) == await stored(bus, stream)
            (message,) = await (await new.jetstream.pull_subscribe_bind("theirs", names.CHANGES)).fetch(1)
            assert json.loads(message.data)["data"]["sequence"] == 4
