"""Asking a gateway over HTTP, for those who cannot reach the broker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx
import msgspec

from disthealth.documents import Status
from disthealth.errors import DisthealthError
from disthealth_core.messages.events import DECODING_ERRORS
from disthealth_core.messages.filters import Filters
from disthealth_core.messages.queries import StatusPage
from disthealth_core.secrets import masked
from disthealth_core.tls import trusting
from disthealth_core.urls import split_login

_TIMEOUT_S = 30


class _Problem(msgspec.Struct):
    detail: str


class Gateway:
    def __init__(self, client: httpx.AsyncClient, name: str) -> None:
        self._client, self._name = client, name

    async def statuses(self, filters: Filters, sort: str) -> AsyncIterator[Status]:
        asked: dict[str, Any] = msgspec.to_builtins(filters) | {"sort": sort, "limit": 500}
        while True:
            answer = await self._client.get("api/distributions", params=asked)
            if not answer.is_success:
                raise DisthealthError(f"{self._name} answered {answer.status_code}. {_detail(answer)}".strip())
            try:
                page = msgspec.json.decode(answer.content, type=StatusPage)
            except DECODING_ERRORS:
                raise DisthealthError(f"{self._name} does not answer as a gateway of disthealth does.") from None
            for status in page.items:
                yield status
            if page.next is None:
                return
            asked["cursor"] = page.next

    async def notes(self) -> list[str]:
        answer = await self._client.get("healthz")
        is_stuck = answer.status_code == httpx.codes.SERVICE_UNAVAILABLE
        return [f"The monitor is not making progress, so these answers may be old. {_detail(answer)}"] * is_stuck


@asynccontextmanager
async def gateway_at(url: str) -> AsyncIterator[Gateway]:
    name = masked(split_login(url)[0])
    if not url.lower().startswith(("http://", "https://")):
        raise DisthealthError(f"--server is the address of the web page, such as https://monitor.example, not {name}.")
    try:
        options: dict[str, Any] = {"verify": trusting(None), "timeout": _TIMEOUT_S, "follow_redirects": True}
        async with httpx.AsyncClient(base_url=url.partition("#")[0], **options) as client:
            yield Gateway(client, name)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise DisthealthError(f"Cannot ask {name}: {str(error) or 'it did not answer in time'}.") from None


def _detail(answer: httpx.Response) -> str:
    with suppress(*DECODING_ERRORS):
        return msgspec.json.decode(answer.content, type=_Problem).detail
    return ""
