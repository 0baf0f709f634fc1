"""The answers of CKAN's `package_search`, read as the DCAT that CKAN itself would export."""

import codecs
import json
import re
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from disthealth_catalog import vocabulary
from disthealth_catalog.iris import is_web_url, parameters_of, with_parameters
from disthealth_catalog.pages import PageContent
from disthealth_catalog.sources.syntax_errors import mended
from disthealth_catalog.statements import Statements
from disthealth_catalog.vocabulary import Text, whole_number
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.json_stream import JsonStream
from disthealth_core.text import tidy

# CKAN gives 10 unless asked, and at most 1,000 unless its operator has set another limit.
_ROWS = 500
_ANSWER = re.compile(rb'\{\s*"(?:help|success|result)"\s*:')
# A dataset without the answer around it, as an extension's hook gets it.
_PACKAGE = re.compile(rb'"resources"\s*:\s*\[')
_API_PATH = re.compile(r"/api/(?:\d+/)?action/[^/]*/?$")
_DATASET_CLASS = next(iter(vocabulary.iris("dcat:Dataset")))
_FREQUENCY_FIELDS = ("frequency", "accrual_periodicity", "accrualPeriodicity", "update_frequency")
_HVD_FIELDS = ("hvd_category", "hvdCategory")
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
    start = content.start
    if not start.startswith(b"{"):
        return False
    if "/package_search" in content.page.base and not content.page.is_pushed:
        return True
    return (
        bool(_ANSWER.match(start) or (content.page.is_pushed and _PACKAGE.search(start))) and b'"@context"' not in start
    )


def read(content: PageContent, statements: Statements) -> None:
    url, stream = content.page.base, JsonStream(codecs.iterdecode(mended(content.chunks), "utf-8"))
    site, datasets = _site(url), 0
    answer: Json = {}
    result: Json = {}

    def add(package: Json) -> None:
        # A push withdraws at once what it lacks, so a slip in it must not pass for a dataset without resources.
        if content.page.is_pushed and _objects(package.get("resources")) != package.get("resources"):
            raise NotJudgedError('The "resources" of a dataset must be a list of objects.')
        _add_dataset(package, site, statements)

    try:
        for key in stream.members():
            if key != "result" or stream.peek() != "{":
                answer[key] = stream.item().value
                continue
            for member in stream.members():
                if member == "results" and stream.peek() == "[":
                    for item in stream.items():
                        datasets += 1
                        add(_object(item.value))
                else:
                    result[member] = stream.item().value
        stream.expect("")
    except InvalidError as error:
        raise NotJudgedError(f"Invalid JSON {error}") from None
    if answer.get("success") is False or answer.get("error"):
        raise NotJudgedError(f"CKAN reports an error: {tidy(json.dumps(answer.get('error'), ensure_ascii=False), 300)}")
    if "resources" in (package := result or answer):
        # The answer of package_show is one dataset.
        add(package)
    elif (count := whole_number(str(result.get("count")))) is not None:
        before = whole_number(parameters_of(url).get("start")) or 0
        statements.summary.total, statements.summary.items_before = count, before
        # By what came, since CKAN lowers `rows` without saying so.
        # A page of datasets that are all counted and not given is taken to be as long as those before it.
        step = datasets or before // max(content.page.number - 1, 1) or (_ROWS if count > _ROWS else 1)
        if before + step < count and (datasets or is_web_url(url)):
            statements.summary.next_pages = [with_parameters(url, {"start": before + step})]
    elif not datasets:
        raise NotJudgedError("This JSON declares no dataset. Of CKAN's actions, use package_search.")


def _site(url: str) -> str:
    """What the IRIs of its datasets start with. A saved answer does not tell, so its datasets are blank nodes."""
    if not is_web_url(url):
        return "_:ckan"
    address = url.partition("?")[0]
    return _API_PATH.sub("", address) if _API_PATH.search(address) else address.rstrip("/").rpartition("/")[0]


