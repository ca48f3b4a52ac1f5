"""A node as another FINN spells it, where that FINN has the same layer."""

from dataclasses import replace

from stitchboard.model.ir.datatypes import parse_datatype
from stitchboard.model.ir.records import Node
from stitchboard.model.ops.attribute_text import value_text
from stitchboard.model.ops.attributes import with_settings
from stitchboard.model.ops.definition import OpDefinition
from stitchboard.model.ops.finn.common import DOMAIN, OLD_MEMORY_MODES
from stitchboard.model.ops.finn.dialects import Dialect, has_op, has_setting, is_finn_layer
from stitchboard.model.ops.finn.layer import Style
from stitchboard.model.ops.finn.parameters import whole_numbers
from stitchboard.model.ops.finn.stream_adapters import unfolded
from stitchboard.model.ops.ranges import fits, widened
from stitchboard.model.ops.registry import FAMILIES, OLDER, family_name
from stitchboard.passes.analysis.results import NodeAnalysis
from stitchboard.passes.hardware.streams import LAYERS

# What these say cannot be left out without changing the results, the timing or the ports.
_ESSENTIAL = (
    "Function", "TH", "bodies", "dynamic_input", "mem_mode", "mlo_max_iter",
    "runtime_writeable_weights",
)  # fmt: skip
# These only tell FINN's tools how to go about their work.
_INCIDENTAL = (
    "cpp_interface",
    "hls_style",
    "debug_log_path",
    "fifo_id",
    "normal_shape",
    "dataType",
)
# In dev and finn-plus these layers have new HLS code, which their C++ simulation must be told of.
_VECTORS = {"cpp_interface": "hls_vector"}
_FREE_RUNNING = _VECTORS | {"hls_style": "freerunning"}
_HLS_INTERFACES = {
    "DuplicateStreams": _FREE_RUNNING,
    "Pool": _VECTORS,
    "StreamingConcat": _FREE_RUNNING,
    "StreamingSplit": _FREE_RUNNING,
    "UpsampleNearestNeighbour": _FREE_RUNNING,
}
DEEPEST_SHIFT_REGISTER = 256  # beyond this, v0.10 and dev take Vivado's FIFO


class Lacking(Exception):
    """What a dialect lacks to build a layer, as the end of "It has no ..."."""


def form_in(dialect: Dialect, family: str, *styles: Style) -> tuple[str, str]:
    """The op type and the domain of the first of these forms that the dialect has."""
    for style in styles:
        suffix, folder = ("", "") if style is Style.ABSTRACT else (f"_{style}", f".{style}")
        if has_op(dialect, family + suffix):
            return family + suffix, DOMAIN + folder
    raise Lacking(family)


def with_interface(node: Node, dialect: Dialect) -> Node:
    wanted = _HLS_INTERFACES.get(family_name(node.op_type), {})
    return node if dialect is Dialect.V0_10 else with_settings(node, **wanted)


def is_old(definition: OpDefinition | None) -> bool:
    """Whether it defines a layer of FINN v0.9 or older."""
    known = OLDER.get((definition.domain, definition.op_type), ()) if definition else ()
    return any(definition is item for item in known)


def respelled(result: NodeAnalysis, target: Dialect, dropped: list[str]) -> Node:
    """The node for `target`. Settings that are lost are added to `dropped`. Raises Lacking."""
    node, definition = result.node, result.definition
    if definition and is_old(definition):
        node = _modernised(node, definition)
    if not is_finn_layer(node):
        return node
    family = family_name(node.op_type)
    if not has_op(target, node.op_type):
        node = _restyled(node, *form_in(target, family, Style.RTL, Style.HLS))
    if target is not Dialect.PLUS and _has_uneven_widths(node):
        node = _restyled(node, *form_in(target, family, Style.HLS))
    preferred = node.get("preferred_impl_style")
    if preferred in (Style.HLS, Style.RTL) and not has_op(target, f"{family}_{preferred}"):
        node = with_settings(node, preferred_impl_style=None)
    node = with_settings(node, **_own_changes(node, result, target))
    found = LAYERS.lookup(node)
    declared, derived = (found.by_name, found.derived) if found else ({}, frozenset[str]())
    for item in node.attributes:
        choice = item.value if isinstance(item.value, str) else None
        if has_setting(target, node.op_type, item.name, choice):
            continue
        attr = declared.get(item.name)
        if attr and item.value != attr.default and item.name not in (*_INCIDENTAL, *derived):
            setting = f"{item.name}={value_text(item.value)}"
            if item.name in _ESSENTIAL:
                raise Lacking(f"{family} with {setting}")
            dropped.append(setting)
        node = with_settings(node, **{item.name: None})
    return with_interface(node, target)


