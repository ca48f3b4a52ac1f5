"""The RTL of MVAU, VVAU and Thresholding."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.ops.finn.matrix import Accumulator, MatrixVector, VectorVector
from stitchboard.model.ops.finn.thresholding import Thresholding
from stitchboard.model.ops.kernels import derived
from stitchboard.passes.builtin import products
from stitchboard.passes.builtin.contract import (
    Beats,
    Constants,
    LayerRtl,
    Module,
    Parameters,
    implements,
    rank_parameters,
)
from stitchboard.passes.builtin.memories import STYLES, is_block, table_banks
from stitchboard.passes.builtin.packing import in_banks, memory_text
from stitchboard.passes.builtin.products import Arithmetic
from stitchboard.passes.builtin.thresholds import MOST_COMPARED, RankScale, threshold_unit

A = TypeVar("A", bound=Accumulator)
_WEIGHT_FILE, _OFFSET_FILE = "_weights.mem", "_offsets.mem"
_TRIGGERS = (0, 2, 64, 128, 256, 512, 1024, 1 << 20)  # the last keeps all thresholds in LUTs


class Ranks(NamedTuple):
    """How a datatype's values follow from their ranks, which run from 0 to `top`."""

    scale: int
    lowest: int
    top: int

    @classmethod
    def of(cls, datatype: DataType) -> "Ranks":
        if datatype == BIPOLAR:
            return cls(2, -1, 1)
        return cls(1, -(datatype.signed << datatype.bits - 1), (1 << datatype.bits) - 1)


class _Totals(NamedTuple):
    """What follows from the weights and the arithmetic, at any folding."""

    ranks: RankScale  # a lane's total is the rank of its sum
    ones: tuple[float, ...]


def _rows(weights: Array, layer: Accumulator) -> Array:
    rows = layer.weight_rows(weights).astype(np.int64)
    return np.where(rows > 0, 1, -1) if layer.counts_matches else rows


def _span(weights: Array, layer: Accumulator) -> tuple[int, int, bool]:
    """The least weight, the greatest, and whether any is 0."""
    rows = _rows(weights, layer)
    return int(rows.min()), int(rows.max()), not rows.all()


def _totals(weights: Array, layer: Accumulator, arithmetic: Arithmetic) -> _Totals:
    rows, ranks = _rows(weights, layer), Ranks.of(layer.input_type)
    excess = arithmetic.excess(rows, ranks.top)
    scale, offsets = ranks.scale, ranks.lowest * rows.sum(axis=1) - ranks.scale * excess
    if layer.counts_matches:
        scale, offsets = 1, np.zeros_like(offsets)
    largest = int((np.maximum(rows, 0).sum(axis=1) * ranks.top + excess).max())
    values, counts = np.unique(rows, return_counts=True)
    codes, bits = arithmetic.stored(values[:, None])
    planes = np.concatenate([codes >> bit & 1 for bit in range(bits)], axis=1)
    totals = RankScale(max(largest, 1).bit_length(), scale, tuple(offsets.tolist()))
    return _Totals(totals, tuple((counts @ planes / rows.size).tolist()))


