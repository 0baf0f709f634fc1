"""Answers that say nothing about the data: a bot wall, a rate limit, or a file that is still being made.

Each sign is a row in a table, with the source that shows it. We never try to pass a wall.
"""

import json
import re
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from disthealth_core.content.signatures import START_BYTES, is_web_page, text_start, without_gzip
from disthealth_core.formats import HTML
from disthealth_core.http.answer import Answer
from disthealth_core.http.failures import RequestFailedError, retry_after_s
from disthealth_core.messages.fingerprint import http_date

# Challenges are small, and carry their marks early.
_WALL_BYTES = 64 * 1024
# A page that drips must not hold up the verdict that its status already gives.
_LOOK_S = 2.0
# A page with more to read than this is about something else, such as bot walls.
_MOST_TEXT = 2500
# A note that asks us to wait has a sentence or two.
_NOTE_BYTES, _NOTE_TEXT = 2048, 300


class _Wall(NamedTuple):
    """These services also put their headers and scripts on ordinary pages, so only the marks of a refusal count."""

    name: str
    source: str
    # A header, and a pattern for its value.
    header: tuple[str, str] | None = None
    # In the page, in lower case.
    marks: bytes | None = None
    # Ordinary pages load this too. It is a challenge on a page that shows nothing.
    script: bytes | None = None


class _Sign(NamedTuple):
    source: str
    fits: Callable[[Any], object]


_WALLS = (
    _Wall(
        "Cloudflare",
        "Its header cf-mitigated, its pages for a challenge and for a block, and its error codes for a ban",
        header=("cf-mitigated", "challenge"),
        marks=rb"cf_chl_opt|/cdn-cgi/challenge-platform/(?:h/\w+/)?orchestrate|cf-browser-verification"
        rb"|<title>\s*just a moment(?:\.\.\.|\xe2\x80\xa6)\s*</title>|<title>\s*attention required! \| cloudflare"
        rb"|\Aerror code: 10(?:0[5-9]|1[02]|20)\s*\Z",
    ),
    _Wall(
        "Anubis",
        "Its page for a challenge",
        marks=rb"anubis_challenge|/\.within\.website/x/cmd/anubis/|<title>making sure you.{1,8}re not a bot",
    ),
    _Wall(
        "AWS WAF",
        "Its actions Challenge and CAPTCHA",
        header=("x-amzn-waf-action", "challenge|captcha"),
        marks=rb"gokuprops|awswafintegration\.(?:checkforcerefresh|savereferrer)",
        script=b".awswaf.com/",
    ),
    _Wall(
        "Imperva",
        "Its pages for an incident and for a challenge",
        marks=rb"incapsula incident id|<iframe[^<>]{0,200}_incapsula_resource|<title>\s*pardon our interruption",
        script=b"_incapsula_resource",
    ),
    _Wall("DataDome", "Its answer to a blocked request", header=("x-dd-b", ".*"), marks=rb"\.captcha-delivery\.com"),
    _Wall("Vercel", "Its header x-vercel-mitigated", header=("x-vercel-mitigated", "challenge")),
    _Wall(
        "F5",
        "The stock blocking page of BIG-IP, which comes with status 200, and the challenge of its bot defence",
        marks=rb"the requested url was rejected\.\s+(?:please consult|if you think)"
        rb"|\A(?=.*?support id).*?(?:<title>\s*request rejected|please enable javascript to view the page content)",
        script=b'window["bobcmn"]',
    ),
    # Its pages for a server that is down have such a reference too, under another title.
    _Wall(
        "Akamai",
        "The page Access Denied of its edge servers, and the challenge of its Bot Manager",
        marks=rb"\A(?=.*?<(?:title|h1)>\s*access denied).*?(?:reference(?:&#32;|\s)*+(?:&#35;|#)\s*\d|edgesuite)"
        rb"|/_sec/verify\?provider=interstitial",
    ),
    _Wall("Sucuri", "Its page for a blocked request", marks=rb"<title>\s*sucuri website firewall - access denied"),
)
_BY_HEADER = {wall.header[0]: (wall.name, re.compile(wall.header[1], re.I)) for wall in _WALLS if wall.header}
# F5's words may also stand alone, or in an object for clients that asked for JSON.
_BARE_PAGE = re.compile(
    rb"(?i)\s*+(?:<(?:title|meta|script|iframe)[\s>]|(?:\{[^\[}]{0,200}?)?the requested url was rejected)"
).match
_HIDDEN = re.compile(rb"<(script|style|title|noscript)\b.*?(?:</\1\s*>|\Z)|<[^>]*>?", re.DOTALL | re.I)

