"""A distribution's date, size, checksum and access rights. A value that makes no sense is left out."""

import re
from datetime import UTC, datetime

from disthealth_catalog import vocabulary
from disthealth_catalog.graph import Graph
from disthealth_catalog.vocabulary import Node, is_blank, text_of, values

# xsd:gYear, xsd:gYearMonth, and xsd:date with a time zone.
_SHORT_DATE = re.compile(r"(\d{4})(-\d\d)?(-\d\d)?(Z|[+-]\d\d:\d\d)?")
_SIZE = re.compile(r"\+?([0-9]{1,15})(?:\.0*)?")
_HEX_DIGITS = {"md5": 32, "sha1": 40, "sha224": 56, "sha256": 64, "sha384": 96, "sha512": 128, "sha3_256": 64}
_ALGORITHM = re.compile(r"(?:.*[#_/])??(md5|sha(?:1|224|256|384|512|3_256))")
# The terms of the EU's access-right table, data.json, INSPIRE, OpenAIRE and COAR.
_NOT_PUBLIC = re.compile(
    r"(?:.*[/#:])?(?:non[-_ ]?public|restricted(?:[ _]public| ?access)?|sensitive|confidential|private"
    r"|(?:closed|embargoed) ?access|inspire_directive_article13_1[a-h]|c_16ec|c_f1cf|c_14cb)/?"
)


def modified_of(node: Node) -> datetime | None:
    if not (terms := values(node, vocabulary.MODIFIED)):
        return None
    return max(filter(None, (_date(text_of(term).strip()) for term in terms)), default=None)


def size_of(node: Node) -> int | None:
    if not (terms := values(node, vocabulary.SIZE)):
        return None
    sizes = (_SIZE.fullmatch(text_of(term).strip()) for term in terms)
    return max((int(size[1]) for size in sizes if size), default=None)


def checksum_of(graph: Graph, node: Node) -> str | None:
    """Of several, the longest, which is that of the strongest algorithm."""
    if vocabulary.CHECKSUM not in node and vocabulary.SHA256 not in node:
        return None
    pairs = [("sha256", text_of(term)) for term in node.get(vocabulary.SHA256, ())]
    for checksum in map(graph.node, node.get(vocabulary.CHECKSUM, ())):
        for algorithm in checksum.get(vocabulary.ALGORITHM, ())[:5]:
            if named := _ALGORITHM.fullmatch(text_of(algorithm).strip().lower().replace("sha-", "sha")[-100:]):
                pairs += [(named[1], text_of(term)) for term in checksum.get(vocabulary.CHECKSUM_VALUE, ())]
    written = ((name, digits.strip().lower()) for name, digits in pairs)
    sound = [f"{name}:{digits}" for name, digits in written if re.fullmatch(f"[0-9a-f]{{{_HEX_DIGITS[name]}}}", digits)]
    return max(sound, key=lambda one: (len(one), one), default=None)


def is_restricted(graph: Graph, node: Node) -> bool | None:
    """None when the node says nothing about access."""
    if vocabulary.ACCESS_RIGHTS not in node:
        return None
    terms = node[vocabulary.ACCESS_RIGHTS]
    labels = [label for term in terms for label in values(graph.node(term), vocabulary.VALUE)]
    texts = (text_of(term).strip().lower()[-200:] for term in (*terms, *labels) if not is_blank(term))
    return any(map(_NOT_PUBLIC.fullmatch, texts))


def _date(text: str) -> datetime | None:
    if short := _SHORT_DATE.fullmatch(text):
        text = f"{short[1]}{short[2] or '-01'}{short[3] or '-01'}T00:00:00{short[4] or ''}"
    try:
        date = datetime.fromisoformat(text)
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
