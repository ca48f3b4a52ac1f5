"""Notices that an open file has changed on disk, and offers to read it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QBoxLayout, QPushButton

from stitchboard.app.features.model_diff import ModelDiffFeature
from stitchboard.app.features.projects import ProjectsFeature
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.app.workspace import Workspace
from stitchboard.model.storage.stamps import Stamp, stamp_of
from stitchboard.model.support.wording import printable
from stitchboard.views.widgets.notice import Notice

# Builds run in containers and on network disks, from which no change is announced.
_POLL_MS = 700
_UPDATE = "Update the design…"


@dataclass
class _Watch:
    notice: Notice
    seen: Sequence[str | Stamp | None] = ()  # at the last look
    offered: Sequence[str | Stamp | None] = ()
    lacks_weights: bool = False
    is_deleted: bool = False


def _news(workspace: Workspace) -> tuple[list[Path], str]:
    """The files that have changed, and the sentence to end their notice with."""
    if lost := workspace.lost_weights:
        return lost, "has changed on disk; its old weights are gone."
    if workspace.path and workspace.is_deleted:
        return [workspace.path], "has been moved or deleted. Save the model to keep it."
    return workspace.overtaken_files, "has changed on disk."


def _follow(document: Controller, watch: _Watch) -> None:
    """Updates what depends on the files: Problems, the tab's mark and the journal."""
    lacks_weights, is_deleted = bool(document.workspace.lost_weights), document.workspace.is_deleted
    if lacks_weights or watch.lacks_weights:
        document.redraw()
    if is_deleted != watch.is_deleted:
        document.state.history_changed.emit()
    watch.lacks_weights, watch.is_deleted = lacks_weights, is_deleted


class ReloadFeature(Feature):
    def __init__(
        self, context: FeatureContext, model_diff: ModelDiffFeature, projects: ProjectsFeature
    ) -> None:
        super().__init__(context)
        self._model_diff, self._projects = model_diff, projects
        self._watches: WeakKeyDictionary[Controller, _Watch] = WeakKeyDictionary()
        timer = QTimer(self.parent, interval=_POLL_MS)
        timer.timeout.connect(self.look)
        timer.start()

    def look(self) -> None:
        documents = self.documents
        front = documents.front
        if front is None or (root := documents.partitions.root_of(front)).has_pending:
            return
        if root.workspace.has_outdated_child and not self.tasks.running:
            root.redraw()
            documents.partitions.follow(root)
        files, news = _news(root.workspace)
        is_own, is_due = bool(files), root.workspace.has_new_export
        export = root.workspace.export if is_due and self._projects.can_update(root) else None
        files = files or list(filter(None, [export]))
        if not files:
            if front in self._watches and self._watches[front].offered:
                self._watches[front].notice.hide()
                self._watches[front].offered = ()
                _follow(root, self._watches[front])
            return
        watch, stamp = self._watch_of(front), [news, *map(stamp_of, files)]
        is_settled, watch.seen = stamp == watch.seen, stamp  # and no longer being written
        if is_settled and stamp != watch.offered:
            watch.offered = stamp
            watch.notice.line.setText(printable(f"{files[0].name} {news}"))
            for action in watch.notice.findChildren(QPushButton):
                can_reload = is_own and not root.workspace.is_deleted
                action.setVisible(export is not None if action.text() == _UPDATE else can_reload)
            watch.notice.show()
            _follow(root, watch)

    def _watch_of(self, document: Controller) -> _Watch:
        if document not in self._watches:
            layout = document.view.layout()
            assert isinstance(layout, QBoxLayout)
            actions = {"Changes…": partial(self._act, False), "Reload": partial(self._act, True)}
            notice = Notice({**actions, _UPDATE: self._update})
            layout.insertWidget(0, notice)
            self._watches[document] = _Watch(notice)
        return self._watches[document]

    def _update(self) -> None:
        if (front := self.documents.front) is not None:
            self._projects.ask_to_update(front)

    def _act(self, reloads: bool) -> None:
        documents = self.documents
        if documents.front is not None:
            if reloads:
                documents.reload(documents.front)
            else:
                root = documents.partitions.root_of(documents.front)
                self._model_diff.with_disk(root)
