"""What a publisher can do about each problem, in the vocabulary that they used."""

from typing import NamedTuple

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.observations import BOT_WALL, NOT_READY, ROBOTS, Observation


class _Vocabulary(NamedTuple):
    media_type: str
    page: str
    compression: str


_VOCABULARIES = {
    "dcat": _Vocabulary("dcat:mediaType", "foaf:page", "dcat:compressFormat"),
    "schema": _Vocabulary("schema:encodingFormat", "schema:documentation", "a suffix such as +gzip"),
    "void": _Vocabulary("void:feature", "foaf:page", "a dcat:Distribution with dcat:compressFormat"),
}
_REMEDIES = {
    "network-error": "Check the host name in {url}, and that the server is up, answers in time, sends whole "
    "files and has a valid certificate.",
    "server-error": "The server fails on this request. Look in its log, or point {url} at a copy that works.",
    "not-found": "Point {url} at where the data is now, or remove the distribution.",
    "auth-required": "Open this URL to anonymous programs (check logins and bot filters), or move it from {url} "
    "to {page} if it is a page for requesting access. If it is closed on purpose, declare that in dct:accessRights.",
    "http-error": "Make the URL answer 200, directly or after redirects that end, or put the final address in {url}.",
    "sparql-failed": "Make the endpoint answer SELECT * {{ ?s ?p ?o }} LIMIT 1 with a SPARQL results document.",
    "invalid-url": "Write a full address in {url}, starting with https:// or http://.",
    "blocked": "Put a public address in {url}. To check a private network on purpose, pass --allow-private.",
    "parse-error": "{mend}, or correct {media_type} if it is not {name}. "
    "Test it before uploading with: disthealth check --file FILE",
    "empty": "Publish the file again with its {contents} in it, or remove the distribution. An export that failed "
    "often leaves an empty file.",
    BOT_WALL: "Exempt data downloads from the bot wall, or at least the User-Agent disthealth. Other programs "
    "that want this data meet the same wall.",
    ROBOTS: "To have it checked, allow it in the group for disthealth in the host's robots.txt.",
    NOT_READY: "If this lasts, make the export beforehand and point {url} at the finished file.",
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
_OTHER_FORMAT = (
    "Make the description and the server agree: correct {media_type} (declare compression with {compression}), "
    "or serve the declared format with its Content-Type."
)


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
    if problem != "content-type-mismatch":
        return _REMEDIES.get(problem)
    if declaration.kind == "sparql":
        return _EDITOR
    return _LANDING_PAGE if seen and seen.served == formats.HTML else _OTHER_FORMAT
