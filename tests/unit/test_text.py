"""Strangers' text loses logins and control characters, and nothing else."""

import pytest

from disthealth_core.text import tidy


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ("https://example.org?mail=a@b.org", "https://example.org?mail=a@b.org"),
        ("https://example.org:8080#a@b.org", "https://example.org:8080#a@b.org"),
        ("https://example.org/a@b.org", "https://example.org/a@b.org"),
        ("https://ann:p@ss@example.org/a", "https://example.org/a"),
        ("https://ann:why?not@example.org/a", "https://example.org/a"),
        ("red\x1b[31m\nline\u202e", "red\ufffd[31m line\ufffd"),
    ],
)
def test_tidy(written, wanted):
    assert tidy(written) == wanted
