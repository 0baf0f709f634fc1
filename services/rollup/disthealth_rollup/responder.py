"""The rollup's side of request and reply."""

import asyncio
import time
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from nats.aio.msg import Msg

from disthealth.documents import Summary
from disthealth_core.bus import names
from disthealth_core.bus.asking import REFUSAL_HEADER
from disthealth_core.bus.connection import BUS_ERRORS, Bus, explain
from disthealth_core.caches import STORAGE_ERRORS
from disthealth_core.checkpoints import Tree
from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_core.messages.queries import (
    AnyQuery,
    BadQueryError,
    MeasurePeriod,
    Overview,
    PeriodFigures,
    ProbeTimes,
    SignCheckpoint,
)
from disthealth_core.records.monitor import LAST, LAST_WATCHED
from disthealth_core.records.signing import signed, signer_of
from disthealth_rollup.store.answers import answer, is_lookup
from disthealth_rollup.store.database import Storage

CATCHING_UP = "The rollup is still reading the log."
_QUERIES: msgspec.json.Decoder[AnyQuery] = msgspec.json.Decoder(AnyQuery)
_MOST_WAITING = 200
# An asker repeats its query after two seconds. The repeat of a query this slow waits for the answer under way.
_SLOW_S = 1.0


class Histogram:
    """How long probes took."""

    BOUNDS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0)

    def __init__(self) -> None:
        self._counts, self._sum_s = [0] * (len(self.BOUNDS_S) + 1), 0.0

    def add(self, took_s: float) -> None:
        self._counts[bisect_left(self.BOUNDS_S, took_s)] += 1
        self._sum_s += took_s

    def times(self) -> ProbeTimes:
        *counts, total = accumulate(self._counts)
        return ProbeTimes(bounds_s=self.BOUNDS_S, counts=tuple(counts), total=total, sum_s=self._sum_s)


class _Answer(NamedTuple):
    payload: bytes
    # Whose fault it is that the payload is a complaint: "query" or "rollup".
    refusal: str | None = None


class Responder:
    def __init__(self, bus: Bus, storage: Storage) -> None:
        self._bus, self._storage = bus, storage
        # Why there are no answers now.
        self.trouble: str | None = CATCHING_UP
        self.probe_times = Histogram()
        self._under_way: dict[bytes, tuple[float, list[Msg]]] = {}
        self._waiting = 0
        self._last_watched: datetime | None = None

    async def run(self) -> None:
        await self._note_last_watched()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow_last_watched())
            subscription = await self._bus.nats.subscribe(names.QUERY, queue="rollup", cb=partial(self._receive, group))
            try:
                await self._storage.database.verify()
                await asyncio.Future()
            finally:
                with suppress(*BUS_ERRORS):
                    await subscription.unsubscribe()

    async def _receive(self, group: asyncio.TaskGroup, request: Msg) -> None:
        try:
            query = _QUERIES.decode(request.data)
        except DECODING_ERRORS as error:
            return await self._reply(request, _Answer(str(error).encode(), "query"))
        if is_lookup(query):
            return await self._reply(request, await self._answer(query))
        started, askers = self._under_way.get(request.data, (0.0, []))
        if askers and time.monotonic() - started > _SLOW_S:
            askers.append(request)
        elif self._waiting >= _MOST_WAITING:
            await self._reply(request, _Answer(b"The rollup has too many queries to answer.", "rollup"))
        else:
            # A group that is shutting down takes no more tasks.
            with suppress(RuntimeError):
                group.create_task(self._answer_in_turn(query, request))
        return None

    async def _answer_in_turn(self, query: AnyQuery, request: Msg) -> None:
        askers = [request]
        is_first = self._under_way.setdefault(request.data, (time.monotonic(), askers))[1] is askers
        self._waiting += 1
        found = await self._answer(query)
        self._waiting -= 1
        if is_first:
            del self._under_way[request.data]
        for asker in askers:
            await self._reply(asker, found)

    async def _answer(self, query: AnyQuery) -> _Answer:
        database = self._storage.database
        state = database.state
        position, sequence, updates = state.ledger.position, state.ledger.sequence, state.ledger.updates
        if self.trouble or database.failure or position < query.at_least:
            return _Answer((self.trouble or CATCHING_UP).encode(), "rollup")
        tree = Tree(state.tree.size, state.tree.subtrees)
        work = partial(answer, query=query, present=state.present(datetime.now(UTC), self._last_watched))
        try:
            found = database.look_up(work) if is_lookup(query) else await database.read(work)
        except BadQueryError as error:
            return _Answer(str(error).encode(), "query")
        except STORAGE_ERRORS as error:
            return _Answer(f"The rollup cannot read its database: {error}.".encode(), "rollup")
        if isinstance(found, Summary):
            times = self.probe_times.times()
            found = Overview(
                summary=found,
                probe_times=times,
                position=position,
                sequence=sequence,
                updates=updates,
                probed_at=state.probed_at,
            )
        elif isinstance(query, SignCheckpoint | MeasurePeriod):
            try:
                checkpoint = signed(await signer_of(self._bus), tree)
            except BUS_ERRORS as error:
                return _Answer(f"The rollup cannot read its signing key: {explain(error)}.".encode(), "rollup")
            found = replace(found, checkpoint=checkpoint.note) if isinstance(found, PeriodFigures) else checkpoint
        return _Answer(encode(found))

    async def _note_last_watched(self) -> None:
        self._last_watched = await LAST_WATCHED.get(self._bus.patient, LAST)

    async def _follow_last_watched(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._note_last_watched()

    async def _reply(self, request: Msg, found: _Answer) -> None:
        if request.reply:
            with suppress(*BUS_ERRORS):
                headers = {REFUSAL_HEADER: found.refusal} if found.refusal else None
                await self._bus.nats.publish(request.reply, found.payload, headers=headers)
