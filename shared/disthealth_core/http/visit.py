"""The requests of one probe or download: redirects, cookies, logins, retries, deadlines and each host's rules."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from yarl import URL

from disthealth_core.backoff import backoff_s
from disthealth_core.http.answer import Answer
from disthealth_core.http.credentials import Credentials
from disthealth_core.http.failures import RequestFailedError, retry_after_s, skipped, timed_out
from disthealth_core.http.limiter import Limiter, LongestWaits
from disthealth_core.http.policy import Terms
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.http.requestable import redirected, requestable
from disthealth_core.http.robots import Robots
from disthealth_core.http.trail import Trail
from disthealth_core.http.transport import Transport
from disthealth_core.http.walls import refusal_in, wall_in_headers
from disthealth_core.urls import host_of

MAX_REDIRECTS = 20
RETRIES = 2
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 1.0
# A worker in `up` does not sit out a longer Crawl-delay. The scheduler hands it the job again later.
_LONGEST_IDLE_S = 60.0
_REDIRECTS = (301, 302, 303, 307, 308)
# A gateway gives these while one of the servers behind it restarts.
_PASSING_STATUSES = (502, 503, 504)

T = TypeVar("T")
# The user named a source, so no rule keeps us from it. Nor can any keep us from robots.txt.
Purpose = Literal["distribution", "source", "robots"]
request_log = logging.getLogger("disthealth.request")


class Client(NamedTuple):
    """What all visits share."""

    transport: Transport
    limiter: Limiter
    policy: PolicyFile
    # None when robots.txt is not consulted.
    robots: Robots | None
    user_agent: str
    timeout_s: float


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

    def __init__(self, client: Client, url: str, login: str | None, purpose: Purpose) -> None:
        self._client, self._clock, self._purpose = client, client.transport.clock, purpose
        # A probe of a service moves this on to the other addresses of that service.
        self.url = requestable(url)
        self.timeout_s = client.timeout_s
        self.credentials = Credentials(self.url, login)
        # Of the latest request.
        self.trail = Trail(self.credentials)
        # The least time between requests to the first host, once that is known.
        self.pace_s = 0.0
        # The answer by which a host asked this very visit to wait.
        self._put_off: tuple[RequestFailedError, Trail] | None = None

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
        clock, timeout_s, failures, has_had_status = self._clock, timeout_s or self.timeout_s, 0, False
        deadline = clock.now() + timeout_s
        while True:
            request = _Request(method, self.url, headers, body, query, timeout_s, deadline)
            try:
                return await self._follow(request, use)
            except RequestFailedError as failure:
                was_not_made = failure.reason == "rate-limited" and failure.status is None
                if self._put_off and (was_not_made or (has_had_status and failure.timed_out)):
                    # Otherwise a host that always asks for a pause would never be seen to fail.
                    first, self.trail = self._put_off
                    raise first from None
                if failure.reason == "rate-limited" or failure.status in _PASSING_STATUSES:
                    self._put_off = failure, self.trail
                failures += 1
                if failures > RETRIES or not self._tries_again(request, failure, has_had_status):
                    raise
                has_had_status |= failure.status is not None
            await asyncio.sleep(backoff_s(failures, _FIRST_PAUSE_S, _LONGEST_PAUSE_S))
            # A download that broke after minutes still needs time to connect again.
            deadline = request.deadline if clock.now() < request.deadline else clock.now() + timeout_s

    def _tries_again(self, request: _Request, failure: RequestFailedError, has_had_status: bool) -> bool:
        if failure.dropped:
            return True
        is_passing = failure.outcome == "server-error" and failure.status in _PASSING_STATUSES
        if self._purpose == "source" and failure.retry_after_s is not None and failure.status is not None:
            # One 429 must not cost a source the hundred pages that were read before it.
            return (is_passing or failure.reason == "rate-limited") and failure.retry_after_s <= request.timeout_s
        # A GET follows a HEAD that fails, and robots.txt is asked for again soon.
        return is_passing and not has_had_status and request.method != "HEAD" and self._purpose != "robots"

    async def _follow(self, request: _Request, use: Callable[[Answer], Awaitable[T]]) -> T:
        limiter, has_asked = self._client.limiter, bool(self.trail.answers)
        trail = self.trail = Trail(self.credentials)
        in_all_s = request.timeout_s if self._purpose == "distribution" else math.inf
        for _ in range(MAX_REDIRECTS + 1):
            spelt, waiting_since = str(request.url), self._clock.now()
            host = host_of(spelt)
            terms, pace_s = await self._rules_for(request.url, spelt)
            may_put_off = self._client.robots and not (has_asked or trail.answers)
            longest = LongestWaits(request.timeout_s, in_all_s, _LONGEST_IDLE_S if may_put_off else math.inf)
            ticket = await limiter.enter(host, pace_s, longest)
            request.deadline += self._clock.now() - waiting_since
            try:
                answer = await self._send(request, spelt, terms)
                try:
                    # Counted from the answer too, since the server sees a request later than we send it.
                    limiter.keep_pace(host, pace_s)
                    if answer.status not in _REDIRECTS or wall_in_headers(answer.headers):
                        await self._screen(answer, host)
                        return await use(answer)
                finally:
                    answer.close()
            finally:
                limiter.leave(host, ticket)
            self._redirect(request, answer)
        trail.destination = None
        message = f"The redirects form a loop: no end after {MAX_REDIRECTS}."
        raise RequestFailedError("http-error", message, status=answer.status)

    async def _rules_for(self, url: URL, spelt: str) -> tuple[Terms, float]:
        """The policy's terms and the host's pace. Raises RequestFailedError for a URL that we must leave alone."""
        policy, robots = self._client.policy.current(), self._client.robots
        terms = policy.terms(spelt) if url is self.url else policy.terms_after_redirect(str(self.url), spelt)
        pace_s, what = terms.pace_s, "it" if url is self.url else "the URL that it redirects to"
        if terms.skip and self._purpose == "distribution":
            raise skipped(what)
        rules = await robots.rules_for(url) if robots and self._purpose == "distribution" else None
        if rules:
            pace_s = max(pace_s, rules.delay_s)
        if url is self.url:
            self.pace_s = pace_s
        if rules and not rules.allows(spelt):
            message = f"Not requested, since robots.txt on {host_of(spelt)} closes {what} to us."
            raise RequestFailedError("robots", message)
        return terms, pace_s

    async def _send(self, request: _Request, spelt: str, terms: Terms) -> Answer:
        client, url = self._client, request.url
        if request.query and "query" not in url.query:
            query = "&".join(filter(None, (url.raw_query_string, request.query)))
            url = URL(f"{spelt.partition('?')[0]}?{query}", encoded=True)
        # Without "identity", the length and the ETag would depend on how the server felt like compressing.
        headers = {"User-Agent": client.user_agent, "Accept-Encoding": "identity", **request.headers}
        headers |= self.credentials.headers_for(url, terms.headers)
        started = self._clock.now()
        try:
            answer = await client.transport.send(request.method, url, headers, request.body, request.deadline)
        except (RequestFailedError, TimeoutError) as error:
            failure = error if isinstance(error, RequestFailedError) else timed_out(request.timeout_s)
            self.trail.unanswered = request.method, spelt
            self._log(request.method, url, failure, started)
            raise failure from None
        self._log(request.method, url, answer.status, started)
        answer.url = spelt
        self.trail.answers.append(answer)
        if "set-cookie" in answer.headers:
            self.credentials.add_cookies(url, answer.values_of("set-cookie"))
        return answer

    async def _screen(self, answer: Answer, host: str) -> None:
        """Pauses a host that asks for it. Raises RequestFailedError for a wall, a rate limit or a wait."""
        pause = self._client.limiter.pause
        wait_s = retry_after_s(answer.headers) if answer.status in (429, 503) else None
        # Only the GET that follows can tell an outage from a bot wall's page. And a pause for robots.txt
        # would keep every probe from seeing that the host is down.
        may_be_wall = answer.method == "HEAD" and "html" in answer.headers.get("content-type", "")
        if wait_s is not None and not may_be_wall and self._purpose != "robots":
            pause(host, wait_s)
        refusal = await refusal_in(answer)
        # Only now, since a bot wall's challenge may have this status and asks for no pause.
        if refusal.reason == "rate-limited" if refusal else answer.status == 429:
            pause(host, refusal.retry_after_s if refusal else wait_s)
        if refusal:
            raise refusal

    def _redirect(self, request: _Request, answer: Answer) -> None:
        location = next(iter(answer.values_of("location")), "")
        self.trail.destination = None
        request.url, login = redirected(request.url, answer.status, location)
        self.trail.destination = str(request.url)
        if login:
            self.credentials.add_login(request.url, login)
        if answer.status == 303 and request.method == "POST":
            request.method, request.body = "GET", None
            request.headers = {name: value for name, value in request.headers.items() if name != "Content-Type"}

    def _log(self, method: str, url: URL, result: object, started: float) -> None:
        if request_log.isEnabledFor(logging.DEBUG):
            took_ms = 1000 * (self._clock.now() - started)
            request_log.debug("%s", self.credentials.hidden_in(f"{method} {url} -> {result} ({took_ms:.0f} ms)"))
