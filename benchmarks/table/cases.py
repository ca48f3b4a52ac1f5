"""The work whose growth is measured: every pass, the analyses, the layout and the edits."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stitchboard.app.workspace import Workspace
from stitchboard.model.ir import edits
from stitchboard.model.ir.edits import Edit, RunPass
from stitchboard.model.ir.records import Graph
from stitchboard.model.parts import find_part
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.comparison.structure import compare_structure
from stitchboard.passes.flow.stages import flow_status
from stitchboard.passes.folding.config import config_of
from stitchboard.passes.folding.estimates import estimate_of
from stitchboard.passes.folding.reports import summary
from stitchboard.passes.hardware.streams import Design
from stitchboard.passes.partitioning.extraction import extract_nodes
from stitchboard.passes.registry import parse_pass
from stitchboard.views.diagram.levels import EVERY_NODE, OVERVIEW, View
from stitchboard.views.diagram.scene import build_scene
from table.measuring import NotMeasured

Work = Callable[[], object]
# Their time is that of Verilator or FINN.
OUTSIDE_TOOLS = ("size-fifos", "generate-ip", "finn-transform")
_HARDWARE = "layers+specialize"


class Case(NamedTuple):
    title: str
    kind: str  # of the model; see `subjects.generated`
    prepare: Callable[[Workspace], Work]  # gets the model analysed, and is not timed


def _change(space: Workspace, edit: Edit) -> Work:
    def work() -> None:
        before = space.model
        if space.do(edit).model is before:
            raise NotMeasured("it changed nothing")

    return work


def _pass(text: str, kind: str) -> Case:
    edit = RunPass(*parse_pass(text))
    return Case(text, kind, partial(_change, edit=edit))


def _edit(title: str, op_type: str, make: Callable[[Graph, tuple[int, ...]], Edit]) -> Case:
    """An edit of all the nodes of a type, so that the selection grows with the model."""

    def prepare(space: Workspace) -> Work:
        graph = space.model.graph
        chosen = tuple(node.id for node in graph.nodes if op_type in ("", node.op_type))
        return _change(space, make(graph, chosen))

    return Case(title, "transformer", prepare)


def _analyse(space: Workspace) -> Work:
    return partial(Analyser().analyse, Workspace.open(space.path or Path()).model)


def _lay_out(space: Workspace, view: View = EVERY_NODE) -> Work:
    from stitchboard.app.launch import application
    from stitchboard.views.canvas.card_style import CardStyle

    application(needs_display=False)
    graph_id, measure = space.model.graph.id, CardStyle.measure
    return partial(build_scene, space.analyse(), graph_id, False, measure, Progress(), None, view)


def _compare(text: str, space: Workspace) -> Work:
    """A comparison with a changed copy from another file, so that no node is known by its id."""
    other = Workspace.open(space.path or Path())
    other.do(RunPass(text))
    return partial(compare_structure, space.analyse(), other.analyse())


def _extract(space: Workspace) -> Work:
    nodes = space.model.graph.nodes
    return partial(extract_nodes, space.analyse(), [node.id for node in nodes[len(nodes) // 2 :]])


def _estimate(space: Workspace) -> Work:
    analysis = space.analyse()

    def work() -> object:
        estimate = estimate_of(analysis, find_part("ZCU104"))
        assert estimate is not None
        return summary(estimate, 10)

    return work


def _set_folding(space: Workspace) -> Work:
    values = " ".join(f"{node.name}.PE=4" for node in space.model.graph.nodes)
    return _change(space, RunPass("set-folding", {"values": values}))


def _apply_config(space: Workspace) -> Work:
    config, path = config_of(Design(space.analyse())), Path(tempfile.mkdtemp(), "folding.json")
    changed = {name: entry and {**entry, "PE": 4} for name, entry in config.items()}
    path.write_text(json.dumps(changed))
    return _change(space, RunPass("apply-config", {"path": str(path)}))


def _outputs(graph: Graph, chosen: tuple[int, ...]) -> Edit:
    wanted = set(chosen)
    return edits.MakeOutputs(graph.id, tuple(n.outputs[0] for n in graph.nodes if n.id in wanted))


CASES = (
    *(Case("analysis", kind, _analyse) for kind in ("transformer", "quant", _HARDWARE)),
    *(Case("layout", kind, _lay_out) for kind in ("transformer", "residual")),
    *(Case("overview", k, partial(_lay_out, view=OVERVIEW)) for k in ("transformer", "residual")),
    _pass("infer-shapes", "transformer"),
    _pass("infer-datatypes", "quant"),
    _pass("infer-layouts", "quant"),
    _pass("tidy", "transformer"),
    _pass("fold-constants", "transformer"),
    _pass("sort", "littered"),
    _pass("name-nodes", "transformer"),
    _pass("name-tensors", "transformer"),
    _pass("name-tensors", "branches"),
    _pass("remove-unused", "littered"),
    _pass("remove-identity", "littered+infer-layouts"),
    _pass("merge-duplicates", "littered"),
    _pass("merge-duplicates", "transformer"),
    _pass("inline-functions", "calls"),
    _pass("remove-initializer-inputs", "littered"),
    _pass("add-opset-imports", "legacy"),
    _pass("update-domains", "legacy"),
    _pass("convert-opset:version=21", "residual"),
    _pass("set-batch-size:size=4", "transformer+tidy"),
    _pass("set-input-shape:input=x,shape=2,4,8,8", "residual"),
    _pass("quantize-input:input=x,min=-1,max=1", "residual"),
    _pass("compress-fp16", "residual"),
    _pass("decompress-fp16", "residual+compress-fp16"),
    _pass("merge-input-scaling", "export"),
    _pass("append-topk", "calls"),
    _pass("import-qonnx", "export"),
    _pass("streamline", "export+import-qonnx"),
    _pass("to-hardware", "export+import-qonnx+streamline"),
    _pass("lower", "export"),
    _pass("rewrite:rule=batch-norm-to-affine", "export"),
    _pass("set-target:part=KV260,clock_ns=5", "layers"),
    _pass("specialize", "layers"),
    _pass("auto-fold:target_cycles=4", _HARDWARE),
    Case("set-folding", _HARDWARE, _set_folding),
    Case("apply-config", _HARDWARE, _apply_config),
    _pass("minimize-bits", _HARDWARE),
    _pass("mend-for-finn", "thresholds"),
    _pass("convert-dialect:to=finn-plus", _HARDWARE),
    _pass("insert-converters", _HARDWARE),
    _pass("remove-converters", f"{_HARDWARE}+insert-converters"),
    _pass("insert-fifos", _HARDWARE),
    _pass("remove-fifos", f"{_HARDWARE}+insert-fifos"),
    _pass("partition", _HARDWARE),
    _pass("inline-partitions", f"{_HARDWARE}+partition"),
    Case("estimate", _HARDWARE, _estimate),
    Case("find the next step", "export", lambda space: partial(flow_status, space.analyse())),
    Case("compare with its tidied form", "transformer", partial(_compare, "tidy")),
    Case("compare with its merged form", "transformer", partial(_compare, "merge-duplicates")),
    Case("extract half", "littered", _extract),
    _edit("bypass every Relu", "Relu", lambda graph, ids: edits.Bypass(graph.id, ids)),
    _edit("delete every Add", "Add", lambda graph, ids: edits.Delete(graph.id, ids)),
    _edit("duplicate all", "", lambda graph, ids: edits.Duplicate(graph.id, ids)),
    _edit("change every Relu", "Relu", lambda graph, ids: edits.ChangeOp(graph.id, ids, "", "Elu")),
    _edit("make every Add an output", "Add", _outputs),
)
