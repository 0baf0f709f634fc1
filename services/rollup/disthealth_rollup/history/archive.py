"""The format of exports and backups: a header, a line for each message, a footer. See docs/log-format.md.

Each line's check covers the line before it, so an edit shows at the line where it was made.
"""

import glob
import gzip
import os
import re
import sys
import zlib
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO, Literal, cast

import msgspec
from msgspec import Raw, Struct

from disthealth.documents import Time
from disthealth.errors import ArchiveError, DisthealthError
from disthealth_core.bus.log import Entry, leaf_of, moment, nanoseconds
from disthealth_core.checkpoints import Signer, Tree
from disthealth_core.messages.events import DECODING_ERRORS, LOG_FORMAT, NewerFormatError, encode
from disthealth_core.messages.queries import SignedCheckpoint
from disthealth_core.records.signing import signed
from disthealth_rollup.history.log import Extent, Line, Log, Other, Stream

# A message is at most 1 MiB, and base64 adds a third.
_LINE_BYTES = 12 * 2**20
_CHECK = re.compile(rb',\s*"check":\s*"([0-9a-f]{16})"\}\s*\Z')
_LINES_PER_BATCH = 2000
_ABSENT = Raw(b"")


class _Version(Struct):
    archive: Literal["disthealth-log", "disthealth-backup"]
    logformat: int


class _Header(_Version, omit_defaults=True):
    extent: Extent
    # How many lines of a backup come before the log.
    others: int = 0


class _Message(Struct, rename="camel", omit_defaults=True, gc=False):
    stream: Stream | Literal["other", "end"]
    name: str = ""
    position: int = 0
    stored_at: Time | None = None
    subject: str = ""
    message: Raw = _ABSENT
    # In place of `message`, for one that is not a line of JSON.
    base64: bytes | None = None
    checkpoint: SignedCheckpoint | None = None

    def entry(self) -> Entry:
        assert self.stored_at
        payload = bytes(self.message) if self.base64 is None else self.base64
        return Entry(self.position, nanoseconds(self.stored_at), self.subject, payload)


_MESSAGE, _ANY_JSON = msgspec.json.Decoder(_Message), msgspec.json.Decoder(Raw)


Seal = SignedCheckpoint | Signer | None


async def write(
    log: Log,
    output: IO[bytes],
    advance: Callable[[int], None],
    seal: Seal = None,
    others: Sequence[Other] | None = None,
) -> None:
    """`seal` is the log's checkpoint, or who signs one. With `others` it is a backup."""
    chain, tree = _Chain(), Tree()
    header = _Header(
        "disthealth-log" if others is None else "disthealth-backup", LOG_FORMAT, log.extent, len(others or ())
    )
    output.write(chain.sealed(header))
    output.writelines(chain.sealed(_message("other", entry, name)) for name, entry in others or ())
    async for lines in log.lines():
        output.write(b"".join(chain.sealed(_message(*line)) for line in lines))
        for stream, entry in lines if isinstance(seal, Signer) else ():
            if stream == "events":
                tree.add(leaf_of(entry))
        advance(len(lines))
    output.write(chain.sealed(_Message("end", checkpoint=signed(seal, tree) if isinstance(seal, Signer) else seal)))


@contextmanager
def saving(path: Path, *, is_secret: bool = False) -> Iterator[IO[bytes]]:
    """A file that is written whole or not at all: one that fails halfway must not take the place of yesterday's."""
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise DisthealthError(f"{path} is not a regular file. Name one to write.")
    # Under a name of its own, so that of two runs at once neither puts the other's half in place.
    target = path.resolve()
    part = target.with_name(f"{target.name}.{os.urandom(4).hex()}.part")
    try:
        remove_parts(target)
        part.touch(0o600 if is_secret else 0o666, exist_ok=False)
        with _open(part, "wb", path.suffix) as file:
            yield file
        _sync(part)
        part.replace(target)
        _sync(target.parent)
    except OSError as error:
        if error.strerror:
            raise DisthealthError(f"Cannot write {path}: {error.strerror}.") from error
        raise
    finally:
        with suppress(OSError):
            part.unlink()


