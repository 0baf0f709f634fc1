"""The two kinds of TLS that we offer. Both verify certificates, and neither goes below TLS 1.2."""

import os
import ssl
from functools import cache
from pathlib import Path

from disthealth_core.tls import trusting

_CURRENT = "@SECLEVEL=2:ECDHE+AESGCM:ECDHE+CHACHA20:DHE+AESGCM:DHE+CHACHA20:!aNULL:!aDSS"
# What curl also takes: RSA key exchange and CBC. Only a server that refuses the current suites is offered these.
_OLD = "@SECLEVEL=2:HIGH:!aNULL:!eNULL:!aDSS:!PSK:!SRP"


@cache
def tls_context(ca_bundle: Path | None, *, old: bool) -> ssl.SSLContext:
    # Without a descriptor, OpenSSL would load no certificates and say nothing. This raises the reason.
    os.close(os.open(os.devnull, os.O_RDONLY))
    context = trusting(ca_bundle)
    context.set_ciphers(_OLD if old else _CURRENT)
    return context


def may_need_old_suites(cause: OSError) -> bool:
    """A server that shares no suite with us sends an alert, or just hangs up."""
    is_refusal = isinstance(cause, ssl.SSLError | ConnectionResetError | ConnectionAbortedError)
    return is_refusal and not isinstance(cause, ssl.SSLCertVerificationError)


def is_old_suite(name: str) -> bool:
    """By OpenSSL's name for it. Those of TLS 1.3 start with TLS_."""
    return not (name.startswith(("TLS_", "ECDHE-", "DHE-")) and ("GCM" in name or "CHACHA20" in name))
