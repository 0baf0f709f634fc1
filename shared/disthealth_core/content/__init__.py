"""Telling what bytes are, and whether they can be read. `reader` has the interface, and `registry` the formats."""
