"""Converts between a workspace and what its journal keeps. No Qt."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from stitchboard.app.workspace import Workspace
from stitchboard.model.children import held_child
from stitchboard.model.formats.loading import blank_model, load
from stitchboard.model.ir.history import RecoveredStep
from stitchboard.model.recovery.journal_thread import DocumentSource
from stitchboard.model.recovery.writer import UnsavedDocument
from stitchboard.model.saving.weights_on_disk import WeightsOnDisk
from stitchboard.model.storage.stamps import stamp_of
from stitchboard.model.support.errors import LoadError
from stitchboard.model.support.progress import Progress

_RECOVERED = "Recovered, up to: "


def journal_source(workspace: Workspace) -> DocumentSource:
    """Takes the present state, and leaves the search for its partitions to another thread."""
    history, files = workspace.history, workspace.analyser.files
    model, name, path = workspace.model, workspace.name, workspace.path
    home, title = workspace.analyser.home, history.steps[history.position].title
    memory, steps, analyser = workspace.memory, workspace.memory.steps_to(model), workspace.analyser
    own = {path: stamp_of(path)} if path else {}
    overtaken = dict.fromkeys(workspace.overtaken_files)

    def draft() -> UnsavedDocument:
        named = files.files_of(model, home)
        children = {file: stamp_of(file) for node, file in named if held_child(node)}
        since = dict.fromkeys(files.overtaken() & children.keys())
        bases = {**own, **children, **since, **overtaken}
        kept = memory.remembering(steps, analyser)
        return UnsavedDocument(kept, name, path, home.folders, title, bases, files.outside_data)

    return draft


class RecoveredWorkspace(Workspace):
    """A recovered document. Its first step is the file on disk, so Undo shows what changed."""

    def __init__(self, draft: UnsavedDocument, progress: Progress) -> None:
        on_disk = None
        with suppress(LoadError):
            on_disk = load(draft.path, progress, draft.outside_data) if draft.path else None
        super().__init__(on_disk or blank_model(), draft.path, draft.name)
        title = f"{_RECOVERED}{draft.last_change.removeprefix(_RECOVERED)}"
        step = RecoveredStep(draft.model, title)
        if on_disk is None:
            self.history.steps[:] = [step]
        else:
            self.history.push(step)
        self.weights_on_disk = WeightsOnDisk(draft.model, self.saved)
        self.analyser.home = self.analyser.home._replace(folders=tuple(draft.folders))
        self.analyser.files.outside_data = draft.outside_data
        self._bases = dict(draft.bases)

    def _overtaken_meanwhile(self) -> list[Path]:
        return [file for file, stamp in self._bases.items() if stamp_of(file) not in (None, stamp)]

    @property
    def changed_on_disk(self) -> bool:
        return super().changed_on_disk or self.path in self._overtaken_meanwhile()

    @property
    def overtaken_files(self) -> list[Path]:
        return list(dict.fromkeys([*super().overtaken_files, *self._overtaken_meanwhile()]))

    def save(self, *arguments: Any, **options: Any) -> list[str]:
        notes = super().save(*arguments, **options)
        self._bases = {}
        return notes
