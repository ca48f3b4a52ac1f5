"""The View menu: the palette, zoom, navigation, appearance and panels."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from stitchboard.app.shell.commands import Command, Group, is_drawn, is_open, switch
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.app.shell.settings import THEMES
from stitchboard.views.diagram.overlay import Measure
from stitchboard.views.dialogs.palette import Palette
from stitchboard.views.document.view import ZOOM_STEP


class ViewFeature(Feature):
    CONTEXT_MENU = (
        ("view.leave",),
        ("run.to-node",),
        ("edit.select-same", "edit.copy-name"),
    )
    GRAPH_MENU = (("view.fit", "view.slowest", "view.tidy", "file.export"),)

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context)
        self.settings.switch_changed.connect(self._follow_switch)

    def command_groups(self) -> Iterable[Group]:
        drawn = partial(Command, when=is_drawn)
        zoom = partial(drawn, submenu="Zoom")
        panels = partial(Command, when=is_open, submenu="Panels")
        palette = partial(Command, icon="console-line", toolbar="Commands")
        yield [palette("view.palette", "Command palette", self._open_palette, ("Ctrl+K",))]
        yield [
            zoom("view.fit", "Fit the graph", lambda d: d.view.canvas.fit(), ("F",)),
            zoom("view.zoom-in", "Zoom in", partial(_zoom, ZOOM_STEP), ("Ctrl++", "Ctrl+=")),
            zoom("view.zoom-out", "Zoom out", partial(_zoom, 1 / ZOOM_STEP), ("Ctrl+-",)),
            zoom(
                "view.actual-size", "Zoom to 100%", lambda d: d.view.canvas.zoom_to(1), ("Ctrl+0",)
            ),
            replace(switch(self.settings, "view.minimap", "Minimap"), submenu="Zoom"),
            Command("view.slowest", "Go to the slowest layer", self._go_to_slowest, when=_slowest),
        ]
        yield [
            Command(
                "view.enter", "Open block, body or partition", _enter, ("Alt+Down",), _can_enter
            ),
            Command(
                "view.leave",
                "Go up to the parent",
                lambda d: d.view.go_up(),
                ("Alt+Up",),
                _is_inner,
            ),
        ]
        yield [
            drawn("view.tidy", "Tidy layout", lambda d: d.view.canvas.tidy()),
            switch(self.settings, "view.sideways", "Flow left to right"),
            *map(_colour_command, Measure),
            *map(self._theme_command, THEMES),
            *(
                panels(
                    f"view.{title}",
                    f"{title} panel",
                    lambda _, title=title: self.docks.toggle(title),
                    checked=partial(self.docks.is_in_front, title),
                )
                for title in self.docks.panels
            ),
        ]
        yield [
            panels(
                "view.hide-panels",
                "Hide all panels",
                lambda _: self.docks.put_away(not self.docks.are_put_away),
                ("F11",),
                checked=lambda: self.docks.are_put_away,
            ),
            panels("view.reset-panels", "Reset panels", lambda _: self.docks.reset()),
        ]

    def _theme_command(self, name: str) -> Command:
        return Command(
            f"view.{name}",
            f"{name.capitalize()} theme",
            partial(setattr, self.settings, "theme", name),
            checked=lambda: self.settings.theme == name,
            submenu="Theme",
        )

    def watch(self, document: Controller) -> None:
        document.view.canvas.wants_minimap = self.settings.switch("minimap")

    def _follow_switch(self, name: str) -> None:
        for document in self.documents.controllers:
            self.watch(document)
            document.view.canvas.moved()
            if name == "sideways":
                document.redraw()

    def _open_palette(self) -> None:
        Palette(self.parent, self.commands.entries()).show()

    def _go_to_slowest(self, document: Controller) -> None:
        if (place := _slowest(document)) is not None:
            partition, graph_id, layer = place
            if partition is not None:
                document.state.partition_requested.emit(partition)
            if (front := self.documents.front) is not None and front.workspace.model.find(layer):
                front.state.go_to(graph_id, layer)


def _colour_command(measure: Measure) -> Command:
    def choose(document: Controller) -> None:
        document.state.choose_measure(measure)
        document.view.canvas.show_legend()

    title = f"Colour by {measure.lower() if measure[1:].islower() else measure}"
    return Command(f"view.{measure}", title, choose, when=is_drawn, submenu="Colour")


def _zoom(factor: float, document: Controller) -> None:
    document.view.zoom_by(factor)


def _is_inner(document: Controller) -> bool:
    return len(document.view.crumbs()) > 1


def _can_enter(document: Controller) -> bool:
    return document.view.canvas.selection_opener() is not None


def _enter(document: Controller) -> None:
    if opener := document.view.canvas.selection_opener():
        opener()


def _slowest(document: Controller) -> tuple[int | None, int, int] | None:
    """The ids of the slowest layer's partition if it is in one, of its graph, and of itself."""
    state = document.state
    if state.scene is None:
        return None
    found = state.graph_analysis
    if found.slowest is not None:
        return None, state.graph_id, found.slowest
    most, place = -1, None
    for key, result in found.nodes.items() if found.has_partitions else ():
        inner = result.evaluation.inner
        if inner and (layer := inner.main.slowest) is not None and inner.main.cycles[layer] > most:
            most, place = inner.main.cycles[layer], (key, inner.model.graph.id, layer)
    return place
