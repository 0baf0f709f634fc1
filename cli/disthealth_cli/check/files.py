"""Local files, for `check --file` and for a policy's `folder`. Each is read to its end."""

from pathlib import Path
from typing import NamedTuple

from disthealth.documents import ImportOutcome
from disthealth.errors import SourceError
from disthealth_core.content.findings import Parsed
from disthealth_core.content.rdf.reader import RDF
from disthealth_core.content.reader import name_of
from disthealth_core.content.registry import has_deep_parse, reader_for
from disthealth_core.formats import format_named, guessed_format
from disthealth_core.http.samples import Sampler
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.observations import Observation
from disthealth_importer.importing import Import, ImportProgress
from disthealth_importer.settings import ImportLimits
from disthealth_probe.probing import report_on


class JudgedFile(NamedTuple):
    report: ProbeReport
    parsed: Parsed | None = None
    # None for a format without a deep parse.
    outcome: ImportOutcome | None = None


def declared_file(path: Path, media_type: str | None) -> Declaration:
    """What `--media-type` declares. Without it, the Status shows what the file's extensions say."""
    named = format_named(media_type) if media_type else guessed_format(path.name)
    if named is None or (media_type and not (reader_for(named.media_type) or named.compression)):
        raise SourceError(f"There is no verdict for the format {media_type}. docs/formats.md lists those that get one.")
    return Declaration(
        source=str(path),
        url=path.absolute().as_uri(),
        kind="rdf" if named.media_type in RDF else "other",
        media_type=named.media_type,
        compressions=(named.compression,),
        # Only what the user named is held against the file as a declaration is.
        format=named.media_type if media_type else None,
    )


async def judge_file(
    sampler: Sampler, limits: ImportLimits, declared: Declaration, path: Path, importing: dict[str, ImportProgress]
) -> JudgedFile:
    expected = sampler.scope.expected_of_file(declared, path)
    if expected is None:
        return JudgedFile(report_on(Observation(outcome="ok")))
    job = Import(sampler, limits, declared, expected.media_type)
    importing[declared.url] = job.progress
    try:
        outcome = await job.read(path, expected)
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}.") from None
    finally:
        del importing[declared.url]
    parsed = job.parsed
    syntax = parsed.syntax if parsed else expected.media_type
    if parsed is None or (syntax and has_deep_parse(syntax)):
        return JudgedFile(report_on(Observation(outcome="ok", syntax=syntax)), parsed, outcome)
    seen = Observation(
        outcome="ok", syntax=syntax, shallow_only=True, fingerprint=outcome.fingerprint, warnings=parsed.warnings
    )
    return JudgedFile(report_on(seen, parsed), parsed)


def require_known_format(found: JudgedFile, path: Path) -> None:
    """Someone who asks about one file wants a verdict, or else to hear how to get one."""
    syntax, parsed = found.report.observation.syntax, found.parsed
    if syntax is None or (parsed and parsed.finding == "not-judged"):
        tried = f" It does not read as {name_of(syntax)}." if syntax else ""
        raise SourceError(
            f"Cannot tell the format of {path}, or it is not one that is judged.{tried} "
            "Name it with --media-type, such as text/csv or text/turtle."
        )
