"""What the user has set up for folding one document. The model stores the rate and the locks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from PySide6.QtCore import QObject, Signal

from stitchboard.model.design_target import BUILTIN_LAYERS, is_locked
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.parts import Part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.folding.auto_fold import (
    AutoFold,
    cycles_for,
    usual_objective,
    usual_weight_cap,
)
from stitchboard.passes.folding.estimates import Estimate, estimate_of
from stitchboard.passes.folding.set_target import SetTarget
from stitchboard.passes.hardware.streams import Stage
from stitchboard.passes.partitioning.hardware import hardware_of, hardware_partition
from stitchboard.views.state import DocumentState, Work
from stitchboard.views.widgets.target import Target

_Subject = tuple[Analysis, Part, str]


def _full_estimate(analysis: Analysis, part: Part, layers: str) -> Estimate | None:
    """An estimate with its lazy totals computed, so that no view waits for them."""
    if (estimate := estimate_of(analysis, part, layers)) is not None:
        _ = estimate.built_total, estimate.bottleneck, estimate.critical_path, estimate.obstacles
        _ = estimate.is_timed_fully, estimate.layer_rows, estimate.design.unique_labels
        _ = estimate.split_by, estimate.doubts
    return estimate


@dataclass(frozen=True)
class Goal:
    fps: float | None = None
    cycles: int | None = None  # in place of `fps`
    share: float = 0.7
    objective: str | None = None  # this and the next are the pass's default until they are chosen
    max_weight_bits: int | None = None


class FoldingSession(QObject):
    changed = Signal()
    fps_chosen = Signal(float)  # 0 for none
    point_chosen = Signal(object)  # of the trade-off: its cycles, which may exceed Qt's int

    def __init__(self, state: DocumentState, target: Target) -> None:
        super().__init__(state)
        self.state, self.target = state, target
        self.goal = Goal()
        self.locked: frozenset[int] = frozenset()
        self.baseline: Estimate | None = None
        self.estimate: Estimate | None = None  # the newest that has arrived; see `update`
        self._estimated: _Subject | None = None
        self._asked: _Subject | None = None
        self._waiting: list[Callable[[Estimate], object]] = []
        self._stored_fps: float | None = None
        state.scene_changed.connect(self._follow_scene)
        target.changed.connect(self.changed)

    @classmethod
    def of(cls, state: DocumentState, target: Target) -> "FoldingSession":
        return state.findChild(cls) or cls(state, target)

    def _follow_scene(self) -> None:
        if (analysis := self.state.analysis) is not None:
            hardware = hardware_of(analysis) if analysis.main.has_partitions else analysis
            layers = hardware.model.graph.nodes if hardware.main.has_layers else ()
            self.locked = frozenset(node.id for node in layers if node.metadata and is_locked(node))
        self.changed.emit()

    def follow_fps(self, fps: float | None) -> None:
        """Aims at the design's stored rate, whenever that changes."""
        if fps != self._stored_fps:
            self._stored_fps = fps
            self.aim(fps=fps, cycles=None if fps else self.goal.cycles)

    def choose_fps(self, fps: float | None) -> None:
        self.aim(fps=fps, cycles=None)
        if fps != self._stored_fps:
            self.fps_chosen.emit(fps or 0)

    def _is_about_now(self, subject: _Subject | None) -> bool:
        if subject is None or subject[0] is not self.state.analysis:
            return False
        return subject[1] is self.target.part and subject[2] == self.target.layers

    def update(self) -> bool:
        """Whether `estimate` is current. If not, one is made in the background: see `changed`."""
        analysis, part, baseline = self.state.analysis, self.target.part, self.baseline
        layers = self.target.layers
        if self._is_about_now(self._estimated):
            return True
        if analysis is None or self._is_about_now(self._asked):
            return False

        def work(_: Progress) -> tuple[Estimate | None, Estimate | None]:
            made = _full_estimate(analysis, part, layers)
            if baseline is None or (baseline.design.part is part and layers == baseline.LAYERS):
                return made, baseline
            return made, _full_estimate(baseline.design.analysis, part, layers)

        def done(made: tuple[Estimate | None, Estimate | None]) -> None:
            self.estimate, self._estimated, self._asked = made[0], (analysis, part, layers), None
            self.baseline = made[1] if self.baseline is baseline else self.baseline
            self.changed.emit()
            self._serve()

        self._asked = analysis, part, layers
        self.state.work_requested.emit(
            Work(self, "Estimates", work, done, lambda _: done((None, None)))
        )
        return False

    def with_estimate(self, action: Callable[[Estimate], object]) -> None:
        """Calls `action` once the estimate is current, or never if the model has no layers."""
        self._waiting.append(action)
        self._serve()

    def _serve(self) -> None:
        while self._waiting and self.update():
            action = self._waiting.pop(0)
            if self.estimate is not None:
                action(self.estimate)

    @property
    def partition(self) -> int | None:
        """The id of the node that holds the layers, on a parent model."""
        analysis = self.state.analysis
        found = hardware_partition(analysis) if analysis and analysis.main.has_partitions else None
        return found.node.id if found else None

    @property
    def target_cycles(self) -> int | None:
        fps = self.goal.fps
        return max(1, cycles_for(fps, self.target.clock_ns)) if fps else self.goal.cycles

    @property
    def objective(self) -> str:
        return self.goal.objective or usual_objective(self.target.layers, self.target.part)

    @property
    def weight_cap(self) -> int:
        cap = self.goal.max_weight_bits
        return usual_weight_cap(self.target.layers) if cap is None else cap

    @property
    def locked_stages(self) -> list[Stage]:
        layers = self.estimate.design.layers if self.estimate else []
        return [stage for stage in layers if stage.node.id in self.locked]

    @property
    def hedge(self) -> str:
        """The word before a search's figures, if FIFOs at joins follow from the whole folding."""
        has_join = self.estimate is not None and self.estimate.design.has_join
        return "About " if has_join and self.target.layers == BUILTIN_LAYERS else ""

    def aim(self, **changes: Any) -> None:
        if (goal := replace(self.goal, **changes)) != self.goal:
            self.goal = goal
            self.changed.emit()

    def toggle_locks(self, nodes: Iterable[int]) -> None:
        if not (chosen := frozenset(nodes)):
            return
        self.locked = self.locked - chosen if chosen <= self.locked else self.locked | chosen
        if self.estimate is not None:
            locks = " ".join(map(self.estimate.design.word_for, self.locked_stages))
            self.state.edit_requested.emit(RunPass(SetTarget.name, {"lock": locks}))
        self.changed.emit()

    def toggle_baseline(self) -> None:
        def pin(estimate: Estimate | None) -> None:
            self.baseline = estimate
            self.changed.emit()

        if self.baseline:
            pin(None)
        else:
            self.with_estimate(pin)

    def select(self, nodes: list[int]) -> None:
        """Selects layers on the canvas or, on a parent model, their partition."""
        state, partition = self.state, self.partition
        if state.analysis is None:
            return
        main = state.analysis.model.graph.id
        if partition is not None:
            state.select([partition] if nodes and state.graph_id == main else [])
        elif len(nodes) == 1:
            state.go_to(main, nodes[0])
        elif state.graph_id == main:
            state.select(nodes)

    def fold_options(self, **aims: object) -> dict[str, Any]:
        """The options of the auto-fold pass for this session."""
        assert self.estimate is not None
        design = self.estimate.design
        options = {
            "part": self.target.part.title,
            "clock_ns": self.target.clock_ns,
            "layers": self.target.layers,
            "objective": self.objective,
            "max_weight_bits": self.weight_cap,
            **aims,
        }
        locks = " ".join(map(design.word_for, self.locked_stages))
        return {**options, "lock": locks} if locks else options

    def fold(self, **aims: object) -> None:
        self.state.edit_requested.emit(RunPass(AutoFold.name, self.fold_options(**aims)))
