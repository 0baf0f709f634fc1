"""From groups of options to a command's parameters, and to variables."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, get_args

import typer


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a group into its options, and give every option its variable."""
    own = inspect.signature(command).parameters
    groups = {name: one.annotation for name, one in own.items() if dataclasses.is_dataclass(one.annotation)}
    parameters = [one for name, one in own.items() if name not in groups]
    parameters += [one for group in groups.values() for one in inspect.signature(group).parameters.values()]  # type: ignore[arg-type]
    for parameter in parameters:
        about = get_args(parameter.annotation)[-1]
        if isinstance(about, typer.models.OptionInfo):
            flag = about.default if isinstance(about.default, str) else parameter.name
            about.envvar, about.show_envvar = variable(flag), False

    @functools.wraps(command)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})  # type: ignore[operator]
        command(**values)

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    spread.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return spread


def variable(option: str) -> str:
    return "DISTHEALTH_" + option.partition("/")[0].removeprefix("--").replace("-", "_").upper()


def as_variables(*groups: Any) -> dict[str, str]:
    """For a child process. On its command line, others could read a password."""
    values = {name: value for group in groups for name, value in dataclasses.asdict(group).items()}
    return {variable(name): str(value) for name, value in values.items() if value is not None}
