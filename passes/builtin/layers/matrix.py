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
from stitchboard.passes.builtin.memories import STYLES, is_block
from stitchboard.passes.builtin.packing import memory_text
from stitchboard.passes.builtin.products import Arithmetic
from stitchboard.passes.builtin.thresholds import threshold_unit

A = TypeVar("A", bound=Accumulator)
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

    scale: int  # a channel's sum is `scale` times its total, plus its offset
    offsets: Array
    largest: int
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
    return _Totals(scale, offsets, largest, tuple((counts @ planes / rows.size).tolist()))


class AccumulatorRtl(LayerRtl[A]):
    def module(self, constants: Constants) -> Module:
        layer, ranks = self.layer, Ranks.of(self.layer.input_type)
        beats, groups = layer.depth // layer.simd, layer.channels // layer.pe
        # The search for a folding asks for thousands of modules, so the weights are read once.
        plain = replace(layer, pe=1, simd=1, resource="", ram_style="", threshold_ram_style="")
        arithmetic = self._arithmetic(*derived(_span, constants[1], plain))
        any_lanes = replace(arithmetic, dsp_lanes=min(arithmetic.dsp_lanes, 1))
        scale, offsets, largest, ones = derived(_totals, constants[1], plain, any_lanes)
        total_bits = max(largest, 1).bit_length()
        beat_bits = (layer.simd * arithmetic.largest_product(ranks.top)).bit_length()
        inputs = layer.streams_in[0].width
        word = layer.pe * layer.simd * arithmetic.planes
        parameters: Parameters = {
            "PE": layer.pe,
            "SIMD": layer.simd,
            "BEATS": beats,
            "GROUPS": groups,
            "DEPTHWISE": layer.IS_DEPTHWISE,
            **rank_parameters("IN", layer.input_type),
            "DOUBLED": scale == 2,
            "FORM": int(arithmetic.form),
            "DIGITS": arithmetic.digits,
            "PLANES": arithmetic.planes,
            "DSP_LANES": arithmetic.dsp_lanes,
            "BEAT_BITS": min(beat_bits, total_bits),
            "TOTAL_BITS": total_bits,
            "VECTOR_BLOCK": is_block("auto", inputs, beats, is_written=True),
            "WEIGHT_BLOCK": is_block(layer.ram_style, word, groups * beats),
            "OUT_BITS": layer.output_type.bits,
            "WEIGHT_FILE": "_weights.mem",
        }

        def weights() -> str:
            rows = _rows(constants[1], layer)
            folded = rows.reshape(groups, layer.pe, beats, layer.simd).transpose(0, 2, 3, 1)
            return memory_text(*arithmetic.stored(folded.reshape(groups * beats, -1)))

        if layer.has_thresholds:
            steps, units = constants[2].shape[1], self._units(constants[2].shape[1])
            more, files = threshold_unit(
                layer.staircase,
                steps,
                lambda: (np.ceil(constants[2].astype(np.float64)) - offsets[:, None]) / scale,
                total_bits,
                units,
                layer.threshold_ram_style,
            )
            more["UNITS"] = units
        else:
            more = {"STEPS": 0, "OFFSET_FILE": "_offsets.mem"}
            bits = total_bits + scale
            files = {"_offsets.mem": lambda: memory_text(offsets.reshape(groups, -1), bits)}
        files = {"_weights.mem": weights, **files}
        return Module("sb_dot", parameters | more, files, cycles_per_beat=beats, ones=ones)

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
        pe, beats = self.layer.pe, self.layer.depth // self.layer.simd
        fewest = next((n for n in range(1, pe) if pe % n == 0 and pe // n < beats), pe)
        return (
            fewest if pe // fewest * steps > 3 else pe
        )  # or taking turns costs more than it saves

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
        parameters, files = threshold_unit(
            layer.staircase,
            constants[1].shape[1],
            lambda: (np.ceil(constants[1].astype(np.float64)) - ranks.lowest) / ranks.scale,
            layer.input_type.bits,
            layer.pe,
            layer.ram_style if layer.style is Style.HLS else "auto",  # no other has the attribute
            layer.bram_trigger,
        )
        sizes: Parameters = {"PE": layer.pe, "GROUPS": layer.channels // layer.pe}
        types = rank_parameters("IN", layer.input_type) | {
            "OUT_BITS": layer.staircase.output_type.bits
        }
        return Module("sb_thresholding", sizes | types | parameters, files)

    @property
    def alternatives(self) -> dict[str, Sequence[object]]:
        return {"ram_style": STYLES, "depth_trigger_bram": _TRIGGERS}

    @property
    def float_bits(self) -> int:
        return self.layer.input_type.bits
