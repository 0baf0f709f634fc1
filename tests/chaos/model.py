"""What the changes should be, worked out from the raw JSON of a log in any format.

It imports nothing from the product, and follows docs/log-format.md. Unlike the product, it takes any
message with the keys of an event to be well-formed.
"""

import json
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

TRANSIENT = {"network-error", "server-error", "not-found", "auth-required", "http-error", "sparql-failed"}
INCONCLUSIVE = {"rate-limited", "not-checked"}
OFF_LIMITS = {"bot-wall", "restricted", "robots", "skipped", "url-too-long"}
ONLY_IN_2 = {"excused", "startDigest", "size"}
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
    checked: bool = False
    excused: bool = False
    reachable: bool = False
    # On the clock that stands still while the monitor is not watching.
    failing_since: float | None = None
    # The time of the last probe, and whether format 1 has overlooked every failure since the last success.
    probed_at: float | None = None
    overlooked: bool = False
    # The last observation that was ok, with the digest and size of the last read of that version.
    version: dict | None = None
    # Whether it is valid, by fingerprint and depth, oldest first.
    verdicts: dict = field(default_factory=dict)
    # Whether the bytes are valid by their last deep verdict, and what has been changing without the other.
    bytes_are_valid: bool | None = None
    drifting: set = field(default_factory=set)
    # The fingerprint of that verdict, and the times of the last download and of the last probe that counted.
    parsed_fingerprint: str | None = None
    imported_at: float = 0.0
    checked_at: float = 0.0
    # The first probe in a row that told nothing, and whether the last one did.
    unobserved_since: float | None = None
    deferred: bool = False

    @property
    def fingerprint(self):
        return self.version and self.version.get("fingerprint")

    def probed(self, logformat, watched_s, report):
        seen, verdict = report["observation"], report.get("verdict")
        self.excused, codes = seen.get("excused", False), {warning["code"] for warning in seen.get("warnings", ())}
        at_once, self.probed_at = watched_s == self.probed_at, watched_s
        self.deferred = seen["outcome"] in INCONCLUSIVE
        if not self.deferred or logformat < 3:
            self.unobserved_since = None
        elif self.unobserved_since is None:
            self.unobserved_since = watched_s
        elif watched_s - self.unobserved_since > report["graceS"]:
            self.checked, self.reachable, self.failing_since = False, False, None
        if seen["outcome"] == "ok":
            if logformat == 1 and self.overlooked and self.reachable and not verdict and seen == self.version:
                return
            self.overlooked = False
            self.checked, self.reachable, self.failing_since = True, True, None
            before, self.version = self.version, seen
            if logformat >= 2 and before:
                compare = (
                    self.same_fingerprint if before.get("fingerprint") == self.fingerprint else self.new_fingerprint
                )
                compare(before, seen, verdict)
            self.keep(verdict)
        elif seen["outcome"] not in INCONCLUSIVE:
            self.checked, self.overlooked = True, at_once and (self.failing_since is None or self.overlooked)
            self.failing_since = watched_s if self.failing_since is None else self.failing_since
            forgiven = seen["outcome"] in TRANSIENT and watched_s - self.failing_since < report["graceS"]
            self.reachable = bool(self.reachable and forgiven and report["graceS"])
        elif logformat >= 2 and seen["outcome"] == "not-checked" and OFF_LIMITS & codes:
            self.checked, self.failing_since = False, None

    def new_fingerprint(self, before, seen, _):
        self.drifting.discard("start")
        sizes = {before.get("size"), seen.get("size")} - {None}
        if (
            not seen.get("startDigest")
            or len(sizes) > 1
            or any(before.get(key) != seen.get(key) for key in ("startDigest", "syntax"))
        ):
            self.bytes_are_valid, self.drifting = None, set()
        elif "fingerprint" not in self.drifting:
            self.drifting.add("fingerprint")
        elif self.bytes_are_valid is not None and self.fingerprint:
            self.keep({"validatedFingerprint": self.fingerprint, "depth": "deep", "valid": self.bytes_are_valid})

    def same_fingerprint(self, before, seen, verdict):
        if not seen.get("startDigest"):
            if before.get("startDigest"):
                self.version = seen | {"startDigest": before["startDigest"], "size": before.get("size")}
            return
        flipped = (
            bool(verdict) and self.verdicts.get((self.fingerprint, "shallow"), verdict["valid"]) != verdict["valid"]
        )
        other_start = seen["startDigest"] != before["startDigest"] if before.get("startDigest") else flipped
        other_syntax = before.get("syntax") not in (None, seen.get("syntax"))
        if not (other_start or other_syntax):
            self.drifting.discard("start")
        elif other_syntax or flipped or not verdict or "start" not in self.drifting:
            self.verdicts = {key: valid for key, valid in self.verdicts.items() if key[0] != self.fingerprint}
            self.bytes_are_valid, self.drifting = None, {"start"}

    def imported(self, logformat, time, report):
        verdict = report.get("verdict")
        is_healthy = self.checked and self.failing_since is None and not self.deferred
        if verdict and logformat >= 3 and report.get("job") and is_healthy and self.version.get("undated"):
            if "fingerprint" in self.drifting:
                self.checked_at = time
            elif not self.version.get("etag"):
                self.checked_at = time
                if fingerprint := verdict.get("validatedFingerprint"):
                    self.version = self.version | {"fingerprint": fingerprint, "startDigest": None}
                    self.drifting.discard("start")
        if not verdict:
            self.imported_at = time
        elif logformat >= 2:
            on_another = self.bytes_are_valid is not None and self.parsed_fingerprint != self.fingerprint
            unconfirmed = on_another and self.checked and self.imported_at < self.checked_at < time
            if report.get("job") and ("fingerprint" in self.drifting or unconfirmed) and self.fingerprint:
                verdict = verdict | {"validatedFingerprint": self.fingerprint}
            if report.get("job") or verdict.get("validatedFingerprint") == self.fingerprint:
                self.bytes_are_valid, self.parsed_fingerprint = verdict["valid"], verdict.get("validatedFingerprint")
                self.imported_at = time
        self.keep(verdict)

    def keep(self, verdict):
        if verdict:
            key = verdict.get("validatedFingerprint"), verdict["depth"]
            self.verdicts.pop(key, None)
            self.verdicts[key] = verdict["valid"]
            if len(self.verdicts) > KEPT_VERDICTS:
                del self.verdicts[next(old for old in self.verdicts if old[0] != self.fingerprint)]

    def usability(self):
        found = self.by_the_rule() if self.checked else None
        return None if found and found[0] == "unusable" and self.excused else found

    def by_the_rule(self):
        if not self.reachable:
            return "unusable", "unreachable", False
        for depth in ("deep", "shallow"):
            if self.fingerprint and (valid := self.verdicts.get((self.fingerprint, depth))) is not None:
                return ("usable", None, depth == "shallow") if valid else ("unusable", "invalid", depth == "shallow")
        return ("unknown", "stale-verdict", False) if self.verdicts else NO_VERDICT