_REMAINING = ("x-ratelimit-remaining", "x-rate-limit-remaining", "ratelimit-remaining")
_TOO_MANY = re.compile(
    rb"(?i)too many requests|(?:rate|daily) ?limit ?(?:has been |was |is )?(?:exceeded|reached)|over_rate_limit"
    rb"|exceeded (?:a|the|your) (?:\w+ )?rate limit|out of (?:call volume|bandwidth) quota"
).search
# Each is given an answer with status 403.
_RATE_LIMITS = (
    _Sign("GitHub's REST API, for its primary limit", lambda answer: "0" in map(answer.headers.get, _REMAINING)),
    _Sign("GitHub's REST API, for its secondary limits", lambda answer: "retry-after" in answer.headers),
    _Sign("The errors of GitHub, Google and Azure", lambda answer: _TOO_MANY(_text_of(answer.start, _MOST_TEXT))),
)

_BEING_MADE = re.compile(
    r"(?i)\b(?:file|export|download|archive|data(?:set)?)\b[\w ]{0,20}? is (?:still |currently |now )?"
    r"(?:being (?:generated|prepared|created|built|made|exported|processed)|not (?:yet )?ready|in progress)"
    r"|\b(?:generating|preparing|while we (?:generate|prepare)) (?:the |your )?(?:file|export|download)"
).search
_COME_BACK = re.compile(r"(?i)(?:check|come) back|try again|please wait|not (?:yet )?ready").search
_UNDER_WAY = re.compile("pending|processing|queued|running|waiting|generating|preparing|building|inprogress").fullmatch
# Eurostat's SDMX API, for a large extraction.
_QUEUED = re.compile(rb"syncResponse\b.*<queued>", re.DOTALL).search
_STEPS_OF_EXPORT = ("exportingdata", "pagingdata", "convertingdata")
# Each is given the plain members of a small JSON object, and finds the object's state under "status".
_PROGRESS = (
    _Sign(
        "ArcGIS Hub, for its older downloads",
        lambda said: said["status"] == "processing" and ("processingtime" in said or "generating" in said),
    ),
    _Sign(
        "ArcGIS Hub's download API, and the job createReplica of ArcGIS REST",
        lambda said: (
            said["status"] in _STEPS_OF_EXPORT
            or (_UNDER_WAY(said["status"]) and ("progressinpercent" in said or "resulturl" in said))
        ),
    ),
    _Sign("Eurostat's statistics API", lambda said: "ASYNCHRONOUS_RESPONSE" in str(said.get("warning"))),
    _Sign("HydroShare, for a bag that is made on request", lambda said: said.get("bagstatus") == "Not ready"),
    _Sign(
        "ArcGIS Hub's download API, and other servers that say it in words",
        lambda said: (
            (_BEING_MADE(said["message"]) and (not said["status"] or _UNDER_WAY(said["status"])))
            or (_UNDER_WAY(said["status"]) and _COME_BACK(said["message"]))
        ),
    ),
)


