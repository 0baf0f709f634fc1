"""Writes that wait at the same time go out together, so that they share one sync of the broker's disk."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

# nats-server takes 1,000 messages in one batch.
MAX_BATCH = 500


class Outgoing(NamedTuple):
    subject: str
    payload: bytes
    headers: dict[str, str]


_Send = Callable[[Sequence[Outgoing]], Awaitable[bool]]


class _Offer(NamedTuple):
    messages: Sequence[Outgoing]
    is_stored: asyncio.Future[bool]


class GroupCommit:
    """A write never waits for company: a batch is whatever arrived while the one before it was under way."""

    def __init__(self) -> None:
        self._waiting: deque[_Offer] = deque()
        self._sending: asyncio.Task[None] | None = None

    async def offer(self, messages: Sequence[Outgoing], send: _Send) -> bool:
        """What `send` answers for the batch that holds these messages, of which there are at most `MAX_BATCH`."""
        self._waiting.append(offer := _Offer(messages, asyncio.get_running_loop().create_future()))
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all(send))
        return await offer.is_stored

    async def _send_all(self, send: _Send) -> None:
        while self._waiting:
            batch, is_stored = self._next_batch(), False
            try:
                if wanted := [one for offer in batch if not offer.is_stored.cancelled() for one in offer.messages]:
                    is_stored = await send(wanted)
            finally:
                for offer in batch:
                    if not offer.is_stored.done():
                        offer.is_stored.set_result(is_stored)

    def _next_batch(self) -> list[_Offer]:
        batch = [self._waiting.popleft()]
        room = MAX_BATCH - len(batch[0].messages)
        while self._waiting and (room := room - len(self._waiting[0].messages)) >= 0:
            batch.append(self._waiting.popleft())
        return batch
