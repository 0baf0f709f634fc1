"""Bot walls: services that answer a program with a challenge that only a browser can meet. We never try to.

These services also put their headers and scripts on ordinary pages and on plain refusals, so only the
marks of a challenge count.
"""

import re
from collections.abc import Mapping

# Challenges are small, and carry their marks early.
WALL_BYTES = 64 * 1024
_MARKS = {
    "Cloudflare": rb"cf_chl_opt|/cdn-cgi/challenge-platform/(?:h/\w+/)?orchestrate|cf-browser-verification"
    rb"|<title>\s*just a moment(?:\.\.\.|\xe2\x80\xa6)\s*</title>",
    "Anubis": rb"anubis_challenge|/\.within\.website/x/cmd/anubis/|<title>making sure you.{1,8}re not a bot",
    "AWS WAF": rb"gokuprops|awswafintegration\.(?:checkforcerefresh|savereferrer)",
    "Imperva": rb"incapsula incident id|<iframe[^<>]{0,200}_incapsula_resource|<title>\s*pardon our interruption",
    "DataDome": rb"\.captcha-delivery\.com",
}
# Ordinary pages load these too. They are a challenge on a page that shows nothing.
_SCRIPTS = {"Imperva": b"_incapsula_resource", "AWS WAF": b".awswaf.com/"}
# A page with more to read than this is about something else, such as bot walls.
_MOST_TEXT = 2500
_HIDDEN = re.compile(rb"<(script|style|title|noscript)\b.*?(?:</\1\s*>|\Z)|<[^>]*>?|\s+", re.DOTALL)


def wall_in_headers(headers: Mapping[str, str]) -> str | None:
    """The service's name. Header names are lower case."""
    if headers.get("cf-mitigated", "").lower() == "challenge":
        return "Cloudflare"
    if headers.get("x-amzn-waf-action", "").lower() in ("challenge", "captcha"):
        return "AWS WAF"
    if headers.get("x-vercel-mitigated", "").lower() == "challenge":
        return "Vercel"
    return "DataDome" if "x-dd-b" in headers else None


def wall_in_page(start: bytes) -> str | None:
    page = start[:WALL_BYTES].lower()
    if marked := next((name for name, marks in _MARKS.items() if re.search(marks, page)), None):
        return marked if len(_HIDDEN.sub(b"", page)) <= _MOST_TEXT else None
    scripted = next((name for name, script in _SCRIPTS.items() if script in page), None)
    return scripted if scripted and not _HIDDEN.sub(b"", page) else None
