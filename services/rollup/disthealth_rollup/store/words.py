"""Text as searches compare it: without case or accents."""

import re
import unicodedata
from functools import lru_cache
from urllib.parse import unquote

from disthealth.documents import Dataset
from disthealth_core.messages.declarations import Declaration

# Letters that Unicode does not take apart, and the marks that keyboards and word processors exchange.
_LOOKALIKES = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2013\u2014", "-")
)
_TERM = re.compile(r'"([^"]*)"|([^\s"]+)')


# The distributions of a dataset mostly follow each other, and share its titles.
@lru_cache(maxsize=256)
def plain(text: str) -> str:
    if not text.isascii():
        apart = unicodedata.normalize("NFKD", text).casefold()
        text = "".join(letter for letter in apart if not unicodedata.combining(letter)).translate(_LOOKALIKES)
    return " ".join(text.lower().split())


def terms_of(search: str) -> list[str]:
    """Each word, and each phrase between quotes. A quote without a partner is left out."""
    terms = ((phrase or word).strip() for phrase, word in _TERM.findall(plain(search)))
    return list(dict.fromkeys(filter(None, terms)))


def searchable(declared: Declaration) -> str:
    """A line for each part, so that no phrase runs from one into the next."""
    texts = filter(None, (declared.url, unquote(declared.url), declared.title, *declared.other_titles))
    return "\n".join(dict.fromkeys((*map(plain, texts), *map(_about, declared.datasets))))


@lru_cache(maxsize=256)
def _about(dataset: Dataset) -> str:
    return "\n".join(map(plain, filter(None, (dataset.iri, dataset.title, dataset.publisher))))
