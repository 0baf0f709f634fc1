"""What a response's headers say about its contents. Header names are lower case."""

import re
from collections.abc import Mapping
from urllib.parse import urljoin

_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s";,]*))')
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^",<])*+)')


def charset_of(headers: Mapping[str, str]) -> str | None:
    return _parameters(headers.get("content-type", "")).get("charset", "").strip("' ").lower() or None


def link_of(headers: Mapping[str, str], base: str, rel: str, media_type: str | None = None) -> str | None:
    """The absolute URL of the first `Link` with this relation, and with this type if one is asked for."""
    for target, written in _LINK.findall(headers.get("link", "")):
        parameters = _parameters(written)
        is_of_type = media_type is None or parameters.get("type", "").lower().startswith(media_type)
        if is_of_type and rel.lower() in parameters.get("rel", "").lower().split():
            try:
                return urljoin(base, target.strip())
            except ValueError:
                continue
    return None


def _parameters(text: str) -> dict[str, str]:
    return {name.lower(): quoted or plain for name, quoted, plain in reversed(_PARAMETER.findall(text))}
