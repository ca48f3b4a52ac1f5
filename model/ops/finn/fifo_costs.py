"""finn-plus's estimate for a FIFO, whose RTL picks a kind of memory by its depth and width."""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

from stitchboard.model.ops.finn.resources import (
    BRAM_BITS,
    BRAM_SHAPES,
    URAM_BITS,
    Resources,
    efficiency,
)

_VERSAL_BLOCK_SHAPES = BRAM_SHAPES[:3]
_VERSAL_ULTRA_SHAPES = ((9, 32768), (18, 16384), (36, 8192))
_ULTRA_SHAPE = (72, 4096)
_WIDEST_MIXED = 1 << 14  # no stream is near this; a damaged file must not stall `_blocks`
_BLOCKS_PER_ULTRA = 7  # at which a small second memory takes UltraRAM after all


class Tiling(NamedTuple):
    blocks: int
    chained: int  # the most that follow one another in depth


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _tiled(width: int, rows: int, shape: tuple[int, int]) -> Tiling:
    chained = ceil(rows / shape[1])
    return Tiling(chained * ceil(width / shape[0]), chained)


@lru_cache(maxsize=1024)
def _blocks(width: int, rows: int, is_versal: bool) -> Tiling:
    """The fewest block RAMs. Except on a Versal, those side by side may differ in shape."""
    if is_versal or width > _WIDEST_MIXED:
        return min(_tiled(width, rows, shape) for shape in _VERSAL_BLOCK_SHAPES)
    columns = [(wide, ceil(rows / deep)) for wide, deep in BRAM_SHAPES]
    best = [Tiling(0, 0)]
    for bits in range(1, width + 1):
        options = ((best[max(bits - wide, 0)], tall) for wide, tall in columns)
        rest, tall = min(options, key=lambda option: option[0].blocks + option[1])
        best.append(Tiling(rest.blocks + tall, max(rest.chained, tall)))
    return best[width]


def _ultras(width: int, rows: int, is_versal: bool) -> Tiling:
    narrow = (shape for shape in _VERSAL_ULTRA_SHAPES if is_versal and shape[0] >= width)
    return _tiled(width, rows, next(narrow, _ULTRA_SHAPE))


def _lut_ram(width: int, rows: int) -> int:
    return ceil(rows / 32) * ceil(width / 2) * 5 // 4


class Rows(NamedTuple):
    """The rows of a FIFO's memory, and of a second one if that spares it the next power of two."""

    main: int
    extra: int = 0

    @classmethod
    def holding(cls, words: int, least: int) -> "Rows":
        whole = _power_of_two(words)
        extra = _power_of_two(words - whole // 2)
        return (
            cls(whole // 2, max(extra, 2)) if whole > least and extra < whole // 2 else cls(whole)
        )

    def extra_is_in_luts(self, width: int) -> bool:
        return 0 < self.extra**2 * width < 1 << 20

    def extra_luts(self, width: int) -> int:
        choosing = 18 + 3 * width // 7 if self.extra else 0
        return choosing + (_lut_ram(width, self.extra) if self.extra_is_in_luts(width) else 0)


def memory_of(depth: int, width: int, ram_style: str) -> str:
    if depth <= 33 or (ram_style == "auto" and depth <= 64 and width < 12):
        return "srl"
    if ram_style != "auto":
        return ram_style
    return "distributed" if depth <= 257 or width < 5 else "block" if depth <= 2028 else "ultra"


def _shift_register_luts(depth: int, width: int, is_versal: bool) -> int:
    stages = ceil(max(depth - 1, 1) / 32)
    if not is_versal or stages < 2:
        return stages * width
    choosing = ceil(width / 2) if stages == 2 else width * ceil((stages - 1) / 3)
    return stages * width + choosing - 2


def _in_block_ram(depth: int, width: int, is_versal: bool) -> Resources:
    rows = Rows.holding(depth - 1, BRAM_SHAPES[0][1])
    in_blocks = rows[:1] if rows.extra_is_in_luts(width) else filter(None, rows)
    tilings = [_blocks(width, count, is_versal) for count in in_blocks]
    count, chained = sum(t.blocks for t in tilings), max(t.chained for t in tilings)
    return Resources(54 + 3 * chained + 2 * count // 5 + rows.extra_luts(width), count)


def _in_ultra_ram(depth: int, width: int, is_versal: bool) -> Resources:
    rows = Rows.holding(depth - 17, _ULTRA_SHAPE[1])  # a queue at its output holds 16 words
    (uram, chained), bram = _ultras(width, rows.main, is_versal), 0
    luts = rows.extra_luts(width) + max(1, chained // 4 - 2) * width + 20 * is_versal
    if rows.extra_is_in_luts(width):
        luts += width
    elif rows.extra:
        ultras, blocks = (tile(width, rows.extra, is_versal).blocks for tile in (_ultras, _blocks))
        if rows.extra >= _ULTRA_SHAPE[1] or blocks >= _BLOCKS_PER_ULTRA * ultras:
            uram += ultras
        else:
            bram = blocks
    return Resources(luts, bram, uram)


def fifo_resources(depth: int, stream_width: int, ram_style: str, is_versal: bool) -> Resources:
    if depth < 2:
        return Resources()
    width, counter = ceil(stream_width / 8) * 8, depth.bit_length() + 1
    match memory_of(depth, width, ram_style):
        case "srl":
            return Resources(_shift_register_luts(depth, width, is_versal) + 5 * counter - 7)
        case "distributed":
            rows = _power_of_two(depth - 1)
            return Resources(_lut_ram(width, rows) + rows // 128 * (width // 2) + 8 * counter - 15)
        case "block":
            found = _in_block_ram(depth, width, is_versal)
        case _:
            found = _in_ultra_ram(depth, width, is_versal)
            found = found._replace(lut=found.lut + 6 * counter)
    return found._replace(
        bram_efficiency=efficiency(width * depth, found.bram, BRAM_BITS),
        uram_efficiency=efficiency(width * depth, found.uram, URAM_BITS),
    )
