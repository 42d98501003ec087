"""What a check reports. A check that yields nothing has passed."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    result: Literal["fault", "warning", "skipped", "ok"]
    problem: str = ""
    fix: str = ""


def fault(problem: str, fix: str) -> Finding:
    return Finding("fault", problem, fix)


def warning(problem: str, fix: str) -> Finding:
    return Finding("warning", problem, fix)


def skipped(why: str, fix: str = "") -> Finding:
    return Finding("skipped", why, fix)


def note(fact: str, choice: str = "") -> Finding:
    """Nothing is wrong, but the operator should know."""
    return Finding("ok", fact, choice)
