"""Passes and recipes: their menu, dialogs and previews, and the Passes and History panels."""

from collections.abc import Callable, Iterable
from functools import partial
from zlib import crc32

from PySide6.QtWidgets import QApplication

from stitchboard.app.features.selection_actions import selected_ids, selected_of_type
from stitchboard.app.features.target import TargetFeature
from stitchboard.app.shell.commands import Command, Group, is_drawn, is_editable, switch
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir.edits import Edit, RunPass, SetPropagation
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.support.errors import Error, PassError, VerificationError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Pass
from stitchboard.passes.edits.recipes.recipe import Recipe, read_recipe, record, write_recipe
from stitchboard.passes.edits.recipes.scripts import as_commands, as_python
from stitchboard.passes.flow.advice import advice_in, needs_options
from stitchboard.passes.folding.set_target import SetTarget
from stitchboard.passes.folding.specialize import Specialize
from stitchboard.passes.registry import PASSES, build_pass
from stitchboard.passes.transform.common import is_cast, stops_propagation
from stitchboard.views.dialogs.changes import Changes, ChangesDialog
from stitchboard.views.dialogs.messages import confirm, tell
from stitchboard.views.dialogs.pass_options import UNVERIFIED, PassDialog
from stitchboard.views.panels.history import HistoryPanel
from stitchboard.views.panels.passes import PassesPanel
from stitchboard.views.state import Work

_RECIPES = "Recipes (*.json);;All files (*)"


def _option_names(name: str) -> set[str]:
    return {item.name for item in PASSES[name].options()}


def _has_steps(document: Controller) -> bool:
    return document.state.history.can_undo


def _selected_casts(document: Controller) -> list[Node]:
    state = document.state
    if state.scene is None or state.read_only is not None:
        return []
    return list(filter(is_cast, selected_of_type(document, "Cast")))


def _toggle_propagation(document: Controller) -> None:
    casts = _selected_casts(document)
    stop = not all(map(stops_propagation, casts))
    document.edit(SetPropagation(tuple(node.id for node in casts), stop))


