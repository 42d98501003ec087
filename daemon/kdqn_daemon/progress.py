"""Progress bars for long work."""

from collections.abc import Iterable
from typing import TypeVar

import tqdm

T = TypeVar("T")


def track(items: Iterable[T], label: str, *, unit: str = "it", show: bool = True) -> Iterable[T]:
    """Yield items behind a bar on standard error, which appears only on a terminal."""
    return tqdm.tqdm(items, desc=label, unit=unit, leave=False, disable=None if show else True)
