"""The dialog with Vivado's utilisation and timing, layer by layer."""

from collections.abc import Mapping
from math import inf

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from stitchboard.model.parts import RESOURCES
from stitchboard.model.support.wording import listing
from stitchboard.passes.stitching.reports import VivadoReport, describe_timing, describe_usage
from stitchboard.views.dialogs.form import MARGINS, Dialog
from stitchboard.views.widgets.controls import button, column, label, row
from stitchboard.views.widgets.panel import hint
from stitchboard.views.widgets.sorted_table import SortedLine, SortedTable

_ABOUT_SLACK = "Slack is that of the worst listed path that ends in the layer."
_NO_LAYERS = (
    "The report names none of this model's layers. For figures by layer, use "
    "report_utilization -hierarchical, or list more paths in the timing report."
)


class _LayerTable(SortedTable[int]):
    """The report's figures for each layer."""

    LEAST_COLUMN_WIDTH = 96

    def __init__(self, report: VivadoReport, names: Mapping[int, str]) -> None:
        super().__init__("Layers")
        self.setObjectName("cells")
        counted = [r for r in RESOURCES if any(r in usage for usage in report.layers.values())]
        lines = []
        for place, (node, name) in enumerate(names.items()):
            if node in report.layers or node in report.slack_ns:
                counts = [report.layers.get(node, {}).get(resource) for resource in counted]
                cells = [("–", 0) if n is None else (f"{n:,.10g}", n) for n in counts]
                if report.slack_ns:
                    slack = report.slack_ns.get(node, inf)
                    cells.append(("–" if slack == inf else f"{slack:+.3f}", slack))
                lines.append(SortedLine(node, *zip((name, place), *cells, strict=True)))
        self.TITLES = ["Layer", *counted, *["Slack, ns"] * bool(report.slack_ns)]
        self.show_sorted(lines)

    def colour_of(self, row: int, column: int) -> str:
        return "error" if self.lines[row].keys[column] < 0 else "text"


class ReportDialog(Dialog):
    node_chosen = Signal(int)

    def __init__(self, parent: QWidget, report: VivadoReport, names: Mapping[int, str]) -> None:
        super().__init__(parent, f"Vivado's report: {listing(file.name for file in report.files)}")
        self.table = table = _LayerTable(report, names)
        table.picked.connect(self._announce)
        layout = column(gap=8, margins=MARGINS)
        if report.total:
            layout.addWidget(label(describe_usage(report), "strong", wrap=True))
        if report.timing is not None:
            style = "success" if report.timing.is_met else "error"
            layout.addWidget(label(describe_timing(report.timing), style, wrap=True))
        layout.addWidget(table if table.lines else hint(_NO_LAYERS), 1)
        note = _ABOUT_SLACK if report.slack_ns else ""
        layout.addLayout(row(label(note, "help"), None, button("Close", self.reject)))
        self.setLayout(layout)
        self.resize(840, min(190 + 22 * max(len(table.lines), 2), parent.height() - 80))

    def _announce(self) -> None:
        if (node := self.table.subject()) is not None:
            self.node_chosen.emit(node)
