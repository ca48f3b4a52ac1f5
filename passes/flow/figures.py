"""What a design achieves: its accuracy, its speed and its share of the device."""

from collections.abc import Iterator
from dataclasses import dataclass

from stitchboard.model.design_target import FINN_LAYERS, DesignTarget
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.parts import DEFAULT_BOARD, find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.evaluation.evaluate import Accuracy, Trial, evaluate, spread
from stitchboard.passes.folding.estimates import (
    Estimate,
    estimate_of,
    frame_rate,
    speed_text,
)
from stitchboard.passes.simulation.results import Simulation
from stitchboard.passes.simulation.simulate import RANDOM_SAMPLES, simulate


@dataclass(frozen=True, eq=False)
class Figures:
    analysis: Analysis
    target: DesignTarget
    estimate: Estimate | None  # None for a model without layers
    accuracy: Accuracy | None = None
    simulation: Simulation | None = None

    @property
    def cycles(self) -> int | None:
        """For a frame: as simulated if it was, and else as estimated."""
        if self.simulation is not None:
            return self.simulation.cycles_per_frame
        return self.estimate.max_cycles if self.estimate and not self.estimate.split_by else None

    @property
    def fps(self) -> float | None:
        return frame_rate(self.cycles, self.target.clock) if self.cycles else None

    @property
    def speed_text(self) -> str:
        if not self.cycles:
            return "no frame rate"
        source = "simulated" if self.simulation else "estimated"
        return f"{speed_text(self.cycles, self.target.clock)} ({self.cycles:,} {source} cycles)"

    @property
    def use_texts(self) -> Iterator[str]:
        if (estimate := self.estimate) is not None:
            used = (kind for kind in KINDS if estimate.built_total[kind])
            yield from (f"{kind} {estimate.use_text(kind)}" for kind in used)


def estimate_for(analysis: Analysis, target: DesignTarget) -> Estimate | None:
    part = target.device or find_part(DEFAULT_BOARD)
    return estimate_of(analysis, part, target.layers or FINN_LAYERS)


def scored(analysis: Analysis, trial: Trial | None, progress: Progress) -> Accuracy | None:
    return evaluate(analysis, trial, None, progress) if trial else None


def simulated(analysis: Analysis, accuracy: Accuracy | None, progress: Progress) -> Simulation:
    """Simulates on samples from all over the test set, or else on random ones."""
    inputs = None
    if accuracy is not None:
        feed = accuracy.feed
        inputs = feed.take(spread(feed.count, RANDOM_SAMPLES))
    return simulate(analysis, inputs, None, progress)