def _has_uneven_widths(node: Node) -> bool:
    """Whether it is an RTL converter such as only finn-plus builds."""
    widths = [node.get(name) for name in ("inWidth", "outWidth")]
    is_rtl = node.op_type == "StreamingDataWidthConverter_rtl"
    return (
        is_rtl and all(type(n) is int and n > 0 for n in widths) and max(widths) % min(widths) > 0
    )


def _restyled(node: Node, op_type: str, domain: str) -> Node:
    """The node in another form, without the attributes that belong to the one that it had."""
    made = replace(node, op_type=op_type, domain=domain)
    before, after = LAYERS.lookup(node), LAYERS.lookup(made)
    gone = before.by_name.keys() - after.by_name.keys() if before and after else ()
    return with_settings(made, **dict.fromkeys(gone))


def _modernised(node: Node, definition: OpDefinition) -> Node:
    """A layer of v0.9 or older as v0.10 has it."""
    family = FAMILIES[family_name(node.op_type)]
    old = next(item for item in family.old if item.op_type == node.op_type)
    values = {attr.name: node.get(attr.name, attr.default) for attr in old.changed} | {**old.fixed}
    style = old.style
    if "mem_mode" in values:
        values["mem_mode"] = OLD_MEMORY_MODES.get(values["mem_mode"], values["mem_mode"])
    if family.op_type == "StreamingDataWidthConverter":
        style, values["impl_style"] = (
            Style.HLS if values["impl_style"] == "hls" else Style.RTL,
            None,
        )
    if family.op_type == "StreamingFIFO" and (folded := node.get("folded_shape")):
        values["normal_shape"] = unfolded(folded)
    op_type, domain = family.spelling(style)
    stale = dict.fromkeys(definition.derived)
    return with_settings(replace(node, op_type=op_type, domain=domain), **(values | stale))


def _own_changes(node: Node, result: NodeAnalysis, target: Dialect) -> dict[str, object]:
    """The attributes that say the same in another way."""
    is_plus = target is Dialect.PLUS
    match family_name(node.op_type):
        case "StreamingDataWidthConverter" if is_plus and node.attribute("shape"):
            return {"inShape": node.get("shape"), "outShape": node.get("shape"), "shape": None}
        case "StreamingDataWidthConverter" if not is_plus and node.attribute("inShape"):
            return {"shape": _one_shape(node), "inShape": None, "outShape": None}
        case "MVAU" if is_plus and node.get("dynamic_input"):
            return {"mem_mode": "dynamic", "dynamic_input": None}
        case "MVAU" if target is Dialect.DEV and node.get("mem_mode") == "dynamic":
            return {"mem_mode": None, "dynamic_input": 1}
        case "MVAU" | "VVAU" if target is Dialect.V0_10:
            return _holding_thresholds(result)
        case "StreamingFIFO" if is_plus and node.get("impl_style") == "vivado":
            return {"impl_style": None}  # its own FIFO can be of any memory
        case "TLastMarker" if is_plus and not node.attribute("normal_shape") and result.inputs:
            shape, datatype = result.inputs[0].shape or (), result.inputs[0].datatype
            return {"normal_shape": [n if isinstance(n, int) else 1 for n in shape] or None,
                    "dataType": datatype}  # fmt: skip
        case "InnerShuffle" if is_plus and not node.attribute("transpose_in_shape"):
            return {"transpose_in_shape": node.get("in_shape")}
        case "InnerShuffle" if not is_plus and node.attribute("transpose_in_shape"):
            if node.get("transpose_in_shape") != node.get("in_shape"):
                raise Lacking("InnerShuffle that reshapes its input")
            return {"transpose_in_shape": None}
    return {}


def _holding_thresholds(result: NodeAnalysis) -> dict[str, object]:
    """A wider accDataType if the thresholds need it, since v0.10 has no other type for them."""
    layer = result.layer
    if not (layer and layer.sum_type and layer.sum_type.is_integer and layer.threshold_port):
        return {}
    table = whole_numbers(result.inputs[-1]) if len(result.inputs) > layer.threshold_port else None
    if table is None or fits(bounds := (int(table.min()), int(table.max())), layer.sum_type):
        return {}
    return {"accDataType": widened(layer.sum_type, bounds)}


def _one_shape(converter: Node) -> object:
    """The one of a converter's two shapes whose last axis holds whole beats of both widths."""
    given, datatype = converter.get("inShape"), parse_datatype(str(converter.get("dataType")))
    lanes = max(1, converter.get("outWidth", 1) // datatype.bits) if datatype else 1
    return converter.get("outShape") if given and given[-1] % lanes else given
