"""Reports for people: failures first, grouped by cause, each cause with its remedy."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from typer import echo, style

from disthealth.documents import Change, Status, Update
from disthealth_cli.reports.wording import evidence_lines, format_of, size_of
from disthealth_core.exports.wording import update_in_words
from disthealth_core.formats import Format
from disthealth_core.messages.declarations import Mention
from disthealth_core.messages.labels import checked_usability, in_words, label_of
from disthealth_core.messages.outcomes import counts_against, meaning_of
from disthealth_core.text import counted, tidy
from disthealth_core.urls import URL_CHARS, host_of

EXAMPLES = 10
# A group's failures are mostly alike, so a few show what there is to see.
_WITH_EVIDENCE = 3
_COLOURS = {"usable": "green", "reachable": "green", "invalid": "red", "unreachable": "red"}
# The sections in their order, each with its mark and colour.
_ERROR, _GRACE, _WARNING = (0, "✗", "red"), (1, "!", "yellow"), (2, "!", "yellow")
_UNCHECKED, _FINE, _WAITING = (3, "?", "cyan"), (4, "✓", "green"), (5, "?", "cyan")
_FINE_TITLES = {
    "usable": (_FINE, "Usable"),
    "reachable": (_FINE, "Reachable (no verdict on the contents)"),
    "changed": (_WAITING, "Changed since it was last judged"),
    "unchecked": (_WAITING, "Not checked"),
}


@dataclass
class _Group:
    examples: list[tuple[Status, str | None]] = field(default_factory=list)
    hosts: Counter[str] = field(default_factory=Counter)


class Table:
    def __init__(self, *, show_all: bool) -> None:
        self._show_all = show_all
        self._groups: dict[tuple[tuple[int, str, str], str, str | None], _Group] = {}
        self._labels: Counter[str] = Counter()
        self._shallow = self._warned = 0

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        self._labels["unusable" if status.problem else status.label] += 1
        self._shallow += status.label == "usable" and status.usability.shallow
        self._warned += bool(status.warnings)
        probe = status.reachability
        for warning in status.warnings:
            if counts_against(warning.code) or status.label != "unchecked":
                self._file(_WARNING, f"Warning [{warning.code}]", None, status, warning.message)
            else:
                title = f"{meaning_of(warning.code).title} [{warning.code}]"
                self._file(_UNCHECKED, title, status.remedy, status, warning.message)
        if status.problem:
            title = f"{meaning_of(status.problem).title} [{status.problem}]"
            self._file(_ERROR, title, status.remedy, status, status.message)
        elif probe and probe.grace_ends_at:
            message = f"{probe.message} Unusable from {when(probe.grace_ends_at)} if this lasts."
            self._file(_GRACE, f"Failing, still in grace [{probe.outcome}]", status.remedy, status, message)
        elif not (status.label == "unchecked" and status.warnings):
            self._file(*_FINE_TITLES[status.label], None, status, None)

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        for key, group in sorted(self._groups.items(), key=lambda item: (item[0][0], -item[1].hosts.total())):
            (rank, mark, colour), title, remedy = key
            # Nobody reads ten of 17,000 healthy rows.
            if rank < _FINE[0] or len(group.examples) == group.hosts.total():
                echo(style(f"{mark} {title}: {group.hosts.total():,}", fg=colour, bold=True))
                self._show(group, remedy, with_evidence=rank != _WARNING[0])
        order = ("unusable", "usable", "reachable", "changed", "unchecked")
        parts = [f"{self._labels[label]:,} {label}" for label in order if self._labels[label] or label == "unusable"]
        warned = f"; {self._warned:,} with warnings" if self._warned else ""
        echo(style(f"{counted(self._labels.total(), 'distribution')}: {', '.join(parts)}{warned}.", bold=True))
        if self._shallow:
            echo(f"Of the usable, {self._shallow:,} had only a shallow parse, which may not read a file to its end.")

    def _file(
        self, section: tuple[int, str, str], title: str, remedy: str | None, status: Status, note: str | None
    ) -> None:
        group = self._groups.setdefault((section, title, remedy), _Group())
        group.hosts[host_of(status.url)] += 1
        if self._show_all or len(group.examples) < EXAMPLES:
            group.examples.append((status, note))

    def _show(self, group: _Group, remedy: str | None, *, with_evidence: bool) -> None:
        if remedy:
            echo(_wrapped(remedy, "  Fix: "))
        for number, (status, message) in enumerate(group.examples):
            echo(f"  - {tidy(status.url, URL_CHARS)}  {style(_about(status), dim=True)}".rstrip())
            if message:
                echo(_wrapped(message, "      "))
            if status.note:
                echo(_wrapped(tidy(status.note), "      Note: "))
            if with_evidence and (self._show_all or number < _WITH_EVIDENCE):
                for line in evidence_lines(status):
                    echo(style(_wrapped(line, "        "), dim=True))
        if hidden := group.hosts.total() - len(group.examples):
            hosts = ", ".join(f"{tidy(host) or 'no host'} ({count:,})" for host, count in group.hosts.most_common(3))
            echo(style(f"  … and {hidden:,} more (--all lists them). Most are on {hosts}.", dim=True))
        echo()


class Listing:
    """What is declared, one distribution a line."""

    def __init__(self) -> None:
        self._kinds: Counter[str] = Counter()

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        self._kinds[status.kind] += 1
        echo(f"{status.kind:<7}{format_of(status) or '-':<32} {status.url}")
        for warning in status.warnings:
            echo(style(f"       ! {warning.message}", fg="yellow"))

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        kinds = ", ".join(f"{self._kinds[kind]:,} {kind}" for kind in ("rdf", "sparql", "other"))
        echo(style(f"{counted(self._kinds.total(), 'distribution')}: {kinds}.", bold=True))


class Details:
    """All that is known, for the few distributions at one URL."""

    def add(self, status: Status, mentions: Sequence[Mention] = ()) -> None:
        probe = status.reachability
        rows = [
            ("State", in_words(None if status.label == "unchecked" else status.usability, absent="unchecked")),
            ("Since", status.since and when(status.since)),
            ("Why", status.message),
            ("Fix", status.remedy),
            ("Note", status.note),
            ("Declared", f"{Format(status.media_type, status.compression)}" or f"no type ({status.kind})"),
            ("Read as", status.format != status.media_type and status.format),
            ("Redirects to", status.final_url),
            *(
                ("Dataset", " · ".join(filter(None, (one.title, one.publisher, one.iri))))
                for one in status.datasets[:10]
            ),
            *(("Source", source) for source in status.sources),
            ("Last probe", probe and f"{when(probe.checked_at)}  {probe.outcome}  {probe.message or ''}"),
            *(("Evidence" * (number == 0), line) for number, line in enumerate(evidence_lines(status))),
            ("Failing since", probe and probe.failing_since and when(probe.failing_since)),
            ("Grace ends", probe and probe.grace_ends_at and when(probe.grace_ends_at)),
            ("Fingerprint", probe and probe.fingerprint),
            ("Holds", size_of(status)),
            ("Columns", ", ".join(f"{one.name} ({one.type})" for one in status.columns)),
            ("Updated", status.updated_at and when(status.updated_at)),
            *(("Warning", warning.message) for warning in status.warnings),
        ]
        for verdict in status.verdicts:
            age = "" if probe and verdict.validated_fingerprint == probe.fingerprint else " (of another version)"
            age += ", from an outside importer" * (verdict.origin == "outside")
            rows.append(("Verdict", f"{when(verdict.judged_at)}  {verdict.depth}: {verdict.reason or 'valid'}{age}"))
        echo(style(status.url, bold=True))
        for name, value in rows:
            if isinstance(value, str) and value:
                echo(_wrapped(tidy(value, 2000), f"  {name:<14}"))
        echo()

    def finish(self, more: Mapping[str, object] | None = None) -> None:
        pass


def change_line(change: Change | Update) -> str:
    if isinstance(change, Update):
        return _update_line(change)
    data = change.data
    now, absent = checked_usability(data), "unchecked" if data.current else "withdrawn"
    current = style(f"{in_words(now, absent=absent):<21}", fg=_COLOURS.get(label_of(now)))
    was = style(f"(was {in_words(data.previous, absent='')})" if data.previous else "(new)", dim=True)
    why = f"  {tidy(data.message, 200)}" if data.message else ""
    return f"{when(change.time)}  #{data.sequence:<5} {current} {tidy(data.url, URL_CHARS)} {was}{why}"


def _update_line(update: Update) -> str:
    data = update.data
    updated = style(f"{'updated':<21}", fg="blue")
    what = f"{tidy(data.url, URL_CHARS)}  {tidy(update_in_words(data), 300)}"
    return f"{when(update.time)}  #{data.sequence:<5} {updated} {what}"


def when(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def _about(status: Status) -> str:
    title = next((dataset.title for dataset in status.datasets if dataset.title), None)
    declared = "SPARQL" if status.kind == "sparql" else format_of(status)
    since = f"since {when(status.since)}" if status.problem and status.since else None
    return " · ".join(filter(None, (declared, title and tidy(title, 60), size_of(status), since)))


def _wrapped(text: str, lead: str) -> str:
    width = min(shutil.get_terminal_size((120, 24)).columns, 120)
    return textwrap.fill(
        text,
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
