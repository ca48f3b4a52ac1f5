"""What all views of one document share. They watch it, and send their requests through it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from PySide6.QtCore import QObject, Signal

from stitchboard.model.formats.tflite.records import read_only_reason
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.history import History
from stitchboard.model.ir.records import Scope
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis, GraphAnalysis
from stitchboard.passes.comparison.values import Comparison
from stitchboard.passes.execution.run import Run
from stitchboard.views.diagram.blocks import Block
from stitchboard.views.diagram.cards import Item
from stitchboard.views.diagram.overlay import FigureSource, Measure, Overlay, build_overlay
from stitchboard.views.diagram.scene import Scene

T = TypeVar("T")


@dataclass(frozen=True)
class Work(Generic[T]):
    """A request for background work. Unless it is withdrawn, exactly one handler is called."""

    owner: object  # its next request withdraws this one; None if nothing does
    title: str
    compute: Callable[[Progress], T]  # runs on a thread; the handlers, on the GUI thread
    done: Callable[[T], object]
    refused: Callable[[Error], object] | None = None  # takes an Error, in place of `failed`
    failed: Callable[[Exception], object] | None = None  # or Cancelled; by default it is reported
    can_cancel: bool = False  # whether the user may


class DocumentState(QObject):
    # What happened.
    scene_changed = Signal()  # a new analysis, or another graph
    level_changed = Signal()  # another scene of the same graph, as when a block opens
    problems_changed = Signal()  # may come before the scene
    selection_changed = Signal()
    history_changed = Signal()
    revealed = Signal(object)  # an Item to bring into view
    block_revealed = Signal(object)  # a Block to bring into view
    edit_refused = Signal(object, object)  # the edit and the Error
    results_changed = Signal()  # a new run or comparison
    overlay_changed = Signal()
    # What the user asks for.
    measure_chosen = Signal(object)  # a Measure to colour by
    edit_requested = Signal(object)
    step_requested = Signal(int)
    graph_requested = Signal()  # see `graph_id`, and the canvas's navigation
    partition_requested = Signal(int)
    focus_requested = Signal()  # for the canvas
    work_requested = Signal(object)  # a Work
    work_withdrawn = Signal(object)  # its owner

    def __init__(self, history: History, name: str) -> None:
        super().__init__()
        self.history = history
        self.name = name
        self.saved_model = history.model
        self.graph_id = history.model.graph.id  # the graph to show; `scene` follows
        self.scene: Scene | None = None
        self.problems: tuple[Diagnostic, ...] = ()
        self.selection: tuple[Item, ...] = ()
        self.focus_attribute: str | None = None  # the attribute that a clicked problem is about
        self.run: Run | None = None
        self.comparison: Comparison | None = None
        self.measure = Measure.FAMILY
        self.overlay: Overlay | None = None
        self.fixed_overlay: Overlay | None = None  # of a preview, which stays in its one graph
        self.read_only = read_only_reason(history.model)
        self._awaited: Item | None = None
        self._figure_sources: dict[Measure, FigureSource] = {}

    @property
    def analysis(self) -> Analysis | None:
        return self.scene.analysis if self.scene else None

    @property
    def scope(self) -> Scope:
        assert self.scene is not None
        return self.scene.analysis.model.scopes[self.scene.graph_id]

    @property
    def graph_analysis(self) -> GraphAnalysis:
        assert self.scene is not None
        return self.scene.analysis.graphs[self.scene.graph_id]

    @property
    def selected_block(self) -> Block | None:
        """The block of which all nodes, and no others, are selected."""
        return self.scene.block_of(self.selection) if self.scene else None

    @property
    def is_stale(self) -> bool:
        return self.run is not None and self.run.analysis.model is not self.history.model

    def name_in_run(self, tensor: str) -> str | None:
        """The last run's name for a tensor of the shown graph, if it had that tensor."""
        if self.run is None or self.analysis is None:
            return None
        model = self.analysis.model
        return self.run.name_of(tensor, model) if self.scope.graph is model.graph else None

    def show_results(self, run: Run, comparison: Comparison | None) -> None:
        self.run, self.comparison = run, comparison
        self.results_changed.emit()
        self.colour_by(self.measure)

    def choose_measure(self, measure: Measure) -> None:
        awaits_file = measure is Measure.FILE and measure not in self._figure_sources
        self.colour_by(self.measure if awaits_file else measure)
        self.measure_chosen.emit(measure)

    def colour_by(self, measure: Measure) -> None:
        self.measure = measure
        self._build_overlay()
        self.overlay_changed.emit()

    def supply_figures(self, measure: Measure, source: FigureSource) -> None:
        """Sets where a measure's figures come from. Call it again when they change."""
        self._figure_sources[measure] = source
        if measure is self.measure:
            self.colour_by(measure)

    def _build_overlay(self) -> None:
        if self.scene is not None:
            source = self._figure_sources.get(self.measure)
            figures = source(self.scene.analysis) if source else None
            self.overlay = self.fixed_overlay or build_overlay(
                self.measure,
                self.scene.analysis,
                self.graph_analysis,
                self.run,
                self.comparison,
                figures,
            )

    def show_problems(self, problems: tuple[Diagnostic, ...]) -> None:
        """Lists problems, which must be about the nodes of the scene."""
        self.problems = problems
        self.problems_changed.emit()

    def show_scene(self, scene: Scene) -> None:
        old = self.scene
        if (
            old
            and old.analysis is scene.analysis
            and old.graph_id == scene.graph_id
            and old.view != scene.view
        ):
            self.scene = scene
            self.level_changed.emit()
            return
        entered = self.scene is not None and self.scene.graph_id != scene.graph_id
        is_edited = self.scene is not None and self.scene.analysis.model is not scene.analysis.model
        self.scene, self.graph_id = scene, scene.graph_id
        found = self.graph_analysis
        kept = (
            i
            for i in self.selection
            if i in found.nodes or i in found.tensors or i in scene.graph.wiring.vertex_of
        )
        self.selection = () if entered else tuple(kept)
        # Steps that replace undone ones make nodes of the same names and ids, but not the same.
        if (run := self.run) and all(s.model is not run.analysis.model for s in self.history.steps):
            self.run = self.comparison = None
        is_outdated = (
            is_edited and self.measure is Measure.ERROR and (self.is_stale or not self.run)
        )
        if is_outdated:  # the errors are those of another model
            self.measure = Measure.FAMILY
        self._build_overlay()
        self.show_problems(scene.analysis.diagnostics)
        self.scene_changed.emit()
        if is_outdated:
            self.overlay_changed.emit()
        if self._awaited is not None:
            item, self._awaited = self._awaited, None
            self.go_to(scene.graph_id, item, self.focus_attribute)

    def select(self, items: Iterable[Item], attribute: str | None = None) -> None:
        selection = tuple(dict.fromkeys(items))
        if (selection, attribute) != (self.selection, self.focus_attribute):
            self.selection, self.focus_attribute = selection, attribute
            self.selection_changed.emit()

    def enter(self, graph_id: int) -> None:
        if graph_id != self.graph_id and self.fixed_overlay is None:
            self.graph_id = graph_id
            self.graph_requested.emit()

    def go_to(self, graph_id: int, item: Item, attribute: str | None = None) -> None:
        """Selects `item` and brings it into view, entering its graph first if need be."""
        if self.scene is None or self.scene.graph_id != graph_id:
            self._awaited, self.focus_attribute = item, attribute
            self.enter(graph_id)
        else:
            self.select([item], attribute)
            self.revealed.emit(item)

    def go_to_problem(self, problem: Diagnostic) -> None:
        item = problem.node if problem.node is not None else problem.tensor
        if problem.graph is not None and item is not None:
            self.go_to(problem.graph, item, problem.attribute)
        else:
            self.select(())

    def bodies(self, node_id: int) -> list[tuple[str, int]]:
        """The graphs that a node holds or calls, with their titles."""
        node = self.graph_analysis.nodes[node_id].node
        assert self.analysis is not None
        function = self.analysis.model.functions_by_key.get(node.function_key)
        graphs = [(function.name, function.body)] if function else node.subgraphs
        return [(title, graph.id) for title, graph in graphs]
