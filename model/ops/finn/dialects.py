"""The FINNs in use today: which has which layer, attribute and choice, and which a model is for.

A file does not say which FINN wrote it, so its layers and their attributes decide. Where those
suit several, a mark in the model's metadata does.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cache

from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.records import Model, Node

MARK = "finn_dialect"
OLD_LABEL = "FINN v0.9 or older"
_DOMAIN = "finn.custom_op.fpgadataflow"


class Dialect(StrEnum):
    V0_10 = "v0.10"
    DEV = "dev"
    PLUS = "finn-plus"

    @property
    def label(self) -> str:
        """Its name in a sentence."""
        return self.value if self is Dialect.PLUS else f"FINN {self.value}"


Dialects = frozenset[Dialect]
ALL = frozenset(Dialect)
_V0_10, _DEV, _PLUS = (frozenset({dialect}) for dialect in Dialect)
_AMD, _LATER = _V0_10 | _DEV, _DEV | _PLUS

_ELEMENTWISE = """AbsDiff Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater
    GreaterOrEqual Less LessOrEqual Max Mul Or Sub Xor"""
# A name is followed by its forms: abstract, HLS and RTL.
_LAYERS = {
    ALL: """CheckSum:h ConvolutionInputGenerator:ar DuplicateStreams:ah FMPadding:ar
        FMPadding_Pixel:ah GlobalAccPool:ah IODMA:h LabelSelect:ah Lookup:ah MVAU:ahr Pool:ah
        StreamingConcat:ah StreamingDataWidthConverter:ahr StreamingDataflowPartition:a
        StreamingFIFO:ar TLastMarker:h Thresholding:ahr UpsampleNearestNeighbour:ah VVAU:ahr""",
    _V0_10: """AddStreams:ah ChannelwiseOp:ah ConvolutionInputGenerator:h DownSampler:ah FMPadding:h
        StreamingEltwise:ah StreamingMaxPool:ah""",
    _LATER: """Crop:ah ElementwiseAdd:r ElementwiseMul:r ElementwiseSub:r FINNLoop:a HWSoftmax:ah
        InnerShuffle:ar LayerNorm:ahr OuterShuffle:ah Requant:ahr Shuffle:a StreamingSplit:ah """
    + " ".join(f"Elementwise{name}:ah" for name in _ELEMENTWISE.split()),
    _PLUS: """Crop:r DNNContainer:a HWSoftmax:r HWWhere:ar MergeMultiHeads:ah NodeContainer:a
        PWPolyF:ar Pad1D:ar RemoveDataPath:r ReplicateStream:ah Reshape:ar
        ScaledDotProductAttention:ah SelectToken:ar SplitMultiHeads:ah Squeeze:ah StreamingFIFO:h
        Unsqueeze:ah""",
}
_SUFFIXES = {"a": "", "h": "_hls", "r": "_rtl"}
OP_TYPES: dict[str, Dialects] = {
    name + _SUFFIXES[form]: dialects
    for dialects, entries in _LAYERS.items()
    for name, forms in (entry.split(":") for entry in entries.split())
    for form in forms
}

# The attributes, and the choices after a =, that not every FINN with that layer has.
_PARTLY_KNOWN = {
    "": {
        _AMD: "io_chrc_in io_chrc_out io_chrc_pads_in io_chrc_pads_out io_chrc_period",
        _LATER: "cpp_interface hls_style mlo_max_iter",
        _PLUS: "address_offset bodies",
    },
    "FINNLoop": {_PLUS: "mem_type"},
    "InnerShuffle": {_PLUS: "transpose_in_shape"},
    "Lookup": {_PLUS: "ram_style"},
    "MVAU": {
        _DEV: "dynamic_input",
        _LATER: "pumpedCompute pumpedMemory",
        _PLUS: "TH mem_mode=dynamic mem_mode=external_mem",
    },
    "Pool": {_PLUS: "Function=AccPool Function=AvgPool"},
    "Requant": {_PLUS: "mem_mode runtime_writeable_weights"},
    "StreamingConcat": {
        _V0_10: "ElemsPerStream inputDataType",
        _LATER: "ChannelsPerStream SIMD inputDataTypes",
    },
    "StreamingDataWidthConverter": {_AMD: "shape", _PLUS: "inShape outShape"},
    "StreamingDataflowPartition": {_PLUS: "network_connections"},
    "StreamingFIFO": {
        _AMD: "impl_style=vivado",
        _PLUS: "debug_log_path fifo_id impl_style=virtual ram_style=srl",
    },
    "TLastMarker": {_PLUS: "dataType normal_shape"},
    "Thresholding": {_PLUS: "ram_style=ultra"},
    "UpsampleNearestNeighbour": {
        _V0_10: "DimMode IFMDim OFMDim numInputVectors",
        _LATER: "HI HO SIMD WI WO batchSize",
    },
}
# Dev marks each of its products with dynamic_input, so a later file without it is finn-plus's.
_LIKELIEST_FIRST = (Dialect.V0_10, Dialect.PLUS, Dialect.DEV)


def _family(op_type: str) -> str:
    return re.sub("_(hls|rtl)$", "", op_type)


@cache
def _partly_known(op_type: str) -> dict[str, Dialects]:
    groups = (*_PARTLY_KNOWN[""].items(), *_PARTLY_KNOWN.get(_family(op_type), {}).items())
    return {entry: dialects for dialects, entries in groups for entry in entries.split()}


def has_op(dialect: Dialect, op_type: str) -> bool:
    """Whether it has this form of the layer. One that no FINN has is left to the user's own."""
    if op_type in OP_TYPES:
        return dialect in OP_TYPES[op_type]
    return _family(op_type) not in OP_TYPES


