"""A document's tab: the flow strip, a breadcrumb and zoom controls above the canvas."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QToolButton, QWidget

from stitchboard.model.ir.records import Scope
from stitchboard.model.support.wording import plural
from stitchboard.views.canvas.canvas import Canvas
from stitchboard.views.diagram.cards import Item
from stitchboard.views.document.flow_strip import FlowStrip
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import (
    Elided,
    IconButton,
    clear,
    column,
    configured,
    container,
    label,
    row,
)

Crumb = tuple[str, Callable[[], object]]
ZOOM_STEP = 1.25
_MOST_BLOCKS = 5  # in the breadcrumb


class DocumentView(QWidget):
    def __init__(self, state: DocumentState) -> None:
        super().__init__()
        self.state = state
        self.canvas = canvas = Canvas(state)
        self.parent_crumbs: list[Crumb] = []  # for a partition: the way back to its parent
        self._crumbs = row()
        self._zoom = configured(
            QToolButton(), toolTip="Zoom to 100%", accessibleName="Zoom to 100%"
        )
        self._zoom.setFixedWidth(54)
        self._zoom.clicked.connect(lambda: canvas.zoom_to(1))
        controls = row(
            IconButton("minus", "Zoom out (Ctrl+wheel)", partial(self.zoom_by, 1 / ZOOM_STEP)),
            self._zoom,
            IconButton("plus", "Zoom in (Ctrl+wheel)", partial(self.zoom_by, ZOOM_STEP)),
            IconButton("fit-to-screen-outline", "Fit the graph (F)", canvas.fit),
            gap=0,
        )
        navigation, self._depth = canvas.navigation, label(style="muted")
        self._focus = container(
            row(
                self._depth,
                IconButton(
                    "chevron-left", "Narrow the focus (,)", lambda: navigation.step_focus(-1)
                ),
                IconButton(
                    "chevron-right", "Widen the focus (.)", lambda: navigation.step_focus(1)
                ),
                IconButton("close", "Leave the focus (Shift+F)", lambda: navigation.focus_on(())),
                gap=0,
            )
        )
        self._focus.hide()
        self._overview = IconButton(
            "view-grid-outline", "Show the overview (V)", canvas.show_overview
        )
        self.flow = FlowStrip(state)
        parts = (self._crumbs, None, self.flow.findings, self._focus, self._overview, controls)
        strip = container(row(*parts, margins=(12, 1, 4, 2)), "strip")
        self.setLayout(column(self.flow, strip, canvas, gap=0, stretch=canvas))
        self.setFocusProxy(canvas)
        canvas.view_changed.connect(self._show_zoom)
        state.scene_changed.connect(self.show_crumbs)
        state.level_changed.connect(self.show_crumbs)
        state.history_changed.connect(self.show_crumbs)
        state.selection_changed.connect(self.show_crumbs)
        self.show_crumbs()

    def zoom_by(self, factor: float) -> None:
        self.canvas.zoom_by(factor)

    def _show_zoom(self) -> None:
        zoom = self.canvas.camera.zoom
        self._zoom.setText(f"{zoom:.0%}" if zoom >= 0.01 else "<1%")

    def crumbs(self) -> list[Crumb]:
        """The breadcrumb, from the outermost model down to the graph in view."""
        state, trail = self.state, list[Crumb]()
        scope: Scope | None = state.scope if state.scene else None
        leave: Callable[[], object] = self.canvas.setFocus
        main = state.history.model.graph.id
        while scope is not None and scope.graph.id != main:
            parent, owner = scope.parent, scope.owner
            if parent is not None and owner is not None:
                trail.insert(0, (f"{parent.label(owner)} · {scope.title}", leave))
                leave = partial(state.go_to, parent.graph.id, owner.id)
            else:
                trail.insert(0, (f"function {scope.title}", leave))
                leave = partial(state.enter, main)
            scope = parent
        return [*self.parent_crumbs, (state.name, leave), *trail]

    def go_up(self) -> None:
        crumbs = self.crumbs()
        if len(crumbs) > 1:
            crumbs[-2][1]()

    def _block_crumbs(self) -> list[Crumb]:
        """The open blocks around the selection."""
        state, canvas = self.state, self.canvas

        def choose(held: tuple[Item, ...]) -> None:
            state.select(held)
            canvas.scroll_to(held[0])

        around = canvas.navigation.open_around(state.selection)[-_MOST_BLOCKS:]
        scene = state.scene
        return (
            [(scene.graph.title(b), partial(choose, held)) for b, held in around] if scene else []
        )

    def show_crumbs(self) -> None:
        focus = self.state.scene.view.focus if self.state.scene else None
        self._focus.setVisible(focus is not None)
        self._depth.setText(f"Focus: {plural(focus.depth, 'step')} " if focus else "")
        clear(self._crumbs)
        graphs, blocks = self.crumbs(), self._block_crumbs()
        if blocks:
            graphs[-1] = (graphs[-1][0], partial(self.state.select, ()))
        *above, (here, go_here) = [*graphs, *blocks]
        for title, go in above:
            self._crumbs.addWidget(Elided(title, action=go))
            self._crumbs.addWidget(label("›", "muted"))
        self._crumbs.addWidget(Elided(here, "" if above else "muted", go_here if blocks else None))
