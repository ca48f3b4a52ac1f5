"""Keeps the window's part, clock and layers in step with the target of the design in front."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.design_target import DesignTarget, readable_target
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.support.errors import Error
from stitchboard.passes.folding.set_target import SetTarget
from stitchboard.views.dialogs.project import BoardDialog
from stitchboard.views.panels.hardware.session import FoldingSession
from stitchboard.views.widgets.target import PartBox, Target


def _choices(target: Target) -> DesignTarget:
    return DesignTarget(clock_ns=target.clock_ns, layers=target.layers).on(target.part)


class TargetFeature(Feature):
    """A choice that is made while a design is in front is a step of that design."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        # For models that have no target: the last choice, which Preferences shows too.
        self.usual = Target(self.target.part.title, str(self.target.clock_ns))
        self._shown = _choices(self.target)
        self._first_shown = WeakKeyDictionary[Controller, DesignTarget]()  # for Undo to go back to
        self._is_following = self._is_previewing = False
        self.target.changed.connect(self._take_choice)
        self.target.parts_changed.connect(self.usual.reread_parts)
        self.usual.changed.connect(self._take_usual)
        self.documents.front_changed.connect(self._follow)

    def watch(self, document: Controller) -> None:
        document.state.history_changed.connect(self._follow)
        session = FoldingSession.of(document.state, self.target)
        session.fps_chosen.connect(partial(self._take_fps, document))

    def stored(self, document: Controller) -> DesignTarget:
        return readable_target(self.documents.partitions.root_of(document).workspace.model)

    def has_board(self, document: Controller) -> bool:
        """False while the window's part is only the usual one, which nothing may be built for."""
        return bool(self.stored(document).part)

    def with_board(self, document: Controller, action: str, then: Callable[[], object]) -> None:
        """Calls `then` once the design has a board, and asks for one if need be."""
        if self.has_board(document):
            then()
            return
        purpose = "This depends on the part. Choose the board, and the design will remember it."
        dialog = BoardDialog(self.parent, action, purpose, self.target)
        dialog.part.ask()

        def accepted() -> None:
            self.adopt(dialog.target)
            self._store(document, dialog.target)
            root = self.documents.partitions.root_of(document)
            root.after_pending(lambda: self.has_board(document) and then())

        dialog.accepted.connect(accepted)
        dialog.open()

    def ask_in(self, document: Controller, box: PartBox) -> None:
        """Empties a dialog's box if the design has no board, and stores the answer."""

        def remember() -> None:  # the window's own part is no change, so nothing else stores it
            if not self.has_board(document):
                self._store(document, self.target)

        if not self.has_board(document):
            box.ask()
            root = self.documents.partitions.root_of(document)
            box.answered.connect(partial(root.after_pending, remember))

    def _show(self, target: Target, choices: DesignTarget) -> None:
        self._is_following = True
        try:
            with suppress(Error):  # a part that is not one, or the user's unreadable list of parts
                if device := choices.device:
                    target.choose_part(device.title)
            target.choose_clock(choices.clock)
            target.choose_layers(choices.layers or target.layers)
        finally:
            self._is_following = False

    def _follow(self) -> None:
        choices, front = _choices(self.usual), self.documents.front
        if front is not None:
            root, stored = self.documents.partitions.root_of(front), self.stored(front)
            choices = self._first_shown.get(root, choices).including(stored)
            FoldingSession.of(front.state, self.target).follow_fps(stored.fps)
        self._show(self.target, choices)
        self._shown = _choices(self.target)

    def _take_usual(self) -> None:
        self.settings.set_text("target/part", self.usual.part.title)
        self.settings.set_text("target/clock_ns", str(self.usual.clock_ns))
        if not self._is_following:
            self._first_shown.clear()
            self._follow()

    def _take_choice(self) -> None:
        was, now, front = self._shown, _choices(self.target), self.documents.front
        if self._is_following or self._is_previewing or now == was:
            return
        self._shown = now
        self._show(self.usual, now)
        root = front and self.documents.partitions.root_of(front)
        if root and (not root.view.flow.isHidden() or self.stored(root) != DesignTarget()):
            self._first_shown.setdefault(root, was)
            is_chosen = self.has_board(root) or (now.part, now.board) != (was.part, was.board)
            part = self.target.part.title if is_chosen else None
            layers = now.layers if now.layers != was.layers else None
            self._set(root, part=part, clock_ns=now.clock_ns, layers=layers)

    def begin_preview(self, layers: str) -> None:
        """Lets the Fold dialog try out choices, which nothing remembers before `end_preview`."""
        self._is_previewing = True
        self.target.choose_layers(layers)

    def end_preview(self, document: Controller, is_accepted: int) -> None:
        self._is_previewing = False
        if is_accepted:
            self.keep_folded_for(document)
        else:
            self._follow()

    def keep_folded_for(self, document: Controller) -> None:
        """Stores the choices on show, so that a build takes the layers that were folded for."""
        root, now = self.documents.partitions.root_of(document), _choices(self.target)
        if now != self._shown or not self.has_board(document):
            self._first_shown.setdefault(root, self._shown)
            self._shown = now
            self._show(self.usual, now)
        document.after_pending(partial(self._store_the_rest, root, now))

    def _store_the_rest(self, root: Controller, chosen: DesignTarget) -> None:
        """Stores what the folding's own step has not, as when it was made in a partition."""
        if (stored := self.stored(root)).including(chosen) != stored:
            part = chosen.board or chosen.part
            self._set(root, part=part, clock_ns=chosen.clock_ns, layers=chosen.layers)

    def _store(self, document: Controller, target: Target) -> None:
        self._set(document, part=target.part.title, clock_ns=target.clock_ns)

    def adopt(self, target: Target) -> None:
        """Makes a dialog's choices the usual ones."""
        self._show(self.usual, replace(_choices(target), layers=None))

    def _take_fps(self, document: Controller, fps: float) -> None:
        self._set(document, clock_ns=self.target.clock_ns, target_fps=fps)

    def _set(self, document: Controller, **options: object) -> None:
        root = self.documents.partitions.root_of(document)
        root.edit(RunPass(SetTarget.name, options), None, False)
