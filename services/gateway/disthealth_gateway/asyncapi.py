"""The AsyncAPI 3 document of the public subjects, made from the types that are really sent."""

from importlib.metadata import version
from typing import Any, get_args

import msgspec

from disthealth.documents import Change, ImportOutcome, Update
from disthealth_core.bus import names
from disthealth_core.messages.events import Event
from disthealth_core.messages.filters import ChangeState
from disthealth_core.messages.incidents import IncidentEvent, IncidentPhase

Json = dict[str, Any]


def describe() -> Json:
    events = get_args(Event)
    shapes = (Change, Update, IncidentEvent, ImportOutcome, *events)
    references, schemas = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    distribution = {"description": "The distribution's id."}
    subject = {"description": "The distribution's id, or `log` for an event about the log or the monitor."}
    channels = {
        "changes": {
            "address": f"{names.USABILITY}.{{state}}.{{id}}",
            "description": f"Each change of usability, once. Change n is message n of the stream {names.CHANGES}.",
            "parameters": {"state": {"enum": get_args(ChangeState)}, "id": distribution},
            "messages": _messages(Change),
        },
        "updates": {
            "address": f"{names.UPDATE}.{{id}}",
            "description": f"Each change of the data, once. Update n is message n of the stream {names.UPDATES}.",
            "parameters": {"id": distribution},
            "messages": _messages(Update),
        },
        "events": {
            "address": f"{names.EVENT}.{{kind}}.{{id}}",
            "description": f"The log that every state and change is computed from, in the stream {names.EVENTS}.",
            "parameters": {"kind": {"enum": list(dict.fromkeys(event.kind for event in events))}, "id": subject},
            "messages": _messages(*events),
        },
        "incidents": {
            "address": f"{names.INCIDENT}.{{phase}}.{{id}}",
            "description": f"Each incident as it opens, changes in size and closes, in the stream {names.INCIDENTS}.",
            "parameters": {"phase": {"enum": get_args(IncidentPhase)}, "id": {"description": "The incident's id."}},
            "messages": _messages(IncidentEvent),
        },
        "importOutcomes": {
            "address": names.IMPORT_OUTCOME,
            "description": f"How an import went, from any importer. They wait in the stream {names.IMPORTS}.",
            "messages": _messages(ImportOutcome),
        },
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "disthealth",
            "version": version("disthealth"),
            "description": "What disthealth sends and receives on NATS JetStream. An absent key means null or false.",
        },
        "defaultContentType": "application/json",
        "servers": {
            "broker": {"host": "{host}", "protocol": "nats", "variables": {"host": {"default": "127.0.0.1:4222"}}}
        },
        "channels": channels,
        "operations": {
            "publishChange": {"action": "send", "channel": {"$ref": "#/channels/changes"}},
            "publishUpdate": {"action": "send", "channel": {"$ref": "#/channels/updates"}},
            "publishEvent": {"action": "send", "channel": {"$ref": "#/channels/events"}},
            "publishIncident": {"action": "send", "channel": {"$ref": "#/channels/incidents"}},
            "takeImportOutcome": {"action": "receive", "channel": {"$ref": "#/channels/importOutcomes"}},
        },
        "components": {
            "schemas": schemas,
            "messages": {
                shape.__name__: {"name": shape.__name__, "payload": reference}
                for shape, reference in zip(shapes, references, strict=True)
            },
        },
    }


def _messages(*shapes: type) -> Json:
    return {shape.__name__: {"$ref": f"#/components/messages/{shape.__name__}"} for shape in shapes}
