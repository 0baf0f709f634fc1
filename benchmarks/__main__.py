import argparse
import os
import platform

from benchmarks import catalogues, exports, formats, libraries, notices, parsing, probing, relay, serving, storing
from benchmarks.tools import SCRATCH

BENCHMARKS = {
    "help": probing.start_up,
    "shallow": probing.shallow,
    "latency": probing.latency,
    "deep": parsing.deep,
    "memory": parsing.memory,
    "table": formats.table,
    "huge-files": formats.memory,
    "mixed": formats.mixed,
    "exports": exports.load_on_host,
    "list": catalogues.listing,
    "scaling": catalogues.scaling,
    "catalog-service": catalogues.service,
    "national": catalogues.national,
    "replay": serving.replay,
    "live": serving.live,
    "relay": relay.idle_relay,
    "million": serving.million,
    "notices": notices.dead_host,
    "storing": storing.storing,
    "libraries": libraries.bypasses,
}

parser = argparse.ArgumentParser(prog="make bench ARGS=", description="Measure disthealth beside its peers.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; all when none is named")
parser.add_argument("--runs", type=int, default=3, help="runs of each contender, of which the median counts")
arguments = parser.parse_args()
if unknown := set(arguments.names) - BENCHMARKS.keys():
    parser.error(f"there is no benchmark {min(unknown)}")
SCRATCH.mkdir(exist_ok=True)
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}; medians of {arguments.runs}")
for name in arguments.names or BENCHMARKS:
    BENCHMARKS[name](arguments.runs)
