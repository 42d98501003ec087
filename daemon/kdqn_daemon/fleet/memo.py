"""Results that follow from one inventory, and so hold until it changes."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

REMEMBERED = 256
T = TypeVar("T")


class Memo:
    """Copies of a fleet share one. Another process starts with an empty one."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_known": {}}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what make() gives, which may depend on the inventory and the key alone."""
        if (found := self._known.get(key)) is None:
            if len(self._known) >= REMEMBERED:
                self._known.clear()
            self._known[key] = found = make()
        return cast(T, found)
