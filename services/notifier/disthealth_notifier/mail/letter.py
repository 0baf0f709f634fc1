"""One contact's news as a mail, in text and in HTML.

Titles, URLs and servers' messages are strangers' text. None of it goes into a header, and in the HTML it is escaped and
never made a link: the only links are to our own page.
"""

from collections.abc import Iterator
from datetime import datetime
from email.headerregistry import Address
from email.message import EmailMessage
from itertools import groupby
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from disthealth_core.text import counted, tidy
from disthealth_notifier.channels import Links
from disthealth_notifier.mail.news import ContactNews, Link
from disthealth_notifier.mail.smtp import addressed
from disthealth_notifier.notices.wording import when

# In each section. Mail programs cut a long mail short, and the page has the rest.
LISTED = 40
_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"counted": counted, "tidy": tidy}
_WORDS = {
    "introduction": "We check the links in our register of datasets. This is what we found for those that name you.",
    "confirming": 'When you have mended a link, open its details and press "Check now" to confirm the repair.',
    "why": "You get this mail because a catalogue or the register names you as their contact, and only when there "
    "is news.",
}


class _Section(NamedTuple):
    heading: str
    explanation: str
    colour: str
    links: list[Link]

    @property
    def by_remedy(self) -> list[tuple[str, list[Link]]]:
        """A dead host's forty links share one remedy, which is said once, above them."""
        shown = sorted(self.links[:LISTED], key=lambda link: link.remedy or "")
        return [(remedy, list(group)) for remedy, group in groupby(shown, key=lambda link: link.remedy or "")]

    @property
    def left_out(self) -> int:
        return max(len(self.links) - LISTED, 0)


def compose(
    news: ContactNews, sender: Address, recipient: Address, links: Links, token: str, now: datetime
) -> EmailMessage:
    values = {
        "subject": (subject := _subject_of(news)),
        "sections": [section for section in _sections(news) if section.links],
        "has_faults": any((news.broke, news.failing, news.still_broken, news.still_failing)),
        "facts": _facts,
        "details": links.distribution,
        "page": _page_of(news, links),
        "way_out": (way_out := links.unsubscribe(token)),
    }
    mail = addressed(sender, recipient, subject, now)
    mail["List-Unsubscribe"], mail["List-Unsubscribe-Post"] = f"<{way_out}>", "List-Unsubscribe=One-Click"
    mail.set_content(_TEMPLATES.get_template("letter.txt").render(values, **_WORDS))
    mail.add_alternative(_TEMPLATES.get_template("letter.html").render(values, **_WORDS), subtype="html")
    return mail


def _subject_of(news: ContactNews) -> str:
    counts = {
        "broken": news.broke,
        "failing": news.failing + news.still_failing,
        "with a warning": {link.id for link in news.warned},
        "mended": news.mended,
    }
    return "Your data links: " + ", ".join(f"{len(links):,} {word}" for word, links in counts.items() if links)


def _sections(news: ContactNews) -> tuple[_Section, ...]:
    failing = [*news.failing, *news.still_failing]
    return (
        _Section("Broken", "These cannot be used.", "#b42318", news.broke),
        _Section("Failing", "These will be marked unusable when their grace ends.", "#93370d", failing),
        _Section("Warnings", "The data in these has shrunk, lost columns or is overdue.", "#93370d", news.warned),
        _Section("Mended", "These work again. Thank you.", "#067647", news.mended),
        _Section("Still broken", "We have told you of these before.", "#475467", news.still_broken),
    )


def _page_of(news: ContactNews, links: Links) -> str:
    """That of their publisher, or else of their dataset, if all that the mail names has the same one."""
    datasets = {one for section in news for link in section for one in link.datasets}
    publishers, iris = {one.publisher_iri or one.publisher for one in datasets}, {one.iri for one in datasets}
    if len(publishers) == 1 and (publisher := publishers.pop()):
        return links.publisher(publisher)
    return links.dataset(iri) if len(iris) == 1 and (iri := iris.pop()) else links.overview()


def _facts(link: Link) -> Iterator[str]:
    if title := next((one.title for one in link.datasets if one.title), None):
        yield f"Dataset: {tidy(title, 200)}"
    if link.message:
        yield f"Problem: {tidy(link.message, 400)}"
    if link.since:
        yield f"Since {when(link.since)}." + (f" Grace ends {when(link.grace_ends_at)}." if link.grace_ends_at else "")
