"""The course of a distribution's troubles, and what is news in it. These are pure functions."""

from typing import NamedTuple

from disthealth_core.exports.summary import Condition
from disthealth_core.messages.queries import NewsKind
from disthealth_rollup.fold.record import Record
from disthealth_rollup.views.status import is_failing, label_of, outcome_of, problem_of

WITHDRAWN = Condition("withdrawn", "withdrawn", None, None, failing=False)


class Course(NamedTuple):
    # When its condition last changed.
    moved_at: int = 0
    # When the trouble began that is not over yet, and when that made it unusable.
    failed_at: int | None = None
    broken_at: int | None = None
    mended_at: int | None = None
    withdrawn_at: int | None = None


def condition_of(record: Record) -> Condition:
    usability = record.usability
    state, label = usability.state if usability else "unknown", label_of(usability)
    problem = problem_of(record) if state == "unusable" else None
    return Condition(state, label, outcome_of(record), problem, is_failing(record))


def is_checked(condition: Condition) -> bool:
    return condition.label not in ("unchecked", "withdrawn")


def advance(course: Course, before: Condition, after: Condition, now: int) -> tuple[Course, NewsKind | None]:
    if after == WITHDRAWN:
        return Course(moved_at=now, withdrawn_at=now), "withdrawn" if is_checked(before) else None
    if not is_checked(after):
        return Course(moved_at=now), None
    failed_at = now if course.failed_at is None else course.failed_at
    starts_failing: NewsKind | None = "failing" if after.failing and not before.failing else None
    if after.state == "unusable":
        is_new = (before.label, before.problem) != (after.label, after.problem)
        broken_at = now if course.broken_at is None else course.broken_at
        return Course(now, failed_at, broken_at), "broken" if is_new else starts_failing
    if course.broken_at is not None:
        # A new version of a broken file is not mended until it has been judged.
        if after.label == "changed" or after.failing:
            return course._replace(moved_at=now), starts_failing
        return Course(moved_at=now, mended_at=now), "mended"
    if after.failing:
        return Course(now, failed_at, mended_at=course.mended_at), starts_failing
    return Course(moved_at=now, mended_at=course.mended_at), "recovered" if before.failing else None
