"""From settings to a command's options.

A command's parameter whose type is a group of settings is spread into one option for each field that `option`
annotates. Groups may hold groups, and a field that several share is one option.
"""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from disthealth_cli.settings import Setting, filled, is_group, keyword_of, settings_in

ShowAll = Annotated[bool, typer.Option("--all", help="List every distribution in the table, not ten of each group.")]
TableOrJson = Annotated[Literal["table", "json"], typer.Option("--format", help="The output.")]
Endpoints = Annotated[
    list[str] | None,
    typer.Option("--catalog-endpoint", metavar="URL", help="A SPARQL endpoint to read a catalogue from."),
]
DataDir = Annotated[
    Path | None, typer.Option(help="The folder of an `up`, whether that is running or not. It holds the credentials.")
]

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}
_BYTES = {"tb": 10**12, "gb": 10**9, "mb": 10**6, "kb": 10**3, "b": 1, "": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_QUANTITY = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]+)?)\s*([a-z]*)\s*")
_CENTURY_S = 36_500 * 86_400


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a group into its options, and give every option its variable."""
    own = inspect.signature(command).parameters
    parameters: dict[str, inspect.Parameter] = {}
    for name, parameter in own.items():
        if is_group(parameter.annotation):
            parameters |= {setting.name: _parameter(setting) for setting in settings_in(parameter.annotation)}
        else:
            parameters[name] = parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
    for name, parameter in parameters.items():
        about = get_args(parameter.annotation)[-1]
        if isinstance(about, typer.models.OptionInfo):
            flag = about.default if isinstance(about.default, str) else name
            about.envvar, about.show_envvar = f"DISTHEALTH_{keyword_of(flag).upper()}", False

    @functools.wraps(command)
    def spread(**values: Any) -> None:
        try:
            groups = {name: filled(one.annotation, values) for name, one in own.items() if is_group(one.annotation)}
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        command(**{name: groups[name] if name in groups else values[name] for name in own})

    spread.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    spread.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return spread


def duration(text: str) -> float:
    found = _QUANTITY.fullmatch(str(text))
    if not found or found[2] not in _SECONDS or float(found[1]) * _SECONDS[found[2]] > _CENTURY_S:
        raise typer.BadParameter(f"{text!r} is not a duration such as 500ms, 5s, 10m, 24h or 7d.")
    return float(found[1]) * _SECONDS[found[2]]


def start_of(text: str) -> datetime:
    return _span(text)[0]


def end_of(text: str) -> datetime:
    return _span(text)[1]


def _span(text: str) -> tuple[datetime, datetime]:
    """The first and the last moment of a year, a month or a day, in UTC. A time is both, and in UTC unless it says."""
    try:
        if found := re.fullmatch(r"(\d{4})(?:-(\d\d?))?", text):
            year, first, last = int(found[1]), int(found[2] or 1), int(found[2] or 12)
            start, after = (
                datetime(year, first, 1, tzinfo=UTC),
                datetime(year + last // 12, last % 12 + 1, 1, tzinfo=UTC),
            )
            return start, after - timedelta.resolution
        time = datetime.fromisoformat(text.upper())
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        return time, time + timedelta(days=1, microseconds=-1) if re.fullmatch(r"[\d-]{8,10}", text) else time
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"{text!r} is not a time such as 2026-03-03T12:00:00Z, 2026-03-03, 2026-03 or 2026."
        ) from None


def size(text: str) -> int:
    found = _QUANTITY.fullmatch(str(text).lower())
    if not found or found[2] not in _BYTES:
        raise typer.BadParameter(f"{text!r} is not a size such as 500MB or 100GB.")
    return int(float(found[1]) * _BYTES[found[2]])


def _parameter(setting: Setting) -> inspect.Parameter:
    about, default = setting.about, setting.default
    more: dict[str, Any] = {"metavar": (about.extra or {})["metavar"]}
    if setting.field.endswith("_s"):
        more, default = {"parser": duration, "metavar": "DURATION"}, _written(default, _SECONDS)
    elif setting.field.endswith("_bytes"):
        more, default = {"parser": size, "metavar": "SIZE"}, default and _written(default, _BYTES).upper()
    elif Path in (setting.type, *get_args(setting.type)):
        is_file = not setting.field.endswith("_dir")
        more = {"exists": is_file, "dir_okay": not is_file, "resolve_path": True}
    elif about.ge is not None:
        more = {"min": about.ge, "max": about.le}
    flags = (about.extra or {})["flags"]
    annotation = Annotated[_without_bounds(setting.type), typer.Option(*flags, help=about.description, **more)]  # type: ignore[valid-type]
    return inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _without_bounds(kind: Any) -> Any:
    first, *_ = get_args(kind) or (None,)
    return get_args(first)[0] | None if get_origin(first) is Annotated else kind


def _written(value: float, units: Mapping[str, float]) -> str:
    """A default as a user would write it. It goes through the option's parser like any other value."""
    return next(f"{value // step:.0f}{unit}" for unit, step in units.items() if value > step and value % step == 0)
