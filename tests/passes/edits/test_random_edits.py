"""Random edits, undos and redos. STITCHBOARD_EDIT_RUNS sets how many sequences are tried."""

import json
import os
import tempfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import onnx
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from stitchboard.app.workspace import Workspace
from stitchboard.model.formats.loading import blank_model
from stitchboard.model.ir import edits
from stitchboard.model.ir import edits as structure
from stitchboard.model.ir.tensor_data import TensorData
from stitchboard.model.saving.save import to_proto
from stitchboard.model.support.errors import EditError, PassError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.edits.recipes.recipe import from_document, record
from stitchboard.passes.edits.structure.clips import copy_nodes
from stitchboard.resources.examples import quantised_export
from stitchboard.views.diagram.levels import OVERVIEW
from stitchboard.views.diagram.scene import build_scene
from support.builders import LAYERS, QONNX, branching, calling, dense_pair, model, node


def old_style():
    """IR 3, a shared weight, a Constant node, two outputs and unnamed nodes."""
    nodes = [
        node("Constant", "", "c", value=onnx.numpy_helper.from_array(np.ones(2, np.float32))),
        node("MatMul", "x w", "a"),
        node("MatMul", "a w", "b"),
        node("Sum", "a b c", "y"),
    ]
    inputs = {"x": [1, 2], "w": [2, 2]}
    made = model(nodes, inputs, {"y": [1, 2], "b": [1, 2]}, {"w": [[1, 2], [3, 4]]}, opset=8)
    made.ir_version = 3
    return made


def built_layers():
    return dense_pair({"ip_path": "/build/one"}, {"ip_path": "/build/two"})


def blank():
    return to_proto(blank_model())


STARTS = [branching, calling, built_layers, old_style, quantised_export, blank]
OPS = st.sampled_from(
    [
        *(("", name, {}) for name in ("Relu", "Add", "Gemm", "Split", "If", "Loop", "Constant")),
        ("", "Concat", {"axis": "0"}),
        ("", "Cast", {"to": "int8"}),
        (QONNX, "MultiThreshold", {"out_dtype": "UINT2"}),
        (LAYERS, "StreamingFIFO", {}),
        ("local", "Leak", {}),
    ]
)
NAMES = st.sampled_from(["", "x", "y", "fresh", "a b/é", "then_branch_out"])
SHAPES = st.sampled_from(["", "1x2", "Nx3", "scalar", "3", "1x"])
ELEMENTS = st.sampled_from(["", "float32", "int8", "bfloat16"])
PICK = st.integers(0, 40)
FLAG = st.booleans()


def contents(item):
    """All that a record says, without ids and without the bytes that it was read from."""
    if isinstance(item, TensorData):
        return item.element, item.shape, item.array().tobytes()
    if is_dataclass(item):
        skipped = ("id", "source", "untouched")
        return {
            f.name: contents(getattr(item, f.name)) for f in fields(item) if f.name not in skipped
        }
    return [contents(part) for part in item] if isinstance(item, tuple) else item


