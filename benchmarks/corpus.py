"""The dumps and catalogues that are measured. They are made once, and kept in the scratch folder."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.tools import SCRATCH

FILES = SCRATCH / "files"
HOSTS = 100
TYPES = {
    "nt": "application/n-triples",
    "ttl": "text/turtle",
    "rdf": "application/rdf+xml",
    "jsonld": "application/ld+json",
}
_ITEM, _TERMS = "https://collection.example.org/item/", "http://purl.org/dc/terms/"
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_SMALL_TRIPLES, _LARGE_TRIPLES = 40, 32_000
# Of every 20 distributions.
_MIX = ["nt", "ttl"] * 9 + ["rdf", "jsonld"]


def dump(triples: int, extension: str, *, gzipped: bool = False) -> Path:
    path = FILES / f"{triples}.{extension}{'.gz' * gzipped}"
    if not path.exists():
        FILES.mkdir(parents=True, exist_ok=True)
        part = path.with_suffix(".part")
        with gzip.open(part, "wt", compresslevel=3) if gzipped else part.open("w") as file:
            file.writelines(_text(triples // 4, extension))
        part.replace(path)
    return path


def catalogue(size: int, port: int, prefix: str = "d") -> tuple[Path, Path]:
    """DCAT for us, and the same distributions as a bare list for the original. One in 50 is over 1 MB."""
    entries, lines = [], ["@prefix dcat: <http://www.w3.org/ns/dcat#> .", f"@prefix dct: <{_TERMS}> ."]
    for number in range(size):
        extension, dataset = _MIX[number // HOSTS % len(_MIX)], f"<https://example.org/dataset/{number * 10 // 66}>"
        name = dump(_LARGE_TRIPLES if number % 50 == number // HOSTS % 50 else _SMALL_TRIPLES, extension).name
        url = f"http://127.0.0.{1 + number % HOSTS}:{port}/{prefix}/{number}/{name}"
        entries.append((url, TYPES[extension]))
        if number * 10 % 66 < 10:
            lines.append(
                f'{dataset} a dcat:Dataset ; dct:title "Set {number}" ; dct:publisher "Museum {number % 150}" .'
            )
        lines.append(f"{dataset} dcat:distribution <https://example.org/distribution/{number}> .")
        lines.append(
            f"<https://example.org/distribution/{number}> a dcat:Distribution ; "
            f'dcat:downloadURL <{url}> ; dcat:mediaType "{TYPES[extension]}" .'
        )
    dcat, bare = SCRATCH / f"{prefix}{size}.ttl", SCRATCH / f"{prefix}{size}.json"
    dcat.write_text("\n".join(lines))
    bare.write_text(json.dumps(entries))
    return dcat, bare


def _text(items: int, extension: str) -> Iterator[str]:
    """Four triples an item."""
    yield {
        "ttl": f"@prefix dct: <{_TERMS}> .\n",
        "rdf": f'<?xml version="1.0"?>\n<rdf:RDF xmlns:rdf="{_RDF}" xmlns:dct="{_TERMS}">\n',
        "jsonld": f'{{"@context": {{"@vocab": "{_TERMS}"}}, "@graph": [\n',
    }.get(extension, "")
    for number in range(items):
        item, title, other = f"{_ITEM}{number}", f"Map of district {number * 7919 % 100_003}", f"{_ITEM}{number // 7}"
        year, code = 1600 + number % 400, f"K-{number * 104_729 % 1_000_003}"
        if extension == "nt":
            yield (
                f'<{item}> <{_TERMS}title> "{title}"@en .\n<{item}> <{_TERMS}date> "{year}" .\n'
                f'<{item}> <{_TERMS}identifier> "{code}" .\n<{item}> <{_TERMS}isPartOf> <{other}> .\n'
            )
        elif extension == "ttl":
            yield (
                f'<{item}> dct:title "{title}"@en ;\n  dct:date "{year}" ;\n'
                f'  dct:identifier "{code}" ;\n  dct:isPartOf <{other}> .\n'
            )
        elif extension == "rdf":
            yield (
                f'<rdf:Description rdf:about="{item}">\n  <dct:title xml:lang="en">{title}</dct:title>\n'
                f"  <dct:date>{year}</dct:date>\n  <dct:identifier>{code}</dct:identifier>\n"
                f'  <dct:isPartOf rdf:resource="{other}"/>\n</rdf:Description>\n'
            )
        else:
            node = {"@id": item, "title": title, "date": str(year), "identifier": code, "isPartOf": {"@id": other}}
            yield "," * bool(number) + json.dumps(node) + "\n"
    yield {"rdf": "</rdf:RDF>\n", "jsonld": "]}\n"}.get(extension, "")
