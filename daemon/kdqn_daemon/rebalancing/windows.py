"""The times of the week at which the daemon may start moves."""

import datetime
import re
import zoneinfo
from collections.abc import Sequence
from typing import NamedTuple

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
DAY_MINUTES = 24 * 60
_DAY, _TIME = f"({'|'.join(DAYS)})", r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
FORM = re.compile(rf"(?:{_DAY}(?:\s*-\s*{_DAY})?\s+)?{_TIME}\s*-\s*{_TIME}")


class Window(NamedTuple):
    days: tuple[int, ...]  # on which it opens; Monday is 0
    opens: int  # minutes after midnight
    minutes: int


def parse(text: str) -> Window:
    """Read "Mon-Fri 22:00-06:00", "Sun 00:00-24:00" or "01:00-05:00". Raises ValueError."""
    if not (found := FORM.fullmatch(text.strip().lower().replace("\N{EN DASH}", "-"))):
        raise ValueError(f"{text!r} is not a window such as Mon-Fri 22:00-06:00")
    first = DAYS.index(found[1] or "mon")
    last = DAYS.index(found[2] or found[1] or "sun")
    days = tuple((first + later) % 7 for later in range((last - first) % 7 + 1))
    opens, closes = (60 * int(found[n]) + int(found[n + 1]) for n in (3, 5))
    return Window(days, opens, (closes - opens) % DAY_MINUTES or DAY_MINUTES)


def time_zone(name: str) -> datetime.tzinfo:
    return datetime.UTC if name == "UTC" else zoneinfo.ZoneInfo(name)  # a system may have no tzdata


def is_open(windows: Sequence[Window], now: float, zone: str) -> bool:
    """With no windows, any time will do."""
    moment = datetime.datetime.fromtimestamp(now, time_zone(zone))
    minute = moment.weekday() * DAY_MINUTES + moment.hour * 60 + moment.minute
    return not windows or any(
        (minute - day * DAY_MINUTES - window.opens) % (7 * DAY_MINUTES) < window.minutes
        for window in windows
        for day in window.days
    )
