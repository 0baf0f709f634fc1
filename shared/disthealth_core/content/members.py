"""Which members of an archive are read: those of the declared format, or, when none is declared, the text files."""

import re
from pathlib import PurePosixPath

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.archives import MemberChoice
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.reader import name_of
from disthealth_core.content.registry import TAR, ZIP, reader_for, suggested_by
from disthealth_core.content.signatures import compression_of, unopened_packing

# Extensions that many formats share, so that the member's bytes must tell.
_VAGUE = (None, formats.TEXT, formats.XML, formats.JSON)
_PAPERWORK = re.compile(r"(?i)read.?me|licen[cs]e|lisez|leesmij|copying|changelog")
_PACKAGES = (formats.WORKBOOK, formats.ODS)
_NAMES_SHOWN = 3


class FormatChoice(MemberChoice):
    def __init__(self, wanted: str) -> None:
        super().__init__()
        reader = reader_for(wanted)
        # Nothing says what the members should be.
        self.takes_anything = reader in (None, ZIP, TAR)
        self._wanted = formats.KML if wanted == formats.KMZ else wanted
        self._accepted = {self._wanted, *(reader.also if reader else ())}
        self._companions = reader.companions if reader else ()
        self._missing = set(self._companions)
        self._companions_seen = 0
        self._first_names: list[str] = []
        self._may_hide_it = False
        # Of an archive that may hold anything.
        self.has_bytes = self.has_unread_bytes = False

    @property
    def missing_companions(self) -> list[str]:
        return sorted(self._missing)

    def syntax_of(self, name: str, start: bytes) -> str | None:
        self.has_bytes |= bool(start)
        self._first_names = [*self._first_names, name][: _NAMES_SHOWN + 1]
        named = formats.guessed_format(name.replace("?", "_"))
        if self.takes_anything:
            # Checksums vouch for the rest, and opening ten thousand photographs would tell little more.
            reader = reader_for(named.media_type)
            is_text = reader and not reader.signature and named.media_type != formats.KMZ
            if is_text and named.compression != "zip":
                return named.media_type
            self.has_unread_bytes |= bool(start)
            return None
        if (extension := PurePosixPath(name).suffix.lower()) in self._companions:
            self._missing.discard(extension)
            self._companions_seen += 1
            return self._wanted
        if named.media_type == self._wanted or (named.media_type in self._accepted and named.media_type not in _VAGUE):
            return named.media_type
        if named == formats.Format(None, "zip") or named.media_type == formats.TAR:
            # An archive within the archive: its members are chosen in the same way.
            return formats.TAR if named.media_type else formats.ZIP
        if named.media_type in _VAGUE and not _PAPERWORK.search(PurePosixPath(name).name):
            if (found := self._by_bytes(start)) is not None:
                return found
            self._may_hide_it = True
        self._may_hide_it |= unopened_packing(start) is not None
        return None

    def stays_closed(self, start: bytes, syntax: str) -> bool:
        reader = reader_for(syntax)
        if reader in (ZIP, TAR):
            return False
        if reader is None and unopened_packing(start):
            return True
        fitting = filter(None, map(reader_for, (syntax, *(reader.also if reader else ()))))
        if any(one.signature and one.signature(start) for one in fitting):
            return True
        return compression_of(start) == "zip" and suggested_by(start) in _PACKAGES

    def finish(self) -> None:
        if self.chosen > self._companions_seen or self.takes_anything or not self._first_names:
            return
        if self._wanted in RDF_TYPES or self._wanted == formats.ANY_RDF:
            super().finish()
        names = ", ".join(self._first_names[:_NAMES_SHOWN]) + ", …" * (len(self._first_names) > _NAMES_SHOWN)
        if self._may_hide_it:
            raise NotJudgedError(f"No member of the archive was recognised as {name_of(self._wanted)}: {names}.")
        raise InvalidError(f"no member of the archive is in the format {name_of(self._wanted)}. It holds {names}")

    def _by_bytes(self, start: bytes) -> str | None:
        # Beside RDF there is often a description or a context in another syntax, which is no part of the dump.
        candidates = [self._wanted] if self._wanted in RDF_TYPES else [self._wanted, *sorted(self._accepted)]
        return next((one for one in candidates if (reader := reader_for(one)) and reader.recognises(start)), None)
