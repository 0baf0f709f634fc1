"""What an erasure takes out of each event and record. It does no I/O."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar
from urllib.parse import unquote

from msgspec.structs import replace

from disthealth.documents import Evidence, Notice
from disthealth.rule import NO_VERDICT
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import (
    Event,
    Imported,
    ImportReport,
    Probed,
    ProbeReport,
    Published,
    Registered,
    Repaired,
    WentOffline,
    encode,
)
from disthealth_core.records.erased import BLANK
from disthealth_core.urls import url_key

# What shows that a URL goes on, and so is another one. A full stop may end the sentence around it.
_GOES_ON = r"(?![\w/%?=~+@\[{|^-]|[.,:;(!$*')]+[\w/%])"
# A catalogue may give "n/a" as a URL or "source" as a title, and such a word must not be blanked wherever it stands.
_TELLING_URL, _TELLING_TEXT = re.compile(r"(?=.*[:/]).{8,}"), re.compile(r"(?=.*[^\W\d])(?=.*\W).{5,}")
_Report = TypeVar("_Report", ProbeReport, ImportReport)


class Mentions:
    """Finds names in JSON, however they are escaped or percent-encoded there."""

    def __init__(
        self, *, urls: Iterable[str] = (), iri: str | None = None, contact: str | None = None, texts: Iterable[str] = ()
    ) -> None:
        spelt = {unquote(one, errors="surrogateescape") for url in urls for one in (url, url_key(url))}
        names = {one: _url_pattern(one) + _GOES_ON for one in filter(_TELLING_URL.fullmatch, spelt)}
        names |= {one: rf"(?<![\w/=.@-]){_pattern(one)}{_GOES_ON}" for one in filter(_TELLING_TEXT.fullmatch, texts)}
        if iri and _TELLING_URL.fullmatch(iri):
            names[unquote(iri)] = _url_pattern(unquote(iri)) + rf"(?!#\w){_GOES_ON}"
        if contact:
            names[contact] = rf"(?i:(?:(?<![\w.+-])|(?<=%3A|%3D|%20)){_pattern(contact)})(?![\w-]|\.\w)"
        # The patterns are slow, and a signed link has hundreds. Plain words are never escaped, so they are tried first.
        self._patterns = [(_words(one), names[one]) for one in sorted(names, key=len, reverse=True)]
        self._clues = {max(_words(one.partition("?")[0]), key=len, default=b"") for one in names}

    def are_in(self, json: bytes) -> bool:
        return self.blanked(json) != json

    def blanked(self, json: bytes) -> bytes:
        if any(map((lower := json.lower()).__contains__, self._clues)):
            for words, pattern in self._patterns:
                if all(word in lower for word in words):
                    json = re.sub(pattern, _blank, json.decode(errors="surrogateescape")).encode(
                        errors="surrogateescape"
                    )
        return json


@dataclass(frozen=True, kw_only=True)
class Redaction:
    mentions: Mentions
    dataset: str | None
    dataset_tags: set[str]
    # The distributions that go. `links` are their URLs without signatures, where no other distribution has the same.
    urls: set[str]
    links: set[str]
    ids: set[str]
    # Those of them from which a distribution that stays took its state.
    inherited: set[str]
    # Their URLs that stay, since the keys in them are masked and another distribution has the same.
    masked_urls: set[str]
    # The titles, publishers and hosts that only they have, and all that the others have.
    texts: set[str]
    in_use: set[str]
    # URLs that stay, though they may hold the same name: the dataset's shared ones, and earlier and later ones.
    spared: set[str]

    def of_event(self, event: Event, given: Sequence[Published]) -> bytes | None:
        """What may stay of it, or None when nothing need. `given` is what it caused."""
        if event.subject in self.ids:
            if event.subject not in self.inherited:
                return None
            event = self._bare(event)
        elif isinstance(event, Probed):
            # Its headers and body may give the path alone.
            if (seen := event.data.observation).evidence and self.mentions.are_in(encode(seen.evidence)):
                seen = replace(seen, evidence=Evidence(body=BLANK))
                event = replace(event, data=replace(event.data, observation=seen))
        elif isinstance(event, Registered):
            event = replace(event, data=without_dataset(event.data, self.dataset))
        elif isinstance(event, Repaired):
            event = self._without_corrections(event, {one.subject for one in given})
        elif isinstance(event, WentOffline):
            return self.of_record(encode(event))
        return self.mentions.blanked(encode(event))

    def of_record(self, json: bytes) -> bytes:
        return self._text_mentions.blanked(self.mentions.blanked(json))

    @cached_property
    def _text_mentions(self) -> Mentions:
        return Mentions(texts=self.texts)

    def _bare(self, event: Event) -> Event:
        """Only what decides a state, which its successor's changes rest on."""
        if isinstance(event, Registered):
            was = event.data
            bare = Declaration(source=was.source, url=BLANK, kind=was.kind, keyed_id=event.subject)
            return replace(event, data=replace(bare, succeeds=was.succeeds))
        if isinstance(event, Probed):
            seen = event.data.observation
            seen = replace(seen, message=seen.message and BLANK, warnings=_codes(seen.warnings))
            seen = replace(seen, evidence=None, final_url=None, note=None)
            return replace(event, data=self._with_bare_verdict(replace(event.data, observation=seen)))
        if isinstance(event, Imported):
            report = self._with_bare_verdict(event.data)
            columns = report.columns and tuple(
                replace(one, name=self._if_used(one.name), table=one.table and self._if_used(one.table))
                for one in report.columns
            )
            aborted, warnings = report.aborted and BLANK, _codes(report.warnings)
            return replace(event, data=replace(report, aborted=aborted, warnings=warnings, columns=columns))
        return event

    def _with_bare_verdict(self, report: _Report) -> _Report:
        if report.verdict and report.verdict.message:
            return replace(report, verdict=replace(report.verdict, message=self._if_used(report.verdict.message)))
        return report

    def _if_used(self, text: str) -> str:
        return text if text in self.in_use else BLANK

    def _without_corrections(self, event: Repaired, corrected: set[str]) -> Repaired:
        """A tombstone withholds all that its event caused or nothing. So that the other corrections keep their
        numbers, that of a distribution which goes becomes its withdrawal.
        """
        announced = []
        for heard in event.data.announced:
            if heard.id not in self.ids:
                announced.append(heard)
            elif heard.id in self.inherited:
                announced.append(replace(heard, url=BLANK))
            elif heard.id in corrected:
                announced.append(replace(heard, url=BLANK, usability=heard.usability or NO_VERDICT))
        return replace(event, data=replace(event.data, announced=tuple(announced)))


