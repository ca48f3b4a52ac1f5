"""The pass that converts a design for another FINN."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from stitchboard.model.children import partition_nodes, with_child
from stitchboard.model.formats.onnx.tensors import tensor_from_array
from stitchboard.model.ir.datatypes import FLOAT32
from stitchboard.model.ir.diagnostics import Fix
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.ir.names import fresh_name, tensor_names
from stitchboard.model.ir.records import DATATYPE_KEY, LAYOUT_KEY, Node
from stitchboard.model.ir.value_types import FLOAT, ValueType
from stitchboard.model.ops.finn.common import IN_DEPTHS
from stitchboard.model.ops.finn.dialects import (
    OLD_LABEL,
    Dialect,
    dialect_of,
    is_finn_layer,
    marked_dialect,
    with_mark,
)
from stitchboard.model.ops.finn.layer import Stream
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.analysis.streams import stated_depth
from stitchboard.passes.core.attribute_edits import clear_derived
from stitchboard.passes.core.contract import Pass, PassContext, required_option, run_quietly
from stitchboard.passes.dialects.plan import Plan, analyses_in, plan_for
from stitchboard.passes.dialects.replacement import UNNAMED, read_layer
from stitchboard.passes.folding.adapter_edits import fit_converters, insert_fifos
from stitchboard.passes.folding.hardware_pass import assign, is_numbered
from stitchboard.passes.folding.mend_for_finn import widen_for_finn
from stitchboard.passes.hardware.fifos_and_converters import has_depths
from stitchboard.passes.hardware.join_depths import safe_depths
from stitchboard.passes.hardware.streams import Design, no_layers_text
from stitchboard.passes.transform.domains import UpdateDomains

DIALECT_NAMES = tuple(dialect.value for dialect in Dialect)
AUTO = "auto"
_MOST_REASONS = 6


@dataclass(frozen=True)
class ConvertDialect(Pass):
    """Rewrites the hardware layers, at any stage and in partitions too, for another FINN. The
    outputs, the folding and the FIFO depths stay. A layer that this FINN lacks is named, and
    nothing changes."""

    name = "convert-dialect"
    title = "Convert for another FINN"
    group = "Lower to hardware"
    also_known_as = ("FINN version", "finn-plus")

    to: str = required_option("The FINN that is to build it.", DIALECT_NAMES)

    def run(self, context: PassContext) -> None:
        analysis, target, before = context.analysis, Dialect(self.to), context.model
        if not has_hardware(analysis):
            raise PassError(no_layers_text(analysis), Fix("Lower to hardware", RunPass("lower")))
        convert(context, target)
        if context.model is before:
            context.notes.append(f"The model is for {target.label} already.")
        else:
            source = OLD_LABEL if _is_old(analysis) else analysis.dialect.label
            context.notes.insert(0, f"Converted from {source} to {target.label}.")

    def explain(self, analysis: Analysis) -> str:
        if not has_hardware(analysis):
            raise PassError(no_layers_text(analysis))
        require_convertible(analysis, Dialect(self.to))
        return f"{Dialect(self.to).label} can build every layer."


def _is_old(analysis: Analysis) -> bool:
    return any(item.old_dialect for item in analyses_in(analysis))


def has_hardware(analysis: Analysis) -> bool:
    """Whether there are layers, readable or not, or a partition whose model is missing."""
    for item in analyses_in(analysis):
        for result in item.main.nodes.values():
            if result.layer or (is_finn_layer(result.node) and not result.evaluation.inner):
                return True
    return False


def obstacles_to(analysis: Analysis, target: Dialect) -> dict[str, list[str]]:
    """The labels of the layers that cannot be converted, by the reason."""
    found = defaultdict(list)
    for item in analyses_in(analysis):
        for key, reason in plan_for(item, target, target).obstacles.items():
            scope, node = item.model.find(key) or (None, None)
            found[reason].append(scope.label(node) if scope and node else "")
        for fault in (e for e in item.errors if e.code == "partition.file"):
            found["its model cannot be opened"].append(item.label(fault) or "")
    return found


def require_convertible(analysis: Analysis, target: Dialect) -> None:
    if not (obstacles := obstacles_to(analysis, target)):
        return
    said = [f"{listing(labels, 4)}: {reason}." for reason, labels in obstacles.items()]
    if len(said) > _MOST_REASONS:
        said[_MOST_REASONS:] = [f"And {plural(len(said) - _MOST_REASONS, 'more reason')}."]
    able = [d.label for d in Dialect if d is not target and not obstacles_to(analysis, d)]
    way_out = f"It can be built with {' or '.join(able)}." if able else ""
    count = plural(sum(map(len, obstacles.values())), "layer")
    lead = f"{count} cannot be made for {target.label}, so nothing was changed."
    raise PassError(" ".join(filter(None, (lead, *said, way_out))))


def convert(context: PassContext, target: Dialect, source: Dialect | None = None) -> None:
    """Converts the model and its partitions, from `source` or from the dialect that each has."""
    context.advance()
    require_convertible(context.analysis, target)
    _convert_with_children(context, target, source)


def dialect_so_far(analysis: Analysis) -> Dialect | None:
    """The dialect of the layers that a model has already."""
    return analysis.dialect if has_hardware(analysis) else None


def convert_lowered(context: PassContext, asked: str, earlier: Dialect | None) -> None:
    """Gives the layers that rules have made, of whatever dialect, the one that was `asked` for.

    Otherwise it is that of the `earlier` layers or v0.10, and finn-plus if those will not do.
    """
    analysis = context.analysis
    if not has_hardware(analysis):
        return
    target = (earlier or Dialect.V0_10) if asked == AUTO else Dialect(asked)
    if asked == AUTO and (obstacles := obstacles_to(analysis, target)):
        lead = f"{target.label} has "
        first, *others = obstacles
        reasons = "; ".join([first, *(text.removeprefix(lead) for text in others[:2])])
        if obstacles_to(analysis, Dialect.PLUS):
            context.notes.append(f"No one FINN has all of the layers: {reasons}.")
            return
        target = Dialect.PLUS
        context.notes.append(f"The layers are finn-plus's, because {reasons}.")
    with context.quietly():
        convert(context, target, earlier or target)


def _convert_with_children(context: PassContext, target: Dialect, source: Dialect | None) -> None:
    own = source or context.analysis.dialect
    for node, _ in list(partition_nodes(context.model)):
        if found := context.analyser.child_of(node):
            inner = PassContext(*found, context.progress)
            inner.notes = context.notes
            _convert_with_children(inner, target, source)
            if inner.model is not found[0]:
                context.adopt(with_child(context.model, node.id, inner.model))
    if context.analysis.old_dialect:
        run_quietly(context, UpdateDomains())
    _Conversion(context, plan_for(context.analysis, own, target)).run(is_foreign=own is not target)


class _Conversion:
    """One plan, carried out."""

    def __init__(self, context: PassContext, plan: Plan) -> None:
        self._context, self._plan, self._before = context, plan, context.analysis
        self._graph = context.editor.graph(context.model.graph)
        self._streams: dict[str, Stream] = {}  # of the tensors that changed nodes write

    def run(self, is_foreign: bool) -> None:
        context, plan = self._context, self._plan
        self._respell(is_foreign)
        self._replace()
        self._record()
        model = context.editor.commit()
        if is_foreign or dialect_of(model) is not plan.target or marked_dialect(model):
            model = with_mark(model, plan.target)
        if model is context.model:
            return
        context.adopt(model)
        self._name()
        self._describe()
        if plan.replacements:
            self._refit()

    def _respell(self, is_foreign: bool) -> None:
        editor, plan = self._context.editor, self._plan
        for key, graph in self._before.graphs.items():
            edited = editor.graph(self._before.model.scopes[key].graph)
            for result in graph.nodes.values():
                node = plan.respelled.get(result.node.id, result.node)
                edited.nodes[node.id] = node
                is_stale = node is not result.node or (is_foreign and is_finn_layer(node))
                if result.definition and is_stale:  # another FINN made its IP and its estimates
                    clear_derived(edited, node.id, result.definition)
                if node.domain != result.node.domain:
                    editor.import_opset(node.domain, 1)
                is_respelt = result.node.attribute("inShape") and node.attribute("shape")
                if is_respelt and result.layer and graph is self._before.main:
                    self._streams.update(
                        zip(node.outputs, read_layer(node).streams_out, strict=False)
                    )

    def _replace(self) -> None:
        graph, made, index = self._graph, self._plan.replacements, self._before.main.index
        places: dict[int, list[Node]] = {}
        for item in made:
            places |= {stage.node.id: [] for stage in item.others}
            places[item.stage.node.id] = item.nodes
            self._streams |= item.streams
            for node in item.nodes:
                self._context.editor.import_opset(node.domain, 1 if node.domain else 13)
        gone = [graph.nodes[key] for key in places]
        graph.splice(places)
        graph.redirect({old: new for item in made for old, new in item.aliases.items()})
        constants = {name: value for item in made for name, value in item.constants.items()}
        if constants:
            graph.set_constants({name: tensor_from_array(v) for name, (v, _) in constants.items()})
        typed = {name: t.name for name, (_, t) in constants.items() if t != FLOAT32}
        graph.annotate(DATATYPE_KEY, typed)
        used = {
            name for node in graph.nodes.values() for name in (*index.reads(node), *node.outputs)
        }
        left = {name for node in gone for name in (*node.inputs, *node.outputs)} - used
        graph.forget_tensors(left - index.output_names - set(index.fed_inputs))

    def _record(self) -> None:
        """Notes new and reshaped tensors, since FINN wants every shape in the file."""
        known, streams = self._before.main.tensor, self._streams
        new = {n: s for n, s in streams.items() if (known(n).shape or ())[1:] != s.shape[1:]}
        if new:
            self._graph.set_types({n: ValueType(FLOAT, s.shape) for n, s in new.items()})
            self._graph.annotate(DATATYPE_KEY, {n: s.datatype.name for n, s in new.items()})
            self._graph.annotate(LAYOUT_KEY, dict.fromkeys(new))

    def _name(self) -> None:
        """Numbers the nodes of each op type that came or went as FINN will, and their tensors.

        A config goes by these names. One that somebody chose stays.
        """
        context, old = self._context, {node.id: node for node in self._before.model.graph.nodes}
        nodes = context.model.graph.nodes
        kinds = {(node.id, node.op_type) for node in nodes}
        touched = {kind for _, kind in kinds ^ {(key, node.op_type) for key, node in old.items()}}
        free = {
            node.id
            for node in nodes
            if node.op_type in touched and (node.id not in old or is_numbered(old[node.id]))
        }
        taken, numbers = {node.name for node in nodes if node.id not in free}, Counter[str]()
        graph, wanted = context.editor.graph(context.model.graph), dict[str, str]()
        index = context.model.graph.index
        for node in nodes:
            name = f"{node.op_type}_{numbers[node.op_type]}"
            numbers[node.op_type] += 1
            name = fresh_name(name, taken) if node.id in free else node.name
            graph.rename_node(node.id, name)
            constants = [tensor for tensor in node.inputs if tensor in index.constants]
            for suffix, tensors in (("out", node.outputs), ("param", constants)):
                for number, tensor in enumerate(tensors):
                    follows = name != node.name and tensor == f"{node.name}_{suffix}{number}"
                    if tensor.startswith(UNNAMED) or (follows and tensor not in index.output_names):
                        wanted[tensor] = f"{name or node.op_type}_{suffix}{number}"
        used = tensor_names(context.model) - wanted.keys()
        graph.rename_tensors({tensor: fresh_name(name, used) for tensor, name in wanted.items()})
        context.advance()

    def _describe(self) -> None:
        notes, made = self._context.notes, self._plan.replacements
        changes = Counter(item.change for item in made)
        if listed := [f"{count:,} {change}" for change, count in changes.items() if change]:
            notes.append(f"Rewrote {'; '.join(listed)}.")
        by_note, graph = defaultdict(list), self._context.model.graph
        for item in (item for item in made if item.note):
            node = graph.nodes[graph.index.position[item.stage.node.id]]
            by_note[item.note].append(node.name or item.stage.label)
        notes += (f"{note.format(listing(names, 4))}." for note, names in by_note.items())
        if dropped := dict.fromkeys(self._plan.dropped):
            notes.append(f"Left out what {self._plan.target.label} lacks: {listing(dropped)}.")

    def _refit(self) -> None:
        """Mends what the new layers upset: one-bit streams, converters, and the FIFOs of joins."""
        context, before = self._context, self._plan.design
        new = {node.id for item in self._plan.replacements for node in item.nodes}
        if _misreads(context.analysis, new) - _misreads(self._before, new):
            widen_for_finn(context)
            context.notes.append("One-bit streams got two bits, as the new layers need.")
        if not context.analysis.main.is_folded_legally:
            return
        if before.has_adapters:
            fit_converters(context, around=new)
        if has_depths(before):
            self._deepen()

    def _deepen(self) -> None:
        """Deepens the FIFO before a join whose branch now has to wait longer than it did."""
        context, earlier = self._context, safe_depths(self._plan.design)
        needed = {(end.stage.node.id, end.port): depth for end, depth in earlier.items()}
        design = Design(context.analysis, as_written=True)
        deeper = {
            end: depth
            for end, depth in safe_depths(design).items()
            if end in design.sources and depth > needed.get((end.stage.node.id, end.port), 0)
        }
        if not deeper:
            return
        with context.quietly():
            if design.has_fifos:
                insert_fifos(context, depths={end.input_tensor: n for end, n in deeper.items()})
            for stage in () if design.has_fifos else {end.stage for end in deeper}:
                depths = [
                    deeper.get(e, stated_depth(stage.node, IN_DEPTHS, e.port)) for e in stage.inputs
                ]
                assign(context, stage, {IN_DEPTHS: tuple(depths)})
        context.advance()
        joins = listing(dict.fromkeys(end.stage.label for end in deeper), 4)
        context.notes.append(f"Deepened the FIFOs before {joins}, against a deadlock.")


def _misreads(analysis: Analysis, among: Collection[int]) -> set[int]:
    layers = analysis.main.layers.items()
    return {key for key, layer in layers if key in among and layer.needs_wider_input}
