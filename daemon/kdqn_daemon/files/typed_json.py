"""JSON that our own processes write and read, as typed values."""

import functools
import json
from collections.abc import Set
from typing import Any, TypeVar

import pydantic

T = TypeVar("T")
_adapter: Any = functools.cache(pydantic.TypeAdapter)


def dumps(value: Any) -> str:
    """A dataclass becomes an object, and a set or a NamedTuple a list."""
    return json.dumps(value, default=lambda e: sorted(e) if isinstance(e, Set) else vars(e))


def parse(kind: type[T], value: Any) -> T:
    """Return what json.loads gave as that type. Raises pydantic.ValidationError."""
    return _adapter(kind).validate_python(value)
