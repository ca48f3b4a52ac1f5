"""finn-plus's fused attention: two products with a softmax between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import NamedTuple, Self

import numpy as np

from stitchboard.model.ir.datatypes import BINARY, DataType, parse_datatype
from stitchboard.model.ir.diagnostics import Diagnostic, error
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.ops import constants, kernels
from stitchboard.model.ops.attributes import FLOAT, STRING, Attr, Values, choice, datatype, size
from stitchboard.model.ops.definition import Counts, Family, Inputs, mac_key
from stitchboard.model.ops.finn import common
from stitchboard.model.ops.finn.common import LayerFamily
from stitchboard.model.ops.finn.heads import SequenceLayer
from stitchboard.model.ops.finn.layer import Folding, Stream, Style
from stitchboard.model.ops.finn.normalisers import softmax
from stitchboard.model.ops.finn.resources import NO_FORMULA

# What each of the three stages gives, by its name in the attributes.
_STAGES = {"QKMatMul": "scores", "ASoftmax": "attention weights", "AVMatMul": "weighted sums"}
_MASK_PORT = 3


class Activation(NamedTuple):
    """The thresholds after one stage."""

    stage: str
    bias: float


@dataclass(frozen=True)
class Attention(SequenceLayer):
    DEFAULT_RESOURCES = NO_FORMULA

    heads: int
    queries: int
    keys: int
    key_size: int
    value_size: int
    embedding_steps: int
    sequence_steps: int
    types: tuple[DataType, ...]  # of the queries, keys, values, attention weights and output
    mask_mode: str
    mask_type: DataType
    score_scale: float
    activations: tuple[Activation, ...]

    @classmethod
    def read(cls, style: Style, values: Values) -> Self:
        return cls(
            style,
            values["Heads"],
            values["QLen"],
            values["KVLen"],
            values["QKDim"],
            values["VDim"],
            values["EmbFold"],
            values["SeqFold"],
            tuple(values[f"{letter}Type"] for letter in "QKVAO"),
            values["mask_mode"],
            parse_datatype(values["MType"]) or BINARY,
            values["DequantSoftmax"],
            tuple(
                Activation(stage, values[f"BiasAct{stage}"])
                for stage in _STAGES
                if values[f"Act{stage}"] == "thresholds"
            ),
        )

    @property
    def has_mask(self) -> bool:
        return self.mask_mode in ("const", "input")

    @property
    def input_names(self) -> tuple[str, ...]:
        tables = (f"thresholds of the {_STAGES[item.stage]}" for item in self.activations)
        return "queries", "keys", "values", *["mask"] * self.has_mask, *tables

    def _stream(self, tokens: int, elements: int, letter: str, port: int = 0) -> Stream:
        per_beat = max(1, elements // max(1, self.embedding_steps))
        held = self.types["QKVAO".index(letter)]
        return Stream((self.heads, tokens, elements), held, per_beat, f"{letter}Type", port)

    @property
    def streams_in(self) -> Sequence[Stream]:
        streams = [
            self._stream(self.queries, self.key_size, "Q"),
            self._stream(self.keys, self.key_size, "K", 1),
            self._stream(self.keys, self.value_size, "V", 2),
        ]
        if self.mask_mode == "input":
            per_beat = max(1, self.keys // max(1, self.sequence_steps))
            streams += [
                Stream((self.queries, self.keys), self.mask_type, per_beat, port=_MASK_PORT)
            ]
        return streams

    @property
    def streams_out(self) -> Sequence[Stream]:
        return [self._stream(self.queries, self.value_size, "O")]

    @property
    def foldings(self) -> Sequence[Folding]:
        shared = gcd(self.key_size, self.value_size)
        name = "QKDim" if shared == self.key_size else "the common factor of QKDim and VDim"
        return [
            Folding("EmbFold", self.embedding_steps, shared, name, counts_steps=True),
            Folding("SeqFold", self.sequence_steps, self.keys, "KVLen", counts_steps=True),
        ]

    def count_cycles(self) -> int:
        slower = max(self.keys, self.queries * self.sequence_steps)
        return self.heads * self.embedding_steps * slower

    def counts(self, inputs: Inputs, outputs: Inputs) -> Counts:
        query, key, value, weight, _ = (held.bits for held in self.types)
        pairs = self.heads * self.queries * self.keys
        counts = {mac_key(query, key): pairs * self.key_size}
        second = mac_key(weight, value)
        return counts | {second: counts.get(second, 0) + pairs * self.value_size}

    def check_operands(self, inputs: Inputs) -> Iterator[Diagnostic]:
        pairs = self.queries * self.keys
        if self.mask_mode == "const" and (mask := inputs[_MASK_PORT]).size not in (None, pairs):
            message = (
                f"The shape of the mask is {shape_text(mask.shape)}, but QLen and KVLen call for "
                f"{shape_text((self.queries, self.keys))}."
            )
            yield error("shape.attributes", message)
        tables = inputs[_MASK_PORT + self.has_mask :]
        for activation, table in zip(self.activations, tables, strict=True):
            columns = self.value_size if activation.stage == "AVMatMul" else self.keys
            yield from constants.check_threshold_shape(table, columns)
            yield from constants.check_ascending(table)

    def details(self) -> Sequence[str]:
        mask = "" if self.mask_mode == "none" else f", {self.mask_mode} mask"
        return [f"{self.queries:,} queries, {self.keys:,} keys{mask}", *super().details()]

    def compute(self, inputs: Sequence[Array]) -> Sequence[Array]:
        tables = zip(self.activations, inputs[_MASK_PORT + self.has_mask :], strict=True)
        after = {activation.stage: (table, activation.bias) for activation, table in tables}

        def activated(stage: str, values: Array) -> Array:
            if stage not in after:
                return values
            table, bias = after[stage]
            return kernels.thresholds_reached(values, table).astype(np.float32) + np.float32(bias)

        queries, keys, values = (operand.astype(np.float32) for operand in inputs[:_MASK_PORT])
        scores = activated("QKMatMul", queries @ keys.swapaxes(-2, -1))
        scores = np.float32(self.score_scale) * scores
        if self.mask_mode == "causal":
            scores = np.where(np.tri(self.queries, self.keys, dtype=bool), scores, -np.inf)
        elif self.has_mask:
            mask = inputs[_MASK_PORT].reshape(self.queries, self.keys)
            scores = np.where(mask != 0, -np.inf, scores)
        return [activated("AVMatMul", activated("ASoftmax", softmax(scores)) @ values)]


def _stage(name: str, gives: str, held: str) -> tuple[Attr, ...]:
    return (
        choice(f"Act{name}", f"What is applied to the {gives}.", "none", "thresholds",
               default="none"),
        Attr(f"BiasAct{name}", FLOAT, f"Added to the thresholds that the {gives} reach.", 0.0),
        datatype(f"Acc{name}", f"Datatype of the {gives}, and of their thresholds.", held),
    )  # fmt: skip


def _small_memory(name: str, holds: str) -> Attr:
    help = f"The kind of memory for the {holds}."
    return replace(common.ram_style(help, "auto", "auto", "block", "distributed"), name=name)


DEFINITIONS = (
    LayerFamily(
        "ScaledDotProductAttention",
        "Attention: weighs the values by the softmax of each query's products with the keys.",
        Family.COMPUTE,
        Attention.read,
        (
            common.folding("EmbFold", "Steps for each embedding, so larger is slower."),
            common.folding("SeqFold", "Steps along the keys, so larger is slower."),
            size("QLen", "Number of queries."),
            size("KVLen", "Number of keys, and of values."),
            size("QKDim", "Elements in each query and key."),
            size("VDim", "Elements in each value."),
            size("Heads", "Heads along the first axis, which it computes in turn.", 1),
            datatype("QType", "Datatype of the queries."),
            datatype("KType", "Datatype of the keys."),
            datatype("VType", "Datatype of the values."),
            datatype("OType", "Datatype of the output stream."),
            datatype("OutQKMatMul", "Datatype of the scores after their thresholds.", "UINT32"),
            datatype(
                "AType", "Datatype of the attention weights after their thresholds.", "UINT32"
            ),
            datatype("OutAVMatMul", "Datatype of the sums after their thresholds.", "UINT32"),
            # Its default, INT0, is no datatype.
            Attr("MType", STRING, "Datatype of a streamed mask.", "INT0", group="Datatypes"),
            choice(
                "mask_mode",
                "causal hides later keys. A const or input mask, the fourth input, hides its ones.",
                *("none", "causal", "const", "input"),
                default=None,
            ),
            Attr("DequantSoftmax", FLOAT, "The scale of the scores before the softmax.", 1.0),
            *(
                attr
                for name, gives in _STAGES.items()
                for attr in _stage(name, gives, "FLOAT32" if name == "ASoftmax" else "UINT32")
            ),
            choice(
                "mac_resource",
                "What the multipliers are built from.",
                *("auto", "lut", "dsp"),
                default="auto",
                group="Memory",
            ),
            common.ram_style("The kind of memory for the keys and the values.", "auto"),
            _small_memory("ram_style_thresholds", "thresholds"),
            _small_memory("ram_style_mask", "mask"),
            common.fifo_depths(common.IN_DEPTHS, 2, 2, 2),
            common.PYTHON_EXECUTION,
        ),
    ),
)
