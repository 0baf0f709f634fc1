"""Webhooks as they are kept. The routes write the one store and the sender the other, so neither undoes the other."""

from typing import Annotated

from msgspec import Meta

from disthealth.documents import Change, ChangeData, Dataset, Time, Update, UpdateData
from disthealth.rule import Value
from disthealth_core.bus.connection import Bus
from disthealth_core.messages.filters import Selection
from disthealth_core.records.store import Records


class Hook(Value, frozen=True, kw_only=True):
    url: str
    login: str | None = None
    secret: str
    selection: Selection
    created_at: Time
    # The last change, and the last update, before it was registered.
    after: int
    after_update: int = 0


class DeliveryProgress(Value, frozen=True, kw_only=True):
    """Every wanted change up to the sequence `position` was taken. The rest tells of the attempts at the next post."""

    position: int
    update_position: Annotated[int | None, Meta(description="The same for updates, if it asks for them.")] = None
    failures: int = 0
    failing_since: Time | None = None
    error: str | None = None
    retry_at: Annotated[Time | None, Meta(description="The end of the wait that Retry-After asked for.")] = None
    disabled_at: Annotated[Time | None, Meta(description="The receiver answered 410, so nothing more is posted.")] = (
        None
    )
    publisher_iris: Annotated[
        tuple[str, ...], Meta(description="The publishers that a filter by name has matched. It follows their renames.")
    ] = ()
    warning: Annotated[str | None, Meta(description="Why its filter may never match.")] = None


class PostedData(ChangeData, frozen=True, kw_only=True, omit_defaults=False):
    """A change's data, with what a receiver needs to act on it."""

    publisher: Annotated[str | None, Meta(description="The name of the publisher of its first dataset with one.")]
    publisher_iri: str | None
    datasets: tuple[Dataset, ...]
    problem: Annotated[str | None, Meta(description="When unusable: the outcome, or the verdict's reason.")]
    remedy: Annotated[str | None, Meta(description="What to do about the problem, unless it is over by now.")]
    page: Annotated[str, Meta(description="The distribution on the web page.")]


class PostedChange(Change, frozen=True, kw_only=True, omit_defaults=False):
    """The body of a post to a webhook."""

    data: PostedData


class PostedUpdateData(UpdateData, frozen=True, kw_only=True, omit_defaults=False):
    """An update's data, with whose it is."""

    publisher: str | None
    publisher_iri: str | None
    datasets: tuple[Dataset, ...]
    page: str


class PostedUpdate(Update, frozen=True, kw_only=True, omit_defaults=False):
    """The body of a post to a webhook that asks for updates."""

    data: PostedUpdateData


HOOKS = Records("webhook", Hook)
PROGRESS = Records("webhook-progress", DeliveryProgress)


def first_progress(hook: Hook) -> DeliveryProgress:
    wants_updates = "update" in hook.selection.events
    return DeliveryProgress(position=hook.after, update_position=hook.after_update if wants_updates else None)


async def hooks_with_progress(bus: Bus) -> list[tuple[str, Hook, DeliveryProgress]]:
    """Oldest first."""
    hooks, progress = await HOOKS.all(bus), await PROGRESS.all(bus)
    by_age = sorted(hooks.items(), key=lambda item: item[1].created_at)
    return [(key, hook, progress.get(key) or first_progress(hook)) for key, hook in by_age]
