"""The parts that the built-in modules are made of, counted from their sizes."""

from collections import defaultdict
from functools import lru_cache
from math import ceil, comb, expm1, log1p
from typing import NamedTuple

from stitchboard.passes.builtin.memories import (
    LUT_WORDS,
    Layout,
    bank_depth,
    block_layout,
    ram_luts,
    ultra_layout,
)
from stitchboard.passes.builtin.varying_bits import VaryingBits

_ROWS = 3  # that sb_heap leaves to its carry chain
_JOINED_FREE = (2, 4)  # LUTs, by the multiplexers of a slice


def address_bits(count: int) -> int:
    return (count - 1).bit_length()


def distinct(count: float, kinds: float) -> float:
    """How many of `count` random picks among `kinds` differ. Synthesis builds equal ones once."""
    return min(count, kinds) if kinds <= 1 else -kinds * expm1(count * log1p(-1 / kinds))


class Tally:
    """The amounts of logic by name, which fitted rates turn into cells, and the exact counts."""

    def __init__(self) -> None:
        self.amounts = defaultdict[str, float](float)
        self.memory_luts = self.blocks = self.ultra_blocks = self.dsps = 0

    def add(self, name: str, amount: float = 1) -> None:
        self.amounts[name] += amount

    def registers(self, bits: float) -> None:
        self.amounts["register bit"] += bits

    def counters(self, *counts: int) -> None:
        for count in counts:
            if count > 1:
                self.add("counter bit", address_bits(count))
                self.registers(address_bits(count) + 1)

    def rom(self, role: str, bits: VaryingBits, depth: int, is_block: bool) -> float:
        """sb_rom, once for each of the memories. Returns the bits that they give together."""
        if depth < 2 or not bits.columns:
            return 0
        count = bits.memories
        if is_block:
            width = ceil(bits.columns - 1e-6)
            self.blocks += count * self._banks(count * width, block_layout(width, depth))
            return count * bits.columns
        columns = count * distinct(bits.columns, 2.0 ** min(depth, LUT_WORDS) - 2)
        self.registers(columns)
        if depth > LUT_WORDS:
            self.add(f"LUT of a deep {role} ROM", count * bits.pieces)
            if ceil(depth / LUT_WORDS) not in _JOINED_FREE:
                self.add("LUT to choose from", count * bits.pieces)
        elif depth > 2:
            self.add(f"{role} column of {'32' if depth <= 32 else '64'}", columns)
        return columns

    def table_read(
        self, role: str, bits: VaryingBits, depth: int, is_block: bool, banks: int, carried: int
    ) -> None:
        """sb_table_read, where `bits` are those of a line of its file."""
        line = self.rom(role, bits, bank_depth(depth, banks), is_block)
        stages = 1 + is_block + (banks > 1)
        self.registers(bits.memories * (carried + 1) * stages + line * is_block)
        if banks > 1:
            self.registers(line / banks)
            self.add("bank bit of a table", line)

    def ram(
        self,
        width: int,
        depth: int,
        is_block: bool,
        is_ultra: bool = False,
        has_one_address: bool = False,
    ) -> None:
        """A memory that is written. One in LUTs is counted without a register at its output."""
        if depth < 2:
            self.registers(width)
        elif is_block and is_ultra:
            self.ultra_blocks += self._banks(width, ultra_layout(width, depth))
        elif is_block:
            self.blocks += self._banks(width, block_layout(width, depth, is_written=True))
        else:
            banks = ceil(depth / LUT_WORDS)
            if has_one_address:
                self.memory_luts += 4 * ceil(width / 8) if depth <= 32 else width * banks
            else:
                self.memory_luts += ram_luts(width, depth)
            if banks > 1:
                ports = "one address" if has_one_address else "two addresses"
                self.add(f"bank bit with {ports}", width * (banks - 1))
                self.add("bank", banks)

    def _banks(self, width: int, layout: Layout) -> int:
        """Counts the logic that chooses a bank, and returns the blocks."""
        self.add("bank bit of block RAM", width * (layout.banks - 1))
        return layout.blocks

    def heap(
        self, lanes: int, columns: tuple[tuple[int, float], ...], is_paired: bool, first: float
    ) -> None:
        """sb_heap, given each column's height and the share of its bits that are not always 0.

        `first` is the number of lanes whose first level differs from the others'.
        """
        own = _heap(columns, is_paired)
        self.add("paired counter bit" if is_paired else "first counter bit", first * own.first)
        self.add("heap counter bit", lanes * own.later)
        self.add("heap row bit", lanes * own.rows)
        self.add("heap sum bit", lanes * own.sums)
        self.registers(lanes * own.registers)


class _Heap(NamedTuple):
    """The bits that one lane computes or holds."""

    first: float  # in its first level of counters
    later: float
    rows: float  # that meet in the last adder, beyond one in each column
    sums: float
    registers: float


def _at_least(count: int, among: int, share: float) -> float:
    fewer = (comb(among, n) * share**n * (1 - share) ** (among - n) for n in range(count))
    return 1 - sum(fewer) if share < 1 else 1


@lru_cache(maxsize=1 << 14)
def _heap(columns: tuple[tuple[int, float], ...], is_paired: bool) -> _Heap:
    """Follows sb_heap's plan. A counter's digit is logic only if enough of its inputs vary."""
    width, logic, held = len(columns), list[float](), list[float]()
    heights, live = [height for height, _ in columns], [h * share for h, share in columns]
    while max(heights) > _ROWS:
        new_heights, new_live, made = [0] * (width + 2), [0.0] * (width + 2), 0.0
        for place, height in enumerate(heights):
            share = live[place] / height if height else 0
            sixes = 0 if is_paired and not logic else (height + 1) // 6
            threes, rest = divmod(max(height - 6 * sixes, 0), 3)
            new_heights[place] += rest
            new_live[place] += rest * share
            for count, size in ((sixes, 6), (threes, 3)):
                for digit in range(min(size.bit_length(), width - place) if count else 0):
                    new_heights[place + digit] += count
                    new_live[place + digit] += count * _at_least(1 << digit, size, share)
                    made += count * _at_least(max(1 << digit, 2), size, share)
        heights, live = new_heights[:width], new_live[:width]
        logic.append(made)
        held.append(sum(live))
    registers = sum(held[is_paired and len(held) > 1 :]) + width
    rows = sum(max(count - 1, 0) for count in live)
    return _Heap(sum(logic[:1]), sum(logic[1:]), rows, width * min(rows, 1), registers)
