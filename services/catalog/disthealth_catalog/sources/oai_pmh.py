"""DCAT records in the answers of OAI-PMH 2.0."""

from disthealth.documents import Notice
from disthealth_catalog.iris import parameters_of, with_parameters
from disthealth_catalog.sources import envelope
from disthealth_catalog.sources.kind import PageContent
from disthealth_catalog.statements import Statements
from disthealth_catalog.vocabulary import whole_number
from disthealth_core.content.findings import NotJudgedError

_OAI = "{http://www.openarchives.org/OAI/2.0/}"
_ADVICE = "Ask for verb=ListRecords, with the metadataPrefix under which the repository offers DCAT."
# The protocol forbids these beside a resumption token.
_SELECTION = dict.fromkeys(("metadataPrefix", "set", "from", "until"))
_SAME_TOKEN = Notice(code="partial-source", message="It repeats a resumption token, so its list may go on further.")


def recognises(content: PageContent) -> bool:
    return envelope.root_of(content) == "OAI-PMH"


def read(content: PageContent, statements: Statements) -> None:
    url, has_answer, with_rdf, without_rdf = content.page.base, False, 0, 0
    for element in envelope.elements(content, "OAI-PMH"):
        match element.tag.removeprefix(_OAI):
            case "error":
                code = element.get("code", "an error")
                advice = f" {_ADVICE}" if code in ("badVerb", "badArgument", "cannotDisseminateFormat") else ""
                words = envelope.words_of(element).rstrip(".")
                raise NotJudgedError(f"The OAI-PMH repository answers {code}{words and ': '}{words}.{advice}")
            case "record":
                header, metadata = element.find("{*}header"), element.find("{*}metadata")
                statements.add_record(element.findtext("{*}header/{*}identifier") or "")
                if metadata is not None and (header is None or header.get("status") != "deleted"):
                    has_rdf = envelope.read_record(metadata, content, statements)
                    with_rdf, without_rdf = with_rdf + has_rdf, without_rdf + (not has_rdf)
                element.clear()
            case "resumptionToken":
                statements.summary.total = whole_number(element.get("completeListSize"))
                if token := (element.text or "").strip():
                    if token == parameters_of(url).get("resumptiontoken"):
                        statements.summary.warnings += (_SAME_TOKEN,)
                    statements.summary.next_pages = [with_parameters(url, _SELECTION | {"resumptionToken": token})]
            case "ListRecords" | "GetRecord":
                has_answer = True
    if not has_answer or (without_rdf and not with_rdf and content.page.number == 1):
        raise NotJudgedError(f"This OAI-PMH answer holds no records in DCAT. {_ADVICE}")
    statements.summary.records_without_rdf = without_rdf
    statements.summary.total_is_estimate = True
    statements.summary.items_before = None if "resumptiontoken" in parameters_of(url) else 0