def _add_dataset(package: Json, site: str, statements: Statements) -> None:
    """With the fields that ckanext-dcat adds, which a portal keeps either among its extras or beside them."""
    fields = {str(one.get("key")): one.get("value") for one in _objects(package.get("extras"))}
    fields |= {name: value for name, value in package.items() if value}
    path = f"{site}/dataset/{_key(package)}"
    dataset = uri if isinstance(uri := fields.get("uri"), str) and is_web_url(uri) else path
    say = partial(_say, statements, dataset)
    statements.add(dataset, vocabulary.TYPE, _DATASET_CLASS)
    statements.add_record(_key(package))
    say("dct:title", _titles(package, "title"), package.get("name"))
    say("dct:modified", fields.get("modified"), package.get("metadata_modified"))
    say(vocabulary.FREQUENCY, *map(fields.get, _FREQUENCY_FIELDS))
    say(vocabulary.HVD_CATEGORY, *(_listed(fields.get(name)) for name in _HVD_FIELDS))
    say(vocabulary.ACCESS_RIGHTS, fields.get("access_rights"), package.get("private") is True and "non-public")
    contacts = [one.get("email") for one in _objects(_listed(fields.get("contact")))]
    say("dcat:contactPoint", contacts, *(fields.get(f"{role}_email") for role in ("contact", "maintainer", "author")))
    if organisation := _object(package.get("organization")):
        publisher = f"{site}/organization/{_key(organisation)}"
        statements.add(dataset, "dct:publisher", publisher)
        _say(statements, publisher, "foaf:name", _titles(organisation, "title"), organisation.get("name"))
    # The search leaves out a draft and a deleted dataset, but package_show gives them with their resources.
    for resource in _objects(package.get("resources")) if package.get("state") not in ("deleted", "draft") else ():
        statements.add(dataset, "dcat:distribution", distribution := f"{path}/resource/{_key(resource)}")
        _add_resource(resource, distribution, statements)


def _add_resource(resource: Json, distribution: str, statements: Statements) -> None:
    say, url, kind = partial(_say, statements, distribution), resource.get("url"), resource.get("url_type")
    # Only an upload is sure to be the file itself. A link may lead to a page about it.
    is_own_file = kind in ("upload", "datastore")
    for text in _texts(url) or [Text("")]:
        statements.add(distribution, "dcat:downloadURL" if is_own_file else "dcat:accessURL", text)
    say("dcat:downloadURL", not is_own_file and resource.get("download_url"))
    say("dct:title", _titles(resource, "name"))
    say("dcat:mediaType", resource.get("mimetype"))
    say("dct:format", resource.get("format"))
    # CKAN guesses `mimetype` once and keeps it through later edits. Its pages show `format`.
    is_dump = isinstance(url, str) and (kind == "datastore" or "/datastore/dump/" in url)
    say(vocabulary.OVERRIDING_FORMAT, is_dump and parameters_of(str(url)).get("format", "csv"), resource.get("format"))
    say("dcat:byteSize", resource.get("size"))
    say("dct:modified", resource.get("last_modified"))
    say(vocabulary.HVD_CATEGORY, *(_listed(resource.get(name)) for name in _HVD_FIELDS))


def _say(statements: Statements, subject: str, name: str, *candidates: object) -> None:
    """The first of the candidates that holds any text."""
    for text in next(filter(None, map(_texts, candidates)), ()):
        statements.add(subject, name, text)


def _titles(record: Json, field: str) -> list[Text]:
    """Those in `title_translated` are marked as translations, so that `title` goes first."""
    translated = _texts(_listed(record.get(f"{field}_translated")))
    return _texts(record.get(field)) + [Text(one.value, f"{one.language}-t-und") for one in translated]


def _listed(value: object) -> object:
    """An extra is always text, so a list or an object is kept there as JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _key(record: Json) -> str:
    name = record.get("id") or record.get("name")
    return quote(str(name), "") if name else sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:20]


def _texts(value: object) -> list[Text]:
    """Multilingual portals give an object with a text for each language."""
    if isinstance(value, Text):
        return [value]
    if isinstance(value, list):
        return [text for one in value if not isinstance(one, list) for text in _texts(one)]
    if isinstance(value, dict):
        return [Text(text, language) for language, text in value.items() if isinstance(text, str) and text.strip()]
    is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
    return [Text(str(value))] if is_text and str(value).strip() else []


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
