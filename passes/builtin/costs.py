"""What each module of the library takes of a device, from its parameters.

DSP slices and memories are counted. The logic is tallied by kind, and scripts/fit_costs.py fits
the LUTs and flip-flops of each kind to what Yosys makes.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from math import ceil
from typing import Any, NamedTuple

from stitchboard.model.ops.finn.resources import Resources
from stitchboard.model.parts import RESOURCES
from stitchboard.passes.builtin.contract import Module
from stitchboard.passes.builtin.memories import bank_depth
from stitchboard.passes.builtin.products import Form
from stitchboard.passes.builtin.tally import Tally, address_bits, distinct
from stitchboard.passes.builtin.varying_bits import expected_bits

RATES_FILE, RATES_VERSION = "rtl_costs.json", 1
Sizes = Mapping[str, Any]  # a module's parameters
_ABS_DIFF, _MUL, _MAX = 2, 3, 4  # as in sb_elementwise
_DEEPEST_REPLAY_IN_LUTS = 128  # sb_replay's default


class Cost(NamedTuple):
    lut: int
    ff: int
    bram: int
    uram: int
    dsp: int

    @property
    def resources(self) -> Resources:
        return Resources(self.lut, self.bram, self.uram, self.dsp)

    @property
    def by_kind(self) -> dict[str, int]:
        return dict(zip(RESOURCES, self, strict=True))


@cache
def _fitted() -> dict[str, Any]:
    text = (files("stitchboard.resources") / RATES_FILE).read_text("utf-8")
    return dict(json.loads(text))


def fitted_tool() -> str:
    """The tool that the rates are from, such as "Yosys 0.23"."""
    return str(_fitted()["tool"])


def usual_rates(name: str) -> tuple[float, float]:
    """The LUTs and flip-flops for one piece of a kind of logic, before any measurement."""
    return (0, 1) if name == "register bit" else (1, 0)


def cost_of(module: Module) -> Cost | None:
    """The cells of a module. None for a plug-in's, which has no cost model."""
    tally, rates = tally_of(module), _fitted()["rates"]
    if tally is None:
        return None
    luts, ffs = float(tally.memory_luts), 0.0
    for name, amount in tally.amounts.items():
        if amount:
            lut, ff = rates.get(name) or usual_rates(name)
            luts, ffs = luts + lut * amount, ffs + ff * amount
    return Cost(round(luts), round(ffs), tally.blocks, tally.ultra_blocks, tally.dsps)


def tally_of(module: Module) -> Tally | None:
    tally = Tally()
    if module.source is not None or module.name not in MODELS:
        return None
    contents = {"ones": module.ones, "varying": module.varying}
    try:
        MODELS[module.name](tally, {**module.parameters, **contents})
    except LookupError:  # a plug-in uses a module of the library, and counts on its defaults
        return None
    return tally


