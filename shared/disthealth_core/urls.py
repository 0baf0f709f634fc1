"""URLs as catalogues write them, and the identity of a distribution."""

import re
from hashlib import sha256
from urllib.parse import quote

from disthealth.documents import Kind

URL_CHARS = 8192

_AUTHORITY = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://)(?:([^/?#]*)@)?([^/?#]*)")
# A password typed with a bare "/", "?" or "#": what follows the colon is no port, so it is not a host.
_UNESCAPED_LOGIN = re.compile(
    r"([A-Za-z][A-Za-z0-9+.-]*://)([^/?#@:\[\]]+:(?!\d*(?:[/?#]|$))[^@/?#]*[/?#][^@]*)@([^/?#]*)"
)
# A login where the "://" before it is mistyped or left out.
STRAY_LOGIN = re.compile(r"(?:^(?!mailto:)|(?<=/))[^/:@]+:[^/]*@")
_BLANK_OR_CONTROL = re.compile("[\x00-\x20\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_DEFAULT_PORTS = {"http://": ":80", "https://": ":443"}


def split_login(declared: str) -> tuple[str, str | None]:
    """The URL as we show and identify it, and the `user:password` that was in it."""
    url, login = declared.strip(), None
    if start := ("@" in url and _UNESCAPED_LOGIN.match(url)) or _AUTHORITY.match(url):
        scheme, login, host = start.groups()
        url = scheme.lower() + host.lower() + url[start.end() :]
    elif "@" in url:
        url = STRAY_LOGIN.sub("", url)
    url = _BLANK_OR_CONTROL.sub(lambda found: quote(found[0]), url.partition("#")[0])
    return url[:URL_CHARS], login or None


def normal_url(declared: str) -> str:
    return split_login(declared)[0]


def host_of(url: str) -> str:
    """Name and port: the unit that politeness is counted in."""
    start = _AUTHORITY.match(url)
    if start is None:
        return ""
    return start[3].removesuffix(_DEFAULT_PORTS.get(start[1], ""))


def distribution_id(url: str, media_type: str | None, kind: Kind) -> str:
    """Part of the log's format: the same declaration must have this id in every release."""
    flavour = "sparql" if kind == "sparql" else media_type or ""
    return sha256(f"{url}\n{flavour}".encode()).hexdigest()[:20]
