"""A ledger on local disk, so that a restart need not reread the log.

It is a cache: one that is missing, damaged or from another release is ignored.
"""

import logging
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from disthealth.documents import Change, Label
from disthealth.rule import Usability
from disthealth_core.bus.log import Mark
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.fold.record import Record

# Raise the number when a record keeps its fields and changes their meaning.
_SIGNATURE = f"disthealth snapshot 1 {' '.join(Record.__struct_fields__)}\n".encode()
_RECORDS_PER_FRAME = 500

log = logging.getLogger("disthealth.snapshots")


class _Head(Struct, frozen=True):
    mark: Mark
    sequence: int
    last_change: Change | None
    trend: dict[int, dict[Label, int]]
    records: int


class Snapshot:
    """The ledger as it is now. Records are frozen, so another thread can write this while the fold goes on."""

    def __init__(self, ledger: Ledger, mark: Mark) -> None:
        self._records = list(ledger.records.values())
        trend = {hour: dict(counts) for hour, counts in ledger.trend.items()}
        self._head = _Head(mark, ledger.sequence, ledger.last_change, trend, len(self._records))

    def save(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # What a killed writer left. A replica that is still writing one merely skips this snapshot.
            for leftover in path.parent.glob(f"{path.name}.*.part"):
                leftover.unlink(missing_ok=True)
            descriptor, part = mkstemp(".part", f"{path.name}.", path.parent)
            try:
                with open(descriptor, "wb") as file:
                    self._write(file)
                os.replace(part, path)
            finally:
                Path(part).unlink(missing_ok=True)
        except OSError as error:
            log.warning("Cannot write %s (%s). The next start will read more of the log.", path, error.strerror)

    def _write(self, file: BinaryIO) -> None:
        file.write(_SIGNATURE)
        starts = range(0, len(self._records), _RECORDS_PER_FRAME)
        for value in (self._head, *(self._records[start : start + _RECORDS_PER_FRAME] for start in starts)):
            frame = msgspec.msgpack.encode(value)
            file.write(len(frame).to_bytes(4) + zlib.crc32(frame).to_bytes(4) + frame)


def load(path: Path) -> tuple[Ledger, Mark] | None:
    try:
        with path.open("rb") as file:
            return _read(_frames(file))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError) as error:
        log.warning("Ignoring %s (%s), and rebuilding it from the log.", path, error)
        return None


def _read(frames: Iterator[bytes]) -> tuple[Ledger, Mark]:
    head, ledger = msgspec.msgpack.decode(next(frames, b""), type=_Head), Ledger()
    ledger.position, ledger.sequence, ledger.last_change = head.mark.position, head.sequence, head.last_change
    ledger.trend = {hour: Counter(counts) for hour, counts in head.trend.items()}
    decode = msgspec.msgpack.Decoder(list[Record]).decode
    usabilities: dict[Usability | None, Usability | None] = {}
    for frame in frames:
        for record in decode(frame):
            ledger.records[record.id] = _compact(record, ledger, usabilities)
    if len(ledger.records) != head.records:
        raise ValueError("it is cut short")
    return ledger, head.mark


def _compact(record: Record, ledger: Ledger, usabilities: dict[Usability | None, Usability | None]) -> Record:
    """Decoding gives each value its own copy, where the fold had shared one."""
    seen, newest = record.last_ok, record.verdicts[0] if record.verdicts else None
    if seen and newest and newest.validated_fingerprint == seen.fingerprint:
        seen = replace(seen, fingerprint=newest.validated_fingerprint)
    judged_at = newest.judged_at if newest else None
    return replace(
        record,
        declarations=tuple(map(ledger.shared, record.declarations)),
        latest=seen if record.latest == seen else record.latest,
        last_ok=seen,
        checked_at=judged_at if record.checked_at == judged_at else record.checked_at,
        since=judged_at if record.since == judged_at else record.since,
        published=usabilities.setdefault(record.published, record.published),
    )


def _frames(file: BinaryIO) -> Iterator[bytes]:
    if file.read(len(_SIGNATURE)) != _SIGNATURE:
        raise ValueError("it is not this release's")
    size = os.fstat(file.fileno()).st_size
    while header := file.read(8):
        frame = file.read(min(int.from_bytes(header[:4]), size))
        if zlib.crc32(frame).to_bytes(4) != header[4:]:
            raise ValueError("it is damaged")
        yield frame
