"""A policy as people write it, and what it comes to for a URL."""

import os
import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disthealth.errors import DisthealthError
from disthealth_core.http import policy_file
from disthealth_core.http.policy import Terms, file_in
from disthealth_core.http.policy_file import PolicyFile, read_rules
from disthealth_core.http.url_glob import UrlGlob, split_origin

URL = "https://example.org/data/a.csv"


@pytest.fixture
def written(tmp_path):
    def write(*rules, encoding="utf-8"):
        path = tmp_path / "policy.toml"
        path.write_text("".join(f"[[rule]]\n{rule}\n" for rule in rules), encoding)
        # As a file that its editor has finished with.
        os.utime(path, (0, len(path.read_bytes())))
        return path

    return write


@pytest.mark.parametrize(
    ("glob", "url", "starred"),
    [
        ("https://example.org/*", URL, "data/a.csv"),
        ("https://example.org/data/*.csv", URL, "a.csv"),
        ("https://example.org/*/a.csv", URL, "data"),
        ("HTTPS://Example.org:443/data/?.csv", URL, ""),
        ("https://example.org*", URL, "/data/a.csv"),
        ("*://example.org/*", URL, "data/a.csv"),
        ("*.csv", URL, URL),
        ("https://me:secret@example.org/*", URL, "data/a.csv"),
        ("https://example.org", "https://example.org/", ""),
        ("https://example.org/café/*", "https://example.org/caf%C3%A9/a%20b", "a b"),
        ("https://muse\u0301e.example/*", "https://xn--muse-dpa.example/a", "a"),
        ("https://example.org/get?id=*", "https://example.org/get?id=7", "7"),
        ("http://[::1]:8080/*", "http://[::1]:8080/a", "a"),
        ("https://example.org/Data/*", URL, None),
        ("http://example.org/*", URL, None),
        ("https://example.org/*", "https://example.org:8443/a", None),
        ("https://*.example.org/*", "https://stranger.test/.example.org/a", None),
        ("https://*.example.org/*", "https://stranger.test?.example.org/a", None),
        ("*a*a*a*a*a*a*b", "https://example.org/" + "a" * 8000, None),
    ],
)
def test_a_glob_matches_a_url_however_either_is_spelt(glob, url, starred):
    assert UrlGlob(glob).match(*split_origin(url)) == starred


@given(st.text("ab/*?", max_size=8), st.text("ab/", max_size=8))
def test_in_a_path_a_glob_means_what_it_means_in_a_shell(glob, path):
    found = UrlGlob(f"http://h/{glob}").match(*split_origin(f"http://h/{path}"))
    assert (found is not None) == fnmatchcase(path, glob)


def test_every_rule_that_matches_applies_and_the_later_wins(written, monkeypatch):
    monkeypatch.setenv("PORTAL_KEY", "k3y")
    path = written(
        'urls = "*://example.org/*"\nskip = true\npace = "500ms"\nnote = "all"\nheaders = { x-key = "o", From = "I" }',
        'urls = ["https://other.test/*", "https://example.org/*"]\nskip = false\nmail = "mailto:a@example.org"',
        'urls = "*.csv"\nexcuse = true\nnote = "tables"\ninterval = "7d"\ndeep = false',
        'urls = "https://example.org/*.csv"\nheaders = { X-Key = "${PORTAL_KEY} $PORTAL_KEY $$ $1" }',
        'urls = "*.ttl"\nskip = true',
    )
    terms = PolicyFile(path, with_headers=True).current().terms(URL)
    headers = (("X-Key", "k3y k3y $ $1"), ("From", "I"))
    timing = {"pace_s": 0.5, "interval_s": 7 * 86_400, "deep": False}
    assert terms == Terms(excuse=True, note="tables", mail="a@example.org", headers=headers, **timing)
    assert "k3y" not in repr(terms)


def test_whoever_makes_no_requests_needs_no_secrets(written):
    path = written('urls = "https://example.org/*"\nheaders = { X-Key = "${NOT_SET}" }\nnote = "keyed"')
    assert PolicyFile(path).current().terms(URL) == Terms(note="keyed")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_from_windows_reads_the_same(written, encoding):
    path = written('urls = " https://example.org/* "\r\nnote = "Été"\r', encoding=encoding)
    assert PolicyFile(path).current().terms(URL) == Terms(note="Été")


