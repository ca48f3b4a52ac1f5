"""The Thresholding layer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, DataType, smallest_holding
from stitchboard.model.ir.diagnostics import Diagnostic, error, warning
from stitchboard.model.ir.facts import Bounds
from stitchboard.model.ir.tensor_data import Array, TensorData
from stitchboard.model.ops import constants, ranges
from stitchboard.model.ops.attributes import INT, Attr, Values, datatype, flag, size
from stitchboard.model.ops.definition import Counts, Family, Inputs
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.channelwise import ChannelLayer
from stitchboard.model.ops.finn.common import DECOUPLED, EMBEDDED, LayerFamily, OldName
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.finn.layer import AXI_LITE, MEND_FOR_FINN, Constants, Stream, Style
from stitchboard.model.ops.finn.parameters import (
    Encoding,
    LayerEdit,
    ParameterFile,
    Staircase,
    by_lane,
    whole_numbers,
)
from stitchboard.model.ops.finn.resources import (
    BRAM_BITS,
    BRAM_SHAPES,
    Memory,
    Resources,
    channel_table,
    efficiency,
    memory_use,
)

_NO_BRAM = {"BRAM_18K": "FINN never counts block RAM for RTL thresholds."}
_MOST_PADDED_BITS = 16
_PRIMITIVES = {  # width and depth
    "URAM": ((72, 4096), (36, 8192), (18, 16384), (9, 32768)),
    "BRAM": BRAM_SHAPES[:3],
    "LUTRAM": ((1, 64),),
}


@dataclass(frozen=True)
class Thresholding(ChannelLayer):
    KEEPS_ROWS_APART = True
    FINN_SOURCES: ClassVar = {
        "v0.10": "{top}.v thresholding.sv thresholding_axi.sv axilite_if.v",
        "dev": "{top}.v thresholding.sv thresholding_axi.sv axilite.sv",
        "finn-plus": "{top}.v lib/thresholding/hdl/thresholding.sv "
        "lib/thresholding/hdl/thresholding_axi.sv lib/axi/hdl/axilite.sv",
    }
    INPUTS = ("input", "thresholds")
    ACCEPTS_ANY_DATATYPE = True
    IS_POINTWISE = True
    steps: int
    threshold_type: DataType
    bias: int
    output_type: DataType
    memory_mode: str
    ram_style: str
    bram_trigger: int
    uram_trigger: int
    is_uniform: bool
    is_writeable: bool
    sets: int = 1  # of thresholds: one for each turn of a loop, or for each network

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(
            style,
            *cls.shared(values),
            values["numSteps"],
            values["weightDataType"],
            values["ActVal"],
            values["outputDataType"],
            common.read_memory_mode(values),
            values.get("ram_style", "distributed"),
            values.get("depth_trigger_bram", 0),
            values.get("depth_trigger_uram", 0),
            bool(values.get("uniform_thres")),
            bool(values.get("runtime_writeable_weights")),
            max(1, values.get("mlo_max_iter", 0), values.get("bodies", 0)),
        )

    @property
    def staircase(self) -> Staircase:
        return Staircase(self.channels, self.bias, self.output_type)

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self.stream(self.output_type)]

    @property
    def weight_stream_width(self) -> int:
        if self.memory_mode == EMBEDDED:
            return 0
        return self.pe * self.threshold_type.bits * self.steps

    @property
    def has_streamer(self) -> bool:
        return self.style is not Style.RTL and self.memory_mode == DECOUPLED

    @property
    def streamer_depth(self) -> int:
        return self.channels // self.pe

    @property
    def needs_filled_ultra_ram(self) -> bool:
        return self.has_streamer and self.ram_style == "ultra" and not self.is_writeable

    @property
    def control_pin(self) -> str | None:
        has_memory = self.has_streamer or self.style is Style.RTL
        return AXI_LITE if has_memory and self.is_writeable else None

    def parameter_files(self, constants: Constants) -> Iterator[ParameterFile]:
        if (table := constants[1]) is None:
            return
        if self.style is Style.RTL:
            yield ParameterFile(Encoding.SEARCH_TREE, table, self.threshold_type)
        elif self.has_streamer:
            rows = np.broadcast_to(table, (self.channels, self.steps))
            words = rows.reshape(-1, self.pe, self.steps)[..., ::-1]
            yield ParameterFile(Encoding.STREAMED, words, self.threshold_type)
        else:
            lanes = by_lane(table, self.channels, self.pe)
            yield ParameterFile(Encoding.NUMBERS, lanes, self.threshold_type, "thresh.h")

    def count_resources(self, is_versal: bool) -> Resources:
        if self.style is not Style.HLS:
            return self._search_resources()
        comparators, depth = self.streams_in[0].width, self.channels // self.pe
        if self.dialect is not Dialect.PLUS:
            return channel_table(comparators, depth, self.ram_style)
        table = Memory(self.pe * self.threshold_type.bits * self.steps, depth, self.ram_style)
        if depth == 1 or self.ram_style != "block":
            return memory_use([table] if depth > 1 else [], comparators)
        bram = channel_table(*table).bram
        return Resources(comparators, bram, bram_efficiency=efficiency(table.bits, bram, BRAM_BITS))

    def _search_resources(self) -> Resources:
        """The memories of the RTL layer, which has one for each level of a binary search."""
        is_plus, levels = self.dialect is Dialect.PLUS, self.output_type.bits
        used, bits, room = Counter[str](), Counter[str](), Counter[str]()
        for level in range(self.is_uniform, levels):
            width = levels - level if self.is_uniform else self.threshold_type.bits
            depth = (self.channels // self.pe << level) * (self.sets if is_plus else 1)
            options = [
                (kind, -(-width // wide) * -(-depth // deep), wide * deep)
                for kind in self._allowed_memories(depth)
                for wide, deep in _PRIMITIVES[kind]
            ]
            kind, count, each = min(options, key=lambda option: option[1] * option[2])
            used[kind] += count * self.pe
            bits[kind] += width * depth
            room[kind] += count * each
        if not is_plus:
            return Resources(used["LUTRAM"], uram=used["URAM"], undercounts=_NO_BRAM)
        in_bram, in_uram = (efficiency(bits[kind], room[kind], 1) for kind in ("BRAM", "URAM"))
        return Resources(used["LUTRAM"], used["BRAM"], used["URAM"], 0, in_bram, in_uram)

    def _allowed_memories(self, depth: int) -> tuple[str, ...]:
        if self.bram_trigger or self.uram_trigger:
            if self.bram_trigger <= depth < self.uram_trigger:
                return ("BRAM",)
            if depth >= self.uram_trigger:
                return ("URAM",)
        return tuple(_PRIMITIVES)

    def counts(self, inputs: Inputs, outputs: Inputs) -> Counts:
        if self.style is not Style.HLS:  # FINN counts no others
            return {}
        return {f"param_threshold_{self.threshold_type.bits}b": self.channels * self.steps}

    @property
    def lacks_steps(self) -> bool:
        """Whether it is RTL with fewer steps than FINN v0.10 takes, which is 2^n - 2 for n bits."""
        is_limited = self.style is Style.RTL and self.dialect is Dialect.V0_10
        return is_limited and self.steps < 2**self.output_type.bits - 2

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return self.staircase.levels(inputs[1])

    def thresholded_bounds(self, weights: TensorData | None) -> Bounds | None:
        return ranges.type_bounds(self.input_type) if self.input_type.is_integer else None

    def minimised(self, inputs: Inputs, multiple: int, is_specialised: bool) -> LayerEdit:
        given, table = self.input_type, None if self.is_writeable else whole_numbers(inputs[1])
        if table is None or not given.is_integer:
            return LayerEdit()
        held = ranges.widened(given, (table.min(), table.max()))
        return LayerEdit({"weightDataType": held}, {1: held})

    def widened_input(self, datatype: DataType) -> Values:
        return {"weightDataType": smallest_holding([self.threshold_type, datatype])}

    def widened_output(self, inputs: Inputs) -> LayerEdit | None:
        edit = self.staircase.widening(inputs[1], 1)
        if edit and self.output_type == BIPOLAR:
            return edit._replace(attributes={**edit.attributes, "numSteps": 2})
        return edit

    def mended(self, inputs: Inputs, may_scale: bool) -> LayerEdit | None:
        """Adds the missing steps: below, ones that all inputs reach; above, ones that none does."""
        table = inputs[1].numbers() if self.lacks_steps else None
        given, output = self.input_type, self.output_type
        if table is None or not given.is_integer or output.bits > _MOST_PADDED_BITS:
            return None
        steps, below = 2**output.bits - 1, self.bias - int(output.minimum)
        ends = min(given.minimum, table.min()), max(given.maximum + 1, table.max())
        added = (0, 0), (below, steps - self.steps - below)
        padded = np.pad(table.astype(np.float32), added, constant_values=ends)
        held = smallest_holding([self.threshold_type], (float(padded.min()), float(padded.max())))
        return LayerEdit(
            {"numSteps": steps, "ActVal": self.bias - below, "weightDataType": held},
            {1: held},
            {1: padded},
            note=f"{{}} now has {steps:,} steps.",
        )

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.lacks_steps:
            output = self.output_type
            message = (
                f"FINN v0.10 cannot build RTL thresholds with numSteps={self.steps} for {output}: "
                f"it needs {2**output.bits - 1:,} steps, or one fewer. "
                "The pass mend-for-finn adds the rest."
            )
            yield warning("finn.steps", message, fix=MEND_FOR_FINN)

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        yield from self.staircase.check(inputs[1], self.threshold_type, "weightDataType")
        steps = constants.step_count(inputs[1])
        if steps not in (None, self.steps):
            message = f"numSteps={self.steps}, but the thresholds have {steps} steps."
            yield error("layer.steps", message, attribute="numSteps", suggestion=steps)

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [self.staircase.climb(*inputs)]


_MEMORY_HELP = "Whether the thresholds are streamed from on-chip memory or built in."
_RAM_STYLE = replace(
    common.ram_style(
        "The kind of memory for the thresholds.", "distributed", "block", "distributed"
    ),
    later_choices=("ultra",),
)


def _trigger(name: str, memory: str) -> Attr:
    help = f"Memories at least this deep go into {memory}; 0 leaves it to the tools."
    return Attr(name, INT, help, 0, minimum=0, group="Memory")


DEFINITIONS = (
    LayerFamily(
        "Thresholding",
        "Counts the thresholds that each value reaches: a quantised activation.",
        Family.ACTIVATION,
        Thresholding.read,
        (
            common.PE,
            common.CHANNELS,
            size("numSteps", "Thresholds in each channel."),
            common.VECTORS,
            common.INPUT_TYPE,
            datatype("weightDataType", "Datatype of the thresholds."),
            common.OUTPUT_TYPE,
            common.ACTIVATION_BIAS,
            common.WRITEABLE,
        ),
        hls=(common.memory_mode(_MEMORY_HELP, DECOUPLED, EMBEDDED), _RAM_STYLE),
        rtl=(
            _trigger("depth_trigger_bram", "block RAM"),
            _trigger("depth_trigger_uram", "UltraRAM"),
            flag("uniform_thres", "1 if the thresholds are evenly spaced.", 0, "Memory"),
            flag("deep_pipeline", "1 adds registers, for a faster clock.", 1),
        ),
        old=(
            OldName(
                "Thresholding_Batch",
                (common.memory_mode(_MEMORY_HELP, "const", "decoupled"), _RAM_STYLE),
            ),
        ),
        equivalent="MultiThreshold",
    ),
)
