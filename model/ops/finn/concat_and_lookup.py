"""StreamingConcat and Lookup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, gcd, prod
from typing import Self

import numpy as np

from stitchboard.model.ir.datatypes import (
    FLOAT32,
    FORMS,
    DataType,
    parse_datatype,
    smallest_holding,
)
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.facts import Bounds, TensorFacts
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import FLOAT, shape_text
from stitchboard.model.ops import ranges
from stitchboard.model.ops.attributes import STRINGS, Attr, Values, datatype, size, sizes
from stitchboard.model.ops.constants import check_values
from stitchboard.model.ops.definition import Family, Inputs, check_shape
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import EMBEDDED, EXTERNAL, LayerFamily, OldName
from stitchboard.model.ops.finn.layer import AXI_CONTROL, Constants, Folding, Layer, Stream, Style
from stitchboard.model.ops.finn.parameters import (
    Encoding,
    LayerEdit,
    ParameterFile,
    two_bits,
    whole_numbers,
)
from stitchboard.model.ops.finn.resources import (
    BRAM_BITS,
    NO_FORMULA,
    URAM_BITS,
    Resources,
    efficiency,
    uram_blocks,
)
from stitchboard.model.support.wording import plural

_NO_LOGIC = {"LUT": "FINN counts no LUTs for a Lookup."}


@dataclass(frozen=True)
class Concat(Layer):
    KEEPS_ROWS_APART = True
    DEFAULT_RESOURCES = NO_FORMULA

    parts: tuple[int, ...]
    types: tuple[DataType, ...]
    vectors: tuple[int, ...]
    simd: int | None  # None: a whole vector moves at once
    type_names: tuple[str, ...] = ()  # as inputDataTypes states them

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        if "SIMD" in values:
            parts = values["ChannelsPerStream"] or (1,)
            names = (*values["inputDataTypes"], *[""] * len(parts))[: len(parts)]
            types = tuple(parse_datatype(str(name)) or FLOAT32 for name in names)
        else:
            parts = values["ElemsPerStream"] or (1,)
            types = (values["inputDataType"],) * len(parts)
        stated = tuple(map(str, values.get("inputDataTypes", ())))
        return cls(style, parts, types, values["numInputVectors"], values.get("SIMD"), stated)

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(f"input {port}" for port in range(len(self.parts)))

    @property
    def foldings(self) -> Sequence[Folding]:
        if self.simd is None:
            return ()
        return [Folding("SIMD", self.simd, gcd(*self.parts), "the streams' common divisor")]

    @property
    def streams_in(self) -> Sequence[Stream]:
        attribute = "inputDataType" if self.simd is None else ""
        return [
            Stream((*self.vectors, part), self.types[port], self.simd or part, attribute, port)
            for port, part in enumerate(self.parts)
        ]

    @property
    def streams_out(self) -> Sequence[Stream]:
        total, datatype = sum(self.parts), smallest_holding(self.types)
        if self.simd is not None and datatype.is_integer:  # always an INTn or a UINTn
            datatype = ranges.narrowest(datatype.minimum, datatype.maximum)
        return [Stream((*self.vectors, total), datatype, self.simd or total)]

    @property
    def carries_values(self) -> bool:
        return self.simd is None

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        known = [tensor.bounds for tensor in inputs if tensor.bounds]
        return ranges.hull(known) if len(known) == len(inputs) else None

    def count_cycles(self) -> int:
        return self.streams_out[0].beats

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.simd is None:
            return
        if len(self.type_names) != len(self.parts):
            message = (
                f"inputDataTypes names {plural(len(self.type_names), 'datatype')}, but "
                f"ChannelsPerStream has {plural(len(self.parts), 'stream')}."
            )
            yield error("layer.datatypes", message, attribute="inputDataTypes")
        for name in dict.fromkeys(n for n in self.type_names if parse_datatype(n) is None):
            message = f"{name or '(empty)'} in inputDataTypes is not a datatype. Legal: {FORMS}."
            yield error("layer.datatypes", message, attribute="inputDataTypes")

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        for port, (tensor, name) in enumerate(zip(inputs, self.type_names, strict=False)):
            is_known = tensor.datatype != FLOAT32 and not tensor.doubtful
            if is_known and parse_datatype(name) not in (None, tensor.datatype):
                message = f"inputDataTypes has {name} for input {port}, which is {tensor.datatype}."
                yield error("datatype.stream", message, attribute="inputDataTypes")

    def details(self) -> Sequence[str]:
        return [f"channels {' + '.join(map(str, self.parts))}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [np.concatenate(inputs, axis=-1)]


@dataclass(frozen=True)
class Lookup(Layer):
    KEEPS_ROWS_APART = True
    INPUTS = ("indices", "table")
    rows: int
    columns: int
    index_shape: tuple[int, ...]
    index_type: DataType
    table_type: DataType
    memory_width: int | None  # None: the table is on the chip
    ram_style: str = "block"

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        names = ("NumEmbeddings", "EmbeddingDim", "InputShape", "InputType", "EmbeddingType")
        rows, columns, shape, index_type, table_type = (values[name] for name in names)
        width = values["ext_mem_width"] if values["mem_mode"] == EXTERNAL else None
        memory = values.get("ram_style", "block")
        return cls(style, rows, columns, shape, index_type, table_type, width, memory)

    @property
    def streams_in(self) -> Sequence[Stream]:
        return [Stream(self.index_shape, self.index_type, 1, "InputType")]

    @property
    def streams_out(self) -> Sequence[Stream]:
        width = self.memory_width
        per_beat = self.columns if width is None else max(1, width // self.table_type.bits)
        return [Stream((*self.index_shape, self.columns), self.table_type, per_beat)]

    def count_cycles(self) -> int:
        return prod(self.index_shape)

    def count_resources(self, is_versal: bool) -> Resources:
        if self.memory_width is not None:
            return Resources(undercounts=_NO_LOGIC)
        width = self.streams_out[0].width
        if self.ram_style == "distributed":
            return Resources(width * ceil(self.rows / 64))
        if self.ram_style == "ultra":
            uram = uram_blocks(width, self.rows)
            used = efficiency(width * self.rows, uram, URAM_BITS)
            return Resources(uram=uram, uram_efficiency=used, undercounts=_NO_LOGIC)
        bram = ceil(width / 16) * ceil(self.rows / 1024)
        used = efficiency(width * self.rows, bram, BRAM_BITS)
        return Resources(bram=bram, bram_efficiency=used, undercounts=_NO_LOGIC)

    def output_bounds(self, inputs: Inputs) -> Bounds | None:
        return ranges.type_bounds(self.table_type) if self.table_type.is_integer else None

    def minimised(self, inputs: Inputs, multiple: int, is_specialised: bool) -> LayerEdit:
        table = whole_numbers(inputs[1])
        if table is None or self.memory_width is not None:
            return LayerEdit()
        datatype = two_bits(ranges.narrowest(table.min(), table.max(), multiple=multiple))
        is_narrower = datatype.bits < self.table_type.bits
        return LayerEdit(output={"EmbeddingType": datatype}) if is_narrower else LayerEdit()

    @property
    def needs_filled_ultra_ram(self) -> bool:
        return self.memory_width is None and self.ram_style == "ultra"

    def details(self) -> Sequence[str]:
        return [f"table {shape_text((self.rows, self.columns))}"]

    @property
    def axi_master_width(self) -> int | None:
        return self.memory_width

    @property
    def control_pin(self) -> str | None:
        return AXI_CONTROL if self.memory_width else None

    @property
    def status_pin(self) -> str | None:
        return "oob_irq" if self.memory_width else None

    def parameter_files(self, constants: Constants) -> Iterator[ParameterFile]:
        if constants[1] is not None and self.memory_width is None:
            yield ParameterFile(Encoding.WORDS, constants[1], self.table_type, "embeddings.hpp")

    def widened_output(self, inputs: Inputs) -> LayerEdit:
        return LayerEdit({"EmbeddingType": two_bits(self.table_type)})

    def infer(self, inputs: Inputs) -> Sequence[TensorFacts]:
        (rows,) = super().infer(inputs)
        return [rows._replace(type=rows.type._replace(element=inputs[1].type.element or FLOAT))]

    def check_layer(self) -> Iterator[Diagnostic]:
        if self.memory_width is not None and self.memory_width % self.table_type.bits:
            message = (
                f"ext_mem_width={self.memory_width} must be a multiple of the "
                f"{self.table_type.bits} bits of {self.table_type}."
            )
            yield error("layer.width", message, attribute="ext_mem_width")

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        expected = (self.rows, self.columns)
        yield from check_shape(inputs[1], expected, "table", "NumEmbeddings and EmbeddingDim")
        yield from check_values(inputs[1], self.table_type, "table's values", "EmbeddingType")

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [inputs[1].take(inputs[0].astype(np.int64), axis=0)]


_CONCAT = "Joins streams along the channels."
_TABLE_HELP = "Whether the table is built in or lies in external memory."

DEFINITIONS = (
    LayerFamily(
        "StreamingConcat",
        _CONCAT,
        Family.SHAPE,
        Concat.read,
        (sizes("ElemsPerStream", "Channels of each input."), common.VECTORS, common.INPUT_TYPE),
        old=(OldName("StreamingConcat"),),
    ),
    LayerFamily(
        "StreamingConcat",
        _CONCAT,
        Family.SHAPE,
        Concat.read,
        (
            replace(common.SIMD, required=True),
            sizes("ChannelsPerStream", "Channels of each input."),
            common.VECTORS,
            Attr("inputDataTypes", STRINGS, "Datatype of each input.", None, True),
        ),
        applies=lambda node: node.attribute("ChannelsPerStream") is not None,
    ),
    LayerFamily(
        "Lookup",
        "Gives the row of a table for each index: an embedding.",
        Family.COMPUTE,
        Lookup.read,
        (
            size("NumEmbeddings", "Rows of the table."),
            size("EmbeddingDim", "Values in each row."),
            sizes("InputShape", "Shape of the indices.", None, (1,)),
            datatype("InputType", "Datatype of the indices."),
            datatype("EmbeddingType", "Datatype of the table."),
            common.memory_mode(_TABLE_HELP, EMBEDDED, EXTERNAL),
            replace(size("ext_mem_width", "Bits in each external word.", 32), group="Memory"),
            common.later(common.ram_style("The kind of memory for the table.", "block")),
        ),
        old=(OldName("Lookup", (common.memory_mode(_TABLE_HELP, "const", EXTERNAL),)),),
    ),
)
