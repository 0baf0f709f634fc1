"""A request that got no usable answer, as an outcome for programs and a sentence for people."""

import errno
import os
import re
import socket
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime
from http import HTTPStatus
from typing import get_args

import aiohttp

from disthealth.documents import Notice, Outcome
from disthealth_core.http.guard import BLOCKED
from disthealth_core.messages.fingerprint import http_date
from disthealth_core.messages.observations import REASONS, Observation, Reason
from disthealth_core.text import tidy

# What we lack when a request fails with one of these. EADDRNOTAVAIL is a lack of ports, or of an IPv6 address.
_OWN_ERRNOS = frozenset(
    {
        errno.EMFILE,
        errno.ENFILE,
        errno.ENOMEM,
        errno.ENOBUFS,
        errno.ENOSPC,
        errno.EDQUOT,
        errno.EFBIG,
        errno.EADDRNOTAVAIL,
    }
)
LIBRARY_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)
_OUTCOMES: dict[str, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}
_ASK_AGAIN_S = 60.0
_PHRASES = {status.value: f" {status.phrase}" for status in HTTPStatus}


class RequestFailedError(Exception):
    """`problem` is the publisher's fault as an outcome, or the reason why nobody is at fault and nothing is judged."""

    def __init__(
        self,
        problem: Outcome | Reason,
        message: str,
        *,
        status: int | None = None,
        dropped: bool = False,
        timed_out: bool = False,
        retry_after_s: float | None = None,
        served: str | None = None,
    ) -> None:
        super().__init__(tidy(message))
        self.reason = REASONS.get(problem)
        self.outcome: Outcome = _OUTCOMES.get(problem, "not-checked")
        self.status, self.retry_after_s, self.served = status, retry_after_s, served
        # The connection was refused or broke, which a second try often mends.
        self.dropped = dropped
        self.timed_out = timed_out

    def observed(self) -> Observation:
        has_warning = self.reason not in (None, self.outcome)
        return Observation(
            outcome=self.outcome,
            status_code=self.status,
            message=str(self),
            served=self.served,
            retry_after_s=self.retry_after_s,
            warnings=(Notice(code=self.reason or "", message=str(self)),) if has_warning else (),
        )


def skipped(what: str = "it") -> RequestFailedError:
    return RequestFailedError("skipped", f"Not requested, since the policy skips {what}.")


def own_trouble(why: str) -> RequestFailedError:
    message = f"The machine that runs disthealth could not make this check: {why}."
    return RequestFailedError("own-trouble", message, retry_after_s=_ASK_AGAIN_S)


def own_trouble_in(error: BaseException) -> RequestFailedError | None:
    """The failure to report when the cause is our own lack of descriptors, memory or disk."""
    if isinstance(error, MemoryError) or (isinstance(error, socket.gaierror) and error.errno == socket.EAI_MEMORY):
        return own_trouble("it is out of memory")
    is_system_error = isinstance(error, OSError) and not isinstance(error, ssl.SSLError | socket.gaierror)
    return own_trouble(_reason(error)) if is_system_error and getattr(error, "errno", 0) in _OWN_ERRNOS else None


def timed_out(seconds: float) -> RequestFailedError:
    return RequestFailedError("network-error", f"Timeout: no answer within {seconds:g} s.", timed_out=True)


def failed_status(status: int, headers: Mapping[str, str]) -> RequestFailedError:
    outcome: Outcome
    match status:
        case 401 | 403:
            outcome = "auth-required"
        case 404 | 410:
            outcome = "not-found"
        case 429:
            outcome = "rate-limited"
        case _:
            outcome = "server-error" if 500 <= status < 600 else "http-error"
    message = f"The server answered {status}{_PHRASES.get(status, '')}."
    wait_s = retry_after_s(headers) if status in (429, 503) else None
    return RequestFailedError(outcome, message, status=status, retry_after_s=wait_s)


def translated(error: Exception, host: str) -> RequestFailedError:
    """aiohttp's and the system's errors are put into our words here, and nowhere else."""
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    if getattr(cause, "errno", None) == BLOCKED:
        return RequestFailedError("blocked", f"{host} is not a public address. Pass --allow-private to request it.")
    if ours := own_trouble_in(cause):
        return ours
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        # Our own way out is down, which says nothing about the distribution.
        return RequestFailedError("not-checked", f"Cannot connect to the proxy: {_reason(cause)}.", dropped=True)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        outcome: Outcome = "not-checked" if error.status in (403, 407) else "network-error"
        return RequestFailedError(outcome, f"The proxy answered {error.status} when asked for {host}.")
    if isinstance(cause, ssl.SSLCertVerificationError):
        return _network(f"TLS failure: the certificate of {host} is not accepted ({cause.verify_message}).")
    if isinstance(cause, ssl.SSLError):
        return _network(f"TLS failure: no secure connection to {host} ({getattr(cause, 'reason', None) or cause}).")
    if isinstance(cause, socket.gaierror) or isinstance(error, aiohttp.ClientConnectorDNSError):
        return _network(f"DNS failure: the name {host} does not resolve.")
    if isinstance(cause, ConnectionRefusedError):
        return _network(f"Connection refused by {host}.", dropped=True)
    if isinstance(error, aiohttp.ClientConnectorError):
        return _network(f"Cannot connect to {host}: {_reason(cause)}.", dropped=isinstance(cause, ConnectionError))
    if isinstance(error, aiohttp.ClientPayloadError):
        return _network("The body was cut short: the connection closed before its end.", dropped=True)
    if isinstance(error, aiohttp.ClientResponseError | aiohttp.http.HttpProcessingError):
        # A server that sends a body after HEAD spoils only the connection that was kept.
        # The parser goes on to quote the bytes, which may be a cookie.
        reason = tidy(" ".join(re.split(r"b['\"]|\n\n", error.message)[0].split()).rstrip(":. "), 120)
        return _network(f"The answer of {host} is not valid HTTP ({reason}).", dropped=True)
    if isinstance(error, ValueError):
        return RequestFailedError("invalid-url", f"This is not a valid URL ({error}).")
    return _network(f"Connection dropped by {host} before it had answered in full.", dropped=True)


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value):
        return float(value)
    # A date is measured against the server's own clock.
    until, now = http_date(value), http_date(headers.get("date")) or datetime.now(UTC)
    return min(max((until - now).total_seconds(), 0), 1e9) if until else None


def _network(message: str, *, dropped: bool = False) -> RequestFailedError:
    return RequestFailedError("network-error", message, dropped=dropped)


def _reason(cause: BaseException) -> str:
    number = getattr(cause, "errno", None)
    return os.strerror(number).lower() if number and number > 0 else str(cause) or type(cause).__name__
