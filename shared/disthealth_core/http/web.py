"""The one way out to the web. It holds what all requests share: connections, the limiter, the policy and robots.txt."""

from collections.abc import Mapping
from importlib.metadata import version
from urllib.parse import quote

from disthealth_core.http.answer import Answer
from disthealth_core.http.credentials import basic_authorization
from disthealth_core.http.failures import failed_status, retry_after_s, timed_out
from disthealth_core.http.limiter import Limiter
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.http.requestable import URL_CHARACTERS, requestable
from disthealth_core.http.robots import Robots, text_of_robots
from disthealth_core.http.transport import Transport
from disthealth_core.http.visit import Client, Visit
from disthealth_core.settings import WebSettings

__all__ = ["Answer", "Visit", "Web"]


class Web:
    """Make it inside the event loop, and close it with `async with`."""

    def __init__(self, settings: WebSettings) -> None:
        self.settings = settings
        self.policy = PolicyFile(settings.policy, with_headers=settings.sends_policy_headers)
        transport = Transport(allow_private=settings.allow_private, ca_bundle=settings.ca_bundle)
        limiter = Limiter(settings.per_host, transport.max_requests, settings.longest_pause_s, settings.hosts_file)
        contact = f" (+{quote(settings.contact, URL_CHARACTERS + ' <>')})" if settings.contact else ""
        user_agent = f"disthealth/{version('disthealth')}{contact}"
        plain = Client(transport, limiter, self.policy, None, user_agent, settings.timeout_s)
        robots = Robots(lambda url: Visit(plain, url, None, "robots").request("GET", text_of_robots, {}), limiter)
        self._client = plain._replace(robots=robots) if settings.obeys_robots else plain

    async def __aenter__(self) -> "Web":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.transport.aclose()

    def visit(self, url: str, login: str | None = None, *, is_named: bool = False) -> Visit:
        """Raises RequestFailedError for a URL that cannot be requested.

        `is_named` is for a source that the user named, and its pages. The policy's `skip` does not stop those.
        """
        is_source = is_named and self.settings.sends_policy_headers
        return Visit(self._client, url, login, "source" if is_source else "distribution")

    async def post(
        self, url: str, login: str | None, headers: Mapping[str, str], body: bytes, timeout_s: float
    ) -> None:
        """Deliver a webhook: one try and no redirects. Raises RequestFailedError unless the answer is a 2xx."""
        transport, sent = self._client.transport, {"User-Agent": self._client.user_agent, **headers}
        if login:
            sent["Authorization"] = basic_authorization(login)
        try:
            answer = await transport.send("POST", requestable(url), sent, body, transport.clock.now() + timeout_s)
        except TimeoutError:
            raise timed_out(timeout_s) from None
        answer.close()
        if not 200 <= answer.status < 300:
            failure = failed_status(answer.status, answer.headers)
            # Standard Webhooks honours it with any status.
            failure.retry_after_s = retry_after_s(answer.headers)
            raise failure
