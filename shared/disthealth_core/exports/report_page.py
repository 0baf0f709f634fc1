"""A report as one HTML page that needs nothing else: no script, no other file. Strangers' text is always escaped."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files

from msgspec import to_builtins

from disthealth.documents import Status
from disthealth_core.exports.report_charts import TROUBLES, bar, day_in_words, legend, trouble_by_day
from disthealth_core.exports.wording import in_time, percent
from disthealth_core.formats import NAMES
from disthealth_core.messages.queries import PeriodFigures, Section, Share
from disthealth_core.text import counted

# A page for people. The CSV and the JSON have every row.
LISTED = 500
_SHARES_LISTED = 15
HEADINGS: dict[Section, tuple[str, str]] = {
    "newlyBroken": ("Newly broken", "These became unusable in this period, and still are."),
    "stillBroken": ("Still broken", "These have been unusable since before this period."),
    "failing": ("Failing", "Requests for these fail. They will count as unusable when their grace ends."),
    "mended": ("Mended", "These were unusable, and were mended in this period."),
}
_NAMES = {
    "usable": "Usable",
    "reachable": "Reachable, contents not judged",
    "changed": "Changed, not judged yet",
    "unchecked": "Not checked",
    "invalid": "Invalid",
    "unreachable": "Unreachable",
    "failing": "Failing within grace",
}


def page_of(figures: PeriodFigures, lists: Mapping[Section, Sequence[Status]], page_url: str | None) -> str:
    title = escape(f"Distribution health: {figures.publisher}" if figures.publisher else "Distribution health")
    style = files(__package__).joinpath("report.css").read_text()
    labels = {label: count for label in _NAMES if (count := figures.labels.get(label))}
    parts = [
        f"<header><h1>{title}</h1><p>{_moment(figures.start)} to {_moment(figures.end)}</p>",
        f"<p>{escape(scope_of(figures))}</p></header>",
        _headline(figures),
        f"<section><h2>{counted(figures.total, 'distribution')} now</h2>{bar(labels, figures.total)}",
        legend({label: f"{_NAMES[label]}: {count:,}" for label, count in labels.items()}) + "</section>",
        f"<section><h2>The highest counts of each day</h2>{trouble_by_day(figures)}",
        legend({name: _NAMES[name] for name in TROUBLES}) + "</section>",
        _shares("Format", figures.formats),
        _shares("Host", figures.hosts),
        *(_list(section, listed, figures.counts[section], page_url) for section, listed in lists.items()),
        "<footer>Availability is the share of the monitored time in which requests succeeded. It leaves out time in "
        "which a distribution was withdrawn, or the monitor was stopped or offline. The time to repair runs from the "
        "first failure to the mend. Made by disthealth.</footer>",
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{style}</style></head>\n<body><main>\n"
        + "\n".join(parts)
        + "\n</main></body></html>\n"
    )


def scope_of(figures: PeriodFigures) -> str:
    """The filters, so that a report on a part is not taken for one on the whole."""
    given = to_builtins(figures.filters)
    named = (f"{'search' if name == 'q' else name} {value}" for name, value in given.items())
    return f"Only for {', '.join(named)}." if given else "For all monitored distributions."


def _headline(figures: PeriodFigures) -> str:
    tiles = {name: f"{figures.counts[section]:,}" for section, (name, _) in HEADINGS.items()}
    tiles |= {"Availability": percent(figures.availability)}
    tiles |= {"Median time to repair": in_time(figures.median_time_to_repair_s)}
    items = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in tiles.items())
    return f'<dl class="tiles">{items}</dl>'


def _shares(noun: str, shares: Sequence[Share]) -> str:
    if not shares:
        return ""
    rows = []
    for share in shares[:_SHARES_LISTED]:
        numbers = (f"{count:,}" for count in (share.total, share.usable, share.unusable, share.failing))
        cells = "".join(f"<td>{cell}</td>" for cell in (*numbers, percent(share.availability)))
        name = NAMES.get(share.name, share.name) if noun == "Format" else share.name
        rows.append(f'<tr><th scope="row">{escape(name)}</th>{cells}<td>{_share_bar(share)}</td></tr>')
    head = _head(noun, "Total", "Usable", "Unusable", "Failing", "Availability", "Share")
    more = f"<p>The {_SHARES_LISTED} with the most unusable distributions.</p>" * (len(shares) > _SHARES_LISTED)
    key = legend({"unreachable": "Unusable", "failing": _NAMES["failing"], "usable": "Usable", "rest": "Not judged"})
    table = f'<div class="wide"><table class="shares">{head}<tbody>{"".join(rows)}</tbody></table></div>'
    return f"<section><h2>By {noun.lower()}</h2>{more}{table}{key}</section>"


def _share_bar(share: Share) -> str:
    """What fails within grace keeps its state. It is taken from the usable, so that a dead host is not all green."""
    failing = min(share.failing, share.total - share.unusable)
    sound = min(share.usable, share.total - share.unusable - failing)
    return bar({"unreachable": share.unusable, "failing": failing, "usable": sound}, share.total)


def _list(section: Section, listed: Sequence[Status], count: int, page_url: str | None) -> str:
    name, meaning = HEADINGS[section]
    heading = f'<section class="list"><h2>{name} ({count:,})</h2>'
    if not listed:
        return f"{heading}<p>None.</p></section>"
    if count > len(listed) == LISTED:
        meaning += f" The first {LISTED} are listed here, and the report in CSV has them all."
    head = _head("Distribution", "State" if section == "mended" else "Problem and remedy", _time_heading(section))
    rows = "\n".join(_row(status, section, page_url) for status in listed)
    return f"{heading}<p>{meaning}</p><table>{head}<tbody>{rows}</tbody></table></section>"


def _row(status: Status, section: Section, page_url: str | None) -> str:
    probe, datasets = status.reachability, status.datasets
    title = escape(next((one.title for one in datasets if one.title), "Untitled dataset"))
    if page_url is not None:
        title = f'<a href="{escape(page_url.rstrip("/"))}/#/distributions/{escape(status.id)}">{title}</a>'
    publishers = ", ".join(dict.fromkeys(filter(None, (one.publisher or one.publisher_iri for one in datasets))))
    what = f'<b>{title}</b><span class="url">{escape(status.url)}</span><small>{escape(publishers)}</small>'
    state, message, remedy, time = _NAMES[status.label], status.message, status.remedy, status.since
    if section == "failing" and probe:
        state, message, time = "Failing", probe.message, probe.grace_ends_at
    elif section == "mended":
        remedy = None
    why = f"<b>{state}</b>{escape(message or '')}<small>{escape(remedy or '')}</small>"
    when = (
        f'<td data-name="{_time_heading(section)}">{day_in_words(time.astimezone(UTC))}</td>' if time else "<td></td>"
    )
    return f"<tr><td>{what}</td><td>{why}</td>{when}</tr>"


def _time_heading(section: Section) -> str:
    return "Grace ends" if section == "failing" else "Since"


def _head(*names: str) -> str:
    return "<thead><tr>" + "".join(f'<th scope="col">{name}</th>' for name in names) + "</tr></thead>"


def _moment(time: datetime) -> str:
    time = time.astimezone(UTC)
    return f"{day_in_words(time)}, {time:%H:%M} UTC"
