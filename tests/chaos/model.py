"""What the changes should be, worked out from the raw JSON of the log. It imports nothing from the product."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

TRANSIENT = {"network-error", "server-error", "not-found", "auth-required", "http-error", "sparql-failed"}
OURS = {"rate-limited", "not-checked"}
KEPT_VERDICTS = 6
NO_VERDICT = ("unknown", "no-verdict", False)


class Step(NamedTuple):
    """A change. A usability is (state, cause, shallow)."""

    caused_by: int
    subject: str
    previous: tuple | None
    current: tuple | None


@dataclass
class Distribution:
    sources: set = field(default_factory=set)
    reachable: bool | None = None
    failing_since: datetime | None = None
    fingerprint: str | None = None
    # Whether it is valid, by fingerprint and depth, oldest first.
    verdicts: dict = field(default_factory=dict)

    def probed(self, time, report):
        outcome = report["observation"]["outcome"]
        if outcome == "ok":
            self.reachable, self.failing_since = True, None
            self.fingerprint = report["observation"].get("fingerprint")
            self.judged(report.get("verdict"))
        elif outcome not in OURS:
            self.failing_since = self.failing_since or time
            forgiven = outcome in TRANSIENT and (time - self.failing_since).total_seconds() < report["graceS"]
            self.reachable = bool(self.reachable and forgiven and report["graceS"])

    def judged(self, verdict):
        if verdict:
            key = verdict.get("validatedFingerprint"), verdict["depth"]
            self.verdicts.pop(key, None)
            self.verdicts[key] = verdict["valid"]
            if len(self.verdicts) > KEPT_VERDICTS:
                del self.verdicts[next(old for old in self.verdicts if old[0] != self.fingerprint)]

    def usability(self):
        if self.reachable is None:
            return None
        if not self.reachable:
            return "unusable", "unreachable", False
        for depth in ("deep", "shallow"):
            if self.fingerprint and (valid := self.verdicts.get((self.fingerprint, depth))) is not None:
                return ("usable", None, depth == "shallow") if valid else ("unusable", "invalid", depth == "shallow")
        return ("unknown", "stale-verdict", False) if self.verdicts else NO_VERDICT


def expected_steps(events, stored):
    """`stored` matters only at a repair, which goes on from what subscribers heard."""
    known, heard, steps = {}, {}, []

    def announce(position, subject, current):
        if current != heard.get(subject):
            steps.append(Step(position, subject, heard.get(subject), current))
            heard[subject] = current

    for position, payload in enumerate(events, 1):
        try:
            event = json.loads(payload)
            kind, subject, data = event["type"].split(".")[2], event["subject"], event["data"]
            time = datetime.fromisoformat(event["time"])
        except (ValueError, KeyError, TypeError):
            continue
        if kind == "registered":
            known.setdefault(subject, Distribution()).sources.add(data["source"])
        elif kind == "repaired":
            steps[data["firstChange"] - 1 :] = stored[data["firstChange"] - 1 : data["lastChange"]]
            heard = {step.subject: step.current for step in steps}
            for one in heard.keys() | known.keys():
                # One that was announced, and whose probes are all lost, is unknown again.
                current = known[one].usability() or (heard.get(one) and NO_VERDICT) if one in known else None
                announce(position, one, current)
        elif subject not in known:
            continue
        elif kind == "withdrawn":
            known[subject].sources.discard(data["source"])
            if not known[subject].sources:
                del known[subject]
                announce(position, subject, None)
        else:
            if kind == "observed":
                known[subject].probed(time, data)
            else:
                known[subject].judged(data.get("verdict"))
            if current := known[subject].usability():
                announce(position, subject, current)
    return steps


def step_of(payload):
    change = json.loads(payload)
    data = change["data"]
    return Step(data["causedBy"], change["subject"], usability_of(data["previous"]), usability_of(data["current"]))


def usability_of(document):
    return document and (document["state"], document.get("cause"), document.get("shallow", False))


def differences(events, changes):
    stored = [step_of(payload) for payload in changes]
    due, found = Counter(expected_steps(events, stored)), Counter(stored)
    yield from (f"A change is lost: {step}" for step in due - found)
    yield from (f"A change is repeated or has no cause: {step}" for step in found - due)
    heard = {}
    for number, step in enumerate(stored, 1):
        if step.previous != heard.get(step.subject):
            yield f"Change {number} does not start where the one before it ended: {step}"
        heard[step.subject] = step.current
