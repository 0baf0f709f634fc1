"""Consuming a work queue with FastStream: decode, handle, acknowledge, or set aside with the reason."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
from faststream import AckPolicy
from faststream.nats import JStream, NatsBroker, PullSub
from faststream.nats.message import NatsMessage
from faststream.nats.security import NatsCredentials, NatsSecurity
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from disthealth.errors import BusError
from disthealth_core.bus.aside import set_aside
from disthealth_core.bus.connection import BUS_ERRORS, Bus, explain, persistently
from disthealth_core.bus.streams import declare_queue, passed_over
from disthealth_core.messages.events import DECODING_ERRORS

_UPKEEP_S = 2.0

T = TypeVar("T")
log = logging.getLogger("disthealth.bus")


class UnusableMessageError(Exception):
    """Raised by a handler for a message that no retry can mend."""


class Consumer(Generic[T]):
    """`handle` retries the bus by itself, so a message is acknowledged only when its result is stored."""

    def __init__(
        self,
        bus: Bus,
        stream: str,
        queue: ConsumerConfig,
        message_type: type[T],
        handle: Callable[[T, Msg], Awaitable[None]],
        slots: int = 1,
    ) -> None:
        self._bus, self._stream, self._queue, self._handle, self._slots = bus, stream, queue, handle, slots
        self._decode = msgspec.json.Decoder(message_type).decode
        self._in_hand: dict[int, Msg] = {}
        self._passed_over: int | None = None
        self.trouble: str | None = None
        self.started = asyncio.Event()

    async def run(self) -> None:
        broker = await persistently("subscribe to a work queue", self._start)
        self.started.set()
        try:
            while not broker.connection.is_closed:
                await asyncio.sleep(_UPKEEP_S)
                await self._keep_up()
            raise BusError(f"The broker closed the connection: {explain(broker.connection.last_error)}.")
        finally:
            await _stop(broker)

    async def _start(self) -> NatsBroker:
        address, queue = self._bus.address, self._queue
        await declare_queue(self._bus, self._stream, queue)
        if address.credentials:
            security: NatsSecurity = NatsCredentials(str(address.credentials), ssl_context=address.tls())
        else:
            security = NatsSecurity(ssl_context=address.tls())
        broker = NatsBroker(
            **address.options(),
            security=security,
            error_cb=_note_error,
            logger=None,
            graceful_timeout=None,
            # The default policy drops a message for good on any error.
            ack_policy=AckPolicy.MANUAL,
            # msgspec decodes the bytes in one step, where a bad message can be set aside.
            decoder=_undecoded,
            apply_types=False,
            serializer=None,
        )
        subject, stream = queue.filter_subject or "", JStream(self._stream, declare=False)
        if queue.deliver_group:
            broker.subscriber(subject, queue.deliver_group, stream=stream, max_workers=self._slots, no_reply=True)(
                self._receive
            )
        else:
            # A subscriber for each slot: one with several workers would take messages that it has no room for.
            for _ in range(self._slots):
                pull = PullSub(timeout=1.0)
                broker.subscriber(subject, stream=stream, durable=queue.durable_name, pull_sub=pull, no_reply=True)(
                    self._receive
                )
        try:
            await broker.start()
        except BaseException:
            await _stop(broker)
            raise
        return broker

    async def _receive(self, message: Msg) -> None:
        self._in_hand[id(message)] = message
        try:
            try:
                value = self._decode(message.data)
            except DECODING_ERRORS as error:
                raise UnusableMessageError(f"It is malformed: {error}") from error
            await self._handle(value, message)
        except UnusableMessageError as error:
            await self._set_aside(message, str(error))
        except BusError:
            return  # the connection is closed for good; the message stays in its queue
        except Exception as error:
            log.exception("A message on %s met a bug in disthealth.", message.subject)
            await self._set_aside(message, f"It met a bug in disthealth: {error!r}")
        finally:
            del self._in_hand[id(message)]
        with suppress(*BUS_ERRORS):
            await message.ack()

    async def _set_aside(self, message: Msg, reason: str) -> None:
        await set_aside(self._bus, delivery_id(message), message.subject, message.data, reason)

    async def _keep_up(self) -> None:
        """Keep the claims of long jobs alive, and make the durable anew if it was deleted or is out of step."""
        try:
            for message in list(self._in_hand.values()):
                await message.in_progress()
            await declare_queue(self._bus, self._stream, self._queue)
            before, self._passed_over = self._passed_over, await passed_over(self._bus, self._stream, self._queue)
            # Seen once, it may be an acknowledgement or a replica that is a moment behind.
            if before is not None and before == self._passed_over:
                log.warning("%s passes over messages. Reading it from its start.", self._stream)
                await self._bus.jetstream.delete_consumer(self._stream, self._queue.durable_name or "")
                await declare_queue(self._bus, self._stream, self._queue)
            self.trouble = None
        except BUS_ERRORS as error:
            self.trouble = f"Cannot consume {self._stream}: {explain(error)}."


def delivery_id(message: Msg) -> str:
    """The same for each delivery of one message."""
    about = message.metadata
    return f"{about.stream}-{about.sequence.stream}-{int(about.timestamp.timestamp())}"


async def _undecoded(message: NatsMessage) -> Msg:
    return message.raw_message


async def _note_error(error: Exception) -> None:
    log.debug("Bus error: %r", error)


async def _stop(broker: NatsBroker) -> None:
    # Stopping drains, which waits for a broker that may be gone.
    with suppress(Exception):
        connection = broker.connection
        try:
            async with asyncio.timeout(1):
                await broker.stop()
        finally:
            await connection.close()
