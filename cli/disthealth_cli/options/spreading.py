"""From groups of options to a command's parameters."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, get_args

import typer


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a group into its options, and give every option its variable."""
    parameters = _leaves(command)
    for parameter in parameters:
        about = get_args(parameter.annotation)[-1]
        if isinstance(about, typer.models.OptionInfo):
            flag = about.default if isinstance(about.default, str) else parameter.name
            about.envvar, about.show_envvar = _variable(flag), False

    @functools.wraps(command)
    def spread(**values: Any) -> None:
        _called(command, values)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    spread.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return spread


def _leaves(taker: Callable[..., Any]) -> list[inspect.Parameter]:
    """A command's or a group's parameters, with each group among them replaced by its own."""
    parameters = inspect.signature(taker).parameters.values()
    return [leaf for one in parameters for leaf in (_leaves(one.annotation) if _is_group(one) else [one])]


def _called(taker: Callable[..., Any], values: dict[str, Any]) -> Any:
    parameters = inspect.signature(taker).parameters.items()
    return taker(
        **{name: _called(one.annotation, values) if _is_group(one) else values[name] for name, one in parameters}
    )


def _is_group(parameter: inspect.Parameter) -> bool:
    return dataclasses.is_dataclass(parameter.annotation)


def _variable(option: str) -> str:
    return "DISTHEALTH_" + option.partition("/")[0].removeprefix("--").replace("-", "_").upper()