def expected_steps(events, stored):
    """`stored` matters only at a repair, which goes on from what subscribers heard."""
    known, heard, steps, logformat, unwatched_s = {}, {}, [], 1, 0.0

    def announce(position, subject, current):
        if current != heard.get(subject):
            steps.append(Step(position, subject, heard.get(subject), current))
            heard[subject] = current

    for position, payload in enumerate(events, 1):
        try:
            event = json.loads(payload)
            if event["type"] == "disthealth.event.erased.v1":
                logformat = max(logformat, event["data"]["logformat"])
                event = json.loads(event["data"]["kept"])
            kind, subject, data = event["type"].split(".")[2], event["subject"], event["data"]
            time = datetime.fromisoformat(event["time"]).timestamp()
        except (ValueError, KeyError, TypeError):
            continue
        logformat = max(logformat, event.get("logformat", 1))
        if kind == "observed" and event.get("logformat", 1) == 1:
            data["observation"] = {key: value for key, value in data["observation"].items() if key not in ONLY_IN_2}
        if kind == "erased":
            continue
        if kind == "resumed":
            unwatched_s += time - datetime.fromisoformat(data["since"]).timestamp()
        elif kind == "registered":
            if subject not in known and data.get("succeeds") in known:
                known[subject] = heir = deepcopy(known[data["succeeds"]])
                heir.sources, heir.checked, heir.deferred = set(), False, False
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
                known[subject].probed(logformat, time - unwatched_s, data)
                if data["observation"]["outcome"] not in INCONCLUSIVE:
                    known[subject].checked_at = time
            else:
                known[subject].imported(logformat, time, data)
            announce(position, subject, known[subject].usability() or (heard.get(subject) and NO_VERDICT))
    return steps


def step_of(payload):
    change = json.loads(payload)
    data = change["data"]
    return Step(data["causedBy"], change["subject"], usability_of(data["previous"]), usability_of(data["current"]))


def usability_of(document):
    return document and (document["state"], document.get("cause"), document.get("shallow", False))


def differences(events, changes):
    changes = [(payload, json.loads(payload)) for payload in changes]
    erased = {change["data"]["causedBy"] for _, change in changes if change["type"] == "disthealth.erased.v1"}
    stored = [step_of(payload) for payload, change in changes if change["data"]["causedBy"] not in erased]
    due, found = Counter(one for one in expected_steps(events, stored) if one.caused_by not in erased), Counter(stored)
    yield from (f"A change is lost: {step}" for step in due - found)
    yield from (f"A change is repeated or has no cause: {step}" for step in found - due)
    heard = {}
    for number, step in enumerate(stored, 1):
        if step.previous != heard.get(step.subject) and not erased:
            yield f"Change {number} does not start where the one before it ended: {step}"
        heard[step.subject] = step.current
