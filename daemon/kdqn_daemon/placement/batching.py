"""Runs arithmetic on rows in a few large numpy calls.

On a few hundred hosts a numpy call costs far more than its arithmetic, and the formulas make 200.
So they run once on symbols, which note each step. Steps of one kind that do not wait for each other
then share a call. Each value is rounded exactly as if the formulas had run on the rows themselves.
"""

import collections
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kdqn_daemon.placement.table import Table

Step = tuple[Any, ...]  # a ufunc, and its operands: symbols or constants
# What a formula may do with two single numbers. There Python is quicker than numpy.
_ON_NUMBERS: dict[np.ufunc, Callable[[float, float], float]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.minimum: min,
    np.maximum: max,
}


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for a row, which has a value for each host, or else for a single number."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, steps: dict[Step, "Symbol"], is_row: bool) -> None:
        self._steps, self.is_row = steps, is_row

    def __array_ufunc__(self, function: np.ufunc, _method: str, *operands: Any, **_: Any) -> Any:
        is_row = any(isinstance(each, Symbol) and each.is_row for each in operands)
        return self._steps.setdefault((function, *operands), Symbol(self._steps, is_row))

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on its values; use np.minimum or np.maximum")


def _batches(steps: dict[Symbol, Step]) -> Iterator[list[Symbol]]:
    """Take the step with the longest chain behind it, and all of its kind that are ready too."""
    chain: dict[Symbol, int] = collections.defaultdict(int)
    for result, step in reversed(steps.items()):
        for operand in step[1:]:
            chain[operand] = max(chain[operand], chain[result] + 1)
    waiting = dict(steps)
    while ready := [result for result, step in waiting.items() if waiting.keys().isdisjoint(step)]:
        function = steps[max(ready, key=chain.__getitem__)][0]
        batch = [result for result in ready if steps[result][0] is function]
        waiting = {result: step for result, step in waiting.items() if result not in batch}
        yield batch


class Program:
    """formula takes a list of so many rows and a list of so many numbers, and returns rows."""

    def __init__(self, formula: Callable[[list, list], list], rows: int, numbers: int) -> None:
        noted: dict[Step, Symbol] = {}
        given_rows = [Symbol(noted, is_row=True) for _ in range(rows)]
        given_numbers = [Symbol(noted, is_row=False) for _ in range(numbers)]
        results = formula(given_rows, given_numbers)
        on_rows = {result: step for step, result in noted.items() if result.is_row}
        on_numbers = {result: step for step, result in noted.items() if not result.is_row}

        used = dict.fromkeys([*(operand for step in noted for operand in step[1:]), *results])
        self._constants = [each for each in used if not isinstance(each, Symbol)]
        all_numbers = [*given_numbers, *self._constants, *on_numbers]
        self._on_numbers = [
            (_ON_NUMBERS[function], all_numbers.index(left), all_numbers.index(right))
            for function, left, right in on_numbers.values()
        ]

        # One table holds the given rows, the numbers that meet a row, and each batch in turn.
        beside_rows = {operand for step in on_rows.values() for operand in step} | {*results}
        self._is_spread = [each in beside_rows for each in all_numbers]
        spread = itertools.compress(all_numbers, self._is_spread)
        place = {each: row for row, each in enumerate([*given_rows, *spread])}
        self._number_rows, self._on_rows = slice(rows, len(place)), []
        for batch in _batches(on_rows):
            sources = np.array([[place[each] for each in on_rows[result][1:]] for result in batch])
            targets = slice(len(place), len(place) + len(batch))
            self._on_rows.append((on_rows[batch[0]][0], sources.T.copy(), targets))
            place |= {result: row for row, result in enumerate(batch, len(place))}
        self._height, self._results = len(place), np.array([place[each] for each in results])

    def run(self, rows: Sequence[Table], numbers: Sequence[float]) -> Table:
        """Return the formula's rows. The given ones may come in several blocks."""
        known = [*numbers, *self._constants]
        for operation, left, right in self._on_numbers:
            known.append(operation(known[left], known[right]))
        spread = np.fromiter(itertools.compress(known, self._is_spread), np.float32)
        values = np.empty((self._height, rows[0].shape[1]), np.float32)
        np.concatenate(rows, out=values[: self._number_rows.start])
        values[self._number_rows] = spread[:, None]
        for function, sources, targets in self._on_rows:
            taken = values.take(sources, 0)
            if len(taken) == 1:
                function(taken[0], out=values[targets])
            else:
                function(taken[0], taken[1], out=values[targets])
        return values.take(self._results, 0)
