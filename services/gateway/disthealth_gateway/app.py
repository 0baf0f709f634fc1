"""The routes as one Litestar application: every request is checked the same way, and every refusal is a problem."""

import asyncio
import logging
import re
from typing import Any, cast

import msgspec
from litestar import Litestar, Response, Router
from litestar.datastructures import CacheControlHeader, MutableScopeHeaders, State
from litestar.exceptions import HTTPException, MethodNotAllowedException, NotFoundException, ValidationException
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from disthealth_core.bus.connection import BUS_ERRORS
from disthealth_core.messages.queries import BadQueryError
from disthealth_gateway import openapi
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import BODY_S, ID_PATTERN, GatewayRequest, read_query_string
from disthealth_gateway.problems import PROBLEM_JSON, ProblemError, unavailable
from disthealth_gateway.responses import HTML, plain_page
from disthealth_gateway.routes import (
    badges,
    changes,
    check,
    commands,
    distributions,
    exports,
    files,
    monitoring,
    notices,
    portal,
    register,
    webhooks,
)

ANSWER_S = 10.0
_AREAS = (
    register,
    distributions,
    changes,
    exports,
    notices,
    badges,
    check,
    commands,
    portal,
    webhooks,
    monitoring,
    files,
)
# Litestar wants all the methods of one path in one router.
_ROUTES = {area: area.ROUTES for area in _AREAS} | {register: (*register.ROUTES, *portal.DATASET_ROUTES)}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_PREFLIGHT = {
    "Access-Control-Allow-Headers": "Authorization, Cache-Control, Content-Type, If-None-Match, Last-Event-ID",
    "Access-Control-Max-Age": "86400",
}

log = logging.getLogger("disthealth.gateway")


def application(gateway: Gateway) -> ASGIApp:
    app = Litestar(
        [
            Router("/", route_handlers=routes, tags=[area.__name__.rpartition(".")[2]])
            for area, routes in _ROUTES.items()
        ],
        state=State({"gateway": gateway}),
        request_class=GatewayRequest,
        # GatewayRequest has its own limits.
        request_max_body_size=None,
        dependencies={"query_string": read_query_string},
        middleware=[_within_patience],
        before_request=_before_handler,  # type: ignore[arg-type]
        cache_control=CacheControlHeader(no_store=True),
        exception_handlers={Exception: _refuse},  # type: ignore[dict-item]
        openapi_config=openapi.config(),
        logging_config=None,
        debug=False,
        pdb_on_exception=False,
    )

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableScopeHeaders.from_message(message).setdefault("content-security-policy", _POLICY)
            await send(message)

        # Litestar has no HEAD for a GET route. uvicorn keeps the first scope, and so leaves the body out.
        if scope.get("method") == "HEAD":
            scope = cast(Scope, {**scope, "method": "GET", "state": {**scope["state"], "is_head": True}})
        await app(scope, receive, with_policy)

    return call


async def _before_handler(request: GatewayRequest) -> Response[None] | None:
    if request.method == "OPTIONS":
        allowed = _allowed(*request.app.route_handler_method_map[request.scope["path_template"]])
        headers = {"Allow": allowed, "Access-Control-Allow-Methods": allowed, **_PREFLIGHT}
        return Response(None, status_code=204, headers=headers)
    if "id" in request.path_params and not re.fullmatch(ID_PATTERN, request.path_params["id"]):
        raise ProblemError(404, "Nothing has this id. An id is 20 hexadecimal digits.")
    if request.route_handler.opt.get("needs_bus", True) and not request.gateway.bus.nats.is_connected:
        raise unavailable("The gateway has lost its broker, and is reconnecting.")
    return None


def _within_patience(app: ASGIApp) -> ASGIApp:
    """An answer that needs the broker must begin in time. A stream may then go on for ever."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        async def begin(message: Message) -> None:
            if deadline.when() is not None and not deadline.expired():
                deadline.reschedule(None)
            await send(message)

        patience_s = ANSWER_S + BODY_S * (scope.get("method") == "POST")
        async with asyncio.timeout(
            patience_s if scope["route_handler"].opt.get("needs_bus", True) else None
        ) as deadline:
            await app(scope, receive, begin)

    return call


def _refuse(request: GatewayRequest, error: Exception) -> Response[Any]:
    refusal = _as_problem(error)
    problem, headers = refusal.problem, {"cache-control": "no-store", **refusal.headers}
    # A browser says this when it follows a link, such as the one to a CSV file. A script's request does not.
    if request.headers.get("sec-fetch-dest") == "document" or _is_navigation(request.headers.get("accept", "")):
        page = plain_page(request, problem.title, problem.detail, "Go back, or reload this page to try again.")
        return Response(page, status_code=problem.status, headers=headers, media_type=HTML)
    document = msgspec.json.encode(msgspec.to_builtins(problem) | refusal.members)
    return Response(document, status_code=problem.status, headers=headers, media_type=PROBLEM_JSON)


def _is_navigation(accept: str) -> bool:
    # Browsers send no Sec-Fetch headers over plain HTTP. Java's client also starts with text/html, but has no XHTML.
    return accept.startswith(HTML) and "application/xhtml+xml" in accept


def _as_problem(error: Exception) -> ProblemError:
    match error:
        case ProblemError():
            return error
        case BadQueryError():
            return ProblemError(400, str(error))
        case NotFoundException():
            return ProblemError(404, "There is no such route. /openapi.json lists them.")
        case MethodNotAllowedException():
            allowed = _allowed(*(error.headers or {})["allow"].split(", "))
            return ProblemError(405, f"This route takes {allowed}.", {"Allow": allowed})
        case ValidationException(extra=[first, *_]):
            where = "" if first["key"] == "data" else f" - at `$.{first['key']}`"
            return ProblemError(422, f"The body does not fit: {first['message']}{where}.")
        case HTTPException() if error.status_code < 500:
            return ProblemError(error.status_code, error.detail)
        case _ if isinstance(error, BUS_ERRORS):
            # The error's own text names the broker's address, which is not for the public.
            return unavailable("A service behind the gateway is starting or does not answer. /healthz tells which.")
    log.error("A request met a bug.", exc_info=error)
    return ProblemError(500, "The request met a bug in disthealth. The gateway's log has the details.")


def _allowed(*methods: str) -> str:
    return ", ".join(sorted({*methods, "HEAD"} if "GET" in methods else methods))
