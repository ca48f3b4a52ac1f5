"""The Hardware panel's rows, bars and meter readings, computed for every layer at once."""

from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural, printable
from stitchboard.passes.folding import columns
from stitchboard.passes.folding.estimates import NO_ESTIMATE, Estimate, Row

LOCK = columns.Column("", "Automatic folding leaves a locked layer as it is (L).", lambda *_: None)
COLUMNS = (LOCK, *columns.ALL[1:])
_SHORT = {"internal_decoupled": "decoupled", "internal_embedded": "embedded"}
_MEASURED_ROWS, _MEASURED_TEXTS = 300, 6


def short_value(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else _SHORT.get(str(value), str(value))


def indented(column: columns.Column, text: str) -> str:
    """The text, indented if it is a word, to keep it clear of the numbers before it."""
    return f"\N{EM SPACE}{text}" if text and column in columns.WORDS else text


def change_text(now: float, before: float) -> str:
    if now == before:
        return ""
    arrow, low, high = "↑" if now > before else "↓", min(now, before), max(now, before)
    if low and high >= 2 * low:
        return f"{arrow}{high / low:,.{0 if high >= 10 * low else 1}f}×"
    if not low or high - low < before / 200:
        return f"{arrow}{high - low:,.0f}" if high - low >= 1 else ""
    return f"{arrow}{(high - low) / before:.0%}"


class Listing(NamedTuple):
    """Which layers the table lists, and in what order."""

    shows_adapters: bool = False  # FIFOs and width converters
    sorted_by: int = -1  # a place in COLUMNS
    is_falling: bool = False


class Reading(NamedTuple):
    """What one resource's meter shows."""

    text: str = ""
    change: str = ""
    remarks: tuple[str, ...] = ()
    share: float = 0
    mark: float | None = None  # the baseline's share
    is_over: bool = False


class Sheet:
    """An estimate prepared for display. Making one is slow, so a task does it."""

    def __init__(
        self, estimate: Estimate, baseline: Estimate | None, listing: Listing, progress: Progress
    ) -> None:
        self.estimate, self.baseline, self.listing = estimate, baseline, listing
        layers = estimate.layer_rows
        self.rows = self._ordered()
        self.places = {row.node.id: place for place, row in enumerate(self.rows)}
        self.longest_texts = []
        for column in COLUMNS:
            progress.report("")
            texts = {self.text(row, column) for row in self.rows[:_MEASURED_ROWS]}
            self.longest_texts.append(sorted(texts, key=len)[-_MEASURED_TEXTS:])
        self.bars = {
            column: (_heights(estimate, layers, column), _heights(self.baseline, layers, column))
            for column in (columns.CYCLES, *columns.RESOURCES)
        }
        self.readings = [self._reading(kind) for kind in KINDS]
        self.remarks = estimate.remarks

    def before(self, row: Row, column: columns.Column) -> columns.Cell:
        old = self.baseline.by_node.get(row.node.id) if self.baseline else None
        return column.value(self.baseline, old) if self.baseline and old else None

    def text(self, row: Row, column: columns.Column) -> str:
        text = column.text(self.estimate, row)
        if text == NO_ESTIMATE and column in columns.RESOURCES[1:]:
            return "–"  # the first of the four says it
        if column.kind or column is columns.CYCLES:
            now, before = column.value(self.estimate, row), self.before(row, column)
            if isinstance(now, int) and isinstance(before, int) and now != before:
                return f"{text}  {change_text(now, before)}"
        return indented(column, printable(_SHORT.get(text, text)))

    def _ordered(self) -> list[Row]:
        estimate, (shows_adapters, sorted_by, is_falling) = self.estimate, self.listing
        rows = estimate.rows if shows_adapters else estimate.layer_rows or estimate.rows
        if sorted_by <= 0:
            return rows
        values = [(COLUMNS[sorted_by].value(estimate, row), row) for row in rows]
        ordered = []
        for kind in ((int, float), str, type(None)):  # figures first, whichever way they go
            alike = [pair for pair in values if isinstance(pair[0], kind)]
            ordered += sorted(alike, key=lambda pair: pair[0] or 0, reverse=is_falling)
        return [row for _, row in ordered]

    def _reading(self, kind: str) -> Reading:
        estimate, baseline = self.estimate, self.baseline
        resources, used = estimate.design.part.resources, estimate.built_total[kind]
        is_over, use = kind in estimate.exceeded, estimate.use_text(kind)
        missing = len(estimate.missing_converters) if kind == "LUT" else 0
        included = kind == "LUT" and estimate.converters_text
        to_come = f", with {plural(missing, 'converter')} to come" if missing else ""
        remarks = (
            f"{kind}: {use}",
            f"For {estimate.source}.",
            "It does not fit the device." if is_over else "",
            "" if resources else "The resources of this part are not known.",
            f"Included: {estimate.converters_text}." if included else "",
            estimate.caveat(kind),
            f"Baseline: {baseline.built_total[kind]:,}" if baseline else "",
        )
        return Reading(
            f"{kind.removesuffix('_18K')} {use}{to_come}",
            change_text(used, baseline.built_total[kind]) if baseline else "",
            remarks,
            1 if is_over else estimate.share(kind) or 0,
            baseline.share(kind) if baseline else None,
            is_over,
        )


def _heights(estimate: Estimate | None, rows: list[Row], source: columns.Column) -> Array:
    """The bar heights of the same layers in `estimate`; 0 where it has no figure."""
    found = (estimate.by_node.get(row.node.id) if estimate else None for row in rows)
    values = (source.value(estimate, row) if estimate and row else None for row in found)
    return np.array([value if isinstance(value, int) else 0 for value in values], float)