def remove_parts(path: Path) -> None:
    """What runs that were killed left behind."""
    for part in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.part"):
        part.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Archive:
    """Raises ArchiveError, with the line, for what it cannot read. An edit goes to `on_edit`, which may raise."""

    def __init__(self, file: IO[bytes], name: str, on_edit: Callable[[ArchiveError], None] | None) -> None:
        self._file, self._name, self._on_edit = file, name, on_edit
        self._chain, self._number = _Chain(), 0
        line = self._next_line().removeprefix(b"\xef\xbb\xbf")
        try:
            if (logformat := msgspec.json.decode(line, type=_Version).logformat) > LOG_FORMAT:
                raise NewerFormatError(logformat)
            header = msgspec.json.decode(line, type=_Header)
        except DECODING_ERRORS:
            raise self._error("it does not start as an export of disthealth does. A gzipped one ends in .gz") from None
        self._verify(line)
        self.extent, self.is_backup = header.extent, header.archive == "disthealth-backup"
        self.others = [self._next_other() for _ in range(header.others)]
        # Known once the last line has been read.
        self.checkpoint: SignedCheckpoint | None = None

    async def events(self) -> AsyncIterator[list[Entry]]:
        async for lines in self.lines():
            yield [entry for stream, entry in lines if stream == "events"]

    async def lines(self) -> AsyncIterator[list[Line]]:
        batch: list[Line] = []
        last = {"events": 0, "changes": 0, "updates": 0}
        while (read := self._next_message()).stream != "end":
            if read.stream == "other" or read.stored_at is None or not read.subject:
                raise self._error("it is no message of the log")
            if read.position != last[read.stream] + 1:
                self._edited(f"it holds number {read.position} of the {read.stream}, after {last[read.stream]}")
            last[read.stream] = read.position
            batch.append((read.stream, read.entry()))
            if len(batch) == _LINES_PER_BATCH:
                yield batch
                batch = []
        if any(position != getattr(self.extent, stream) for stream, position in last.items()):
            self._edited("it ends before the positions that its first line promises")
        self.checkpoint = read.checkpoint
        if self._next_line():
            raise self._error("it goes on after its last line")
        yield batch

    def _next_other(self) -> Other:
        if (read := self._next_message()).stream != "other" or read.stored_at is None:
            raise self._error("it has fewer records than its first line promises")
        return Other(read.name, read.entry())

    def _next_message(self) -> _Message:
        line = self._next_line()
        try:
            message = _MESSAGE.decode(line)
        except DECODING_ERRORS as error:
            cause = f"it is not a line of an export ({error})" if line.endswith(b"\n") else "the archive is truncated"
            raise self._error(cause) from None
        self._verify(line)
        return message

    def _next_line(self) -> bytes:
        """Blank lines, which editors leave, are passed over."""
        while True:
            self._number += 1
            try:
                line = self._file.readline(_LINE_BYTES)
            except (EOFError, OSError, zlib.error) as error:
                raise self._error(f"the archive is truncated or damaged ({error})") from None
            if len(line) == _LINE_BYTES:
                raise self._error("it is longer than any line of an export")
            if not line.isspace():
                return line

    def _verify(self, line: bytes) -> None:
        if not self._chain.holds(line):
            self._edited("it was edited, or lines before it were removed or moved")

    def _edited(self, cause: str) -> None:
        if self._on_edit is None:
            raise self._error(cause)
        self._on_edit(self._error(cause))

    def _error(self, cause: str) -> ArchiveError:
        return ArchiveError(f"{self._name}, line {self._number}: {cause}.")


@contextmanager
def opened(path: Path, on_edit: Callable[[ArchiveError], None] | None = None) -> Iterator[Archive]:
    is_input = str(path) == "-"
    with nullcontext(sys.stdin.buffer) if is_input else _open(path, "rb", path.suffix) as file:
        yield Archive(file, "standard input" if is_input else str(path), on_edit)


def _open(path: Path, mode: Literal["rb", "wb"], suffix: str) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path, mode, compresslevel=4)) if suffix == ".gz" else path.open(mode)


class _Chain:
    def __init__(self) -> None:
        self._check = b""

    def sealed(self, value: Struct) -> bytes:
        body = encode(value)[:-1]
        self._check = self._next(body)
        return b'%b,"check":"%b"}\n' % (body, self._check)

    def holds(self, line: bytes) -> bool:
        found = _CHECK.search(line, max(len(line) - 64, 0))
        if found is None:
            return False
        expected, self._check = self._next(line[: found.start()]), found[1]
        return expected == found[1]

    def _next(self, body: bytes) -> bytes:
        return sha256(self._check + body).hexdigest()[:16].encode()


def _message(stream: Stream | Literal["other"], entry: Entry, name: str = "") -> _Message:
    line = _Message(stream, name, entry.position, moment(entry.stored_ns), entry.subject)
    if _is_a_line_of_json(entry.payload):
        line.message = Raw(entry.payload)
    else:
        line.base64 = entry.payload
    return line


def _is_a_line_of_json(payload: bytes) -> bool:
    try:
        _ANY_JSON.decode(payload)
        # Inside a line it stands deeper, so its nesting is tried with room to spare.
        _ANY_JSON.decode(b"[" * 50 + payload + b"]" * 50)
        return payload.startswith(b"{") and payload.endswith(b"}") and len(payload.decode().splitlines()) == 1
    except DECODING_ERRORS:
        return False
