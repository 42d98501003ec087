"""Puts the daemon's answers into words for a table. JSON and YAML keep their structure."""

import argparse
from collections.abc import Mapping
from typing import Any

STRUCTURED = ("json", "yaml")


def printable(text: object) -> str:
    """Keep a name from sending control codes to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class _Unknown(float):
    """A number, so that its column can still be sorted."""

    def __str__(self) -> str:
        return "unknown"


def cell(value: Any, formatter: str) -> Any:
    if value is None and formatter == "table":
        return _Unknown("-inf")
    if not isinstance(value, str):
        return value
    if formatter == "csv":
        from kdqn_daemon.files import tables

        return tables.guarded(value)
    return "\n".join(map(printable, value.split("\n")))


def goal(weights: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {weight:.2g}" for name, weight in weights.items() if weight)


def _words(name: str, value: Any) -> Any:
    if name == "goal":
        return goal(value)
    if isinstance(value, dict):
        return "\n".join(printable(f"{key}: {item}") for key, item in value.items())
    return "\n".join(map(printable, value)) if isinstance(value, list) else value


def fields(answer: Mapping[str, Any], args: argparse.Namespace) -> tuple[list[str], list[Any]]:
    if args.formatter in STRUCTURED:
        return list(answer), list(answer.values())
    return list(answer), [_words(name, value) for name, value in answer.items()]
