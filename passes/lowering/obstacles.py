"""What stands in the way of one node, whatever becomes of the others."""

from collections.abc import Iterable

from stitchboard.model.ir.value_types import FLOAT, element_name, is_integer_element, static_shape
from stitchboard.model.ops.qonnx.quantisers import FloatQuant, Quantiser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.lowering import schedule
from stitchboard.passes.lowering.algebra import is_whole
from stitchboard.passes.lowering.driver import attempt
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Blocked, Rule, Site
from stitchboard.passes.lowering.rules.matrix_layers import UNQUANTISED
from stitchboard.passes.lowering.rules.moves import move_past_view

_CONVERTING = schedule.rules_of(schedule.HARDWARE)
PASSES = {
    "import-qonnx": schedule.rules_of(schedule.IMPORT),
    # Without what to-hardware does too: a model that lacks only that counts as streamlined.
    "streamline": [r for r in schedule.rules_of(schedule.STREAMLINE) if r not in _CONVERTING],
    "to-hardware": _CONVERTING,
}
_USE_INTEGERS = "and hardware layers compute with integers. Use an integer quantiser instead"


def applies(rules: Iterable[Rule], site: Site, blocks: list[Blocked]) -> bool:
    """Whether any of the rules applies. The obstacles met on the way are added to `blocks`."""
    network, entry, choices = site.network, site.entry, site.choices
    if not entry.kind:
        return False
    # An integer scale, or the last one, may rest on either side of a view: that is no work to do.
    may_rest = site.output in network.pinned or site.is_integer(site.output)
    for rule in rules:
        try:
            if not (rule is move_past_view and may_rest) and attempt(rule, network, entry, choices):
                return True
        except Blocked as block:
            blocks.append(block)
    return False


def no_layer(entry: NetworkNode) -> str:
    return f"no hardware layer computes this {entry.node.op_type}"


def quantisation_obstacle(site: Site) -> str | None:
    """What is wrong with the way in which the node quantises, or its weights are quantised."""
    if isinstance(site.entry.op, FloatQuant):
        return f"it rounds to {_levels(site, site.entry)}, {_USE_INTEGERS}"
    name = site.operand(1)
    if site.entry.kind not in ("MatMul", "Conv", "ConvTranspose") or not site.facts(name).constant:
        return None
    if (weights := site.values(name)) is not None:
        return None if is_whole(weights) else UNQUANTISED
    if (quantiser := _quantiser_of(site, name)) is None:
        return UNQUANTISED
    label, scaled = site.network.label(quantiser), site.facts(quantiser.node.outputs[0]).scaled
    if isinstance(quantiser.op, FloatQuant) or not (scaled or quantiser.op):
        return f"{label} rounds its weights to {_levels(site, quantiser)}, {_USE_INTEGERS}"
    if site.entry.kind == "MatMul" and len(site.shape(name)) != 2:
        return "its weights are not one matrix"
    return f"its weights are changed after {label}. Quantise them last"


def _quantiser_of(site: Site, constant: str) -> NetworkNode | None:
    pending, seen = [constant], set[str]()
    while pending:
        if entry := site.network.producer(pending.pop()):
            if isinstance(entry.op, Quantiser) or entry.kind == "DequantizeLinear":
                return entry
            pending += [name for name in entry.node.inputs if name not in seen]
            seen.update(entry.node.inputs)
    return None


def _levels(site: Site, quantiser: NetworkNode) -> str:
    """The name of the floating-point format of a FloatQuant or a DequantizeLinear."""
    if quantiser.op is None:
        return element_name(site.facts(quantiser.node.inputs[0]).type.element)
    output = site.facts(quantiser.node.outputs[0])
    return f"the floating-point format {output.scaled or output.datatype}"


def why_untouchable(analysis: Analysis, entry: NetworkNode) -> str:
    """Why rules must leave the node alone."""
    result = analysis.main.nodes[entry.node.id]
    errors = [item for item in analysis.by_node.get(entry.node.id, ()) if item.is_error]
    if errors:
        return f"it has an error to mend first: {errors[0].message.rstrip('.')}"
    tensors = [t for name, t in zip(entry.node.inputs, result.inputs, strict=True) if name]
    if result.definition is None or entry.node.subgraphs or not tensors:
        return no_layer(entry)
    if any(static_shape(tensor.shape) is None for tensor in (*tensors, *result.outputs)):
        if all(analysis.main.tensor(name).size for name in analysis.model.graph.index.fed_inputs):
            return (
                "its shapes do not follow from those of the graph's inputs. "
                "Give the first tensor without a shape one, in the inspector"
            )
        return "its shapes are not fixed. Give the inputs sizes with set-input-shape"
    if (element := tensors[0].type.element) == FLOAT:
        return no_layer(entry)
    advice = ". Export the model in the QDQ format" * is_integer_element(element)
    return f"it computes in {element_name(element)}, and lowering needs float32" + (
        advice if result.evaluation.counts else ""
    )
