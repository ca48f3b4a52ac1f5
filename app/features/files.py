"""The File menu's opening, saving and closing, the recent files, and the welcome page."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMenu, QWidget

from stitchboard.app.operations.examples import write_examples
from stitchboard.app.shell.commands import Command, Group, is_drawn, is_open
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.documents import MODEL_FILES
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.app.workspace import Workspace
from stitchboard.model.formats.loading import blank_model
from stitchboard.model.ir.names import fresh_name
from stitchboard.resources.examples import EXAMPLES
from stitchboard.views.canvas.export import FILE_FILTER, export_picture
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import literal
from stitchboard.views.widgets.theme import theme
from stitchboard.views.widgets.welcome import Welcome


class FilesFeature(Feature):
    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.welcome = welcome = Welcome()
        self._recent = QMenu("Open recent", self.parent)
        welcome.open_requested.connect(self._choose_and_open)
        welcome.new_requested.connect(self.new_model)
        welcome.manual_requested.connect(partial(self.commands.run, "help.manual"))
        welcome.controls_requested.connect(partial(self.commands.run, "help.controls"))
        welcome.file_chosen.connect(self.documents.open_path)
        welcome.example_chosen.connect(self.documents.open_example)
        self.documents.recent_changed.connect(self._list_recent)

    def welcome_page(self) -> QWidget:
        return self.welcome

    def command_groups(self) -> Iterable[Group]:
        documents, save = self.documents, self.documents.save
        example = partial(Command, submenu="Examples")
        yield [
            Command(
                "file.open", "Open…", self._choose_and_open, ("Ctrl+O",), icon="folder-open-outline"
            ),
            *(
                example(f"file.{item.file_name}", item.title, partial(documents.open_example, item))
                for item in EXAMPLES
            ),
            example("file.examples", "Save the examples…", self._save_examples, alias="examples"),
            Command("file.reload", "Reload from disk", documents.reload, when=self._has_file),
        ]
        yield [
            Command("file.save", "Save", save, ("Ctrl+S",), is_open, "content-save-outline"),
            Command(
                "file.save-as", "Save as…", partial(save, ask=True), ("Ctrl+Shift+S",), is_open
            ),
            Command(
                "file.export", "Export picture…", self._draw, ("Ctrl+E",), is_drawn, alias="render"
            ),
        ]
        yield [Command("file.new", "New model", self.new_model, ("Ctrl+N",))]
        yield [
            Command("file.close", "Close", documents.close_document, ("Ctrl+W",), is_open),
            Command("file.quit", "Quit", self.parent.close, ("Ctrl+Q",), ends_menu=True),
        ]

    def start(self) -> None:
        examples = self.commands.menu("File/Examples")
        self.commands.menu("File").insertMenu(examples.menuAction(), self._recent)
        self._list_recent()

    def _list_recent(self) -> None:
        paths = self.settings.recent
        self.welcome.show_recent(paths)
        self._recent.clear()
        self._recent.setEnabled(bool(paths))
        for path in paths:
            self._recent.addAction(literal(str(path)), partial(self.documents.open_path, path))

    def _has_file(self, document: Controller) -> bool:
        return self.documents.partitions.root_of(document).workspace.path is not None

    def _choose_and_open(self) -> None:
        folder = str(self.documents.folder())
        names, _ = QFileDialog.getOpenFileNames(self.parent, "Open a model", folder, MODEL_FILES)
        for name in names:
            self.documents.open_path(Path(name))

    def _save_examples(self) -> None:
        if (folder := self.documents.choose_folder("Save the examples in a folder")) is None:
            return

        def done(paths: list[Path]) -> None:
            self.messages.say(f"Wrote {len(paths)} files to {folder}.")

        failed = self.messages.reporter("The examples were not saved")
        self.tasks.request(
            Work(None, "Saving the examples", lambda _: write_examples(folder), done, failed=failed)
        )

    def new_model(self) -> None:
        taken = {tab.workspace.name.removesuffix(".onnx") for tab in self.documents.controllers}
        self.documents.add(Workspace(blank_model(), name=f"{fresh_name('untitled', taken)}.onnx"))

    def _draw(self, document: Controller) -> None:
        scene, colours, overlay = document.view.canvas.scene, theme(), document.state.overlay
        name = f"{Path(document.workspace.name).stem}.png"
        path = self.documents.choose_target("Export the graph as a picture", name, FILE_FILTER)
        if scene is None or path is None:
            return
        work = Work(
            None,
            "Exporting",
            lambda _: export_picture(scene, colours, overlay, path),
            lambda note: self.messages.say(f"Exported {path.name}. {note or ''}"),
            failed=self.messages.reporter("The picture was not exported"),
        )
        self.tasks.request(work)
