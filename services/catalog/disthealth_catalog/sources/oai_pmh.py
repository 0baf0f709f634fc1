"""DCAT records in the answers of OAI-PMH 2.0."""

import re

from disthealth.documents import Notice
from disthealth_catalog.iris import parameters_of, with_parameters
from disthealth_catalog.pages import PageContent
from disthealth_catalog.sources import envelope
from disthealth_catalog.statements import Statements
from disthealth_catalog.vocabulary import whole_number
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.xml_stream import local_name, root_of

_ANSWER = re.compile(rb"<(?:[\w.-]+:)?(?:ListRecords|GetRecord)[\s/>]")
_ADVICE = "Ask for verb=ListRecords, with the metadataPrefix under which the repository offers DCAT."
# The protocol forbids these beside a resumption token.
_SELECTION = dict.fromkeys(("metadataPrefix", "set", "from", "until"))
_SAME_TOKEN = Notice(code="partial-source", message="It repeats a resumption token, so its list may go on further.")


def recognises(content: PageContent) -> bool:
    return root_of(content.start) == "OAI-PMH"


def read(content: PageContent, statements: Statements) -> None:
    url, with_rdf, without_rdf = content.page.base, 0, 0
    token_given = parameters_of(url).get("resumptiontoken")
    has_answer = _ANSWER.search(content.start) is not None
    for path, element in envelope.parts(content, ("error", "record", "resumptionToken"), "OAI-PMH"):
        match local_name(element.tag):
            case "error" if token_given and element.get("code") == "noRecordsMatch":
                # Some repositories hand out a token though nothing follows.
                has_answer = True
            case "error":
                code = element.get("code", "an error")
                advice = f" {_ADVICE}" if code in ("badVerb", "badArgument", "cannotDisseminateFormat") else ""
                words = envelope.words_of(element).rstrip(".")
                raise NotJudgedError(f"The OAI-PMH repository answers {code}{words and ': '}{words}.{advice}")
            case "record":
                header, metadata = envelope.child(element, "header"), envelope.child(element, "metadata")
                identifier = None if header is None else envelope.child(header, "identifier")
                statements.add_record("" if identifier is None else identifier.text or "")
                if metadata is not None and (header is None or header.get("status") != "deleted"):
                    has_rdf = envelope.read_record((*path, element), metadata, content, statements)
                    with_rdf, without_rdf = with_rdf + has_rdf, without_rdf + (not has_rdf)
            case "resumptionToken":
                statements.summary.total = whole_number(element.get("completeListSize"))
                if token := (element.text or "").strip():
                    if token == token_given:
                        statements.summary.warnings += (_SAME_TOKEN,)
                    statements.summary.next_pages = [with_parameters(url, _SELECTION | {"resumptionToken": token})]
    if not has_answer or (without_rdf and not with_rdf and content.page.number == 1):
        raise NotJudgedError(f"This OAI-PMH answer holds no records in DCAT. {_ADVICE}")
    statements.summary.records_without_rdf = without_rdf
    statements.summary.total_is_estimate = True
    statements.summary.items_before = None if token_given else 0
