"""What a memory takes of an AMD part, and whether it goes into block RAM or LUTs."""

from functools import lru_cache
from math import ceil

STYLES = ("distributed", "block")  # the values of ram_style that decide
_LUTS_PER_BLOCK = 128  # the parts have about 190 for each 18-kbit block, and logic needs some
# The shapes of an 18-kbit block, as its words and their bits.
_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_DOUBLE_SHAPES = ((512, 72), *((2 * words, bits) for words, bits in _SHAPES))


@lru_cache(maxsize=1 << 14)
def blocks(width: int, depth: int) -> int:
    """The 18-kbit blocks that hold the memory in the best of their shapes."""
    return min(ceil(depth / words) * ceil(width / bits) for words, bits in _SHAPES)


@lru_cache(maxsize=1 << 14)
def built_blocks(width: int, depth: int, is_written: bool) -> tuple[int, int]:
    """The 18-kbit blocks that Yosys takes, and the banks that it selects a word from.

    It lays the banks side by side in one shape, in whole bytes if they are written.
    """
    options = []
    for size, price, shapes in ((1, 129, _SHAPES), (2, 257, _DOUBLE_SHAPES)):
        for words, bits in shapes:
            banks, byte = ceil(depth / words), min(bits, 9) if is_written else 1
            count = ceil(banks * ceil(width / byte) * byte / bits)
            choosing = (width * (banks - 1) + banks * (is_written and banks > 1)) / 2
            options.append((count * price + choosing, count * size, banks))
    return min(options)[1:]


def rom_luts(width: int, depth: int) -> int:
    return width * ceil(depth / 64) if depth > 2 else 0


def ram_luts(width: int, depth: int) -> int:
    """The LUTs of a memory with two addresses: four hold 32 words of 6 bits, or 64 of 3."""
    return 4 * (ceil(width / 6) if depth <= 32 else ceil(width / 3) * ceil(depth / 64))


def is_block(style: str, width: int, depth: int, is_written: bool = False) -> bool:
    """Whether a memory with this `ram_style` is block RAM. `auto` takes the smaller share."""
    if depth < 2 or style == "distributed":
        return False
    if style in ("block", "ultra"):
        return True
    luts = (ram_luts if is_written else rom_luts)(width, depth)
    return luts > _LUTS_PER_BLOCK * blocks(width, depth)
