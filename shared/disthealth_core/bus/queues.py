"""Consuming a work queue with FastStream.

Its decoder gives the handler a typed message, and one middleware acknowledges it or sets it aside with the reason.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec
from faststream import AckPolicy, BaseMiddleware
from faststream.nats import JStream, NatsBroker, PullSub
from faststream.nats.message import NatsMessage
from faststream.nats.security import NatsCredentials, NatsSecurity
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from disthealth.errors import BusError
from disthealth_core.bus.aside import set_aside
from disthealth_core.bus.connection import BUS_ERRORS, Bus, client_options, explain, persistently, tls_of
from disthealth_core.bus.streams import declare_queue, passed_over
from disthealth_core.messages.events import DECODING_ERRORS

_UPKEEP_S = 2.0
_START_S, _STOP_S = 10.0, 1.0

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
        self._decoder = msgspec.json.Decoder(message_type)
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
        await declare_queue(self._bus, self._stream, self._queue)
        broker, queue = self._broker(), self._queue
        subscriber = partial(broker.subscriber, stream=JStream(self._stream, declare=False), no_reply=True)

        async def handler(value: T) -> None:
            await self._handle(value, broker.context.get_local("message").raw_message)

        if queue.deliver_group:
            subscriber(queue.filter_subject, queue.deliver_group, max_workers=self._slots)(handler)
        else:
            # A subscriber for each slot: one with several workers would take messages that it has no room for.
            for _ in range(self._slots):
                subscriber(queue.filter_subject, durable=queue.durable_name, pull_sub=PullSub(timeout=1.0))(handler)
        try:
            await _within(_START_S, broker.start())
        except BaseException:
            await _stop(broker)
            raise
        return broker

    def _broker(self) -> NatsBroker:
        address = self._bus.address
        if address.credentials:
            security: NatsSecurity = NatsCredentials(str(address.credentials), ssl_context=tls_of(address))
        else:
            security = NatsSecurity(ssl_context=tls_of(address))
        return NatsBroker(
            **client_options(address),
            security=security,
            error_cb=_note_error,
            logger=None,
            graceful_timeout=None,
            # The default policy drops a message for good on any error.
            ack_policy=AckPolicy.MANUAL,
            middlewares=[partial(_Settling, bus=self._bus, in_hand=self._in_hand)],
            # msgspec goes from the bytes to the handler's type in one step, so FastStream has nothing to convert.
            decoder=self._decode,
            apply_types=False,
            serializer=None,
        )

    async def _decode(self, message: NatsMessage) -> T:
        try:
            return self._decoder.decode(message.body)
        except DECODING_ERRORS as error:
            raise UnusableMessageError(f"It is malformed: {error}") from error

    async def _keep_up(self) -> None:
        """Keep the claims of long jobs alive, and make the durable anew if it was deleted or is out of step."""
        try:
            for message in list(self._in_hand.values()):
                await _within(_UPKEEP_S, message.in_progress())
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


class _Settling(BaseMiddleware[Any, Any]):
    """A message leaves its queue once it is handled or set aside, and in no other case."""

    def __init__(self, message: Msg, /, *, context: Any, bus: Bus, in_hand: dict[int, Msg]) -> None:
        super().__init__(message, context=context)
        self._bus, self._in_hand = bus, in_hand

    async def on_receive(self) -> None:
        self._in_hand[id(self.msg)] = self.msg

    async def after_processed(self, _: object = None, error: BaseException | None = None, __: object = None) -> bool:
        message = self._in_hand.pop(id(self.msg))
        # We are stopping, or the connection is closed for good.
        if isinstance(error, BusError | asyncio.CancelledError):
            return False
        if error is not None:
            reason = str(error)
            if not isinstance(error, UnusableMessageError):
                log.error("A message on %s met a bug in disthealth.", message.subject, exc_info=error)
                reason = f"It met a bug in disthealth: {error!r}"
            await set_aside(self._bus, delivery_id(message), message.subject, message.data, reason)
        with suppress(*BUS_ERRORS):
            await message.ack()
        return True


def delivery_id(message: Msg) -> str:
    """The same for each delivery of one message."""
    about = message.metadata
    return f"{about.stream}-{about.sequence.stream}-{int(about.timestamp.timestamp())}"


async def _note_error(error: Exception) -> None:
    log.debug("Bus error: %r", error)


async def _stop(broker: NatsBroker) -> None:
    # Stopping drains, which waits for a broker that may be gone.
    with suppress(Exception):
        connection = broker.connection
        try:
            await _within(_STOP_S, broker.stop())
        finally:
            await _within(_STOP_S, connection.close())


async def _within(seconds: float, call: Coroutine[Any, Any, None]) -> None:
    """In a task of its own. FastStream's connection is plain nats-py, which may swallow a cancellation of ours."""
    task = asyncio.create_task(call)
    try:
        if not (await asyncio.wait([task], timeout=seconds))[0]:
            raise TimeoutError
        task.result()
    finally:
        task.cancel()