class PassesFeature(Feature):
    def __init__(self, context: FeatureContext, targets: TargetFeature) -> None:
        self._targets = targets
        self.panel, self.history = PassesPanel(), HistoryPanel()
        super().__init__(context, self.panel, self.history)
        self.launchers: dict[str, Callable[[Controller], object]] = {}  # for passes run as tasks
        self.panel.verify.clicked.connect(lambda is_on: self.settings.set_switch("verify", is_on))
        self.settings.switch_changed.connect(self._show_verify)
        self.history.changes_requested.connect(self._show_step)

    def command_groups(self) -> Iterable[Group]:
        on_steps, stop = (
            partial(Command, when=_has_steps),
            "Stop or allow propagation at these Casts",
        )
        yield [
            on_steps(
                "edit.changes",
                "Show this step's changes…",
                lambda document: self._show_step(document.state.history.position),
            ),
            Command("edit.stop", stop, _toggle_propagation, when=_selected_casts),
        ]
        yield [
            Command(
                f"passes.{name}", item.title + "…" * item.asks_first(),
                partial(self.apply, name=name), when=is_editable, alias=name, submenu=item.group,
                also_known_as=item.also_known_as, description=item.summary(),
            )
            for name, item in PASSES.items()
        ]  # fmt: skip
        yield [
            *(
                Command(
                    f"passes.preview-{name}",
                    f"{item.title}…",
                    partial(self.ask, name=name),
                    when=is_editable,
                    submenu=f"Preview/{item.group}",
                )
                for name, item in PASSES.items()
            ),
            switch(self.settings, "passes.verify", "Verify outputs", "--verify"),
        ]
        copy = self._copy_recipe
        yield [
            Command(
                "passes.replay", "Replay a recipe…", self._replay, when=is_drawn, alias="--recipe"
            ),
            on_steps("passes.save-recipe", "Save history as a recipe…", self._save_recipe),
            on_steps(
                "passes.copy-commands", "Copy history as commands", partial(copy, as_commands)
            ),
            on_steps("passes.copy-python", "Copy history as Python", partial(copy, as_python)),
        ]

    def start(self) -> None:
        names = ("save-recipe", "copy-commands", "copy-python", "replay")
        self.history.set_recipe_actions([self.commands.actions[f"passes.{n}"] for n in names])
        self._show_verify()

    def _show_verify(self) -> None:
        self.panel.verify.setChecked(self.settings.switch("verify"))

    def watch(self, document: Controller) -> None:
        document.state.edit_refused.connect(partial(self.explain_refusal, document))
        document.view.flow.advice_taken.connect(partial(self.follow_advice, document))

    def heeds_caution(self, chosen: type[Pass]) -> bool:
        """Whether the user accepts a pass's caution. It is shown until they once have."""
        settings, key = self.settings, f"cautions/{crc32(chosen.caution.encode()):x}"
        if chosen.caution and not settings.text(key):
            if not confirm(self.parent, chosen.title, chosen.caution, "Go on"):
                return False
            settings.set_text(key, "heeded")
        return True

    def _from_target(self, document: Controller, name: str) -> dict[str, object]:
        """The design's choices and the window's clock, for a pass that takes them."""
        stored, declared = self._targets.stored(document), _option_names(name)
        values = {
            "part": stored.part and self.target.part.title,
            "clock_ns": self.target.clock_ns,
            "target_fps": stored.fps,
            "layers": stored.layers,
        }
        return {key: value for key, value in values.items() if value and key in declared}

    def _waits_for_board(self, document: Controller, name: str, then: Callable[[], object]) -> bool:
        """Whether the pass needs a board that the design lacks. If so, the user is asked."""
        is_needed = "part" in _option_names(name) and name != SetTarget.name
        if waits := is_needed and not self._targets.has_board(document):
            action = "Specialise" if name == Specialize.name else PASSES[name].title
            self._targets.with_board(document, action, then)
        return waits

    def apply(self, document: Controller, name: str) -> None:
        """Applies a pass at once if its defaults are safe and suit the model, and else asks."""
        if name in self.launchers:
            self.launchers[name](document)
            return
        if PASSES[name].asks_first():
            self.ask(document, name)
            return
        if self._waits_for_board(document, name, partial(self.apply, document, name)):
            return
        try:
            chosen = build_pass(name, options := self._from_target(document, name))
            if chosen.options() and document.state.analysis is not None:
                chosen.explain(document.state.analysis)
        except Error:
            self.ask(document, name)
        else:
            document.edit(RunPass(name, options))

    def ask(self, document: Controller, name: str) -> None:
        state, workspace = document.state, document.workspace
        if self._waits_for_board(document, name, partial(self.ask, document, name)):
            return
        if not self.heeds_caution(PASSES[name]):
            return
        previews: list[tuple[RunPass, tuple[Model, Step]]] = []

        def analysis() -> Analysis:
            assert state.analysis is not None
            return state.analysis

        given, folder = self._from_target(document, name), self.documents.folder
        dialog = PassDialog(
            self.parent, PASSES[name], analysis, selected_ids(document), given, folder
        )

        def preview(edit: RunPass) -> None:
            model, verifies, analyser = workspace.model, document.verifies(), workspace.analyser

            def work(progress: Progress) -> Changes:
                before = analyser.analyse(model, progress)
                step = workspace.attempt(edit, model, progress, verifies)
                previews[:] = [(edit, (model, step))]
                after = analyser.analyse(step.model, progress)
                return Changes.between(
                    before, after, step, document.sideways, document.aids, progress
                )

            show = partial(dialog.show_preview, edit)
            document.request(Work(self, f"Preview of {name}", work, show, show))

        def apply() -> None:
            edit = dialog.edit
            document.edit(edit, next((made for asked, made in previews if asked == edit), None))

        dialog.preview_wanted.connect(preview)
        dialog.fix_wanted.connect(document.edit)
        dialog.unverified_wanted.connect(lambda edit: document.edit(edit, verify=False))
        state.scene_changed.connect(dialog.changed)
        dialog.accepted.connect(apply)
        dialog.finished.connect(lambda: document.withdraw(self))
        dialog.open()

    def explain_refusal(self, document: Controller, edit: Edit | Recipe, fault: Error) -> None:
        """Says why a pass or a recipe was refused, and offers the way out."""
        if not isinstance(edit, RunPass | Recipe):
            return
        fix = fault.fix if isinstance(fault, PassError) else None
        title = f"The {'pass' if isinstance(edit, RunPass) else 'recipe'} was not applied"
        if isinstance(fault, VerificationError):
            if confirm(self.parent, title, str(fault), UNVERIFIED):
                document.edit(edit, verify=False)
        elif fix is None:
            self._advise(document, title, str(fault))
        elif confirm(self.parent, title, str(fault), f"{fix.label}, then retry"):
            document.edit(fix.edit)
            if isinstance(edit, RunPass) and edit.name in self.launchers:
                self.launchers[edit.name](document)
            else:
                document.edit(edit)

    def _advise(self, document: Controller, title: str, message: str) -> None:
        """Shows a message, with a button for the pass that it names."""
        if (advice := advice_in(message)) is None:
            tell(self.parent, title, message)
        elif confirm(self.parent, title, message, advice.label):
            self.follow_advice(document, advice.edit)

    def follow_advice(self, document: Controller, edit: Edit) -> None:
        if isinstance(edit, RunPass) and needs_options(edit):
            self.ask(document, edit.name)
        else:
            document.edit(edit)

    def _show_step(self, position: int) -> None:
        document = self.documents.front
        assert document is not None
        state, path = document.state, document.workspace.path
        earlier, step = state.history.steps[position - 1 : position + 1]
        dialog = ChangesDialog(self.parent, step.title)

        def work(progress: Progress) -> Changes:
            analyser = Analyser(path)
            before, after = (analyser.analyse(item.model, progress) for item in (earlier, step))
            return Changes.between(before, after, step, document.sideways, document.aids, progress)

        changes = dialog.changes
        document.request(
            Work(
                self, step.title, work, changes.show_changes, lambda fault: changes.say(str(fault))
            )
        )
        dialog.finished.connect(lambda: document.withdraw(self))
        dialog.open()

    def _guarded(self, title: str, action: Callable[[], object]) -> None:
        try:
            action()
        except Error as fault:
            self.messages.report(title, fault)

    def _save_recipe(self, document: Controller) -> None:
        def save() -> None:
            recipe = record(document.state.history)
            path = self.documents.choose_target("Save the recipe", "recipe.json", _RECIPES)
            if path is not None:
                write_recipe(recipe, path)
                self.messages.say(f"Saved {plural(len(recipe.entries), 'step')} to {path.name}.")

        document.after_pending(partial(self._guarded, "The recipe was not saved", save))

    def _replay(self, document: Controller) -> None:
        if path := self.documents.choose_source("Replay a recipe", _RECIPES):
            self._guarded("The recipe was not applied", lambda: document.edit(read_recipe(path)))

    def _copy_recipe(self, write: Callable[[Recipe, str], str], document: Controller) -> None:
        def copy() -> None:
            workspace = document.workspace
            QApplication.clipboard().setText(
                write(record(workspace.history), str(workspace.origin or workspace.name))
            )
            self.messages.say("Copied the steps to the clipboard.")

        document.after_pending(partial(self._guarded, "The steps were not copied", copy))
