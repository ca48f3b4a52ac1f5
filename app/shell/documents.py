"""The open documents as tabs: opening, saving and closing them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QTabWidget, QWidget

from stitchboard.app.save_names import free_name, may_have_left_stage, name_for_new_stage
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.messages import Messenger
from stitchboard.app.shell.partition_tabs import PartitionTabs
from stitchboard.app.shell.replace_tab import tab_replacement
from stitchboard.app.shell.settings import Settings
from stitchboard.app.shell.tasks import Tasks
from stitchboard.app.workspace import Workspace
from stitchboard.model.formats.loading import load_bytes
from stitchboard.model.formats.onnx.text_forms import FORMS
from stitchboard.model.ops.partitions import Partition
from stitchboard.model.saving.save import TooLargeError
from stitchboard.model.storage.atomic import real
from stitchboard.model.support.wording import byte_size, listing, printable
from stitchboard.resources.examples import Example
from stitchboard.views.dialogs.messages import Unsaved, ask_about_unsaved, confirm, tell
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import literal, tooltip

MODEL_FILES = (
    "Models (*.onnx *.ONNX *.tflite);;"
    f"ONNX as text or JSON ({' '.join('*' + suffix for suffix in FORMS)});;All files (*)"
)
Then = Callable[[Controller], object]


class Documents(QTabWidget):
    added = Signal(object)
    example_opened = Signal(object, object)  # its Controller, and the Example
    front_changed = Signal()
    recent_changed = Signal()

    def __init__(self, tasks: Tasks, messages: Messenger, settings: Settings) -> None:
        super().__init__(documentMode=True, tabsClosable=True, movable=True)
        self.tabBar().setExpanding(False)
        self.controllers: list[Controller] = []
        self.partitions = PartitionTabs(self, messages)
        self.openers: list[Callable[[Path], bool]] = []  # each says if it has opened a path itself
        self._tasks = tasks
        self._messages = messages
        self._settings = settings
        self._saves: dict[Controller, tuple[Path, Callable[[], object]]] = {}  # each one's last
        self.currentChanged.connect(self._came_forward)
        self.tabCloseRequested.connect(lambda tab: self.close_document(self._at(tab)))

    def _at(self, tab: int) -> Controller | None:
        return next((item for item in self.controllers if item.view is self.widget(tab)), None)

    @property
    def front(self) -> Controller | None:
        return self._at(self.currentIndex())

    def _came_forward(self) -> None:
        front = self.front
        if front is not None and front.state.scene is not None:
            nodes = front.state.graph_analysis.nodes.values()
            if any(isinstance(result.evaluation.op, Partition) for result in nodes):
                self.partitions.follow(front)  # its child may have been saved from another tab
                front.redraw()
        self.front_changed.emit()

    def add(self, workspace: Workspace) -> Controller:
        _ask_about_outside_data(self, workspace)
        controller = Controller(workspace, self._tasks, self._settings)
        self.controllers.append(controller)
        controller.said.connect(self._messages.say)
        controller.failed.connect(partial(self._failed, controller))
        controller.state.history_changed.connect(partial(self.partitions.follow, controller))
        controller.state.history_changed.connect(self._retitle)
        controller.state.partition_requested.connect(partial(self.partitions.open, controller))
        self.added.emit(controller)
        self.addTab(controller.view, "")
        self._retitle()
        self.bring_forward(controller)
        return controller

    def bring_forward(self, controller: Controller) -> None:
        self.setCurrentWidget(controller.view)
        controller.view.setFocus()

    def _retitle(self) -> None:
        for controller in self.controllers:
            workspace, tab = controller.workspace, self.indexOf(controller.view)
            self.setTabText(tab, literal(workspace.name) + ("*" if workspace.is_modified else ""))
            root = self.partitions.root_of(controller).workspace
            place = root.path or "Not saved yet" if root is workspace else f"Saved with {root.name}"
            self.setTabToolTip(tab, tooltip(str(place)))

    def showing(self, path: Path) -> Controller | None:
        paths = ((item, item.workspace.path) for item in self.controllers)
        return next((item for item, own in paths if own and real(own) == real(path)), None)

    def _remember(self, path: Path, keep: bool = True) -> None:
        self._settings.remember(path.absolute(), keep)
        self.recent_changed.emit()

    def open_path(self, path: Path, then: Then | None = None) -> None:
        def arrive(workspace: Workspace | None) -> None:
            controller = self.showing(path)
            if controller is None and workspace is not None:
                controller = self.add(workspace)
            if controller is not None:
                self.bring_forward(controller)
                self._remember(path)
                if then is not None:
                    then(controller)

        def failed(fault: Exception) -> None:
            if not path.exists():
                self._remember(path, keep=False)
            self._messages.report("Cannot open the file", fault)

        if any(opener(path) for opener in self.openers):
            return
        showing = self.showing(path)
        if showing and (showing.workspace.changed_on_disk or showing.workspace.lost_weights):
            self.reload(showing, then)
        elif showing is not None:
            arrive(None)
        else:
            read = partial(Workspace.open, path)
            self._tasks.request(Work(None, path.name, read, arrive, failed=failed, can_cancel=True))

    def open_in_order(self, paths: Sequence[Path]) -> None:
        """Opens several files. Each shows once it is read, in a tab before the later ones."""
        arrived: dict[int, Controller] = {}

        def place(number: int, document: Controller) -> None:
            if document in arrived.values():
                return
            arrived[number] = document
            later = [d for n, d in sorted(arrived.items()) if n > number and d in self.controllers]
            if later:
                tab = self.indexOf(document.view)
                self.tabBar().moveTab(tab, min(tab, self.indexOf(later[0].view)))
                self.bring_forward(later[-1])

        for number, path in enumerate(dict.fromkeys(paths)):
            self.open_path(path, partial(place, number))

    def reload(self, controller: Controller, then: Then | None = None) -> None:
        """Reads a document from disk again. A partition's child is read with its parent."""
        self.bring_forward(controller)
        controller = self.partitions.root_of(controller)
        path, name = controller.workspace.path, controller.workspace.name
        assert path is not None
        question = f"Read {name} from disk again, and lose the changes made here?"
        if controller.workspace.is_modified and not confirm(self, "Reload", question, "Reload"):
            return

        def reloaded(fresh: Controller) -> None:
            self._messages.say(f"Reloaded {name}.")
            if then is not None:
                then(fresh)

        self.replace_tab(None, controller, path, reloaded)

    def replace_tab(self, owner: object, old: Controller, path: Path, then: Then) -> None:
        """Opens a file in place of `old`, which stays if that fails or it is edited meanwhile."""
        read, arrive = tab_replacement(self, old, path, then)
        failed = self._messages.reporter("Cannot open the file")
        self._tasks.request(Work(owner, path.name, read, arrive, failed=failed, can_cancel=True))

    def remove(self, controller: Controller) -> None:
        for child in self.partitions.children(controller):
            self.remove(child)
        if controller in self.controllers:
            controller.close()
            self._saves.pop(controller, None)
            self.controllers.remove(controller)  # first, since the next tab comes forward at once
            self.removeTab(self.indexOf(controller.view))
            controller.view.deleteLater()

    def open_example(self, example: Example) -> None:
        model = load_bytes(example.build().SerializeToString(), example.file_name)
        self.example_opened.emit(self.add(Workspace(model, name=example.file_name)), example)

    def folder(self) -> Path:
        front = self.front and self.partitions.root_of(self.front)
        known = [front.workspace.path] if front and front.workspace.path else self._settings.recent
        return known[0].parent if known else Path.cwd()

    def choose_source(self, title: str, filters: str) -> Path | None:
        name, _ = QFileDialog.getOpenFileName(self, title, str(self.folder()), filters)
        return Path(name) if name else None

    def choose_folder(self, title: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self, title, str(self.folder()))
        return Path(name) if name else None

    def choose_target(self, title: str, name: str, filters: str) -> Path | None:
        """Asks for a file to write. It gets its suffix before the question about overwriting."""
        dialog = QFileDialog(self, title, str(self.folder() / name), filters)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(Path(name).suffix or ".onnx")
        dialog.filterSelected.connect(
            lambda chosen: dialog.setDefaultSuffix(
                chosen.partition("*.")[2].split(" ")[0].rstrip(")")
            )
        )
        accepted = dialog.exec()
        dialog.deleteLater()
        return Path(dialog.selectedFiles()[0]) if accepted else None

    def save(
        self, controller: Controller, ask: bool = False, then: Callable[[], object] | None = None
    ) -> None:
        """Saves once the queued edits have ended, so that it asks about what gets written."""
        owner = controller if ask else self.partitions.root_of(controller)
        save = partial(self._check_stage, owner, ask, then)
        controller.after_pending(partial(owner.after_pending, save))

    def _check_stage(
        self, controller: Controller, ask: bool, then: Callable[[], object] | None
    ) -> None:
        """Asks for a new name if the model has left the flow stage of its file, and saves."""
        workspace, model = controller.workspace, controller.workspace.model

        def checked(name: str | None) -> None:
            if controller.has_pending or workspace.model is not model:
                self.save(controller, ask, then)
            else:
                self._save(controller, name or (workspace.name if ask else None), then)

        if self.partitions.root_of(controller) is not controller:
            name = free_name(self.folder(), f"{Path(workspace.name).stem}_copy")
            self._save(controller, name, then)
        elif may_have_left_stage(workspace):
            work = partial(name_for_new_stage, workspace, model)
            controller.request(
                Work(self, "Saving", work, checked, failed=lambda _: checked(workspace.name))
            )
        else:
            self._save(controller, workspace.name if ask else None, then)

    def _may_overwrite(self, workspace: Workspace, files: list[Path]) -> bool:
        names = listing(file.name for file in files)
        question = (
            f"{names} has changed on disk since it was opened. Overwrite it?"
            if len(files) == 1
            else f"{names} have changed on disk since they were opened. Overwrite them?"
        )
        if files and not confirm(self, "The file has changed", question, "Overwrite"):
            return False
        for file in files:
            workspace.analyser.files.allow_overwriting(file)
        return True

    def _may_give_way(self, twin: Controller, saved: Controller) -> bool:
        """Whether a tab can close, since `saved` replaces its file, with nothing lost."""
        is_busy = twin.workspace.is_modified or twin.has_pending
        return not is_busy and self.partitions.root_of(saved) is not twin

    def _save(
        self, controller: Controller, suggested: str | None, then: Callable[[], object] | None
    ) -> None:
        """Saves. It first asks for a name if one is `suggested`, or there is no file."""
        workspace, path = controller.workspace, controller.workspace.path
        if suggested or path is None:
            if controller is not self.partitions.root_of(self.front or controller):
                self.bring_forward(controller)  # the dialog opens in the front tab's folder
            path = self.choose_target("Save the model as", suggested or workspace.name, MODEL_FILES)
        if path is None:
            return
        # Without its weights the save is refused, so there is nothing to ask.
        is_in_place = path == workspace.path and not workspace.lost_weights
        overtaken = workspace.overtaken_files if is_in_place else []
        if not self._may_overwrite(workspace, overtaken):
            return
        twin = None if self.showing(path) is controller else self.showing(path)
        if twin and not self._may_give_way(twin, controller):
            text = (
                f"{path.name} is open in another tab, with work that would be lost. "
                "Close that tab, or choose another name."
            )
            tell(self, "The model was not saved", text)
            return

        def saved() -> None:
            if twin and self._may_give_way(twin, controller):
                self.remove(twin)
            self._remember(path)
            if then is not None:
                then()

        self._saves[controller] = (path, saved)
        controller.save(path, saved)

    def _failed(self, controller: Controller, title: str, fault: Exception) -> None:
        if not (isinstance(fault, TooLargeError) and controller in self._saves):
            self._messages.report(title, fault)
        elif _offer_external_data(self, self._saves[controller][0], fault.size):
            controller.workspace.external_data = True
            controller.save(*self._saves[controller])
        else:
            self._messages.say("The model was not saved.")

    def close_document(
        self, controller: Controller | None, then: Callable[[], object] | None = None
    ) -> None:
        """Closes a tab, asking about unsaved changes. `then` runs only if it closed."""
        if controller is None:
            return

        def remove() -> None:
            self.remove(controller)
            if then is not None:
                then()

        def decide() -> None:
            answer = Unsaved.DISCARD
            if controller.would_lose_work and controller in self.controllers:
                self.bring_forward(controller)
                workspace = controller.workspace
                answer = ask_about_unsaved(self, workspace.name, workspace.is_deleted)
            if answer is Unsaved.SAVE:
                self.save(controller, then=remove)
            elif answer is Unsaved.DISCARD:
                remove()

        controller.after_pending(decide)


def _ask_about_outside_data(parent: QWidget, workspace: Workspace) -> None:
    """Asks for consent to read exactly the files that it shows, with their links followed."""
    files = [file for file in workspace.model.side_files if file.needs_consent]
    places = dict.fromkeys(printable(str(file.path)) for file in files)
    question = (
        f"{printable(workspace.name)} takes its weights from outside its folder:\n\n"
        f"{listing(places)}\n\n"
        "Allow this only if you trust the model, since saving it elsewhere copies that data along. "
        "If you cancel, it opens without these weights."
    )
    if files and confirm(parent, "Weights outside the folder", question, "Read them"):
        for file in files:
            file.needs_consent = False


def _offer_external_data(parent: QWidget, path: Path, size: int) -> bool:
    question = (
        f"The model takes {byte_size(size)}, and one ONNX file can hold 2 GB.\n\n"
        f"Save its weights as external data, in a second file beside {path.name}? "
        "The two must then be kept together."
    )
    return confirm(parent, "Too large for one file", question, "Save with external data")
