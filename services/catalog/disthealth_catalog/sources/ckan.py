"""The answers of CKAN's `package_search`, read as the DCAT that CKAN itself would export."""

import codecs
import json
import re
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from disthealth_catalog import vocabulary
from disthealth_catalog.iris import is_web_url, parameters_of, with_parameters
from disthealth_catalog.sources.kind import PageContent
from disthealth_catalog.sources.slips import without_slips
from disthealth_catalog.statements import Statements
from disthealth_catalog.vocabulary import Text, whole_number
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.json_stream import JsonStream
from disthealth_core.text import tidy

# CKAN gives 10 unless asked, and at most 1,000 unless its operator has set another limit.
_ROWS = 500
_ANSWER = re.compile(rb'\{\s*"(?:help|success|result)"\s*:')
_API_PATH = re.compile(r"/api/(?:\d+/)?action/[^/]*/?$")
_DATASET_CLASS = next(iter(vocabulary.iris("dcat:Dataset")))
Json = dict[str, Any]


def first_url(url: str) -> str:
    """CKAN's own order is newest first, in which an edit during our reading moves a dataset to an earlier page."""
    if not url.partition("?")[0].rstrip("/").endswith("/package_search"):
        return url
    given = parameters_of(url)
    return with_parameters(
        url, {name: value for name, value in (("rows", _ROWS), ("sort", "id asc")) if name not in given}
    )


def recognises(content: PageContent) -> bool:
    if "/package_search" in content.page.base and content.start.startswith(b"{"):
        return True
    return _ANSWER.match(content.start) is not None and b'"@context"' not in content.start


def read(content: PageContent, statements: Statements) -> None:
    url, stream = content.page.base, JsonStream(codecs.iterdecode(without_slips(content.chunks), "utf-8"))
    site, datasets = _site(url), 0
    answer: Json = {}
    result: Json = {}
    try:
        for key in stream.members():
            if key != "result" or stream.peek() != "{":
                answer[key] = stream.item().value
                continue
            for member in stream.members():
                if member == "results" and stream.peek() == "[":
                    for item in stream.items():
                        datasets += 1
                        _add_dataset(_object(item.value), site, statements)
                else:
                    result[member] = stream.item().value
        stream.expect("")
    except InvalidError as error:
        raise NotJudgedError(f"Invalid JSON {error}") from None
    if answer.get("success") is False or answer.get("error"):
        raise NotJudgedError(f"CKAN reports an error: {tidy(json.dumps(answer.get('error'), ensure_ascii=False), 300)}")
    if "resources" in result:
        # The answer of package_show is one dataset.
        _add_dataset(result, site, statements)
    elif (count := whole_number(str(result.get("count")))) is not None:
        before = whole_number(parameters_of(url).get("start")) or 0
        statements.summary.total, statements.summary.items_before = count, before
        # By what came, since CKAN lowers `rows` without saying so.
        if datasets and before + datasets < count:
            statements.summary.next_pages = [with_parameters(url, {"start": before + datasets})]
    elif not datasets:
        raise NotJudgedError("This JSON declares no dataset. Of CKAN's actions, use package_search.")


def _site(url: str) -> str:
    """What the IRIs of its datasets start with. A saved answer does not tell, so its datasets are blank nodes."""
    if not is_web_url(url):
        return "_:ckan"
    address = url.partition("?")[0]
    return _API_PATH.sub("", address) if _API_PATH.search(address) else address.rstrip("/").rpartition("/")[0]


def _add_dataset(package: Json, site: str, statements: Statements) -> None:
    def say(subject: str, name: str, *candidates: object) -> None:
        if texts := next(filter(None, map(_texts, candidates)), None):
            for text in texts:
                statements.add(subject, name, text)

    extras = {str(one.get("key")): one.get("value") for one in _objects(package.get("extras"))} | package
    path = f"{site}/dataset/{_key(package)}"
    dataset = uri if isinstance(uri := extras.get("uri"), str) and is_web_url(uri) else path
    statements.add(dataset, vocabulary.TYPE, _DATASET_CLASS)
    statements.add_record(_key(package))
    say(dataset, "dct:title", package.get("title_translated"), package.get("title"), package.get("name"))
    say(dataset, vocabulary.ACCESS_RIGHTS, extras.get("access_rights"), package.get("private") is True and "non-public")
    say(dataset, "dcat:contactPoint", *(extras.get(f"{role}_email") for role in ("contact", "maintainer", "author")))
    if organisation := _object(package.get("organization")):
        publisher = f"{site}/organization/{_key(organisation)}"
        statements.add(dataset, "dct:publisher", publisher)
        say(publisher, "foaf:name", organisation.get("title"), organisation.get("name"))
    for resource in _objects(package.get("resources")):
        distribution = f"{path}/resource/{_key(resource)}"
        statements.add(dataset, "dcat:distribution", distribution)
        # Only an upload is sure to be the file itself. A link may lead to a page about it.
        is_upload = resource.get("url_type") in ("upload", "datastore")
        for url in _texts(resource.get("url")) or [Text("")]:
            statements.add(distribution, "dcat:downloadURL" if is_upload else "dcat:accessURL", url)
        say(distribution, "dct:title", resource.get("name"))
        say(distribution, "dcat:mediaType", resource.get("mimetype"))
        say(distribution, "dct:format", resource.get("format"))
        say(distribution, "dcat:byteSize", resource.get("size"))
        say(distribution, "dct:modified", resource.get("last_modified"))


def _key(record: Json) -> str:
    name = record.get("id") or record.get("name")
    return quote(str(name), "") if name else sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:20]


def _texts(value: object) -> list[Text]:
    """Multilingual portals give an object with a text for each language."""
    if isinstance(value, dict):
        return [Text(text, language) for language, text in value.items() if isinstance(text, str) and text.strip()]
    is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
    return [Text(str(value))] if is_text and str(value).strip() else []


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
