"""What a layer takes of the device, and the shapes that on-chip memories come in.

The layers follow the formulas of the model's FINN, quirks included, so that figures match reports.
"""

from collections.abc import Iterable, Mapping
from math import ceil
from typing import NamedTuple

# As FINN's reports and `Part.resources` call them, in the order of `Resources.counts`.
KINDS = ("LUT", "BRAM_18K", "URAM", "DSP")
# The widths and depths of one block RAM. A Versal has only the first three.
BRAM_SHAPES = ((36, 512), (18, 1024), (9, 2048), (4, 4096), (2, 8192), (1, 16384))
BRAM_BITS, URAM_BITS = 18 * 1024, 72 * 4096


class Resources(NamedTuple):
    lut: int = 0
    bram: int = 0
    uram: int = 0
    dsp: int = 0
    bram_efficiency: float = 1
    uram_efficiency: float = 1
    undercounts: Mapping[str, str] = {}  # by kind: why the figure is known to be too low
    has_formula: bool = True  # without one, FINN reports zeros

    @property
    def counts(self) -> tuple[int, int, int, int]:
        return self.lut, self.bram, self.uram, self.dsp

    @property
    def by_kind(self) -> dict[str, int]:
        return dict(zip(KINDS, self.counts, strict=True))


NO_FORMULA = Resources(
    undercounts={"LUT": "FINN has no resource formula for this layer, and reports 0."},
    has_formula=False,
)


def bram_blocks(width: int, depth: int, parity: bool = True) -> int:
    """The number of 18-kbit blocks. Without `parity`, each ninth bit goes unused."""
    byte = 9 if parity else 8
    if width <= 2:
        return ceil(depth * width / 16384)
    if width <= 4:
        return ceil(depth / 4096)
    if width <= 9:
        return ceil(depth / 2048) * ceil(width / byte)
    if width <= 18 or depth > 512:
        return ceil(depth / 1024) * ceil(width / (2 * byte))
    return ceil(depth / 512) * ceil(width / (4 * byte))


def uram_blocks(width: int, depth: int) -> int:
    return ceil(width / 72) * ceil(depth / 4096)


def blocks_across(width: int, depth: int) -> int:
    """Block RAMs side by side, each in the widest shape that is deep enough."""
    return ceil(width / next((wide for wide, deep in BRAM_SHAPES if depth <= deep), 1))


def efficiency(bits: int, blocks: int, block_bits: int) -> float:
    return bits / (blocks * block_bits) if blocks else 1


class Memory(NamedTuple):
    width: int
    depth: int
    ram_style: str

    @property
    def bits(self) -> int:
        return self.width * self.depth


def memory_use(memories: Iterable[Memory], logic: int = 0) -> Resources:
    """The resources of memories, beside `logic` LUTs. Block RAM is the style that is left."""
    luts, bram, uram, bram_bits, uram_bits = logic, 0, 0, 0, 0
    for width, depth, ram_style in memories:
        if ram_style == "distributed":
            luts += width * ceil(depth / 64)
        elif ram_style == "ultra":
            uram, uram_bits = uram + uram_blocks(width, depth), uram_bits + width * depth
        else:
            bram, bram_bits = bram + bram_blocks(width, depth), bram_bits + width * depth
    in_bram, in_uram = (
        efficiency(bram_bits, bram, BRAM_BITS),
        efficiency(uram_bits, uram, URAM_BITS),
    )
    return Resources(luts, bram, uram, 0, in_bram, in_uram)


def channel_table(width: int, depth: int, ram_style: str) -> Resources:
    """The resources of an HLS layer that keeps constants for each channel."""
    if depth > 1 and ram_style == "block":
        return Resources(width, ceil(width / 16) * ceil(depth / 1024))
    in_luts = depth > 1 and ram_style == "distributed"
    return Resources(width + (width * ceil(depth / 64) if in_luts else 0))
