"""From a URL as somebody wrote it to the one that is requested."""

import re
import socket
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote

from yarl import URL

from disthealth_core.http.failures import RequestFailedError
from disthealth_core.urls import URL_CHARS, split_login

URL_CHARACTERS = "%/:?#[]@!$&'()*+,;=~"
_UNCHECKED_SCHEMES = ("ftp", "ftps", "sftp", "s3", "gs", "rsync")
# Nearly every URL needs no escaping, and has no dot segments to remove.
_PLAIN = re.compile(
    r"https?://[a-z0-9][a-z0-9.-]*(?::[1-9][0-9]{0,4})?(?:/(?!\.)[\w.~%+=,-]*)+(?:\?[\w.~%+=&-]+)?", re.A
)


def requestable(url: str) -> URL:
    """Raises RequestFailedError for a URL that cannot be requested."""
    if len(url) >= URL_CHARS:
        # What we kept of it is another URL, and a 404 there would be our doing.
        message = f"The URL has {URL_CHARS:,} characters or more, which is more than we keep."
        raise RequestFailedError("url-too-long", message)
    scheme, colon, _ = url.partition(":")
    if colon and scheme in _UNCHECKED_SCHEMES:
        raise RequestFailedError("not-checked", f"Only http and https URLs are checked, and this leads to {scheme}.")
    if scheme == "file":
        raise RequestFailedError("invalid-url", "This is a relative or file: URL, which nobody else can request.")
    if not colon or scheme not in ("http", "https"):
        raise RequestFailedError("invalid-url", "This is not a URL that starts with https:// or http://.")
    try:
        target = URL(url if _PLAIN.fullmatch(url) and "xn--" not in url else _escaped(url), encoded=True)
        address = _respelt_address(target.raw_host or "")
    except ValueError as error:
        raise RequestFailedError("invalid-url", f"This is not a valid URL ({str(error).rstrip('.')}).") from None
    return target.with_host(address) if address else target


def redirected(url: URL, status: int, location: str) -> tuple[URL, str | None]:
    """Where a `Location` header leads, and any login in it. Header values are Latin-1, which keeps their bytes."""
    if not location.strip():
        raise RequestFailedError("http-error", f"The redirect ({status}) names no location.", status=status)
    target, login = split_login(quote(location.encode("latin-1").strip(), URL_CHARACTERS))
    try:
        return requestable(str(url.join(URL(target, encoded=True)))), login
    except (ValueError, RequestFailedError) as error:
        if isinstance(error, RequestFailedError) and error.outcome == "not-checked":
            raise
        message = f"The redirect leads nowhere: {target.partition('?')[0]}"
        raise RequestFailedError("http-error", message, status=status) from None


def _escaped(url: str) -> str:
    """httpx escapes only what it must, where yarl would also respell what a signed URL needs unchanged."""
    import httpx

    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise ValueError(error) from None
    if not parsed.host or "%" in parsed.host or not 0 < (parsed.port or 80) < 65536:
        raise ValueError("it has no proper host and port")
    return str(parsed)


@lru_cache(maxsize=4096)
def _respelt_address(host: str) -> str | None:
    """2130706433 and 0x7f.1 are addresses too, and browsers read them so."""
    with suppress(OSError):
        canonical = socket.inet_ntoa(socket.inet_aton(host))
        return None if canonical == host else canonical
    return None
