"""The page for one node with its attribute rows, or for several with those that they share."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QLabel, QPushButton, QWidget

from stitchboard.model.ir.edits import (
    Assignment,
    RemoveAttribute,
    RenameNode,
    SetAttributes,
    SetDoc,
    SetNodeOutput,
    SetPropagation,
)
from stitchboard.model.ir.names import fresh_name, tensor_names
from stitchboard.model.ir.records import Attribute
from stitchboard.model.ops.attribute_text import EDITABLE_KINDS, KIND_NAMES, value_text
from stitchboard.model.ops.attributes import Attr, Role
from stitchboard.model.ops.finn.dialects import Dialect
from stitchboard.model.ops.registry import NodeClass, classify
from stitchboard.model.support.wording import has_raw_bytes, listing, plural
from stitchboard.passes.analysis.results import NodeAnalysis
from stitchboard.passes.core.attribute_edits import folding_choices
from stitchboard.passes.edits.structure.signatures import signature_of
from stitchboard.passes.transform.common import is_cast, stops_propagation
from stitchboard.views.diagram.cards import input_names
from stitchboard.views.dialogs.connect import ConnectDialog
from stitchboard.views.panels.inspector.editors import (
    DATATYPES,
    ChoiceEditor,
    TextEditor,
    reset_entry_row,
)
from stitchboard.views.panels.inspector.page import MOST_LISTED, Page, Section, selectable
from stitchboard.views.widgets.controls import (
    DEFAULT_MARK,
    Elided,
    Field,
    IconButton,
    button,
    configured,
    dropdown,
    label,
    row,
    tooltip,
)

_GROUPS = (
    "Folding", "Attributes", "Memory", "Datatypes", "Dimensions", "FIFOs", "Placement",
    "Build settings", "Build results",
)  # fmt: skip
_CLOSED = set(_GROUPS[5:])
_MIXED = "several values"
_TOOL_WIDTH = 28  # of the button after an editor
Choices = list[tuple[Any, str]]
_MOST_TRIED = 64  # nodes for which every folding is tried; beyond that PE is typed in
_TITLE_ROOM = 180  # pixels
_CLASSES = {
    NodeClass.DATAFLOW: "A hardware layer of FINN.",
    NodeClass.FINN: "An op of QONNX, or of FINN, that is no hardware layer.",
    NodeClass.PARTITION: "A node that stands for a model in another file.",
    NodeClass.STANDARD: "An op of the ONNX standard.",
    NodeClass.FOREIGN: "An op of neither ONNX nor FINN.",
}


class SelectionSummary:
    def __init__(self, nodes: Sequence[NodeAnalysis]) -> None:
        self.ids = tuple(result.node.id for result in nodes)
        self.examples = _examples(nodes)
        first, *others = [_attrs_of(result) for result in self.examples]
        self.attrs = [
            attr
            for attr in first.values()
            if all(attr.name in other and other[attr.name].kind is attr.kind for other in others)
        ]
        self.choices = {
            attr.name: _folding_choices(nodes, attr.name)
            if attr.role is Role.FOLDING
            else _shared_choices(attr, [other[attr.name] for other in others])
            for attr in self.attrs
        }
        kinds = Counter(result.node.op_type for result in nodes).most_common()
        self.kinds = listing(f"{count:,} × {name}" for name, count in kinds)
        self.counts = Counter[str]()
        for result in nodes:
            self.counts.update(result.evaluation.counts or {})


def _examples(nodes: Sequence[NodeAnalysis]) -> list[NodeAnalysis]:
    """A few nodes that show every set of attributes, and two values of each that varies."""
    examples: list[NodeAnalysis] = []
    forms: set[tuple[object, ...]] = set()
    first_values: dict[str, Any] = {}
    varying: set[str] = set()
    for result in nodes:
        attributes = result.node.attributes
        form = (id(result.definition), *((item.name, item.kind) for item in attributes))
        unlike = {
            item.name
            for item in attributes
            if item.name not in varying
            and first_values.setdefault(item.name, item.value) != item.value
        }
        if unlike or form not in forms:
            examples.append(result)
            forms.add(form)
            varying |= unlike
    return examples


def _attrs_of(result: NodeAnalysis) -> dict[str, Attr]:
    """The attributes that the op declares, then the node's others, which have no help."""
    node, declared = result.node, result.definition.attributes if result.definition else ()
    attrs = {
        attr.name: attr
        for attr in declared
        if node.attribute(attr.name) or not (attr.later or attr.role is Role.DERIVED)
    }
    for item in node.attributes:
        attrs.setdefault(item.name, Attr(item.name, item.kind, ""))
    return attrs


