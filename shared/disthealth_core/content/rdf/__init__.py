"""The RDF syntaxes, parsed as streams."""
