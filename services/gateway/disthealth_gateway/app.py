"""The routes as one ASGI application: every request is checked the same way, and every refusal is a problem."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from disthealth_core.bus.connection import BUS_ERRORS
from disthealth_core.messages.queries import BadQueryError
from disthealth_gateway import openapi
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import json_of, parameters_of, require_token
from disthealth_gateway.operation import ID_PATTERN, Operation
from disthealth_gateway.problems import ProblemError, unavailable
from disthealth_gateway.routes import badges, changes, check, commands, distributions, files, monitoring, webhooks

ANSWER_S = 10.0
_AREAS = (distributions, changes, badges, check, commands, webhooks, monitoring)
_PREFLIGHT = {
    "Access-Control-Allow-Headers": "Authorization, Cache-Control, Content-Type, If-None-Match, Last-Event-ID",
    "Access-Control-Max-Age": "86400",
}


def application(gateway: Gateway) -> Starlette:
    described = [operation for area in _AREAS for operation in area.OPERATIONS]
    by_path: defaultdict[str, dict[str, Operation]] = defaultdict(dict)
    for operation in (*described, *files.operations(openapi.describe(described, gateway.settings))):
        by_path[operation.path][operation.method] = operation
    routes = [Route(path, _Resource(gateway, operations)) for path, operations in by_path.items()]
    app = Starlette(routes=routes, exception_handlers={404: _no_route, 500: _our_fault})
    app.router.redirect_slashes = False
    return app


class _Resource:
    def __init__(self, gateway: Gateway, operations: Mapping[str, Operation]) -> None:
        self._gateway = gateway
        self._operations = {**operations, "HEAD": operations["GET"]} if "GET" in operations else operations
        self._allowed = ", ".join(sorted([*self._operations, "OPTIONS"]))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(Request(scope, receive))
            await response(scope, receive, send)
        except (ProblemError, BadQueryError, *BUS_ERRORS) as error:
            await _as_problem(error).response()(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        gateway, operation = self._gateway, self._operations.get(request.method)
        if request.method == "OPTIONS":
            allowed = {"Allow": self._allowed, "Access-Control-Allow-Methods": self._allowed}
            return Response(None, 204, allowed | _PREFLIGHT)
        if operation is None:
            raise ProblemError(405, f"This route takes {self._allowed}.", {"Allow": self._allowed})
        if operation.access == "token" or (operation.access != "open" and not gateway.settings.public_check):
            await require_token(request, gateway.settings.token)
        if "id" in request.path_params and not re.fullmatch(ID_PATTERN, request.path_params["id"]):
            raise ProblemError(404, "Nothing has this id. An id is 20 hexadecimal digits.")
        if operation.other_bodies:
            return await operation.handler(gateway, request, None)
        given: object = None
        if operation.parameters:
            given = parameters_of(request, operation.parameters)
        elif operation.body:
            given = await json_of(request, operation.body)
        if operation.needs_bus and not gateway.bus.nats.is_connected:
            raise unavailable("The gateway has lost its broker, and is reconnecting.")
        async with asyncio.timeout(ANSWER_S):
            return await operation.handler(gateway, request, given)


def _as_problem(error: Exception) -> ProblemError:
    if isinstance(error, ProblemError):
        return error
    if isinstance(error, BadQueryError):
        return ProblemError(400, str(error))
    # The error's own text names the broker's address, which is not for the public.
    return unavailable("A service behind the gateway is starting or does not answer. /healthz tells which.")


async def _no_route(request: Request, _: Exception) -> Response:
    return ProblemError(404, "There is no such route. /openapi.json lists them.").response()


async def _our_fault(request: Request, _: Exception) -> Response:
    return ProblemError(500, "The request met a bug in disthealth. The gateway's log has the details.").response()
