"""What a publisher can do about each problem, in the vocabulary that they used."""

from typing import NamedTuple

from disthealth_core.formats import HTML
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.observations import Observation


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
    "to {page} if it is a page for requesting access.",
    "http-error": "Make the URL answer 200, directly or after redirects that end, or put the final address in {url}.",
    "sparql-failed": "Make the endpoint answer SELECT * {{ ?s ?p ?o }} LIMIT 1 with a SPARQL results document.",
    "invalid-url": "Write a full address in {url}, starting with https:// or http://.",
    "blocked": "Put a public address in {url}. To check a private network on purpose, pass --allow-private.",
    "parse-error": "Mend the file at the place named, or correct {media_type} if it is another format. "
    "Test it before uploading with: disthealth check --deep --file FILE",
    "empty": "Publish the file again with its data in it, or remove the distribution. An export that failed "
    "often leaves an empty file.",
}
_EDITOR = "Put the address that takes queries in {url}. A query editor or other web page belongs in {page}."
_LANDING_PAGE = "Point {url} at the data itself. A landing page or login page belongs in {page}."
_OTHER_FORMAT = (
    "Make the description and the server agree: correct {media_type} (declare compression with {compression}), "
    "or serve the declared format with its Content-Type."
)


def remedy_for(problem: str | None, declaration: Declaration, seen: Observation | None) -> str | None:
    if problem != "content-type-mismatch":
        template = _REMEDIES.get(problem or "")
    elif declaration.kind == "sparql":
        template = _EDITOR
    else:
        template = _LANDING_PAGE if seen and seen.served == HTML else _OTHER_FORMAT
    if template is None:
        return None
    return template.format(url=declaration.via, **_VOCABULARIES[declaration.via.partition(":")[0]]._asdict())
