"""Opening and closing blocks, the overview and its switches, and Focus."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QMenu

from stitchboard.app.shell.commands import Command, Group, is_drawn, switch
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.views.canvas.navigation import Navigation

_SWITCHES = {
    "beads": "FIFOs and converters as beads",
    "tags": "Quantisers as tags",
    "folds": "Fold side computations",
    "blocks": "Group nodes into blocks",
    "wraps": "Wrap long chains",
}


def _navigation(document: Controller) -> Navigation:
    return document.view.canvas.navigation


def _has_selection(document: Controller) -> bool:
    return is_drawn(document) and bool(document.state.selection)


def _is_focused(document: Controller) -> bool:
    return document.state.scene is not None and document.state.scene.view.focus is not None


def _open(document: Controller) -> None:
    if opener := document.view.canvas.selection_opener(enters=False):
        opener()


def _close(document: Controller) -> None:
    if held := _navigation(document).close_around(document.state.selection):
        document.state.select(held)
    else:
        document.said.emit("No open block holds the selection.")


def _focus(document: Controller) -> None:
    """Focuses on the selection; or leaves the focus, if it is on that already."""
    scene, selection = document.state.scene, document.state.selection
    is_same = scene is not None and scene.view.focus and scene.view.focus.items == selection
    _navigation(document).focus_on(() if is_same else selection)


def _step_focus(by: int, document: Controller) -> None:
    _navigation(document).step_focus(by)


class BlocksFeature(Feature):
    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.settings.switch_changed.connect(self._follow_switch)

    def command_groups(self) -> Iterable[Group]:
        drawn = partial(Command, when=is_drawn)
        focused = partial(Command, when=_is_focused, submenu="Focus")
        yield [
            drawn(
                "view.overview", "Show the overview", lambda d: d.view.canvas.show_overview(),
                ("V",),
            ),
            drawn(
                "view.every-node", "Show every node", lambda d: d.view.canvas.show_every_node(),
                ("Shift+V",), also_known_as=("expand all groups",),
            ),
            *(
                replace(switch(self.settings, f"view.{name}", title), submenu="Draw less")
                for name, title in _SWITCHES.items()
            ),
            Command(
                "view.focus", "Focus on the selection", _focus, ("Shift+F",),
                lambda d: _has_selection(d) or _is_focused(d), submenu="Focus",
            ),
            focused("view.focus-wider", "Widen the focus", partial(_step_focus, 1), (".",)),
            focused("view.focus-narrower", "Narrow the focus", partial(_step_focus, -1), (",",)),
            focused("view.unfocus", "Leave the focus", lambda d: _navigation(d).focus_on(())),
        ]  # fmt: skip
        yield [
            Command(
                "graph.expand", "Open the block", _open, ("]",),
                lambda d: d.view.canvas.selection_opener(enters=False),
                also_known_as=("expand group", "unfold"),
            ),
            Command(
                "graph.collapse", "Close the block", _close, ("[",), _has_selection,
                also_known_as=("collapse group",),
            ),
            drawn(
                "graph.collapse-all", "Close all blocks", lambda d: d.view.canvas.close_all(),
                also_known_as=("collapse all groups",),
            ),
        ]  # fmt: skip

    def extend_context_menu(self, menu: QMenu, document: Controller) -> None:
        names = ["view.overview", "graph.collapse-all", "view.every-node", "view.unfocus"]
        if _has_selection(document):
            is_block = document.view.canvas.selection_opener(enters=False)
            names = ["graph.expand" if is_block else "view.enter", "graph.collapse", "view.focus"]
            if not _navigation(document).can_close_around(document.state.selection):
                names.remove("graph.collapse")
        menu.addActions(self.commands.enabled(names))
        menu.addSeparator()

    def _follow_switch(self, name: str) -> None:
        for document in self.documents.controllers if name in _SWITCHES else ():
            document.redraw()
        front = self.documents.front
        if name in _SWITCHES and front and is_drawn(front) and _navigation(front).is_plain:
            front.view.canvas.show_overview()  # or the switch would seem to do nothing
