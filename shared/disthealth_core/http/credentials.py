"""What one visit may send and never show: logins, the policy's headers, cookies and keys in a query.

Servers repeat what they were sent, and name their staff, so whatever quotes a server or a file passes `hidden_in`.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote, unquote_to_bytes

from msgspec.structs import replace
from yarl import URL

from disthealth_core.content.findings import Parsed
from disthealth_core.formats import Format, guessed_format
from disthealth_core.secrets import MASK, masked, secrets_in

# Shorter values, such as "en" or "true", are no secrets, and hiding them would garble every word that has them.
_SHORTEST_SECRET, _SHORTEST_COOKIE = 5, 8
# A URL up to its query is matched first, so that an "@" in its path stays. A quotation may end inside an address.
_URL_OR_MAIL_ADDRESS = re.compile(
    r"""https?://[^\s?#"'<>,;|]*+"""
    r"|(?<![\w.+'%-])(?:[\w.+'-]|%(?!40))++(?:@|%40|&#0*64;|&#x0*40;|&commat;|\\u0040)"
    r"(?P<domain>[\w.-]*+…|(?:[\w-]++\.)+[^\W\d_][\w-]++)",
    re.IGNORECASE,
)
# Of a secret that a quotation cuts in two, fewer characters than this give nothing away.
_SHORTEST_PART = 4


def basic_authorization(login: str) -> str:
    return "Basic " + b64encode(unquote_to_bytes(login if ":" in login else f"{login}:")).decode()


def origin_of(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


def without_mail_addresses(text: str) -> str:
    def shown(found: re.Match[str]) -> str:
        domain = found["domain"]
        # Some countries share their two letters with a file's extension, but no domain of theirs starts as logo@2x.js.
        is_telling = domain and (len(domain.rpartition(".")[2]) > 2 or domain[0].isdigit())
        is_file_name = is_telling and guessed_format(domain) != Format()
        return found[0] if domain is None or is_file_name else f"{MASK}@{MASK}"

    may_have_one = "@" in text or "%40" in text or "&" in text or "\\u0040" in text
    return _URL_OR_MAIL_ADDRESS.sub(shown, text) if may_have_one else text


class Credentials:
    def __init__(self, url: URL, login: str | None = None) -> None:
        self._url, self.login = url, login
        self._logins = {origin_of(url): login} if login else {}
        self._policy_values: set[str] = set()
        # Most visits end after one request, so cookies are parsed only when another follows.
        self._cookies_set: list[tuple[URL, list[str]]] = []

    @property
    def were_sent(self) -> bool:
        """Then an answer's body may be private."""
        return bool(self._logins or self._policy_values or secrets_in(str(self._url)))

    def add_login(self, url: URL, login: str) -> None:
        self._logins[origin_of(url)] = login

    def add_cookies(self, url: URL, set_cookie: list[str]) -> None:
        self._cookies_set.append((url, set_cookie))

    def headers_for(self, url: URL, from_policy: Iterable[tuple[str, str]]) -> dict[str, str]:
        headers = {}
        if self._logins and (login := self._logins.get(origin_of(url))):
            headers["Authorization"] = basic_authorization(login)
        if self._cookies_set and (cookie := self._cookie_header(url)):
            headers["Cookie"] = cookie
        for name, value in from_policy:
            self._policy_values.add(value)
            headers[name] = f"{value}; {headers[name]}" if name == "Cookie" and name in headers else value
        return headers

    def hidden_in(self, text: str) -> str:
        for secret in sorted(set(self._secrets()), key=len, reverse=True):
            text = text.replace(secret, MASK)
            for size in range(min(len(secret), len(text)) - 1, _SHORTEST_PART - 1, -1) if "…" in text else ():
                text = text.replace(f"{secret[:size]}…", f"{MASK}…").replace(f"…{secret[-size:]}", f"…{MASK}")
        return without_mail_addresses(masked(text))

    def hidden_in_parse(self, parsed: Parsed) -> Parsed:
        """The names of columns count too, since a table without a header has its first row there."""
        if not (parsed.message or parsed.warnings or parsed.columns):
            return parsed
        hide = self.hidden_in
        return replace(
            parsed,
            message=parsed.message and hide(parsed.message),
            warnings=tuple(replace(one, message=hide(one.message)) for one in parsed.warnings),
            columns=tuple(
                replace(one, name=hide(one.name), table=one.table and hide(one.table)) for one in parsed.columns
            ),
        )

    def _cookie_header(self, url: URL) -> str | None:
        import httpx

        jar, request = httpx.Cookies(), httpx.Request("GET", str(url))
        for setter, values in self._cookies_set:
            headers = [(b"set-cookie", value.encode("latin-1")) for value in values]
            jar.extract_cookies(httpx.Response(200, headers=headers, request=httpx.Request("GET", str(setter))))
        jar.set_cookie_header(request)
        return next(iter(request.headers.get_list("cookie")), None)

    def _secrets(self) -> Iterator[str]:
        own = secrets_in(str(self._url))
        for login in self._logins.values():
            own += [login, login.rpartition(":")[2], basic_authorization(login).partition(" ")[2]]
        for value in self._policy_values:
            own += [value, value.rpartition(" ")[2], *(part.partition("=")[2] for part in value.split(";"))]
        for secret in own:
            if len(secret) >= _SHORTEST_SECRET:
                yield from (secret, unquote(secret), quote(secret, ""))
        for _, values in self._cookies_set:
            cookies = (value.partition(";")[0].partition("=")[2].strip(' "') for value in values)
            yield from (cookie for cookie in cookies if len(cookie) >= _SHORTEST_COOKIE)
