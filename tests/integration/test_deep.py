"""The deep parse: whole files, exact places, and no verdict when the trouble is not the file's."""

import json
import zipfile

import pytest

from disthealth.errors import SourceError
from disthealth_cli.check.targets import declared_url
from disthealth_importer.importing import Import
from disthealth_importer.settings import ImportLimits
from disthealth_probe.probe import probe
from tests.support.parsing import streamed
from tests.support.samples import (
    ARCHIVES,
    BAD_LINE,
    BYTES,
    EXTENSIONS,
    HTML,
    JSONLD,
    LARGE,
    NT,
    SMALL,
    STREAMED,
    TTL,
    WEB_PAGE,
    XML,
    checked,
    command,
    document,
    gist,
    packed,
    served,
    zipped,
)
from tests.support.site import Page

# Enough to be split over processes.
HUGE = LARGE * 10


@pytest.fixture
def imported(site, sampler):
    async def download(page, syntax=NT, **limits):
        site.pages["/a"] = Page(page, BYTES) if isinstance(page, bytes) else page
        declared, _ = declared_url(f"{site.url}/a", syntax)
        return await Import(sampler, ImportLimits(**limits), declared, syntax).download(None)

    return download


@pytest.mark.parametrize("syntax", EXTENSIONS)
async def test_every_type_is_counted_to_its_end(syntax):
    status = await served(Page(document(syntax, 9000), syntax), syntax, deep=True)
    assert (gist(status), status.usability.shallow, status.triple_count) == ("usable", False, 9000)


@pytest.mark.parametrize("compression", STREAMED)
def test_every_stream_is_read(compression):
    parsed = streamed(NT, packed(LARGE[:-9], compression) + packed(LARGE[-9:] + SMALL, compression))
    assert (parsed.finding, parsed.triples) == ("data", 12_003)


@pytest.mark.parametrize("compression", ARCHIVES)
def test_damage_past_the_slice_is_an_error(compression):
    parsed = streamed(NT, packed(LARGE, compression)[:-5])
    assert parsed.finding == "syntax-error"
    assert f"{compression} archive is damaged" in parsed.message


@pytest.mark.parametrize(
    ("method", "piped"), [(zipfile.ZIP_DEFLATED, True), (zipfile.ZIP_STORED, True), (zipfile.ZIP_LZMA, False)]
)
async def test_every_member_of_a_zip_is_read_even_if_it_must_be_spooled(imported, method, piped):
    members = {"notes.txt": b"Hello", "a.nt": LARGE, "b.jsonld": document(JSONLD, 2), "c.ttl": b""}
    assert (await imported(zipped(members, method, piped=piped))).triple_count == 12_002
    broken = await imported(zipped(members | {"d/e.ttl": SMALL + BAD_LINE}, method, piped=piped))
    assert broken.error.startswith("Invalid Turtle in d/e.ttl on line 4")


@pytest.mark.parametrize(
    ("syntax", "old", "new", "line"),
    [
        (TTL, b"<urn:ship:8000>", b"<urn:ship 8000>", 8001),
        (XML, b"urn:ship:8000", b"urn:ship 8000", 8002),
        (XML, b'8000"><t:name>', b'8000"><t:nom>', 8002),
        (
            XML,
            b'<rdf:Description rdf:about="urn:ship:8000',
            b"\n" * 300_000 + b'<rdf:Description rdf:about="8 0',
            308_002,
        ),
        (JSONLD, b"urn:ship:8000", b"urn:ship 8000", 8002),
        (JSONLD, b'8000", ', b'8000" ', 8002),
    ],
    ids=range(6),
)
def test_an_error_gives_its_line_and_quotes_it(syntax, old, new, line):
    message = streamed(syntax, document(syntax, 9000).replace(old, new)).message
    assert f"on line {line}:" in message
    assert new.decode().strip() in message.partition("It reads:")[2]


@pytest.mark.parametrize(("before", "ending"), [(1, b"\n"), (7, b"\r\n"), (10, b"\n")])
async def test_splitting_over_processes_changes_no_error(imported, before, ending):
    body = (LARGE * before + BAD_LINE + LARGE * (10 - before) + BAD_LINE).replace(b"\n", ending)
    alone, split = await imported(body, parse_processes=1), await imported(body, parse_processes=3)
    assert alone.error == split.error
    assert f"on line {12_000 * before + 1}:" in split.error


async def test_splitting_over_processes_changes_no_count(imported):
    body = b"\xef\xbb\xbf" + HUGE + b'<urn:s> <urn:p> "' + b"x" * 2**21 + b'" .\n# end\n' + SMALL.rstrip()
    assert [(await imported(body, parse_processes=count)).triple_count for count in (1, 2)] == [120_004] * 2


