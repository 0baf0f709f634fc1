"""Which certificates we trust, for the web, the broker and the mail server alike."""

import ssl
from pathlib import Path

from disthealth.errors import DisthealthError


def trusting(ca_bundle: Path | None, *, only: bool = False) -> ssl.SSLContext:
    """The certificates in a file, beside the system's or `only` those."""
    try:
        context = ssl.create_default_context(cafile=ca_bundle if only else None)
        if ca_bundle and not only:
            context.load_verify_locations(ca_bundle)
    except OSError as error:
        raise DisthealthError(f"Cannot use {ca_bundle} as a CA bundle: {error.strerror}.") from error
    # Python 3.13 turns this on, and then refuses home-made authorities that browsers and curl accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
