"""The RTL of the layers that split or join channels, and of the one that looks them up."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stitchboard.model.ops.finn.concat_and_lookup import Concat, Lookup
from stitchboard.model.ops.finn.split import Split
from stitchboard.model.ops.kernels import derived
from stitchboard.passes.builtin.contract import (
    Beats,
    Constants,
    LayerRtl,
    Module,
    Parameters,
    implements,
    type_parameters,
)
from stitchboard.passes.builtin.memories import STYLES, is_block
from stitchboard.passes.builtin.packing import memory
from stitchboard.passes.builtin.varying_bits import table_bits


def _turns(parts: Sequence[int], simd: int) -> Parameters:
    ends = tuple(accumulate(part // simd for part in parts))
    return {"STREAMS": len(parts), "ROUND": ends[-1], "ENDS": ends}


def _turn(parts: Sequence[int], simd: int, port: int) -> tuple[int, int, int]:
    """The beats before a stream's turn, those in it, and those of a whole round."""
    return sum(parts[:port]) // simd, parts[port] // simd, sum(parts) // simd


@implements(Split)
class SplitRtl(LayerRtl[Split]):
    def module(self, constants: Constants) -> Module:
        layer = self.layer
        width = layer.streams_in[0].width
        return Module("sb_split", {"WIDTH": width, **_turns(layer.parts, layer.simd)})

    def beats_dealt(self, port: int, taken: Beats) -> Beats:
        before, own, whole = _turn(self.layer.parts, self.layer.simd, port)
        rounds, rest = np.divmod(taken, whole)
        return np.asarray(rounds * own + np.clip(rest - before, 0, own))


@implements(Concat)
class ConcatRtl(LayerRtl[Concat]):
    @property
    def in_lockstep(self) -> bool:
        return self.layer.simd is None

    def module(self, constants: Constants) -> Module:
        layer, result = self.layer, self.layer.streams_out[0]
        if layer.simd is None:
            return Module("sb_concat", {"WIDTH": result.width, "STREAMS": len(layer.parts)})
        *offsets, width = accumulate((stream.width for stream in layer.streams_in), initial=0)
        types = [type_parameters("IN", datatype) for datatype in layer.types]
        parameters: Parameters = {
            "SIMD": layer.simd,
            **_turns(layer.parts, layer.simd),
            "IN_WIDTH": width,
            "OFFSETS": tuple(offsets),
            **{name: tuple(own[name] for own in types) for name in types[0]},
            "OUT_BITS": result.datatype.bits,
        }
        return Module("sb_interleave", parameters)

    def beats_joined(self, port: int, taken: Beats) -> Beats:
        if self.layer.simd is None:
            return taken
        before, own, whole = _turn(self.layer.parts, self.layer.simd, port)
        rounds, rest = np.divmod(taken, own)
        return np.asarray(rounds * whole + before + rest)


@implements(Lookup)
class LookupRtl(LayerRtl[Lookup]):
    LOCKSTEP = True

    def module(self, constants: Constants) -> Module:
        layer = self.layer
        parameters: Parameters = {
            "INDEX_BITS": layer.index_type.bits,
            "ROWS": layer.rows,
            "WIDTH": layer.streams_out[0].width,
            "BLOCK": is_block(layer.ram_style, layer.streams_out[0].width, layer.rows),
            "TABLE_FILE": "_table.mem",
        }
        table = memory(constants[1], layer.table_type, layer.columns)
        bits = derived(table_bits, constants[1], layer.table_type, layer.columns)
        return Module("sb_lookup", parameters, {"_table.mem": table}, varying=(bits,))

    @property
    def alternatives(self) -> dict[str, Sequence[object]]:
        return {"ram_style": STYLES}

    def unsupported(self) -> str | None:
        if self.layer.memory_width is not None:
            return "with a table in external memory"
        return "with signed indices" if self.layer.index_type.signed else None
