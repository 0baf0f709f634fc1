"""The OpenAPI 3.1 document, made from the operations and the types that the routes really use."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from disthealth_gateway.operation import ID_PATTERN, Operation
from disthealth_gateway.problems import PROBLEM_JSON, Problem
from disthealth_gateway.responses import JSON
from disthealth_gateway.settings import GatewaySettings

Json = dict[str, Any]
_REFERENCE = "#/components/schemas/{name}"
_ID = {"name": "id", "in": "path", "required": True, "schema": {"type": "string", "pattern": ID_PATTERN}}


def describe(operations: Sequence[Operation], settings: GatewaySettings) -> Json:
    shapes = [Problem, *(shape for one in operations for shape in (one.body, one.gives) if shape)]
    references, components = msgspec.json.schema_components(shapes, ref_template=_REFERENCE)
    schemas = dict(zip(shapes, references, strict=True))
    paths: defaultdict[str, Json] = defaultdict(dict)
    for operation in operations:
        paths[operation.path][operation.method.lower()] = _operation(operation, schemas, settings)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "disthealth",
            "version": version("disthealth"),
            "description": "Whether the data in a catalogue can really be used. An absent key means null or false.",
        },
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(operation: Operation, schemas: Mapping[object, Json], settings: GatewaySettings) -> Json:
    needs_token = operation.access == "token" or (operation.access != "open" and not settings.public_check)
    answer: Json = {"description": HTTPStatus(operation.status).phrase}
    if operation.gives:
        answer["content"] = {operation.media_type: {"schema": _answer_schema(operation, schemas)}}
    problem = {PROBLEM_JSON: {"schema": schemas[Problem]}}
    refusals = {str(code): {"description": why, "content": problem} for code, why in _refusals(operation, needs_token)}
    described: Json = {
        "operationId": operation.handler.__name__,
        "tags": [operation.handler.__module__.rpartition(".")[2]],
        "description": operation.handler.__doc__ or "",
        "parameters": [_ID] * ("{id}" in operation.path) + list(_parameters(operation)),
        "responses": {str(operation.status): answer, **dict(sorted(refusals.items()))},
        "security": [{"token": []}] if needs_token else [] if operation.access == "open" else [{}, {"token": []}],
    }
    if operation.body:
        texts = {media_type: {"schema": {"type": "string"}} for media_type in operation.other_bodies}
        described["requestBody"] = {"required": True, "content": {JSON: {"schema": schemas[operation.body]}, **texts}}
    return described


def _answer_schema(operation: Operation, schemas: Mapping[object, Json]) -> Json:
    if operation.media_type == JSON or operation.gives is str:
        return schemas[operation.gives]
    # OpenAPI 3.1 has no word for a stream's items. This is the one that 3.2 adds, as an extension.
    return {"type": "string", "x-itemSchema": schemas[operation.gives]}


def _parameters(operation: Operation) -> Iterator[Json]:
    if operation.parameters is None:
        return
    shape = msgspec.json.schema(operation.parameters)["$defs"][operation.parameters.__name__]
    for name, schema in shape["properties"].items():
        described = {"description": schema.pop("description")} if "description" in schema else {}
        # A query string has no null: the parameter is just left out.
        given = next((one for one in schema.get("anyOf", ()) if one != {"type": "null"}), schema)
        yield {"name": name, "in": "query", "required": name in shape["required"], "schema": given, **described}


def _refusals(operation: Operation, needs_token: bool) -> Iterator[tuple[int, str]]:
    if operation.parameters:
        yield 400, "A parameter is unknown, or has a value that it cannot have."
        yield 431, "The request line and headers are too long."
    if operation.body:
        yield 400, "The body is not JSON."
        yield 408, "The body came too slowly."
        yield 413, "The body, or what it declares, is too large."
        yield 422, "The body cannot be used."
    if needs_token:
        yield 401, "The token is missing or wrong."
    if "{id}" in operation.path:
        yield 404, "Nothing has this id."
    if operation.needs_bus:
        yield 503, "The broker, or a service behind it, does not answer."
    yield from operation.refusals.items()
