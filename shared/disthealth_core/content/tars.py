"""Tar archives, read as they flow by."""

import tarfile
from typing import IO, Self, cast

from disthealth_core.content.chunks import Chunks, Members, Window, chunks_of, drain
from disthealth_core.content.findings import InvalidError

_BLOCK = tarfile.BLOCKSIZE


def is_tar(start: bytes) -> bool:
    """The oldest tar files have no signature, but every header has a checksum."""
    if b"\0" not in start[:_BLOCK]:
        return False
    try:
        tarfile.TarInfo.frombuf(start[:_BLOCK], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


def is_empty_tar(start: bytes) -> bool:
    return len(start) >= 2 * _BLOCK and not start.strip(b"\0")


def check_end(end: bytes) -> None:
    if not end.endswith(bytes(_BLOCK)):
        raise _damaged("it ends too early")


def members(chunks: Chunks) -> Members:
    def contents(file: IO[bytes]) -> Chunks:
        try:
            yield from chunks_of(file)
        except tarfile.TarError as error:
            raise _damaged("it ends too early") from error

    try:
        with tarfile.open(fileobj=cast(IO[bytes], Window(chunks)), mode="r|", tarinfo=_Header) as archive:
            while member := archive.next():
                # The archive would keep every header, and may have millions.
                archive.members.clear()  # type: ignore[attr-defined]
                if member.isfile() and (file := archive.extractfile(member)):
                    yield member.name, contents(file)
    except tarfile.TarError as error:
        raise _damaged(str(error)) from error
    # The checksum of a compression around it comes after the padding.
    drain(chunks)


class _Header(tarfile.TarInfo):
    """tarfile takes a header that is cut or damaged for the end of the archive, and says nothing."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise _damaged("a header is broken or missing") from error


def _damaged(how: str) -> InvalidError:
    return InvalidError(f"the tar archive is damaged ({how})")
