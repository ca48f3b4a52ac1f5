"""The part, the clock and the layers for a command: those given, or else the design's own."""

from typing import NamedTuple

from stitchboard.app.operations.arguments import ArgumentError
from stitchboard.app.workspace import Workspace
from stitchboard.model.design_target import LAYERS, readable_target, stored_target
from stitchboard.model.parts import Part, find_part


class Chosen(NamedTuple):
    part: Part
    clock_ns: float
    layers: str | None  # None leaves them to the command


def chosen_target(
    workspace: Workspace, part: str | None, clock_ns: float | None, layers: str | None = None
) -> Chosen:
    if layers not in (None, *LAYERS):
        raise ArgumentError(f"it must be {' or '.join(LAYERS)}, not {layers}.", "layers")
    is_all_given = part is not None and clock_ns is not None
    stored = (readable_target if is_all_given else stored_target)(workspace.model)
    device = stored.device if part is None else find_part(part)
    if device is None:
        raise ArgumentError(
            f"{workspace.name} has no board or part stored. Give one, or store it with set-target.",
            "part",
        )
    return Chosen(device, stored.clock if clock_ns is None else clock_ns, layers or stored.layers)
