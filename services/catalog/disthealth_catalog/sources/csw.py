"""DCAT records in the answers of an OGC Catalogue Service for the Web (CSW)."""

from hashlib import sha256
from xml.etree.ElementTree import Element

from disthealth_catalog.iris import parameters_of, with_parameters
from disthealth_catalog.pages import PageContent, PageSummary, QueryRefusedError
from disthealth_catalog.sources import envelope
from disthealth_catalog.statements import Statements
from disthealth_catalog.vocabulary import whole_number
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.xml_stream import local_name, root_of, tree_of

_ADVICE = "Ask for request=GetRecords, resultType=results and outputSchema=http://www.w3.org/ns/dcat%23."
_HOLDERS = ("SearchResults", "GetRecordByIdResponse")


class _Records:
    """A record's name depends on the output schema, so it is any element but these."""

    def __contains__(self, name: object) -> bool:
        return name not in ("GetRecordsResponse", *_HOLDERS)


def recognises(content: PageContent) -> bool:
    root = root_of(content.start)
    is_about_csw = root == "Capabilities" and b"/cat/csw" in content.start
    return is_about_csw or root in ("GetRecordsResponse", "GetRecordByIdResponse", "ExceptionReport")


def read(content: PageContent, statements: Statements) -> None:
    records, with_rdf, without_rdf, results = 0, 0, 0, None
    for path, element in envelope.parts(content, _Records(), "CSW"):
        if local_name(element.tag) == "ExceptionReport":
            raise QueryRefusedError(f"The service reports an error: {envelope.words_of(element) or 'it gives no text'}")
        if path and local_name(path[-1].tag) in _HOLDERS:
            records, results = records + 1, path[-1]
            # A record need not be a dataset, and need not have an identifier.
            if statements.add_record(_digest(element)):
                has_rdf = envelope.read_record(path, element, content, statements)
                with_rdf, without_rdf = with_rdf + has_rdf, without_rdf + (not has_rdf)
    if not with_rdf and content.page.number == 1:
        raise NotJudgedError(f"This CSW answer holds no records in DCAT. {_ADVICE}")
    statements.summary.records_without_rdf = without_rdf
    if results is None and (root := tree_of(content.start)) is not None:
        results = envelope.child(root, "SearchResults")
    if results is not None and local_name(results.tag) == "SearchResults":
        _note_paging(results, records, content.page.base, statements.summary)


def _note_paging(results: Element, records: int, url: str, summary: PageSummary) -> None:
    start = whole_number(parameters_of(url).get("startposition")) or 1
    summary.total, summary.items_before = whole_number(results.get("numberOfRecordsMatched")), start - 1
    following = whole_number(results.get("nextRecord"))
    following = start + records if following is None else following
    summary.csw_position = max(following, start + records) - 1 if records else 0
    # At the end, some servers give 0 and others the position after the last record.
    if following > start and (records if summary.total is None else following <= summary.total):
        summary.next_pages = [with_parameters(url, {"startPosition": following})]


def _digest(record: Element) -> str:
    parts = [(sorted(element.items()), element.text) for element in record.iter()]
    return sha256(repr(parts).encode()).hexdigest()[:20]
