"""Posting changes to webhooks: in order, at least once, and each hook at its own pace.

A hook's position is stored after the receiver took a change. A crash between the two repeats that
one change, with the same `webhook-id`.
"""

import asyncio
import logging
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256

from standardwebhooks import Webhook

from disthealth_core.bus.change_feed import Item
from disthealth_core.bus.connection import persistently
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.webhooks import HOOKS, PROGRESS, DeliveryProgress, Hook
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.web import Answer
from disthealth_gateway.context import Gateway

# The first is short, so that the first retry comes within ten seconds even after a silence.
FIRST_TIMEOUT_S, LATER_TIMEOUT_S = 8.0, 30.0
LONGEST_PAUSE_S = 300.0
# Passing over unwanted changes again after a restart is cheaper than storing the position for each.
_UNSTORED = 1000

log = logging.getLogger("disthealth.gateway")


def pause_after(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 30), LONGEST_PAUSE_S)


def signed_headers(key: str, secret: str, item: Item, now: datetime) -> dict[str, str]:
    # With the digest, a sequence that is used anew after the log lost its tail does not pass for a repeat.
    message = f"msg_{key}_{item.position}_{sha256(item.json).hexdigest()[:8]}"
    return {
        "Content-Type": "application/json",
        "webhook-id": message,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message, now, item.json.decode()),
    }


class WebhookSender:
    """Runs in the one gateway that holds the lease."""

    def __init__(self, gateway: Gateway, lease: Lease) -> None:
        self._gateway, self._bus, self._lease = gateway, gateway.bus, lease

    async def run(self) -> None:
        rounds: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group, aclosing(HOOKS.watch(self._bus)) as edits:
            async for key, hook in edits:
                if earlier := rounds.pop(key, None):
                    earlier.cancel()
                if hook:
                    rounds[key] = group.create_task(self._serve(key, hook))

    async def _serve(self, key: str, hook: Hook) -> None:
        feed, selector = self._gateway.feed, self._gateway.selector
        progress = await persistently("read a webhook's position", lambda: PROGRESS.get(self._bus, key))
        progress = progress or DeliveryProgress(position=hook.after)
        position = progress.position
        while True:
            items, position = await persistently("read the changes", partial(feed.after, position))
            for item in items:
                if await persistently("filter a change", partial(selector.wants, hook.selection, item.change)):
                    await self._deliver(key, hook, item, progress)
                    progress = await self._store(key, DeliveryProgress(position=item.position))
            if position != progress.position and (not items or position - progress.position >= _UNSTORED):
                progress = await self._store(key, DeliveryProgress(position=position))

    async def _deliver(self, key: str, hook: Hook, item: Item, progress: DeliveryProgress) -> None:
        while error := await self._post(key, hook, item, LATER_TIMEOUT_S if progress.failures else FIRST_TIMEOUT_S):
            if not progress.failures:
                log.warning("Webhook %s did not take change %d, and will be tried again: %s", key, item.position, error)
            since = progress.failing_since or datetime.now(UTC)
            progress = DeliveryProgress(
                position=item.position - 1, failures=progress.failures + 1, failing_since=since, error=error
            )
            await self._store(key, progress)
            await asyncio.sleep(pause_after(progress.failures))

    async def _post(self, key: str, hook: Hook, item: Item, timeout_s: float) -> str | None:
        """Why the receiver did not take it."""
        while not self._lease.held:
            await asyncio.sleep(0.1)
        headers = signed_headers(key, hook.secret, item, datetime.now(UTC))
        try:
            await self._gateway.web.visit(hook.url, hook.login).request(
                "POST",
                _require_success,
                headers,
                body=item.json,
                timeout_s=timeout_s,
                follow_redirects=False,
                retries=0,
            )
        except RequestFailedError as failure:
            return str(failure)
        return None

    async def _store(self, key: str, progress: DeliveryProgress) -> DeliveryProgress:
        await persistently("store a webhook's position", lambda: PROGRESS.put(self._bus, key, progress))
        return progress


async def _require_success(answer: Answer) -> None:
    answer.require_success()