def has_setting(dialect: Dialect, op_type: str, name: str, value: object = None) -> bool:
    """Whether its layer has the attribute, and the choice `value` if that is given."""
    known = _partly_known(op_type)
    return dialect in known.get(name, ALL) & known.get(f"{name}={value}", ALL)


def is_finn_layer(node: Node) -> bool:
    return node.op_type in OP_TYPES and node.domain.startswith(_DOMAIN)


def evidence(node: Node) -> Iterator[Dialects]:
    """The dialects that have it, for each thing about a node that not all of them have."""
    if not is_finn_layer(node):
        return
    if OP_TYPES[node.op_type] is not ALL:
        yield OP_TYPES[node.op_type]
    known = _partly_known(node.op_type)
    for item in node.attributes:
        is_choice = item.name not in known and type(item.value) is str
        if dialects := known.get(f"{item.name}={item.value}" if is_choice else item.name):
            yield dialects


def dialects_of(node: Node) -> Dialects:
    """The dialects that take the node as it is written."""
    return ALL.intersection(*evidence(node))


def _is_made_by_plus(node: Node) -> bool:
    """Whether a product got its memory and FIFOs when it was made, as only finn-plus's does.

    A new node's attributes are in alphabetical order, and those that are set later come last.
    """
    if not node.op_type.startswith("MVAU"):
        return False
    names = [item.name for item in node.attributes]
    first = names[: names.index("noActivation")] if "noActivation" in names else []
    return "inFIFODepths" in first and "mem_mode" in first


def marked_dialect(model: Model) -> Dialect | None:
    text = dict(model.metadata).get(MARK)
    return next((dialect for dialect in Dialect if dialect == text), None)


def dialect_of(model: Model) -> Dialect:
    """The dialect that most of the model suits. Among equals its mark decides, and then v0.10."""
    graph = model.graph
    kinds = graph.index.op_kinds.items()
    layers = [graph.nodes[n] for (domain, _), at in kinds if domain.startswith(_DOMAIN) for n in at]
    hint = marked_dialect(model) or (Dialect.PLUS if any(map(_is_made_by_plus, layers)) else None)
    misfits = _misfits(layers)
    return min(_LIKELIEST_FIRST, key=lambda dialect: (misfits[dialect], dialect is not hint))


def _misfits(nodes: Iterable[Node]) -> dict[Dialect, int]:
    found = Counter(dialects for node in nodes for dialects in evidence(node))
    return {d: sum(n for dialects, n in found.items() if d not in dialects) for d in Dialect}


def with_mark(model: Model, dialect: Dialect) -> Model:
    editor = ModelEditor(model)
    editor.set_metadata({MARK: dialect.value})
    return editor.commit()


def keeping_dialect(dialect: Dialect, model: Model) -> Model:
    """A model that was made from one of `dialect`, with a mark if it has lost the signs of that."""
    if dialect_of(model) is dialect:
        return model
    marked = with_mark(model, dialect)
    return marked if dialect_of(marked) is dialect else model
