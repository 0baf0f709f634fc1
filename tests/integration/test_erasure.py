"""Backups and erasures on a real broker, with a log that is made up."""

import json
from base64 import b64encode
from pathlib import Path
from random import Random
from urllib.parse import quote

import pytest
from msgspec.structs import replace
from nats.js.api import ConsumerConfig

from disthealth.client import Client
from disthealth.documents import Dataset, Evidence, Hop
from disthealth.errors import DisthealthError
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import connected
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import append, call, last_position, leaf_of, one_by_one, store
from disthealth_core.messages.events import Withdrawal, encode
from disthealth_core.messages.filters import dataset_tag
from disthealth_core.messages.sources import Source
from disthealth_core.records import mail
from disthealth_core.records.contacts import addresses_for, store_contacts
from disthealth_core.records.erased import BLANK, erased
from disthealth_core.records.logins import KEYED_URLS, LOGINS
from disthealth_core.records.signing import signer_of
from disthealth_core.records.sources import SOURCES, add_source
from disthealth_core.records.store import Records
from disthealth_core.settings import Address
from disthealth_rollup import service as rollup
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history import archive, erasure, repair, restore
from disthealth_rollup.history.audit import Auditor
from disthealth_rollup.history.backup import others_of
from disthealth_rollup.history.log import Extent, LiveLog
from disthealth_rollup.history.redaction import Mentions
from disthealth_rollup.history.replay import Replay
from disthealth_rollup.history.survey import Request
from tests.integration.test_rollup import until_changes
from tests.support.broker import Broker
from tests.support.events import declaration, imported, parsed, probed, registered, withdrawn
from tests.support.services import running
from tests.support.waiting import soon

NAME = "jane-roe"
HERS, OTHER = Dataset(iri=f"urn:set:{NAME}", title=f"Sick leave of {NAME}"), Dataset(iri="urn:set:trees", title="Trees")
PRIVATE = declaration(f"http://127.0.0.1/{NAME}.nt", datasets=(HERS,))
PUBLIC = declaration("http://127.0.0.1/trees.nt", datasets=(OTHER,))


def quietly(_):
    pass


async def logged(bus, folder, events, changes, updates=None):
    for event in events:
        await append(bus, event)
    async with running(rollup.run(bus, folder / "cache")):
        await until_changes(bus, changes)
        if updates is not None:
            await soon(lambda: last_position(bus, names.UPDATES), updates)


def two_histories():
    events = [registered(PUBLIC), registered(PRIVATE)]
    for one in (PUBLIC, PRIVATE):
        events += [probed(one, valid=True), parsed(one, 10, digest="a")]
    for one in (PRIVATE, PUBLIC):
        events += [probed(one, fingerprint="v2", valid=True), parsed(one, 2, digest="b", fingerprint="v2")]
    return [*events, probed(PUBLIC, "not-found", grace_s=0, message=f"It redirects to {PRIVATE.url}.")]


async def erase(bus, folder, *, reason="personal data", **request):
    plan = await erasure.plan(await LiveLog.open(bus), Request(**request), quietly)
    await erasure.commit(plan, reason, folder / "new.gz", quietly)
    await erasure.finish(bus, folder / "new.gz", lambda: None, quietly)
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
    await logged(bus, tmp_path, two_histories(), 9, updates=2)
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
    changes = [one.data async for one in Client(bus).changes(start=1, follow=False)]
    assert ({one.url for one in changes}, changes[-1].message) == ({PUBLIC.url}, f"It redirects to {BLANK}.")
    assert [(one.url, one.label) for one in await statuses(bus)] == [(PUBLIC.url, "unreachable")]
    assert (await erased(bus)).has_url(PRIVATE.url)
    assert await erasure.plan(await LiveLog.open(bus), Request(url=PRIVATE.url), quietly) is None

    await logged(bus, tmp_path, [probed(PUBLIC, fingerprint="v2")], 10)
    await erase(bus, tmp_path, url=PUBLIC.url)
    findings, roots_now = await audited(bus, 3, 11)
    assert (roots_now, [one.events for one in findings.erasures], await statuses(bus)) == (roots, [6, 6], [])


