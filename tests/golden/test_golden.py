"""Every release must make of a log what the release that wrote it did."""

import json
from hashlib import sha256

import msgspec
import pytest

from disthealth_core.messages import format1 as format1_events
from disthealth_core.messages import format2 as format2_events
from disthealth_core.messages import observations
from disthealth_core.messages.events import Event, Imported, Probed, Registered, Repaired, Withdrawn, decode_event
from disthealth_core.messages.labels import label_of
from disthealth_rollup.fold import format1, format2, format3
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history import archive
from disthealth_rollup.history.audit import Auditor
from tests.chaos import model
from tests.golden import (
    FORMAT_1,
    FORMAT_1_DIGEST,
    FORMAT_1_RULES,
    FORMAT_1_RULES_DIGEST,
    FORMAT_2,
    FORMAT_2_DIGEST,
    FORMAT_3,
    FORMAT_3_CHECKPOINT,
    FORMAT_3_KEY,
)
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


async def stored(stream, path=FORMAT_1):
    with archive.opened(path) as log:
        return [entry.payload async for lines in log.lines() for its, entry in lines if its == stream]


async def audited(path):
    with archive.opened(path) as log:
        auditor = Auditor(log.extent)
        async for lines in log.lines():
            for line in lines:
                auditor.take(*line)
    return auditor.findings()


def test_it_audits_clean_with_the_same_digest():
    audit = disthealth("audit", FORMAT_1, "--format", "json")
    assert (audit.returncode, json.loads(audit.stdout)) == (
        0,
        {
            "clean": True,
            "edit": None,
            "checkpoints": [],
            "events": 28,
            "changes": 18,
            "updates": 0,
            "erasures": [],
            "rewritten": {},
            "firstErased": None,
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
    assert {type(event) for event in events} >= {Registered, Withdrawn, Probed, Imported, Repaired}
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


@pytest.mark.parametrize(
    ("path", "digest", "counts", "switch"),
    [
        (FORMAT_1_RULES, FORMAT_1_RULES_DIGEST, (1111, 508), (1, 1)),
        (FORMAT_2, FORMAT_2_DIGEST, (1047, 484), (2, 20)),
    ],
    ids=["format 1", "format 2"],
)
async def test_a_log_that_touches_every_rule_audits_clean(path, digest, counts, switch):
    found = await audited(path)
    assert (found.difference, found.pending, found.digest) == (None, 0, digest)
    assert ((found.events, found.changes), (found.logformat, found.format_since)) == (counts, switch)


def test_format_3_audits_clean_and_extends_its_checkpoint_from_before_the_erasures():
    audit = disthealth(
        "audit", FORMAT_3, "--checkpoint", FORMAT_3_CHECKPOINT, "--key", FORMAT_3_KEY, "--format", "json"
    )
    found = json.loads(audit.stdout)
    assert (audit.returncode, [one["events"] for one in found["erasures"]]) == (0, [3, 96])
    assert [found[key] for key in ("events", "changes", "updates", "pending", "formatSince")] == [717, 179, 121, 0, 7]


def test_the_events_of_format_3_keep_their_shape():
    """A new key or value would be lost on the release that wrote this format. Freeze it as format 2 is, and go on."""

    def shape(schema):
        if isinstance(schema, dict):
            return {key: shape(value) for key, value in schema.items() if key != "description"}
        return sorted(map(shape, schema), key=json.dumps) if isinstance(schema, list) else schema

    pinned = json.dumps(shape(msgspec.json.schema(Event)), sort_keys=True)
    assert sha256(pinned.encode()).hexdigest()[:16] == "d1a445f58a782c74"


@pytest.mark.parametrize("path", [FORMAT_2, FORMAT_3], ids=["format 2", "format 3"])
async def test_the_independent_model_agrees_on_the_later_formats(path):
    events, changes = await stored("events", path), await stored("changes", path)
    # The model does not hold events to a schema.
    events = [event if isinstance(decode_event(event), Event) else b"" for event in events]
    assert list(model.differences(events, changes)) == []


def mutations(path, module, *names):
    for name in names:
        value = getattr(module, name)
        for other in (value - 1, value + 1) if isinstance(value, int) else (value - {one} for one in sorted(value)):
            change = other if isinstance(value, int) else f"without {min(value - other)}"
            yield pytest.param(path, module, name, other, id=f"{path.name}: {name} {change}")


_RULES = ("KEPT_VERDICTS", "TRANSIENT_OUTCOMES", "INCONCLUSIVE_OUTCOMES")


@pytest.mark.parametrize(
    ("path", "module", "name", "value"),
    [
        *mutations(FORMAT_1_RULES, format1, *_RULES),
        *mutations(FORMAT_2, format2, *_RULES, "OFF_LIMITS_CODES"),
        pytest.param(FORMAT_2, format1_events, "known_part", bytes, id="format 1 decoded as format 2"),
        *mutations(FORMAT_3, format3, "_LISTED_COLUMNS"),
        pytest.param(FORMAT_3, format2_events, "known_part", bytes, id="format 2 decoded as format 3"),
        *(
            pytest.param(FORMAT_3, format3, name, lambda record, *_: record, id=f"format 3 without {name}")
            for name in ("_after_seeing_nothing", "_as_probed_by_download")
        ),
    ],
)
async def test_a_changed_rule_fails_the_audit(monkeypatch, path, module, name, value):
    monkeypatch.setattr(module, name, value)
    found = await audited(path)
    assert found.difference or found.pending


@pytest.mark.parametrize("name", _RULES)
async def test_format_1_does_not_depend_on_the_current_rules(monkeypatch, name):
    monkeypatch.setattr(format2, name, None)
    assert (await audited(FORMAT_1_RULES)).difference is None


@pytest.mark.parametrize("name", ["INCONCLUSIVE_OUTCOMES", "OFF_LIMITS_CODES"])
@pytest.mark.parametrize("path", [FORMAT_2, FORMAT_3], ids=["format 2", "format 3"])
async def test_a_released_format_does_not_depend_on_the_current_codes(monkeypatch, name, path):
    monkeypatch.setattr(observations, name, frozenset())
    assert (await audited(path)).difference is None
