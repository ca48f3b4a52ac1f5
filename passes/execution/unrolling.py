"""A FINNLoop as a program: a call of its body for each iteration."""

from typing import Any

from stitchboard.model.ops.finn.bodies import TurnSlices
from stitchboard.passes.execution.program import Call, Kernel, NodeRef, Program

MOST_TURNS = 4096


def turn_prefix(turn: int) -> str:
    """What the names of a body's tensors begin with in one iteration, as in FINN."""
    return f"iter_{turn}_"


def unrolled(site: NodeRef, body: Program, turns: int, dtypes: tuple[Any, ...]) -> Program:
    """The program for the loop at `site`. Each iteration gets its slice of every parameter."""
    carried, stacked = "input", tuple(f"parameters_{n}" for n in range(1, len(site.inputs)))
    program = Program((carried, *stacked), (f"{turn_prefix(turns - 1)}output",))
    for turn in range(turns):
        prefix = turn_prefix(turn)
        slices, result = tuple(prefix + name for name in stacked), f"{prefix}output"
        if stacked:
            slicing = site._replace(inputs=stacked, outputs=slices)
            program.steps.append(Kernel(slicing, TurnSlices(turn), (None,) * len(slices)))
        call = site._replace(inputs=(carried, *slices), outputs=(result,))
        program.steps.append(Call(call, body, prefix, dtypes))
        carried = result
    return program