def without_dataset(declared: Declaration, iri: str | None) -> Declaration:
    """It cannot be told which dataset gave its other texts, so they go too. The next reading brings back the rest."""
    others = tuple(one for one in declared.datasets if iri is None or one.iri != iri)
    if others == declared.datasets:
        return declared
    bare = replace(declared, title=None, other_titles=(), iris=(), described_at=(), description_url=None)
    return replace(bare, datasets=others, warnings=_codes(declared.warnings))


def _codes(warnings: Iterable[Notice]) -> tuple[Notice, ...]:
    return tuple(Notice(code=one.code, message=BLANK) for one in warnings)


def _words(name: str) -> list[bytes]:
    return re.findall(rb"[a-z0-9]+", name.encode(errors="surrogateescape").lower())


def _blank(found: re.Match[str]) -> str:
    """An ampersand goes on with a URL that has a query. After any other, it belongs to a URL around that one."""
    return found[0] if "?" in found[0] and found.string.startswith("&", found.end()) else BLANK


def _url_pattern(url: str) -> str:
    origin = start[0] if (start := re.match(r"\w+://[^/?#]*", url)) else ""
    return f"(?i:{_pattern(origin)})(?::80|:443)?{_pattern(url.removeprefix(origin))}"


def _pattern(text: str) -> str:
    return "".join(map(_ways_to_write, text))


@cache
def _ways_to_write(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    # A message that was set aside is JSON inside JSON, and so has more backslashes.
    escaped = re.escape(json.dumps(character)[1:-1]).replace(r"\\", r"\\+")
    encoded = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="surrogateescape"))
    plain = {"/": r"\\+/", " ": r"\+"}.get(character, escaped if character.isascii() else character)
    return f"(?:{escaped}|{plain}|(?i:{encoded}))" if plain != escaped else f"(?:{escaped}|(?i:{encoded}))"
