"""The one CSV reader and writer. Every error names the file, the line and the column."""

import collections
import csv
import datetime
import gzip
import itertools
import logging
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text

LOG = logging.getLogger(__name__)
MAX_LINES, MAX_COLUMNS, MAX_CELLS = 5_000_000, 20_000, 100_000_000
MAX_LINE_LENGTH = 2**20
NAMES_SHOWN = 10
DELIMITERS = ",;\t|"
HEADER_SEARCH_LINES = 20
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234: a fraction or thousands?
FULLY_MARKED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")  # 1,234.5
NUMBER = re.compile(r"[\d.,' ]+([eE][+-]?\d+)?")
DATE = re.compile(r"\d{1,4}[-/. ](\d\d?[-/.]|[A-Za-z]{3,}[-/. ])\d")
TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4}|\d{9,}$")
WITH_UNIT = re.compile(r"([\d.,' ]*\d)\s*(%|(?![eE][+-]?\d)[^\W\d]\D*)")
UNKNOWN = {"undefined", "nan", "na", "n/a", "#n/a", "null", "none", "\\n"}
NULLS = {"NULL", "\\N"}  # in a column of names, where None or NA may be a name
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def heading_key(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


class Table:
    """Columns of text, converted on request."""

    def __init__(
        self, path: Path | str, columns: dict[str, list[str]], lines: list[int], delimiter: str
    ) -> None:
        self.path = path
        self._columns = columns
        self._lines = lines
        self._delimiter = delimiter

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def has(self, column: str) -> bool:
        return column in self._columns

    def distinct(self, columns: Iterable[str]) -> tuple["Table", list[int]]:
        """Return those columns without repeated rows, and the place of each row among the rest."""
        kept = {name: self._columns[name] for name in columns if self.has(name)}
        place_of: dict[tuple[str, ...], int] = {}
        places = [place_of.setdefault(r, len(place_of)) for r in zip(*kept.values(), strict=True)]
        firsts = np.unique(places, return_index=True)[1].tolist()
        cells = {name: [column[row] for row in firsts] for name, column in kept.items()}
        return Table(self.path, cells, [self._lines[n] for n in firsts], self._delimiter), places

    def error(self, row: int, column: str, problem: str) -> KdqnError:
        return KdqnError(f"{self.path}, line {self._lines[row]}, column {column}: {problem}")

    def require(self, holds: NDArray[np.bool_], column: str, problem: str) -> None:
        """Raise for the first row in which holds is false."""
        if not holds.all():
            row = int(np.argmin(holds))
            raise self.error(row, column, f"{self._columns[column][row]!r} {problem}")

    def text(self, column: str) -> list[str]:
        """Return a column's cells; those of an absent column are empty."""
        if not self.has(column):
            return [""] * len(self)
        cells = self._columns[column]
        meant = {cell: "" if cell in NULLS else _unguarded(cell) for cell in set(cells)}
        return [meant[cell] for cell in cells]

    def keys(self, column: str) -> list[str]:
        """Return a column of names, none of them empty or repeated."""
        first_row: dict[str, int] = {}
        for row, name in enumerate(self.text(column)):
            if not name:
                raise self.error(row, column, "the name is empty")
            if row == len(self) - 1 and TOTAL.fullmatch(name):
                raise self.error(row, column, f"{name!r} looks like a row of totals; remove it")
            if first_row.setdefault(name, row) != row:
                line = self._lines[first_row[name]]
                raise self.error(row, column, f"{name!r} is already on line {line}")
        return list(first_row)

    def warn_of_others(self, known: Collection[str]) -> None:
        """A heading that is spelt another way would otherwise pass for an absent column."""
        if unused := [name for name in self._columns if name not in known]:
            shown = ", ".join(map(repr, unused[:NAMES_SHOWN])) + ", ..." * (
                len(unused) > NAMES_SHOWN
            )
            LOG.warning("%s: these columns are not used: %s", self.path, shown)

    def numbers(
        self,
        column: str,
        *,
        minimum: float = 0,
        maximum: float = math.inf,
        blank: float | None = None,
    ) -> NDArray[np.float64]:
        """Return finite numbers. A cell with no value, or an absent column, is blank if given."""
        if blank is not None and not self.has(column):
            return np.full(len(self), blank, np.float64)
        cells = (
            self._columns.get(column, [""] * len(self)) if blank is None else self._values(column)
        )
        filled = np.ones(len(cells), bool) if all(cells) else np.array(list(map(bool, cells)))
        if blank is None:
            self.require(filled, column, "is empty, but a number is needed")
        values = self._parse(column, cells if filled.all() else [cell or "0" for cell in cells])
        self.require(np.isfinite(values), column, "is not a number")
        self.require(~filled | (values >= minimum), column, f"is below {minimum:g}")
        self.require(values <= maximum, column, f"is too large; the limit is {maximum:g}")
        return values if blank is None else np.where(filled, values, blank)

    def measurements(self, column: str) -> NDArray[np.float64]:
        """Return numbers, with NaN where a cell is empty or says that it is unknown."""
        return self.numbers(column, blank=math.nan)

    def drop_unit(self, column: str) -> None:
        """Remove a unit that follows each number, as in 12 req/s. It must be the same for all."""
        found = {row: WITH_UNIT.fullmatch(c) for row, c in enumerate(self._values(column)) if c}
        unit = next((each[2] for each in found.values() if each), None)
        for row, each in found.items() if unit else ():
            if not each or each[2] != unit:
                problem = f"is not in {unit}, as other cells are; export numbers without formatting"
                raise self.error(row, column, f"{self._columns[column][row]!r} {problem}")
            self._columns[column][row] = each[1]

    def _values(self, column: str) -> list[str]:
        return ["" if cell.lower() in UNKNOWN else cell for cell in self._columns.get(column, [])]

    def holds_dates(self, column: str) -> bool:
        first = next((cell for cell in self._values(column) if cell), "")
        return bool(DATE.match(first))

    def times(
        self, column: str, *, unit_seconds: float = 1, blank: float | None = None
    ) -> NDArray[np.float64]:
        """Return numbers as they are, or ISO 8601 dates (UTC by default) as units since 1970."""
        if not self.holds_dates(column):
            return self.numbers(column, blank=blank)
        values = np.empty(len(self))
        for row, cell in enumerate(self._values(column)):
            if not cell and blank is not None:
                values[row] = blank
                continue
            try:
                moment = datetime.datetime.fromisoformat(cell.replace("/", "-"))
            except ValueError:
                problem = f"{cell!r} is not an ISO date; write it as 2026-01-31T09:30:00"
                raise self.error(row, column, problem) from None
            moment = moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)
            values[row] = moment.timestamp() / unit_seconds
        return values

    def _parse(self, column: str, cells: list[str]) -> NDArray[np.float64]:
        joined = "".join(cells)
        marks = {mark for mark in ".," if mark in joined}
        # The delimiter tells which mark is the decimal one; the other might group thousands.
        doubtful = "." if self._delimiter == ";" else ","
        marked = [
            row for row, cell in enumerate(cells if doubtful in marks else ()) if doubtful in cell
        ]
        grouped = [row for row in marked if GROUPED.fullmatch(cells[row])]
        if grouped and (len(marks) == 2 or len(grouped) == len(marked)):
            problem = "may be a fraction or thousands; remove thousands separators, or add a digit"
            raise self.error(grouped[0], column, f"{cells[grouped[0]]!r} {problem}")
        if "," in marks:
            cells = [_ungrouped(cell).replace(",", ".") for cell in cells]
        try:
            return np.fromiter(map(float, cells), np.float64, len(cells))
        except ValueError:
            return np.array([_number(cell) for cell in cells])


