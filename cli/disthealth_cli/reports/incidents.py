"""Incidents at a terminal."""

import typer

from disthealth_cli.reports.table import when
from disthealth_core.messages.incidents import Incident
from disthealth_core.text import counted, tidy


def incident_lines(incident: Incident) -> str:
    closed_at = incident.closed_at
    state = typer.style("closed", fg="green") if closed_at else typer.style("open  ", fg="red", bold=True)
    facts = (
        incident.kind,
        tidy(incident.host or incident.source or "", 200),
        counted(incident.affected, "distribution") if incident.affected else "",
        f"until {when(closed_at)}" if closed_at else "",
    )
    return f"{when(incident.opened_at)}  {state}  {'  '.join(filter(None, facts))}\n  {tidy(incident.message)}"
