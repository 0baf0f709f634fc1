"""`check --deep` beside N3.js, serdi and bare pyoxigraph, and its memory on very large dumps."""

import json
import shlex
import sys
from functools import partial

from benchmarks import corpus, nginx
from benchmarks.measure import Run, alternating, show, timed
from benchmarks.release import beside_release
from benchmarks.tools import DISTHEALTH, HERE, from_debian, node_peer

_SIZES = {"nt": 10_000_000, "ttl": 4_000_000, "rdf": 2_000_000}
# A gigabyte each of Turtle and RDF/XML.
_HUGE = {"nt": 50_000_000, "ttl": 21_000_000, "rdf": 13_000_000, "jsonld": 4_000_000}


def deep(runs: int) -> None:
    with nginx.serving() as port:
        for extension, triples in _SIZES.items():
            path, media_type = corpus.dump(triples, extension, gzipped=True), corpus.TYPES[extension]

            def counts_all(output: str, triples: int = triples) -> bool:
                return int(output) == triples

            contenders = {
                "us": partial(_check, port, triples, extension),
                "a tenth": partial(_check, port, triples // 10, extension),
                "pyoxigraph": partial(
                    timed, [sys.executable, str(HERE / "peers/bare.py"), str(path), media_type], counts_all
                ),
            }
            if extension != "rdf":
                n3 = [*node_peer("n3.mjs"), f"http://127.0.0.1:{port}/d/0/{path.name}", media_type]
                serdi, syntax = (
                    from_debian("/usr/bin/serdi", "serdi", "libserd-0-0"),
                    "ntriples" if extension == "nt" else "turtle",
                )
                pipeline = f"gzip -dc {shlex.quote(str(path))} | {shlex.quote(serdi)} -b -i {syntax} - | wc -l"
                contenders |= {
                    "N3.js": partial(timed, n3, counts_all),
                    "serdi": partial(timed, ["sh", "-c", pipeline], counts_all),
                }
            found = alternating(contenders, runs)
            us, tenth = found.pop("us"), found.pop("a tenth")
            peers = (f"{name} {run.seconds:.2f} s ({run.seconds / us.seconds:.2f}x)" for name, run in found.items())
            growth = f"ten times the size takes {us.seconds / tenth.seconds:.1f}x the time"
            show(f"check --deep of {triples:,} triples of {media_type}", us, *peers, growth)
            beside_release(f"The same of {media_type}", partial(_check, port, triples, extension), runs)


def memory(_: int) -> None:
    with nginx.serving() as port:
        for extension, triples in _HUGE.items():
            full, tenth = _check(port, triples, extension), _check(port, triples // 10, extension)
            sizes = f"largest process {full.largest_mb:.0f} MB, and {tenth.largest_mb:.0f} MB at a tenth"
            show(f"check --deep of {triples:,} triples of {corpus.TYPES[extension]}", full, sizes)


def _check(port: int, triples: int, extension: str, program: str = DISTHEALTH) -> Run:
    url = f"http://127.0.0.1:{port}/d/0/{corpus.dump(triples, extension, gzipped=True).name}"
    command = [program, "check", "--deep", "--url", url, "--allow-private", "--format", "json"]
    return timed(command, lambda output: json.loads(output)["distributions"][0]["tripleCount"] == triples)
