"""Grammar for messages."""

import datetime


def counted(count: float, noun: str) -> str:
    """Return text such as "1 host" or "1,200 hosts"."""
    return f"{count:,.0f} {noun}{'s' * bool(count != 1)}"


def utc(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
