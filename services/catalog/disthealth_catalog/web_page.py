"""The JSON-LD that an HTML page carries in its script elements."""

import json
import re
from html.parser import HTMLParser

from disthealth_catalog.iris import as_iri, joined
from disthealth_core.content.findings import NotJudgedError

# What page authors wrap a script in, for browsers that are long gone.
_WRAPPER = re.compile(
    r"\A\s*(?://\s*|/\*\s*)?(?:<!--|<!\[CDATA\[)(?:\s*\*/)?|(?://\s*|/\*\s*)?(?:-->|\]\]>)(?:\s*\*/)?\s*\Z"
)
_ABOUT_DATA = re.compile("dataset|distribution", re.IGNORECASE)
_UNDECODED = re.compile("[\udc80-\udcff]")


def embedded_json_ld(html: bytes, url: str) -> tuple[str, list[bytes]]:
    """The page's base IRI, and the scripts that may describe data. A broken breadcrumb trail is not our concern."""
    scripts = _Scripts()
    scripts.feed(html.decode(errors="surrogateescape"))
    if scripts.open:
        raise NotJudgedError(f"The page ends inside the script on line {scripts.open[0]}.")
    found = [_as_json(text, line) for line, text in scripts.found if _ABOUT_DATA.search(text)]
    return as_iri(joined(url, scripts.base or "")), found


def _as_json(text: str, line: int) -> bytes:
    if _UNDECODED.search(text):
        raise NotJudgedError(f"The JSON-LD script on line {line} is not UTF-8. Save the page as UTF-8.")
    try:
        # Not strict: templates put real line breaks in descriptions.
        return json.dumps(json.loads(_WRAPPER.sub("", text), strict=False)).encode()
    except json.JSONDecodeError as error:
        raise NotJudgedError(f"Invalid JSON-LD on line {line + error.lineno - 1}: {error.msg}.") from None
    except RecursionError:
        raise NotJudgedError(f"The JSON-LD script on line {line} is nested too deeply.") from None


class _Scripts(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[int, str]] = []
        self.base: str | None = None
        self.open: tuple[int, list[str]] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "base" and self.base is None:
            self.base = attributes.get("href")
        elif tag == "script" and (attributes.get("type") or "").strip().lower().startswith("application/ld+json"):
            self.open = self.getpos()[0], []

    def handle_data(self, data: str) -> None:
        if self.open:
            self.open[1].append(data)

    def handle_endtag(self, tag: str) -> None:
        if tag == "script" and self.open:
            self.found.append((self.open[0], "".join(self.open[1])))
            self.open = None
