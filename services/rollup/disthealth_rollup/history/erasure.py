"""Erasing personal data from the log and the records.

Nothing can be deleted from a stream, so the whole system is written anew. First comes a backup without the data, in
the data folder. A marker on the broker then commits to it: while that stands, nothing starts, and the streams are
replaced from that file however often it takes. So an interruption leaves the old log or the new one.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from disthealth.errors import DisthealthError
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import Entry, call, leaf_of, moment, stamp
from disthealth_core.messages.events import (
    WHOLE_LOG,
    Erased,
    Erasure,
    ErasureRecorded,
    Published,
    Registered,
    Tombstone,
    Undecodable,
    decode_event,
    decode_published,
    encode,
    erased_output,
    remains_of,
)
from disthealth_core.records.erased import ERASED, key_of
from disthealth_core.records.mail import recipient_key
from disthealth_core.records.signing import signer_of
from disthealth_core.text import tidy
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history import archive, restore
from disthealth_rollup.history.audit import Auditor
from disthealth_rollup.history.backup import others_of
from disthealth_rollup.history.log import Extent, Line, LiveLog, Other, cause_of
from disthealth_rollup.history.redaction import BLANK, Redaction, Request, Survey

Advance = Callable[[int], None]
_BLANK_LOCATION = f'"location":"{BLANK}"'.encode()


@dataclass(frozen=True)
class Plan:
    log: LiveLog
    redaction: Redaction
    # With the changes and updates that the rollup had not stored yet.
    extent: Extent
    others: list[Other]
    # The events of the distributions that go, the other events that name what is erased, and such records.
    own_events: int
    other_events: int
    records: int


async def plan(log: LiveLog, request: Request, advance: Advance) -> Plan | None:
    """None when it was erased before, and nothing is left to do."""
    survey, auditor = Survey(request), Auditor(log.extent)
    events, mentions = Counter[str](), Counter[str]()
    async for lines in log.lines():
        for stream, entry in lines:
            auditor.take(stream, entry)
            if stream == "events":
                kind, _, subject = entry.subject.removeprefix(f"{names.EVENT}.").partition(".")
                events[subject] += 1
                mentions[subject] += survey.named.is_mentioned_in(entry.payload)
                if kind == Registered.kind and isinstance(event := remains_of(decode_event(entry.payload)), Registered):
                    survey.take(event)
        advance(len(lines))
    if difference := auditor.findings().difference:
        raise DisthealthError(f"{difference.message} Run `disthealth repair` first.")
    redaction, ledger, before = survey.redaction(), auditor.ledger, await others_of(log.bus)
    others = list(_redacted(before, redaction))
    records = len(set(before) - set(others))
    if not (redaction.urls or mentions.total() or records):
        if {one.entry.subject for one in _never_again(redaction)} <= {one.entry.subject for one in before}:
            return None
        raise DisthealthError(f"Neither the log nor the records hold {request}. Nothing was erased.")
    changes, updates = max(log.extent.changes, ledger.sequence), max(log.extent.updates, ledger.updates)
    return Plan(
        log,
        redaction,
        replace(log.extent, events=log.extent.events + 1, changes=changes, updates=updates),
        others + list(_never_again(redaction)),
        own_events=sum(events[one] for one in redaction.urls),
        other_events=sum(count for subject, count in mentions.items() if subject not in redaction.urls),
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
    path.with_name(f"{path.name}.part").unlink(missing_ok=True)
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
        self._log, self._redaction, self.extent, self._reason = plan.log, plan.redaction, plan.extent, reason
        self._old, self._new = Ledger(), Ledger()
        self._withheld: set[tuple[names.Output, int]] = set()
        self.erased = 0

    async def lines(self) -> AsyncIterator[list[Line]]:
        async for lines in self._log.lines():
            yield [
                new
                for stream, entry in lines
                for new in (self._event(entry) if stream == "events" else [(stream, self._output(stream, entry))])
            ]
        reason = self._redaction.without_mentions(tidy(self._reason).encode()).decode()
        event = ErasureRecorded(**stamp("erase"), subject=WHOLE_LOG, data=Erasure(reason=reason, events=self.erased))
        yield [("events", Entry(self.extent.events, time.time_ns(), names.event_subject(event), encode(event)))]

    async def events(self) -> AsyncIterator[list[Entry]]:
        async for lines in self.lines():
            yield [entry for stream, entry in lines if stream == "events"]

    def _event(self, entry: Entry) -> list[Line]:
        event = decode_event(entry.payload)
        given, kept = self._old.apply(entry.position, event), remains_of(event)
        if isinstance(kept, Undecodable):
            left, is_touched = None, self._redaction.is_mentioned_in(entry.payload)
        else:
            left = self._redaction.of_event(kept)
            is_touched = left != encode(kept)
        before = event.data if isinstance(event, Erased) else None
        if is_touched:
            logformat = 1 if isinstance(event, Undecodable) else event.logformat
            tombstone = before or Tombstone(leaf=leaf_of(entry), logformat=logformat)
            event = _erased(entry, replace(tombstone, kept=left and left.decode()))
        if list(self._new.apply(entry.position, event)) != list(given):
            self._new.sequence, self._new.updates = self._old.sequence, self._old.updates
            self._withheld.update((names.output_of(one), one.data.sequence) for one in given if not self._is_void(one))
            event, is_touched = _withholding(entry, event, given), True
        if is_touched and isinstance(event, Erased):
            self.erased += before is None
            subject = entry.subject if event.data.kept else names.event_subject(event)
            entry = replace(entry, subject=subject, payload=encode(event))
        return [("events", entry), *self._pending(given)]

    def _pending(self, given: Iterable[Published]) -> Iterator[Line]:
        for one in given:
            output, number = names.output_of(one), one.data.sequence
            if number > getattr(self._log.extent, output) and not self._is_void(one):
                entry = Entry(number, time.time_ns(), names.published_subject(one), encode(one))
                yield output, self._output(output, entry)

    def _output(self, output: names.Output, entry: Entry) -> Entry:
        if any(gap.covers(output, entry.position) for gap in self.extent.gaps):
            # No event explains it, so only its own words tell whose it is.
            found = decode_published(entry.payload)
            goes = self._redaction.is_mentioned_in(entry.payload) or bool(
                found and found.subject in self._redaction.urls
            )
        else:
            goes = (output, entry.position) in self._withheld
        erased = replace(
            entry, subject=names.erased_subject(names.OUTPUTS[output]), payload=erased_output(cause_of(entry))
        )
        return erased if goes else entry

    def _is_void(self, one: Published) -> bool:
        return any(gap.voids(names.output_of(one), one.data.sequence, one.data.caused_by) for gap in self.extent.gaps)


def _erased(entry: Entry, tombstone: Tombstone) -> Erased:
    time = moment(entry.stored_ns)
    return Erased(
        id=f"erased-{entry.position}", source="/disthealth/erase", subject=WHOLE_LOG, time=time, data=tombstone
    )


def _withholding(entry: Entry, event: object, given: Iterable[Published]) -> Erased:
    """The tombstone for an event whose changes and updates cannot stay."""
    counts = Counter(map(names.output_of, given))
    if isinstance(event, Erased):
        tombstone = event.data
    else:
        tombstone = Tombstone(
            leaf=leaf_of(entry), logformat=getattr(event, "logformat", 1), kept=encode(event).decode()
        )
    return _erased(entry, replace(tombstone, changes=counts["changes"], updates=counts["updates"]))


def _redacted(others: Iterable[Other], redaction: Redaction) -> Iterator[Other]:
    contact = redaction.request.contact
    keys = {*redaction.urls, *([recipient_key(contact)] if contact else [])}
    for name, entry in others:
        payload = redaction.of_record(entry.payload)
        # A record or an incident must stay, and a message that only waits or was set aside need not.
        can_go = name in (names.IMPORTS, names.OWN_IMPORTS, names.SET_ASIDE)
        is_about = payload != entry.payload or any(key.encode() in payload for key in redaction.urls)
        is_lost_source = name == streams.RECORDS and _BLANK_LOCATION in payload
        if not (entry.subject.rpartition(".")[2] in keys or (can_go and is_about) or is_lost_source):
            yield Other(name, replace(entry, payload=payload))


def _never_again(redaction: Redaction) -> Iterator[Other]:
    request, now = redaction.request, datetime.now(UTC)
    urls = {url for found in redaction.urls.values() for url in found}
    keys = {key_of("url", url) for url in filter(None, (*urls, request.url))}
    keys |= {key_of("dataset", request.dataset)} if request.dataset else set()
    keys |= {key_of("contact", request.contact)} if request.contact else set()
    for key in keys:
        yield Other(streams.RECORDS, Entry(0, time.time_ns(), ERASED.subject(key), encode(now)))
