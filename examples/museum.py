"""A small museum's web site on loopback: a catalogue, good and bad files, and three that break and mend."""

import gzip
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TURTLE, N_TRIPLES, CSV, HTML = "text/turtle", "application/n-triples", "text/csv", "text/html"
# Each of the restless files is broken for this long, and then sound for as long.
SPELL_S = 16
# Path, declared type, dataset, publisher.
DISTRIBUTIONS = [
    ("paintings.ttl", TURTLE, "Paintings", "Harbour Museum"),
    ("paintings.csv", CSV, "Paintings", "Harbour Museum"),
    ("sparql", "application/sparql-query", "Paintings", "Harbour Museum"),
    ("ships.nt.gz", f"{N_TRIPLES}+gzip", "Ships", "Harbour Museum"),
    ("letters.nt", N_TRIPLES, "Letters", "City Archive"),
    ("maps.ttl", TURTLE, "Maps", "City Archive"),
    ("deeds.ttl", TURTLE, "Deeds", "City Archive"),
    ("coins.ttl", TURTLE, "Coins", "Numismatic Society"),
    ("medals.ttl", TURTLE, "Medals", "Numismatic Society"),
    ("photos.ttl", TURTLE, "Photographs", "Town Library"),
]


def catalogue() -> bytes:
    lines = ["@prefix dcat: <http://www.w3.org/ns/dcat#> .", "@prefix dct: <http://purl.org/dc/terms/> ."]
    for path, media_type, title, publisher in DISTRIBUTIONS:
        lines.append(f'<#{title}> a dcat:Dataset ; dct:title "{title}" ; dct:publisher "{publisher}" ;')
        lines.append(f'    dcat:distribution [ dcat:downloadURL <{path}> ; dcat:mediaType "{media_type}" ] .')
    return "\n".join(lines).encode()


def triples(count: int) -> bytes:
    return b"".join(b'<urn:item:%d> <http://purl.org/dc/terms/title> "Item %d" .\n' % (n, n) for n in range(count))


def answer(path: str, age_s: float) -> tuple[int, str, bytes]:
    def is_broken(from_s: int) -> bool:
        return age_s >= from_s and (age_s - from_s) // SPELL_S % 2 == 0

    match path:
        case "/catalog.ttl":
            return 200, TURTLE, catalogue()
        case "/paintings.ttl":
            return 200, TURTLE, triples(40)
        case "/paintings.csv":
            return 200, CSV, b"id,title\n1,View of the harbour\n"
        case "/sparql":
            return 200, "application/sparql-results+json", b'{"head": {"vars": []}, "results": {"bindings": []}}'
        case "/ships.nt.gz":
            return 200, "application/gzip", gzip.compress(triples(9000), mtime=0)
        case "/letters.nt":  # only the deep parse gets as far as its error
            return 200, N_TRIPLES, triples(9000) + b'<urn:item:last one> <urn:title> "Oops" .\n'
        case "/maps.ttl":
            return 200, TURTLE, triples(25) + b"<urn:map> dct:title 'No such prefix' .\n" * is_broken(8)
        case "/deeds.ttl":  # a transient failure, which counts only when the grace has run out
            return (503, HTML, b"<html>Back soon</html>") if is_broken(10) else (200, TURTLE, triples(12))
        case "/coins.ttl":
            return (200, HTML, b"<html>Please sign in</html>") if is_broken(14) else (200, TURTLE, triples(30))
        case "/medals.ttl":
            return 200, TURTLE, b""
    return 404, HTML, b"<html>Not found</html>"


class Handler(BaseHTTPRequestHandler):
    started = time.time()

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        status, media_type, body = answer(self.path.partition("?")[0], time.time() - self.started)
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Last-Modified", formatdate(self.started - 86_400, usegmt=True))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass


class Site(ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """A probe hangs up when it has read enough."""


def start() -> str:
    """Serve in the background, and give the catalogue's URL."""
    server = Site(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/catalog.ttl"