async def refusal_in(answer: Answer) -> RequestFailedError | None:
    """Looks at the start of the body, unless that is a part from the middle of a file."""
    status, wall = answer.status, wall_in_headers(answer.headers)
    if status >= 300 or status == 202 or wall:
        await answer.look(_WALL_BYTES, _LOOK_S)
        wall = wall or wall_in_page(without_gzip(answer.start, _WALL_BYTES))
    elif status != 206 or answer.headers.get("content-range", "").startswith("bytes 0-"):
        await answer.look(START_BYTES)
        start = without_gzip(answer.start, START_BYTES)
        # Data may well mention a wall, and may be served as a page. A page may be served as anything.
        if _is_page(start) or (answer.served.media_type == HTML and text_start(start).startswith(b"<")):
            await answer.look(_WALL_BYTES, _LOOK_S)
            wall = wall_in_page(without_gzip(answer.start, _WALL_BYTES))
        if not wall and answer.is_whole and len(start) <= _NOTE_BYTES and says_not_ready(start):
            return _not_ready(answer, "The server answered that it is still making the file.")
    if wall:
        message = (
            f"A bot wall ({wall}) answered in place of the server, so the data was not seen. To let this check and "
            "other programs in, exempt the URL or the User-Agent disthealth from it."
        )
        return RequestFailedError("bot-wall", message, status=status)
    if status == 202:
        return _not_ready(answer, "The server answered 202 Accepted: it is still making the file.")
    if status == 403 and any(sign.fits(answer) for sign in _RATE_LIMITS):
        message = "The server answered 403 Forbidden, and says that its rate limit has been reached."
        return RequestFailedError("rate-limited", message, status=status, retry_after_s=_reset_s(answer.headers))
    return None


def wall_in_headers(headers: Mapping[str, str]) -> str | None:
    """The service's name."""
    for header, (name, value) in _BY_HEADER.items():
        if header in headers and value.fullmatch(headers[header]):
            return name
    return None


def wall_in_page(start: bytes) -> str | None:
    page = start[:_WALL_BYTES].lower()
    if marked := next((one for one in _WALLS if one.marks and re.search(one.marks, page, re.DOTALL)), None):
        return marked.name if len(_text_of(page)) <= _MOST_TEXT else None
    scripted = next((one for one in _WALLS if one.script and one.script in page), None)
    return scripted.name if scripted and not _text_of(page) else None


def says_not_ready(body: bytes) -> bool:
    """A record may have a status too, so a status alone is no sign."""
    text = text_start(body)
    if text.startswith(b"{"):
        return any(sign.fits(said) for sign in _PROGRESS) if (said := _progress_in(text)) else False
    if text.startswith(b"<") and _QUEUED(text):
        return True
    # With a second line, it could be a table.
    is_note = _is_page(text) or not (text.startswith((b"<", b"[")) or b"\n" in text.rstrip())
    return bool(is_note and _BEING_MADE(_text_of(text, _NOTE_TEXT).decode(errors="replace")))


def _is_page(start: bytes) -> bool:
    return is_web_page(start) or _BARE_PAGE(start) is not None


def _progress_in(text: bytes) -> dict[str, Any] | None:
    try:
        members = {_plain(name): value for name, value in json.loads(text).items()}
    except (ValueError, RecursionError):
        return None
    if any(isinstance(value, list) and value for value in members.values()):
        return None
    words = " ".join(str(members[name]) for name in ("message", "msg", "detail") if name in members)
    return members | {"status": _plain(str(members.get("status") or members.get("state") or "")), "message": words}


def _plain(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _text_of(page: bytes, most: int = _WALL_BYTES) -> bytes:
    """What a reader would see, or nothing if that is more than `most` characters."""
    text = b" ".join(_HIDDEN.sub(b" ", without_gzip(page, _WALL_BYTES)[:_WALL_BYTES]).split())
    return text if len(text) <= most else b""


def _not_ready(answer: Answer, message: str) -> RequestFailedError:
    wait_s = retry_after_s(answer.headers)
    return RequestFailedError(
        "not-ready", message, status=answer.status, retry_after_s=max(wait_s, 1) if wait_s else None
    )


def _reset_s(headers: Mapping[str, str]) -> float | None:
    """Some servers give the end of the limit as a Unix time, and others as the seconds that are left."""
    resets = (headers.get(name.replace("remaining", "reset"), "") for name in _REMAINING)
    reset = next((int(one) for one in resets if re.fullmatch("[0-9]{1,10}", one)), None)
    if "retry-after" in headers or reset is None:
        return retry_after_s(headers)
    now = date.timestamp() if (date := http_date(headers.get("date"))) else time.time()
    return min(max(reset - now, 0), 1e9) if reset > 1e9 else reset