def _shared_choices(attr: Attr, others: list[Attr]) -> Choices:
    shared = (key for key in attr.choices if all(key in other.choices for other in others))
    return [(key, attr.labels.get(key) or value_text(key) or "none") for key in shared]


def _folding_choices(nodes: Sequence[NodeAnalysis], name: str) -> Choices:
    """The values that suit every node, each with the cycles of the slowest of them."""
    cycles: dict[int, list[int]] = {}
    for result in nodes if len(nodes) <= _MOST_TRIED else ():
        definition, layer = result.definition, result.layer
        dialect = layer.dialect if layer else Dialect.V0_10
        choices = definition and folding_choices(definition, result.node, name, dialect)
        if not choices:
            return []
        for choice in choices:
            cycles.setdefault(choice.value, []).append(choice.cycles or 0)
    return [
        (value, f"{value} · {plural(max(found), 'cycle')}" if all(found) else str(value))
        for value, found in cycles.items()
        if len(found) == len(nodes)
    ]


class AttributeRows:
    def __init__(self, page: Page, summary: SelectionSummary) -> None:
        self._page = page
        self._nodes, self._ids, self._attrs = summary.examples, summary.ids, summary.attrs
        self._choices = summary.choices
        analysis = page.state.analysis
        assert analysis is not None
        self._problems = analysis.by_node.get(self._ids[0], []) if len(self._ids) == 1 else []

    @property
    def names(self) -> set[str]:
        return {attr.name for attr in self._attrs}

    def add_sections(self) -> None:
        is_open_ended = all(result.definition is None for result in self._nodes)
        faulty = {problem.attribute for problem in self._problems if problem.is_error}
        faulty.add(self._page.state.focus_attribute)
        for group in _GROUPS:
            attrs = [attr for attr in self._attrs if attr.group == group]
            can_add = is_open_ended and group == "Attributes"
            if attrs or can_add:
                force_open = any(attr.name in faulty for attr in attrs)
                fill = partial(self._fill, attrs, can_add)
                self._page.section(group, fill, group not in _CLOSED, force_open)

    def _fill(self, attrs: list[Attr], can_add: bool, section: Section) -> None:
        leaves_room = any(map(self._is_removable, attrs))  # so that the editors end in line
        for attr in attrs:
            self._add_row(section, attr, leaves_room)
        if attrs and attrs[0].group == "Folding":
            self._add_folding_result(section)
        if can_add:
            self._add_new_attribute_row(section)

    def _is_removable(self, attr: Attr) -> bool:
        stored = next(filter(None, (r.node.attribute(attr.name) for r in self._nodes)), None)
        return bool(stored and not (attr.required or stored.graphs or self._page.state.read_only))

    def _add_row(self, section: Section, attr: Attr, leaves_room: bool) -> None:
        stored = [result.node.attribute(attr.name) for result in self._nodes]
        present = [item for item in stored if item is not None]
        refusal = self._page.refusal_label()
        editor = self._editor(attr, stored, refusal)
        problems = [item for item in self._problems if item.attribute == attr.name]
        editor.setAccessibleName(attr.name)
        editor.setToolTip(editor.toolTip() or tooltip(attr.help))
        editor.setProperty(
            "state", problems[0].severity.value if problems else "" if present else "default"
        )
        layout = row(editor, gap=0, stretch=editor)
        if self._is_removable(attr):
            remove = partial(self._page.send, RemoveAttribute(self._ids, attr.name), refusal)
            reset = ("restore", f"Reset to {value_text(attr.default) or 'the default'}")
            tool = IconButton(*(reset if attr.help else ("close", "Remove this attribute")), remove)
            tool.setFixedWidth(_TOOL_WIDTH)
            layout.addWidget(tool)
        elif leaves_room:
            layout.addSpacing(_TOOL_WIDTH)
        is_plain_text = isinstance(editor, Elided) and layout.count() == 1
        section.add(attr.name, editor if is_plain_text else layout, attr.help)
        section.add_wide(refusal)
        for problem in problems:
            section.add_wide(self._page.problem(problem))

    def _editor(self, attr: Attr, stored: list[Attribute | None], refusal: QLabel) -> QWidget:
        values = [
            _default_of(result, attr.name) if item is None else item.value
            for result, item in zip(self._nodes, stored, strict=True)
        ]
        value, is_mixed = values[0], any(other != values[0] for other in values)
        is_default = not attr.required and not any(stored)
        if stored[0] is not None and stored[0].reference:
            return Elided(f"the caller's {stored[0].reference}")
        if attr.kind not in EDITABLE_KINDS or has_raw_bytes(value) or self._page.state.read_only:
            return Elided(_MIXED if is_mixed else value_text(value)[:400] or "not set")

        def commit(new: Any) -> None:
            if new == "" and not attr.required and attr.help:
                self._page.send(RemoveAttribute(self._ids, attr.name), refusal)
            else:
                assignments = tuple(Assignment(key, attr.name, new) for key in self._ids)
                self._page.send(SetAttributes(assignments), refusal)

        shown = _MIXED if is_mixed else value_text(value) if any(stored) else "missing"
        choices = self._choices[attr.name]
        if not choices:
            if is_default and not is_mixed:
                shown = value_text(value) + DEFAULT_MARK if value_text(value) else "not set"
            is_hint = is_mixed or not any(stored)
            offers = DATATYPES if attr.role is Role.DATATYPE else ()
            return TextEditor("" if is_hint else shown, shown if is_hint else "", commit, offers)
        if is_default and not is_mixed:
            choices = [
                (key, text + DEFAULT_MARK if key == value else text) for key, text in choices
            ]
        current = None if is_mixed or not (is_default or any(stored)) else value
        return ChoiceEditor(choices, current, shown, commit)

    def _add_folding_result(self, section: Section) -> None:
        layer, found = self._nodes[0].layer, self._page.state.graph_analysis
        if len(self._ids) > 1 or layer is None or layer.cycles is None:
            return
        is_slowest = found.slowest == self._ids[0]
        text = f"{layer.cycles:,}" + (", the slowest" if is_slowest else "")
        section.add("Cycles", label(text, "strong", wrap=True), "FINN's estimate for one frame.")
        for title, streams in (("Stream in", layer.streams_in), ("Stream out", layer.streams_out)):
            if streams:
                section.add(title, listing(plural(item.width, "bit") for item in streams))
        if layer.weight_stream_width:
            section.add("Weight stream", plural(layer.weight_stream_width, "bit"))

    def _add_new_attribute_row(self, section: Section) -> None:
        name = configured(Field(), placeholderText="name", accessibleName="New attribute's name")
        value = configured(Field(), placeholderText="value", accessibleName="New attribute's value")
        kinds = (KIND_NAMES[item].split(" ", 1)[1] for item in EDITABLE_KINDS)
        kind, refusal = dropdown("New attribute's kind", kinds), self._page.refusal_label()

        def add() -> None:
            if name.text().strip() in self.names:
                refusal.setText("There is already an attribute of that name. Edit it above.")
                refusal.show()
                return
            attribute = (name.text().strip(), value.text(), EDITABLE_KINDS[kind.currentIndex()])
            wanted = (Assignment(key, *attribute) for key in self._ids)
            reset_entry_row(name, value)
            self._page.send(SetAttributes(tuple(wanted)), refusal)

        value.returnPressed.connect(add)
        section.add_wide(label("Add an attribute", "muted"))
        section.add_wide(row(name, kind))
        section.add_wide(row(value, button("Add", add, "small")))
        section.add_wide(refusal)


