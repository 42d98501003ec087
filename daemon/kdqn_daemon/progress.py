"""Progress bars for long work."""

from collections.abc import Iterable
from typing import TypeVar

import tqdm

T = TypeVar("T")


def track(items: Iterable[T], label: str, *, unit: str = "it", show: bool = True) -> Iterable[T]:
    """Yield items behind a bar on standard error, which appears only on a terminal."""
    return tqdm.tqdm(items, desc=label, unit=unit, leave=False, disable=None if show else True)


def bar(label: str, total: int) -> tqdm.tqdm:
    """Return such a bar, which shows only the share that is done and the time that is left."""
    form = "{l_bar}{bar}| {remaining} left"
    return tqdm.tqdm(
        desc=label, total=total, bar_format=form, leave=False, disable=None, smoothing=0
    )
