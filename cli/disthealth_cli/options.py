"""The options that several commands share, in groups. docs/settings.md is checked against these."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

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


def _duration(help_text: str, parser: Callable[[str], float] = positive_duration) -> Any:
    return typer.Option(help=help_text, parser=parser, metavar="DURATION")


def _size(help_text: str) -> Any:
    return typer.Option(help=help_text, parser=size, metavar="SIZE")


def _file(help_text: str) -> Any:
    return typer.Option(help=help_text, exists=True, dir_okay=False, resolve_path=True)


def written(default: str) -> Any:
    """A default as a user would write it. It goes through the option's parser like any other value."""
    return default


@dataclass(frozen=True)
class BusOptions:
    nats: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The broker; several with commas. Commands default to nats://127.0.0.1:4222."),
    ] = None
    nats_creds: Annotated[Path | None, _file("A NATS credentials file. A password or token goes in the URL.")] = None
    nats_ca: Annotated[Path | None, _file("The CA that signed the broker's certificate.")] = None
    nats_cert: Annotated[Path | None, _file("Our certificate, for a broker that asks for one.")] = None
    nats_key: Annotated[Path | None, _file("The key of that certificate.")] = None


@dataclass(frozen=True)
class WebOptions:
    timeout: Annotated[float, _duration("The time for one probe request, in all.")] = written("5s")
    stall_timeout: Annotated[float, _duration("How long a source or a whole dump may be silent.")] = written("30s")
    allow_private: Annotated[bool, typer.Option("--allow-private", help="Request non-public addresses too.")] = False
    contact: Annotated[str | None, typer.Option(help="A URL or e-mail address for the User-Agent.")] = None
    ca_bundle: Annotated[Path | None, _file("Certificates to trust beside the system's.")] = None


@dataclass(frozen=True)
class SourceOptions:
    max_source_size: Annotated[int, _size("The largest source, all pages together.")] = written("250MB")
    max_pages: Annotated[int, typer.Option(min=1, help="The most pages of one source.")] = 2000


@dataclass(frozen=True)
class LoadOptions:
    concurrency: Annotated[int, typer.Option(min=1, max=4096, help="Probes at once, in one process.")] = 64
    per_host: Annotated[int, typer.Option(min=1, max=4096, help="Requests at once to one host.")] = 4


@dataclass(frozen=True)
class DeepOptions:
    imports: Annotated[int, typer.Option(min=1, max=64, help="Deep parses at once, in one process.")] = 4
    parse_processes: Annotated[
        int | None,
        typer.Option(
            min=1, max=64, help="Processes that share a large N-Triples or N-Quads file. [default: cores, up to 4]"
        ),
    ] = None
    max_download: Annotated[int, _size("The largest dump to parse deeply.")] = written("100GB")
    max_expansion: Annotated[int, typer.Option(min=1, help="How many times an archive may expand, past 100 MB.")] = 750
    max_import_time: Annotated[float, _duration("The time for one deep parse.")] = written("24h")


@dataclass(frozen=True)
class MonitorOptions:
    data_dir: Annotated[Path, typer.Option(resolve_path=True, help="The folder for what is stored.")] = written(
        "disthealth-data"
    )
    replicas: Annotated[int, typer.Option(min=1, max=5, help="Copies of each stream, on a cluster.")] = 1
    interval: Annotated[float, _duration("How often to probe, and to read the sources.")] = written("24h")
    grace: Annotated[float, _duration("How long a transient failure is forgiven.", duration)] = written("7d")
    deep: Annotated[bool, typer.Option(help="Parse whole dumps; or leave that to an outside importer.")] = True
    deep_cooldown: Annotated[float, _duration("The least time between two deep parses of one dump.")] = written("24h")


@dataclass(frozen=True)
class GatewayOptions:
    host: Annotated[str, typer.Option(help="The address for the web page and the API.")] = "127.0.0.1"
    port: Annotated[int, typer.Option(min=1, max=65535, help="Their port.")] = 8080
    token: Annotated[str | None, typer.Option(help="For writes over HTTP. [default: one kept in the data folder]")] = (
        None
    )
    public_check: Annotated[bool, typer.Option("--public-check", help="Let anybody use the validator.")] = False


Endpoints = Annotated[
    list[str] | None,
    typer.Option("--catalog-endpoint", metavar="URL", help="A SPARQL endpoint to read a catalogue from."),
]
ShowAll = Annotated[bool, typer.Option("--all", help="List every distribution in the table, not ten of each group.")]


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
