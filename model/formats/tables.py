"""Tables of samples in CSV files, as spreadsheets, pandas and numpy write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.storage.text_files import UnreadableFile, checked_file
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural, printable

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MOST_TABLE_BYTES = 512 << 20
_DELIMITERS = "\t;|, "  # the earlier wins, since commas also stand in numbers and spaces in names
_LINES_SAMPLED = 40
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be over a thousand, or under two
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GAP = re.compile(r"\D*|#.*")  # no figure at all, or a spreadsheet's error
_FEWEST_COUNTED = 4  # cells; a shorter first row of 0, 1, 2 is as likely to be a sample


@dataclass(frozen=True, eq=False)
class Table:
    headings: list[str]  # all empty if the file has no header
    numbers: Array  # rows × columns, with 0 in the columns of text
    texts: dict[int, list[str]]  # by column


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class _Refused(Exception):
    """A table that is not read. The message follows its name, and gives the way out."""


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


def read_table(path: Path, progress: Progress, allow_gaps: bool = False) -> Table:
    """With `allow_gaps`, an empty cell or a word such as n/a among numbers is read as NaN."""
    try:
        with (
            checked_file(path, MOST_TABLE_BYTES) as size,
            path.open(encoding="utf-8-sig", errors="replace", newline="") as stream,
        ):
            return _read(_reported(stream, size, progress), allow_gaps)
    except UnreadableFile as cause:
        raise InputError(str(cause)) from None
    except _Refused as cause:
        raise InputError(f"{path.name} {cause}") from None
    except csv.Error as cause:
        raise InputError(f"{path.name} is no table ({cause}). Check its quotes.") from None


def _reported(lines: Iterable[str], size: int, progress: Progress) -> Iterator[str]:
    done = 0
    for line in lines:
        progress.report("Reading the table", done / size)
        if "\0" in line:
            raise _Refused("is not UTF-8 text; it may be UTF-16. Save it as CSV in UTF-8.")
        done += len(line)
        yield line.replace("\N{MINUS SIGN}", "-")


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[_Row]:
    """The rows that hold something. np.savetxt writes its header as a comment."""
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield _Row(reader.line_num, stripped)


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _delimiter(head: Sequence[str]) -> str:
    """The delimiter that splits most of the first lines into cells of which some are numbers."""
    lines = [line for line in head if line.strip()]

    def splits(delimiter: str) -> int:
        rows = (row.cells for row in _rows(lines, delimiter))
        return sum(len(cells) > 1 and any(map(_is_number, cells)) for cells in rows)

    counts = {delimiter: splits(delimiter) for delimiter in _DELIMITERS}
    enough = (d for d, count in counts.items() if count and 2 * count >= max(counts.values()))
    return next(enough, ",")


def _is_header(first: _Row, second: _Row | None) -> bool:
    if second is None:
        return not any(map(_is_number, first.cells))
    pairs = list(zip(first.cells, second.cells, strict=False))
    over_numbers = [above for above, below in pairs if _is_number(below)]
    numbered = [cell for cell in over_numbers if _is_number(cell)]
    # pandas numbers the columns that have no name.
    is_counted = any(numbered == [str(n + at) for n in range(len(numbered))] for at in (0, 1))
    if len(numbered) == len(over_numbers):
        return len(numbered) >= _FEWEST_COUNTED and is_counted and numbered[0] == "0"
    return is_counted and len(numbered) != 1


def _start(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """The headings and the samples among the first rows, which may begin with a title."""
    usual = Counter(row.filled for row in reversed(rows)).most_common(1)[0][0]

    def is_title(row: _Row) -> bool:
        is_numbers = all(_is_number(cell) for cell in row.cells if cell)
        return not is_numbers and row.filled < usual - 1 + (usual <= 2)

    while len(rows) > 1 and (is_title(rows[0]) or _is_remark(rows[0], rows[1])):
        rows = rows[1:]
    first = _Row(rows[0].line, [rows[0].cells[0].lstrip("# "), *rows[0].cells[1:]])
    if rows[0].cells[0] == "#" and first.filled == usual == len(first.cells) - 1:
        first.cells.pop(0)
    below = rows[1:]
    if len(below) > 1 and not any(map(_is_number, (*first.cells, *below[0].cells))):
        below = below[1:] if any(map(_is_number, below[1].cells)) else below  # a row of units
    return (first.cells, below) if _is_header(first, next(iter(below), None)) else ([], rows)


def _is_remark(row: _Row, following: _Row) -> bool:
    """Whether the row is a comment that is not the header."""
    return row.cells[0].startswith("#") and not any(map(_is_number, following.cells))


class _Numbers:
    """Turns cells into numbers, and notes which decimal marks the file uses."""

    def __init__(self, delimiter: str) -> None:
        self._grouping = "." if delimiter == ";" else ","  # the mark that may group thousands
        self._marks: dict[str, tuple[int, str]] = {}  # each with its first line and cell
        self._is_decimal = False  # the grouping mark has stood where it cannot group

    def of(self, line: int, cells: list[str]) -> Array | None:
        """The row's numbers, or None if a cell holds something else."""
        joined = "\n".join(cells)
        for mark in filter(joined.__contains__, ".,"):
            if mark not in self._marks:
                self._marks[mark] = line, next(cell for cell in cells if mark in cell)
            if mark == self._grouping and not self._is_decimal:
                self._is_decimal = any(mark in c and not _GROUPED.fullmatch(c) for c in cells)
        try:
            values = np.array(joined.replace(",", ".").split("\n"), np.float64)
        except ValueError:
            return None
        return values if len(values) == len(cells) and np.isfinite(values).all() else None

    def check(self) -> None:
        if len(self._marks) > 1:
            (one, point), (other, comma) = self._marks["."], self._marks[","]
            raise _Refused(
                f"has both {point} (line {one:,}) and {comma} (line {other:,}). Save it with one "
                "decimal mark and no thousands separators."
            )
        if self._grouping in self._marks and not self._is_decimal:
            line, cell = self._marks[self._grouping]
            raise _Refused(
                f"has {cell} in line {line:,}, which may hold a decimal mark or a thousands "
                "separator. Save it with commas between the cells and no thousands separators."
            )


