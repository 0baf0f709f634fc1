"""What `audit`, `erase`, `repair` and `replay --url` tell people."""

from collections.abc import Collection

from msgspec import to_builtins
from typer import echo, style

from disthealth_cli.reports.table import when
from disthealth_core.messages.events import encode
from disthealth_core.text import counted, tidy
from disthealth_core.urls import URL_CHARS
from disthealth_rollup.history.audit import CheckedCheckpoint, Findings
from disthealth_rollup.history.erasure import Plan
from disthealth_rollup.history.log import Span
from disthealth_rollup.history.replay import ExplainingEvent

_LISTED = 50


def show_findings(findings: Findings, checkpoints: list[CheckedCheckpoint], edit: str | None, *, as_json: bool) -> bool:
    """Gives whether all is well."""
    broken = [f"The checkpoint {one.name} {one.fault}." for one in checkpoints if one.fault]
    faults = list(filter(None, (findings.difference.message if findings.difference else None, edit, *broken)))
    if as_json:
        echo(encode({"clean": not faults, "edit": edit, **to_builtins(findings), "checkpoints": checkpoints}))
        return not faults
    for fault in faults:
        echo(style(f"✗ {tidy(fault, 4000)}", fg="red"))
    if not faults:
        which = "The changes outside the gaps" if findings.gaps else f"All {findings.changes:,} changes"
        which += f" and {counted(findings.updates, 'update')}" if findings.updates else ""
        echo(style(f"✓ {which} follow from the {findings.events:,} events.", fg="green"))
    for one in checkpoints:
        agrees = f"The checkpoint {tidy(one.name)} agrees with the first {counted(one.size, 'event')}."
        if one.key and not one.fault:
            echo(f"{style(f'✓ {agrees}', fg='green')} It is signed with {tidy(one.key)}.")
        elif not one.fault:
            echo(style(f"! {agrees} Its key is not this log's, or not at hand: pass --key to check it.", fg="yellow"))
    if not checkpoints:
        echo(style("! No checkpoint was checked, so this shows only that the log agrees with itself.", fg="yellow"))
    for gap in findings.gaps:
        echo(style(f"! {gap_in_words(gap)}", fg="yellow"))
    for erasure in findings.erasures:
        erased = f"{counted(erasure.events, 'event')} erased on {when(erasure.time)}: {tidy(erasure.reason)}"
        echo(style(f"! Erasure recorded at position {erasure.position}, with {erased}", fg="yellow"))
    _list(
        "These stay, with events that were erased in part. Nothing proves that what was kept of those is faithful:",
        [f"{url} ({counted(count, 'event')})" for url, count in findings.rewritten.items()],
    )
    if findings.format_since > 1:
        echo(f"The log goes on under format {findings.logformat} from position {findings.format_since}.")
    if findings.pending:
        echo(f"Pending: {counted(findings.pending, 'change')} that the rollup has not stored yet.")
    if findings.malformed_events:
        echo(f"Skipped: {counted(findings.malformed_events, 'malformed event')}.")
    if findings.digest:
        echo(f"Digest up to position {findings.until}: {findings.digest}")
    else:
        echo(
            f"No digest can be recomputed past the erased event at position {findings.first_erased}. "
            "One that ends before it can, and so can every checkpoint."
        )
    return not faults


def show_erasure(plan: Plan) -> None:
    found = plan.redaction
    urls = found.urls | found.masked_urls
    echo(f"{counted(len(urls), 'URL')} would go, with {counted(plan.own_events, 'event')}.")
    for text in (*sorted(urls), *sorted(found.texts)):
        echo(f"  {tidy(text, URL_CHARS)}")
    echo(f"It would be blanked in {counted(plan.other_events, 'other event')} and {counted(plan.records, 'record')}.")
    _list("These sources would be removed, and all that they declare withdrawn:", [one.url for one in plan.sources])
    _list("These related URLs would stay. Erase any that is personal too:", found.spared)


def _list(heading: str, lines: Collection[str]) -> None:
    if lines:
        echo(heading)
    for line in sorted(lines)[:_LISTED]:
        echo(f"  {tidy(line, URL_CHARS)}")
    if len(lines) > _LISTED:
        echo(f"  … and {len(lines) - _LISTED:,} more.")


def gap_in_words(gap: Span) -> str:
    lost = f"the events behind changes {gap.first_change} to {gap.last_change} are lost"
    if gap.first_change > gap.last_change:
        lost = f"what was published after change {gap.last_change} is lost"
    return f"Gap recorded at position {gap.start}: {lost}."


def show_evidence(evidence: list[ExplainingEvent]) -> None:
    echo(style("The events behind this", bold=True))
    for one in evidence:
        echo(f"  {one.position:>8}  {when(one.stored_at)}  {tidy(one.says)}")
        echo(style(f"{'':34}{tidy('; '.join(one.roles))}", dim=True))