def _default_of(result: NodeAnalysis, name: str) -> Any:
    attr = result.definition.by_name.get(name) if result.definition else None
    return attr.default if attr else None


def fill_node(page: Page, result: NodeAnalysis) -> None:
    state, node = page.state, result.node
    assert state.analysis is not None
    refusal = page.refusal_label()
    name = TextEditor(
        node.name,
        f"{state.scope.label(node)} (no name)",
        lambda text: page.send(RenameNode(node.id, text.strip()), refusal),
    )
    name.setAccessibleName("Node name")
    name.setEnabled(state.read_only is None)
    title = Elided(node.op_type, "heading")
    title.setToolTip(tooltip(node.op_type, f"Domain: {node.domain or 'ai.onnx'}"))
    node_class = classify(node)
    kind = label("" if state.read_only else node_class.value, "muted")
    kind.setToolTip(_CLASSES[node_class])
    summary = result.definition.summary if result.definition else ""
    page.add_top(
        row(title, None, kind),
        *([label(summary, "muted", wrap=True)] if summary else []),
        row(label("Name", "muted"), name, gap=8),
        refusal,
    )
    openers = [(title, partial(state.enter, graph)) for title, graph in state.bodies(node.id)]
    if result.evaluation.child is not None:
        openers.append(("partition", partial(state.partition_requested.emit, node.id)))
    if openers:
        page.add_top(*(_opener(page, title, go) for title, go in openers[:MOST_LISTED]))
    if is_cast(node):
        stop = configured(QCheckBox("Stop propagation"), checked=stops_propagation(node))
        stop.setToolTip(tooltip("Constant folding leaves this Cast and what follows it alone."))
        stop.clicked.connect(lambda is_on: page.send(SetPropagation((node.id,), is_on), refusal))
        page.add_top(stop)
    rows = AttributeRows(page, SelectionSummary([result]))
    page.add_problems(
        p for p in state.analysis.by_node.get(node.id, ()) if p.attribute not in rows.names
    )
    rows.add_sections()
    page.section("Inputs and outputs", partial(_fill_tensors, result))
    page.add_counts([node.id], result.evaluation.counts or {})
    page.section("About", partial(_fill_about, result), is_open=False)


