"""The table of a model's quantisers, by the harm that each does."""

from collections.abc import Sequence
from typing import ClassVar

from PySide6.QtCore import Signal

from stitchboard.passes.comparison.noise import decibels
from stitchboard.passes.comparison.sensitivity import Harm
from stitchboard.views.widgets.sorted_table import SortedLine, SortedTable

_MUCH_CLIPPED = 0.05


class SensitivityTable(SortedTable[Harm]):
    TITLES = ("Quantiser", "SQNR alone", "Clipped", "Of", "Levels")
    TEXT_COLUMNS = ("Levels", "Of")
    FIRST_SORTED_BY = 1
    FALLING = ("Clipped",)
    EXPLAINED: ClassVar = {
        "SQNR alone": "The outputs with only this quantiser, against those with none. "
        "The lowest does the most harm.",
        "Clipped": "The share of its inputs that lie beyond its lowest or its highest level.",
    }

    node_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__("Quantisers by harm")
        self.picked.connect(self._announce_node)

    def show_harms(self, harms: Sequence[Harm]) -> None:
        self.show_sorted([
            SortedLine(
                harm,
                (harm.label, decibels(harm.sqnr_db), f"{harm.clipped:.1%}", harm.kind, harm.levels),
                (harm.label, harm.sqnr_db, -harm.clipped, harm.kind, harm.levels),
            )
            for harm in harms
        ])  # fmt: skip

    def follow_nodes(self, selection: Sequence[object]) -> None:
        rows = (row for row, line in enumerate(self.lines) if line.subject.node in selection[-1:])
        self.follow(rows)

    def colour_of(self, row: int, column: int) -> str:
        is_clipping = self.lines[row].subject.clipped >= _MUCH_CLIPPED
        return "warning" if is_clipping and self.TITLES[column] == "Clipped" else "text"

    def _announce_node(self) -> None:
        if (harm := self.subject()) is not None:
            self.node_chosen.emit(harm.node)
