"""Every command, declared once. Menus, the toolbar and the palette are built from this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication

from stitchboard.app.controller import Controller
from stitchboard.app.settings import THEMES
from stitchboard.model.edits import RunPass
from stitchboard.passes.catalogue import PASSES
from stitchboard.resources.examples import EXAMPLES
from stitchboard.views.document_view import ZOOM_STEP

if TYPE_CHECKING:
    from stitchboard.app.window import MainWindow


@dataclass(frozen=True)
class Command:
    id: str
    title: str
    menu: str  # "File", or "File/Examples" for a submenu
    run: Callable[[], object]
    keys: tuple[str, ...] = ()
    icon: str = ""
    enabled: Callable[[], bool] = lambda: True
    checked: Callable[[], bool] | None = None
    starts_group: bool = False
    alias: str = ""  # its name on the command line


def _selected_node(document: Controller) -> int | None:
    selection = document.state.selection
    return selection[0] if len(selection) == 1 and isinstance(selection[0], int) else None


def _can_enter(document: Controller) -> bool:
    node, scene = _selected_node(document), document.state.scene
    return (
        node is not None
        and scene is not None
        and node in scene.card_of
        and scene.cards[scene.card_of[node]].opens
    )


def _copy_names(document: Controller) -> None:
    state = document.state
    names = (
        state.scope.label(state.graph_analysis.nodes[item].node) if isinstance(item, int) else item
        for item in state.selection
    )
    QApplication.clipboard().setText("\n".join(names))


def _select_same_op(document: Controller) -> None:
    state = document.state
    wanted = {
        state.graph_analysis.nodes[i].node.op_type for i in state.selection if isinstance(i, int)
    }
    state.select(node.id for node in state.scope.graph.nodes if node.op_type in wanted)


def _go_to_slowest(document: Controller) -> None:
    state = document.state
    if state.graph_analysis.slowest is not None:
        state.go_to(state.graph_id, state.graph_analysis.slowest)


def build_commands(window: MainWindow) -> list[Command]:
    documents, settings = window.documents, window.settings

    def on_document(
        id: str,
        title: str,
        run: Callable[[Controller], object],
        *keys: str,
        when: Callable[[Controller], object] = lambda document: document.state.scene,
        icon: str = "",
        starts_group: bool = False,
        alias: str = "",
    ) -> Command:
        def enabled() -> bool:
            return documents.front is not None and bool(when(documents.front))

        def act() -> None:
            window.inspector.finish_typing()
            if documents.front is not None:
                run(documents.front)

        menu = id.partition(".")[0].capitalize()
        return Command(id, title, menu, act, keys, icon, enabled, None, starts_group, alias)

    def switch(name: str, title: str, default: bool) -> Command:
        def toggle() -> None:
            settings.set_switch(name, not settings.switch(name, default))
            window.apply_view_settings()

        return Command(
            f"view.{name}", title, "View", toggle, checked=partial(settings.switch, name, default)
        )

    def always(_: Controller) -> bool:
        return True

    def has_selection(document: Controller) -> bool:
        return bool(document.state.selection)

    groups = [item.group for item in PASSES.values()]
    return [
        Command(
            "file.open",
            "Open…",
            "File",
            documents.choose_and_open,
            ("Ctrl+O",),
            "folder-open-outline",
        ),
        *(
            Command(
                f"file.{item.file_name}",
                item.title,
                "File/Examples",
                partial(documents.open_example, item),
            )
            for item in EXAMPLES
        ),
        on_document(
            "file.save",
            "Save",
            documents.save,
            "Ctrl+S",
            when=always,
            icon="content-save-outline",
            starts_group=True,
        ),
        on_document(
            "file.save-as",
            "Save as…",
            partial(documents.save, ask=True),
            "Ctrl+Shift+S",
            when=always,
        ),
        on_document("file.export", "Export picture…", documents.export, "Ctrl+E", alias="render"),
        on_document(
            "file.close",
            "Close",
            documents.close_document,
            "Ctrl+W",
            when=always,
            starts_group=True,
        ),
        Command("file.quit", "Quit", "File", window.close, ("Ctrl+Q",)),
        on_document(
            "edit.undo",
            "Undo",
            lambda d: d.step_by(-1),
            "Ctrl+Z",
            when=lambda d: d.state.history.can_undo or d.has_pending,
            icon="undo",
        ),
        on_document(
            "edit.redo",
            "Redo",
            lambda d: d.step_by(1),
            "Ctrl+Shift+Z",
            "Ctrl+Y",
            when=lambda d: d.state.history.can_redo,
            icon="redo",
        ),
        on_document(
            "edit.find", "Find", lambda _: window.find_bar.begin(), "Ctrl+F", starts_group=True
        ),
        on_document("edit.find-next", "Find next", lambda _: window.find_bar.step(1), "F3"),
        on_document(
            "edit.select-all",
            "Select all nodes",
            lambda d: d.state.select(d.state.graph_analysis.nodes),
            "Ctrl+A",
            starts_group=True,
        ),
        on_document(
            "edit.select-same", "Select all of this op type", _select_same_op, when=_selected_node
        ),
        on_document("edit.copy-name", "Copy name", _copy_names, when=has_selection),
        Command(
            "view.palette",
            "Command palette",
            "View",
            window.open_palette,
            ("Ctrl+K",),
            "console-line",
        ),
        on_document(
            "view.fit", "Fit the graph", lambda d: d.view.canvas.fit(), "F", starts_group=True
        ),
        on_document(
            "view.zoom-in", "Zoom in", lambda d: d.view.zoom_by(ZOOM_STEP), "Ctrl++", "Ctrl+="
        ),
        on_document("view.zoom-out", "Zoom out", lambda d: d.view.zoom_by(1 / ZOOM_STEP), "Ctrl+-"),
        on_document(
            "view.actual-size", "Zoom to 100%", lambda d: d.view.canvas.zoom_to(1), "Ctrl+0"
        ),
        on_document(
            "view.slowest",
            "Go to the slowest layer",
            _go_to_slowest,
            when=lambda d: d.state.scene and d.state.graph_analysis.slowest,
        ),
        on_document(
            "view.enter",
            "Open body or partition",
            lambda d: d.view.canvas.open_node(_selected_node(d) or 0),
            "Alt+Down",
            when=_can_enter,
            starts_group=True,
        ),
        on_document(
            "view.leave",
            "Go up to the parent",
            lambda d: d.view.go_up(),
            "Alt+Up",
            when=lambda d: len(d.view.crumbs()) > 1,
        ),
        on_document("view.tidy", "Tidy layout", lambda d: d.view.canvas.tidy(), starts_group=True),
        switch("sideways", "Flow left to right", False),
        switch("minimap", "Minimap", True),
        *(
            Command(
                f"view.theme-{name}",
                f"{name.capitalize()} theme",
                "View/Theme",
                partial(window.set_theme, name),
                checked=partial(lambda name: settings.theme == name, name),
            )
            for name in THEMES
        ),
        *(
            Command(
                f"view.panel-{name}",
                f"Show {name}",
                "View/Panels",
                partial(window.docks.bring_forward, name),
                enabled=lambda: documents.front is not None,
            )
            for name in window.docks.names
        ),
        Command(
            "view.reset-panels",
            "Reset panels",
            "View/Panels",
            window.docks.reset,
            enabled=lambda: documents.front is not None,
            starts_group=True,
        ),
        *(
            on_document(
                f"passes.{item.name}",
                item.title,
                partial(Controller.edit, edit=RunPass(item.name)),
                when=always,
                starts_group=groups.index(item.group) == number,
                alias=item.name,
            )
            for number, item in enumerate(PASSES.values())
        ),
        Command("help.controls", "Mouse and keys", "Help", window.show_controls, ("F1",)),
        Command("help.about", "About Stitchboard", "Help", window.show_about),
    ]
