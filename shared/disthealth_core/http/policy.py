"""The operator's rules for URLs, and what they come to for one URL. `policy_file` reads them from TOML."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from disthealth_core.http.url_glob import UrlGlob, split_origin


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What the policy says of one URL."""

    skip: bool = False
    excuse: bool = False
    pace_s: float = 0.0
    # In place of the monitor's interval.
    interval_s: float | None = None
    # False forbids a deep parse. True allows one where the settings do.
    deep: bool = True
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    # A folder, and the path in it that stands for the URL.
    local: tuple[Path, str] | None = None
    note: str | None = None
    # Gets the publisher's mail, in place of the address in the catalogue.
    mail: str | None = None


NO_TERMS = Terms()


@dataclass(frozen=True, kw_only=True)
class Rule:
    urls: tuple[UrlGlob, ...]
    starts: datetime | None = None
    ends: datetime | None = None
    # The plain fields of Terms that the rule gives a value. It leaves the others as earlier rules set them.
    sets: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    folder: Path | None = None

    def holds_at(self, now: datetime) -> bool:
        return (self.starts is None or self.starts <= now) and (self.ends is None or now < self.ends)


class Policy:
    """The rules that hold at one moment."""

    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        self.rules = tuple(rules)
        self.sets_schedule = any(key in rule.sets for rule in rules for key in ("interval_s", "deep"))

    def terms(self, url: str, *, from_other_origin: bool = False) -> Terms:
        """Every rule that matches applies, and the later wins."""
        if not self.rules:
            return NO_TERMS
        origin, path = split_origin(url)
        fields: dict[str, Any] = {}
        headers: dict[str, str] = {}
        for rule in self.rules:
            for glob in rule.urls:
                if (starred := glob.match(origin, path)) is None:
                    continue
                fields |= rule.sets
                if rule.folder:
                    fields["local"] = rule.folder, starred.partition("?")[0]
                if glob.names_its_origin or not from_other_origin:
                    headers |= rule.headers
        return Terms(**fields, headers=tuple(headers.items())) if fields or headers else NO_TERMS

    def terms_after_redirect(self, first_url: str, url: str) -> Terms:
        """Headers follow a redirect within their origin. Another origin gets only those of a rule that names it."""
        if not self.rules:
            return NO_TERMS
        if split_origin(first_url)[0] != split_origin(url)[0]:
            return self.terms(url, from_other_origin=True)
        terms = self.terms(url)
        return replace(terms, headers=tuple(dict(self.terms(first_url).headers + terms.headers).items()))


def file_in(folder: Path, name: str) -> Path | None:
    """The file of `Terms.local`. The name comes from a catalogue, so it may not lead out of the folder."""
    parts = [part for part in name.split("/") if part]
    if ".." in parts:
        return None
    path = folder.joinpath(*parts)
    # A web server gives a folder's index page.
    return next((file for file in (path, path / "index.html") if os.path.isfile(file)), None)
