"""The OpenAPI 3.1 document. Litestar derives it from the handlers; our query strings and refusals are added here.

A handler says more through these options: `needs_bus` (true unless given), `refusals` (reasons by status, beyond
those that follow from its signature), `also_as` (further media types), `stream_of` (the types of a stream's items)
and `openapi` (keys of its operation).
"""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, MediaType, Request, Router
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import OpenAPIRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

from disthealth_gateway.inputs import query_shape_of, token_guard
from disthealth_gateway.problems import PROBLEM_JSON, Problem

Json = dict[str, Any]


def config() -> OpenAPIConfig:
    return OpenAPIConfig(
        title="disthealth",
        version=version("disthealth"),
        description="Whether the data in a catalogue can really be used. An absent key means null or false.",
        components=Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")}),
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
        openapi_router=Router("/openapi.json", route_handlers=[], include_in_schema=False, opt={"needs_bus": False}),
        # The only renderer: Litestar's viewers load their scripts from other hosts.
        render_plugins=[_Completed(path=["/", "/openapi.json"], media_type=MediaType.JSON)],
    )


class _Completed(OpenAPIRenderPlugin):
    _rendered = b""

    def render(self, request: Request[Any, Any, Any], openapi_schema: Json) -> bytes:
        self._rendered = self._rendered or self.render_json(request, _complete(openapi_schema, request.app))
        return self._rendered


def _complete(document: Json, app: Litestar) -> Json:
    def schema_of(shape: object) -> Json:
        (schema,), named = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
        document["components"]["schemas"] = named | document["components"]["schemas"]
        return schema

    problem = {PROBLEM_JSON: {"schema": schema_of(Problem)}}
    for route in app.routes:
        for method, operation in document["paths"].get(route.path_format, {}).items():
            handler = app.route_handler_method_map[route.path][method.upper()]
            assert isinstance(handler, HTTPRouteHandler)
            operation["parameters"] = [*operation.get("parameters", ()), *_parameters(handler)]
            operation["responses"].pop("400", None)
            for status, why in sorted(dict(_refusals(handler, route.path_format)).items()):
                operation["responses"][str(status)] = {"description": why, "content": problem}
            for media_type in handler.opt.get("also_as", ()):
                operation["responses"]["200"]["content"][media_type] = {"schema": {"type": "string"}}
            if shapes := [*map(schema_of, handler.opt.get("stream_of", ()))]:
                item = {"anyOf": shapes} if shapes[1:] else shapes[0]
                # OpenAPI 3.1 has no word for a stream's items. This is the one that 3.2 adds, as an extension.
                operation["responses"]["200"]["content"][handler.media_type]["schema"]["x-itemSchema"] = item
            if token_guard in handler.resolve_guards():
                operation["security"] = [{"token": []}]
            operation.update(handler.opt.get("openapi", {}))
    return document


def _parameters(handler: HTTPRouteHandler) -> Iterator[Json]:
    if not (shape := query_shape_of(handler)):
        return
    whole = msgspec.json.schema(shape)["$defs"][shape.__name__]
    for name, schema in whole["properties"].items():
        described = {"description": schema.pop("description")} if "description" in schema else {}
        # A query string has no null: the parameter is just left out.
        given = next((one for one in schema.get("anyOf", ()) if one != {"type": "null"}), schema)
        yield {"name": name, "in": "query", "required": name in whole["required"], "schema": given, **described}


def _refusals(handler: HTTPRouteHandler, path: str) -> Iterator[tuple[int, str]]:
    if query_shape_of(handler):
        yield 400, "A parameter is unknown, or has a value that it cannot have."
        yield 431, "The request line and headers are too long."
    if "data" in handler.parsed_fn_signature.parameters:
        yield 400, "The body is not JSON."
        yield 408, "The body came too slowly."
        yield 413, "The body is too large."
        yield 422, "The body cannot be used."
    if token_guard in handler.resolve_guards():
        yield 401, "The token is missing or wrong. The member `token` is `none` or `wrong`."
    if "{id}" in path:
        yield 404, "Nothing has this id."
    if handler.opt.get("needs_bus", True):
        yield 503, "The broker, or a service behind it, does not answer."
    others: Mapping[int, str] = handler.opt.get("refusals", {})
    yield from others.items()
