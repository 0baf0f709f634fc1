"""A round of mail once in each digest interval.

What a contact was told is stored only after the server took their mail. So whatever is not sent stays news, and a
round that is cut short goes on with the contacts that it had not reached.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import accumulate, count

from msgspec.structs import replace

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus.connection import Bus
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.records.mail import MAIL, note_undelivered, recipient_key, token_for
from disthealth_core.records.store import Records
from disthealth_core.text import counted
from disthealth_notifier.channels import Channels
from disthealth_notifier.mail.gathering import TOLD, Draft, gather
from disthealth_notifier.mail.letter import compose
from disthealth_notifier.mail.news import Told
from disthealth_notifier.mail.server import MailSettings, mailbox
from disthealth_notifier.mail.smtp import Refusal, hand_over
from disthealth_notifier.waiting import pause_after, seconds_until

# A mail that is put off is tried for about half an hour, which outlasts greylisting. Then it waits for the next round.
_TRIES = 14

log = logging.getLogger("disthealth.notifier")


class LastRound(Value, frozen=True, kw_only=True):
    """Round 0 is the moment at which mail was first switched on."""

    number: int
    ended_at: Time


ROUNDS = Records("mail-round", LastRound)
LAST = "last"


class MailRounds:
    """`may_send` is false without the lease, and during our own outage."""

    def __init__(self, bus: Bus, settings: Channels, mail: MailSettings, may_send: Callable[[], bool]) -> None:
        self._bus, self._settings, self._mail, self._may_send = bus, settings, mail, may_send
        self._policies = PolicyFile(settings.policy)

    async def run(self) -> None:
        interval_s = self._settings.digest_interval_s
        last = await ROUNDS.get(self._bus.patient, LAST)
        last = last or await self._end_round(0)
        wait_s = seconds_until(last.ended_at + timedelta(seconds=interval_s), interval_s)
        while True:
            await asyncio.sleep(wait_s)
            await self._round(last.number + 1)
            last, wait_s = await self._end_round(last.number + 1), interval_s

    async def _round(self, number: int) -> None:
        given_up: set[str] = set()
        put_off: Counter[str] = Counter()
        for attempt in count(1):
            refusals = await self._mail_all(number, given_up)
            for address, refusal in refusals.items():
                put_off[address] += refusal.scope == "for-now"
                if refusal.scope == "server" and attempt == 1:
                    log.warning("Mail waits for the server %s. %s", self._mail.server, refusal.reason)
                elif refusal.scope == "for-good" or put_off[address] >= self._tries():
                    given_up.add(address)
                    log.warning("The server refused a mail to %s. %s", _masked(address), refusal.reason)
            if given_up.issuperset(refusals):
                return
            await asyncio.sleep(min(pause_after(attempt), self._settings.digest_interval_s))

    def _tries(self) -> int:
        """One contact's mail must not hold the next round up for longer than an interval."""
        waits = accumulate(pause_after(attempt) for attempt in range(1, _TRIES))
        return 1 + sum(waited_s <= self._settings.digest_interval_s for waited_s in waits)

    async def _mail_all(self, number: int, given_up: set[str]) -> dict[str, Refusal]:
        await self._until_allowed()
        gathered = await gather(self._bus.patient, self._policies.current())
        for key in gathered.stale_keys:
            await TOLD.delete(self._bus.patient, key)
        refusals, sent = {}, 0
        for draft in gathered.drafts:
            if not draft.news.is_worth_a_mail:
                await self._remember(draft, draft.after)
            elif draft.before.round != number and draft.address not in given_up:
                now = datetime.now(UTC)
                if refusal := await self._send(draft, now):
                    refusals[draft.address] = refusal
                    if refusal.scope == "server":
                        break
                else:
                    await self._remember(draft, replace(draft.after, mailed_at=now, round=number))
                    sent += 1
        waiting = sum(draft.news.is_worth_a_mail and draft.before.round != number for draft in gathered.drafts) - sent
        await note_undelivered(self._bus.patient, MAIL, waiting)
        if sent:
            log.info("Mailed %s.", counted(sent, "contact"))
        return refusals

    async def _send(self, draft: Draft, now: datetime) -> Refusal | None:
        if (recipient := mailbox(draft.address)) is None:
            return Refusal("for-good", "That is not an address.")
        await self._until_allowed()
        token = await token_for(self._bus.patient, draft.address)
        mail = compose(draft.news, self._mail.sender, recipient, self._settings.links, token, now)
        return await hand_over(self._mail.server, mail)

    async def _remember(self, draft: Draft, told: Told) -> None:
        if told != draft.before:
            await TOLD.put(self._bus.patient, recipient_key(draft.address), told)

    async def _end_round(self, number: int) -> LastRound:
        ended = LastRound(number=number, ended_at=datetime.now(UTC))
        await ROUNDS.put(self._bus.patient, LAST, ended)
        return ended

    async def _until_allowed(self) -> None:
        while not self._may_send():
            await asyncio.sleep(0.1)


def _masked(address: str) -> str:
    """Enough for the operator to find it in a preview. Logs are often kept for long, and read by many."""
    return f"…@{address.rpartition('@')[2]}"
