"""For operators: the incidents, and trying notices and mail before relying on them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from disthealth_cli.options import DataDir, TableOrJson
from disthealth_core.settings import Address, PublicPage
from disthealth_notifier.settings import Senders

if TYPE_CHECKING:
    from email.message import EmailMessage

# A real token would let whoever sees a preview unsubscribe the publisher.
_NO_TOKEN = "preview"
# For a preview without --mail-from. The domain is reserved, so no mail could come from it.
_NO_SENDER = "register@example.org"


def incidents(
    *,
    only_open: Annotated[bool, typer.Option("--open", help="Only those that are still open.")] = False,
    kind: Annotated[
        Literal["host", "offline", "source", "storage", "stalled"] | None, typer.Option(help="Only this kind.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, max=10**9, help="Only so many of the newest.")] = None,
    output: TableOrJson = "table",
    bus: Address,
) -> None:
    """List the incidents, newest first: dead hosts, failing sources, and the monitor's own troubles."""
    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_cli.reports.incidents import incident_lines
    from disthealth_core.messages.events import encode
    from disthealth_core.records.incidents import IncidentList

    async def work() -> None:
        async with system.reached(bus) as connection:
            found = await IncidentList().newest(connection, is_open=only_open or None, kind=kind, limit=limit)
        if output == "json":
            typer.echo(encode({"items": found.items}))
        else:
            typer.echo(
                "\n".join(map(incident_lines, found.items)) or f"No incident is {'open' if only_open else 'known'}."
            )

    terminal.run(work())


def trial_notice(
    *,
    mail_to: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Try --smtp too, with a mail to this address.")
    ] = None,
    senders: Senders,
    ca_bundle: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Certificates to trust beside the system's.")
    ] = None,
) -> None:
    """Send a trial notice to each --notify URL. It needs no running system."""
    import asyncio

    from disthealth.errors import DisthealthError
    from disthealth_cli import terminal
    from disthealth_notifier.mail.smtp import MailSettings, send_trial_mail, sender_of, server_at
    from disthealth_notifier.notices.targets import targets_at
    from disthealth_notifier.notices.wording import TRIAL

    async def work() -> bool:
        targets, smtp, mail_from = targets_at(senders.notify or ()), senders.smtp, senders.mail_from
        if not (targets or mail_to):
            raise DisthealthError("Say where it should go, such as --notify slack://TOKEN_A/TOKEN_B/TOKEN_C.")
        complaints = {}
        if mail_to:
            if not (smtp and mail_from):
                raise DisthealthError("--mail-to needs a mail server (--smtp) and a sender (--mail-from).")
            mail = MailSettings(server=server_at(smtp, ca_bundle), sender=sender_of(mail_from))
            complaints[f"The mail server {mail.server}"] = await send_trial_mail(mail, mail_to)
        answers = await asyncio.gather(*(target.send(TRIAL) for target in targets))
        complaints |= {target.name: answer for target, answer in zip(targets, answers, strict=True)}
        for name, complaint in complaints.items():
            typer.echo(f"{name} did not take it. {complaint}" if complaint else f"{name} took it.")
        return not any(complaints.values())

    if not terminal.run(work()):
        raise typer.Exit(1)


def preview_mail(
    *,
    folder: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Write each mail there as an .eml file, to open in a mail program."),
    ] = None,
    mail_from: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The sender of mail to publishers.")] = None,
    page: PublicPage,
    policy: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The policy, whose rules may name other addresses.")
    ] = None,
    data_dir: DataDir = None,
    bus: Address,
) -> None:
    """Show the mail that publishers would get now. Nothing is sent, and nothing is noted as told."""
    from datetime import UTC, datetime

    from disthealth_cli import terminal
    from disthealth_cli.commands import system
    from disthealth_core.http.policy_file import PolicyFile
    from disthealth_core.records.mail import recipient_key
    from disthealth_core.text import counted
    from disthealth_gateway.settings import GatewaySettings
    from disthealth_notifier.channels import Links
    from disthealth_notifier.mail.gathering import gather
    from disthealth_notifier.mail.letter import compose
    from disthealth_notifier.mail.smtp import as_sent, mailbox, sender_of

    async def work() -> None:
        sender, links = sender_of(mail_from or _NO_SENDER), Links(page.page_url() or GatewaySettings().own_url())
        rules = PolicyFile(policy).current()
        async with system.reached(bus, data_dir, needs_credentials=True) as connection:
            gathered = await gather(connection, rules)
        drafts = [(draft, recipient) for draft in gathered.drafts if (recipient := mailbox(draft.address))]
        for draft, recipient in drafts:
            mail = compose(draft.news, sender, recipient, links, _NO_TOKEN, datetime.now(UTC))
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
                (file := folder / f"{recipient_key(draft.address)}.eml").write_bytes(as_sent(mail))
                typer.echo(f"{file}  {mail['To']}  {mail['Subject']}")
            else:
                typer.echo(_as_text(mail))
        tally = f"{counted(len(drafts), 'mail')} would be sent."
        if gathered.unsubscribed:
            tally += f" Left out as unsubscribed: {counted(gathered.unsubscribed, 'contact')}."
        if gathered.without_address:
            tally += f" In trouble, with no address: {counted(gathered.without_address, 'distribution')}."
        terminal.note(tally)

    terminal.run(work())


def _as_text(mail: "EmailMessage") -> str:
    body = mail.get_body(("plain",))
    assert body is not None
    head = ("=" * 78, f"To: {mail['To']}", f"Subject: {mail['Subject']}", "")
    return "\n".join((*head, *body.get_content().splitlines(), ""))