@pytest.mark.parametrize("context_first", [True, False])
def test_a_long_json_ld_array_counts_the_same_in_any_key_order(context_first):
    members = [("@context", {"crew": "urn:t:crew"}), ("@id", "urn:ship"), ("crew", list(range(250_000, 290_000)))]
    body = json.dumps(dict(members if context_first else reversed(members))).encode()
    assert streamed(JSONLD, body).triples == 40_000


async def test_a_context_that_is_named_past_the_slice_is_fetched(site, imported):
    site.pages["/context"] = Page(b'{"@context": {"n": "urn:t:n"}}', JSONLD)
    body = json.dumps({"@graph": [{"n": n} for n in range(30_000)], "@context": "context"}).encode()
    assert (await imported(body, JSONLD)).triple_count == 30_000


@pytest.mark.parametrize("compression", [None, "gzip", "bzip2", "zip"])
async def test_the_fingerprint_is_the_one_that_the_probe_gives(site, sampler, imported, compression):
    body = packed(LARGE, compression)
    outcome = await imported(Page(type=BYTES, modified=None, stream=lambda: [body[:7], body[7:]]))
    seen = await probe(sampler, *declared_url(f"{site.url}/a", NT))
    assert outcome.fingerprint == seen.observation.fingerprint
    assert "sha256" in outcome.fingerprint


@pytest.mark.parametrize(
    ("page", "limits", "says"),
    [
        (Page(status=503), {}, "503"),
        (Page(WEB_PAGE, HTML), {}, "web page"),
        (Page(LARGE, NT, break_at=400_003), {}, "cut short"),
        (Page(packed(LARGE, "gzip"), NT, break_at=30_000), {}, "cut short"),
        (Page(LARGE, NT), {"max_download_bytes": 300_000}, "--max-download"),
        (Page(delay_s=60), {"max_time_s": 0.1}, "--max-import-time"),
        (Page(LARGE + b'<urn:s> <urn:p> "' + b"x" * 17 * 2**20 + b'" .', NT), {}, "16 MiB"),
    ],
)
async def test_a_failed_download_or_a_limit_is_no_verdict(imported, page, limits, says):
    outcome = await imported(page, **limits)
    assert (outcome.outcome, outcome.fingerprint) == ("aborted", None)
    assert says in outcome.error


@pytest.mark.parametrize(
    ("later", "wanted"),
    [
        (Page(LARGE + BAD_LINE, NT), "parse-error"),
        (Page(LARGE, NT, break_at=400_003), "network-error"),
        (Page(status=503), "usable deep-aborted"),
        (Page(status=429), "usable rate-limited"),
    ],
)
async def test_check_reports_what_the_download_met(later, wanted):
    first = iter([Page(LARGE, NT)])
    assert gist(await served(lambda _: next(first, later), NT, deep=True)) == wanted


async def test_a_small_file_is_not_downloaded_twice(site):
    site.pages["/a.nt"] = Page(SMALL, NT)
    (status,) = await checked(url=f"{site.url}/a.nt", deep=True)
    assert (status.verdicts[0].depth, status.triple_count, len(site.asked)) == ("deep", 3, 1)


@pytest.mark.parametrize(
    ("name", "content", "media_type", "wanted"),
    [
        ("my dump.nt.gz", packed(LARGE, "gzip"), None, ("usable", 12_000)),
        ("dump.zip", zipped({"a.rdf": document(XML, 2)}), None, ("usable", 2)),
        ("dump", SMALL, "TTL", ("usable", 3)),
        ("dump.ttl", b"", None, ("empty", 0)),
    ],
    ids=range(4),
)
async def test_a_local_file_is_parsed_to_its_end(tmp_path, name, content, media_type, wanted):
    (tmp_path / name).write_bytes(content)
    (status,) = await checked(file=tmp_path / name, media_type=media_type)
    assert (gist(status), status.triple_count) == wanted


@pytest.mark.parametrize(("name", "says"), [("absent.nt", "No such file"), ("dump.dat", "--media-type")])
async def test_a_local_file_that_cannot_be_checked_is_refused(tmp_path, name, says):
    (tmp_path / "dump.dat").write_bytes(bytes(range(256)))
    with pytest.raises(SourceError, match=says):
        await checked(file=tmp_path / name)


def test_the_command_names_the_broken_line_of_a_local_file(tmp_path):
    (tmp_path / "dump.nt").write_bytes(LARGE + BAD_LINE)
    done = command("check", "--deep", "--file", tmp_path / "dump.nt")
    assert done.returncode == 1
    assert "line 12001" in done.stdout


def test_the_command_names_the_type_of_an_archive_once(tmp_path):
    with zipfile.ZipFile(tmp_path / "ships.zip", "w") as archive:
        archive.writestr("ships.csv", "name,tons\nAlba,120\n")
    assert "ships.zip  application/zip · 1 row" in command("check", "--file", tmp_path / "ships.zip").stdout
