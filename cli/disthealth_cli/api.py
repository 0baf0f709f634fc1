"""`disthealth check` as a Python call. It needs no broker."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from disthealth.documents import Notice, Status, Summary
from disthealth_cli.check import whole
from disthealth_cli.check.targets import sources_named
from disthealth_cli.settings import CheckSettings, filled, settings_in
from disthealth_core.exports.summary import Counts, Traits

__all__ = ["CheckOptions", "Report", "check", "check_async"]

_Place = str | PathLike[str]


class CheckOptions(TypedDict, total=False):
    """The usual keywords of `check`. It takes every setting of the command, in seconds and bytes."""

    url: str
    media_type: str
    sparql: str
    file: _Place
    catalog_endpoint: str
    deep: bool
    judge: Literal["all", "rdf"]
    timeout: float
    concurrency: int
    per_host: int
    max_per_dataset: int
    allow_private: bool
    contact: str
    ca_bundle: _Place
    policy: _Place


@dataclass(frozen=True)
class Report:
    distributions: tuple[Status, ...]
    # About a source as a whole, such as one that declares nothing to check.
    warnings: tuple[Notice, ...] = ()

    @property
    def errors(self) -> tuple[Status, ...]:
        """The unusable distributions. With any, the command would exit 1."""
        return tuple(status for status in self.distributions if status.problem)

    @property
    def summary(self) -> Summary:
        counts = Counts()
        for status in self.distributions:
            counts.add(Traits.of(status))
        return counts.summary()


async def check_async(*sources: _Place, **options: Unpack[CheckOptions]) -> Report:
    """Check what the sources (paths or URLs) declare, and any single `url`, `sparql` endpoint or local `file`.

    Raises `disthealth.errors.SourceError` for a source that cannot be read, and its base class
    `DisthealthError` for a `policy` that cannot be used. A bad distribution is a result.
    """
    if unknown := options.keys() - {*CheckOptions.__annotations__, *(one.name for one in settings_in(CheckSettings))}:
        raise TypeError(f"check() has no option {min(unknown)!r}")
    targets = whole.Targets(
        sources=sources_named(sources, _given([options.get("catalog_endpoint")])),
        urls=_given([options.get("url")]),
        endpoints=_given([options.get("sparql")]),
        files=[Path(options["file"])] if "file" in options else (),
        media_type=options.get("media_type"),
    )
    settings = filled(CheckSettings, options)
    if not (targets.sources or targets.urls or targets.endpoints or targets.files):
        raise ValueError("Name a source, a url, a sparql endpoint or a file to check.")
    warnings: list[Notice] = []
    checked = await whole.check(targets, settings, quiet=True, on_warning=warnings.append)
    return Report(tuple(status for _, status in checked), tuple(warnings))


def check(*sources: _Place, **options: Unpack[CheckOptions]) -> Report:
    """The same as `check_async`, for code that is not async. It also works in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(check_async(*sources, **options))
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(check, *sources, **options).result()


def _given(values: Iterable[str | None]) -> list[str]:
    return [value for value in values if value is not None]
