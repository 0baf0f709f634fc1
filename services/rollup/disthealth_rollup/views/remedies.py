"""What a publisher can do about each problem, in the vocabulary that they used."""

from typing import NamedTuple

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.observations import Observation
from disthealth_core.messages.outcomes import meaning_of


class _Vocabulary(NamedTuple):
    media_type: str
    page: str
    compression: str


_VOCABULARIES = {
    "dcat": _Vocabulary("dcat:mediaType", "foaf:page", "dcat:compressFormat"),
    "schema": _Vocabulary("schema:encodingFormat", "schema:documentation", "a suffix such as +gzip"),
    "void": _Vocabulary("void:feature", "foaf:page", "a dcat:Distribution with dcat:compressFormat"),
}
_NO_URL = "Give the distribution a {url} with its full address, starting with https:// or http://."
# A person can mend these in an editor. Other formats are written by a program.
_TEXT_FORMATS = frozenset({*RDF_TYPES, formats.CSV, formats.TSV, formats.JSON, formats.JSON_LINES, formats.XML})
_CONTENTS = {
    **dict.fromkeys((*RDF_TYPES, formats.ANY_RDF), "triples"),
    **dict.fromkeys((formats.CSV, formats.TSV, formats.EXCEL, formats.WORKBOOK, formats.ODS, formats.PARQUET), "rows"),
    **dict.fromkeys((formats.GEOJSON, formats.GEOPACKAGE, formats.SHAPEFILE), "features"),
    **dict.fromkeys((formats.ZIP, formats.TAR), "files"),
}
_MAP_SERVICE = "Make {url} answer a GetCapabilities request as a {name}, or correct {media_type} if it is not one."
_EDITOR = "Put the address that takes queries in {url}. A query editor or other web page belongs in {page}."
_LANDING_PAGE = "Point {url} at the data itself. A landing page or login page belongs in {page}."


def remedy_for(problem: str | None, declaration: Declaration, seen: Observation | None) -> str | None:
    """`problem` is an outcome, a verdict's reason, or the code that says why it is not checked."""
    if problem is None or problem == "ok":
        return None
    media_type = (seen and seen.syntax) or declaration.declared_type or ""
    template = _template(problem, declaration, media_type, seen)
    is_text = media_type in _TEXT_FORMATS or formats.BASES.get(media_type) in _TEXT_FORMATS
    return template and template.format(
        url=declaration.via,
        name=formats.NAMES.get(media_type, "the format declared"),
        contents=_CONTENTS.get(media_type, "data"),
        mend="Mend the file at the place named" if is_text else "Export the file again and upload it whole",
        **_VOCABULARIES[declaration.via.partition(":")[0]]._asdict(),
    )


def _template(problem: str, declaration: Declaration, media_type: str, seen: Observation | None) -> str | None:
    if problem == "invalid-url" and any(warning.code == "no-url" for warning in declaration.warnings):
        return _NO_URL
    if media_type in formats.MAP_SERVICES and problem in ("parse-error", "empty", "content-type-mismatch"):
        return _MAP_SERVICE
    if problem == "content-type-mismatch" and declaration.kind == "sparql":
        return _EDITOR
    if problem == "content-type-mismatch" and seen and seen.served == formats.HTML:
        return _LANDING_PAGE
    return meaning_of(problem).remedy
