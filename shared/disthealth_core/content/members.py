"""Which members of an archive are read: those of the declared format, or, when none is declared, those with tables."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.archives import MemberChoice
from disthealth_core.content.chunks import Chunks, drain
from disthealth_core.content.digests import DataDigest, Hash, hashed
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.reader import name_of
from disthealth_core.content.registry import TAR, ZIP, reader_for, suggested_by
from disthealth_core.content.signatures import compression_of, unopened_packing
from disthealth_core.content.zips import DOCUMENT_PROPERTIES

# Extensions that many formats share, so that the member's bytes must tell.
_VAGUE = (None, formats.TEXT, formats.XML, formats.JSON)
_NOTES = re.compile(
    r"(?i)(?:[^/]*/)*[^/]*?(?:read.?me|licen[cs]e|lisez|leesmij|copying|changelog|wfsrequest)[^/.]*(?:[.\d]*\.(?:txt|md))?"
).fullmatch
_METADATA = re.compile(
    r"(?i)(?:[^/]*/)*(?:(?:meta|metadata|manifest|datapackage)\.(?:xml|json|txt)|[^/]*\.(?:shp\.xml|qmd))"
).fullmatch
# These belong to a shapefile's data, and are none by themselves.
_SIDECARS = (".shx", ".prj", ".cpg", ".cst", ".sbn", ".sbx", ".qix", ".qpj", ".qml", ".sld", ".lyr")
# One of these makes a zip an Office, OpenDocument or EPUB file, whose parts are no datasets.
_DOCUMENT_MARKS = ("mimetype", "[Content_Types].xml")
# The files without which a feed is no timetable (the GTFS Schedule Reference, "Dataset Files"). One of each will do.
_GTFS_FILES = (
    ("agency.txt",),
    ("stops.txt", "locations.geojson"),
    ("routes.txt",),
    ("trips.txt",),
    ("stop_times.txt",),
    ("calendar.txt", "calendar_dates.txt"),
)
_PACKAGES = (formats.WORKBOOK, formats.ODS)
_ANY_ZIP = formats.Format(None, "zip")
_NAMES_SHOWN = 3


class FormatChoice(MemberChoice):
    """The members that are not read go into `digest`, unless they only describe the data."""

    def __init__(self, wanted: str, digest: DataDigest | None) -> None:
        super().__init__()
        reader = reader_for(wanted)
        # Nothing says what the members should be.
        self.takes_anything = reader in (None, ZIP, TAR)
        self._wanted, self._digest = formats.KML if wanted == formats.KMZ else wanted, digest
        self._accepted = {self._wanted, *(reader.also if reader else ())}
        self._companions = reader.companions if reader else ()
        self._missing = set(self._companions)
        self._companions_seen = 0
        self._first_names: list[str] = []
        self._may_hide_it = False
        # Of an archive that may hold anything: a member has bytes, and one that may be data was not read.
        self.has_bytes = self.has_unread_data = self.is_document = False
        # The first archive inside the archive that is damaged, and how.
        self.damage: str | None = None
        # What describes the data, for an archive that holds nothing else.
        self.notes_digest = DataDigest()
        self._gtfs_files: defaultdict[str, int] = defaultdict(int)
        self.is_feed_at_top = False

    @property
    def missing_companions(self) -> list[str]:
        return sorted(self._missing)

    @property
    def missing_gtfs_files(self) -> list[str]:
        required = _GTFS_FILES if self._wanted == formats.GTFS else ()
        return [" or ".join(names) for names in required if not any(self._gtfs_files[name] > 0 for name in names)]

    def note_no_data(self, name: str) -> None:
        if self._wanted == formats.GTFS:
            self._gtfs_files[_base_name(name)] -= 1

    def syntax_of(self, name: str, start: bytes) -> str | None:
        self._first_names = [*self._first_names, name][: _NAMES_SHOWN + 1]
        named, extension = formats.guessed_format(name.replace("?", "_")), PurePosixPath(name).suffix.lower()
        inner_archive = formats.TAR if named.media_type == formats.TAR else formats.ZIP if named == _ANY_ZIP else None
        if self.takes_anything:
            self.has_bytes |= bool(start) and not inner_archive
            self.is_document |= name in _DOCUMENT_MARKS
            return inner_archive or self._by_name(name, named, extension)
        if extension in self._companions:
            self._missing.discard(extension)
            self._companions_seen += 1
            return self._wanted
        if named.media_type == self._wanted or (named.media_type in self._accepted and named.media_type not in _VAGUE):
            return named.media_type
        if inner_archive:
            # Its members are chosen in the same way.
            return inner_archive
        if named.media_type in _VAGUE and not _NOTES(name):
            if (found := self._by_bytes(start)) is not None:
                return found
            self._may_hide_it = True
        self._may_hide_it |= unopened_packing(start) is not None
        return None

    def skip(self, name: str, chunks: Chunks) -> None:
        is_note, digest = _describes_data(name), Hash()
        chunks = chunks if self._digest is None else hashed(chunks, digest)
        has_bytes = any(chunks)
        drain(chunks)
        self.has_unread_data |= has_bytes and not is_note and not name.lower().endswith(_SIDECARS)
        if self._digest is not None and has_bytes:
            (self.notes_digest if is_note else self._digest).add(name, digest.digest())

    def goes_on_after(self, error: Exception, name: str, start: bytes) -> bool:
        if not self.takes_anything and (compression_of(start) != "zip" or isinstance(error, NotJudgedError)):
            return False
        if isinstance(error, InvalidError):
            self.damage = self.damage or f"In {name}: {str(error)[0].upper()}{str(error)[1:]}"
        self.has_unread_data = True
        return True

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
        if self.chosen > self._companions_seen or self.takes_anything or self.damage or not self._first_names:
            return
        if self._wanted in RDF_TYPES or self._wanted == formats.ANY_RDF:
            super().finish()
        names = ", ".join(self._first_names[:_NAMES_SHOWN]) + ", …" * (len(self._first_names) > _NAMES_SHOWN)
        if self._may_hide_it:
            raise NotJudgedError(f"No member of the archive was recognised as {name_of(self._wanted)}: {names}.")
        raise InvalidError(f"no member of the archive is in the format {name_of(self._wanted)}. It holds {names}")

    def _by_name(self, name: str, named: formats.Format, extension: str) -> str | None:
        """Checksums vouch for the rest, and opening ten thousand photographs would tell little more."""
        if _describes_data(name):
            return None
        if self._wanted == formats.GTFS:
            self._gtfs_files[_base_name(name)] += 1
            self.is_feed_at_top |= name.lower() == "stop_times.txt"
            if extension == ".txt":
                return formats.CSV
        if extension == ".dbf":
            return formats.SHAPEFILE
        if named.compression == "zip" or named.media_type == formats.KMZ:
            return formats.ZIP
        reader = reader_for(named.media_type)
        return named.media_type if reader and (reader.has_columns or not reader.signature) else None

    def _by_bytes(self, start: bytes) -> str | None:
        # Beside RDF there is often a description or a context in another syntax, which is no part of the dump.
        candidates = [self._wanted] if self._wanted in RDF_TYPES else [self._wanted, *sorted(self._accepted)]
        return next((one for one in candidates if (reader := reader_for(one)) and reader.recognises(start)), None)


def _describes_data(name: str) -> bool:
    return bool(_NOTES(name) or _METADATA(name) or DOCUMENT_PROPERTIES.fullmatch(name))


def _base_name(name: str) -> str:
    return name.rpartition("/")[2].lower()
