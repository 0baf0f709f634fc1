"""Every release must make of a format 1 log what the first did."""

import json

from disthealth_core.messages.events import Event, decode_event
from disthealth_rollup.fold.ledger import Ledger, label_of
from disthealth_rollup.history import archive
from tests.chaos import model
from tests.golden import FORMAT_1, FORMAT_1_DIGEST, FORMAT_1_RULES, FORMAT_1_RULES_DIGEST
from tests.support.system import disthealth

# Number, cause, file, label, shallow. Changes 13 and 14 are stored, and their causes were lost.
CHANGES = [
    (1, 6, "maps.nt", "usable", True),
    (2, 7, "prints.nt", "invalid", True),
    (3, 8, "sparql", "reachable", False),
    (4, 9, "list.csv", "unreachable", False),
    (5, 10, "maps.nt", "usable", False),
    (6, 16, "maps.nt", "unreachable", False),
    (7, 17, "maps.nt", "usable", False),
    (8, 18, "maps.nt", "changed", False),
    (9, 20, "maps.nt", "invalid", False),
    (10, 22, "prints.nt", "usable", False),
    (11, 23, "sparql", "unreachable", False),
    (12, 25, "list.csv", "withdrawn", False),
    (15, 26, "sparql", "unreachable", False),
    (16, 26, "new.nt", "withdrawn", False),
    (17, 27, "sparql", "reachable", False),
    (18, 28, "maps.nt", "withdrawn", False),
]


async def stored(stream):
    with archive.opened(FORMAT_1) as log:
        return [entry.payload async for lines in log.lines() for its, entry in lines if its == stream]


def test_it_audits_clean_with_the_same_digest():
    audit = disthealth("audit", FORMAT_1, "--format", "json")
    assert (audit.returncode, json.loads(audit.stdout)) == (
        0,
        {
            "clean": True,
            "edit": None,
            "events": 28,
            "changes": 18,
            "pending": 0,
            "malformedEvents": 1,
            "gaps": [{"firstChange": 13, "lastChange": 14, "start": 26}],
            "logformat": 1,
            "formatSince": 1,
            "difference": None,
            "digest": FORMAT_1_DIGEST,
            "until": 28,
        },
    )


async def test_it_replays_to_the_same_changes():
    ledger, events = Ledger(), [decode_event(payload) for payload in await stored("events")]
    changes = [change.data for position, event in enumerate(events, 1) for change in ledger.apply(position, event)]
    assert {type(event) for event in events} >= set(Event.__args__[:5])
    assert [
        (
            one.sequence,
            one.caused_by,
            one.url.rpartition("/")[2],
            label_of(one.current) if one.current else "withdrawn",
            bool(one.current and one.current.shallow),
        )
        for one in changes
    ] == CHANGES


async def test_the_independent_model_agrees_and_notices_a_lost_or_repeated_change():
    events, changes = await stored("events"), await stored("changes")
    assert list(model.differences(events, changes)) == []
    assert "is lost" in next(model.differences(events, changes[:-1]))
    assert "is repeated" in next(model.differences(events, changes + changes[-1:]))


def test_the_log_that_touches_every_rule_audits_clean():
    audit = json.loads(disthealth("audit", FORMAT_1_RULES, "--format", "json").stdout)
    assert (audit["difference"], audit["events"], audit["changes"], audit["pending"]) == (None, 1111, 508, 0)
    assert audit["digest"] == FORMAT_1_RULES_DIGEST