@pytest.mark.parametrize("edit", ["what was kept", "its time", "another event in its place"])
async def test_a_tombstone_that_is_changed_after_the_erasure_fails_the_audit(bus, tmp_path, edit):
    failures = [probed(PUBLIC, "not-found", message=message) for message in (f"See {PRIVATE.url}", "Gone.")]
    for event in (registered(PUBLIC), registered(PRIVATE), *failures):
        await append(bus, event)

    async def events():
        return [entry async for batch in read(bus, names.EVENTS) for entry in batch]

    before = await events()
    await erase(bus, tmp_path, url=PRIVATE.url)
    after = await events()
    await audited(bus)
    if edit == "what was kept":
        after[2] = replace(after[2], payload=after[2].payload.replace(b"See", b"Not"))
    elif edit == "its time":
        after[2] = replace(after[2], stored_ns=0)
    else:
        leaves = (b64encode(leaf_of(before[index])) for index in (1, 3))
        after[1], after[3] = before[1], replace(before[3], payload=after[1].payload.replace(*leaves))
    assert list(map(leaf_of, after[:4])) == list(map(leaf_of, before))
    auditor = Auditor(Extent(events=5, changes=0))
    for entry in after:
        auditor.take("events", entry)
    assert auditor.findings().difference.message == "Erased events were changed after the erasure at position 5."


async def test_a_dataset_takes_its_own_distributions_along_and_leaves_a_shared_one(bus, tmp_path):
    texts = {"title": f"By {NAME}", "other_titles": (f"Verzuim {NAME}",), "iris": (f"urn:file:{NAME}",)}
    shared = declaration("http://127.0.0.1/shared.nt", datasets=(HERS, OTHER), **texts)
    retyped = replace(PUBLIC, media_type="text/turtle", datasets=(HERS,))
    at_home = declaration(f"http://{NAME}.example/a", datasets=(replace(HERS, publisher=f"Ms {NAME}"),))
    events = [*two_histories(), *map(registered, (shared, retyped, at_home)), probed(shared, valid=True)]
    await logged(bus, tmp_path, events, 10)
    rows = [(PRIVATE.id, f"{NAME}@home.example", ""), (shared.id, f"{NAME}@home.example", dataset_tag(HERS))]
    await store_contacts(bus, PUBLIC.source, sorted([*rows, (shared.id, "trees@city.example", dataset_tag(OTHER))]))
    await Records("filter", list).put(bus, "a", [f"Ms {NAME}", f"{NAME}.example", HERS.title, OTHER.title])
    await erase(bus, tmp_path, dataset=HERS.iri)
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    left = [(one.url, one.datasets) for one in await statuses(bus) if one.datasets]
    assert left == [(shared.url, (OTHER,)), (PUBLIC.url, (OTHER,))]
    assert not (await erased(bus)).has_url(PUBLIC.url)
    assert await Records("filter", list).get(bus, "a") == [BLANK, BLANK, BLANK, OTHER.title]
    assert list(await addresses_for(bus, [(shared.id, [PUBLIC.source])])) == [shared.id]
    findings, _ = await audited(bus)
    assert (findings.changes, findings.rewritten) == (10, {shared.url: 1, PUBLIC.url: 2})


@pytest.mark.parametrize(
    ("text", "is_found"),
    [
        ("See HTTP://Example.org:80/zo%c3%ab%20r.", True),
        ('{"url": "http:\\/\\/example.org\\/zo\\u00eb r"}', True),
        (f"http://viewer/?u={quote('http://example.org/zo%C3%AB%20r', safe='')}&page=1", True),
        ("http://example.org/zoë ré", False),
        ("http://example.org/zoë r.csv", False),
        ("http://example.org/zoë r[1]", False),
        ("http://example.org/Zoë r", False),
        ("http://example.org/q?id=1&part=2", False),
        ("mailto:Zoe%40example.org?subject=x", True),
        ("mary-zoe@example.org or zoe@example.org.uk", False),
    ],
)
def test_a_name_is_found_however_it_is_escaped_and_not_inside_a_longer_one(text, is_found):
    mentions = Mentions(urls=["http://example.org/zoë r", "http://example.org/q?id=1"], contact="zoe@example.org")
    assert mentions.are_in(encode(text)) == is_found
    json.loads(mentions.blanked(encode(text)))


async def test_what_redirects_to_an_erased_url_goes_too_and_what_once_did_is_blanked(bus, tmp_path):
    alias, hop = declaration("http://127.0.0.1/alias"), Hop(method="GET", url=PRIVATE.url)
    evidence = Evidence(hops=(hop,), headers=(("location", f"/{NAME}.nt"),))
    events = [*map(registered, (alias, PUBLIC)), probed(alias, final_url=PRIVATE.url)]
    await logged(bus, tmp_path, [*events, probed(PUBLIC, "not-found", evidence=evidence), probed(PUBLIC)], 3)
    await erase(bus, tmp_path, url=PRIVATE.url)
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    assert ([one.url for one in await statuses(bus)], (await erased(bus)).has_url(alias.url)) == ([PUBLIC.url], True)


