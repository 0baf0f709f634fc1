"""The rollup's answers as they were at a past moment, from a database that is filled for the occasion."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from disthealth.documents import Status
from disthealth_core.bus import names
from disthealth_core.bus.asking import section_of
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import moment
from disthealth_core.checkpoints import Signer
from disthealth_core.messages.events import Resumed, decode_event, encode
from disthealth_core.messages.queries import AnyQuery, MeasurePeriod, PeriodFigures, Section, StatusPage
from disthealth_rollup.history.log import LiveLog
from disthealth_rollup.store.answers import answer
from disthealth_rollup.store.database import Database
from disthealth_rollup.store.state import Present

T = TypeVar("T")


@dataclass(frozen=True)
class Past:
    database: Database
    present: Present
    checkpoint: str | None

    def figures(self, period: MeasurePeriod) -> PeriodFigures:
        return replace(self._ask(period, PeriodFigures), checkpoint=self.checkpoint)

    async def report_pages(self, period: MeasurePeriod, section: Section) -> AsyncIterator[list[Status]]:
        search = section_of(period, section)
        while (page := self._ask(search, StatusPage)).next:
            yield page.items
            search = replace(search, cursor=page.next)
        yield page.items

    def _ask(self, query: AnyQuery, kind: type[T]) -> T:
        found = self.database.look_up(partial(answer, query=query, present=self.present))
        return msgspec.json.decode(encode(found), type=kind)


@asynccontextmanager
async def as_of(log: LiveLog, at: datetime, advance: Callable[[int, int], None]) -> AsyncIterator[Past]:
    log, seal = await log.sealed()
    end = await log.position_at(at)
    with TemporaryDirectory(prefix="disthealth-") as folder, closing(Database(Path(folder, "past.sqlite"))) as database:
        state, last_stored = database.state, None
        async for batch in read(log.bus, names.EVENTS, until=end):
            for entry in batch:
                state.apply(entry, decode_event(entry.payload))
                last_stored = moment(entry.stored_ns)
            state.unpublished.clear()
            advance(state.ledger.position, end)
        # With nothing logged since, the monitor has not been back.
        stopped = last_stored if end == log.extent.events else await _next_interruption(log, end)
        checkpoint = seal.checkpoint(state.tree) if isinstance(seal, Signer) else seal.note if seal else None
        yield Past(database, state.present(at, stopped), checkpoint)


async def _next_interruption(log: LiveLog, after: int) -> datetime | None:
    """When it began. The log tells of a stop only when it is over."""
    async with aclosing(read(log.bus, names.EVENTS, after, until=log.extent.events, subject=names.MONITOR)) as batches:
        async for batch in batches:
            for entry in batch:
                if isinstance(event := decode_event(entry.payload), Resumed):
                    return event.data.since
    return None
