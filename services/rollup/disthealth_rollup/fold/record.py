"""What is known of one distribution, and how the catalogues change that, which is the same in every format."""

from datetime import datetime
from functools import lru_cache
from sys import intern

from msgspec import Struct
from msgspec.structs import replace

from disthealth.documents import Column, Dataset, Kind, Notice, Verdict
from disthealth.rule import Reachability, Usability, ValidityVerdict, deciding_verdict, usability
from disthealth_core.messages.declarations import Declaration, merged
from disthealth_core.messages.events import ImportReport
from disthealth_core.messages.observations import Observation

# They decide the `kind` in stored changes, so this copy stays as it is when the library learns another syntax.
_RDF_TYPES = frozenset(
    {
        "application/ld+json",
        "application/n-quads",
        "application/n-triples",
        "application/rdf+xml",
        "application/trig",
        "text/n3",
        "text/turtle",
    }
)


class Contents(Struct, frozen=True, kw_only=True, gc=False, array_like=True):
    """The data that the last valid deep parse found."""

    digest: str
    columns: tuple[Column, ...]
    count: int | None
    first_seen: datetime
    # It took the place of other data. These tell how the two differ.
    is_update: bool = False
    previous_count: int | None = None
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class Record(Struct, frozen=True, kw_only=True, gc=False, array_like=True):
    id: str
    # One for each source that declares it.
    declarations: tuple[Declaration, ...]
    # The declaration changed since the last probe, or there was no probe yet.
    redeclared: bool = True

    # The latest probe that said something about the distribution.
    latest: Observation | None = None
    checked_at: datetime | None = None
    # The latest that succeeded. If that was a HEAD, it has the digest and evidence of the last read.
    last_ok: Observation | None = None
    reachable: bool = False
    failing_since: datetime | None = None
    failures: int = 0
    # How long after `failing_since` grace ends, with the time since then in which the monitor was not watching.
    grace_s: float = 0.0
    # The fold's total of such time at `failing_since`.
    unwatched_before_s: float = 0.0
    # And at the latest failure, up to which `grace_s` counts it.
    unwatched_counted_s: float = 0.0
    # A later probe that said nothing about it, such as a 429.
    deferred: Observation | None = None
    deferred_at: datetime | None = None

    # The first of such probes in a row, and the fold's total of unwatched time then.
    unobserved_since: datetime | None = None
    unobserved_before_s: float = 0.0

    # Newest first.
    verdicts: tuple[Verdict, ...] = ()
    imported_at: datetime | None = None
    # That import, if it gave no verdict.
    aborted: ImportReport | None = None
    deep_warnings: tuple[Notice, ...] = ()
    # The file may have changed since its deep verdict, which counts until it has been parsed again.
    retagged: bool = False
    # The last deep verdict since the file's start or size changed, whatever its fingerprint.
    verdict_on_bytes: Verdict | None = None
    # The fingerprint has changed while the start and the size did not.
    fingerprint_drifts: bool = False
    # The last read found another start under the same fingerprint.
    start_drifts: bool = False
    # An earlier version failed its deep parse, and this one has had none yet.
    awaits_deep: bool = False
    contents: Contents | None = None

    # The last usability published, and when its state or cause began.
    published: Usability | None = None
    since: datetime | None = None

    @property
    def declaration(self) -> Declaration:
        return merged(self.declarations)

    @property
    def fingerprint(self) -> str | None:
        return self.last_ok.fingerprint if self.last_ok else None

    @property
    def kind(self) -> Kind:
        declared = self.declarations[0].kind
        if self.last_ok is None or declared == "sparql":
            return declared
        return "rdf" if self.last_ok.syntax in _RDF_TYPES else "other"

    @property
    def verdict(self) -> ValidityVerdict | None:
        return deciding_verdict(self.fingerprint, self.verdicts)

    @property
    def is_export(self) -> bool:
        """It is made on request: the server gives no date or ETag that tells one version from the next."""
        seen = self.last_ok
        return seen is not None and seen.undated and (seen.etag is None or self.fingerprint_drifts)

    @property
    def is_excused(self) -> bool:
        newest = self.deferred or self.latest
        return newest is not None and newest.excused

    @property
    def usability(self) -> Usability | None:
        """None while it is not checked: no probe has said anything, we may not look, or its fault is excused."""
        if self.latest is None:
            return None
        found = usability(Reachability(reachable=self.reachable, fingerprint=self.fingerprint), self.verdicts)
        return None if found.state == "unusable" and self.is_excused else found


def after_registration(record: Record | None, distribution: str, declaration: Declaration) -> Record:
    if record is None:
        return Record(id=distribution, declarations=(declaration,))
    if declaration in record.declarations:
        return record
    others = (other for other in record.declarations if other.source != declaration.source)
    return _redeclared(record, tuple(sorted((declaration, *others), key=lambda one: one.source)))


def after_withdrawal(record: Record, source: str) -> Record | None:
    """None when that was its last source."""
    remaining = tuple(one for one in record.declarations if one.source != source)
    return _redeclared(record, remaining) if remaining else None


def compact(declaration: Declaration) -> Declaration:
    """An equal declaration that reuses what its neighbours repeat: a third less memory in a large replay."""
    media_type = declaration.media_type
    return replace(
        declaration,
        source=intern(declaration.source),
        media_type=media_type and intern(media_type),
        datasets=_first_seen(declaration.datasets),
    )


@lru_cache(maxsize=4096)
def _first_seen(datasets: tuple[Dataset, ...]) -> tuple[Dataset, ...]:
    return datasets


def _redeclared(record: Record, declarations: tuple[Declaration, ...]) -> Record:
    matters = _as_probed(merged(declarations)) != _as_probed(record.declaration)
    return replace(record, declarations=declarations, redeclared=record.redeclared or matters)


def _as_probed(declaration: Declaration) -> Declaration:
    texts = replace(declaration, datasets=(), warnings=(), title=None, other_titles=(), dataset_modified=None)
    return replace(texts, source="", iris=(), described_at=(), succeeds=None)
