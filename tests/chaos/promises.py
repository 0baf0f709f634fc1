"""What must hold when the faults are over. Each function yields a sentence for each promise that is broken."""

import json
from collections import Counter

from tests.chaos import model


def audit_is_clean(audit, changes, kept_by_cuts):
    if audit.returncode:
        yield f"audit exits {audit.returncode}: {audit.stdout}{audit.stderr}"
        return
    gaps = json.loads(audit.stdout)["gaps"]
    if len(gaps) != len(kept_by_cuts):
        yield f"audit names {len(gaps)} gaps, after {len(kept_by_cuts)} cuts."
    for gap, kept in zip(gaps, kept_by_cuts, strict=False):
        if model.step_of(changes[gap["firstChange"]]).caused_by <= kept:
            yield f"The gap {gap} excuses a change whose cause was not lost."


def nobody_is_blamed(healthy_site, changes, incidents):
    for change in (json.loads(payload)["data"] for payload in changes.values()):
        if change["url"].startswith(f"{healthy_site.url}/") and (change["current"] or {}).get("state") == "unusable":
            yield f"Change {change['sequence']} blames a healthy publisher: {change['message']}"
    for incident in (json.loads(payload)["data"] for payload in incidents.values()):
        if incident["host"] == healthy_site.url.partition("//")[2]:
            yield f"Incident {incident['id']} blames a healthy host: {incident['message']}"


def incidents_are_announced_once(incidents, notices):
    """`notices` are the JSON bodies that the operator's receiver got."""
    phases, due, open_by_cause = Counter(), Counter(), {}
    for event in map(json.loads, incidents.values()):
        incident, phase = event["data"], event["type"].split(".")[2]
        cause = incident["kind"], incident["host"], incident["source"]
        phases[incident["id"], phase] += 1
        if incident["host"] and phase != "updated":
            due[f"{incident['host']} is {'down' if phase == 'opened' else 'back'}"] += 1
        if phase == "opened" and cause in open_by_cause:
            yield f"Incident {incident['id']} opened while {open_by_cause[cause]} was open for {cause}."
        if phase == "opened":
            open_by_cause[cause] = incident["id"]
        elif phase == "closed" and open_by_cause.pop(cause, None) != incident["id"]:
            yield f"Incident {incident['id']} closed while it was not open."
    for (incident, phase), times in phases.items():
        if times > 1 and phase != "updated":
            yield f"Incident {incident} {phase} {times} times."
    for title, times in Counter(json.loads(notice)["title"] for notice in notices).items():
        if title.endswith((" is down", " is back")) and times > due[title]:
            yield f'The operator was told "{title}" {times} times, and it happened {due[title]} times.'


def hosts_are_spared(sites, per_host):
    if (busiest := max(site.most_at_once for site in sites)) > per_host:
        yield f"A host had {busiest} requests at once, and its limit is {per_host}."


def no_bug_was_met(services):
    for service in services:
        if "bug in disthealth" in service.log.read_text(errors="replace"):
            yield f"{service.name} met a bug: see {service.log}"
