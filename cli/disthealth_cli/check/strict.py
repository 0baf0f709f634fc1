"""The strict path: the services' own probe, import and rule, with no bus, no grace and no past."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from disthealth.documents import ImportOutcome, Status
from disthealth.errors import SourceError
from disthealth.verdicts import RDF_TYPES
from disthealth_catalog.distributions import Distribution
from disthealth_core.formats import Format, format_named, format_of_file
from disthealth_core.http.host_queue import HostQueue
from disthealth_core.http.samples import Judged, Sampler
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.imports import report_of
from disthealth_core.messages.observations import Observation
from disthealth_core.urls import host_of
from disthealth_importer.importing import Import, Progress, outcome_of
from disthealth_importer.limits import ImportLimits
from disthealth_probe.probe import probe
from disthealth_probe.result import ProbeResult
from disthealth_rollup.fold.record import Record, after_import, after_probe
from disthealth_rollup.views.status import status_of

T = TypeVar("T")
Checked = tuple[Distribution, Status]


@dataclass(frozen=True, kw_only=True)
class StrictSettings:
    deep: bool = False
    judge: Judged = "all"
    concurrency: int = 64
    per_host: int = 4
    # 0 for all.
    max_per_dataset: int = 100
    imports: int = 4
    limits: ImportLimits = field(default_factory=ImportLimits)


class StrictCheck:
    def __init__(self, sampler: Sampler, settings: StrictSettings) -> None:
        self._sampler, self._settings = sampler, settings
        self._waited_s: defaultdict[str, float] = defaultdict(float)
        self._paused_until: dict[str, float] = {}
        # The deep parses that are running, by URL.
        self.importing: dict[str, Progress] = {}

    async def results(self, distributions: Sequence[Distribution]) -> AsyncGenerator[Checked, None]:
        """Each distribution once, as soon as it is judged."""
        cap, probes = self._settings.max_per_dataset, HostQueue[Distribution](self._settings.per_host)
        imports = HostQueue[tuple[Distribution, Record]](1)
        for one, is_within_cap in zip(distributions, within_cap(distributions, cap), strict=True):
            if is_within_cap:
                probes.put(host_of(one.declaration.url), one)
            else:
                message = f"Its dataset has more than {cap} distributions. Pass --max-per-dataset 0 to check them all."
                yield one, status_of(_observed(one.declaration, Observation(outcome="not-checked", message=message)))

        async with aclosing(_in_turns(probes, self._settings.concurrency, self._probe)) as probed:
            async for host, one, result in probed:
                if result.observation.outcome == "rate-limited":
                    for other in self._back_off(probes, host, one, result.observation):
                        yield other, status_of(_observed(other.declaration, result.observation))
                    continue
                record = _probed(one.declaration, result.report())
                if self._settings.deep and result.observation.syntax:
                    if not (result.parsed and result.parsed.conclusive):
                        imports.put(host, (one, record))
                        continue
                    # The shallow parse read all that there was to read.
                    record = _imported(record, outcome_of(one.declaration, result.parsed, record.fingerprint))
                yield one, status_of(record)

        async with aclosing(_in_turns(imports, self._settings.imports, self._import)) as imported:
            async for host, (one, _), record in imported:
                yield one, status_of(record)
                if record.deferred:
                    for other, shallow in imports.drop(host):
                        yield other, status_of(_with(shallow, ProbeReport(observation=record.deferred, grace_s=0)))

    async def file(self, path: Path, media_type: str | None) -> Checked:
        """A local dump, which is always parsed to its end."""
        named = format_named(media_type) or Format() if media_type else format_of_file(path.name)
        # In a zip, each member's extension names its type.
        syntax = named.media_type or ("text/turtle" if named.compression == "zip" else None)
        if syntax not in RDF_TYPES:
            raise SourceError(f"Cannot tell the RDF type of {path}. Name it with --media-type, such as text/turtle.")
        url, compressions = path.absolute().as_uri(), (named.compression,)
        declared = Declaration(
            source=str(path), url=url, kind="rdf", media_type=named.media_type, compressions=compressions
        )
        job = Import(self._sampler, self._settings.limits, declared, syntax)
        self.importing[url] = job.progress
        try:
            outcome = await job.read(path)
        except OSError as error:
            raise SourceError(f"Cannot read {path}: {error.strerror}.") from None
        record = _observed(declared, Observation(outcome="ok", syntax=syntax))
        return Distribution(declared), status_of(_imported(record, outcome))

    async def _probe(self, one: Distribution) -> ProbeResult:
        return await probe(self._sampler, one.declaration, one.login)

    async def _import(self, probed: tuple[Distribution, Record]) -> Record:
        one, record = probed
        assert record.last_ok
        job = Import(self._sampler, self._settings.limits, one.declaration, record.last_ok.syntax or "")
        self.importing[one.declaration.url] = job.progress
        outcome = await job.download(one.login)
        del self.importing[one.declaration.url]
        if job.failure and (job.failure.dropped or job.failure.outcome == "rate-limited"):
            return _with(record, ProbeResult.failed(job.failure).report())
        return _imported(record, outcome)

    def _back_off(
        self, queue: HostQueue[Distribution], host: str, one: Distribution, seen: Observation
    ) -> list[Distribution]:
        """Pause the host and ask again; or, when it has had our patience, give up on what is left of it."""
        now = time.monotonic()
        until = now + seen.pause_s
        # Several requests that were sent together are one pause.
        self._waited_s[host] += max(until - max(now, self._paused_until.get(host, now)), 0)
        if self._waited_s[host] > self._sampler.web.settings.timeout_s:
            return [one, *queue.drop(host)]
        self._paused_until[host] = until
        queue.pause(host, until)
        queue.put(host, one, first=True)
        return []


def within_cap(distributions: Sequence[Distribution], cap: int) -> list[bool]:
    """A distribution is checked when any of its datasets still has room."""
    taken: Counter[tuple[str, str]] = Counter()
    verdicts = []
    for one in distributions:
        datasets = {(one.declaration.source, dataset) for mention in one.mentions for dataset in mention.datasets}
        verdicts.append(not cap or not datasets or any(taken[dataset] < cap for dataset in datasets))
        for dataset in datasets:
            taken[dataset] += 1
    return verdicts


async def _in_turns(
    queue: HostQueue[T], at_once: int, work: Callable[[T], Coroutine[Any, Any, Any]]
) -> AsyncGenerator[tuple[str, T, Any], None]:
    """Work through the queue. A host's slot is freed once the caller has seen the result, and maybe paused it."""
    running: dict[asyncio.Task[Any], tuple[str, T]] = {}
    finished: asyncio.Queue[asyncio.Task[Any]] = asyncio.Queue()
    try:
        while queue or running:
            while finished.empty() and len(running) < at_once and (taken := queue.take(time.monotonic())):
                task = asyncio.create_task(work(taken[1]))
                task.add_done_callback(finished.put_nowait)
                running[task] = taken
            resumption = queue.next_resumption() if len(running) < at_once else None
            try:
                async with asyncio.timeout(resumption - time.monotonic()) if resumption else nullcontext():
                    task = await finished.get()
            except TimeoutError:
                continue
            host, item = running.pop(task)
            yield host, item, task.result()
            queue.release(host)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def unprobed(declared: Declaration) -> Record:
    return Record(id=declared.id, declarations=(declared,))


def _observed(declared: Declaration, seen: Observation) -> Record:
    return _probed(declared, ProbeReport(observation=seen, grace_s=0))


def _probed(declared: Declaration, report: ProbeReport) -> Record:
    return _with(unprobed(declared), report)


def _with(record: Record, report: ProbeReport) -> Record:
    return after_probe(record, datetime.now(UTC), report, grace_s=0)


def _imported(record: Record, outcome: ImportOutcome) -> Record:
    if outcome.fingerprint and record.last_ok:
        # The download is the later sight of the file, and an export made on demand differs each time.
        record = replace(record, last_ok=replace(record.last_ok, fingerprint=outcome.fingerprint))
    return after_import(record, datetime.now(UTC), report_of(outcome))
