"""The graph in view as a tree of its blocks, or as a list of the nodes that pass a filter."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from PySide6.QtCore import QItemSelectionModel, QRect, QRectF, Qt, SignalInstance
from PySide6.QtGui import QFontMetrics, QKeyEvent, QMouseEvent, QPainter

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.records import Node
from stitchboard.model.ops.registry import NodeClass, classify
from stitchboard.model.support.wording import plural, printable
from stitchboard.views.diagram.blocks import Block, Kind
from stitchboard.views.diagram.scene import Scene
from stitchboard.views.state import DocumentState
from stitchboard.views.widgets.controls import (
    SEVERITY_ICONS,
    column,
    dropdown,
    icon,
    label,
    search_field,
)
from stitchboard.views.widgets.panel import LEFT, Panel, hint
from stitchboard.views.widgets.rows import Rows
from stitchboard.views.widgets.theme import theme

_CLASSES = {
    "All nodes": set(NodeClass),
    "Hardware layers": {NodeClass.DATAFLOW},
    "QONNX ops": {NodeClass.FINN},
    "Non-FINN": {NodeClass.STANDARD, NodeClass.FOREIGN},
    "Non-FINN: ONNX ops": {NodeClass.STANDARD},
    "Non-FINN: custom ops": {NodeClass.FOREIGN},
}
_INDENT, _DEEPEST_INDENT = 11, 7
_MOST_PROBLEMS = 500  # that are looked through for a block's badge
_GAP, _LEAST_FOR_OP = 8, 56
_MOST_DROPPED = 12  # scopes of a name; each is measured at every paint


def _shortened(name: str, metrics: QFontMetrics, width: int) -> str:
    """A name cut to fit. Its longest scopes go first, and those with a number stay."""
    parts, shown = name.split("/"), name
    plain = (n for n, part in enumerate(parts[:-1]) if part and not re.search(r"\d", part))
    for number in sorted(plain, key=lambda n: -len(parts[n]))[:_MOST_DROPPED]:
        if metrics.horizontalAdvance(shown) <= width:
            break
        parts[number] = "…"
        shown = re.sub("…(/…)+", "…", "/".join(parts))
    return metrics.elidedText(shown, Qt.TextElideMode.ElideMiddle, width)


def fitted_words(name: str, op: str, metrics: QFontMetrics, width: int) -> tuple[str, str]:
    """The name and the op type as they fit `width`. The name has priority."""
    shown = _shortened(printable(name), metrics, width - 1)
    left = width - metrics.horizontalAdvance(shown) - _GAP
    has_room = left >= min(_LEAST_FOR_OP, metrics.horizontalAdvance(op))
    return shown, op if has_room and op not in name else ""


class _Entry(NamedTuple):
    subject: Block | Node
    depth: int = 0


class _OutlineRows(Rows):
    def __init__(self, panel: "OutlinePanel") -> None:
        super().__init__("Blocks and nodes", 25, multiple=True)
        self._panel = panel

    def describe(self, row: int) -> tuple[str, ...]:
        subject, state = self._panel.entries[row].subject, self._panel.state
        assert state is not None and state.scene is not None
        if isinstance(subject, Node):
            return state.scope.label(subject), f"{subject.op_type}, {classify(subject)}"
        graph = state.scene.graph
        return graph.title(subject), graph.names(subject).holds, *subject.scopes[-1:]

    def paint_row(self, painter: QPainter, area: QRect, row: int) -> None:
        (subject, depth), state = self._panel.entries[row], self._panel.state
        assert state is not None and state.scene is not None
        graph, metrics = state.scene.graph, self.fontMetrics()
        area.adjust(_indent(depth) - 6, 0, 0, 0)
        if isinstance(subject, Block):
            arrow = "chevron-down" if self._panel.is_expanded(subject) else "chevron-right"
            icon(arrow).paint(painter, QRect(area.left(), area.center().y() - 7, 16, 16))
        area.adjust(17 if self._panel.has_blocks else 6, 0, 0, 0)
        if isinstance(subject, Block):
            family, problem = graph.names(subject).family, self._panel.worst_in(subject)
        else:
            family = state.graph_analysis.nodes[subject.id].family
            problem = next(iter(graph.analysis.by_node.get(subject.id, ())), None)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme().families[family])
        painter.drawRoundedRect(QRectF(area.left(), area.center().y() - 4, 10, 10), 3, 3)
        area.adjust(16, 0, 0, 0)
        if problem is not None:
            mark = QRect(area.right() - 15, area.center().y() - 7, 16, 16)
            icon(SEVERITY_ICONS[problem.severity], problem.severity.value).paint(painter, mark)
            area.adjust(0, 0, -20, 0)
        if isinstance(subject, Block):
            name, aside = graph.title(subject), f"{graph.tree.size(subject):,}"
            aside = aside if metrics.horizontalAdvance(name + aside) + _GAP < area.width() else ""
        else:
            own = state.scope.label(subject)
            own = (own.rpartition("/")[2] or own) if depth else own  # its block says the rest
            name, aside = fitted_words(own, subject.op_type, metrics, area.width())
        self.write(painter, area, name, "text")
        area.adjust(metrics.horizontalAdvance(name) + _GAP, 0, 0, 0)
        self.write(painter, area, aside, "muted")

    def _block_at(self, row: int) -> Block | None:
        subject = self._panel.entries[row].subject if row >= 0 else None
        return subject if isinstance(subject, Block) else None

    def _toggles(self, event: QMouseEvent) -> bool:
        """Expands or collapses the row whose arrow is under the mouse, if there is one."""
        row = self.rowAt(int(event.position().y()))
        block = self._block_at(row)
        if block is None or event.position().x() > _indent(self._panel.entries[row].depth) + 20:
            return False
        self._panel.expand(block, not self._panel.is_expanded(block))
        return True

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self._toggles(event):
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self._toggles(event):
            super().mouseDoubleClickEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        block = self._block_at(self.currentIndex().row())
        if block is not None and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._panel.expand(block, event.key() == Qt.Key.Key_Right)
        else:
            super().keyPressEvent(event)


def _indent(depth: int) -> int:
    return _INDENT * min(depth, _DEEPEST_INDENT)


class OutlinePanel(Panel):
    title, area = "Outline", LEFT

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[_Entry] = []
        self.has_blocks = False
        self._scene: Scene | None = None  # that the entries are of
        self._expanded: dict[str, bool] = {}  # by key, where it is not as on the canvas
        self._is_picking = False
        self.filter = search_field("Filter nodes", "Filter by name or op")
        self.classes = dropdown("Class of nodes", _CLASSES)
        self.rows = _OutlineRows(self)
        self._empty = hint()
        self._count = label(style="muted")
        self._count.setContentsMargins(10, 4, 10, 5)
        controls = column(self.filter, self.classes, margins=(8, 8, 8, 6))
        layout = column(controls, self.rows, self._empty, self._count, gap=0, stretch=self._empty)
        self.setLayout(layout)
        self.filter.textChanged.connect(self.refresh)
        self.classes.currentIndexChanged.connect(self.refresh)
        self.rows.picked.connect(self._select)

    def bind(self, state: DocumentState | None) -> None:
        self._expanded = {}
        super().bind(state)

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [*super().connections(state), (state.level_changed, self.refresh)]

    @property
    def _is_filtered(self) -> bool:
        return bool(self.classes.currentIndex() or self.filter.text().strip())

    def is_expanded(self, block: Block) -> bool:
        """Whether a block's rows are listed: as the user said, or if it has a frame."""
        level = self._scene.level if self._scene else None
        return self._expanded.get(
            block.key, bool(level and not level.is_flat and level.is_open(block))
        )

    def expand(self, block: Block, is_expanded: bool) -> None:
        self._expanded[block.key] = is_expanded
        self._list()
        self._follow_rows()
        row = next(row for row, entry in enumerate(self.entries) if entry.subject is block)
        self.rows.selectionModel().setCurrentIndex(
            self.rows.model().index(row, 0), QItemSelectionModel.SelectionFlag.NoUpdate
        )

    def worst_in(self, block: Block) -> Diagnostic | None:
        assert self._scene is not None
        graph = self._scene.graph
        for problem in graph.analysis.diagnostics[:_MOST_PROBLEMS]:
            vertex = graph.wiring.vertex_of.get(problem.node or 0)
            if vertex is not None and block.start <= graph.tree.place[vertex] < block.stop:
                return problem
        return None

    def _walk(self, scene: Scene, blocks: Sequence[Block], depth: int) -> Iterator[_Entry]:
        results = scene.analysis.graphs[scene.graph_id].nodes
        for block in (block for block in blocks if block.kind is not Kind.PORTS):
            if block.children:
                yield _Entry(block, depth)
                if self.is_expanded(block):
                    yield from self._walk(scene, block.children, depth + 1)
            else:
                ids = (item for item in scene.graph.tree.items(block) if isinstance(item, int))
                yield from (_Entry(results[key].node, depth) for key in ids)

    def _list(self) -> None:
        scene = self._scene = self.state.scene if self.state else None
        nodes = every = scene.scope.graph.nodes if scene else ()
        if self.classes.currentIndex():
            wanted = _CLASSES[self.classes.currentText()]
            nodes = tuple(node for node in nodes if classify(node) in wanted)
        for word in self.filter.text().lower().split():
            nodes = tuple(n for n in nodes if word in f"{n.name} {n.op_type}".lower())
        if scene is None or self._is_filtered:
            self.entries = list(map(_Entry, nodes))
        else:
            self.entries = list(self._walk(scene, scene.graph.tree.top, 0))
        self.has_blocks = any(isinstance(entry.subject, Block) for entry in self.entries)
        if len(self.entries) == self.rows.model().rowCount():
            self.rows.viewport().update()
        else:
            self.rows.reset_rows(len(self.entries))
        self.rows.setVisible(bool(self.entries))
        self._empty.setVisible(not self.entries)
        none = "No nodes." if self.state and self.state.scene else "Checking…"
        self._empty.setText("No node matches. Clear the filter to see all." if every else none)
        part = f"{len(nodes):,} of " if len(nodes) < len(every) else ""
        self._count.setText(f"{part}{plural(len(every), 'node')}")

    def refresh(self) -> None:
        self._list()
        self.follow_selection()

    def follow_selection(self) -> None:
        """Expands the way to one selected node or block, and selects the rows."""
        state, scene = self.state, self._scene
        if self._is_picking or state is None or scene is None or scene is not state.scene:
            return
        block = state.selected_block
        if not self._is_filtered and (block is not None or len(state.selection) == 1):
            way = scene.graph.tree.path(state.selection[0])
            way = way[: way.index(block)] if block in way else way
            if not all(map(self.is_expanded, way)):
                self._expanded.update((outer.key, True) for outer in way)
                self._list()
        self._follow_rows()

    def _follow_rows(self) -> None:
        state = self.state
        block, selected = (state.selected_block, set(state.selection)) if state else (None, set())
        subjects = enumerate(entry.subject for entry in (self.entries if selected else ()))
        if block is not None and not self._is_filtered:
            self.rows.follow(row for row, subject in subjects if subject is block)
        else:
            self.rows.follow(r for r, s in subjects if isinstance(s, Node) and s.id in selected)

    def _select(self) -> None:
        state, chosen = self.state, [self.entries[row].subject for row in self.rows.chosen()]
        if state is None or state.scene is None:
            return
        tree = state.scene.graph.tree
        self._is_picking = True
        state.select(
            i for s in chosen for i in (tree.items(s) if isinstance(s, Block) else (s.id,))
        )
        self._is_picking = False
        if len(chosen) == 1 and isinstance(chosen[0], Block):
            state.block_revealed.emit(chosen[0])
        elif len(chosen) == 1:
            state.revealed.emit(state.selection[0])