class AccumulatorRtl(LayerRtl[A]):
    def module(self, constants: Constants) -> Module:
        layer, weights = self.layer, constants[1]
        # The search for a folding asks for thousands of modules, so the weights are read once.
        plain = replace(layer, pe=1, simd=1, resource="", ram_style="", threshold_ram_style="")
        arithmetic = self._arithmetic(*derived(_span, weights, plain))
        any_lanes = replace(arithmetic, dsp_lanes=min(arithmetic.dsp_lanes, 1))
        totals, ones = derived(_totals, weights, plain, any_lanes)
        sums = self._sums(weights, arithmetic, totals)
        if layer.has_thresholds:
            last = self._activation(constants[2], totals)
        else:
            last = self._offsets(totals)
        return Module(
            "sb_dot",
            sums.parameters | last.parameters,
            {**sums.memories, **last.memories},
            cycles_per_beat=self._beats,
            ones=ones,
            varying=last.varying,
        )

    @property
    def _beats(self) -> int:
        return self.layer.depth // self.layer.simd

    @property
    def _groups(self) -> int:
        return self.layer.channels // self.layer.pe

    def _sums(self, weights: Array, arithmetic: Arithmetic, totals: RankScale) -> Module:
        """The part of sb_dot that makes the totals."""
        layer, beats, groups = self.layer, self._beats, self._groups
        largest = layer.simd * arithmetic.largest_product(Ranks.of(layer.input_type).top)
        memory = layer.pe * layer.simd * arithmetic.planes, groups * beats
        in_blocks = is_block(layer.ram_style, *memory)
        banks = table_banks(*memory, in_blocks)
        parameters: Parameters = {
            "PE": layer.pe,
            "SIMD": layer.simd,
            "BEATS": beats,
            "GROUPS": groups,
            "DEPTHWISE": layer.IS_DEPTHWISE,
            **rank_parameters("IN", layer.input_type),
            "DOUBLED": totals.scale == 2,
            "FORM": int(arithmetic.form),
            "DIGITS": arithmetic.digits,
            "PLANES": arithmetic.planes,
            "DSP_LANES": arithmetic.dsp_lanes,
            "BEAT_BITS": min(largest.bit_length(), totals.bits),
            "TOTAL_BITS": totals.bits,
            "VECTOR_BLOCK": is_block("auto", layer.streams_in[0].width, beats, is_written=True),
            "WEIGHT_BLOCK": in_blocks,
            "WEIGHT_BANKS": banks,
            "OUT_BITS": layer.output_type.bits,
            "WEIGHT_FILE": _WEIGHT_FILE,
        }

        def text() -> str:
            rows = _rows(weights, layer)
            folded = rows.reshape(groups, layer.pe, beats, layer.simd).transpose(0, 2, 3, 1)
            words, bits = arithmetic.stored(folded.reshape(groups * beats, -1))
            return memory_text(in_banks(words, banks), bits)

        return Module("sb_dot", parameters, {_WEIGHT_FILE: text})

    def _activation(self, thresholds: Array, totals: RankScale) -> Module:
        """The part of sb_dot that holds the totals against thresholds."""
        layer, units = self.layer, self._units(thresholds.shape[1])
        unit = threshold_unit(layer.staircase, thresholds, totals, units, layer.threshold_ram_style)
        return unit._replace(parameters=unit.parameters | {"UNITS": units})

    def _offsets(self, totals: RankScale) -> Module:
        """The part of sb_dot that turns the totals into true sums."""

        def text() -> str:
            words = np.reshape(totals.offsets, (self._groups, -1))
            return memory_text(words, totals.bits + totals.scale)

        return Module("sb_dot", {"STEPS": 0, "OFFSET_FILE": _OFFSET_FILE}, {_OFFSET_FILE: text})

    def _arithmetic(self, least: int, most: int, has_zero: bool) -> Arithmetic:
        layer = self.layer
        is_unrolled = (layer.pe, layer.simd) == (layer.channels, layer.depth)
        is_rtl = layer.style is Style.RTL  # whose DSPs FINN's estimate counts too
        wants_dsps = layer.resource == "dsp" or (
            layer.resource == "auto" and is_rtl and not is_unrolled
        )
        if wants_dsps and not layer.counts_matches:
            lanes = 1 if layer.IS_DEPTHWISE else layer.pe
            if found := products.in_dsps(least, most, layer.input_type.bits, lanes):
                return found
        return products.in_luts(least, most, has_zero, is_unrolled)

    def _units(self, steps: int) -> int:
        """The fewest threshold units at which all lanes can take turns while the next sums grow."""
        pe = self.layer.pe
        fewest = next((n for n in range(1, pe) if pe % n == 0 and pe // n < self._beats), pe)
        # Taking turns costs more than a few comparators.
        return fewest if pe // fewest * steps > MOST_COMPARED else pe

    @property
    def alternatives(self) -> dict[str, Sequence[object]]:
        layer = self.layer
        # An RTL layer may not say "lut", and gets LUTs from "auto" if it is unrolled.
        in_luts = "auto" if layer.style is Style.RTL else "lut"
        return {
            "resType": () if layer.counts_matches else (in_luts, "dsp"),
            "ram_style": STYLES,
            "ram_style_thresholds": ("auto", *STYLES) if layer.has_thresholds else (),
        }

    @property
    def constant_types(self) -> list[DataType]:
        return [self.layer.weight_type]

    @property
    def float_bits(self) -> int:
        layer = self.layer
        return layer.input_type.bits + layer.weight_type.bits + layer.depth.bit_length()


@implements(MatrixVector)
class MatrixVectorRtl(AccumulatorRtl[MatrixVector]):
    def beats_given(self, taken: Beats) -> Beats:
        layer = self.layer
        return taken // (layer.depth // layer.simd) * (layer.channels // layer.pe)


@implements(VectorVector)
class VectorVectorRtl(AccumulatorRtl[VectorVector]):
    def beats_given(self, taken: Beats) -> Beats:
        return self._in_even_runs(taken)


@implements(Thresholding)
class ThresholdingRtl(LayerRtl[Thresholding]):
    LOCKSTEP = True

    def module(self, constants: Constants) -> Module:
        layer, ranks = self.layer, Ranks.of(self.layer.input_type)
        unit = threshold_unit(
            layer.staircase,
            constants[1],
            RankScale(layer.input_type.bits, ranks.scale, (ranks.lowest,)),
            layer.pe,
            layer.ram_style if layer.style is Style.HLS else "auto",  # no other has the attribute
            layer.bram_trigger,
        )
        sizes: Parameters = {"PE": layer.pe, "GROUPS": layer.channels // layer.pe}
        types = rank_parameters("IN", layer.input_type) | {
            "OUT_BITS": layer.staircase.output_type.bits
        }
        return unit._replace(parameters=sizes | types | unit.parameters)

    @property
    def alternatives(self) -> dict[str, Sequence[object]]:
        return {"ram_style": STYLES, "depth_trigger_bram": _TRIGGERS}

    @property
    def float_bits(self) -> int:
        return self.layer.input_type.bits
