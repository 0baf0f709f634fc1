"""Other formats than RDF: a large table beside frictionless and pyarrow, huge files, and a mixed catalogue."""

import json
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import openpyxl
from PIL import Image

from benchmarks import corpus, nginx
from benchmarks.measure import Run, alternating, show, timed
from benchmarks.probing import CONCURRENCY, REGISTER
from benchmarks.release import beside_release
from benchmarks.tools import DISTHEALTH, SCRATCH
from disthealth_core.formats import guessed_format

ROWS = 5_000_000
# About a gigabyte each, and a workbook of three million cells.
_HUGE = {"csv": 19_000_000, "json": 9_000_000, "xml": 8_000_000, "xlsx": 600_000}
_SMALL_ROWS, _LARGE_ROWS = 60, 30_000
# Of every 20 distributions.
_MIX = ["csv"] * 5 + ["json"] * 3 + ["xlsx"] * 3 + ["geojson", "xml", "csv.zip", "ttl"] * 2 + ["pdf"]
_COLUMNS = ("id", "street", "planted", "height", "species")
_PYARROW = "import sys, pyarrow.csv as c; print(sum(batch.num_rows for batch in c.open_csv(sys.argv[1])))"


def table(runs: int, rows: int = ROWS) -> None:
    path, peers = _file(rows, "csv"), _peers()
    # frictionless refuses an absolute path unless it is trusted.
    validate = [str(peers / "frictionless"), "validate", "--trusted", "--json", str(path)]
    with nginx.serving() as port:
        contenders = {
            "us": partial(_check_deep, port, path, rows),
            "frictionless": partial(timed, validate, lambda out: json.loads(out)["tasks"][0]["stats"]["rows"] == rows),
            "pyarrow": partial(timed, [str(peers / "python"), "-c", _PYARROW, str(path)], lambda out: int(out) == rows),
        }
        found = alternating(contenders, runs)
        us = found.pop("us")
        beside = (f"{name} {run} ({run.seconds / us.seconds:.2f}x)" for name, run in found.items())
        show(f"check --deep of {rows:,} rows of CSV", us, *beside)
        beside_release("The same", partial(_check_deep, port, path, rows), runs)


