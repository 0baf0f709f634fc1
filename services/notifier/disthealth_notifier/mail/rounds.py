"""A round of mail once in each digest interval.

What a contact was told is stored only after the server took their mail. So whatever is not sent stays news, and a
round that is cut short goes on with the contacts that it had not reached.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import count

from msgspec.structs import replace

from disthealth_core.backoff import backoff_s
from disthealth_core.bus.connection import Bus
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.records.mail import (
    LAST,
    LAST_MAILS,
    MAIL,
    ROUNDS,
    LastRound,
    note_undelivered,
    recipient_key,
    token_for,
)
from disthealth_core.text import counted
from disthealth_notifier.channels import Channels, seconds_until
from disthealth_notifier.mail.gathering import Draft, gather
from disthealth_notifier.mail.letter import compose
from disthealth_notifier.mail.smtp import MailSettings, Refusal, hand_over, mailbox

RETRY_S = 1.0, 300.0
# A mail that is put off is tried for about half an hour, which outlasts greylisting. Then it waits for the next round.
_TRIES = 14

log = logging.getLogger("disthealth.notifier")


class MailRounds:
    """`may_send` is false without the lease, and during our own outage."""

    def __init__(self, bus: Bus, settings: Channels, mail: MailSettings, may_send: Callable[[], bool]) -> None:
        self._bus, self._settings, self._mail, self._may_send = bus.patient, settings, mail, may_send
        self._policies = PolicyFile(settings.policy)
        # How often the server failed at each address. Those go last, since it may take mail for the others.
        self._stopped_at: Counter[str] = Counter()

    async def run(self) -> None:
        interval_s = self._settings.digest_interval_s
        last = await ROUNDS.get(self._bus, LAST) or LastRound(number=0, ended_at=datetime.now(UTC))
        last = replace(last, sender_name=self._mail.sender.display_name)
        wait_s = seconds_until(last.ended_at + timedelta(seconds=interval_s), interval_s)
        while True:
            await ROUNDS.put(self._bus, LAST, last)
            await asyncio.sleep(wait_s)
            wait_s = interval_s if await self._round(last.number + 1) else 0
            last = replace(last, number=last.number + 1, ended_at=datetime.now(UTC))

    async def _round(self, number: int) -> bool:
        """False when mail still waits, and the next round is due."""
        interval_s, began = self._settings.digest_interval_s, time.monotonic()
        given_up: set[str] = set()
        put_off: Counter[str] = Counter()
        for attempt in count(1):
            refusals = await self._mail_all(number, given_up)
            for address, refusal in refusals.items():
                put_off[address] += refusal.scope == "for-now"
                if refusal.scope == "server":
                    if not self._stopped_at:
                        log.warning("Mail waits for the server %s. %s", self._mail.server, refusal.reason)
                    self._stopped_at[address] += 1
                elif refusal.scope == "for-good" or put_off[address] >= _TRIES:
                    given_up.add(address)
                    # The domain is enough for the operator to find it in a preview.
                    log.warning("The server refused a mail to …@%s. %s", address.rpartition("@")[2], refusal.reason)
            if given_up.issuperset(refusals):
                self._stopped_at.clear()
                break
            await asyncio.sleep(min(backoff_s(attempt, *RETRY_S), interval_s))
            if time.monotonic() - began > interval_s:
                return False
        return True

    async def _mail_all(self, number: int, given_up: set[str]) -> dict[str, Refusal]:
        await self._until_allowed()
        gathered = await gather(self._bus, self._policies.current())
        for key, revised in gathered.revised.items():
            await (LAST_MAILS.put(self._bus, key, revised) if revised else LAST_MAILS.delete(self._bus, key))
        due = [draft for draft in gathered.drafts if draft.after.round != number]
        refusals, sent = {}, 0
        for draft in sorted(due, key=lambda draft: self._stopped_at[draft.address]):
            if draft.address in given_up:
                continue
            now = datetime.now(UTC)
            if refusal := await self._send(draft, now):
                refusals[draft.address] = refusal
                if refusal.scope == "server":
                    break
            else:
                last = replace(draft.after, mailed_at=now, round=number)
                await LAST_MAILS.put(self._bus, recipient_key(draft.address), last)
                sent += 1
        await note_undelivered(self._bus, MAIL, len(due) - sent)
        if sent:
            log.info("Mailed %s.", counted(sent, "contact"))
        return refusals

    async def _send(self, draft: Draft, now: datetime) -> Refusal | None:
        if (recipient := mailbox(draft.address)) is None:
            return Refusal("for-good", "That is not an address.")
        await self._until_allowed()
        token = await token_for(self._bus, draft.address)
        mail = compose(draft.news, self._mail.sender, recipient, self._settings.links, token, now)
        return await hand_over(self._mail.server, mail)

    async def _until_allowed(self) -> None:
        while not self._may_send():
            await asyncio.sleep(0.1)
