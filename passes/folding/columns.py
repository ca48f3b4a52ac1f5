"""The table of layers, as the panel, the CSV file and the HTML report all show it."""

from collections.abc import Callable
from typing import NamedTuple

from stitchboard.model.ops.finn.common import IN_DEPTHS, PARALLEL
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.passes.folding import manual_settings
from stitchboard.passes.folding.estimates import NO_ESTIMATE, Estimate, Row

Cell = int | float | str | None


class Column(NamedTuple):
    title: str
    help: str
    value: Callable[[Estimate, Row], Cell]
    attribute: str = ""  # what it edits
    kind: str = ""  # the resource that it counts

    def attribute_of(self, row: Row) -> str:
        """The attribute that the cell edits; empty if it cannot be edited."""
        is_own_depth = self.attribute == IN_DEPTHS and isinstance(row.layer, Fifo)
        name = "depth" if is_own_depth else self.attribute
        return name if name and row.stage and manual_settings.is_tunable(row.stage, name) else ""

    def text(self, estimate: Estimate, row: Row) -> str:
        value = self.value(estimate, row)
        if self.kind and value != NO_ESTIMATE:
            return row.text(self.kind)
        if self is CYCLES and isinstance(value, int):
            return row.marked(f"{value:,}")
        if isinstance(value, float):
            return f"{value:.0%}"
        return f"{value:,}" if isinstance(value, int) else value or ""


def _setting(title: str, attribute: str, help: str) -> Column:
    def value(estimate: Estimate, row: Row) -> Cell:
        name = column.attribute_of(row)
        if not name or row.stage is None:
            return None
        if name == IN_DEPTHS:
            return _several(manual_settings.input_depths(estimate.design, row.stage))
        stored: Cell = row.stage.values[name]
        return stored

    column = Column(title, help, value, attribute)
    return column


def _several(numbers: list[int]) -> Cell:
    """One number if all are equal, and otherwise all of them as text."""
    return numbers[0] if len(set(numbers)) == 1 else " + ".join(map(str, numbers)) or None


def _resource(kind: str) -> Column:
    def value(_: Estimate, row: Row) -> Cell:
        return row.amount(kind) if row.has_formula else NO_ESTIMATE

    help = f"The estimate of {kind}. ≥ marks a figure that is known to be too low."
    return Column(kind.removesuffix("_18K"), help, value, kind=kind)


def _efficiency(_: Estimate, row: Row) -> Cell:
    found = row.resources
    if found is None or not (found.bram or found.uram):
        return None
    share = found.bram_efficiency if found.bram else found.uram_efficiency
    # FINN says a plain 1 where it has no formula.
    return share if isinstance(share, float) else None


def _widths(side: str) -> Callable[[Estimate, Row], Cell]:
    def value(_: Estimate, row: Row) -> Cell:
        if row.layer is None or not row.layer.is_folded_legally:
            return None
        if side == "weights":
            has_memory = row.stage and row.stage.has("mem_mode")
            return (row.layer.weight_stream_width or None) if has_memory else None
        return _several([stream.width for stream in getattr(row.layer, side)])

    return value


NAME = Column("Layer", "The node's name.", lambda _, row: row.label)
CYCLES = Column(
    "Cycles",
    "FINN's estimate for one frame.",
    lambda _, row: NO_ESTIMATE if row.cycles is None else row.cycles,
)
PE = _setting("PE", "PE", "Channels computed in parallel.")
SIMD = _setting("SIMD", "SIMD", "Inputs taken in each cycle.")
RESOURCES = tuple(map(_resource, KINDS))
_MEMORY = (
    _setting("Memory", "mem_mode", "mem_mode: where the weights or thresholds are."),
    _setting("RAM style", "ram_style", "ram_style: the kind of memory."),
    _setting("Multipliers", "resType", "resType: what the multipliers are built from."),
)
_OP = Column("Op", "As it is or would be specialised.", lambda _, r: (r.stage or r.node).op_type)
ALL = (
    NAME,
    PE,
    SIMD,
    CYCLES,
    *RESOURCES,
    *_MEMORY,
    _setting("FIFO depth", IN_DEPTHS, "Of the FIFO before the layer. 2 needs no node."),
    _setting("Parallel window", PARALLEL, "parallel_window: 1 gives a whole window in each cycle."),
    _setting("Embedding steps", "EmbFold", "EmbFold of an attention layer. Larger is slower."),
    _setting("Sequence steps", "SeqFold", "SeqFold of an attention layer. Larger is slower."),
    _setting("Writeable", "runtime_writeable_weights", "1 lets software rewrite the memory."),
    Column("RAM efficiency", "The share of the BRAM or URAM bits that hold data.", _efficiency),
    Column("Bits in", "The width of the input stream.", _widths("streams_in")),
    Column("Bits out", "The width of the output stream.", _widths("streams_out")),
    Column("Weight bits", "The width of the stream from the weight memory.", _widths("weights")),
    _OP,
)
WORDS = (NAME, *_MEMORY, _OP)  # the others hold numbers
