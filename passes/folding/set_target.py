"""The pass that stores a design's target, and how other passes take their options from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from stitchboard.model.design_target import (
    BUILTIN_LAYERS,
    CLOCK_RANGE,
    FPS_RANGE,
    LAYERS,
    LOCK,
    DesignTarget,
    is_locked,
    readable_target,
    stored_target,
    with_target,
)
from stitchboard.model.ir.records import Model
from stitchboard.model.parts import find_part
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.core.contract import Pass, PassContext, option
from stitchboard.passes.core.node_labels import Labels
from stitchboard.passes.folding.auto_fold import AutoFold
from stitchboard.passes.folding.specialize import Specialize
from stitchboard.passes.partitioning.hardware import hardware_of, in_hardware

_AIMS = ("target_fps", "target_cycles", "share")


@dataclass(frozen=True)
class SetTarget(Pass):
    """Stores what the design is built for. Passes and commands then use it wherever their own
    option is left out. What is not given here stays as it is."""

    name = "set-target"
    title = "Set the target"
    group = AutoFold.group
    options_matter = True

    part: str | None = option(None, "The board or the FPGA part.")
    clock_ns: float | None = option(None, "The clock period.")
    target_fps: float | None = option(None, "The frames per second to reach; 0 removes them.")
    layers: str | None = option(None, "Whose layers to build: finn or builtin.")
    lock: str | None = option(
        None, "All the layers that auto-fold must leave alone, with spaces between."
    )

    def __post_init__(self) -> None:
        """Names the step in the history after what it sets."""
        given = DesignTarget(self.part, None, self.clock_ns, self.target_fps, self.layers).text
        if given:
            object.__setattr__(self, "title", f"Target {given}")
        elif self.lock is not None:
            locked = listing(self.lock.split(), 2)
            title = f"Lock only {locked}" if locked else "Unlock all layers"
            object.__setattr__(self, "title", title)

    def explain(self, analysis: Analysis) -> str:
        return f"The target: {self._target(analysis.model).text or 'none'}."

    def _target(self, model: Model) -> DesignTarget:
        numbers = (
            ("clock_ns", self.clock_ns, CLOCK_RANGE),
            ("target_fps", self.target_fps or None, FPS_RANGE),
        )
        for name, value, (low, high) in numbers:
            if value is not None and not low <= value <= high:
                raise PassError(f"{name} must be from {low:g} to {high:g}, not {value:g}.")
        if self.layers not in (None, *LAYERS):
            raise PassError(f"layers must be one of {listing(LAYERS)}, not {self.layers!r}.")
        given = DesignTarget(None, None, self.clock_ns, self.target_fps, self.layers)
        target = readable_target(model).including(given)
        target = replace(target, fps=target.fps or None)
        return target if self.part is None else target.on(find_part(self.part))

    def run(self, context: PassContext) -> None:
        if (model := with_target(context.model, self._target(context.model))) is not context.model:
            context.adopt(model)
        if self.lock is None:
            return
        with in_hardware(context) as hardware:
            labels, graph = Labels(hardware.model), hardware.model.graph
            locked = {labels.find(label).id for label in self.lock.split()}
            for node in graph.nodes:
                if is_locked(node) != (node.id in locked):
                    mark = LOCK[1] if node.id in locked else None
                    hardware.editor.graph(graph).set_metadata(node.id, LOCK[0], mark)


def lock_list(hardware: Model) -> str:
    """Its locked layers, as the option `lock` takes them."""
    return " ".join(f"#{at}" for at, node in enumerate(hardware.graph.nodes) if is_locked(node))


def _given(options: Mapping[str, object]) -> set[str]:
    return {key.replace("-", "_") for key, value in options.items() if value is not None}


def with_stored_options(
    kind: type[Pass], options: Mapping[str, object], model: Model, analyser: Analyser
) -> dict[str, object]:
    """A pass's options, with the design's target in the place of those that are left out."""
    given = _given(options)
    missing = {item.name for item in kind.options()} - given
    if kind is SetTarget or "part" not in given | missing:
        return dict(options)
    target = stored_target(model) if "part" in missing else readable_target(model)
    stored: dict[str, Any] = {
        "clock_ns": target.clock_ns,
        "target_fps": target.fps if given.isdisjoint(_AIMS) else None,
        "layers": target.layers,
    }
    if "part" in missing and (device := target.device):
        stored["part"] = device.title
    if "lock" in missing:
        stored["lock"] = lock_list(hardware_of(analyser.analyse(model)).model) or None
    return {**options, **{k: v for k, v in stored.items() if k in missing and v is not None}}


def remembering_options(chosen: Pass, options: Mapping[str, object], model: Model) -> Model:
    """The model with the target that a pass was given to specialise or to fold for."""
    given = _given(options)
    if not isinstance(chosen, AutoFold | Specialize):
        return model
    target = was = readable_target(model)
    if "part" in given:
        target = target.on(find_part(chosen.part))
    if isinstance(chosen, AutoFold):
        fps = chosen.target_fps and min(max(chosen.target_fps, FPS_RANGE[0]), FPS_RANGE[1])
        is_clocked = fps or "clock_ns" in given
        is_sound = CLOCK_RANGE[0] <= chosen.clock_ns <= CLOCK_RANGE[1]
        clock_ns = chosen.clock_ns if is_clocked and is_sound else None
        # Folding by FINN's formulas is the default, and no wish to build with FINN's IP.
        is_choice = "layers" in given and (chosen.layers == BUILTIN_LAYERS or was.layers)
        target = target.including(
            DesignTarget(None, None, clock_ns, fps, chosen.layers if is_choice else None)
        )
    return model if target == was else with_target(model, target)