class Editing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "model.onnx")
        self.clip = self.checked = self.opened = None
        self.place = 0

    @initialize(start=st.sampled_from(STARTS), place=PICK)
    def open(self, start, place):
        self.original, self.place = start().SerializeToString(), place
        self.path.write_bytes(self.original)
        self.opened = Workspace.open(self.path)

    @property
    def graph(self):
        scopes = list(self.opened.model.scopes.values())
        return scopes[self.place % len(scopes)].graph

    def node(self, pick):
        return self.graph.nodes[pick % len(self.graph.nodes)].id if self.graph.nodes else 0

    def tensor(self, pick):
        index = self.graph.index
        names = [*index.fed_inputs, *index.producer, *index.constants, *index.free] or ["x"]
        return names[pick % len(names)]

    def wire(self, pick, whole):
        name, index = self.tensor(pick), self.graph.index
        readers = tuple(item.id for item in index.consumers.get(name, ()))
        return name, readers if whole else readers[:1], name in index.output_names and whole

    def do(self, edit):
        before = self.opened.model
        try:
            self.opened.do(edit)
        except (EditError, PassError):
            assert self.opened.model is before

    @rule(place=PICK)
    def enter(self, place):
        self.place = place

    @rule(target_node=PICK, port=st.integers(0, 3), source=PICK, cuts=FLAG)
    def connect(self, target_node, port, source, cuts):
        self.do(
            structure.Connect(self.node(target_node), port, "" if cuts else self.tensor(source))
        )

    @rule(pick=PICK, whole=FLAG, source=st.none() | PICK)
    def rewire(self, pick, whole, source):
        name, *ends = self.wire(pick, whole)
        if source is None:
            self.do(structure.Disconnect(self.graph.id, name, *ends))
        elif any(ends):
            self.do(structure.Redirect(self.graph.id, name, self.tensor(source), *ends))

    @rule(op=OPS, pick=st.none() | PICK, whole=FLAG)
    def add(self, op, pick, whole):
        wire = () if pick is None else self.wire(pick, whole)
        self.do(structure.AddNode(self.graph.id, *op, *wire))

    @rule(pick=PICK, whole=FLAG)
    def splice(self, pick, whole):
        self.do(structure.SpliceNode(self.node(-1), *self.wire(pick, whole)))

    @rule(
        kind=st.sampled_from([structure.Delete, structure.Bypass, structure.Duplicate]),
        picks=st.lists(PICK, min_size=1, max_size=3),
    )
    def act_on_nodes(self, kind, picks):
        self.do(kind(self.graph.id, tuple(map(self.node, picks))))

    @rule(pick=PICK)
    def delete_tensor(self, pick):
        self.do(structure.Delete(self.graph.id, (), (self.tensor(pick),)))

    @rule(pick=PICK, op=OPS)
    def change_op(self, pick, op):
        self.do(structure.ChangeOp(self.graph.id, (self.node(pick),), *op))

    @rule(picks=st.lists(PICK, min_size=1, max_size=3), place=PICK, cuts=FLAG)
    def copy_and_paste(self, picks, place, cuts):
        if self.graph.nodes:
            ids = tuple(map(self.node, picks))
            self.clip = copy_nodes(self.opened.analyse(), self.graph.id, ids)
            if cuts:
                self.do(structure.Delete(self.graph.id, ids))
        if self.clip:
            self.place = place
            self.do(structure.Paste(self.graph.id, self.clip))

    @rule(pick=PICK, name=NAMES, port=st.integers(0, 1), what=st.integers(0, 2))
    def rename(self, pick, name, port, what):
        choices = (
            structure.RenameTensor(self.graph.id, self.tensor(pick), name),
            edits.RenameNode(self.node(pick), name),
            structure.SetNodeOutput(self.node(pick), port, name),
        )
        self.do(choices[what])

    @rule(
        kind=st.sampled_from([structure.MakeInput, structure.SetTensorType]),
        pick=PICK | NAMES,
        element=ELEMENTS,
        shape=SHAPES,
    )
    def set_type(self, kind, pick, element, shape):
        name = pick if isinstance(pick, str) else self.tensor(pick)
        self.do(kind(self.graph.id, name, element, shape))

    @rule(pick=PICK, is_output=FLAG, by=st.integers(-1, 1))
    def arrange_ports(self, pick, is_output, by):
        ports = self.graph.outputs if is_output else self.graph.inputs
        port = (self.graph.id, ports[pick % len(ports)].name if ports else "x", is_output)
        self.do(structure.MovePort(*port, by) if by else structure.RemovePort(*port))

    @rule(pick=PICK)
    def make_output(self, pick):
        self.do(structure.MakeOutputs(self.graph.id, (self.tensor(pick),)))

    @rule(pick=PICK, size=st.integers(0, 3), element=ELEMENTS, user=st.none() | PICK)
    def set_constant(self, pick, size, element, user):
        name, values = self.tensor(pick), np.arange(size * 2.0).reshape(size, 2)
        only = () if user is None else (self.node(user), 1)
        self.do(structure.SetConstant(self.graph.id, name, values, element, *only))

    @rule(pick=PICK, text=st.sampled_from(["1", "-0.5", "nan", "1e99", "x"]), alone=FLAG)
    def set_element(self, pick, text, alone):
        index = self.graph.index
        for name in list(index.constants)[pick % (len(index.constants) or 1) :][:1]:
            users = [user for user in index.consumers.get(name, ()) if name in user.inputs]
            only = (users[0].id, users[0].inputs.index(name)) if alone and users else ()
            corner = (0,) * len(index.constants[name].shape)
            self.do(structure.SetElement(self.graph.id, name, corner, text, *only))

    @rule(text=NAMES, pick=PICK, what=st.integers(0, 7))
    def edit_header(self, text, pick, what):
        choices = (
            structure.SetDoc(text),
            structure.RenameGraph(self.graph.id, text),
            structure.SetDoc(text, self.graph.id),
            structure.SetDoc(text, node=self.node(pick)),
            structure.SetOpset("" if pick % 2 else QONNX, pick % 20 or None),
            structure.SetIrVersion(pick % 12),
            edits.SetMetadata({"key": text or None}, {text: "value"}),
            edits.SetAttributes((edits.Assignment(self.node(pick), "PE", pick % 4),)),
        )
        self.do(choices[what])

    @rule(pick=PICK)
    def apply_a_fix(self, pick):
        fixes = [item.fix for item in self.opened.analyse().diagnostics if item.fix]
        if fixes:
            self.do(fixes[pick % len(fixes)].edit)

    @rule(steps=st.sampled_from([-3, -1, 1, 2]))
    def undo_or_redo(self, steps):
        self.opened.history.jump(self.opened.history.position + steps)

    def saved(self, opened):
        opened.save(self.path)
        return self.path.read_bytes()

    @invariant()
    def saves_reopens_and_draws(self):
        if self.opened.model is self.checked:
            return
        self.checked = self.opened.model
        onnx.load_from_string(self.saved(self.opened))
        again = Workspace.open(self.path)
        assert contents(again.model) == contents(self.opened.model)
        analysis = self.opened.analyse()
        assert [item.message for item in again.analyse().diagnostics] == [
            item.message for item in analysis.diagnostics
        ]
        assert all(scope.graph.index.is_sorted for scope in self.opened.model.scopes.values())
        build_scene(analysis, self.graph.id, False, lambda _: (100, 40), Progress(), None, OVERVIEW)

    def teardown(self):
        with self.folder:
            if self.opened is None:
                return
            final, history = self.saved(self.opened), self.opened.history
            recipe = from_document(json.loads(json.dumps(record(history).document)), "steps")
            while history.can_undo:
                history.jump(history.position - 1)
            assert self.saved(self.opened) == self.original
            replayed = Workspace.open(self.path)
            replayed.do(recipe)
            assert self.saved(replayed) == final


Editing.TestCase.settings = settings(
    max_examples=int(os.environ.get("STITCHBOARD_EDIT_RUNS", 25)),
    stateful_step_count=40,
)
TestEditing = Editing.TestCase
