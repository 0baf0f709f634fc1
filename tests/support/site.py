"""A loopback web server that answers as told, rightly or wrongly, and notes what it was asked."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

JANUARY = "Mon, 05 Jan 2026 10:00:00 GMT"
FEBRUARY = "Tue, 03 Feb 2026 09:00:00 GMT"


@dataclass
class Asked:
    method: str
    path: str
    query: str
    headers: Message
    body: bytes
    at: float


@dataclass
class Page:
    body: bytes = b""
    type: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    modified: str | None = JANUARY
    # Sent in place of the body, with no length.
    stream: Callable[[], Iterable[bytes]] | None = None
    delay_s: float = 0
    hang_up: bool = False
    # Promise the whole body, and close after this many bytes.
    break_at: int | None = None
    # The whole answer as it goes on the wire, in these pieces. The connection closes after it, or is reset.
    wire: Iterable[bytes] | None = None
    reset: bool = False


def redirect(location, status=302, **headers):
    return Page(status=status, headers={"Location": location, **headers})


class Site(ThreadingHTTPServer):
    """`pages` maps a path, or "*", to a Page or to a function of the request. Change it at any time."""

    request_queue_size = 512
    block_on_close = False

    def __init__(self, pages=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.pages = pages or {}
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.asked = []
        self.at_once = self.most_at_once = self.bytes_sent = 0
        self.counting, self.closed = threading.Lock(), threading.Event()

    def methods(self, path):
        return [asked.method for asked in self.asked if asked.path == path]

    def handle_error(self, *_):
        """Probes hang up when they have read enough."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site, (path, _, query) = self.server, self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        asked = Asked(self.command, unquote(path), query, self.headers, body, time.monotonic())
        with site.counting:
            site.asked.append(asked)
            site.at_once += 1
            site.most_at_once = max(site.most_at_once, site.at_once)
        page = site.pages.get(asked.path) or site.pages.get("*") or Page(status=404)
        page = page(asked) if callable(page) else page
        site.closed.wait(page.delay_s)
        with site.counting:
            site.at_once -= 1
        self.close_connection |= page.hang_up or page.break_at is not None
        if not page.hang_up:
            with suppress(OSError):
                self._send(page)

    do_HEAD = do_POST = do_GET

    def _send_wire(self, page):
        self.close_connection = True
        for piece in page.wire:
            self.wfile.write(piece)
        if page.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())

    def _send(self, page):
        if page.wire is not None:
            self._send_wire(page)
            return
        self.send_response(page.status)
        length = {"Transfer-Encoding": "chunked"} if page.stream else {"Content-Length": len(page.body)}
        for name, value in {
            "Content-Type": page.type,
            "Last-Modified": page.modified,
            **length,
            **page.headers,
        }.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if page.stream is None:
            self.wfile.write(page.body[: page.break_at])
            return
        for part in page.stream():
            if self.server.closed.is_set():
                return
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
            self.server.bytes_sent += len(part)
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
