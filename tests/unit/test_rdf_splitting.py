"""A large document gives the same count, or the same first error, however it is read."""

import random
import weakref

import pytest

from disthealth_core.content.archives import Document
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf import split
from disthealth_core.content.rdf.reading import ParseOptions, TripleCounter
from disthealth_core.content.rdf.xml_input import XmlInput
from tests.support.samples import NT, TTL, XML

ROOT = (
    '<?xml version="1.0"?>\n<!DOCTYPE rdf:RDF [\n<!ENTITY t "urn:t:">\n]>\n<!-- An export. -->\n'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"\n  xmlns:t="urn:t:">\n'
)
NODE = '<rdf:Description rdf:about="&t;{0}">\n  <t:name>Mill {0}</t:name>\n  <t:n>{0}</t:n>\n</rdf:Description>\n'
# The start, statements that may stand in any order, the end, and faults.
TEXTS = {
    NT: ("", ['<urn:s> <urn:p> "{0}" .\n', "# Note {0}.\n"], "", ["<urn:s> oops .\n"]),
    TTL: (
        "@prefix t: <urn:t:> .\n",
        [
            "t:s{0} t:p 1 ;\n  t:q [ t:r {0} ] .\n",
            't:s t:p """One.\nTwo {0}.\n""" .\n',
            "@prefix p{0}: <urn:p:> .\np{0}:s t:p <relative> .\n",
        ],
        "",
        ["u:s t:p 1 .\n", 't:s t:p """open.\n', "t:s t:p\n", "t:s t:p 1 ; # No end.\n"],
    ),
    XML: (
        ROOT,
        [NODE, "<t:Mill>\n  <t:log><![CDATA[a < {0}]]></t:log>\n</t:Mill>\n"],
        "</rdf:RDF>\n",
        ["<u:Mill/>\n", "<t:Mill>\n", '<t:A rdf:ID="a"/>\n' + NODE.format(0) * 60 + '<t:A rdf:ID="a"/>\n'],
    ),
}


class Watched(TripleCounter):
    by_helpers = 0

    def add(self, statements):
        self.by_helpers += statements
        super().add(statements)


def read(text, syntax, processes=1, **options):
    counter, data = Watched(), text.encode()
    chunks = (data[at : at + 50_000] for at in range(0, len(data), 50_000))
    reading = ParseOptions(url="urn:dump", take=counter.take, **options)
    try:
        split.parse_split(Document(None, syntax, chunks), reading, counter, processes)
    except (InvalidError, NotJudgedError) as error:
        return error, counter.by_helpers
    return counter.total, counter.by_helpers


@pytest.mark.parametrize("syntax", TEXTS)
@pytest.mark.parametrize("seed", range(8))
def test_splitting_changes_no_count_and_no_error(monkeypatch, syntax, seed):
    monkeypatch.setattr(split, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(split, "_WORTH_SPLITTING_BYTES", 8000)
    dice, (start, statements, end, faults) = random.Random(seed), TEXTS[syntax]
    parts = [dice.choice(statements).format(number % 40) for number in range(1500)]
    if seed >= 2:
        parts.insert(dice.randrange(500, 1500), faults[seed % len(faults)])
    text = (start + "".join(parts) + end).replace("\n", "\r\n" if seed % 2 else "\n")
    (alone, _), (shared, by_helpers) = read(text, syntax), read(text, syntax, 2)
    assert (type(alone), str(shared)) == (int if seed < 2 else InvalidError, str(alone))
    assert by_helpers > 100


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("before", [0, 30, 5000])
@pytest.mark.parametrize(
    ("outer", "each"), [("{0}", "{0}"), ("<t:Catalog>\n{0}</t:Catalog>\n", "<t:dataset>\n{0}</t:dataset>\n")]
)
def test_an_rdf_xml_error_is_given_its_own_line_at_any_depth(outer, each, before, lenient):
    sound, wrong = each.format(NODE.format(1)), each.format(NODE.format(2).replace("t:n>", "u:n>"))
    text = ROOT + outer.format(sound * before + wrong + sound * 300) + "</rdf:RDF>\n"
    error, _ = read(text, XML, lenient=lenient)
    assert (error.line, error.excerpt) == (text[: text.index("<u:n>")].count("\n") + 1, "<u:n>2</u:n>")


def test_a_parsed_block_of_rdf_xml_leaves_no_buffer_for_the_garbage_collector():
    xml = XmlInput("urn:base")
    assert b"Mill 1" in b"".join(xml.prepared(iter([f"{ROOT}{NODE.format(1)}</rdf:RDF>".encode()])))
    left = weakref.ref(xml)
    xml.close()
    del xml
    assert left() is None
