"""The requests of one probe or download: redirects, cookies, logins, retries, deadlines and each host's rules."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

from yarl import URL

from disthealth_core.http.answer import Answer
from disthealth_core.http.credentials import Credentials
from disthealth_core.http.failures import RequestFailedError, not_checked, retry_after_s, skipped, timed_out
from disthealth_core.http.policy import Terms
from disthealth_core.http.requestable import redirected, requestable
from disthealth_core.http.trail import Step, Trail
from disthealth_core.http.transport import Response
from disthealth_core.http.walls import wall_in_headers
from disthealth_core.messages.observations import ROBOTS
from disthealth_core.urls import host_of

if TYPE_CHECKING:
    from disthealth_core.http.web import Web

MAX_REDIRECTS = 20
RETRIES = 2
_RETRY_PAUSE_S = 0.1
# A worker in `up` does not sit out a longer Crawl-delay. The scheduler hands it the job again later.
_LONGEST_IDLE_S = 60.0
_REDIRECTS = (301, 302, 303, 307, 308)

T = TypeVar("T")
# The user named a source, so no rule keeps us from it. Nor can any keep us from robots.txt.
Purpose = Literal["distribution", "source", "robots"]
request_log = logging.getLogger("disthealth.request")


@dataclass(slots=True)
class _Request:
    method: str
    url: URL
    headers: Mapping[str, str]
    body: bytes | None
    query: str | None
    timeout_s: float
    deadline: float


class Visit:
    """Its requests share cookies, and the login goes to the first origin alone. It makes one request at a time."""

    def __init__(self, web: "Web", url: str, login: str | None, purpose: Purpose = "distribution") -> None:
        self._web, self._purpose = web, purpose
        self.url, self.timeout_s = requestable(url), web.settings.timeout_s
        self.credentials = Credentials(self.url, login)
        # Of the latest request.
        self.trail = Trail(self.credentials)
        # The least time between requests to the first host, once that is known.
        self.pace_s = 0.0
        # The answer by which a host asked this very visit to wait.
        self._put_off: RequestFailedError | None = None

    async def request(
        self,
        method: str,
        use: Callable[[Answer], Awaitable[T]],
        headers: Mapping[str, str],
        *,
        body: bytes | None = None,
        query: str | None = None,
        timeout_s: float | None = None,
    ) -> T:
        """Give the answer to `use`, which runs anew when the connection breaks.

        The timeout spans all tries, but not the wait for a host's turn. The method, body and query survive
        every redirect but a 303. `use` holds one of the host's slots, so it must start no other request.
        """
        clock, timeout_s, retries = self._web.deadlines, timeout_s or self.timeout_s, RETRIES
        deadline = clock.now() + timeout_s
        while True:
            request = _Request(method, self.url, headers, body, query, timeout_s, deadline)
            try:
                return await self._follow(request, use)
            except RequestFailedError as failure:
                if failure.status in (429, 503):
                    self._put_off = failure
                elif self._put_off and failure.outcome == "rate-limited" and failure.status is None:
                    # Otherwise a host that answers HEAD so would never be seen to fail.
                    raise self._put_off from None
                # One 429 must not cost a source the hundred pages that were read before it.
                is_throttled = self._purpose == "source" and failure.status in (429, 503)
                is_brief = failure.retry_after_s is not None and failure.retry_after_s <= timeout_s
                if not (retries and (failure.dropped or (is_throttled and is_brief))):
                    raise
            retries -= 1
            await asyncio.sleep(_RETRY_PAUSE_S)
            # A download that broke after minutes still needs time to connect again.
            deadline = request.deadline if clock.now() < request.deadline else clock.now() + timeout_s

    async def _follow(self, request: _Request, use: Callable[[Answer], Awaitable[T]]) -> T:
        web, has_asked = self._web, bool(self.trail.steps)
        trail = self.trail = Trail(self.credentials)
        for _ in range(MAX_REDIRECTS + 1):
            spelt, waiting_since = str(request.url), web.deadlines.now()
            host = host_of(spelt)
            terms, pace_s = await self._rules_for(request.url, spelt)
            may_put_off = web.settings.obeys_robots and not (has_asked or trail.steps)
            slot = await web.hosts.enter(
                host, pace_s, max_pause_s=request.timeout_s, max_pace_s=_LONGEST_IDLE_S if may_put_off else math.inf
            )
            request.deadline += web.deadlines.now() - waiting_since
            try:
                response = await self._send(request, spelt, terms)
                try:
                    self._heed(request, response, host, pace_s)
                    if response.status not in _REDIRECTS or wall_in_headers(response.headers):
                        answer = Answer(response, spelt, web.deadlines, request.deadline)
                        try:
                            await answer.screen()
                            # Only now, since a bot wall's challenge may have this status and asks for no pause.
                            if response.status == 429:
                                web.hosts.pause(host, retry_after_s(response.headers))
                            return await use(answer)
                        finally:
                            trail.start = answer.start
                finally:
                    response.close()
            finally:
                web.hosts.leave(slot)
            self._redirect(request, response)
        trail.destination = None
        message = f"The redirects form a loop: no end after {MAX_REDIRECTS}."
        raise RequestFailedError("http-error", message, status=response.status)

    async def _rules_for(self, url: URL, spelt: str) -> tuple[Terms, float]:
        """The policy's terms and the host's pace. Raises RequestFailedError for a URL that we must leave alone."""
        policy = self._web.policy.current()
        terms = policy.terms(spelt) if url is self.url else policy.terms_after_redirect(str(self.url), spelt)
        pace_s, what = terms.pace_s, "it" if url is self.url else "the URL that it redirects to"
        if terms.skip and self._purpose == "distribution":
            raise skipped(what)
        robots = await self._web.robots.rules_for(url) if self._web.robots and self._purpose == "distribution" else None
        if robots:
            pace_s = max(pace_s, robots.delay_s)
        if url is self.url:
            self.pace_s = pace_s
        if robots and not robots.allows(spelt):
            raise not_checked(ROBOTS, f"Not requested, since robots.txt on {host_of(spelt)} closes {what} to us.")
        return terms, pace_s

    async def _send(self, request: _Request, spelt: str, terms: Terms) -> Response:
        web, url, step = self._web, request.url, Step(request.method, spelt)
        if request.query and "query" not in url.query:
            query = "&".join(filter(None, (url.raw_query_string, request.query)))
            url = URL(f"{spelt.partition('?')[0]}?{query}", encoded=True)
        # Without "identity", the length and the ETag would depend on how the server felt like compressing.
        headers = {"User-Agent": web.user_agent, "Accept-Encoding": "identity", **request.headers}
        headers |= self.credentials.headers_for(url, terms.headers)
        self.trail.steps.append(step)
        started = web.deadlines.now()
        try:
            try:
                response = await web.deadlines.until(
                    request.deadline, web.transport.send(request.method, url, headers, request.body)
                )
            except TimeoutError:
                raise timed_out(request.timeout_s) from None
        except RequestFailedError as failure:
            self._log(request.method, url, failure, started)
            raise
        self._log(request.method, url, response.status, started)
        step.status, step.headers, step.over_old_tls = response.status, response.headers, response.over_old_tls
        if "set-cookie" in response.headers:
            self.credentials.add_cookies(url, response.values_of("set-cookie"))
        return response

    def _heed(self, request: _Request, response: Response, host: str, pace_s: float) -> None:
        # Counted from the answer too, since the server sees a request later than we send it.
        self._web.hosts.keep_pace(host, pace_s)
        if response.status in (429, 503) and (wait_s := retry_after_s(response.headers)) is not None:
            # Only the GET that follows can tell an outage from a bot wall's page. And a pause for robots.txt
            # would keep every probe from seeing that the host is down.
            may_be_wall = request.method == "HEAD" and "html" in response.headers.get("content-type", "")
            if not may_be_wall and self._purpose != "robots":
                self._web.hosts.pause(host, wait_s)

    def _redirect(self, request: _Request, response: Response) -> None:
        location = next(iter(response.values_of("location")), "")
        self.trail.destination = None
        request.url, login = redirected(request.url, response.status, location)
        self.trail.destination = str(request.url)
        if login:
            self.credentials.add_login(request.url, login)
        if response.status == 303 and request.method == "POST":
            request.method, request.body = "GET", None
            request.headers = {name: value for name, value in request.headers.items() if name != "Content-Type"}

    def _log(self, method: str, url: URL, result: object, started: float) -> None:
        if request_log.isEnabledFor(logging.DEBUG):
            took_ms = 1000 * (self._web.deadlines.now() - started)
            request_log.debug("%s", self.credentials.hidden_in(f"{method} {url} -> {result} ({took_ms:.0f} ms)"))