def _ungrouped(cell: str) -> str:
    """With both marks in one number, the first can only group thousands."""
    found = FULLY_MARKED.fullmatch(cell)
    return cell.replace(found[1], "") if found else cell


def _number(cell: str) -> float:
    try:
        return float(re.sub(r"(?<=\d)[\s'](?=\d{3}\b)", "", cell).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def _lines(path: Path | str, body: str) -> Iterator[str]:
    """StringIO would hold a copy of the text, at four bytes a character."""
    for number, found in enumerate(re.finditer(r"[^\n]*\n|[^\n]+", body), 1):
        if found.end() - found.start() > MAX_LINE_LENGTH:
            raise KdqnError(f"{path}, line {number}: longer than {MAX_LINE_LENGTH:,} characters")
        yield found[0]


def _first_rows(path: Path | str, body: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each early line's index with every way to split it, the likeliest first."""
    for index, line in enumerate(itertools.islice(_lines(path, body), HEADER_SEARCH_LINES)):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if len(cells) > MAX_COLUMNS:
                raise KdqnError(f"{path}, line {index + 1}: more than {MAX_COLUMNS:,} columns")
            yield index, delimiter, cells


def _find_series(path: Path | str, body: str) -> tuple[int, str]:
    """Return the index and delimiter of the last line of words that rows of times follow."""
    lines: dict[int, tuple[str, bool]] = {}
    for index, delimiter, cells in _first_rows(path, body):
        if len(cells) > 1 and (filled := [cell.strip() for cell in cells if cell.strip()]):
            is_data = NUMBER.fullmatch(filled[0]) or DATE.match(filled[0])
            lines.setdefault(index, (delimiter, bool(is_data) or any(map(TIME.match, filled))))
    words = [index for index, (_, is_data) in lines.items() if not is_data]
    followed = [a for a, b in itertools.pairwise(lines) if a in words and b not in words]
    if not words:
        raise KdqnError(f"{path}: no header; the first line should name the time and the value")
    header = (followed or words)[-1]
    return header, lines[header][0]


def _find_header(
    path: Path | str, body: str, required: Sequence[str], advice: str
) -> tuple[int, str]:
    """Return the index and delimiter of the first line that has all the required headings."""
    closest = list(required)
    for index, delimiter, cells in _first_rows(path, body):
        headings = {heading_key(cell) for cell in cells}
        missing = [name for name in required if name not in headings]
        if not missing:
            return index, delimiter
        closest = min(closest, missing, key=len)
    problem = f"{path}: the header has no column {', '.join(closest)}"
    raise KdqnError(f"{problem}; {advice}" if advice else problem)


def read_table(
    path: Path | str, required: Sequence[str], *, advice: str = "", is_whole: bool = False
) -> Table:
    """Read a CSV file that has the required columns and at least one row.

    Headings may come in any order or letter case, below a title. Blank rows are skipped.
    advice is added to the error for a file that lacks a required column. People leave off a row's
    last empty cells, but with is_whole, a last row that does so and lacks its line end was cut.
    """
    return _read(path, lambda body: _find_header(path, body, required, advice), is_whole)


def read_series(path: Path | str) -> Table:
    """Read a CSV file of times and values, under any headings."""
    return _read(path, lambda body: _find_series(path, body))


def _read(
    path: Path | str, find_header: Callable[[str], tuple[int, str]], is_whole: bool = False
) -> Table:
    body = text.read_text(path, max_lines=MAX_LINES)
    try:
        skipped, delimiter = find_header(body)
    except csv.Error as error:
        raise KdqnError(f"{path}: not a CSV file: {error}") from error
    stream = itertools.islice(_lines(path, body), skipped, None)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    try:
        names = [heading_key(cell) for cell in next(reader)]
        if repeated := [name for name, n in collections.Counter(names).items() if name and n > 1]:
            raise csv.Error(f"column {repeated[0]} appears twice")
        if len(names) * body.count("\n") > MAX_CELLS:
            raise KdqnError(f"{path}: more than {MAX_CELLS:,} cells")
        every: list[str] = []
        lines = []
        for row in reader:
            if not any(row) or not any(cells := list(map(str.strip, row))):
                continue
            if len(cells) != len(names):
                if any(cells[len(names) :]):
                    raise csv.Error(f"{len(cells)} cells, but the header has {len(names)}")
                cells = cells[: len(names)] + [""] * (len(names) - len(cells))
            every += cells
            lines.append(skipped + reader.line_num)
        if is_whole and lines and 0 < len(row) < len(names) and not body.endswith("\n"):
            raise csv.Error(f"the file is cut short, after {len(row)} of {len(names)} cells")
    except csv.Error as error:
        raise KdqnError(f"{path}, line {skipped + reader.line_num}: {error}") from error
    if not lines:
        raise KdqnError(f"{path}: no rows below the header")
    named = {name: every[place :: len(names)] for place, name in enumerate(names) if name}
    return Table(path, named, lines, delimiter)


def guarded(cell: object) -> object:
    """Keep a spreadsheet from running a name as a formula. The reader undoes this."""
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(cell: str) -> bool:
    return cell.lstrip("'").startswith(FORMULA_STARTS) or cell.lstrip("'") in NULLS


def write_table(path: Path | str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file whole or not at all, gzipped if its name ends in .gz."""
    opener = gzip.open if str(path).endswith(".gz") else open
    with text.replacing(path) as scratch, opener(scratch, "wt", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        writer.writerows([guarded(cell) for cell in row] for row in rows)