def _dot(tally: Tally, p: Sizes) -> None:
    pe, beats, groups, total = p["PE"], p["BEATS"], p["GROUPS"], p["TOTAL_BITS"]
    inputs, words = (pe if p["DEPTHWISE"] else 1) * p["SIMD"] * p["IN_BITS"], beats * groups
    tally.add("dot")
    _replay(tally, inputs, beats, 1 if p["DEPTHWISE"] else groups, p["VECTOR_BLOCK"])
    tally.counters(words, beats)
    banks, ones = p["WEIGHT_BANKS"], p["ones"] or (0.5,)
    line = expected_bits(banks * p["PLANES"] * p["SIMD"] * pe, bank_depth(words, banks), ones)
    tally.table_read("weight", line, words, p["WEIGHT_BLOCK"], banks, inputs)
    (_multipliers if p["DSP_LANES"] else _products)(tally, p)
    tally.registers(pe * total)
    if beats > 1:
        tally.add("accumulator bit", pe * total)
    if not p["STEPS"]:
        tally.counters(groups)
        tally.rom("offset", expected_bits(pe * total, groups), groups, False)
        tally.add("offset bit" if groups > 1 else "constant offset bit", pe * total)
        tally.registers(pe * min(total + 1, p["OUT_BITS"]))
        return
    units = p["UNITS"]
    _thresholding(tally, {**p, "PE": units, "GROUPS": groups * pe // units, "IN_BITS": total})
    if units < pe:
        _narrow(tally, units * total, pe // units)
        _widen(tally, units * p["OUT_BITS"], pe // units)


def _products(tally: Tally, p: Sizes) -> None:
    pe, simd, bits, digits = p["PE"], p["SIMD"], p["IN_BITS"], p["DIGITS"]
    words, form = p["BEATS"] * p["GROUPS"], p["FORM"]
    ones = p["ones"] or (0.5,) * p["PLANES"]
    # The share of a digit's places in the memory's word that are ever other than 0.
    used = [
        1 if form == Form.BIPOLAR else 1 - max(1 - sum(ones[digit::digits]), 0) ** words
        for digit in range(digits)
    ]
    meeting = [used[max(place - bits + 1, 0) : place + 1] for place in range(p["BEAT_BITS"])]
    columns = tuple((simd * len(own), round(sum(own) / (len(own) or 1), 2)) for own in meeting)
    live = sum(height * share for height, share in columns)

    def lanes(kinds: float) -> float:
        """The lanes that differ, if a piece of logic has so many kinds for each word."""
        return pe if p["DEPTHWISE"] else distinct(pe, kinds ** min(words, 16))

    if form == Form.TERNARY:
        kind = "registered ternary bit" if bits > 1 else "ternary bit"
        tally.add(kind if words > 1 else "constant bit", lanes(3) * live)
        tally.registers(lanes(3) * live * (words > 1 and bits > 1))
        tally.heap(pe, columns, False, lanes(3**6))
    else:
        tally.add("product bit" if words > 1 else "constant bit", lanes(2) * live)
        tally.heap(pe, columns, True, lanes(2**3))


def _multipliers(tally: Tally, p: Sizes) -> None:
    pe, simd, width = p["PE"], p["SIMD"], p["BEAT_BITS"]
    planes, slices = min(p["IN_BITS"] + p["PLANES"], width), simd * ceil(pe / p["DSP_LANES"])
    tally.dsps += slices
    tally.add("DSP product bit", pe * simd * planes)
    heights = (2 * simd, *[simd] * (planes - 1), *[0] * (width - planes))
    tally.heap(pe, tuple((height, 1) for height in heights), False, pe)


def _thresholding(tally: Tally, p: Sizes) -> None:
    pe, groups, bits, steps = p["PE"], p["GROUPS"], p["IN_BITS"], p["STEPS"]
    if p["BIAS"]:
        tally.add("bias bit", pe * p["OUT_BITS"])
    for number, banks in enumerate(p["THRESHOLD_BANKS"]):
        carried, compared = (bits + number, bits) if p["SEARCH"] else (pe * bits, pe * steps * bits)
        tally.counters(groups)
        for own in p["varying"][number]:
            is_block = number >= p["FIRST_BLOCK"]
            tally.table_read("threshold", own, groups << number, is_block, banks, carried)
            varying = min(own.columns, compared)
            tally.add("searched bit" if p["SEARCH"] else "compared bit", own.memories * varying)
            tally.add("constant compared bit", own.memories * (compared - varying))
        if p["SEARCH"]:
            tally.registers(pe * (bits * (number > 0) + number + 1))


def _replay(tally: Tally, width: int, beats: int, repeats: int, is_block: bool) -> None:
    if repeats > 1:
        tally.counters(beats, repeats)
        tally.ram(width, beats, is_block, has_one_address=True)
        tally.add("replayed bit", width)


def _repeat(tally: Tally, p: Sizes, prefix: str = "") -> None:
    width = p[f"{prefix}LANES"] * p[f"{prefix}BITS"] if prefix else p["WIDTH"]
    for place in ("OUTER", "INNER"):
        beats, repeats = p[f"{prefix}{place}_BEATS"], p[f"{prefix}{place}_REPEATS"]
        _replay(tally, width, beats, repeats, beats > _DEEPEST_REPLAY_IN_LUTS)


def _narrow(tally: Tally, width: int, ratio: int) -> None:
    tally.counters(ratio)
    tally.add("handshake")
    tally.add("narrowed bit", width * (ratio - 1))
    tally.registers(width * ratio)


def _widen(tally: Tally, width: int, ratio: int) -> None:
    tally.counters(ratio)
    tally.add("handshake")
    tally.registers(width * ratio)


def _converter(tally: Tally, p: Sizes) -> None:
    taken, given, common = p["IN_WIDTH"], p["OUT_WIDTH"], p["COMMON_WIDTH"]
    if taken < common:
        _widen(tally, taken, common // taken)
    if given < common or taken == given:
        _narrow(tally, given, common // given)


def _fifo(tally: Tally, p: Sizes) -> None:
    width, depth = p["WIDTH"], p["DEPTH"]
    if not (p.get("SPARE") and depth == 2):
        tally.add("FIFO")
        tally.add("FIFO address bit", address_bits(depth))
        tally.ram(width, depth, p["BLOCK"], p["ULTRA"])
        tally.registers(width * p["BLOCK"])


def _window(tally: Tally, p: Sizes) -> None:
    groups, columns = p["GROUPS"], p["COLUMNS"]
    down = (p["KERNEL_ROWS"] - 1) * p["ROW_DILATION"]
    across = (p["KERNEL_COLUMNS"] - 1) * p["COLUMN_DILATION"]
    rows_out = (p["ROWS"] - down - 1) // p["ROW_STRIDE"] + 1
    columns_out = (columns - across - 1) // p["COLUMN_STRIDE"] + 1
    to_next_row = p["ROW_STRIDE"] * columns - (columns_out - 1) * p["COLUMN_STRIDE"]
    move = max(p["COLUMN_STRIDE"], to_next_row * (rows_out > 1))
    bits = address_bits((down * columns + across + 1 + move) * groups + 2)
    tally.add("window address bit", bits)
    tally.counters(groups, p["KERNEL_ROWS"], p["KERNEL_COLUMNS"], rows_out, columns_out)
    tally.ram(p["WIDTH"], 1 << bits, p["BLOCK"], p["ULTRA"])
    tally.registers(p["WIDTH"] * (not p["BLOCK"]))


def _parallel_window(tally: Tally, p: Sizes) -> None:
    rows, columns, gap = p["KERNEL_ROWS"], p["KERNEL_COLUMNS"], p["COLUMN_DILATION"]
    line = p["ROW_DILATION"] * p["COLUMNS"] - (columns - 1) * gap
    for count, pixels, is_block in (
        (rows * (columns - 1), gap, False),
        (rows - 1, line, p["BLOCK"]),
    ):
        length = pixels * p["GROUPS"]
        for _ in range(count):
            if length > 2:
                words = length if is_block else length - 1
                tally.counters(words)
                tally.ram(p["WIDTH"], words, is_block, p["ULTRA"], has_one_address=True)
            tally.registers(p["WIDTH"] * (length if length <= 2 else not is_block))
    _grid(tally, p)


def _grid(tally: Tally, p: Sizes) -> None:
    """The counters of a module that walks over an image."""
    tally.add("handshake")
    tally.counters(p["GROUPS"], p["ROWS"], p["COLUMNS"])
    for axis in ("ROW", "COLUMN"):
        reach = p.get(f"{axis}_STRIDE", 1) + p.get(f"KERNEL_{axis}S", 1) - 1
        tally.add("stride bit", address_bits(reach))


def _crop(tally: Tally, p: Sizes) -> None:
    tally.add("border bit", 2 * max(p["ROWS"], p["COLUMNS"]).bit_length())
    _grid(tally, p)


def _padding(tally: Tally, p: Sizes) -> None:
    tally.add("padded bit", p["WIDTH"])
    _crop(tally, p)


def _pixel_padding(tally: Tally, p: Sizes) -> None:
    tally.add("padded bit", p["WIDTH"])
    _grid(tally, p)


def _pool(tally: Tally, p: Sizes) -> None:
    taps, groups = p["KERNEL_ROWS"] * p["KERNEL_COLUMNS"], p["GROUPS"]
    width = p["PE"] * (p["IN_BITS"] + 1 + p["SUM"] * address_bits(taps))
    slots = groups * (ceil(p["COLUMNS"] / p["KERNEL_COLUMNS"]) if p["KERNEL_ROWS"] > 1 else 1)
    if p["SUM"]:
        tally.add("summed bit", width)
    else:
        tally.add("pooled bit", p["PE"] * (3 * p["IN_BITS"] - 1))
    tally.add("slot bit", address_bits(slots))
    tally.ram(width, slots, False, has_one_address=True)
    tally.registers(p["PE"] * p["OUT_BITS"])
    _grid(tally, p)


def _elementwise(tally: Tally, p: Sizes, is_constant: bool = False) -> None:
    pe, operation, sizes = p["PE"], p["OPERATION"], (p["A_BITS"], p["B_BITS"])
    bits = sum(sizes) if operation == _MUL else max(sizes) + 1
    tally.add("handshake")
    tally.registers(pe * min(bits, p["OUT_BITS"]))
    if operation == _MUL:
        tally.add("multiplier bit", pe * sizes[0] * sizes[1] / (1 + is_constant))
    else:
        steps = {_ABS_DIFF: 4, _MAX: 2}.get(operation, 1)  # of adding, comparing and choosing
        tally.add("operand bit", pe * bits * steps)


def _channelwise(tally: Tally, p: Sizes) -> None:
    tally.counters(p["GROUPS"])
    tally.rom("weight", p["varying"][0][0], p["GROUPS"], p["BLOCK"])
    _elementwise(tally, p, is_constant=p["GROUPS"] == 1)


def _broadcast(tally: Tally, p: Sizes) -> None:
    _repeat(tally, p, "A_")
    _repeat(tally, p, "B_")
    _elementwise(tally, p)


def _label_select(tally: Tally, p: Sizes) -> None:
    pe, count = p["PE"], p["K"]
    bits = 1 + p["IN_BITS"] + address_bits(pe * p["GROUPS"])
    tally.add("handshake")
    tally.counters(p["GROUPS"], p["GROUPS"], count)
    tally.add("ranked bit", (pe * (3 * count + 1) - 1) * bits)
    tally.registers(2 * pe * count * bits)


def _lookup(tally: Tally, p: Sizes) -> None:
    tally.add("handshake")
    tally.rom("weight", p["varying"][0][0], p["ROWS"], p["BLOCK"])


def _duplicate(tally: Tally, p: Sizes) -> None:
    tally.add("branch", p["COPIES"])


def _concat(tally: Tally, p: Sizes) -> None:
    tally.add("handshake")
    tally.registers(p["WIDTH"])


def _split(tally: Tally, p: Sizes) -> None:
    tally.counters(p["ROUND"])
    tally.add("branch", p["STREAMS"])


def _interleave(tally: Tally, p: Sizes) -> None:
    _split(tally, p)
    tally.add("interleaved bit", p["IN_WIDTH"])
    tally.registers(p["SIMD"] * p["OUT_BITS"])


# Every module that a layer or the netlist instantiates.
MODELS: dict[str, Callable[[Tally, Sizes], None]] = {
    "sb_broadcast": _broadcast,
    "sb_channelwise": _channelwise,
    "sb_concat": _concat,
    "sb_converter": _converter,
    "sb_crop": _crop,
    "sb_dot": _dot,
    "sb_downsampler": _grid,
    "sb_duplicate": _duplicate,
    "sb_elementwise": _elementwise,
    "sb_fifo": _fifo,
    "sb_interleave": _interleave,
    "sb_label_select": _label_select,
    "sb_lookup": _lookup,
    "sb_padding": _padding,
    "sb_parallel_window": _parallel_window,
    "sb_pixel_padding": _pixel_padding,
    "sb_pool": _pool,
    "sb_repeat": _repeat,
    "sb_split": _split,
    "sb_thresholding": _thresholding,
    "sb_window": _window,
}
