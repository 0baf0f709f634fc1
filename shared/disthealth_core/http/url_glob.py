"""Globs over URLs. `*` is any text and `?` any one character; brackets are plain, since IPv6 addresses have them.

A glob's scheme and host are matched apart from its path. Otherwise `https://*.example.org/*` would match
`https://stranger.test/.example.org/`, and send a stranger the rule's headers.
"""

import re
from contextlib import suppress
from unicodedata import normalize
from urllib.parse import unquote

_PARTS = re.compile(r"([^/?#]*://[^/?#]*)(.*)", re.DOTALL)
# URLs are matched without theirs, so a glob that was copied from a catalogue must lose it too.
_LOGIN = re.compile(r"^([^/?#]*://)[^/?#]*@")
_PUNYCODE = re.compile(r"(?<=[./])xn--[a-z0-9-]+")
# A host in full, or the subdomains of a domain that has at least two labels. The scheme and the port may be stars.
_NAMED_HOST = re.compile(r".*://(?:[^*]+?|[^:]*\*[^*:]*\.[^*:.]+\.[^*:.\d][^*:]*)(?::[\d*]+)?")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")


class UrlGlob:
    def __init__(self, text: str) -> None:
        """Raises ValueError for a glob that no URL could match."""
        self.text = _LOGIN.sub(r"\1", text.strip())
        origin, path = split_origin(self.text)
        if not (origin or self.text.startswith("*")):
            raise ValueError("must start with https://, http:// or *")
        if origin.endswith("*") and not _PARTS.sub(r"\2", self.text):
            path = "*"
        self.names_its_origin = bool(origin) and "*" not in origin
        self.names_its_host = bool(_NAMED_HOST.fullmatch(origin))
        self._origin, self._path = _compiled(origin) if origin else None, _compiled(path)

    def match(self, origin: str, path: str) -> str | None:
        """What the last `*` of the path matched, up to the end of that segment. None when the URL does not match.

        The arguments are what `split_origin` gives.
        """
        if self._origin and not self._origin.fullmatch(origin):
            return None
        found = self._path.fullmatch(path if self._origin else origin + path)
        return found and found[1]


def split_origin(url: str) -> tuple[str, str]:
    """The origin, and the path with its query, each in one spelling."""
    parts = _PARTS.match(url)
    if parts is None:
        return "", _decoded(url)
    origin = _PUNYCODE.sub(_in_unicode, _DEFAULT_PORT.sub(r"\1\2", parts[1].lower()))
    return normalize("NFC", origin), _decoded(parts[2] if parts[2].startswith("/") else f"/{parts[2]}")


def _decoded(text: str) -> str:
    return normalize("NFC", unquote(text))


def _in_unicode(label: re.Match[str]) -> str:
    with suppress(UnicodeError):
        return label[0].encode().decode("idna")
    return label[0]


def _compiled(glob: str) -> re.Pattern[str]:
    first, *others = glob.split("*")
    if not others:
        return re.compile(f"{_plain(first)}()", re.DOTALL)
    *middle, last = others
    name, slash, rest = last.partition("/")
    # Atomic groups keep a long URL from making several stars backtrack.
    stars = "".join(f"(?>.*?{_plain(part)})" for part in middle)
    return re.compile(f"{_plain(first)}{stars}(.*{_plain(name)}){_plain(slash + rest)}", re.DOTALL)


def _plain(text: str) -> str:
    return ".".join(map(re.escape, text.split("?")))
