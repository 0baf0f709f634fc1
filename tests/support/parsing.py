"""The shallow and the deep parse of some bytes, in the test's own process."""

from disthealth_core.content.judging import Judgement
from disthealth_core.content.reader import Expected, FileReading
from disthealth_core.content.shallow import parse_start
from disthealth_core.formats import BINARY, ZIP, format_named


def expected(name, **more):
    media_type = {"zip": ZIP, None: BINARY}.get(name) or format_named(name).media_type
    return Expected(media_type=media_type, url="http://ships.example/", **more)


def judged(name, raw, *, whole=True, describe=False, **more):
    return parse_start(raw.encode() if isinstance(raw, str) else raw, whole, expected(name, **more), {}, describe)


def streamed(name, raw, size=50_001):
    raw = raw.encode() if isinstance(raw, str) else raw
    reading = FileReading(expected(name), {}, advance=lambda _: None, is_shallow=False, describes=True)
    judgement = Judgement(reading, spool=False)
    return judgement.of(judgement.documents(raw[at : at + size] for at in range(0, len(raw), size)))


def described(name, raw):
    """The deep parse. A shallow one that reads the whole file must agree with it."""
    deep, shallow = streamed(name, raw, 997), judged(name, raw, describe=True)
    if shallow.conclusive:
        assert (gist(shallow), shallow.columns, shallow.data_digest) == (gist(deep), deep.columns, deep.data_digest)
    return deep


def gist(parsed):
    found = {"data": "valid", "syntax-error": "invalid"}.get(parsed.finding, parsed.finding)
    return " ".join(map(str, filter(None, (found, parsed.records, *(warning.code for warning in parsed.warnings)))))


def short(value):
    """For the name of a test."""
    return value[:30] if isinstance(value, str) else ""
