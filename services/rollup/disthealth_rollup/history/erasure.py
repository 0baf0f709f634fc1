"""Erasing personal data from the log and the records.

Nothing can be deleted from a stream, so the whole system is written anew. First comes a backup without the data, in
the data folder. A marker on the broker then commits to it: while that stands, nothing starts, and the streams are
replaced from that file however often it takes. So an interruption leaves the old log or the new one.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from datetime import UTC, datetime
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path

import msgspec
from msgspec.structs import replace

from disthealth.errors import DisthealthError
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import Entry, as_hashed, call, leaf_of, moment, stamp
from disthealth_core.messages.events import (
    WHOLE_LOG,
    Erased,
    Erasure,
    ErasureRecorded,
    Event,
    Published,
    Tombstone,
    Undecodable,
    decode_event,
    decode_published,
    encode,
    erased_output,
    remains_of,
)
from disthealth_core.messages.sources import Source, source_key
from disthealth_core.records.contacts import without_contacts
from disthealth_core.records.erased import ERASED, key_of
from disthealth_core.records.mail import recipient_key
from disthealth_core.records.rechecks import READINGS_ASKED
from disthealth_core.records.signing import signer_of
from disthealth_core.records.sources import SOURCES
from disthealth_core.text import tidy
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history import archive, restore
from disthealth_rollup.history.audit import Auditor
from disthealth_rollup.history.backup import noted, others_of
from disthealth_rollup.history.log import Extent, Line, LiveLog, Other, cause_of
from disthealth_rollup.history.redaction import Redaction
from disthealth_rollup.history.survey import Request, Survey

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Plan:
    log: LiveLog
    redaction: Redaction
    # With the changes and updates that the rollup had not stored yet.
    extent: Extent
    others: list[Other]
    # The sources whose own location is erased.
    sources: list[Source]
    # The events of the distributions that go, the other events that name what is erased, and such records.
    own_events: int
    other_events: int
    records: int


async def plan(log: LiveLog, request: Request, advance: Advance) -> Plan | None:
    """None when it was erased before, and nothing is left to do."""
    # With its keys masked, the URL may turn out to be another distribution's.
    survey, auditor, named = Survey(request), Auditor(log.extent), changed(request, is_exact=True).mentions()
    events, mentions = Counter[str](), Counter[str]()
    async for lines in log.lines():
        for stream, entry in lines:
            auditor.take(stream, entry)
            if stream == "events":
                kind, _, subject = entry.subject.removeprefix(f"{names.EVENT}.").partition(".")
                events[subject] += b'"id":"erased-' not in entry.payload
                mentions[subject] += named.are_in(entry.payload)
                if kind in ("registered", "gap"):
                    survey.take(remains_of(decode_event(entry.payload)))
        advance(len(lines))
    if difference := auditor.findings().difference:
        raise DisthealthError(f"{difference.message} Run `disthealth repair` first.")
    ledger, before = auditor.ledger, await others_of(log.bus)
    redaction, sources = survey.redaction(ledger.records), (await SOURCES.all(log.bus)).values()
    lost = [one for one in sources if redaction.mentions.are_in(encode([one.location, one.keyed_url]))]
    others, blocks = list(_redacted(before, redaction, request, lost)), _never_again(redaction, request)
    records = len(set(before) - set(others))
    if not (redaction.urls or redaction.masked_urls or mentions.total() or records):
        if blocks <= {one.entry.subject for one in before}:
            return None
        raise DisthealthError(f"Neither the log nor the records hold {request}. Nothing was erased.")
    # A reading brings back what shared distributions lost with a dataset's texts, and may keep.
    asked = {READINGS_ASKED.subject(one.key) for one in sources if request.dataset and redaction.spared}
    others += [noted(streams.RECORDS, subject, encode(datetime.now(UTC))) for subject in blocks | asked]
    changes, updates = max(log.extent.changes, ledger.sequence), max(log.extent.updates, ledger.updates)
    return Plan(
        log,
        redaction,
        replace(log.extent, events=log.extent.events + 1, changes=changes, updates=updates),
        others,
        lost,
        own_events=sum(events[one] for one in redaction.ids),
        other_events=sum(count for subject, count in mentions.items() if subject not in redaction.ids),
        records=records,
    )


async def commit(plan: Plan, reason: str, path: Path, advance: Advance) -> int:
    """Gives the number of events that are erased. From its return on, `finish` must follow."""
    bus, rewritten = plan.log.bus, _RewrittenLog(plan, reason)
    with archive.saving(path, is_secret=True) as file:
        await archive.write(rewritten, file, advance, await signer_of(bus), plan.others)
    if (await LiveLog.open(bus)).extent != plan.log.extent:
        path.unlink()
        raise DisthealthError("The log has grown meanwhile, so nothing was erased. Stop every service, and try again.")
    replicas = (await call(bus, f"STREAM.INFO.{names.EVENTS}"))["config"]["num_replicas"]
    await bus.jetstream.add_stream(name=names.ERASING, subjects=["disthealth.erasing"], num_replicas=replicas)
    return rewritten.erased


async def finish(bus: Bus, path: Path, delete_copies: Callable[[], None], advance: Advance) -> None:
    """Carry out an erasure whose new log is at `path`, if the broker has committed to one."""
    archive.remove_parts(path)
    if not path.exists():
        return
    if names.ERASING in await streams.own_streams(bus.patient):
        source = await restore.verified(path, lambda _: None)
        replicas = (await call(bus.patient, f"STREAM.INFO.{names.ERASING}"))["config"]["num_replicas"]
        for stream in set(await streams.own_streams(bus.patient)) - {names.ERASING}:
            await call(bus, f"STREAM.DELETE.{stream}")
        await streams.declare(bus, replicas, is_erasing=True)
        await restore.restore(bus, source, advance)
        delete_copies()
        await call(bus, f"STREAM.DELETE.{names.ERASING}")
    path.unlink()


class _RewrittenLog:
    """The old and the new events are folded side by side. Whatever they give alike keeps its bytes."""

    def __init__(self, plan: Plan, reason: str) -> None:
        self._log, self._redaction, self.extent, self._reasons = plan.log, plan.redaction, plan.extent, [tidy(reason)]
        self._old, self._new = Ledger(), Ledger()
        # The changes and updates that do not stay as they are: each with blanks, or None when it goes.
        self._replaced: dict[tuple[names.Output, int], Published | None] = {}
        self._tombstones, self.erased = sha256(), 0

    async def lines(self) -> AsyncIterator[list[Line]]:
        async for lines in self._log.lines():
            yield [
                new
                for stream, entry in lines
                for new in (self._event(entry) if stream == "events" else [(stream, self._output(stream, entry))])
            ]
        reason = msgspec.json.decode(self._redaction.of_record(encode(" ".join(self._reasons))))
        erasure = Erasure(reason=reason, events=self.erased, tombstones=self._tombstones.hexdigest())
        event = ErasureRecorded(**stamp("erase"), subject=WHOLE_LOG, data=erasure)
        yield [("events", Entry(self.extent.events, time.time_ns(), names.event_subject(event), encode(event)))]

    async def events(self) -> AsyncIterator[list[Entry]]:
        async for lines in self.lines():
            yield [entry for stream, entry in lines if stream == "events"]

    def _event(self, entry: Entry) -> list[Line]:
        event, redaction = decode_event(entry.payload), self._redaction
        given, kept = self._old.apply(entry.position, event), remains_of(event)
        if isinstance(kept, Undecodable | ErasureRecorded):
            left, is_touched = None, redaction.of_record(entry.payload) != entry.payload
        else:
            left = redaction.of_event(kept, given)
            is_touched = left != encode(kept)
        withheld = given if all(one.subject in redaction.ids for one in given) and is_touched else ()
        if is_touched:
            if isinstance(event, ErasureRecorded):
                # What a tombstone keeps cannot be verified, so the new record answers for this one.
                self.erased += event.data.events
                self._reasons.append(f"(With the erasure of {event.time:%Y-%m-%d}: {event.data.reason})")
            self.erased += not isinstance(event, Erased)
            event = _erased(entry, event, left, withheld)
            entry = replace(entry, subject=entry.subject if left else names.event_subject(event), payload=encode(event))
        if isinstance(event, Erased):
            self._tombstones.update(as_hashed(entry))
        again = self._new.apply(entry.position, event)
        if (self._new.sequence, self._new.updates) != (self._old.sequence, self._old.updates):
            raise DisthealthError(f"Nothing was erased, since event {entry.position} would then give other changes.")
        pending: list[Line] = []
        for old, new in zip_longest(given, again):
            output, number = names.output_of(old), old.data.sequence
            if not any(gap.voids(output, number, entry.position) for gap in self.extent.gaps):
                if new != old:
                    self._replaced[output, number] = new
                if number > getattr(self._log.extent, output):
                    unstored = Entry(number, time.time_ns(), names.published_subject(old), encode(old))
                    pending.append((output, self._output(output, unstored)))
        return [("events", entry), *pending]

    def _output(self, output: names.Output, entry: Entry) -> Entry:
        if any(gap.covers(output, entry.position) for gap in self.extent.gaps):
            # No event explains it, so only its own words tell whose it is.
            found = decode_published(entry.payload)
            if not (found and found.subject in self._redaction.ids):
                return replace(entry, payload=self._redaction.mentions.blanked(entry.payload))
        elif (output, entry.position) not in self._replaced:
            return entry
        elif new := self._replaced[output, entry.position]:
            return replace(entry, subject=names.published_subject(new), payload=encode(new))
        subject = names.erased_subject(names.OUTPUTS[output])
        return replace(entry, subject=subject, payload=erased_output(cause_of(entry)))


def _erased(entry: Entry, event: Event | Undecodable, left: bytes | None, withheld: Sequence[Published]) -> Erased:
    logformat, counts = (
        1 if isinstance(event, Undecodable) else event.logformat,
        Counter(map(names.output_of, withheld)),
    )
    was = event.data if isinstance(event, Erased) else Tombstone(leaf=leaf_of(entry), logformat=logformat)
    changes, updates = was.changes + counts["changes"], was.updates + counts["updates"]
    data = replace(was, kept=left and left.decode(), changes=changes, updates=updates)
    time = moment(entry.stored_ns)
    return Erased(id=f"erased-{entry.position}", source="/disthealth/erase", subject=WHOLE_LOG, time=time, data=data)


def _redacted(others: Iterable[Other], redaction: Redaction, request: Request, lost: list[Source]) -> Iterator[Other]:
    contact = request.contact and request.contact.casefold()
    keys = {*redaction.ids, *(source_key(one.location) for one in lost), *([recipient_key(contact)] if contact else [])}

    def is_erased(distribution: str, address: str, tag: str) -> bool:
        return distribution in redaction.ids or tag in redaction.dataset_tags or address.casefold() == contact

    for name, entry in others:
        payload, key = without_contacts(entry.subject, entry.payload, is_erased), entry.subject.rpartition(".")[2]
        payload = redaction.of_record(payload)
        # A record or an incident must stay, and a message that only waits or was set aside need not.
        goes = name in (names.IMPORTS, names.OWN_IMPORTS, names.SET_ASIDE) and (
            payload != entry.payload or any(one.encode() in payload for one in redaction.ids)
        )
        if not (goes or key.partition("-")[0] in keys or key in {one.key for one in lost}):
            yield Other(name, replace(entry, payload=payload))
    for one in lost:
        # Under the name that the log now has for it, so that the catalog service withdraws what it declared.
        source = Source(location=redaction.mentions.blanked(one.location.encode()).decode(), removed=True)
        yield noted(streams.RECORDS, SOURCES.subject(source.key), encode(source))


def _never_again(redaction: Redaction, request: Request) -> set[str]:
    keys = {key_of("url", url) for url in filter(None, (*redaction.urls, request.url))}
    keys |= {key_of("link", link) for link in redaction.links}
    keys |= {key_of("dataset", request.dataset)} if request.dataset else set()
    keys |= {key_of("contact", request.contact)} if request.contact else set()
    return set(map(ERASED.subject, keys))
