"""Reading strangers' RDF: archives, syntaxes, and the processes that contain the parser."""