async def test_a_signed_link_goes_under_every_signature_but_files_told_apart_by_a_token_do_not(bus, tmp_path):
    old, new, first, second = (
        declaration(f"http://127.0.0.1/{path}")
        for path in (f"{NAME}?Expires=1&sig=a", f"{NAME}?Expires=2&sig=b", "get?token=a", "get?token=b")
    )
    await logged(bus, tmp_path, [*map(registered, (old, new, first, second)), withdrawn(old), probed(new)], 1)
    for url in (f"http://127.0.0.1/{NAME}?Expires=3&sig=c", first.url):
        await erase(bus, tmp_path, url=url)
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    blocked = await erased(bus)
    assert [blocked.has_url(url) for url in (f"http://127.0.0.1/{NAME}?Expires=4&sig=d", second.url)] == [True, False]


@pytest.mark.parametrize("request_", [{"url": "http://127.0.0.1/get?key=hers-2"}, {"dataset": HERS.iri}])
async def test_of_two_files_that_differ_only_in_a_masked_key_the_other_stays(bus, tmp_path, request_):
    def keyed(key, dataset, **more):
        real = declaration(f"http://127.0.0.1/get?key={key}")
        return replace(real, url="http://127.0.0.1/get?key=***", keyed_id=real.id, datasets=(dataset,), **more)

    earlier, other = keyed("hers-1", HERS), keyed("other", OTHER)
    hers = keyed("hers-2", HERS, succeeds=earlier.id)
    events = [*map(registered, (earlier, other, hers)), withdrawn(earlier), probed(hers), probed(other)]
    await logged(bus, tmp_path, events, 2)
    for one, key in ((hers, NAME), (other, "other")):
        await KEYED_URLS.put(bus, one.id, f"http://127.0.0.1/get?key={key}")
    plan = await erase(bus, tmp_path, **request_)
    assert list(await KEYED_URLS.all(bus)) == [other.id]
    assert (plan.own_events, plan.other_events, plan.redaction.masked_urls) == (4, 0, {other.url})
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    assert [(one.id, one.url) for one in await statuses(bus)] == [(other.id, other.url)]
    assert not (await erased(bus)).has_url("http://127.0.0.1/get?key=other")


async def test_a_url_that_is_told_by_its_key_goes_wherever_it_stands_whole(bus, tmp_path):
    whole = f"http://127.0.0.1/get?key={NAME}"
    keyed = [
        replace(PUBLIC, url="http://127.0.0.1/get?key=***", keyed_id=declaration(url).id)
        for url in (whole, "http://127.0.0.1/get?key=other")
    ]
    events = [*map(registered, (*keyed, declaration(f"http://127.0.0.1/view?u={whole}"))), probed(keyed[1])]
    await logged(bus, tmp_path, events, 1)
    await erase(bus, tmp_path, url=whole)
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    assert [(one.id, one.url) for one in await statuses(bus)] == [(keyed[1].id, keyed[1].url)]


async def test_an_erased_source_is_left_to_be_withdrawn_and_a_datasets_iri_is_not_erased_as_a_url(bus, tmp_path):
    source = await add_source(bus, Source.at_url(f"http://127.0.0.1/{NAME}.ttl"))
    page = Dataset(iri="http://127.0.0.1/page")
    await logged(
        bus, tmp_path, [registered(replace(PUBLIC, source=source.location, datasets=(page,))), probed(PUBLIC)], 1
    )
    await store_contacts(bus, source.location, [(PUBLIC.id, f"{NAME}@home.example", "")])
    with pytest.raises(DisthealthError, match="Erase --dataset"):
        await erase(bus, tmp_path, url=page.iri)
    await erase(bus, tmp_path, url=source.location)
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    assert list((await SOURCES.all(bus)).values()) == [Source(location=BLANK, removed=True)]
    assert [one.sources for one in await statuses(bus)] == [(BLANK,)]


async def test_an_earlier_reason_that_names_the_url_goes_and_is_answered_for(bus, tmp_path):
    await logged(bus, tmp_path, two_histories(), 9, updates=2)
    await erase(bus, tmp_path, url=PUBLIC.url, reason=f"With {PRIVATE.url}")
    await erase(bus, tmp_path, url=PRIVATE.url)
    assert NAME not in await backed_up(bus, tmp_path / "backup")
    (recorded,) = (await audited(bus))[0].erasures
    assert (recorded.events, recorded.reason.endswith(f": With {BLANK})")) == (12, True)


