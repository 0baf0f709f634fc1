"""The one way out to the web. It holds what all requests share: connections, host limits, the policy and robots.txt."""

from collections.abc import Mapping
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING
from urllib.parse import quote

from disthealth_core.http.answer import Answer
from disthealth_core.http.credentials import basic_authorization
from disthealth_core.http.deadlines import Deadlines
from disthealth_core.http.failures import failed_status, retry_after_s, timed_out
from disthealth_core.http.host_limits import HostLimits
from disthealth_core.http.hosts_file import hosts_file_at
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.http.requestable import URL_CHARACTERS, requestable
from disthealth_core.http.robots import Robots
from disthealth_core.http.transport import Transport
from disthealth_core.http.visit import Visit
from disthealth_core.settings import WebSettings

if TYPE_CHECKING:
    import httpx

__all__ = ["Answer", "Visit", "Web"]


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
        self.robots = (
            Robots(lambda url: Visit(self, url, None, "robots"), self.hosts) if settings.obeys_robots else None
        )

    async def __aenter__(self) -> "Web":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.aclose()

    def visit(self, url: str, login: str | None = None, *, is_named: bool = False) -> Visit:
        """Raises RequestFailedError for a URL that cannot be requested.

        `is_named` is for a source that the user named, and its pages. The policy's `skip` does not stop those.
        """
        return Visit(self, url, login, "source" if is_named and self.settings.sends_policy_headers else "distribution")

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

    @cached_property
    def _client(self) -> "httpx.AsyncClient":
        # Loading httpx loads its command line too, which a check of a few URLs would notice.
        from disthealth_core.http.posting import guarded_client

        return guarded_client(self.transport, self.user_agent)
