"""The export of a build for FINN's own builder."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from stitchboard.app.features.folding import has_layers
from stitchboard.app.operations.finn_export import export_finn
from stitchboard.app.shell.commands import Command, Group
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.passes.flow.finn_export import FinnExport
from stitchboard.views.dialogs.finn_export import FinnExportDialog
from stitchboard.views.state import Work

_TITLE = "Export a FINN build"


class FinnExportFeature(Feature):
    def command_groups(self) -> Iterable[Group]:
        yield [
            Command(
                "hardware.export-finn",
                f"{_TITLE}…",
                self._ask,
                when=has_layers,
                alias="export-finn",
            )
        ]

    def _ask(self, document: Controller) -> None:
        folder = self.documents.folder() / f"{Path(document.workspace.name).stem}_finn"
        dialog = FinnExportDialog(self.parent, document.state, self.target, folder)

        def accepted() -> None:
            chosen = self.documents.folder() / (dialog.folder.path or folder)
            document.after_pending(partial(self.export, document, chosen, dialog.dialect))

        dialog.accepted.connect(accepted)
        dialog.open()

    def export(self, document: Controller, folder: Path, dialect: Dialect) -> None:
        workspace, target = document.workspace, self.target
        compute = partial(
            export_finn, workspace.model, workspace.analyser, folder, dialect, target.part,
            target.clock_ns,
        )  # fmt: skip

        def done(export: FinnExport) -> None:
            said = f"Exported the build for {dialect.label} to {folder}."
            self.messages.say(" ".join((said, *export.notes, export.command_for(folder))))

        failed = partial(self.messages.report_unfinished, _TITLE)
        document.request(
            Work((self, folder), _TITLE, compute, done, failed=failed, can_cancel=True)
        )
