"""Durations, sizes and files as users write them."""

import re
from collections.abc import Callable
from typing import Any

import typer

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_QUANTITY = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]+)?)\s*([a-z]*)\s*")
_CENTURY_S = 36_500 * 86_400


def duration(text: str) -> float:
    found = _QUANTITY.fullmatch(str(text))
    if not found or found[2] not in _SECONDS or float(found[1]) * _SECONDS[found[2]] > _CENTURY_S:
        raise typer.BadParameter(f"{text!r} is not a duration such as 500ms, 5s, 10m, 24h or 7d.")
    return float(found[1]) * _SECONDS[found[2]]


def positive_duration(text: str) -> float:
    if (seconds := duration(text)) < 0.001:
        raise typer.BadParameter("it must be at least 1ms.")
    return seconds


def size(text: str) -> int:
    found = _QUANTITY.fullmatch(str(text).lower())
    if not found or found[2] not in _BYTES:
        raise typer.BadParameter(f"{text!r} is not a size such as 500MB or 100GB.")
    return int(float(found[1]) * _BYTES[found[2]])


def duration_option(help_text: str, parser: Callable[[str], float] = positive_duration) -> Any:
    return typer.Option(help=help_text, parser=parser, metavar="DURATION")


def size_option(help_text: str) -> Any:
    return typer.Option(help=help_text, parser=size, metavar="SIZE")


def file_option(help_text: str) -> Any:
    return typer.Option(help=help_text, exists=True, dir_okay=False, resolve_path=True)


def written(default: str) -> Any:
    """A default as a user would write it. It goes through the option's parser like any other value."""
    return default
