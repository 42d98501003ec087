"""Finding the scrape targets that feed a query, and are down."""

import re
from collections.abc import Iterator

from kdqn_daemon.cloud.prometheus import Prometheus

_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`)"""
_MATCHERS = rf"\{{(?:{_STRING}|[^}}\"'`])*\}}"
_NAME = r"[A-Za-z_:][\w:]*+"
# All but the last alternative match what may look like a metric's name, and is none.
_TOKEN = re.compile(
    rf"""\#[^\n]* | {_STRING} | \[[^\]]*\] | \d[\w.]*
    | (?i:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)
    | (?i:and|or|unless|bool|offset|atan2|inf|nan|group_left|group_right)(?![\w:])
    | {_NAME}(?=\s*(?:\(|(?i:by|without)\s*\())
    | (?P<selector>{_NAME}(?:\s*{_MATCHERS})?|{_MATCHERS})""",
    re.VERBOSE,
)


def selectors(query: str) -> Iterator[str]:
    return (found["selector"] for found in _TOKEN.finditer(query) if found["selector"])


def down(server: Prometheus, query: str, at: float, seconds: float) -> list[str]:
    """Return those that failed a scrape in so many seconds, and fed the query within a day.

    One that Prometheus no longer scrapes, such as a deleted member, does not count.
    """
    fed = " or ".join(f"last_over_time({each}[1d])" for each in dict.fromkeys(selectors(query)))
    failed = f"min_over_time(up[{round(seconds)}s]) == 0 and up"
    found = server.instant(f"({failed}) and on (job, instance) ({fed})", at) if fed else []
    return sorted(labels["instance"] for labels, _ in found if "instance" in labels)
