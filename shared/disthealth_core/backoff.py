"""When to try again. Whatever waits longer after each failure takes its wait from here."""


def backoff_s(failures: int, first_s: float, longest_s: float) -> float:
    """`first_s` after the first failure in a row, and twice as long after each further one."""
    return min(first_s * 2.0 ** min(max(failures - 1, 0), 40), longest_s)
