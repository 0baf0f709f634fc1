"""Writes that wait at the same time go out together, so that they share one sync of the broker's disk."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

# nats-server takes 1,000 messages in one batch.
MAX_BATCH = 500


class Outgoing(NamedTuple):
    subject: str
    payload: bytes
    headers: dict[str, str]


class GroupCommit:
    """A write never waits for company: a batch is whatever arrived while the one before it was under way."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Outgoing, asyncio.Future[bool]]] = []
        self._sending: asyncio.Task[None] | None = None

    async def offer(self, message: Outgoing, send: Callable[[Sequence[Outgoing]], Awaitable[bool]]) -> bool:
        """What `send` answers for the batch that holds this message."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((message, answer))
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all(send))
        return bool(await answer)

    async def _send_all(self, send: Callable[[Sequence[Outgoing]], Awaitable[bool]]) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            is_stored = False
            try:
                if wanted := [message for message, answer in batch if not answer.cancelled()]:
                    is_stored = await send(wanted)
            finally:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_result(is_stored)
