"""The body and the headers of a post, as Standard Webhooks has them."""

from datetime import datetime
from hashlib import sha256

from msgspec.structs import asdict
from standardwebhooks import Webhook

from disthealth.documents import Change, Dataset
from disthealth_core.messages.events import Event, Imported, Probed, Undecodable, encode
from disthealth_core.records.webhooks import PostedChange, PostedData
from disthealth_core.subscriptions import ChangeContext, FeedItem
from disthealth_notifier.links import Links


def body_of(change: Change, now: ChangeContext, cause: Event | Undecodable | None, links: Links) -> bytes:
    """A post may be hours late, so its problem comes from the event that caused the change."""
    problem = _problem_of(change, now, cause)
    published = next((one for one in now.datasets if one.publisher or one.publisher_iri), Dataset())
    data = PostedData(
        **asdict(change.data),
        publisher=published.publisher,
        publisher_iri=published.publisher_iri,
        datasets=now.datasets,
        problem=problem,
        remedy=now.remedy if problem and problem == now.problem else None,
        page=links.distribution(change.subject),
    )
    return encode(PostedChange(id=change.id, source=change.source, subject=change.subject, time=change.time, data=data))


def signed_headers(key: str, secret: str, item: FeedItem, body: bytes, now: datetime) -> dict[str, str]:
    # With the digest, a sequence that is used anew after the log lost its tail does not pass for a repeat.
    # It is of the change alone, since the added keys may differ when a post is repeated after a restart.
    message = f"msg_{key}_{item.position}_{sha256(item.json).hexdigest()[:8]}"
    return {
        "Content-Type": "application/json",
        "webhook-id": message,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message, now, body.decode()),
    }


def _problem_of(change: Change, now: ChangeContext, cause: Event | Undecodable | None) -> str | None:
    current = change.data.current
    if current is None or current.state != "unusable":
        return None
    if isinstance(cause, Probed | Imported) and cause.subject == change.subject:
        if current.cause == "unreachable" and isinstance(cause, Probed):
            return cause.data.observation.outcome
        if current.cause == "invalid" and cause.data.verdict and cause.data.verdict.reason:
            return cause.data.verdict.reason
    return now.problem
