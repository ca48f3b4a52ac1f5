"""Keeping each model's arrangement for the next time it is opened."""

from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature
from stitchboard.model.support.errors import SaveError
from stitchboard.views.diagram.arrangement import read_arrangement, write_arrangement


class ArrangementFeature(Feature):
    def watch(self, document: Controller) -> None:
        """Reads the stored arrangement, and writes it after each change and each save."""
        workspace, canvas = document.workspace, document.view.canvas
        if workspace.path is not None:
            canvas.navigation.arrangement = read_arrangement(workspace.saved, workspace.path)
        if canvas.arrangement.plain:
            document.redraw()
        last_saved = (workspace.path, workspace.saved)

        def write() -> None:
            try:
                if workspace.path is not None:
                    write_arrangement(canvas.arrangement, workspace.saved, workspace.path)
            except SaveError as fault:
                document.said.emit(f"The positions will be lost when this tab closes. {fault}")

        def follow_save() -> None:
            nonlocal last_saved
            if last_saved != (workspace.path, workspace.saved):
                last_saved = (workspace.path, workspace.saved)
                write()

        canvas.arranged.connect(write)
        document.state.history_changed.connect(follow_save)
