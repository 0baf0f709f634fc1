"""The services that notices go to. Apprise is imported only when one is given, since it takes much memory."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from hashlib import sha256
from threading import Lock, Thread
from typing import Any, Literal, NamedTuple

from disthealth.errors import DisthealthError
from disthealth_core.backoff import backoff_s
from disthealth_core.text import tidy

RETRY_S = 1.0, 300.0
# Tries while some recipient has the notice, tries before we ask whether it is this notice that the service minds, and
# tries in all, which take three days and so outlast a long weekend.
_TRIES_FOR_THE_REST, _TRIES_BEFORE_STAND_IN, MOST_TRIES = 4, 6, 870

_SCHEME = re.compile(r"[a-z0-9]{1,20}(?=://)")
# Apprise's own command takes several URLs in one value, so people write them that way.
_BETWEEN_URLS = re.compile(r"[\s,](?=[a-z0-9]{1,20}://)")
_URL = re.compile(r"(https?://\S+)")
# Tags, links, mentions, emphasis, headings, and entities, which could spell any of those.
_MARKUP = re.compile(r"[<>\[\]@*`~|\\]|(?<![^\W_])_|_(?![^\W_])|#(?=\s)|&(?=#?\w+;)")
_MARKUP_IN_URL = re.compile(r"[<>@*`|\\]|\][(\[]|&#?\w+;")
_TO_FULL_WIDTH = 0xFEE0

log = logging.getLogger("disthealth.notifier")


class OperatorNotice(NamedTuple):
    title: str
    body: str
    tone: Literal["info", "success", "warning", "failure"] = "info"


_STAND_IN = OperatorNotice(
    "A notice was refused",
    "This service keeps refusing a notice. The web page has all incidents and changes.",
    "warning",
)


def without_markup(text: str) -> str:
    """It reads the same, and no service finds markup in it: a URL gets escapes, and other text look-alikes.

    Apprise's escaping is not enough. It leaves titles and mentions alone, and takes some services for plain text that
    show Markdown, such as Mattermost and Zulip.
    """
    return "".join(
        _MARKUP_IN_URL.sub(lambda found: f"{found[0][:-1]}%{ord(found[0][-1]):02X}", part)
        if number % 2
        else _MARKUP.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), part)
        for number, part in enumerate(_URL.split(text))
    )


class Receipts:
    """Who has taken which piece of one notice. Apprise's services ask before each request, and so repeat nothing."""

    def __init__(self) -> None:
        self.piece, self.pieces = 0, 1
        self.whole_pieces: set[int] = set()
        self._taken: set[tuple[int | None, str]] = set()

    def has(self, recipient: object, per_message: bool = False) -> bool:
        return (None if per_message else self.piece, repr(recipient)) in self._taken

    def add(self, recipient: object, per_message: bool = False) -> None:
        # Apprise's own mark for a whole piece is a bare object, and is asked for before we know the piece.
        if type(recipient) is not object:
            self._taken.add((None if per_message else self.piece, repr(recipient)))

    @property
    def served(self) -> set[str]:
        """The recipients that have all of it."""
        pieces = set(range(self.pieces)) - self.whole_pieces
        return {one for at, one in self._taken if at is not None and all((n, one) in self._taken for n in pieces)}


class Target:
    """An Apprise URL is a secret, so a target goes by its number and its kind of service."""

    def __init__(self, url: str, number: int) -> None:
        import apprise

        # Its own lines would quote URLs and the services' answers.
        logging.getLogger("apprise").propagate = False
        # Each request has a time limit. One on the whole would leave a thread sending behind our back.
        asset = apprise.AppriseAsset(app_id="disthealth", app_desc="disthealth", async_mode=False, service_timeout=0)
        service = apprise.Apprise.instantiate(url, asset)
        if service is None:
            scheme = _SCHEME.match(url)
            raise DisthealthError(
                f"--notify number {number}{f' ({scheme[0]})' if scheme else ''} is not a URL that Apprise can use. "
                "Its README gives the form for each service: https://github.com/caronc/apprise"
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.SPLIT
        self.name = f"--notify number {number} ({service.service_name})"
        self.key = sha256(url.encode(errors="backslashreplace")).hexdigest()[:20]
        self._apprise, self._url = apprise.Apprise(service, asset), url
        self._service, self._send_piece, self._sending = service, service.send, Lock()
        # Who had the last notice that some recipient never took.
        self._working_recipients: set[str] | None = None

    async def deliver(self, notice: OperatorNotice, wait: Callable[[float], Awaitable[None]] = asyncio.sleep) -> bool:
        """Try until it is taken, or more tries would only hold up later notices. False if the service stayed down."""
        receipts, failures, is_service_up = Receipts(), 0, False
        while complaint := await self.send(notice, receipts):
            failures += 1
            if served := receipts.served:
                if failures >= _TRIES_FOR_THE_REST or served == self._working_recipients:
                    self._working_recipients = served
                    log.warning("%s took a notice for some of its recipients only: %s", self.name, complaint)
                    return True
            elif is_service_up or failures >= MOST_TRIES:
                log.warning('%s did not take "%s", which is given up: %s', self.name, notice.title, complaint)
                return is_service_up
            elif failures == 1:
                log.warning("%s did not take a notice, and will be tried again: %s", self.name, complaint)
            elif failures >= _TRIES_BEFORE_STAND_IN and (is_service_up := await self._takes(_STAND_IN)):
                # It may have come back just now.
                continue
            await wait(backoff_s(failures, *RETRY_S))
        return True

    async def send(self, notice: OperatorNotice, receipts: Receipts | None = None) -> str | None:
        """One try. Gives the reason why the service did not take it."""
        outcome: Future[str | None] = Future()
        outcome.set_running_or_notify_cancel()
        # A thread of the loop's own pool would hold up the end of the process while a service hangs.
        Thread(target=lambda: outcome.set_result(self._notify(notice, receipts or Receipts())), daemon=True).start()
        return await asyncio.wrap_future(outcome)

    async def _takes(self, notice: OperatorNotice) -> bool:
        receipts = Receipts()
        return await self.send(notice, receipts) is None or bool(receipts.served)

    def _notify(self, notice: OperatorNotice, receipts: Receipts) -> str | None:
        def send_piece(*, index: int = 0, total: int = 1, **piece: Any) -> bool:
            receipts.piece, receipts.pieces = index, total
            if index in receipts.whole_pieces or self._send_piece(index=index, total=total, **piece):
                receipts.whole_pieces.add(index)
            return index in receipts.whole_pieces

        with self._sending:
            # Apprise itself remembers who was served only during one call.
            vars(self._service).update(send=send_piece, is_delivered=receipts.has, mark_delivered=receipts.add)
            body, title = without_markup(notice.body), without_markup(notice.title)
            result = self._apprise.notify(body, title, notice.tone, body_format="text")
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