@pytest.mark.parametrize(
    ("period", "holds"),
    [
        ("from = 2027-03-01", True),
        ("until = 2027-03-01", True),
        ('until = "2027-02-28"', False),
        ("from = 2027-03-02", False),
        ("until = 2027-03-01T12:00:00Z", False),
        ("from = 2027-03-01T13:00:00+01:00\nuntil = 2027-03-01T12:00:01", True),
        ('from = "2027-03-01 12:01"', False),
        ("until = 9999-12-31", True),
    ],
)
def test_a_rule_holds_in_its_period(written, period, holds):
    (rule,) = read_rules(written(f'urls = "*"\n{period}'), with_headers=True)
    assert rule.holds_at(datetime(2027, 3, 1, 12, tzinfo=UTC)) == holds


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ('urls = "*"\nskipp = true', "rule 2 has the unknown key `skipp` (is `skip` meant?)"),
        ("skip = true", "rule 2 has no `urls`"),
        ('urls = "example.org/*"', "`urls` of rule 2 must start with https://"),
        ('urls = "*"\nskip = "yes"', "`skip` of rule 2 must be true or false"),
        ('urls = "*"\npace = "soon"', "`pace` of rule 2 must be a duration"),
        ('urls = "*"\npace = "2h"', "at most an hour"),
        ('urls = "*"\ninterval = 7', '`interval` of rule 2 must be a duration such as "6h" or "7d", with its unit'),
        ('urls = "*"\ninterval = "0s"', "from 100 ms to a year"),
        ('urls = "*"\ndeep = "no"', "`deep` of rule 2 must be true or false"),
        ('urls = "*"\nuntil = "March"', "`until` of rule 2 must be a day"),
        ('urls = "*"\nfrom = 2027-03-02\nuntil = 2027-03-01', "is not after its `from`"),
        ('urls = "*"\nmail = "the archive"', "`mail` of rule 2 must be one mail address"),
        ('urls = "*"\nheaders = "X-Key: hunter2"', "`headers` of rule 2 must be a table"),
        ('urls = "*"\nheaders = { X-Key = "${NOT_SET}" }', "the variable NOT_SET, which is not set"),
        ('urls = "*"\nheaders = { X-Key = "pa$hunter2" }', "write $$ for a dollar sign"),
        ('urls = "*"\nheaders = { X-Key = "hunter2\\r\\nX: y" }', "control character in X-Key"),
        ('urls = "*"\nheaders = { Host = "hunter2" }', "cannot set Host"),
        ('urls = "https://example.org/a"\nfolder = "dist"', "needs a *"),
        ('urls = "*"\nheaders = { X-Key = hunter2 }', "not valid TOML: Invalid value (at line 5"),
        ('urls = "*"\n[[rules]]', "unknown key `rules`"),
    ],
)
def test_a_mistake_is_refused_by_name_and_shows_no_secret(written, rule, says):
    with pytest.raises(DisthealthError) as refusal:
        PolicyFile(written('urls = "*"', rule), with_headers=True)
    assert says in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("with_headers", [True, False])
@pytest.mark.parametrize(
    "glob",
    ["*", "*.csv", "*example.org/*", "https://*", "*://*/data/*", "https://*.org/*", "https://*example.org/*",
     "https://example.org*", "https://example.*/*", "https://*.example.*/*", "http://10.0.0.*/*", "http://*.0.0.1/*",
     "https://*:8443/*", "https://me:hunter2@*/*"],
)  # fmt: skip
def test_headers_are_refused_for_a_glob_that_a_stranger_could_match(written, glob, with_headers):
    path = written(f'urls = ["https://example.org/*", "{glob}"]\nheaders = {{ X-Key = "hunter2" }}')
    with pytest.raises(DisthealthError, match="rule 1 would send its `headers` to strangers") as refusal:
        PolicyFile(path, with_headers=with_headers)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "glob",
    ["*://api.example.org/*", "https://*.example.org/*", "https://a*i.example.org:*/*", "https://api.example.org:*",
     "http://[::1]:*/*", "http://localhost/*"],
)  # fmt: skip
def test_headers_may_go_to_a_named_host_or_to_the_subdomains_of_one(written, glob):
    (rule,) = read_rules(written(f'urls = "{glob}"\nheaders = {{ X-Key = "k" }}'), with_headers=True)
    assert rule.headers == {"X-Key": "k"}


def test_a_change_is_read_and_a_bad_one_leaves_the_old_rules(written, monkeypatch, caplog):
    monkeypatch.setattr(policy_file, "_LOOK_EVERY_S", 0)
    policies = PolicyFile(written('urls = "*"\nskip = true'))
    first = policies.current()
    written('urls = "*"\nskipp = false')
    assert policies.current() is policies.current() is first
    assert caplog.text.count("skipp") == 1
    written('urls = "*"\nexcuse = true\n').unlink()
    assert policies.current() is first
    written('urls = "*"\nexcuse = true\n')
    assert policies.current().terms(URL) == Terms(excuse=True)


@pytest.mark.parametrize(
    ("name", "found"),
    [("a/b.csv", "a/b.csv"), ("/a//b.csv", "a/b.csv"), ("a/", "a/index.html"), ("../secret", None), ("a\0", None)],
)
def test_a_url_stands_only_for_a_file_inside_the_folder(tmp_path, name, found):
    (tmp_path / "dist/a").mkdir(parents=True)
    for path in ("dist/a/b.csv", "dist/a/index.html", "secret"):
        (tmp_path / path).touch()
    assert file_in(tmp_path / "dist", name) == (found and tmp_path / "dist" / found)


@pytest.mark.parametrize("page", ["policy.md", "publishers.md"])
def test_the_policies_in_the_docs_can_be_read(tmp_path, monkeypatch, page):
    monkeypatch.setenv("PORTAL_KEY", "k3y")
    text = "".join(re.findall(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.DOTALL))
    (tmp_path / "policy.toml").write_text(text)
    assert len(read_rules(tmp_path / "policy.toml", with_headers=True)) == text.count("[[rule]]") > 0
