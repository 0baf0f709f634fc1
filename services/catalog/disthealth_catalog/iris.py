"""References between URLs, which strangers write in every way."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, unquote_plus, urljoin

from disthealth_core.formats import guessed_format
from disthealth_core.urls import STRAY_LOGIN

HAS_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
# A host as people type it into a browser, and what may follow it.
_WITHOUT_SCHEME = re.compile(
    r"(?://)?(?:[^\s/@]+@)?((?:[\w-]+\.)+[a-z]{2,}|localhost|\d+(?:\.\d+){3}|\[[0-9a-f:]+\])([/:?]\S*)?", re.IGNORECASE
)


def joined(base: str, reference: str) -> str:
    """An absolute reference stays exactly as it was written."""
    reference = reference.strip()
    if "@" in reference and not reference.startswith("//") and STRAY_LOGIN.search(reference):
        # A mistyped URL. Resolved, its password would pass for a path and be shown.
        return reference
    try:
        return reference if HAS_SCHEME.match(reference) else urljoin(base, reference)
    except ValueError:
        return reference


def lacks_scheme(text: str) -> bool:
    """Whether this looks like a URL without its https://. A name such as catalog.ttl does not."""
    found = _WITHOUT_SCHEME.fullmatch(text.strip())
    return found is not None and bool(found[2] or not any(guessed_format(found[1])))


def is_web_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def parameters_of(url: str, *, is_form: bool = False) -> dict[str, str]:
    """The parameters of a URL's query, with their names in lower case. In a form, a plus stands for a blank."""
    parts = (part.partition("=") for part in url.partition("?")[2].split("&") if part)
    return {unquote(name).lower(): (unquote_plus if is_form else unquote)(value) for name, _, value in parts}


def with_parameters(url: str, changes: Mapping[str, object]) -> str:
    """Set parameters, or remove those given as None. The others stay exactly as they were written."""
    address, _, query = url.partition("?")
    changed = {name.lower() for name in changes}
    kept = [part for part in query.split("&") if part and unquote(part.partition("=")[0]).lower() not in changed]
    added = [f"{name}={quote(str(value), '')}" for name, value in changes.items() if value is not None]
    return f"{address}?{'&'.join(kept + added)}"
