"""Which parameters of a URL are secrets, and URLs and texts without them."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

MASK = "***"
# Of a parameter's name, only its letters count, in lower case.
_SECRET_NAME = re.compile(
    # A token for paging, and a key that names a record, such as datasetKey, are no secrets.
    r"(?!.*(?:resumption|(?<!home)page|paging|pagination|next(?!cloud)|continuation|cursor|scroll))"
    r"(?!.*(?:dataset|record|resource|taxon|publisher|organi[sz]ation|org|layer|table|sort|primary|series|flow)key$)"
    r"(?:.*(?:key|keyid|token|secret|password|passwd|signature|credentials?|sessionid|sessid|ticket)"
    r"|auth|authorization|pass|pwd|sig|jwt|bearer|sid|session)"
)
# A parameter in any text, also after a semicolon, in a fragment or inside another parameter's value.
_NAME = re.compile(r"(?:[?&;#]|%3F|%26)((?:[\w.\[\]-]|%(?:2D|2E|5B|5D|5F)){1,60})(?:=|%3D)", re.IGNORECASE)
_VALUE = re.compile(r"[^&;#\s\"'<>]+")
_AFTER_SEMICOLON = re.compile(r";(([^=;&?/]+)=[^;&?/#]+)")
# Beside the signature itself, what S3, CloudFront, Google's and Azure's storage put into a signed link.
_SIGNING = re.compile(r"x-(?:amz|goog)-.*|expires?|exp|policy|key-pair-id|googleaccessid|s[et]|sk[et]|timestamp")
# A shorter key would match ordinary words and numbers.
_SHORTEST_LONE_KEY = 6


def is_secret(name: str) -> bool:
    return _SECRET_NAME.fullmatch(re.sub("[^a-z]", "", unquote(name[:100]).lower())) is not None


def is_part_of_signature(name: str) -> bool:
    """Whether a link that is signed anew has another value for this parameter. `name` is in lower case."""
    return is_secret(name) or _SIGNING.fullmatch(name) is not None


def split_secrets(url: str) -> tuple[str, list[str]]:
    """The URL without the secrets among its parameters, and those as they were written, such as `api_key=abc`."""
    address, _, query = url.partition("?")
    secrets = [part for part in query.split("&") if part.partition("=")[2] and is_secret(part.partition("=")[0])]
    if secrets:
        rest = "&".join(part for part in query.split("&") if part not in secrets)
        url = f"{address}?{rest}" if rest else address
    # Java's servers put the session into the path in this way, and some servers part their parameters so.
    secrets += (secret for secret, name in _AFTER_SEMICOLON.findall(url) if is_secret(name))
    return _AFTER_SEMICOLON.sub(lambda found: "" if is_secret(found[2]) else found[0], url), secrets


def without_secrets(url: str) -> str:
    return split_secrets(url)[0]


def secrets_in(text: str) -> list[str]:
    return [text[start:end] for start, end in _places(text)]


def masked(text: str, keys: Iterable[str] = ()) -> str:
    """With stars in place of the value of each secret parameter, and of the `keys` wherever they stand."""
    for start, end in reversed(_places(text)):
        text = text[:start] + MASK + text[end:]
    for key in keys:
        if len(key) >= _SHORTEST_LONE_KEY:
            text = text.replace(key, MASK).replace(unquote(key), MASK)
    return text


def _places(text: str) -> list[tuple[int, int]]:
    places: list[tuple[int, int]] = []
    for name in _NAME.finditer(text) if "=" in text or "%" in text else ():
        is_new = not places or name.start() >= places[-1][1]
        if is_new and is_secret(name[1]) and (value := _VALUE.match(text, name.end())):
            places.append(value.span())
    return places
