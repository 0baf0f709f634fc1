"""One contact's news as a mail, in text and in HTML.

Titles, URLs and servers' messages are strangers' text. None of it goes into a header, and in the HTML it is escaped and
never made a link: the only links are to our own page.
"""

from collections.abc import Iterator
from datetime import datetime
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import make_msgid
from html import escape
from itertools import groupby
from typing import NamedTuple

from disthealth_core.text import counted, tidy
from disthealth_notifier.links import Links
from disthealth_notifier.mail.news import ContactNews, Link
from disthealth_notifier.notices.wording import when

# In each section. Mail programs cut a long mail short, and the page has the rest.
LISTED = 40
_URL_CHARS = 500
_BODY_POLICY = SMTP.clone(cte_type="7bit")
# A header that is too long for its line is encoded, and mail programs would then not find the link to unsubscribe.
_HEADER_POLICY = _BODY_POLICY.clone(max_line_length=998)
_REMEDY_STYLE = "padding: 8px 12px; border-left: 4px solid #5b9bc8; background: #eaf2f8; color: #18222c"
_INTRODUCTION = "We check the links in our register of datasets. This is what we found for those that name you."
_WHY = "You get this mail because a catalogue or the register names you as their contact, and only when there is news."


class _Section(NamedTuple):
    heading: str
    explanation: str
    colour: str
    links: list[Link]


def compose(
    news: ContactNews, sender: Address, recipient: Address, links: Links, token: str, now: datetime
) -> EmailMessage:
    way_out, page = links.unsubscribe(token), _page_of(news, links)
    sections = [section for section in _sections(news) if section.links]
    mail = addressed(sender, recipient, subject_of(news), now)
    mail["List-Unsubscribe"], mail["List-Unsubscribe-Post"] = f"<{way_out}>", "List-Unsubscribe=One-Click"
    mail.set_content("\n".join(_text(sections, links, page, way_out)))
    mail.add_alternative("\n".join(_html(sections, links, page, way_out)), subtype="html")
    return mail


def addressed(sender: Address, recipient: Address, subject: str, now: datetime) -> EmailMessage:
    mail = EmailMessage(_BODY_POLICY)
    mail["From"], mail["To"], mail["Subject"], mail["Date"] = sender, recipient, subject, now
    mail["Message-ID"], mail["Auto-Submitted"] = make_msgid(domain=sender.domain), "auto-generated"
    return mail


def as_sent(mail: EmailMessage) -> bytes:
    return mail.as_bytes(policy=_HEADER_POLICY)


def subject_of(news: ContactNews) -> str:
    counts = {"broken": news.broke, "failing": news.failing + news.still_failing, "mended": news.mended}
    return "Your data links: " + ", ".join(f"{len(links):,} {word}" for word, links in counts.items() if links)


def _sections(news: ContactNews) -> tuple[_Section, ...]:
    failing, warning = [*news.failing, *news.still_failing], "These will be marked unusable when their grace ends."
    return (
        _Section("Broken", "These cannot be used.", "#b42318", news.broke),
        _Section("Failing", warning, "#93370d", failing),
        _Section("Mended", "These work again. Thank you.", "#067647", news.mended),
        _Section("Still broken", "We have told you of these before.", "#475467", news.still_broken),
    )


def _page_of(news: ContactNews, links: Links) -> str:
    publishers = {link.publisher for section in news for link in section}
    return links.publisher(only) if len(publishers) == 1 and (only := publishers.pop()) else links.overview()


def _by_remedy(section: _Section) -> Iterator[tuple[str, list[Link]]]:
    """A dead host's forty links share one remedy, which is said once, above them."""
    shown = sorted(section.links[:LISTED], key=lambda link: link.remedy or "")
    for remedy, group in groupby(shown, key=lambda link: link.remedy or ""):
        yield tidy(remedy), list(group)


def _these(group: list[Link]) -> str:
    return "this link" if len(group) == 1 else "these links"


def _facts(link: Link) -> Iterator[str]:
    if link.title:
        yield f"Dataset: {tidy(link.title, 200)}"
    if link.message:
        yield f"Problem: {tidy(link.message, 400)}"
    if link.since:
        yield f"Since {when(link.since)}." + (f" Grace ends {when(link.grace_ends_at)}." if link.grace_ends_at else "")


def _left_out(section: _Section) -> str | None:
    more = len(section.links) - LISTED
    return f"The page lists {counted(more, 'more link')}." if more > 0 else None


def _text(sections: list[_Section], links: Links, page: str, way_out: str) -> Iterator[str]:
    yield _INTRODUCTION
    for section in sections:
        yield f"\n{section.heading.upper()} ({len(section.links):,})\n{section.explanation}"
        for remedy, group in _by_remedy(section):
            if remedy:
                yield f"\nWhat to do for {_these(group)}: {remedy}"
            for link in group:
                yield f"\n* {tidy(link.url, _URL_CHARS)}"
                yield from (f"  {fact}" for fact in _facts(link))
                yield f"  Details: {links.distribution(link.id)}"
        if left_out := _left_out(section):
            yield f"\n{left_out}"
    yield f"\nThe state of your links now: {page}\n\n-- \n{_WHY}\nUnsubscribe: {way_out}"


def _html(sections: list[_Section], links: Links, page: str, way_out: str) -> Iterator[str]:
    yield '<!doctype html>\n<html lang="en"><body style="font: 15px/1.45 sans-serif; max-width: 44em">'
    yield f"<p>{_INTRODUCTION}</p>"
    for section in sections:
        yield f'<h2 style="font-size: 18px; color: {section.colour}">{section.heading} ({len(section.links):,})</h2>'
        yield f"<p>{section.explanation}</p>"
        for remedy, group in _by_remedy(section):
            if remedy:
                yield f'<p style="{_REMEDY_STYLE}"><b>What to do for {_these(group)}:</b> {escape(remedy)}</p>'
            yield "<ul>"
            for link in group:
                yield '<li style="margin-bottom: 8px; overflow-wrap: anywhere">'
                yield f"<b>{escape(tidy(link.url, _URL_CHARS))}</b>"
                yield from (f"<br>{escape(fact)}" for fact in _facts(link))
                yield f'<br><a href="{escape(links.distribution(link.id))}">Details</a></li>'
            yield "</ul>"
        if left_out := _left_out(section):
            yield f"<p>{left_out}</p>"
    yield f'<p><a href="{escape(page)}">The state of your links now</a></p><hr>'
    yield f'<p style="font-size: 13px; color: #475467">{_WHY} <a href="{escape(way_out)}">Unsubscribe</a></p>'
    yield "</body></html>"
