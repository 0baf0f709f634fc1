"""The documents inside a file: what a compression holds, and the chosen members of a zip or tar."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from disthealth.documents import Compression
from disthealth_core import formats
from disthealth_core.content import tars, zips
from disthealth_core.content.chunks import Chunks, Watched, drain, peek
from disthealth_core.content.compression import decompressed
from disthealth_core.content.findings import InnerArchiveError, InvalidError, NeedsWholeFileError, NotJudgedError
from disthealth_core.content.signatures import START_BYTES, compression_of, unopened_packing
from disthealth_core.text import tidy

# Transport gzip around a tar.gz of gzipped members is four.
MAX_LAYERS = 4
_SIGNATURE_BYTES = 8


class Document(NamedTuple):
    # The member's name, inside an archive.
    name: str | None
    syntax: str
    chunks: Chunks


class MemberChoice:
    """Which members of an archive are read, and as what. This one takes those with an RDF extension."""

    def __init__(self) -> None:
        # The number of documents that came out.
        self.chosen = 0

    def syntax_of(self, name: str, start: bytes) -> str | None:
        return formats.format_of_file(name.replace("?", "_")).media_type

    def skip(self, name: str, chunks: Chunks) -> None:
        """Takes a member that was not chosen."""
        drain(chunks)

    def goes_on_after(self, error: Exception, name: str, start: bytes) -> bool:
        """Whether the other members are still read, after this error in unpacking a member that is packed itself."""
        return False

    def stays_closed(self, start: bytes, syntax: str) -> bool:
        """True for an archive that is itself the document, as the zip of an XLSX file is."""
        return False

    def finish(self) -> None:
        """Called at the end of the outermost archive."""
        if not self.chosen:
            raise NotJudgedError("No member of the archive has an RDF extension, such as .ttl, .nt or .rdf.")


class Unpacker:
    """`skipped` hears the size of what is unpacked and not read. With `spool`, a zip is copied aside first."""

    def __init__(
        self, skipped: Callable[[int], None], *, spool: bool = False, choice: MemberChoice | None = None
    ) -> None:
        self._skipped, self._spool, self._choice = skipped, spool, choice or MemberChoice()
        # The media type of the outermost archive, once one was met.
        self.archive: str | None = None
        self.compression: Compression | None = None

    def documents(self, chunks: Chunks, syntax: str, name: str | None = None, layers: int = 0) -> Iterator[Document]:
        """Read each document to its end before asking for the next."""
        start, chunks = peek(chunks, START_BYTES)
        if len(start) < _SIGNATURE_BYTES:
            # A cut here may have halved an archive's signature, so it is raised before any parser sees the bytes.
            chunks = iter(list(chunks))
        start = start[:START_BYTES]
        compression, unopened = compression_of(start), unopened_packing(start)
        is_tar = not compression and (tars.is_tar(start) or (syntax == formats.TAR and tars.is_empty_tar(start)))
        if not (compression or unopened or is_tar) or self._choice.stays_closed(start, syntax):
            self._choice.chosen += 1
            yield Document(name, syntax, chunks)
        elif unopened and not is_tar:
            raise NotJudgedError(f"It is packed with {unopened}, which is not opened.")
        elif layers == MAX_LAYERS:
            raise NotJudgedError(f"It is packed in more than {MAX_LAYERS} layers.")
        elif compression and compression != "zip":
            self.compression = compression
            yield from self.documents(decompressed(chunks, compression), syntax, name, layers + 1)
        else:
            self.archive = self.archive or (formats.TAR if is_tar else formats.ZIP)
            members = tars.members if is_tar else zips.spooled_members if self._spool else zips.streamed_members
            if start.startswith(zips.END_RECORD):
                drain(chunks)
            else:
                with closing(members(chunks)) as opened:
                    yield from self._chosen(opened, f"{name}/" if name else "", layers + 1)
            if name is None:
                self._choice.finish()

    def _chosen(self, members: Iterator[tuple[str, Chunks]], folder: str, layers: int) -> Iterator[Document]:
        for own_name, contents in members:
            name, (start, chunks) = _shortened(folder + own_name), peek(contents, START_BYTES)
            start, member = start[:START_BYTES], Watched(chunks)
            is_clutter = own_name.endswith("/") or "__MACOSX/" in own_name or name.rpartition("/")[2].startswith("._")
            syntax = None if is_clutter else self._choice.syntax_of(name, start)
            if syntax and (compression_of(start) or unopened_packing(start) or tars.is_tar(start)):
                yield from self._inner(member, start, syntax, name, layers)
            elif syntax:
                yield from self.documents(member, syntax, name, layers)
            elif not is_clutter:
                self._choice.skip(name, self._metered(member))
            drain(self._metered(member))

    def _inner(self, member: Watched, start: bytes, syntax: str, name: str, layers: int) -> Iterator[Document]:
        """The documents of a member that is packed itself, whose damage is not that of the archive around it."""
        is_broken = False

        def require_harmless(error: Exception) -> None:
            # One of our limits raises again here.
            self._skipped(0)
            is_inner = error is not member.ending and not isinstance(error, NeedsWholeFileError)
            if not (is_inner and self._choice.goes_on_after(error, name, start)):
                raise error

        def contained(chunks: Chunks) -> Chunks:
            nonlocal is_broken
            try:
                yield from chunks
            except InnerArchiveError:
                raise
            except (InvalidError, NotJudgedError) as error:
                require_harmless(error)
                is_broken = True
                raise InnerArchiveError(str(error)) from None

        try:
            for document in self.documents(member, syntax, name, layers):
                yield document._replace(chunks=contained(document.chunks))
                if is_broken:
                    return
        except (InvalidError, NotJudgedError) as error:
            require_harmless(error)

    def _metered(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self._skipped(len(chunk))
            yield chunk


def _shortened(name: str) -> str:
    """Its end is kept, since the extension says how to read it."""
    return tidy(name if len(name) <= 200 else f"…{name[-199:]}")