def _opener(page: Page, title: str, go: Callable[[], object]) -> QPushButton:
    short = page.fontMetrics().elidedText(title, Qt.TextElideMode.ElideMiddle, _TITLE_ROOM)
    return button(f"Open {short}", go)


def _fill_tensors(result: NodeAnalysis, section: Section) -> None:
    page, node = section.page, result.node
    state, refusal = page.state, page.refusal_label()
    assert state.analysis is not None
    model = state.analysis.model
    signature = signature_of(model, result.definition, node)

    def tools(symbol: str, title: str, action: Callable[[], object]) -> list[IconButton]:
        return [] if state.read_only else [IconButton(symbol, title, action)]

    def connect(port: int) -> None:
        page.ask(ConnectDialog(page.window(), state, node, port))

    inputs = [*zip(input_names(model, result), node.inputs, strict=True)]
    inputs += [(name, "") for name in signature.names[len(inputs) : signature.repeats_from]]
    for port, (role, name) in enumerate(inputs[:MOST_LISTED]):
        title = f"input {role}" if role.isdecimal() else role
        section.add_tensor(
            title, name, *tools("connection", f"Connect {title}", partial(connect, port))
        )
    section.add_overflow(len(inputs))
    count = len(node.outputs)
    for port, name in enumerate(node.outputs[:MOST_LISTED]):
        remove = partial(page.send, SetNodeOutput(node.id, port, ""), refusal)
        is_spare = port == count - 1 and port >= signature.outputs[0]
        buttons = tools("close", f"Remove output {port}", remove) if is_spare else []
        section.add_tensor(f"output {port}" if count > 1 else "output", name, *buttons)
    section.add_overflow(count)

    def add_output() -> None:
        name = fresh_name(f"{node.name or node.op_type}_out{count}", tensor_names(model))
        page.send(SetNodeOutput(node.id, count, name), refusal)

    if count < signature.outputs[-1] and not state.read_only:
        section.add_wide(row(button("Add an output", add_output, "small"), None))
    section.add_wide(refusal)


def _fill_about(result: NodeAnalysis, section: Section) -> None:
    node = result.node
    section.add("Domain", Elided(node.domain or "ai.onnx"))
    section.add("Index", f"#{section.page.state.scope.graph.index.position[node.id]}")
    section.add("Family", result.family.value)
    section.add_doc("Doc string", node.doc, partial(SetDoc, node=node.id))


def fill_nodes(page: Page, summary: SelectionSummary) -> None:
    rows = AttributeRows(page, summary)
    hint = "An edit applies to all of them." if rows.names else "They share no attribute."
    count, scene, block = (
        plural(len(summary.ids), "node"),
        page.state.scene,
        page.state.selected_block,
    )
    if scene is None or block is None:
        page.add_top(label(count, "heading"))
    else:
        graph = scene.graph
        page.add_top(
            row(Elided(graph.title(block), "heading"), None, label(f"block of {count}", "muted")),
            *(selectable(text) for text in (*block.scopes[-1:], graph.names(block).holds)),
        )
    page.add_top(selectable(f"{summary.kinds}. {hint}", "muted"))
    rows.add_sections()
    page.add_counts(summary.ids, summary.counts)
