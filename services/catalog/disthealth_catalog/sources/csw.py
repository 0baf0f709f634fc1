"""DCAT records in the answers of an OGC Catalogue Service for the Web (CSW)."""

from hashlib import sha256

from disthealth_catalog.iris import parameters_of, with_parameters
from disthealth_catalog.sources import envelope
from disthealth_catalog.sources.kind import PageContent
from disthealth_catalog.statements import Statements
from disthealth_catalog.vocabulary import whole_number
from disthealth_core.content.findings import NotJudgedError

_ADVICE = "Ask for request=GetRecords, resultType=results and outputSchema=http://www.w3.org/ns/dcat%23."
_HOLDERS = ("SearchResults", "GetRecordByIdResponse")


def recognises(content: PageContent) -> bool:
    root = envelope.root_of(content)
    is_about_csw = root == "Capabilities" and b"/cat/csw" in content.start
    return is_about_csw or root in ("GetRecordsResponse", "GetRecordByIdResponse", "ExceptionReport")


def read(content: PageContent, statements: Statements) -> None:
    records = with_rdf = 0
    for element in envelope.elements(content, "CSW"):
        name = envelope.name_of(element)
        if name == "ExceptionReport":
            raise NotJudgedError(f"The service reports an error: {envelope.words_of(element) or 'it gives no text'}")
        if envelope.name_of(element.getparent()) in _HOLDERS:
            records += 1
            with_rdf += envelope.read_record(element, content, statements)
            # A record need not be a dataset, and need not have an identifier.
            statements.add_record(_digest(element))
            element.clear()
        elif name == "SearchResults":
            _note_paging(element, records, content.page.base, statements)
    if not with_rdf and content.page.number == 1:
        raise NotJudgedError(f"This CSW answer holds no records in DCAT. {_ADVICE}")
    statements.summary.records_without_rdf = records - with_rdf


def _note_paging(results: envelope.Element, records: int, url: str, statements: Statements) -> None:
    summary, start = statements.summary, whole_number(parameters_of(url).get("startposition")) or 1
    summary.total, summary.items_before = whole_number(results.get("numberOfRecordsMatched")), start - 1
    following = whole_number(results.get("nextRecord"))
    following = start + records if following is None else following
    # At the end, some servers give 0 and others the position after the last record.
    if records and following > start and (summary.total is None or following <= summary.total):
        summary.next_pages = [with_parameters(url, {"startPosition": following})]


def _digest(record: envelope.Element) -> str:
    parts = [(sorted(element.attrib.items()), element.text) for element in record.iter("{*}*")]
    return sha256(repr(parts).encode()).hexdigest()[:20]
