"""What never changes while the gateway runs: the web page, the badge element and the AsyncAPI document."""

import mimetypes
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.params import PathParameter

from disthealth_core.formats import NAMES
from disthealth_core.messages.events import encode
from disthealth_core.messages.outcomes import MEANINGS
from disthealth_gateway import asyncapi
from disthealth_gateway.inputs import GatewayRequest
from disthealth_gateway.responses import JSON, revalidated

_FOLDER = Path(__file__).parents[1] / "web"
# Python's own table, since the system's may be wrong. Before 3.12 it has an outdated type for scripts.
_TYPES = mimetypes.MimeTypes().types_map[True] | {".js": "text/javascript", ".mjs": "text/javascript"}
# Other sites embed or copy one file, as a classic script or as a module. So these are plain scripts, which need no
# imports, and a function around them keeps their names out of a site's globals.
_BADGE_SCRIPTS = ("/stream.js", "/badge/monitor.js", "/badge/element.js")
_FIXED: dict[str, Any] = {"include_in_schema": False, "needs_bus": False}


@get("/", **_FIXED)
async def get_page(request: GatewayRequest) -> Response[bytes]:
    return _file(request, "/index.html")


@get("/badge.js", **_FIXED)
async def get_badge_script(request: GatewayRequest) -> Response[bytes]:
    return _file(request, "/badge.js")


@get("/web/{name:path}", **_FIXED)
async def get_file(request: GatewayRequest, name: Annotated[str, PathParameter()]) -> Response[bytes]:
    return _file(request, name)


@get("/asyncapi.json", **_FIXED)
async def get_asyncapi(request: GatewayRequest) -> Response[bytes]:
    return revalidated(request, encode(asyncapi.describe()), JSON)


def _file(request: GatewayRequest, name: str) -> Response[bytes]:
    if name not in _files():
        raise NotFoundException
    return revalidated(request, *_files()[name])


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """All are read at once, so that a request never names a path on the disk, and an upgrade never mixes versions."""
    found = (path for path in _FOLDER.rglob("*.*") if path.suffix in _TYPES and path.is_file())
    files = {f"/{path.relative_to(_FOLDER)}": path.read_bytes() for path in found}
    files["/badge.js"] = b'(() => {\n"use strict";\n%b})();\n' % b"\n".join(files[name] for name in _BADGE_SCRIPTS)
    files["/meanings.js"] = b"export default %b;\n" % encode({code: one._asdict() for code, one in MEANINGS.items()})
    files["/format-names.js"] = b"export default %b;\n" % encode(NAMES)
    return {name: (content, _TYPES[Path(name).suffix]) for name, content in files.items()}


ROUTES = (get_page, get_badge_script, get_file, get_asyncapi)
