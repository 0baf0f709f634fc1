"""Distributions that are declared without a URL that can be requested. They are listed all the same."""

from collections import Counter
from hashlib import sha256

from disthealth.documents import Notice
from disthealth_catalog import vocabulary
from disthealth_catalog.datasets import Owners
from disthealth_catalog.statements import probably_meant_key
from disthealth_catalog.vocabulary import Node, Text, best_text, is_blank, text_of, values
from disthealth_core.text import tidy

STAND_IN = "urn:disthealth:no-url:"
_BROKEN = Notice(
    code="bad-url", message="The URL holds a broken character, such as half a surrogate pair or a wrongly encoded one."
)
_REDACTED = Notice(code="redacted", message="Its URL is redacted in the catalogue, so there is nothing to request.")


class StandIns:
    """A distribution is known by its URL, so one without needs a stand-in that is the same at every reading."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._seen: Counter[bytes] = Counter()

    def url_for(self, subject: str, node: Node, owners: Owners) -> str:
        traits = [self._source, subject]
        if is_blank(subject):
            texts = values(node, (*vocabulary.TITLE, *vocabulary.MEDIA_TYPE, vocabulary.MISSPELT_URL))
            traits[1:] = sorted(text_of(term) for term in texts if not is_blank(term))
            traits += dict.fromkeys(dataset.iri or dataset.title or "" for dataset in owners.datasets)
        digest = sha256("\n".join(traits).encode()).digest()[:8]
        # Blank nodes that look alike are still as many distributions.
        self._seen[digest] += 1
        return f"{STAND_IN}{digest.hex()}" + (f"-{n}" if (n := self._seen[digest]) > 1 else "")


def no_url(subject: str, node: Node) -> Notice:
    if vocabulary.REDACTED_URL in node or vocabulary.REDACTED in subject:
        return _REDACTED
    title = best_text(node, vocabulary.TITLE + (vocabulary.MEDIA_TYPE if is_blank(subject) else ()))
    name = f"'{tidy(title, 100)}'" if title else "" if is_blank(subject) else tidy(subject, 200)
    if hint := _misspelling(node):
        reason = f"has no URL. {hint}"
    elif vocabulary.EMPTY_URL in node:
        reason = f"has an empty {text_of(node[vocabulary.EMPTY_URL][0])}."
    elif not node and not is_blank(subject):
        reason = "is named, but described nowhere. If that is the file's URL, give it as a downloadURL or contentUrl."
    else:
        reason = "has no URL. Give it a dcat:downloadURL or dcat:accessURL, or in schema.org a contentUrl."
    return Notice(code="no-url", message=" ".join(filter(None, ("The distribution", name, reason))))


def url_warnings(url: str, node: Node) -> tuple[Notice, ...]:
    """For a distribution that has a URL, and may have meant to give another."""
    hint = _misspelling(node) if vocabulary.MISSPELT_URL in node else None
    misspelt = (Notice(code="misspelt-key", message=f"A URL of this distribution is not read. {hint}"),) if hint else ()
    return (_BROKEN, *misspelt) if "\ufffd" in url else misspelt


def _misspelling(node: Node) -> str | None:
    for written in sorted(
        text_of(term) for term in node.get(vocabulary.MISSPELT_URL, ()) if not isinstance(term, Text)
    ):
        meant = probably_meant_key(written) or ""
        if meant not in node:
            key = written.rpartition("/")[2].rpartition("#")[2]
            # The right key in the wrong vocabulary is shown in full.
            shown = written if key == meant.partition(":")[2] else key
            return f"It has '{tidy(shown, 120)}': did you mean {meant}?"
    return None
