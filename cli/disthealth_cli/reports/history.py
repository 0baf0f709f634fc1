"""What `audit`, `repair` and `replay --url` tell people."""

from msgspec import to_builtins
from typer import echo, style

from disthealth_cli.reports.table import when
from disthealth_core.messages.events import encode
from disthealth_core.text import counted, tidy
from disthealth_rollup.history.audit import Findings
from disthealth_rollup.history.log import Span
from disthealth_rollup.history.replay import ExplainingEvent


def show_findings(findings: Findings, edit: str | None, *, as_json: bool) -> None:
    is_clean = findings.difference is None and edit is None
    if as_json:
        echo(encode({"clean": is_clean, "edit": edit, **to_builtins(findings)}))
        return
    for fault in filter(None, (findings.difference and findings.difference.message, edit)):
        echo(style(f"✗ {fault}", fg="red"))
    if is_clean:
        which = "The changes outside the gaps" if findings.gaps else f"All {findings.changes:,} changes"
        echo(style(f"✓ {which} follow from the {findings.events:,} events.", fg="green"))
    for gap in findings.gaps:
        echo(style(f"! {gap_in_words(gap)}", fg="yellow"))
    if findings.format_since > 1:
        echo(f"The log goes on under format {findings.logformat} from position {findings.format_since}.")
    if findings.pending:
        echo(f"Pending: {counted(findings.pending, 'change')} that the rollup has not stored yet.")
    if findings.malformed_events:
        echo(f"Skipped: {counted(findings.malformed_events, 'malformed event')}.")
    echo(f"Digest up to position {findings.until}: {findings.digest}")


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
