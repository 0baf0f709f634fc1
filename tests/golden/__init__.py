"""Exports that pin each format of the log. Never edit or regenerate one: add a file for a new format."""

from pathlib import Path

FORMAT_1 = Path(__file__).with_name("format-1.jsonl")
FORMAT_1_DIGEST = "sha256:f08c520b36b9e75cf830be315b44e978017091a9fc45222b264d04bce5cb1855"
# Every outcome in and out of grace, each number of kept verdicts, and a seeded random walk.
FORMAT_1_RULES = Path(__file__).with_name("format-1-rules.jsonl.gz")
FORMAT_1_RULES_DIGEST = "sha256:921b4d643d6f9ef027b47a33ff7b86f126bd2cac7e06ab0ee9a83f7bc67270ee"
# It starts in format 1, with events that only format 2 could read, and goes on through every rule of format 2.
FORMAT_2 = Path(__file__).with_name("format-2.jsonl.gz")
FORMAT_2_DIGEST = "sha256:d935b9da5aa40493b37814269ee710e8a1686c1c87c14556b645044607949e11"
# It starts in format 2, goes through every rule of format 3, and ends in two erasures.
# The checkpoint is from before those.
FORMAT_3 = Path(__file__).with_name("format-3.jsonl.gz")
FORMAT_3_CHECKPOINT = Path(__file__).with_name("format-3.checkpoint")
FORMAT_3_KEY = "disthealth/224b8a46fd186772+7467d722+Af6jb2M6S22Ckkbn8SgBJDIGhy1QPncXTg5PryhtYXPB"
