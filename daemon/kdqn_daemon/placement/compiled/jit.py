"""How these functions are compiled."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from kdqn_daemon import compiling
from kdqn_daemon.compiling import F
from kdqn_daemon.placement.table import Sections, Table

_HERE = Path(__file__).parent
_OTHERS = ("features", "formulas", "room", "table", "../fleet/roster", "../fleet/usage")
_SOURCES = [*_HERE.glob("*.py"), *(_HERE.parent / f"{name}.py" for name in _OTHERS)]
_CACHE = compiling.cache_folder(_HERE, _SOURCES)
_OPTIONS: Any = {"fastmath": {"nnan", "nsz", "contract"}, "error_model": "numpy"}
_UNCALLABLE = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Python passes plain tuples, since numba needs 20 microseconds to tell the type of a named one.
SECTIONS = f"UniTuple(i8, {len(Sections._fields)})"

inline = numba.njit(**_OPTIONS | _UNCALLABLE)


def compiled(signature: str) -> Callable[[F], F]:
    return lambda function: compiling.cached(function, _CACHE, signature, **_OPTIONS)


# A loop over a tuple would pick each value through a switch, at three times the formulas' cost.
# So these build a chain of functions, which LLVM flattens.
@functools.cache
def reader(count: int) -> Any:
    """Return a function that reads so many rows of a column, as a tuple."""
    if not count:
        return inline(lambda table, host: ())
    earlier, row = reader(count - 1), count - 1
    return inline(lambda table, host: earlier(table, host) + (np.float64(table[row, host]),))  # noqa: RUF005


@functools.cache
def writer(count: int) -> Any:
    """Return a function that writes a tuple of so many values, from a row down."""
    rest = writer(count - 1) if count > 1 else inline(lambda values, inputs, row, host: None)

    def write(values: Any, inputs: Table, row: int, host: int) -> None:
        inputs[row, host] = values[0]
        rest(values[1:], inputs, row + 1, host)

    return inline(write)
