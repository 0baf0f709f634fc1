"""Logs that earlier releases exported. Never edit or regenerate one: add a file for a new format."""

from pathlib import Path

FORMAT_1 = Path(__file__).with_name("format-1.jsonl")
FORMAT_1_DIGEST = "sha256:f08c520b36b9e75cf830be315b44e978017091a9fc45222b264d04bce5cb1855"
