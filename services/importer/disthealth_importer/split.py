from disthealth_core.content.rdf.split import BLOCK_BYTES, parse_split

__all__ = ["BLOCK_BYTES", "parse_split"]
