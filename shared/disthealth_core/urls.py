"""URLs as catalogues write them, and the identity of a distribution."""

import re
from contextlib import suppress
from hashlib import sha256
from urllib.parse import quote

from disthealth.documents import Kind

URL_CHARS = 8192

_AUTHORITY = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://)(?:([^/?#]*)@)?([^/?#]*)")
# Nearly every URL has no capital in its host, and no login, fragment, blank or foreign letter.
_PLAIN = re.compile(r"https?://[a-z0-9.:-]++(?:/[!$-?A-~]*+)?")
# A password typed with a bare "/", "?" or "#": what follows the colon is no port, so it is not a host.
_UNESCAPED_LOGIN = re.compile(
    r"([A-Za-z][A-Za-z0-9+.-]*://)([^/?#@:\[\]]+:(?!\d*(?:[/?#]|$))[^@/?#]*[/?#][^@]*)@([^/?#]*)"
)
# A login where the "://" before it is mistyped or left out.
STRAY_LOGIN = re.compile(r"(?:^(?!mailto:)|(?<=/))[^/:@]+:[^/]*@")
_BLANK_OR_CONTROL = re.compile("[\x00-\x20\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_URL_CHARACTERS = "%/:?#[]@!$&'()*+,;=~"
_DEFAULT_PORTS = {"http://": ":80", "https://": ":443"}


def split_login(declared: str) -> tuple[str, str | None]:
    """The URL as we show and identify it, and the `user:password` that was in it."""
    if len(declared) <= URL_CHARS and _PLAIN.fullmatch(declared):
        return declared, None
    url, login = declared.strip(), None
    if start := ("@" in url and _UNESCAPED_LOGIN.match(url)) or _AUTHORITY.match(url):
        scheme, login, host = start.groups()
        url = scheme.lower() + host.lower() + url[start.end() :]
    elif "@" in url:
        url = STRAY_LOGIN.sub("", url)
    url = url.partition("#")[0]
    if " " in url or not url.isprintable():
        url = _BLANK_OR_CONTROL.sub(lambda found: quote(found[0]), url)
    return url[:URL_CHARS], login or None


def normal_url(declared: str) -> str:
    return split_login(declared)[0]


def host_of(url: str) -> str:
    """Name and port: the unit that politeness is counted in."""
    start = _AUTHORITY.match(url)
    if start is None:
        return ""
    return start[3].removesuffix(_DEFAULT_PORTS.get(start[1], ""))


def url_key(url: str) -> str:
    """Equal for URLs that make the same request, such as café.ttl and caf%c3%a9.ttl. A plain URL is its own key."""
    if url.isascii() and "%" not in url and ":80" not in url and ":443" not in url:
        return url
    if start := _AUTHORITY.match(url):
        host = host_of(url)
        with suppress(UnicodeError):
            host = host if host.isascii() else host.encode("idna").decode()
        url = start[1] + host + url[start.end() :]
    return _ESCAPE.sub(lambda escape: escape[0].upper(), quote(url, _URL_CHARACTERS + '"<>\\^`{|}', errors="replace"))


def distribution_id(url: str, media_type: str | None, kind: Kind) -> str:
    """Part of the log's format: the same declaration must have this id in every release."""
    flavour = "sparql" if kind == "sparql" else media_type or ""
    return sha256(f"{url}\n{flavour}".encode()).hexdigest()[:20]
