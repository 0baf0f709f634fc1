"""The services that notices go to. Apprise is imported only when one is given, since it takes much memory."""

import asyncio
import logging
import re
from collections.abc import Iterable
from concurrent.futures import Future
from hashlib import sha256
from threading import Thread
from typing import Literal, NamedTuple

from disthealth.errors import DisthealthError
from disthealth_core.text import tidy

_SCHEME = re.compile(r"[a-z0-9]{1,20}(?=://)")
# Apprise's own command takes several URLs in one value, so people write them that way.
_BETWEEN_URLS = re.compile(r"[\s,](?=[a-z0-9]{1,20}://)")


class OperatorNotice(NamedTuple):
    title: str
    # Plain text. Apprise escapes it for a service that takes HTML or Markdown.
    body: str
    tone: Literal["info", "success", "warning", "failure"] = "info"


class Target:
    """An Apprise URL is a secret, so a target goes by its number and its kind of service."""

    def __init__(self, url: str, number: int) -> None:
        import apprise

        # Its own lines would quote URLs and the services' answers.
        logging.getLogger("apprise").propagate = False
        asset = apprise.AppriseAsset(app_id="disthealth", app_desc="disthealth", async_mode=False)
        service = apprise.Apprise.instantiate(url, asset)
        if service is None:
            scheme = _SCHEME.match(url)
            raise DisthealthError(
                f"--notify number {number}{f' ({scheme[0]})' if scheme else ''} is not a URL that Apprise can use. "
                "Its README gives the form for each service: https://github.com/caronc/apprise"
            )
        # A notice that a service refuses for its length would hold up all later ones.
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self.name = f"--notify number {number} ({service.service_name})"
        self.key = sha256(url.encode(errors="backslashreplace")).hexdigest()[:20]
        self._apprise = apprise.Apprise(service, asset)
        self._url = url

    async def send(self, notice: OperatorNotice) -> str | None:
        """Why the service did not take it."""
        outcome: Future[str | None] = Future()
        outcome.set_running_or_notify_cancel()
        # A thread of the loop's own pool would hold up the end of the process while a service hangs.
        Thread(target=lambda: outcome.set_result(self._notify(notice)), daemon=True).start()
        return await asyncio.wrap_future(outcome)

    def _notify(self, notice: OperatorNotice) -> str | None:
        result = self._apprise.notify(notice.body, notice.title, notice.tone, body_format="text")
        if result:
            return None
        complaint = next((entry.message for entry in result.logs()), "It gave no reason.")
        for part in re.findall(r"[^\s:/@?&=#,]{6,}", self._url.partition("://")[2]):
            complaint = complaint.replace(part, "…")
        return tidy(complaint, 200)


def targets_at(urls: Iterable[str]) -> tuple[Target, ...]:
    """Raises DisthealthError for a URL that cannot work. One that is given twice counts once."""
    distinct = dict.fromkeys(
        filter(None, (url.strip(" ,\t\r\n") for text in urls for url in _BETWEEN_URLS.split(text)))
    )
    return tuple(Target(url, number) for number, url in enumerate(distinct, 1))