def memory(_: int, divisor: int = 1) -> None:
    with nginx.serving() as port:
        for extension, rows in _HUGE.items():
            path = _file(rows // divisor, extension)
            run = _check_deep(port, path, None if extension == "xml" else rows // divisor)
            work = f"check --deep of {path.stat().st_size / 1e6:,.0f} MB of {extension.upper()}"
            show(work, run, f"largest process {run.largest_mb:.0f} MB")


def mixed(runs: int, size: int = REGISTER) -> None:
    with nginx.serving() as port:
        catalogues = {"mixed": _mixed_catalogue(size, port), "RDF": corpus.catalogue(size, port)[0]}
        found = alternating({name: partial(_check, path, size) for name, path in catalogues.items()}, runs)
    share = f"{found['RDF'].seconds / found['mixed'].seconds:.0%} of the rate for RDF"
    show(f"check of {size:,} in eight formats", found["mixed"], f"RDF alone {found['RDF']}", share)


def _check_deep(port: int, path: Path, records: int | None, program: str = DISTHEALTH) -> Run:
    def is_right(output: str) -> bool:
        (status,) = json.loads(output)["distributions"]
        verdict = status["verdicts"][0]
        return (verdict["valid"], verdict["depth"], status.get("recordCount")) == (True, "deep", records)

    target = ["--url", f"http://127.0.0.1:{port}/d/0/{path.name}", "--media-type", path.suffix[1:]]
    return timed([program, "check", "--deep", *target, "--allow-private", "--format", "json"], is_right)


def _check(dcat: Path, size: int) -> Run:
    command = [DISTHEALTH, "check", str(dcat), "--allow-private", "--concurrency", CONCURRENCY, "--format", "json"]
    return timed(command, lambda output: json.loads(output)["summary"]["states"]["usable"] == size)


def _peers() -> Path:
    folder = SCRATCH / "tables"
    if not (folder / "bin/frictionless").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", "frictionless", "pyarrow"], check=True)
    return folder / "bin"


def _mixed_catalogue(size: int, port: int) -> Path:
    """Laid out as the catalogue of RDF is: the same hosts and datasets, and one large file in 50."""
    lines = ["@prefix dcat: <http://www.w3.org/ns/dcat#> .", "@prefix dct: <http://purl.org/dc/terms/> ."]
    for number in range(size):
        turn, dataset = number // corpus.HOSTS, f"<https://example.org/dataset/{number * 10 // 66}>"
        extension, rows = _MIX[turn % len(_MIX)], _LARGE_ROWS if number % 50 == turn % 50 else _SMALL_ROWS
        path = corpus.dump(rows, extension) if extension == "ttl" else _file(rows, extension)
        url = f"http://127.0.0.{1 + number % corpus.HOSTS}:{port}/d/{number}/{path.name}"
        if number * 10 % 66 < 10:
            lines.append(f'{dataset} a dcat:Dataset ; dct:title "Set {number}" ; dct:publisher "Town {number % 150}" .')
        lines.append(f"{dataset} dcat:distribution <https://example.org/distribution/{number}> .")
        lines.append(
            f"<https://example.org/distribution/{number}> a dcat:Distribution ; "
            f'dcat:downloadURL <{url}> ; dcat:mediaType "{guessed_format(path.name)}" .'
        )
    path = SCRATCH / f"mixed{size}.ttl"
    path.write_text("\n".join(lines))
    return path


def _file(rows: int, extension: str) -> Path:
    path = corpus.FILES / f"{rows}.{extension}"
    if path.exists():
        return path
    corpus.FILES.mkdir(parents=True, exist_ok=True)
    part = path.with_suffix(".part")
    if extension == "xlsx":
        workbook = openpyxl.Workbook(write_only=True)
        sheet = workbook.create_sheet()
        for row in (_COLUMNS, *_trees(rows)):
            sheet.append(row)
        workbook.save(part)
    elif extension == "csv.zip":
        with zipfile.ZipFile(part, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("trees.csv", "".join(_text(rows, "csv")))
    elif extension == "pdf":
        Image.effect_noise((100, rows), 64).save(part, "PDF")
    else:
        with part.open("w") as file:
            file.writelines(_text(rows, extension))
    part.replace(path)
    return path


def _trees(rows: int) -> Iterator[tuple[int, str, str, float, str]]:
    for n in range(rows):
        yield n, f"Quay {n * 7919 % 10_007}, north", f"{1900 + n % 120}-03-{10 + n % 19}", n % 300 / 10, "Tilia"


def _text(rows: int, extension: str) -> Iterator[str]:
    opening, closing = {
        "csv": (",".join(_COLUMNS) + "\n", ""),
        "json": ("[\n", "]\n"),
        "geojson": ('{"type": "FeatureCollection", "features": [\n', "]}\n"),
        "xml": ('<?xml version="1.0"?>\n<trees>\n', "</trees>\n"),
    }[extension]
    yield opening
    for number, street, planted, height, species in _trees(rows):
        if extension == "csv":
            yield f'{number},"{street}",{planted},{height},{species}\n'
        elif extension == "xml":
            inside = f"<street>{street}</street><planted>{planted}</planted><height>{height}</height>"
            yield f'<tree id="{number}" species="{species}">{inside}</tree>\n'
        else:
            item = f'{{"id": {number}, "street": "{street}", "planted": "{planted}", "height": {height}, '
            item += f'"species": "{species}"}}'
            if extension == "geojson":
                point = '{"type": "Point", "coordinates": [4.35, 50.85]}'
                item = f'{{"type": "Feature", "geometry": {point}, "properties": {item}}}'
            yield f"{',' * bool(number)}{item}\n"
    yield closing
