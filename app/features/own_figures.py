"""Colouring the graph by figures from the user's file."""

from functools import partial
from pathlib import Path

from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.own_figures import OwnFigures, read_figures
from stitchboard.views.diagram.overlay import Figures, Measure
from stitchboard.views.dialogs.form import FormDialog
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import dropdown

_FILES = "Figures by node (*.csv *.tsv *.txt *.json);;All files (*)"


class OwnFiguresFeature(Feature):
    def watch(self, document: Controller) -> None:
        document.state.measure_chosen.connect(partial(self._ask, document))

    def _ask(self, document: Controller, measure: Measure) -> None:
        if measure is Measure.FILE and (path := self.documents.choose_source("Colour by", _FILES)):
            self.read(document, path)

    def read(self, document: Controller, path: Path) -> None:
        work = partial(read_figures, path, document.workspace.model)
        done = partial(self._choose_column, document, path)
        failed = self.messages.reporter("The figures were not read")
        document.request(Work(self, path.name, work, done, failed=failed, can_cancel=True))

    def _choose_column(self, document: Controller, path: Path, found: OwnFigures) -> None:
        headings = list(found.columns)
        if len(headings) == 1:
            self._show(document, found, headings[0])
            return
        dialog, box = (
            FormDialog(self.parent, f"Colour by {path.name}", "Colour"),
            dropdown("Figure", headings),
        )
        dialog.form.addRow("Figure", box)
        dialog.accepted.connect(lambda: self._show(document, found, headings[box.currentIndex()]))
        dialog.open()

    def _show(self, document: Controller, found: OwnFigures, heading: str) -> None:
        figures = Figures(found.columns[heading], title=heading, are_seconds=found.are_seconds)
        document.state.supply_figures(Measure.FILE, lambda _: figures)
        document.state.colour_by(Measure.FILE)
        said = f"Coloured {plural(len(figures.values), 'node')}."
        if gaps := found.rows - len(figures.values):
            said += f" There is no number in {plural(gaps, 'row')}."
        if found.unmatched:
            said += f" No single node is called {listing(found.unmatched, 3)}."
        self.messages.say(said)
