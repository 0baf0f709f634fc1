"""The end of a container that is larger than the slice: one Range request shows whether it is cut short."""

from collections.abc import Mapping

from disthealth_core.content.findings import Parsed
from disthealth_core.content.reader import Expected
from disthealth_core.content.registry import outermost_reader
from disthealth_core.content.shallow import with_ends
from disthealth_core.content.signatures import END_BYTES
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.ranges import part_in, takes_ranges
from disthealth_core.http.web import Answer, Visit
from disthealth_core.messages.fingerprint import content_length


async def judged_by_its_end(
    visit: Visit, asked: Mapping[str, str], served: Mapping[str, str], raw: bytes, expected: Expected, parsed: Parsed
) -> Parsed:
    """`asked` and `served` are the headers of the request for the start, and of its answer."""
    reader = None if parsed.conclusive else outermost_reader(raw, parsed.syntax)
    if reader is None:
        return parsed
    size, end = content_length(served), None
    if (reader.check_end or size is None) and takes_ranges(served):
        size, end = await _fetch_end(visit, asked, served) or (size, None)
    return with_ends(parsed, expected, raw, size, end)


async def _fetch_end(visit: Visit, asked: Mapping[str, str], served: Mapping[str, str]) -> tuple[int, bytes] | None:
    """The file's size and last bytes. None when the server will not give them, which is no fault."""

    async def use(answer: Answer) -> tuple[int, bytes] | None:
        part = part_in(answer, served)
        if part is None or (part.first, part.last) != (max(part.size - END_BYTES, 0), part.size - 1):
            return None
        end = await answer.read_up_to(END_BYTES + 1)
        return (part.size, end) if len(end) == part.size - part.first else None

    # Some stores know no suffix ranges, so the offsets are spelt out where they are known.
    size = content_length(served)
    wanted = f"{max(size - END_BYTES, 0)}-{size - 1}" if size else f"-{END_BYTES}"
    # The evidence and the final URL are those of the request for the file itself.
    trail = visit.trail
    try:
        return await visit.request("GET", use, {**asked, "Range": f"bytes={wanted}"})
    except RequestFailedError:
        return None
    finally:
        visit.trail = trail
