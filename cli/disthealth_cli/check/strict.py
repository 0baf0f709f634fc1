"""The strict path: the services' own probe, import and rule, with no bus, no grace and no past."""

from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from disthealth.documents import ImportOutcome
from disthealth_catalog.distributions import Distribution
from disthealth_cli.check.files import declared_file, judge_file, require_known_format
from disthealth_cli.check.turns import Patience, in_turns, pauses_host
from disthealth_cli.settings import CheckSettings
from disthealth_core.content.findings import Parsed
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.host_queue import HostQueue
from disthealth_core.http.policy import Terms, file_in
from disthealth_core.http.samples import Sampler
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.urls import host_of
from disthealth_importer.importing import Import, ImportProgress, outcome_of, own_report
from disthealth_probe.probe import probe
from disthealth_probe.result import ProbeResult
from disthealth_rollup.fold.format3 import after_import, after_probe
from disthealth_rollup.fold.record import Record

Checked = tuple[Distribution, Record]


class StrictCheck:
    def __init__(self, sampler: Sampler, settings: CheckSettings) -> None:
        self._sampler, self._settings = sampler.describing() if settings.deep else sampler, settings
        self._patience = Patience(sampler.web.settings.timeout_s)
        # The deep parses that are running, by URL.
        self.importing: dict[str, ImportProgress] = {}

    async def results(self, distributions: Sequence[Distribution]) -> AsyncGenerator[Checked, None]:
        """Each distribution once, as soon as it is judged."""
        cap, probes = self._settings.max_per_dataset, HostQueue[Distribution](self._settings.web.per_host)
        imports = HostQueue[tuple[Distribution, Record]](1)
        for one, is_within_cap in zip(distributions, within_cap(distributions, cap), strict=True):
            terms = self._terms(one.declaration)
            if terms.local and self._settings.reads_folders and not terms.skip:
                yield one, await self._from_folder(one.declaration, terms, *terms.local)
            elif is_within_cap:
                probes.put(host_of(one.declaration.url), one)
            else:
                message = f"Its dataset has more than {cap} distributions. Pass --max-per-dataset 0 to check them all."
                yield (
                    one,
                    self._failed(unprobed(one.declaration), RequestFailedError("not-checked", message)),
                )

        async with aclosing(in_turns(probes, self._settings.concurrency, self._probe)) as probed:
            async for host, one, result in probed:
                if pauses_host(result.observation):
                    # A host that only redirects, as doi.org does, has not asked for a pause.
                    busy = host_of(result.observation.final_url or one.declaration.url)
                    if refusal := self._patience.pause(probes, busy, result.observation):
                        for other in probes.drop(busy):
                            yield other, self._failed(unprobed(other.declaration), refusal)
                    elif self._patience.asks_again(probes, busy, one, result.observation):
                        continue
                record = _with(unprobed(one.declaration), result.report())
                if self._settings.deep and result.observation.syntax and not result.observation.shallow_only:
                    # Only the importer compares a file with its declared checksum.
                    if not (result.parsed and result.parsed.conclusive) or one.declaration.checksum:
                        imports.put(host, (one, record))
                        continue
                    # The shallow parse read all that there was to read.
                    outcome = outcome_of(one.declaration, result.parsed, record.fingerprint)
                    record = _imported(record, outcome, result.parsed)
                yield one, record

        async with aclosing(in_turns(imports, self._settings.limits.imports, self._import)) as imported:
            async for _, (one, _), record in imported:
                yield one, record

    async def file(self, path: Path, media_type: str | None) -> Checked:
        declared = declared_file(path, media_type)
        found = await judge_file(self._sampler, self._settings.limits, declared, path, self.importing)
        require_known_format(found, path)
        return Distribution(declared), _of_file(declared, found.probed, found.outcome)

    async def _probe(self, one: Distribution) -> ProbeResult:
        return await probe(self._sampler, one.requested, one.login)

    async def _import(self, probed: tuple[Distribution, Record]) -> Record:
        one, record = probed
        assert record.last_ok
        job = Import(self._sampler, self._settings.limits, one.requested, record.last_ok.syntax or "")
        self.importing[one.declaration.url] = job.progress
        outcome = await job.download(one.login)
        del self.importing[one.declaration.url]
        if job.failure and (job.failure.dropped or job.failure.outcome == "rate-limited"):
            return self._failed(record, job.failure)
        return _imported(record, outcome, job.parsed)

    async def _from_folder(self, declared: Declaration, terms: Terms, folder: Path, name: str) -> Record:
        """The file that is about to be uploaded to this URL, in place of what is there now."""
        path = file_in(folder, name)
        if path is None:
            message = f"The policy reads this URL from {folder}, and there is no file {name} in it."
            return self._failed(unprobed(declared), RequestFailedError("not-found", message))
        found = await judge_file(self._sampler, self._settings.limits, declared, path, self.importing)
        return _of_file(declared, found.probed.under(terms), found.outcome)

    def _terms(self, declared: Declaration) -> Terms:
        return self._sampler.web.policy.current().terms(declared.url)

    def _failed(self, record: Record, failure: RequestFailedError) -> Record:
        return _with(record, ProbeResult.failed(failure).under(self._terms(record.declaration)).report())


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


def _of_file(declared: Declaration, probed: ProbeResult, outcome: ImportOutcome | None) -> Record:
    record = _with(unprobed(declared), probed.report())
    return _imported(record, outcome, probed.parsed) if outcome else record


def _with(record: Record, report: ProbeReport) -> Record:
    return after_probe(record, datetime.now(UTC), report, grace_s=0)


def _imported(record: Record, outcome: ImportOutcome, parsed: Parsed | None) -> Record:
    if outcome.fingerprint and record.last_ok:
        # The download is the later sight of the file, and an export made on demand differs each time.
        record = replace(record, last_ok=replace(record.last_ok, fingerprint=outcome.fingerprint))
    return after_import(record, datetime.now(UTC), own_report(outcome, parsed, "check"))
