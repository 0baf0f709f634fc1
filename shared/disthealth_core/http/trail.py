"""The way that one request went, as evidence for a publisher, with every secret hidden."""

import re
from itertools import takewhile

from disthealth.documents import Evidence, Hop, Notice
from disthealth_core.content.signatures import without_gzip
from disthealth_core.http.answer import Answer
from disthealth_core.http.credentials import Credentials
from disthealth_core.text import tidy
from disthealth_core.urls import URL_CHARS, host_of

# None of these changes with every answer, so a lasting failure has the same evidence each time.
_TELLING_HEADERS = (
    "content-type",
    "content-length",
    "content-encoding",
    "content-disposition",
    "transfer-encoding",
    "last-modified",
    "location",
    "retry-after",
    "www-authenticate",
    "allow",
    "server",
    "via",
    "cf-mitigated",
    "x-amzn-waf-action",
    "x-sql-state",
    "x-sql-message",
)
_PERMANENT = (301, 308)
# Evidence goes into the log with every failed probe.
_SHOWN_HOPS, _URL_CHARS, _HEADER_CHARS, _BODY_CHARS = 8, 500, 200, 300
_LOOKED_AT_BYTES = 16 * 1024
_IS_PAGE = re.compile(r"<(?:!doctype html|html|head|body)\b", re.IGNORECASE)
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<[^>]*>?", re.DOTALL | re.IGNORECASE)


class Trail:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self.answers: list[Answer] = []
        # The method and URL of a last request that got none.
        self.unanswered: tuple[str, str] | None = None
        # Where the latest redirect points, whether or not that was then requested.
        self.destination: str | None = None

    @property
    def final_url(self) -> str | None:
        return self.destination and self._shown(self.destination, URL_CHARS)

    def warnings(self) -> tuple[Notice, ...]:
        found = []
        if old := next((one for one in self.answers if one.over_old_tls), None):
            message = (
                f"{host_of(old.url)} offers only old TLS cipher suites (RSA key exchange or CBC), which many programs "
                "refuse. Turn on TLS 1.3, or ECDHE with AES-GCM."
            )
            found.append(Notice(code="old-tls", message=message))
        # What follows a temporary redirect is not the place to declare, however permanent it calls itself.
        moves = sum(1 for _ in takewhile(lambda one: one.status in _PERMANENT, self.answers[:-1]))
        if moves and host_of(self.answers[moves].url) != host_of(self.answers[0].url):
            new = self._shown(self.answers[moves].url, _URL_CHARS)
            message = f"It has moved for good to another host. Declare {new} before the old host is switched off."
            found.append(Notice(code="moved", message=message))
        return tuple(found)

    def evidence(self) -> Evidence | None:
        steps: list[tuple[str, str, int | None]] = [(one.method, one.url, one.status) for one in self.answers]
        if self.unanswered:
            steps.append((*self.unanswered, None))
        if not steps:
            return None
        shown = steps if len(steps) <= _SHOWN_HOPS else [*steps[: _SHOWN_HOPS - 1], steps[-1]]
        hops = tuple(Hop(method=how, url=self._shown(url, _URL_CHARS), status_code=code) for how, url, code in shown)
        if self.unanswered:
            return Evidence(hops=hops)
        headers, start = self.answers[-1].headers, self.answers[-1].start
        return Evidence(
            hops=hops,
            headers=tuple(
                (name, self._shown(headers[name], _HEADER_CHARS)) for name in _TELLING_HEADERS if name in headers
            ),
            body=None if self._credentials.were_sent else self._first_words(start),
        )

    def _first_words(self, start: bytes) -> str | None:
        raw = without_gzip(start, _LOOKED_AT_BYTES)[:_LOOKED_AT_BYTES]
        if b"\0" in raw[:_BODY_CHARS]:
            return f"(not text: {raw[:16].hex(' ')} …)"
        text = raw.decode("utf-8-sig", "replace")
        words = _MARKUP.sub(" ", text).split() if _IS_PAGE.search(text, 0, 1000) else []
        return self._shown(" ".join(words or text.split()), _BODY_CHARS) or None

    def _shown(self, text: str, limit: int) -> str:
        return tidy(self._credentials.hidden_in(text), limit)