def _is_text(cells: Sequence[str], allow_gaps: bool) -> bool:
    words = [cell for cell in cells if cell and not _is_number(cell)]
    if allow_gaps:  # the word for a gap may fill most of a column, but it is always the same
        return len(set(words)) > sum(map(_is_number, cells))
    return 2 * len(words) > len(cells)


def _read(lines: Iterator[str], allow_gaps: bool) -> Table:
    head = list(islice(lines, _LINES_SAMPLED))
    delimiter = _delimiter(head)
    rows = _rows(chain(head, lines), delimiter)
    if not (first_rows := list(islice(rows, _LINES_SAMPLED))):
        raise _Refused("is empty. Give a table with numbers in its rows.")
    headings, first_rows = _start(first_rows)
    if not first_rows:
        raise _Refused("has a header and no rows. Give a table with numbers in its rows.")
    width = Counter(_width(row.cells) for row in first_rows).most_common(1)[0][0]
    if headings and _width(headings) == width - 1 and not any(headings[width - 1 :]):
        headings = ["", *headings]  # R gives its row names no heading
    if headings and _width(headings) > width:
        width = _width(headings)
    headings = [*headings, *[""] * width][:width]
    columns = zip(*([*row.cells, *[""] * width][:width] for row in first_rows), strict=True)
    texts = {at: list[str]() for at, cells in enumerate(columns) if _is_text(cells, allow_gaps)}
    numbers, parsed = _Numbers(delimiter), []
    for line, cells in chain(first_rows, rows):
        if cells[0].startswith("#") and len(cells) != width:  # a full row may begin with #N/A
            continue
        if len(cells) < width or any(cells[width:]):
            found = f"{plural(_width(cells), 'cell')} in line {line:,}"
            raise _Refused(f"has {found}, and {width:,} in the others. Mend or remove that line.")
        own = cells[:width]
        for at, words in texts.items():
            words.append(own[at])
            own[at] = "0" if own[at] else ""
        gaps = [at for at, cell in enumerate(own) if _GAP.fullmatch(cell)] if allow_gaps else []
        for at in gaps:
            own[at] = "0"
        if (values := numbers.of(line, own)) is None:
            raise _no_number(line, own, headings)
        values[gaps] = np.nan
        parsed.append(values)
    numbers.check()
    if not parsed:
        raise _Refused("has only comments. Give a table with numbers in its rows.")
    return Table(headings, np.stack(parsed), texts)


def _width(cells: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell), 0)


def _no_number(line: int, cells: list[str], headings: list[str]) -> _Refused:
    at = next(at for at, cell in enumerate(cells) if _Numbers(",").of(line, [cell]) is None)
    column = f"column {at + 1:,}" + (f" ({printable(headings[at][:40])})" if headings[at] else "")
    found = f"“{printable(cells[at][:40])}”, which is no number," if cells[at] else "an empty cell"
    return _Refused(f"has {found} in line {line:,}, {column}. Mend or remove that line.")
