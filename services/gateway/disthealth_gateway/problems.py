"""Refusals, as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus

from starlette.responses import Response

from disthealth.rule import Value
from disthealth_core.messages.events import encode
from disthealth_core.text import tidy

PROBLEM_JSON = "application/problem+json"


class Problem(Value, frozen=True, kw_only=True, omit_defaults=False):
    """Why a request was refused (RFC 9457)."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str


class ProblemError(Exception):
    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=tidy(detail))
        self.headers = headers

    def response(self) -> Response:
        return Response(encode(self.problem), self.problem.status, self.headers, PROBLEM_JSON)


def unavailable(detail: str) -> ProblemError:
    return ProblemError(503, detail, {"Retry-After": "2"})
