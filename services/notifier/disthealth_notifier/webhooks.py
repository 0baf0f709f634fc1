"""Posting changes and updates to webhooks: each kind in order, at least once, and each webhook at its own pace.

A webhook's position is stored after the receiver took a post. A crash between the two repeats that one post, with the
same `webhook-id`.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from http import HTTPStatus
from typing import Any

from msgspec.structs import asdict, replace
from standardwebhooks import Webhook

from disthealth.documents import Change, Dataset, Update
from disthealth_core.backoff import backoff_s
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.log import call, entry_at
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.web import Web
from disthealth_core.messages.events import Imported, Probed, decode_event, encode, remains_of
from disthealth_core.messages.filters import EventKind, own_first
from disthealth_core.messages.queries import Search, StatusPage
from disthealth_core.records.webhooks import (
    HOOKS,
    PROGRESS,
    DeliveryProgress,
    Hook,
    PostedChange,
    PostedData,
    PostedUpdate,
    PostedUpdateData,
    first_progress,
)
from disthealth_core.subscriptions import ChangeContext, Feed, FeedItem, Selector
from disthealth_notifier.channels import Links, seconds_until

RETRY_S = 1.0, 300.0
# The first is short, so that the first retry comes within ten seconds even after a silence.
FIRST_TIMEOUT_S, LATER_TIMEOUT_S = 8.0, 30.0
LONGEST_RETRY_AFTER_S = 86_400.0
# Passing over unwanted changes again after a restart is cheaper than storing the position for each.
_UNSTORED = 1000
# How often a filter's publisher is looked up: while nothing has its name, and afterwards.
_SEEK_S, _REVIEW_S = 60.0, 3600.0
_UNKNOWN_PUBLISHER = "No publisher has this name or IRI. If it was renamed, register the webhook again with its IRI."
# For each kind of event: its stream, and the field of the progress that has the position in it.
_KINDS: dict[EventKind, tuple[str, str]] = {
    "usability": (names.CHANGES, "position"),
    "update": (names.UPDATES, "update_position"),
}

log = logging.getLogger("disthealth.notifier")


@dataclass(frozen=True)
class _Shared:
    bus: Bus
    web: Web
    links: Links
    may_post: Callable[[], bool]
    selector: Selector
    feeds: dict[EventKind, Feed]


async def post_to_webhooks(bus: Bus, web: Web, links: Links, may_post: Callable[[], bool]) -> None:
    # Earlier releases had a lease for this alone.
    with suppress(*BUS_ERRORS):
        await call(bus, f"STREAM.DELETE.{names.lease_stream('webhooks')}")
    shared = _Shared(bus.patient, web, links, may_post, Selector(bus.patient), {})
    senders: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group, aclosing(HOOKS.watch(bus)) as edits:
        async for key, hook in edits:
            if earlier := senders.pop(key, None):
                earlier.cancel()
            if hook:
                # Until a webhook asks for a kind, its stream is not even read.
                for kind in set(hook.selection.events) - shared.feeds.keys():
                    shared.feeds[kind] = Feed(bus, _KINDS[kind][0])
                    group.create_task(shared.feeds[kind].run())
                senders[key] = group.create_task(WebhookSender(shared, key, hook).run())


class WebhookSender:
    def __init__(self, shared: _Shared, key: str, hook: Hook) -> None:
        self._shared, self._bus, self._key, self._hook = shared, shared.bus, key, hook
        self._progress = first_progress(hook)
        self._review_at = 0.0
        # The kinds take turns, so that a receiver gets one post at a time, and its pause or its 410 holds for both.
        self._turn = asyncio.Lock()

    async def run(self) -> None:
        """Ends when the receiver says that it is gone."""
        self._progress = await PROGRESS.get(self._bus, self._key) or self._progress
        async with asyncio.TaskGroup() as group:
            for kind in set(self._hook.selection.events):
                group.create_task(self._follow(self._shared.feeds[kind], _KINDS[kind][1]))

    async def _follow(self, feed: Feed, field: str) -> None:
        position = getattr(self._progress, field)
        while not self._progress.disabled_at:
            async with self._turn:
                await self._review_publisher()
            items, position = await self._bus.attempt("read the changes", partial(feed.after, position))
            for item in items:
                async with self._turn:
                    if not self._progress.disabled_at and (body := await self._body_if_wanted(item)):
                        await self._deliver(item, body, field)
            passed = position - getattr(self._progress, field)
            if passed and (not items or passed >= _UNSTORED):
                async with self._turn:
                    if not self._progress.disabled_at:
                        await self._store(replace(self._progress, **{field: position}))

    async def _body_if_wanted(self, item: FeedItem) -> bytes | None:
        event, selector, selection = item.change, self._shared.selector, self._hook.selection
        if not await selector.wants(selection, event, self._progress.publisher_iris):
            return None
        context = await selector.context(event)
        self._progress = replace(self._progress, warning=None)
        await self._note_publishers({(one.publisher, one.publisher_iri) for one in context.datasets})
        datasets = own_first(selection, context.datasets)
        published = next((one for one in datasets if one.publisher or one.publisher_iri), Dataset())
        data: dict[str, Any] = asdict(event.data) | {
            "publisher": published.publisher,
            "publisher_iri": published.publisher_iri,
            "datasets": datasets,
            "page": self._shared.links.distribution(event.subject),
        }
        envelope: dict[str, Any] = {
            "id": event.id,
            "source": event.source,
            "subject": event.subject,
            "time": event.time,
        }
        if isinstance(event, Update):
            return encode(PostedUpdate(**envelope, data=PostedUpdateData(**data)))
        problem = await self._problem_of(event, context)
        remedy = context.remedy if problem and problem == context.problem else None
        return encode(PostedChange(**envelope, data=PostedData(**data, problem=problem, remedy=remedy)))

    async def _problem_of(self, change: Change, now: ChangeContext) -> str | None:
        """A post may be hours late, so its problem comes from the event that caused the change."""
        current = change.data.current
        if current is None or current.state != "unusable":
            return None
        entry = await entry_at(self._bus, names.EVENTS, change.data.caused_by)
        cause = remains_of(decode_event(entry.payload)) if entry else None
        if isinstance(cause, Probed | Imported) and cause.subject == change.subject:
            if current.cause == "unreachable" and isinstance(cause, Probed):
                return cause.data.observation.outcome
            if current.cause == "invalid" and cause.data.verdict and cause.data.verdict.reason:
                return cause.data.verdict.reason
        return now.problem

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

    async def _deliver(self, item: FeedItem, body: bytes, field: str) -> None:
        if self._progress.retry_at:
            await asyncio.sleep(seconds_until(self._progress.retry_at, LONGEST_RETRY_AFTER_S))
        while failure := await self._post(item, body):
            before, now = self._progress, datetime.now(UTC)
            asked_s = min(failure.retry_after_s or 0.0, LONGEST_RETRY_AFTER_S)
            await self._store(
                replace(
                    before,
                    **{field: item.position - 1},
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
                log.warning("Webhook %s did not take %s. %s Still trying.", self._key, _name_of(item), failure)
            await asyncio.sleep(max(backoff_s(self._progress.failures, *RETRY_S), asked_s))
        taken = replace(self._progress, failures=0, failing_since=None, error=None, retry_at=None)
        await self._store(replace(taken, **{field: item.position}))

    async def _post(self, item: FeedItem, body: bytes) -> RequestFailedError | None:
        while not self._shared.may_post():
            await asyncio.sleep(0.1)
        hook, timeout_s = self._hook, LATER_TIMEOUT_S if self._progress.failures else FIRST_TIMEOUT_S
        headers = _signed_headers(self._key, hook.secret, item, body, datetime.now(UTC))
        try:
            await self._shared.web.post(hook.url, hook.login, headers, body, timeout_s)
        except RequestFailedError as failure:
            return failure
        return None

    async def _store(self, progress: DeliveryProgress) -> None:
        await PROGRESS.put(self._bus, self._key, progress)
        self._progress = progress


def _name_of(item: FeedItem) -> str:
    return f"{'update' if isinstance(item.change, Update) else 'change'} {item.position}"


def _signed_headers(key: str, secret: str, item: FeedItem, body: bytes, now: datetime) -> dict[str, str]:
    """As Standard Webhooks has them."""
    # With the digest, a sequence that is used anew after the log lost its tail does not pass for a repeat.
    # It is of the event alone, since the added keys may differ when a post is repeated after a restart.
    kind = "update_" if isinstance(item.change, Update) else ""
    message = f"msg_{key}_{kind}{item.position}_{sha256(item.json).hexdigest()[:8]}"
    return {
        "Content-Type": "application/json",
        "webhook-id": message,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message, now, body.decode()),
    }
