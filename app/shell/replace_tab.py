"""Puts a file in the place of a tab, with the same nodes selected and in view."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QPointF, Qt

from stitchboard.app.shell.controller import Controller
from stitchboard.app.workspace import Workspace
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.matching import Matching, match
from stitchboard.views.canvas.geometry import box_rect
from stitchboard.views.diagram.cards import CardKind, Item

if TYPE_CHECKING:
    from stitchboard.app.shell.documents import Documents, Then

_MOST_CANDIDATES = 500


def _match_scope(old: Analysis, new: Analysis, graph_id: int) -> Matching | None:
    """Pairs a graph with its counterpart in `new`, if it still has one. It may be slow."""
    scope = old.model.scopes[graph_id]
    if scope.parent is not None and scope.owner is not None:
        outer = _match_scope(old, new, scope.parent.graph.id)
        owner = outer.one.partner.get(scope.owner.id) if outer else None
        graph = dict(owner.subgraphs).get(scope.title) if owner else None
    elif scope.function is not None:
        key = scope.function.key
        function = new.model.functions_by_key.get(key)
        graph = function.body if function else None
    else:
        graph = new.model.graph
    return match(old, new, (graph_id, graph.id)) if graph else None


@dataclass(frozen=True)
class Viewpoint:
    """What the user is looking at: the graph, the zoom, the selection and the cards in view."""

    zoom: float
    selection: tuple[Item, ...]
    anchors: tuple[tuple[Item, QPointF], ...]  # cards and their place on screen, the best first
    graph_id: int
    hidden: frozenset[Item]  # the anchors that stand for a closed block
    is_whole: bool  # the user has not left the overview

    @classmethod
    def of(cls, document: Controller, matching: Matching) -> Viewpoint:
        """The document's viewpoint, in the ids and names of the other side of `matching`."""
        canvas, selection = document.view.canvas, document.state.selection
        scene, camera = canvas.scene, canvas.camera
        assert scene is not None
        later: dict[Item, Item] = {old.id: new.id for old, new in matching.pairs}
        later.update({**matching.inputs, **matching.tensors}.items())
        shown = scene.cards_in(camera.area(canvas.size()))[:_MOST_CANDIDATES].tolist()
        places = [
            (card.item, camera.to_view(box_rect(scene, number).center()))
            for number in shown
            if (card := scene.cards[number]).kind is not CardKind.STUB and card.item in later
        ]
        places.sort(key=lambda p: (p[0] not in selection, (p[1] - canvas.middle).manhattanLength()))
        return cls(
            camera.zoom,
            tuple(later[item] for item in selection if item in later),
            tuple((later[item], place) for item, place in places),
            matching.other.graph.id,
            frozenset(
                later[c.item] for n in shown if (c := scene.cards[n]).block and c.item in later
            ),
            canvas.is_fitted and not scene.level.is_flat,
        )

    def restore(self, document: Controller) -> None:
        """Shows the same in `document`, as soon as that has been drawn."""
        state, canvas = document.state, document.view.canvas

        def drawn() -> None:
            scene = canvas.scene
            assert scene is not None
            state.select(self.selection)
            anchors = [anchor for anchor in self.anchors if anchor[0] in scene.card_of]
            if anchors and not self.is_whole:
                shown = [item for item, _ in anchors if item not in self.hidden]
                canvas.look_at(*anchors[0], self.zoom, shown)

        state.enter(self.graph_id)
        state.scene_changed.connect(drawn, Qt.ConnectionType.SingleShotConnection)


class _Read(NamedTuple):
    workspace: Workspace
    matching: Matching | None
    partition: int = 0  # the counterpart of the one whose child was in front
    inner: Matching | None = None


def tab_replacement(
    documents: Documents, old: Controller, path: Path, then: Then
) -> tuple[Callable[[Progress], _Read], Callable[[_Read], None]]:
    """The function that reads the file on a thread, and the one that then swaps the tabs."""
    scene, model, front = old.state.scene, old.workspace.model, documents.front
    child = documents.partitions.children(old).get(front) if front else None
    inner_scene = front.state.scene if front and child else None

    def read(progress: Progress) -> _Read:
        workspace = Workspace.open(path, progress)
        analysis = workspace.analyser.analyse(workspace.model, progress)
        matching = _match_scope(scene.analysis, analysis, scene.graph_id) if scene else None
        if matching and child and inner_scene and (node := matching.one.partner.get(child.node_id)):
            inner = analysis.graphs[matching.other.graph.id].nodes[node.id].evaluation.inner
            if inner is not None:
                within = _match_scope(inner_scene.analysis, inner, inner_scene.graph_id)
                return _Read(workspace, matching, node.id, within)
        return _Read(workspace, matching)

    def go_in(fresh: Controller, partition: int, viewpoint: Viewpoint) -> None:
        documents.partitions.open(fresh, partition)
        for tab in documents.partitions.children(fresh):
            viewpoint.restore(tab)

    def arrive(found: _Read) -> None:
        if old not in documents.controllers:
            return
        viewpoint = Viewpoint.of(old, found.matching) if found.matching else None
        is_inside = front is documents.front
        within = Viewpoint.of(front, found.inner) if front and found.inner and is_inside else None
        fresh = documents.add(found.workspace)
        fresh.run_request, fresh.compare_request = old.run_request, old.compare_request
        documents.tabBar().moveTab(documents.indexOf(fresh.view), documents.indexOf(old.view))
        if viewpoint is not None:
            viewpoint.restore(fresh)
        if within is not None:
            enter = partial(go_in, fresh, found.partition, within)
            fresh.state.scene_changed.connect(enter, Qt.ConnectionType.SingleShotConnection)
        old.after_pending(lambda: documents.remove(old) if old.workspace.model is model else None)
        then(fresh)

    return read, arrive
