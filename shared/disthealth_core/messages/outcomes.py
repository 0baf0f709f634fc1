"""What each outcome and warning means. The terminal, the page, mail and the reference all take their words from here.

A remedy may name a property of the publisher's own vocabulary: `{url}`, `{media_type}`, `{page}` or `{compression}`.
"""

from typing import Literal, NamedTuple

# An error makes a distribution unusable. A warning leaves it as it is, and is the publisher's to mend. What is
# `blameless` is our own limit or a door that is closed to us, and never fails anybody's check.
Class = Literal["error", "warning", "blameless"]


class Meaning(NamedTuple):
    kind: Class
    title: str
    cause: str
    remedy: str | None = None


def _error(title: str, cause: str, remedy: str) -> Meaning:
    return Meaning("error", title, cause, remedy)


def _warning(title: str, cause: str, remedy: str | None = None) -> Meaning:
    return Meaning("warning", title, cause, remedy)


def _blameless(title: str, cause: str, remedy: str | None = None) -> Meaning:
    return Meaning("blameless", title, cause, remedy)


# While a distribution has this warning, nothing may call it mended.
AWAITING_PARSE = "awaiting-parse"

MEANINGS: dict[str, Meaning] = {
    "network-error": _error(
        "No answer",
        "The name does not resolve, the connection or TLS fails, no answer comes in time, or the body breaks off.",
        "Check the host name in {url}, and that the server is up, answers in time, sends whole files and has a valid "
        "certificate.",
    ),
    "server-error": _error(
        "Server error",
        "Status 5xx.",
        "The server fails on this request. Look in its log, or point {url} at a copy that works.",
    ),
    "not-found": _error(
        "Dead link", "Status 404 or 410.", "Point {url} at where the data is now, or remove the distribution."
    ),
    "auth-required": _error(
        "Needs a login",
        "Status 401 or 403.",
        "Open this URL to anonymous programs (check logins and bot filters), or move it from {url} to {page} if it is "
        "a page for requesting access. If it is closed on purpose, declare that in dct:accessRights.",
    ),
    "http-error": _error(
        "Unexpected answer",
        "Any other status, a redirect loop, or a redirect to nowhere.",
        "Make the URL answer 200, directly or after redirects that end, or put the final address in {url}.",
    ),
    "sparql-failed": _error(
        "No query results",
        "The answer has a results type and holds no results.",
        "Make the endpoint answer SELECT * {{ ?s ?p ?o }} LIMIT 1 with a SPARQL results document.",
    ),
    "content-type-mismatch": _error(
        "Not the declared format",
        "The server sends another format or compression than declared, most often a web page.",
        "Make the description and the server agree: correct {media_type} (declare compression with {compression}), "
        "or serve the declared format with its Content-Type.",
    ),
    "invalid-url": _error(
        "Not a URL",
        "No URL, a mistyped scheme, or a relative URL in a local file.",
        "Write a full address in {url}, starting with https:// or http://.",
    ),
    "blocked": _error(
        "Not a public address",
        "The host has a private or reserved address.",
        "Put a public address in {url}. To check a private network on purpose, pass --allow-private.",
    ),
    "parse-error": _error(
        "Does not parse",
        "The file is damaged, cut short, in another format, or an error document.",
        "{mend}, or correct {media_type} if it is not {name}. "
        "Test it before uploading with: disthealth check --file FILE",
    ),
    "empty": _error(
        "Holds no data",
        "It has no triples, rows, items or features.",
        "Publish the file or layer again with its {contents} in it, or remove the distribution. An export that failed "
        "often leaves an empty file.",
    ),
    # About the answer.
    "generic-type": _warning(
        "Wrong Content-Type",
        "The server names no type, a vague one such as text/plain, or another than the file has.",
        "Have it send the declared type as Content-Type.",
    ),
    "undeclared-compression": _warning(
        "Undeclared compression",
        "The bytes are compressed, and neither the description nor the server says so.",
        "Declare it with {compression}.",
    ),
    "landing-page": _warning(
        "Only a web page", "The only URL is an access URL, and it leads to a page.", "Add the file's own address."
    ),
    "partial-dump": _warning(
        "Incomplete dump", "The server says with X-SQL-State that it stopped early.", "Publish the dump as a file."
    ),
    "empty-file": _warning("Empty file", "A file in a format that is not judged has no bytes.", "Upload it again."),
    "slow-response": _warning(
        "Slow to start", "HEAD is answered, and the file does not start in time.", "Serve a prepared export."
    ),
    "sparql-get-only": _warning(
        "Queries by GET only", "The endpoint refuses POST.", "Allow it, since many clients use nothing else."
    ),
    "moved": _warning("Moved", "Permanent redirects lead to another host.", "Declare the new address."),
    "old-tls": _warning(
        "Old TLS", "The server offers only cipher suites that many programs refuse.", "Turn on TLS 1.3."
    ),
    # About the contents.
    "ragged-rows": _warning("Ragged rows", "Some rows have more or fewer cells than the header."),
    "json-lines": _warning("JSON Lines", "It is declared as JSON, and has one value a line."),
    "other-format": _warning("A related format", "It is a close relative of the declared format, as XLSX is of XLS."),
    "empty-member": _warning("Empty member", "One member of an archive is empty, and others have data."),
    "broken-member": _warning("Broken member", "A member of an archive does not read as its name suggests."),
    "missing-member": _warning("Missing member", "A zipped shapefile lacks its .shx or .dbf."),
    "nested-feed": _warning(
        "Feed in a folder", "A GTFS feed lies in a folder of its zip.", "Put the feed's files at the top of the zip."
    ),
    "appended-error": _warning(
        "Web page after the table", "A table ends in a web page.", "End the export after its last row."
    ),
    "partial-result": _warning(
        "Only a part", "The server stopped at its limit of records.", "Publish a file that holds them all."
    ),
    "wrong-checksum": _warning(
        "Wrong checksum", "The file has another checksum than the declared one.", "Update spdx:checksum."
    ),
    # About how the data changed.
    "not-compared": _blameless("Not compared", "`check --baseline` could not read the file to its end, or count it."),
    "columns-removed": _warning(
        "Columns removed",
        "The last update dropped or renamed a column.",
        "Put the columns back, or tell those who use the data.",
    ),
    "records-dropped": _warning(
        "Records dropped", "The last update lost more than half of the records.", "Check that the export ran whole."
    ),
    "overdue": _warning(
        "Overdue",
        "None of its dataset's files has changed for two of the declared periods and three days.",
        "Update the data, or correct its declared frequency.",
    ),
    # About the description.
    "no-url": _warning("No URL", "Its URL is empty, absent or under a misspelt key. It checks as invalid-url."),
    "bad-url": _warning("Broken URL", "Its URL holds a broken character. It checks as invalid-url."),
    "misspelt-key": _warning("Misspelt key", "It has a second URL under a key that is nearly right."),
    "unknown-format": _warning("Unknown format", "The declared format is not known.", "Declare a media type."),
    "several-formats": _warning(
        "Several formats", "One URL is declared with several formats.", "Give each a distribution of its own."
    ),
    "many-datasets": _blameless("Many datasets", "So many datasets share it that only some are listed."),
    # About a source as a whole.
    "nothing-to-check": _warning("Nothing to check", "The source has datasets, and none has a distribution."),
    "linked-datasets": _warning("Linked datasets", "The source names datasets that were not fetched."),
    "linked-catalogues": _warning("Linked catalogues", "The source names other catalogues that were not read."),
    "linked-dataset-failed": _warning("Linked description failed", "A linked description could not be read."),
    "partial-source": _warning("Partial source", "The source gave fewer datasets or pages than it has."),
    "unread-records": _warning("Unread records", "Some OAI-PMH or CSW records held no DCAT."),
    "wrong-encoding": _warning("Wrong encoding", "Some bytes of a web page did not fit its encoding."),
    # Why there is no verdict.
    "bot-wall": _blameless(
        "Behind a bot wall",
        "A firewall refused the request, or answered with a challenge for browsers.",
        "Exempt data downloads from the bot wall, or at least the User-Agent disthealth. Other programs that want "
        "this data meet the same wall.",
    ),
    "not-ready": _blameless(
        "Not ready yet",
        "The server is still making the file.",
        "If this lasts, make the export beforehand and point {url} at the finished file.",
    ),
    "robots": _blameless(
        "Closed by robots.txt",
        "The host's robots.txt closes it to disthealth by name. Only the monitor obeys that.",
        "To have it checked, allow it in the group for disthealth in the host's robots.txt.",
    ),
    "restricted": _blameless(
        "Restricted, as declared", "Status 401 or 403, where access is declared not to be public."
    ),
    "skipped": _blameless("Skipped by the policy", "A rule of the policy skips the URL."),
    "excused": _blameless("Fails, and is excused", "A rule of the policy excuses its fault."),
    "rate-limited": _blameless("Rate limited", "The host asked for a pause."),
    "url-too-long": _blameless("URL too long", "The URL has 8,192 characters or more."),
    "own-trouble": _blameless("Our own trouble", "The checking machine lacked descriptors, memory, ports or space."),
    "redacted": _blameless("Redacted", "The catalogue withholds its URL, as a data.json may."),
    "not-checked": _blameless("Not checked", "It could not be requested, as with an ftp URL. The message says why."),
    "not-judged": _blameless("Not judged", "The start of the file gave no verdict. The message says why."),
    "deep-aborted": _blameless("Deep parse aborted", "The deep parse met one of our limits, or a failed download."),
    AWAITING_PARSE: _blameless(
        "Repair not confirmed", "An earlier version failed the deep parse, and this one has had only a shallow look."
    ),
}
# Outside importers may report codes of their own.
_OTHER = _warning("Warning", "An outside importer reported it.")


def meaning_of(code: str) -> Meaning:
    return MEANINGS.get(code, _OTHER)


def counts_against(code: str) -> bool:
    """What we could not or may not judge never fails a publisher's check."""
    return meaning_of(code).kind != "blameless"
