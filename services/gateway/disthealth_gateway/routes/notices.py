"""The notifier's side of the API: its incidents, and the way out of its mail."""

from typing import Annotated

from litestar import get, post
from litestar.params import PathParameter
from msgspec import Meta

from disthealth.rule import Value
from disthealth_core.messages.filters import Text
from disthealth_core.messages.incidents import IncidentKind, Incidents
from disthealth_core.messages.queries import Limit
from disthealth_core.records import mail
from disthealth_gateway.inputs import GatewayRequest, QueryString
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.responses import HTML, plain_page

MailToken = Annotated[str, PathParameter(description="From the link in a mail.")]
_UNSUBSCRIBE = f"{mail.UNSUBSCRIBE_PATH}/{{token:str}}"
_UNKNOWN = "No mail carried this link. Check that all of it was copied."


class IncidentListing(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    open: Annotated[bool | None, Meta(description="Only those that last, or only those that are over.")] = None
    kind: IncidentKind | None = None
    host: Annotated[Text | None, Meta(description="A host, as named in the summary.")] = None
    limit: Limit = 100
    cursor: Annotated[
        Annotated[int, Meta(ge=0, le=2**53)] | None, Meta(description="The `next` of the page before.")
    ] = None


class Choice(Value, frozen=True, kw_only=True):
    """Other parameters are let through: mail services add their own."""

    undo: Annotated[bool, Meta(description="Get the mail again.")] = False


@get("/api/incidents")
async def list_incidents(request: GatewayRequest, query_string: QueryString[IncidentListing]) -> Incidents:
    """Hosts that are down, sources that fail, and the monitor's own troubles, newest first."""
    return await request.gateway.incidents.newest(
        request.gateway.bus,
        is_open=query_string.open,
        kind=query_string.kind,
        host=query_string.host,
        limit=query_string.limit,
        before=query_string.cursor,
    )


@get(_UNSUBSCRIBE, media_type=HTML, refusals={404: _UNKNOWN})
async def offer_to_unsubscribe(request: GatewayRequest, token: MailToken) -> str:
    """A page with a button. It changes nothing, since mail scanners open every link."""
    is_subscribed = await mail.is_subscribed(request.gateway.bus, token)
    if is_subscribed is None:
        raise ProblemError(404, _UNKNOWN)
    if not is_subscribed:
        return await _unsubscribed(request, "You have unsubscribed already")
    question = f"Stop the mail from {await _register(request)} about the health of your data?"
    return plain_page(request, "Unsubscribe", question, button="Unsubscribe", action="?undo=false")


@post(_UNSUBSCRIBE, status_code=200, media_type=HTML, refusals={404: _UNKNOWN})
async def unsubscribe(request: GatewayRequest, token: MailToken, query_string: QueryString[Choice]) -> str:
    """Stop the mail to the address that got this link, in one click (RFC 8058). The body is not looked at."""
    if not await mail.set_subscribed(request.gateway.bus, token, query_string.undo):
        raise ProblemError(404, _UNKNOWN)
    if not query_string.undo:
        return await _unsubscribed(request, "You are unsubscribed")
    promise = f"You will get a mail from {await _register(request)} when there is news about your data."
    return plain_page(request, "You are subscribed again", promise)


async def _unsubscribed(request: GatewayRequest, title: str) -> str:
    promise = f"You will get no more mail from {await _register(request)}."
    return plain_page(request, title, promise, button="Subscribe again", action="?undo=true")


async def _register(request: GatewayRequest) -> str:
    """As its mails name it."""
    last = await mail.ROUNDS.get(request.gateway.bus, mail.LAST)
    return (
        f"{last.sender_name if last and last.sender_name else 'the register'} at {request.page_url.partition('://')[2]}"
    )


ROUTES = (list_incidents, offer_to_unsubscribe, unsubscribe)
