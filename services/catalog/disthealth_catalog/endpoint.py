"""The queries that read a catalogue from a SPARQL endpoint.

A page is some datasets with all that hangs from them, since a blank node means nothing in another answer.
"""

from disthealth_catalog import vocabulary

DATASETS_PER_PAGE = 200
# Where Virtuoso, by default, ends an answer without a word.
SILENT_CUT_STATEMENTS = 10_000
# Each dataset or service of a page is marked with this, so that they can be counted.
PAGE_MEMBER = "urn:x-disthealth:page-member"

_LINKS = (
    *vocabulary.DISTRIBUTION,
    *vocabulary.PUBLISHER,
    *vocabulary.MEDIA_TYPE,
    *vocabulary.COMPRESSION,
    vocabulary.SERVICE,
)
_ROOT_PROPERTIES = (*vocabulary.DISTRIBUTION, "void:dataDump", "void:sparqlEndpoint", "dcat:endpointURL")


def page_query(offset: int, limit: int, *, in_named_graphs: bool) -> str:
    def where(pattern: str, graph: str) -> str:
        return f"GRAPH ?{graph} {{ {pattern} }}" if in_named_graphs else pattern

    link, is_root = "|".join(_listed(*_LINKS)), "|".join(_listed(*_ROOT_PROPERTIES))
    wanted = ", ".join(f"<{iri}>" for iri in vocabulary.PROPERTIES)
    (value,) = _listed("rdf:value")
    any_root = where(f"?root {is_root} ?any", "h")
    roots = f"SELECT DISTINCT ?root {{ {any_root} }} ORDER BY ?root LIMIT {limit} OFFSET {offset}"
    # Each branch repeats the subquery: engines that join after a union would otherwise read the whole store.
    branches = (
        f"{{ {{ {roots} }} {where(pattern, 'g')} }}"
        for pattern in (
            "?root ?p ?o BIND(?root AS ?s)",
            f"?root {link} ?s . ?s ?p ?o",
            f"?root ({link})/({link}) ?s . ?s ?p ?o",
        )
    )
    return (
        f"CONSTRUCT {{ ?root {value} <{PAGE_MEMBER}> . ?s ?p ?o }} "
        f"WHERE {{ {' UNION '.join(branches)} FILTER(?p IN ({wanted})) }}"
    )


def _listed(*names: str) -> list[str]:
    return [f"<{iri}>" for iri in vocabulary.iris(*names)]
