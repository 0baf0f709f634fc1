"""One connection to the broker, which reconnects for ever once it is made."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, ParamSpec, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.aio.subscription import Subscription

from disthealth.errors import BusError
from disthealth_core.bus.group_commit import GroupCommit
from disthealth_core.bus.refusals import STORE_IS_FULL, Refusals
from disthealth_core.settings import Address
from disthealth_core.text import tidy
from disthealth_core.tls import trusting

# What a call to the broker raises when the broker, or the way to it, is in trouble.
BUS_ERRORS = (nats.errors.Error, OSError, BusError)
REQUEST_TIMEOUT_S = 3.0
FULL_STORE = "its store is full (max_file_store, or the account's limit)"
NO_MESSAGE, WRONG_LAST_SEQUENCE = 10037, (10071, 10164)
# These error codes are answers, which another try would not change.
_ANSWERS = (NO_MESSAGE, *WRONG_LAST_SEQUENCE)
_RETRY_S = 0.25
_HANG_UP_S = 4.0
_QUIET_S, _COMPLAIN_EVERY_S = 2.0, 60.0
# For the whole process, since hundreds of tasks may be waiting for the same thing.
_next_complaint: dict[str, float] = {}

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger("disthealth.bus")


def client_options(address: Address) -> dict[str, Any]:
    return {
        "servers": address.servers,
        "name": "disthealth",
        "inbox_prefix": address.inbox,
        # Out of reconnects, a pull subscriber spins and a follower goes deaf.
        "max_reconnect_attempts": -1,
        "reconnect_time_wait": _RETRY_S,
        # A frozen server closes no socket; unanswered pings are the only sign.
        "ping_interval": 2,
        "max_outstanding_pings": 2,
    }


def tls_of(address: Address) -> ssl.SSLContext | None:
    if not (address.ca or address.certificate or address.servers[0].startswith("tls://")):
        return None
    context = trusting(address.ca, only=True)
    if address.certificate:
        context.load_cert_chain(address.certificate, address.key)
    return context


def _mended(method: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """A call of nats-py that honours a cancellation, and that reports a closed socket as a lost connection."""

    async def guarded(*arguments: P.args, **keywords: P.kwargs) -> T:
        task = asyncio.current_task()
        assert task is not None
        requests = task.cancelling()
        try:
            return await method(*arguments, **keywords)
        except RuntimeError as error:
            # uvloop's answer to a write on a socket that has closed before nats-py noticed.
            if "the handler is closed" not in str(error):
                raise
            raise ConnectionResetError("the connection was lost") from error
        finally:
            if task.cancelling() > requests:
                raise asyncio.CancelledError

    return guarded


class _Client(Client):
    """nats-py swallows a cancellation that lands while it flushes, or together with a reply.

    A service would then ignore its stop signal, and a scheduler the loss of its lease.
    """

    request = _mended(Client.request)
    publish = _mended(Client.publish)

    async def subscribe(self, *arguments: Any, **keywords: Any) -> Subscription:
        subscription = await _mended(super().subscribe)(*arguments, **keywords)
        subscription.unsubscribe = _mended(subscription.unsubscribe)  # type: ignore[method-assign]
        return subscription


class Bus:
    def __init__(self, address: Address, *, quiet: bool = False) -> None:
        self.address, self._quiet = address, quiet
        self.refusals, self.group_commit = Refusals(), GroupCommit()
        # By stream: whether it takes atomic batches, as found on the present connection.
        self.takes_batches: dict[str, bool] = {}
        self.nats: Client = _Client()
        self.jetstream = self.nats.jetstream(timeout=REQUEST_TIMEOUT_S)
        self._closed = asyncio.Event()
        self._last_error: Exception | None = None
        self._lost = self._leaving = False
        # On the monotonic clock. What was sent before this may have passed through a broker that was killed since.
        self.unbroken_since = time.monotonic()

    @cached_property
    def patient(self) -> "Bus":
        """The same connection, on which each read, write and query is repeated until the broker takes it."""
        twin = object.__new__(_PatientBus)
        twin.__dict__ = self.__dict__
        return twin

    async def attempt(self, what: str, call: Callable[[], Awaitable[T]]) -> T:
        return await call()

    async def until_closed(self) -> None:
        """The client gives up only on errors that reconnecting cannot mend, such as revoked credentials."""
        await self._closed.wait()
        raise BusError(f"The broker at {self.address} closed the connection: {explain(self.nats.last_error)}")

    async def _open(self, patience_s: float | None) -> None:
        async def on_error(error: Exception) -> None:
            self._last_error = error
            log.debug("Bus error: %r", error)

        async def on_disconnected() -> None:
            self.unbroken_since = time.monotonic()
            self.takes_batches.clear()
            if not (self._leaving or self._lost or self._quiet):
                self._lost = True
                log.warning("Lost the broker at %s; reconnecting.", self.address)

        async def on_reconnected() -> None:
            if self._lost:
                log.info("Reconnected to the broker.")
            self._lost = False

        async def on_closed() -> None:
            self._closed.set()

        credentials = self.address.credentials
        connecting = asyncio.ensure_future(
            self.nats.connect(
                **client_options(self.address),
                tls=tls_of(self.address),
                user_credentials=credentials and str(credentials),
                error_cb=on_error,
                disconnected_cb=on_disconnected,
                reconnected_cb=on_reconnected,
                closed_cb=on_closed,
            )
        )
        try:
            await self._wait_for(connecting, patience_s)
        finally:
            connecting.cancel()

    async def _wait_for(self, connecting: asyncio.Future[None], patience_s: float | None) -> None:
        waited_s, told = 0.0, self._quiet
        while not (await asyncio.wait([connecting], timeout=0.1))[0]:
            waited_s += 0.1
            if self._last_error is None:
                continue
            complaint = f"Cannot reach the broker at {self.address}: {explain(self._last_error)}."
            if isinstance(self._last_error, ssl.SSLError) or "authoriz" in str(self._last_error).lower():
                raise BusError(f"{complaint} Check the credentials and the --nats-* options.")
            # A server that turns us away may hang up before we have read why. Another try usually tells.
            if isinstance(self._last_error, BrokenPipeError | ConnectionResetError) and waited_s < _HANG_UP_S:
                continue
            # A silent server takes two seconds to fail, and the next in the list may be fine.
            if patience_s is not None and waited_s >= patience_s + 2.5 * (len(self.address.servers) - 1):
                raise BusError(f"{complaint} Start `disthealth up`, or name another broker with --nats.")
            if patience_s is None and not told:
                told = True
                log.warning("%s Waiting for it.", complaint)
        connecting.result()

    async def _close(self) -> None:
        self._leaving = True
        with suppress(*BUS_ERRORS, RuntimeError):
            async with asyncio.timeout(1):
                await self.nats.close()


class _PatientBus(Bus):
    async def attempt(self, what: str, call: Callable[[], Awaitable[T]]) -> T:
        return await persistently(what, call)


@asynccontextmanager
async def connected(address: Address, patience_s: float | None = 0.0, *, quiet: bool = False) -> AsyncIterator[Bus]:
    """With a patience of None, wait for a broker that is not there yet. A `quiet` one logs no lost connection."""
    bus = Bus(address, quiet=quiet)
    try:
        try:
            await bus._open(patience_s)
        except (nats.errors.Error, OSError, ValueError) as error:
            raise BusError(f"Cannot connect to the broker at {address}: {explain(error)}.") from error
        yield bus
    finally:
        await bus._close()


async def persistently(what: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Try until the broker takes it. `what` completes "Cannot ..." in the log."""
    started = time.monotonic()
    while True:
        try:
            return await attempt()
        except nats.errors.ConnectionClosedError as error:
            raise BusError(f"Cannot {what}: {explain(error)}.") from error
        except BUS_ERRORS as error:
            if getattr(error, "err_code", None) in _ANSWERS:
                raise
            # A leader election or a restart takes a few tries, and is not worth a line.
            if (now := time.monotonic()) - started > _QUIET_S and now > _next_complaint.get(what, 0):
                _next_complaint[what] = now + _COMPLAIN_EVERY_S
                log.warning("Cannot %s: %s. Still trying.", what, explain(error).rstrip("."))
            await asyncio.sleep(_RETRY_S)


def explain(error: BaseException | None) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there"
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if getattr(error, "err_code", None) in STORE_IS_FULL:
        return FULL_STORE
    if isinstance(error, nats.errors.NoRespondersError):
        return "its JetStream is not in service"
    return tidy(getattr(error, "description", None) or str(error).removeprefix("nats: ") or type(error).__name__)
