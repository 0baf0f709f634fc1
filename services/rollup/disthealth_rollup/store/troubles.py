"""When a distribution's trouble began and ended, and what is news in that. These are pure functions."""

from typing import NamedTuple, get_args

from disthealth.rule import Reason
from disthealth_core.exports.summary import Condition
from disthealth_core.messages.labels import label_of
from disthealth_core.messages.queries import NewsKind
from disthealth_rollup.fold.record import Record
from disthealth_rollup.views.status import is_failing, outcome_of, problem_of

WITHDRAWN = Condition("withdrawn", "withdrawn", None, None, failing=False)


class Troubles(NamedTuple):
    """A successor takes these over from its predecessor."""

    # When its condition last changed.
    moved_at: int = 0
    # When the trouble began that is not over yet, when that made it unusable, and the problem last given for that.
    failed_at: int | None = None
    broken_at: int | None = None
    problem: str | None = None
    mended_at: int | None = None
    withdrawn_at: int | None = None


def condition_of(record: Record) -> Condition:
    usability = record.usability
    state, label = usability.state if usability else "unknown", label_of(usability)
    problem = problem_of(record) if state == "unusable" else None
    return Condition(state, label, outcome_of(record), problem, is_failing(record))


def is_checked(condition: Condition) -> bool:
    return condition.label not in ("unchecked", "withdrawn")


def advance(
    troubles: Troubles, before: Condition, after: Condition, now: int, *, awaits_deep: bool
) -> tuple[Troubles, NewsKind | None]:
    if after == WITHDRAWN:
        return Troubles(moved_at=now, withdrawn_at=now), "withdrawn" if is_checked(before) else None
    troubles = troubles._replace(moved_at=now, withdrawn_at=None)
    if not is_checked(after):
        # What we may not judge has no trouble. A new URL, or one that is rate limited, keeps it until it is seen.
        return Troubles(moved_at=now) if after.outcome == "not-checked" else troubles, None
    was_failing = before.failing if is_checked(before) else troubles.failed_at is not None
    starts_failing: NewsKind | None = "failing" if after.failing and not was_failing else None
    failed_at = now if troubles.failed_at is None else troubles.failed_at
    if after.state == "unusable":
        broken_at = now if troubles.broken_at is None else troubles.broken_at
        # Another version that is broken in the same way is no news.
        return Troubles(now, failed_at, broken_at, after.problem), (
            starts_failing if after.problem == troubles.problem else "broken"
        )
    if troubles.broken_at is not None:
        # A new version of a broken file is not mended until it has been judged as deeply as the old one.
        is_unjudged = after.label == "reachable" and troubles.problem in get_args(Reason)
        if after.label == "changed" or after.failing or awaits_deep or is_unjudged:
            return troubles, starts_failing
        return Troubles(moved_at=now, mended_at=now), "mended"
    if after.failing:
        return Troubles(now, failed_at, mended_at=troubles.mended_at), starts_failing
    return Troubles(moved_at=now, mended_at=troubles.mended_at), "recovered" if was_failing else None
