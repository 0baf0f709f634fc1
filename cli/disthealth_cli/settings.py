"""The settings of `check` and of `up`, which bring those of the services together, and filling them by name."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec

from disthealth_catalog.settings import SourceLimits
from disthealth_core.settings import Address, WebSettings, option
from disthealth_gateway.settings import GatewaySettings
from disthealth_importer.settings import ImportLimits
from disthealth_notifier.settings import NotifierSettings
from disthealth_probe.settings import ProbeSettings
from disthealth_scheduler.settings import Schedule


@dataclass(frozen=True, kw_only=True)
class CheckSettings(ProbeSettings):
    deep: Annotated[bool, option("Read whole files, not only their first 256 KiB.")] = False
    max_per_dataset: Annotated[int, option("The most distributions of one dataset to check; 0 for all.", ge=0)] = 100
    web: WebSettings = dataclasses.field(default_factory=WebSettings)
    reading: SourceLimits = dataclasses.field(default_factory=SourceLimits)
    limits: ImportLimits = dataclasses.field(default_factory=ImportLimits)
    # The policy's `folder` is for whoever runs `check`, and not for a stranger at the validator.
    reads_folders: bool = True


@dataclass(frozen=True, kw_only=True)
class StorageSettings:
    data_dir: Annotated[Path, option("The folder for what is stored.")] = Path("disthealth-data")
    replicas: Annotated[int, option("Copies of each stream, on a cluster.", ge=1, le=5)] = 1
    max_store_bytes: Annotated[
        int | None,
        option(
            "The most that the broker of `up` may store; by default, the whole disk. With --nats, give that broker's "
            "max_file_store, to be warned before it is reached."
        ),
    ] = None
    sync: Annotated[bool, option("The broker of `up` syncs each write to disk, so that a power cut loses nothing.")] = (
        True
    )


@dataclass(frozen=True, kw_only=True)
class SystemSettings:
    """`up` and `run` take them all."""

    storage: StorageSettings
    schedule: Schedule
    gateway: GatewaySettings
    bus: Address
    web: WebSettings
    probe: ProbeSettings
    reading: SourceLimits
    importing: ImportLimits
    notices: NotifierSettings


class Setting(NamedTuple):
    field: str
    type: Any
    about: msgspec.Meta
    default: Any

    @property
    def flags(self) -> tuple[str, ...]:
        named: tuple[str, ...] = (self.about.extra or {})["flags"]
        return named or ("--" + re.sub("_(s|bytes)$", "", self.field).replace("_", "-"),)

    @property
    def name(self) -> str:
        """Its first flag as a keyword, such as `stall_timeout`."""
        return keyword_of(self.flags[0])


def settings_in(group: type) -> Iterator[Setting]:
    for field in _fields(group):
        if isinstance(field, Setting):
            yield field
        else:
            yield from settings_in(field[1])


def filled(group: Any, values: Mapping[str, Any]) -> Any:
    """The group, with the values that are given by the settings' names. Raises ValueError for one that cannot be."""
    given = {}
    for field in _fields(group):
        if not isinstance(field, Setting):
            given[field[0]] = filled(field[1], values)
        elif values.get(field.name) not in (None, ""):
            given[field.field] = _checked(field, values[field.name])
    return group(**given)


@functools.cache
def _fields(group: type) -> list[Setting | tuple[str, type]]:
    found: list[Setting | tuple[str, type]] = []
    for name, parameter in inspect.signature(group).parameters.items():
        kind, *notes = get_args(parameter.annotation) if get_origin(parameter.annotation) is Annotated else (None,)
        if is_group(parameter.annotation):
            found.append((name, parameter.annotation))
        elif notes and "flags" in (notes[0].extra or {}):
            found.append(Setting(name, kind, notes[0], parameter.default))
    return found


def is_group(annotation: object) -> bool:
    return isinstance(annotation, type) and (
        dataclasses.is_dataclass(annotation) or issubclass(annotation, msgspec.Struct)
    )


def _checked(setting: Setting, value: Any) -> Any:
    if Path in (setting.type, *get_args(setting.type)):
        return Path(value)
    about, flag = setting.about, setting.flags[0].partition("/")[0]
    try:
        msgspec.json.encode(value := msgspec.convert(value, setting.type))
    except UnicodeEncodeError:
        raise ValueError(f"{flag} is not valid UTF-8.") from None
    except msgspec.ValidationError as error:
        raise ValueError(f"{flag} cannot be used: {error}.") from None
    if about.ge is not None and not about.ge <= value <= (about.le or value):
        raise ValueError(f"{flag} must be at least {about.ge}{f' and at most {about.le}' if about.le else ''}.")
    if setting.field.endswith("_s") and about.ge is None and value < 0.001:
        raise ValueError(f"{flag} must be at least 1ms.")
    return value


def keyword_of(flag: str) -> str:
    return flag.partition("/")[0].removeprefix("--").replace("-", "_")
