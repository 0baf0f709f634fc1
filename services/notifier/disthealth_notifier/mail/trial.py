"""Mail that reaches no publisher: previews, and a trial of the mail server."""

from collections.abc import Iterator
from datetime import UTC, datetime
from email.headerregistry import Address
from email.message import EmailMessage

from disthealth.errors import DisthealthError
from disthealth_core.records.mail import recipient_key
from disthealth_core.text import counted
from disthealth_notifier.links import Links
from disthealth_notifier.mail.gathering import Gathered
from disthealth_notifier.mail.letter import addressed, compose
from disthealth_notifier.mail.server import MailSettings, mailbox
from disthealth_notifier.mail.smtp import hand_over

# A real token would let whoever sees a preview unsubscribe the publisher.
_NO_TOKEN = "preview"


def previews(gathered: Gathered, sender: Address, links: Links) -> Iterator[tuple[str, EmailMessage]]:
    """Each with a name that is safe for a file."""
    for draft in gathered.drafts:
        if draft.news.is_worth_a_mail and (recipient := mailbox(draft.address)):
            yield (
                recipient_key(draft.address),
                compose(draft.news, sender, recipient, links, _NO_TOKEN, datetime.now(UTC)),
            )


def as_text(mail: EmailMessage) -> str:
    body = mail.get_body(("plain",))
    assert body is not None
    return "\n".join(
        ("=" * 78, f"To: {mail['To']}", f"Subject: {mail['Subject']}", "", *body.get_content().splitlines(), "")
    )


def tally(gathered: Gathered) -> str:
    mails = sum(draft.news.is_worth_a_mail and mailbox(draft.address) is not None for draft in gathered.drafts)
    sentences = (
        f"{counted(mails, 'mail')} would be sent.",
        gathered.unsubscribed and f"Left out as unsubscribed: {counted(gathered.unsubscribed, 'contact')}.",
        gathered.without_address
        and f"In trouble, with no address: {counted(gathered.without_address, 'distribution')}.",
    )
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


async def send_trial_mail(settings: MailSettings, address: str) -> str | None:
    """Why the server did not take it."""
    if (recipient := mailbox(address.strip())) is None:
        raise DisthealthError(f"--mail-to must be one address, not {address!r}.")
    mail = addressed(settings.sender, recipient, "A trial mail from disthealth", datetime.now(UTC))
    mail.set_content("Mail to publishers can be sent through this server.")
    refusal = await hand_over(settings.server, mail)
    return refusal.reason if refusal else None
