"""What a memory takes of an AMD part, and whether it goes into block RAM or LUTs."""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

STYLES = ("distributed", "block")  # the values of ram_style that the folding search tries
LUT_WORDS = 64
_LUTS_PER_BLOCK = 128  # the parts have about 190 for each 18-kbit block, and logic needs some
_MOST_BANKS_AT_ONCE = 4  # one LUT chooses among four, and there is no time for a second
# The shapes of an 18-kbit block, as its words and their bits.
_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_DOUBLE_SHAPES = ((512, 72), *((2 * words, bits) for words, bits in _SHAPES))
_ULTRA_WORDS, _ULTRA_BITS = 4096, 72


class Layout(NamedTuple):
    """A memory in blocks. Its words are cut into banks, which lie side by side."""

    blocks: int
    banks: int


@lru_cache(maxsize=1 << 14)
def block_layout(width: int, depth: int, is_written: bool = False) -> Layout:
    """The layout that Yosys takes, in 18-kbit blocks. Banks that are written take whole bytes."""
    options = []
    for size, price, shapes in ((1, 129, _SHAPES), (2, 257, _DOUBLE_SHAPES)):
        for words, bits in shapes:
            banks, byte = ceil(depth / words), min(bits, 9) if is_written else 1
            count = ceil(banks * ceil(width / byte) * byte / bits)
            choosing = (width * (banks - 1) + banks * (is_written and banks > 1)) / 2
            options.append((count * price + choosing, Layout(count * size, banks)))
    return min(options)[1]


def ultra_layout(width: int, depth: int) -> Layout:
    banks = ceil(depth / _ULTRA_WORDS)
    line = banks * min(ceil(width / byte) * byte for byte in (8, 9))
    return Layout(ceil(line / _ULTRA_BITS), banks)


def table_banks(width: int, depth: int, in_blocks: bool) -> int:
    """The BANKS of sb_table_read. The choice among a few is left to the synthesis tool."""
    banks = block_layout(width, depth).banks if in_blocks else 1
    return banks if banks > _MOST_BANKS_AT_ONCE else 1


def bank_depth(depth: int, banks: int) -> int:
    return 1 << (ceil(depth / banks) - 1).bit_length() if banks > 1 else depth


def rom_luts(width: int, depth: int) -> int:
    return width * ceil(depth / LUT_WORDS) if depth > 2 else 0


def ram_luts(width: int, depth: int) -> int:
    """The LUTs of a memory with two addresses: four hold 32 words of 6 bits, or 64 of 3."""
    return 4 * (ceil(width / 6) if depth <= 32 else ceil(width / 3) * ceil(depth / LUT_WORDS))


def is_block(style: str, width: int, depth: int, is_written: bool = False) -> bool:
    """Whether a memory with this `ram_style` is in blocks. `auto` takes the smaller share."""
    if depth < 2 or style in ("distributed", "srl"):
        return False
    if style in ("block", "ultra"):
        return True
    luts = (ram_luts if is_written else rom_luts)(width, depth)
    return luts > _LUTS_PER_BLOCK * block_layout(width, depth, is_written).blocks


def buffer_parameters(style: str, width: int, depth: int) -> dict[str, int]:
    """BLOCK and ULTRA for a memory that is written. UltraRAM starts empty, so no table has it."""
    return {"BLOCK": is_block(style, width, depth, is_written=True), "ULTRA": style == "ultra"}
