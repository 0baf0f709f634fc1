"""The two kinds of TLS that we offer. Both verify certificates, and neither goes below TLS 1.2."""

import os
import ssl
from functools import cache
from pathlib import Path

from disthealth.errors import DisthealthError

_CURRENT = "@SECLEVEL=2:ECDHE+AESGCM:ECDHE+CHACHA20:DHE+AESGCM:DHE+CHACHA20:!aNULL:!aDSS"
# What curl also takes: RSA key exchange and CBC. Only a server that refuses the current suites is offered these.
_OLD = "@SECLEVEL=2:HIGH:!aNULL:!eNULL:!aDSS:!PSK:!SRP"


@cache
def tls_context(ca_bundle: Path | None, *, old: bool) -> ssl.SSLContext:
    # Without a descriptor, OpenSSL would load no certificates and say nothing. This raises the reason.
    os.close(os.open(os.devnull, os.O_RDONLY))
    context = ssl.create_default_context()
    context.set_ciphers(_OLD if old else _CURRENT)
    # Python 3.13 turns this on, and then refuses certificates that browsers accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    try:
        if ca_bundle:
            context.load_verify_locations(ca_bundle)
    except OSError as error:
        raise DisthealthError(f"Cannot use {ca_bundle} as a CA bundle: {error.strerror}.") from error
    return context


def may_need_old_suites(cause: OSError) -> bool:
    """A server that shares no suite with us sends an alert, or just hangs up."""
    is_refusal = isinstance(cause, ssl.SSLError | ConnectionResetError | ConnectionAbortedError)
    return is_refusal and not isinstance(cause, ssl.SSLCertVerificationError)


def is_old_suite(name: str) -> bool:
    """By OpenSSL's name for it. Those of TLS 1.3 start with TLS_."""
    return not (name.startswith(("TLS_", "ECDHE-", "DHE-")) and ("GCM" in name or "CHACHA20" in name))
