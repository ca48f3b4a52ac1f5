"""The toolbar's choice of what the canvas is coloured by."""

from PySide6.QtWidgets import QWidget

from stitchboard.views.diagram.overlay import Measure
from stitchboard.views.document.view import DocumentView
from stitchboard.views.widgets.controls import dropdown, label, row


class ColourChooser(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.box = dropdown("Colour by", Measure, maxVisibleItems=len(Measure))
        self.box.setFixedWidth(132)
        self.setLayout(row(label("Colour by", "muted"), self.box))
        self.setFixedWidth(self.sizeHint().width() + 8)
        self._view: DocumentView | None = None
        self.box.textActivated.connect(lambda text: self.choose(Measure(text)))

    def bind(self, view: DocumentView | None) -> None:
        if self._view is not None:
            self._view.state.overlay_changed.disconnect(self._follow)
        self._view = view
        self.setEnabled(view is not None)
        if view is not None:
            view.state.overlay_changed.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        self.box.setCurrentText(self._view.state.measure if self._view else Measure.FAMILY)

    def choose(self, measure: Measure) -> None:
        if self._view is not None:
            self._view.state.choose_measure(measure)
            self._view.canvas.show_legend()