@pytest.mark.parametrize("seed", range(6))
async def test_erasures_after_a_repair_leave_the_others_their_changes_and_states(bus, tmp_path, seed):
    random, ledger = Random(seed), Ledger()
    declared = [declaration(f"http://127.0.0.1/file-{number}") for number in range(5)]
    declared[4] = replace(declared[4], succeeds=declared[0].id)
    events = [*map(registered, declared[:4])]
    for number in range(40):
        one, version = random.choice(declared), random.choice("ab")
        events += [registered(declared[4]), withdrawn(declared[0])] * (number == 15)
        events += random.choice(
            [
                [probed(one, "not-found", grace_s=0)],
                [probed(one, fingerprint=version, valid=True), parsed(one, 5, digest=version, fingerprint=version)],
                [imported(one, valid=False, fingerprint=version)],
            ]
        )
    for position, event in enumerate(events, 1):
        if position < len(events) - 15:
            await append(bus, event)
        for one in ledger.apply(position, event):
            await store(bus, names.published_subject(one), encode(one))
    _, corrections = await repair.repair(bus, await LiveLog.open(bus), quietly)
    await logged(bus, tmp_path, [], ledger.sequence + corrections)

    for gone in random.sample(declared, 3):
        states = {one.url: one.label for one in await statuses(bus) if one.url != gone.url}
        before = {at: one for at, one in (await stored(bus, names.CHANGES)).items() if gone.id.encode() not in one}
        await erase(bus, tmp_path, url=gone.url)
        assert gone.url not in await backed_up(bus, tmp_path / "backup")
        assert {one.url: one.label for one in await statuses(bus)} == states
        now = await stored(bus, names.CHANGES)
        assert all(now[at] == one or BLANK.encode() in one + now[at] for at, one in before.items())
        findings, _ = await audited(bus)
    await logged(bus, tmp_path, [registered(PUBLIC), probed(PUBLIC)], findings.changes + 1)
    await audited(bus)


async def test_a_log_without_the_stream_of_updates_is_backed_up_with_its_key_and_erased(bus, tmp_path):
    for event in (registered(PRIVATE), probed(PRIVATE)):
        await append(bus, event)
    await call(bus, f"STREAM.DELETE.{names.UPDATES}")
    assert "signing-key" in await backed_up(bus, tmp_path / "backup")
    signer = (await signer_of(bus)).verifier
    await erase(bus, tmp_path, url=PRIVATE.url)
    assert (await statuses(bus), (await signer_of(bus)).verifier) == ([], signer)


def test_a_backup_to_a_dash_leaves_no_secrets_in_a_file_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DisthealthError, match="- is not a regular file"), archive.saving(Path("-"), is_secret=True):
        pass
    assert list(tmp_path.iterdir()) == []


def test_of_two_backups_at_once_neither_puts_a_half_in_place(tmp_path):
    (path := tmp_path / "backup").write_text("yesterday")
    first, second = archive.saving(path), archive.saving(path)
    first.__enter__().write(b"first")
    second.__enter__().write(b"second")
    with pytest.raises(DisthealthError, match=f"Cannot write {path}"):
        first.__exit__(None, None, None)
    assert path.read_text() == "yesterday"
    second.__exit__(None, None, None)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("second", [path])


async def test_a_successor_keeps_the_state_that_it_took_from_an_erased_url(bus, tmp_path):
    old = declaration(PRIVATE.url)
    heir = declaration("http://127.0.0.1/leave.nt", succeeds=old.id)
    leaving = replace(withdrawn(old), data=Withdrawal(source=old.source, successor=heir.id))
    events = [registered(old), probed(old, valid=True, final_url=f"http://127.0.0.1/files/{NAME}")]
    events += [imported(old, valid=False, message=f"It reads: {NAME}"), parsed(old, 9, f"id {NAME}", digest="b")]
    events += [parsed(old, 10, digest="a"), registered(heir), leaving, probed(heir, "not-found")]
    await logged(bus, tmp_path, events, 5)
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


@pytest.mark.parametrize(
    ("step", "is_committed"), [("writing", False), ("written", False), ("restoring", True), ("restored", True)]
)
async def test_an_interrupted_erasure_leaves_the_old_log_or_the_new_one(bus, tmp_path, step, is_committed):
    await logged(bus, tmp_path, two_histories(), 9, updates=2)
    before, roots = await audited(bus, 11)
    plan = await erasure.plan(await LiveLog.open(bus), Request(url=PRIVATE.url), quietly)
    written = []

    def interrupt(at):
        if at == step:
            raise InterruptedError

    def write(count):
        written.append(count)
        interrupt("written" if sum(written) == plan.extent.messages else "writing")

    async def erase_in_steps():
        await erasure.commit(plan, "personal data", tmp_path / "new.gz", write)
        await erasure.finish(bus, tmp_path / "new.gz", lambda: interrupt("restored"), lambda _: interrupt("restoring"))

    with pytest.raises(InterruptedError):
        await erase_in_steps()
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
    await logged(bus, tmp_path, two_histories(), 9, updates=2)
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
