"""What the user wants to see of each graph: its open blocks, its focus, or every node."""

from collections.abc import Iterable
from dataclasses import replace

from stitchboard.views.diagram.arrangement import Arrangement
from stitchboard.views.diagram.blocks import Block
from stitchboard.views.diagram.cards import Card, Item
from stitchboard.views.diagram.levels import OVERVIEW, Focus, Level, View
from stitchboard.views.diagram.reduction import Aid
from stitchboard.views.diagram.scene import Scene
from stitchboard.views.state import DocumentState

_DEEPEST_FOCUS = 99


class Navigation:
    """Each change asks for a new scene, which is drawn in the background."""

    def __init__(self, state: DocumentState) -> None:
        self.aids = OVERVIEW.aids
        self.arrangement = Arrangement()
        self.still: tuple[Item, str] | None = None  # an item and its block, which stay in place
        self._state = state
        self._views: dict[int, View] = {}  # by graph

    def view_of(self, graph_id: int) -> View:
        aids = Aid(0) if graph_id in self.arrangement.plain else self.aids
        view = self._views.get(graph_id)
        if view is None or Aid.BLOCKS in view.aids ^ aids:
            collapsed = self.arrangement.collapsed.get(graph_id, frozenset())
            return View(aids, None if aids else Level(toggled=collapsed))
        return replace(view, aids=aids)

    def take(self, scene: Scene) -> bool:
        """Notes the level that a scene came with. Returns whether there is more to store."""
        self._views[scene.graph_id], collapsed = scene.view, self.arrangement.collapsed
        if scene.view.aids or collapsed.get(scene.graph_id, frozenset()) == scene.level.toggled:
            return False
        collapsed[scene.graph_id] = scene.level.toggled
        return True

    @property
    def _scene(self) -> Scene:
        assert self._state.scene is not None
        return self._state.scene

    @property
    def _view(self) -> View:
        return self.view_of(self._scene.graph_id)

    @property
    def _level(self) -> Level:
        return self._view.level or self._scene.level

    @property
    def is_plain(self) -> bool:
        return self._state.graph_id in self.arrangement.plain

    def _ask(self, view: View) -> bool:
        """Asks for a view. Returns whether a new scene will come."""
        if view == self._view == self._scene.view:
            return False
        self._views[self._scene.graph_id] = view
        self._state.graph_requested.emit()
        return True

    def _show(self, level: Level, still: Block | None = None) -> bool:
        self.still = (self._scene.graph.tree.items(still)[0], still.key) if still else None
        return self._ask(replace(self._view, level=level))

    def show_overview(self) -> bool:
        self.arrangement.plain.discard(self._scene.graph_id)
        return self._ask(View(self.aids, wrapping=self._view.wrapping + 1))

    def show_every_node(self) -> None:
        self.arrangement.plain.add(self._scene.graph_id)
        self._ask(View(level=Level()))

    def wrap_anew(self) -> None:
        if Aid.WRAPS in self._view.aids:
            self._ask(replace(self._view, wrapping=self._view.wrapping + 1))

    def close_all(self) -> bool:
        blocks = self._scene.graph.tree.blocks.values()
        is_framed = Aid.BLOCKS in self._view.aids
        level = Level(is_flat=False) if is_framed else Level().closing(blocks)
        return self._ask(View(self._view.aids, level, wrapping=self._view.wrapping + 1))

    def open_block(self, block: Block) -> None:
        """Opens a block and those around it. A run shows each of its blocks."""
        tree, level = self._scene.graph.tree, self._level
        around = tree.path(tree.items(block)[0])
        shut = [outer for outer in around[: around.index(block)] if not level.is_open(outer)]
        self._show(level.opening([*shut, block]), block)

    def close_block(self, block: Block) -> None:
        self._show(self._level.closing([block]), block)

    def open_card(self, card: Card) -> None:
        """Opens a card's block, or shows the nodes that are folded into it."""
        if card.block:
            self.open_block(self._scene.graph.tree.blocks[card.block])
        else:
            self._show(replace(self._level, unfolded=self._level.unfolded | {card.item}))

    def _unfolded_head(self, items: tuple[Item, ...]) -> Item | None:
        """The head of the unfolded unit that holds all these items, if one does."""
        graph = self._scene.graph
        head = graph.wiring.items[graph.head_of(items[0])]
        is_unfolded = head in self._level.unfolded
        return (
            head if is_unfolded and {*items} <= {*graph.unit_items(graph.head_of(head))} else None
        )

    def can_close_around(self, items: tuple[Item, ...]) -> bool:
        return self._unfolded_head(items) is not None or bool(self.open_around(items))

    def close_around(self, items: tuple[Item, ...]) -> tuple[Item, ...]:
        """Closes the innermost unit or block that shows these items. Returns what it selects."""
        level = self._level
        if (head := self._unfolded_head(items)) is not None:
            self._show(replace(level, unfolded=level.unfolded - {head}))
            return (head,)
        if around := self.open_around(items):
            block, held = around[-1]
            self.close_block(block)
            return held
        return ()

    def open_around(self, items: tuple[Item, ...]) -> list[tuple[Block, tuple[Item, ...]]]:
        """The open blocks that hold all these items, outermost first, with all that they hold."""
        scene = self._state.scene
        if scene is None or scene.view.focus or not items or items[0] not in scene.card_of:
            return []
        tree, ends = scene.graph.tree, {items[0], items[-1]}
        if scene.level.is_flat:
            around = []
            for block in tree.path(items[0]):
                if not scene.level.is_open(block):
                    break
                around.append((block, tree.items(block)))
        else:
            numbers = scene.outline.frames_around(scene.card_of[items[0]])[::-1]
            frames = (scene.outline.frames[number] for number in numbers)
            around = [(frame.block, scene.held_by(frame)) for frame in frames]
        return [
            (b, held)
            for b, held in around
            if len(held) >= len(items) and all(i in held for i in ends)
        ]

    def uncover(self, items: Iterable[Item]) -> bool:
        """Opens all that hides these items. Returns whether a new scene will come."""
        scene, view, level = self._scene, self._view, self._level
        graph, focus = scene.graph, view.focus
        for item in (item for item in items if item in graph.wiring.vertex_of):
            vertex, head = graph.wiring.vertex_of[item], graph.head_of(item)
            if graph.reduction.is_folded[vertex] and isinstance(item, int):
                level = replace(level, unfolded=level.unfolded | {graph.wiring.items[head]})
            if focus is not None:
                focus = focus if item in scene.card_of else focus._replace(items=(item,))
            elif level.toggled or not level.is_flat:
                level = level.opening(graph.tree.path(item))
        return self._ask(replace(view, level=level, focus=focus))

    def uncover_block(self, block: Block) -> bool:
        around = self._scene.graph.tree.path(self._scene.graph.tree.items(block)[0])
        level = self._level.opening(around[: around.index(block)])
        return self._ask(replace(self._view, level=level, focus=None))

    def focus_on(self, items: tuple[Item, ...]) -> None:
        """Shows only these items and their neighbours; with none, all of the graph again."""
        depth = self._view.focus.depth if self._view.focus else 1
        self._ask(replace(self._view, focus=Focus(items, depth) if items else None))

    def step_focus(self, by: int) -> None:
        if (focus := self._view.focus) is not None:
            depth = min(max(focus.depth + by, 0), _DEEPEST_FOCUS)
            self._ask(replace(self._view, focus=focus._replace(depth=depth)))
