"""The dialog that asks for which FINN, and where, a build is to be written."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.support.errors import Error
from stitchboard.passes.dialects.conversion import require_convertible
from stitchboard.views.dialogs.form import PathField
from stitchboard.views.dialogs.project import BoardDialog
from stitchboard.views.state import DocumentState, Work
from stitchboard.views.widgets.controls import dropdown
from stitchboard.views.widgets.target import Target

_PURPOSE = (
    "Writes the model, its folding, its FIFO depths and a build script for FINN's own builder. "
    "The layers are converted for that FINN on the way, and this document stays as it is."
)


class FinnExportDialog(BoardDialog):
    def __init__(self, parent: QWidget, state: DocumentState, target: Target, folder: Path) -> None:
        super().__init__(parent, "Export a FINN build", _PURPOSE, target, "Export")
        assert state.analysis is not None
        self._state, self._analysis = state, state.analysis
        labels = [dialect.label for dialect in Dialect]
        self.finn = dropdown("FINN", labels, state.analysis.dialect.label)
        self.folder = PathField("Output folder", "", None, lambda: folder.parent)
        self.folder.setText(str(folder))
        self.form.addRow("Build with", self.finn)
        self.form.addRow("Output folder", self.folder.with_button())
        self.finn.currentIndexChanged.connect(self._check)
        self.target.changed.connect(self._check)  # a new choice clears the message
        self.part.answered.connect(self._check)
        self.finished.connect(lambda: state.work_withdrawn.emit(self))
        self.finn.setFocus()
        self._check()

    @property
    def dialect(self) -> Dialect:
        return list(Dialect)[self.finn.currentIndex()]

    def _check(self) -> None:
        """Says at once if that FINN lacks a layer."""
        analysis, dialect = self._analysis, self.dialect

        def show(fault: Error | None) -> None:
            self.refuse(str(fault or ""))
            self.go.setEnabled(fault is None)

        self._state.work_requested.emit(
            Work(
                self, "FINN's layers", lambda _: require_convertible(analysis, dialect), show, show
            )
        )

    def fault(self) -> str:
        return "Give the folder to write." * (self.folder.path is None)
