"""The one way out to the web. It holds what all requests share: connections, host limits, the policy and robots.txt."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import httpx
from yarl import URL

from disthealth_core.content.signatures import without_gzip
from disthealth_core.http.answer import Answer
from disthealth_core.http.credentials import basic_authorization
from disthealth_core.http.deadlines import Deadlines
from disthealth_core.http.failures import RequestFailedError, failed_status, retry_after_s, timed_out
from disthealth_core.http.fetch_cache import FetchCache
from disthealth_core.http.host_limits import HostLimits
from disthealth_core.http.hosts_file import hosts_file_at
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.http.posting import guarded_client
from disthealth_core.http.requestable import URL_CHARACTERS, requestable
from disthealth_core.http.robots import MAX_ROBOTS_BYTES, RobotRules, rules_in
from disthealth_core.http.transport import Transport
from disthealth_core.http.visit import Visit
from disthealth_core.urls import host_of

__all__ = ["Answer", "Visit", "Web", "WebSettings"]

_HOUR_S, _DAY_S = 3600.0, 24 * 3600.0
_ROBOTS_CACHE_BYTES, _ROBOTS_ENTRY_BYTES = 20_000_000, 200


@dataclass(frozen=True, kw_only=True)
class WebSettings:
    timeout_s: float = 5.0
    # Sources and whole dumps may take long, so they time out on silence instead.
    silence_s: float = 30.0
    allow_private: bool = False
    # Goes into the User-Agent, so that a host's owner can reach the operator.
    contact: str | None = None
    ca_bundle: Path | None = None
    per_host: int = 4
    policy: Path | None = None
    # A stranger's description must not make us use the operator's keys.
    sends_policy_headers: bool = True
    obeys_robots: bool = False
    # Caps a host's pause, though a Retry-After of up to an hour is always obeyed.
    longest_pause_s: float = _DAY_S
    # A file by which the processes of one machine share each host's limit and pause.
    hosts_file: Path | None = None


class Web:
    """Make it inside the event loop, and close it with `async with`."""

    def __init__(self, settings: WebSettings) -> None:
        self.settings, self.deadlines = settings, Deadlines()
        self.policy = PolicyFile(settings.policy, with_headers=settings.sends_policy_headers)
        self.transport = Transport(allow_private=settings.allow_private, ca_bundle=settings.ca_bundle)
        shared = hosts_file_at(settings.hosts_file) if settings.hosts_file else None
        self.hosts = HostLimits(settings.per_host, self.transport.max_requests, settings.longest_pause_s, shared)
        contact = f" (+{quote(settings.contact, URL_CHARACTERS + ' <>')})" if settings.contact else ""
        self.user_agent = f"disthealth/{version('disthealth')}{contact}"
        self._robots = FetchCache(
            self._read_robots,
            fresh_s=lambda rules: _HOUR_S if rules.is_unknown else _DAY_S,
            size_of=lambda rules: _ROBOTS_ENTRY_BYTES + rules.size,
            max_size=_ROBOTS_CACHE_BYTES,
        )

    async def __aenter__(self) -> "Web":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.aclose()

    def visit(self, url: str, login: str | None = None, *, is_named: bool = False) -> Visit:
        """Raises RequestFailedError for a URL that cannot be requested.

        `is_named` is for a source that the user named, and its pages. The policy's `skip` does not stop those.
        """
        return Visit(self, url, login, "source" if is_named else "distribution")

    async def post(
        self, url: str, login: str | None, headers: Mapping[str, str], body: bytes, timeout_s: float
    ) -> None:
        """Deliver a webhook: one try and no redirects. Raises RequestFailedError unless the answer is a 2xx."""
        authorization = {"Authorization": basic_authorization(login)} if login else {}
        posting = self._client.post(str(requestable(url)), content=body, headers={**headers, **authorization})
        try:
            response = await self.deadlines.until(self.deadlines.now() + timeout_s, posting)
        except TimeoutError:
            raise timed_out(timeout_s) from None
        if not response.is_success:
            failure = failed_status(response.status_code, response.headers)
            # Standard Webhooks honours it with any status.
            failure.retry_after_s = retry_after_s(response.headers)
            raise failure

    async def robots_of(self, url: URL) -> RobotRules | None:
        return await self._robots.get(f"{url.scheme}://{url.raw_authority}") if self.settings.obeys_robots else None

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        return guarded_client(self.transport, self.user_agent)

    async def _read_robots(self, origin: str) -> RobotRules:
        async def read(answer: Answer) -> bytes:
            answer.require_success()
            return without_gzip(await answer.read_up_to(MAX_ROBOTS_BYTES), MAX_ROBOTS_BYTES)

        try:
            rules = rules_in(await Visit(self, f"{origin}/robots.txt", None, "robots").request("GET", read, {}))
        except RequestFailedError as failure:
            if failure.outcome == "rate-limited" and failure.status is None:
                # We did not ask, and may not ask for anything else either.
                raise
            # RFC 9309 has a crawler stay away after a 5xx, but that would hide the very outages that we look for.
            return RobotRules(is_unknown=failure.status is None or failure.status >= 500 or failure.status == 429)
        self.hosts.keep_pace(host_of(origin), rules.delay_s)
        return rules
