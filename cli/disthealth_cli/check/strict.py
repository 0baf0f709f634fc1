"""The strict path: the services' own probe, import and rule, with no bus, no grace and no past."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from disthealth.documents import ImportOutcome
from disthealth_catalog.distributions import Distribution
from disthealth_cli.check.files import JudgedFile, declared_file, judge_file, require_known_format
from disthealth_cli.settings import CheckSettings
from disthealth_core.content.findings import Parsed
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.policy import Terms, file_in
from disthealth_core.http.samples import Sampler
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.urls import host_of
from disthealth_importer.importing import Import, ImportProgress, outcome_of, own_report
from disthealth_probe.probe import probe, under
from disthealth_probe.probing import Memory, report_on
from disthealth_rollup.fold.format3 import after_import, after_probe
from disthealth_rollup.fold.record import Record

Checked = tuple[Distribution, Record]
# For one distribution, however long `--timeout` is.
_MOST_PAUSES = 20


class StrictCheck:
    def __init__(self, sampler: Sampler, settings: CheckSettings, *, deep_if_read_whole: bool = False) -> None:
        """With `deep_if_read_whole`, a file that fits in a shallow parse gets a deep verdict, also without `deep`."""
        self._deep_if_read_whole = deep_if_read_whole or settings.deep
        self._sampler, self._settings = sampler.describing() if self._deep_if_read_whole else sampler, settings
        self._memory = Memory()
        # The deep parses that are running, by URL.
        self.importing: dict[str, ImportProgress] = {}

    async def results(self, distributions: Sequence[Distribution]) -> AsyncGenerator[Checked, None]:
        """Each distribution once, as soon as it is judged."""
        settings, cap = self._settings, self._settings.max_per_dataset
        probes: list[Checked] = []
        imports: list[Checked] = []
        for one, is_within_cap in zip(distributions, within_cap(distributions, cap), strict=True):
            terms, record = self._terms(one.declaration), unprobed(one.declaration)
            if terms.local and settings.reads_folders and not terms.skip:
                yield one, await self._from_folder(record, terms, *terms.local)
            elif is_within_cap:
                probes.append((one, record))
            else:
                message = f"Its dataset has more than {cap} distributions. Pass --max-per-dataset 0 to check them all."
                yield one, self._failed(record, RequestFailedError("not-checked", message))

        async with aclosing(_in_turns(probes, settings.web.per_host, settings.concurrency, self._probe)) as probed:
            async for one, record in probed:
                if settings.deep and _can_be_parsed(record) and record.imported_at is None:
                    imports.append((one, record))
                else:
                    yield one, record
        async with aclosing(_in_turns(imports, 1, settings.limits.imports, self._import)) as imported:
            async for checked in imported:
                yield checked

    async def file(self, path: Path, media_type: str | None) -> Checked:
        declared = declared_file(path, media_type)
        found = await judge_file(self._sampler, self._settings.limits, declared, path, self.importing)
        require_known_format(found, path)
        return Distribution(declared), _of_file(unprobed(declared), found)

    async def _probe(self, one: Distribution, record: Record) -> Record:
        parses: list[Parsed] = []
        probed = partial(probe, self._sampler, one.requested, one.login, memory=self._memory, on_parse=parses.append)
        report = await probed()
        # The limiter makes the next try wait, until the host's pauses add up to more than a check waits for.
        for _ in range(_MOST_PAUSES):
            if report.observation.outcome != "rate-limited" or report.observation.status_code in (None, 200):
                break
            if (again := await probed()).observation.outcome == "rate-limited" and not again.observation.status_code:
                break
            report = again
        record = _with(record, report)
        # The shallow parse read all that there was to read. Only the importer compares a checksum.
        is_read_whole = parses and parses[-1].conclusive and not one.declaration.checksum
        if self._deep_if_read_whole and is_read_whole and _can_be_parsed(record):
            return _imported(record, outcome_of(one.declaration, parses[-1], record.fingerprint), parses[-1])
        return record

    async def _import(self, one: Distribution, record: Record) -> Record:
        assert record.last_ok
        job = Import(self._sampler, self._settings.limits, one.requested, record.last_ok.syntax or "")
        self.importing[one.declaration.url] = job.progress
        outcome = await job.download(one.login)
        del self.importing[one.declaration.url]
        if job.failure and (job.failure.dropped or job.failure.reason == "rate-limited"):
            return self._failed(record, job.failure)
        return _imported(record, outcome, job.parsed)

    async def _from_folder(self, record: Record, terms: Terms, folder: Path, name: str) -> Record:
        """The file that is about to be uploaded to this URL, in place of what is there now."""
        path = file_in(folder, name)
        if path is None:
            message = f"The policy reads this URL from {folder}, and there is no file {name} in it."
            return self._failed(record, RequestFailedError("not-found", message))
        found = await judge_file(self._sampler, self._settings.limits, record.declaration, path, self.importing)
        return _of_file(record, found._replace(report=under(terms, found.report)))

    def _terms(self, declared: Declaration) -> Terms:
        return self._sampler.web.policy.current().terms(declared.url)

    def _failed(self, record: Record, failure: RequestFailedError) -> Record:
        return _with(record, under(self._terms(record.declaration), report_on(failure.observed())))


async def _in_turns(
    items: Sequence[Checked], per_host: int, at_once: int, work: Callable[[Distribution, Record], Awaitable[Record]]
) -> AsyncGenerator[Checked, None]:
    """Hosts take turns, and none is given more workers than the limiter would let in, so a slow one holds up few."""
    by_host: defaultdict[str, deque[Checked]] = defaultdict(deque)
    for item in items:
        by_host[host_of(item[0].declaration.url)].append(item)
    rounds = zip_longest(*([waiting] * min(per_host, len(waiting)) for waiting in by_host.values()))
    turns = deque(waiting for one_round in rounds for waiting in one_round if waiting)
    finished: asyncio.Queue[Checked | Exception] = asyncio.Queue(at_once)

    async def take_turns() -> None:
        try:
            while turns:
                if waiting := turns.popleft():
                    one, record = waiting.popleft()
                    await finished.put((one, await work(one, record)))
                    turns.append(waiting)
        except Exception as error:  # it is raised where the results are read
            await finished.put(error)

    workers = [asyncio.create_task(take_turns()) for _ in range(min(at_once, len(turns)))]
    try:
        for _ in items:
            if isinstance(result := await finished.get(), Exception):
                raise result
            yield result
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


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


def unprobed(declared: Declaration) -> Record:
    return Record(id=declared.id, declarations=(declared,))


def _can_be_parsed(record: Record) -> bool:
    return bool(record.last_ok and record.last_ok.syntax and not record.last_ok.shallow_only)


def _of_file(record: Record, found: JudgedFile) -> Record:
    record = _with(record, found.report)
    return _imported(record, found.outcome, found.parsed) if found.outcome else record


def _with(record: Record, report: ProbeReport) -> Record:
    return after_probe(record, datetime.now(UTC), report, grace_s=0)


def _imported(record: Record, outcome: ImportOutcome, parsed: Parsed | None) -> Record:
    if outcome.fingerprint and record.last_ok:
        # The download is the later sight of the file, and an export made on demand differs each time.
        record = replace(record, last_ok=replace(record.last_ok, fingerprint=outcome.fingerprint))
    return after_import(record, datetime.now(UTC), own_report(outcome, parsed, "check"))
