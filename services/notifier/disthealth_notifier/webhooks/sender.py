"""Posting changes to webhooks: in order, at least once, and each webhook at its own pace.

A webhook's position is stored after the receiver took a change. A crash between the two repeats that
one change, with the same `webhook-id`.
"""

import asyncio
import logging
import time
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from http import HTTPStatus

from msgspec.structs import replace

from disthealth.documents import Change
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.log import entry_at
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.web import Web
from disthealth_core.messages.events import decode_event
from disthealth_core.messages.queries import Search, StatusPage
from disthealth_core.records.webhooks import HOOKS, PROGRESS, DeliveryProgress, Hook
from disthealth_core.subscriptions import Feed, FeedItem, Selector
from disthealth_notifier.links import Links
from disthealth_notifier.waiting import pause_after, seconds_until
from disthealth_notifier.webhooks.post import body_of, signed_headers

# The first is short, so that the first retry comes within ten seconds even after a silence.
FIRST_TIMEOUT_S, LATER_TIMEOUT_S = 8.0, 30.0
LONGEST_RETRY_AFTER_S = 86_400.0
# Passing over unwanted changes again after a restart is cheaper than storing the position for each.
_UNSTORED = 1000
# How often a filter's publisher is looked up: while nothing has its name, and afterwards.
_SEEK_S, _REVIEW_S = 60.0, 3600.0
_UNKNOWN_PUBLISHER = "No publisher has this name or IRI. If it was renamed, register the webhook again with its IRI."

log = logging.getLogger("disthealth.notifier")


async def post_to_webhooks(bus: Bus, web: Web, links: Links) -> None:
    """The lease is the one that gateways of release 1.0.0 take, so none of those posts beside us during an upgrade."""
    lease = Lease(bus, "webhooks")
    await lease.run(partial(_serve_all, _Shared(bus, web, links, lease, Feed(bus), Selector(bus))))


@dataclass(frozen=True)
class _Shared:
    bus: Bus
    web: Web
    links: Links
    lease: Lease
    feed: Feed
    selector: Selector


async def _serve_all(shared: _Shared) -> None:
    senders: dict[str, asyncio.Task[None]] = {}
    feeding = None
    async with asyncio.TaskGroup() as group, aclosing(HOOKS.watch(shared.bus)) as edits:
        async for key, hook in edits:
            if earlier := senders.pop(key, None):
                earlier.cancel()
            if hook:
                # Until there is a webhook, the changes are not even read.
                feeding = feeding or group.create_task(shared.feed.run())
                senders[key] = group.create_task(WebhookSender(shared, key, hook).run())


class WebhookSender:
    def __init__(self, shared: _Shared, key: str, hook: Hook) -> None:
        self._shared, self._bus, self._key, self._hook = shared, shared.bus, key, hook
        self._progress = DeliveryProgress(position=hook.after)
        self._review_at = 0.0

    async def run(self) -> None:
        """Ends when the receiver says that it is gone."""
        stored = await PROGRESS.get(self._bus.patient, self._key)
        self._progress = stored or self._progress
        position = self._progress.position
        while not self._progress.disabled_at:
            await persistently("look a publisher up", self._review_publisher)
            items, position = await persistently("read the changes", partial(self._shared.feed.after, position))
            for item in items:
                if body := await persistently("ask about a change", partial(self._body_if_wanted, item)):
                    await self._deliver(item, body)
                    if self._progress.disabled_at:
                        return
            passed = position - self._progress.position
            if passed and (not items or passed >= _UNSTORED):
                await self._move_to(position)

    async def _body_if_wanted(self, item: FeedItem) -> bytes | None:
        change, selector = item.change, self._shared.selector
        assert isinstance(change, Change)
        if not await selector.wants(self._hook.selection, change, self._progress.publisher_iris):
            return None
        context = await selector.context(change)
        self._progress = replace(self._progress, warning=None)
        await self._note_publishers({(one.publisher, one.publisher_iri) for one in context.datasets})
        is_unusable = change.data.current and change.data.current.state == "unusable"
        cause = await entry_at(self._bus, names.EVENTS, change.data.caused_by) if is_unusable else None
        return body_of(change, context, decode_event(cause.payload) if cause else None, self._shared.links)

    async def _review_publisher(self) -> None:
        """Learn the IRI behind a name before the name changes, and say so when nothing has the name any more."""
        name = self._hook.selection.publisher
        if name is None or time.monotonic() < self._review_at:
            return
        found = (await asking.ask(self._bus, Search(publisher=name), StatusPage)).items
        await self._note_publishers({(one.publisher, one.publisher_iri) for status in found for one in status.datasets})
        warning = None if found or self._progress.publisher_iris else _UNKNOWN_PUBLISHER
        if warning != self._progress.warning:
            if warning:
                log.warning("Webhook %s asks for the publisher %s. %s", self._key, name, warning)
            await self._store(replace(self._progress, warning=warning))
        self._review_at = time.monotonic() + (_REVIEW_S if self._progress.publisher_iris else _SEEK_S)

    async def _note_publishers(self, publishers: set[tuple[str | None, str | None]]) -> None:
        wanted, known = self._hook.selection.publisher, self._progress.publisher_iris
        iris = {iri for name, iri in publishers if wanted and name == wanted and iri and iri != wanted}
        if not iris.issubset(known):
            await self._store(replace(self._progress, publisher_iris=tuple(sorted(iris.union(known)))))

    async def _deliver(self, item: FeedItem, body: bytes) -> None:
        if self._progress.retry_at:
            await asyncio.sleep(seconds_until(self._progress.retry_at, LONGEST_RETRY_AFTER_S))
        while failure := await self._post(item, body):
            before, now = self._progress, datetime.now(UTC)
            asked_s = min(failure.retry_after_s or 0.0, LONGEST_RETRY_AFTER_S)
            await self._store(
                replace(
                    before,
                    position=item.position - 1,
                    failures=before.failures + 1,
                    failing_since=before.failing_since or now,
                    error=str(failure),
                    retry_at=now + timedelta(seconds=asked_s) if asked_s else None,
                    disabled_at=now if failure.status == HTTPStatus.GONE else None,
                )
            )
            if self._progress.disabled_at:
                log.warning("Webhook %s answered 410 Gone, and is disabled.", self._key)
                return
            if not before.failures:
                log.warning("Webhook %s did not take change %d. %s Still trying.", self._key, item.position, failure)
            await asyncio.sleep(max(pause_after(self._progress.failures), asked_s))
        await self._move_to(item.position)

    async def _post(self, item: FeedItem, body: bytes) -> RequestFailedError | None:
        while not self._shared.lease.held:
            await asyncio.sleep(0.1)
        hook, timeout_s = self._hook, LATER_TIMEOUT_S if self._progress.failures else FIRST_TIMEOUT_S
        headers = signed_headers(self._key, hook.secret, item, body, datetime.now(UTC))
        try:
            await self._shared.web.post(hook.url, hook.login, headers, body, timeout_s)
        except RequestFailedError as failure:
            return failure
        return None

    async def _move_to(self, position: int) -> None:
        kept = self._progress
        await self._store(DeliveryProgress(position=position, publisher_iris=kept.publisher_iris, warning=kept.warning))

    async def _store(self, progress: DeliveryProgress) -> None:
        await PROGRESS.put(self._bus.patient, self._key, progress)
        self._progress = progress
