"""Refusals, as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from disthealth.rule import Value
from disthealth_core.text import tidy

PROBLEM_JSON = "application/problem+json"


class Problem(Value, frozen=True, kw_only=True, omit_defaults=False):
    """Why a request was refused (RFC 9457). Some routes add members of their own."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str


class ProblemError(Exception):
    """`members` are added to the document, under the names given."""

    def __init__(
        self,
        status: int,
        detail: str,
        headers: Mapping[str, str] | None = None,
        members: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(detail)
        self.problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=tidy(detail))
        self.headers, self.members = dict(headers or {}), dict(members or {})


def unavailable(detail: str, members: Mapping[str, Any] | None = None) -> ProblemError:
    return ProblemError(503, detail, {"Retry-After": "2"}, members)
