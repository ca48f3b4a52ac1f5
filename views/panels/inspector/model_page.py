"""The page for the model, shown while nothing is selected."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QLabel

from stitchboard.model.ir.edits import (
    Edit,
    MovePort,
    RemovePort,
    RenameGraph,
    SetDoc,
    SetIrVersion,
    SetMetadata,
    SetOpset,
)
from stitchboard.model.ir.reach import is_branch, is_function_body
from stitchboard.model.ir.records import canonical_domain
from stitchboard.model.ops.definition import Family
from stitchboard.model.ops.finn.dialects import OLD_LABEL
from stitchboard.model.support.progress import paced
from stitchboard.model.support.wording import byte_size, listing, plural
from stitchboard.passes.analysis.results import GraphAnalysis
from stitchboard.views.dialogs.connect import InputDialog
from stitchboard.views.panels.inspector.editors import TextEditor, reset_entry_row
from stitchboard.views.panels.inspector.page import MOST_LISTED, Page, Section, selectable
from stitchboard.views.widgets.controls import (
    Elided,
    Field,
    IconButton,
    button,
    configured,
    label,
    row,
    tooltip,
)

_SUMMED_AT_ONCE = 500  # constants
_OPS_AT_ONCE = 12
_HINT = "Click a node or a wire to inspect it. Shift+drag selects several nodes."


def fill_model(page: Page) -> None:
    state = page.state
    assert state.analysis is not None
    title = state.scope.title or state.name
    page.add_top(Elided(title, "heading"), label(state.read_only or _HINT, "muted", wrap=True))
    page.section("Graph", _fill_graph)
    if state.graph_analysis.slowest is not None:
        page.section("Hardware", _fill_hardware)
    if state.graph_analysis.has_partitions:
        page.section("Partitions", _fill_partitions)
    if state.graph_analysis.nodes:
        found = state.graph_analysis
        note = "MACs are not counted for TFLite." if state.read_only else _uncounted_note(found)
        page.add_counts(found.nodes, found.counts, note)
        page.section("Ops", _fill_ops)
    page.section("Model", _fill_model)
    model = state.analysis.model
    page.section("Versions", _fill_versions, is_open=False)
    page.section(
        "Metadata", _fill_metadata, bool(model.metadata or model.graph.metadata or model.doc)
    )


def _fill_graph(section: Section) -> None:
    graph = section.page.state.scope.graph
    _add_ports(section)
    classes = section.page.state.graph_analysis.census.classes
    kinds = (plural(count, kind.value) for kind, count in classes.items())
    is_tflite = section.page.state.read_only  # the classes are ONNX's, and would all be "custom"
    section.add("Nodes", f"{classes.total():,}" if is_tflite else "\n".join(kinds) or "none")
    count = len(graph.initializers)
    line = selectable(f"{count:,}")
    section.add("Constants", line)

    def size_text() -> str:
        stored = sum(item.data.byte_count for item in paced(graph.initializers))
        return f"{count:,} ({byte_size(stored)})"

    if count > _SUMMED_AT_ONCE:
        section.page.in_background(size_text, line.setText, line)
    else:
        line.setText(size_text())


def _fill_hardware(section: Section) -> None:
    state = section.page.state
    found = state.graph_analysis
    assert found.slowest is not None and state.analysis is not None
    name = state.scope.label(found.nodes[found.slowest].node)
    section.add(
        "Slowest layer", Elided(name, action=partial(state.go_to, state.graph_id, found.slowest))
    )
    section.add("Its cycles", f"{found.cycles[found.slowest]:,}", "FINN's estimate for one frame.")
    faulty = (found.nodes.get(key or 0) for key in {item.node for item in state.analysis.errors})
    unknown = sum(bool(r and r.layer and not r.layer.is_folded_legally) for r in faulty)
    if unknown:
        note = f"Not counting {plural(unknown, 'layer')} with an illegal folding."
        section.add_wide(label(note, "warning", wrap=True))
    dialect = OLD_LABEL if state.analysis.old_dialect else state.analysis.dialect.label
    section.add("Dialect", dialect, "The FINN that its layers are for. See the Versions panel.")


def _fill_partitions(section: Section) -> None:
    state = section.page.state
    for key, result in state.graph_analysis.nodes.items():
        if (inner := result.evaluation.inner) is not None:
            opener = partial(state.partition_requested.emit, key)
            section.add_wide(Elided(state.scope.label(result.node), action=opener))
            section.add("Nodes", f"{len(inner.main.nodes):,}")
            if inner.main.slowest is not None:
                section.add("Slowest layer", inner.main.nodes[inner.main.slowest].node.name)
                section.add("Its cycles", f"{inner.main.cycles[inner.main.slowest]:,}")


def _uncounted_note(found: GraphAnalysis) -> str:
    skipped, by_op = found.census.uncounted, found.census.by_op
    names = sorted(skipped, key=lambda op: found.nodes[by_op[op][0]].family is not Family.COMPUTE)
    nodes = plural(skipped.total(), "node")
    text = f"MACs leave out {nodes} with no products or no fixed size ({listing(names, 2)})."
    return text if skipped else ""


def _fill_ops(section: Section) -> None:
    state = section.page.state
    by_type = state.graph_analysis.census.by_op
    ops = sorted(by_type.items(), key=lambda item: -len(item[1]))

    def add(start: int) -> None:
        for name, ids in ops[start : start + _OPS_AT_ONCE]:
            link = Elided(name, action=partial(state.select, ids))
            link.setToolTip(tooltip(name, "Select all of them"))
            section.add_wide(row(link, None, label(f"{len(ids):,}")))
        if (rest := len(ops) - start - _OPS_AT_ONCE) > 0:
            more = button(f"and {rest:,} more…", lambda: add(start + _OPS_AT_ONCE), "link")
            more.clicked.connect(more.hide)
            section.add_wide(more)

    add(0)


def _fill_model(section: Section) -> None:
    state = section.page.state
    assert state.analysis is not None
    model = state.analysis.model
    _add_graph_name(section)
    section.add("Producer", Elided(model.producer or "unknown"))
    for function in model.functions[:MOST_LISTED]:
        section.add(
            "Function", Elided(function.name, action=partial(state.enter, function.body.id))
        )


def _add_ports(section: Section) -> None:
    page = section.page
    state, graph, refusal = page.state, page.state.scope.graph, page.refusal_label()
    sides = (("input", graph.index.fed_inputs), ("output", [item.name for item in graph.outputs]))
    for role, names in sides:
        for place, name in enumerate(names[:MOST_LISTED]):
            port = (graph.id, name, role == "output")
            tools: list[tuple[str, str, Edit]] = [("close", f"Remove {name}", RemovePort(*port))]
            if place:
                tools.insert(0, ("arrow-up", f"Move {name} up", MovePort(*port, -1)))
            buttons = [
                IconButton(symbol, title, partial(page.send, edit, refusal))
                for symbol, title, edit in (() if state.read_only else tools)
            ]
            section.add_tensor(role, name, *buttons)
        section.add_overflow(len(names))
    if not state.read_only and not is_branch(state.scope):
        add = button("Add an input…", lambda: page.ask(InputDialog(page.window(), state)), "small")
        section.add_wide(row(add, None))
    section.add_wide(refusal)


def _add_graph_name(section: Section) -> None:
    page, refusal = section.page, section.page.refusal_label()
    scope, graph = page.state.scope, page.state.scope.graph
    name = TextEditor(
        graph.name, "none", lambda text: page.send(RenameGraph(graph.id, text.strip()), refusal)
    )
    name.setEnabled(not page.state.read_only and not is_function_body(scope))
    section.add("Graph name", configured(name, accessibleName="Graph name"))
    section.add_wide(refusal)


def _send_version(
    section: Section, refusal: QLabel, make: Callable[[int], Edit], text: str
) -> None:
    if text.strip().isdecimal():
        section.page.send(make(int(text.strip()[:20])), refusal)
    else:
        refusal.setText("Not changed. A version is a whole number, such as 13.")
        refusal.show()


def _add_pair(
    section: Section, title: str, names: tuple[str, str], add: Callable[[str, str], object]
) -> None:
    key, value = (
        configured(Field(), placeholderText=name.split()[-1], accessibleName=name) for name in names
    )

    def send() -> None:
        reset_entry_row(key, value)
        add(key.text().strip(), value.text())

    value.returnPressed.connect(send)
    section.add_wide(row(key, value, IconButton("plus", title, send)))


def _fill_versions(section: Section) -> None:
    page = section.page
    assert page.state.analysis is not None
    model, refusal = page.state.analysis.model, page.refusal_label()

    def editor(name: str, version: int, make: Callable[[int], Edit]) -> TextEditor:
        made = TextEditor(str(version), "", partial(_send_version, section, refusal, make))
        return configured(made, accessibleName=name, enabled=not page.state.read_only)

    section.add("IR version", editor("IR version", model.ir_version, SetIrVersion))
    for domain, version in list(model.opsets.items())[:MOST_LISTED]:
        title = domain or "ai.onnx"
        number = editor(f"Version of {title}", version, partial(SetOpset, domain))
        number.setFixedWidth(50)
        line = row(Elided(title, "muted"), None, number, gap=2)
        if not page.state.read_only:
            remove = partial(page.send, SetOpset(domain, None), refusal)
            line.addWidget(IconButton("close", f"Remove the import of {title}", remove))
        section.add_wide(line)

    def add(domain: str, version: str) -> None:
        _send_version(section, refusal, partial(SetOpset, canonical_domain(domain)), version)

    if not page.state.read_only:
        _add_pair(section, "Add the import", ("New import's domain", "New import's version"), add)
    section.add_wide(refusal)


def _fill_metadata(section: Section) -> None:
    page, state = section.page, section.page.state
    assert state.analysis is not None
    model, refusal = state.analysis.model, page.refusal_label()

    def send(holder: str, key: str, value: str | None) -> None:
        page.send(SetMetadata(**{holder: {key: value}}), refusal)

    for holder, entries in (("model", model.metadata), ("graph", model.graph.metadata)):
        if entries and holder == "graph":
            section.add_wide(label("On the main graph", "muted"))
        for key, value in entries[:MOST_LISTED]:
            if state.read_only:
                section.add(key, Elided(value[:400]))
                continue
            editor = TextEditor(value, "", partial(send, holder, key))
            editor.setAccessibleName(f"{key} of the {holder}")
            remove = IconButton("close", f"Remove {key}", partial(send, holder, key, None))
            section.add(key, row(editor, remove, gap=2))
        section.add_overflow(len(entries))
        if holder == "model" and not state.read_only:
            names = ("New metadata key", "New metadata value")
            _add_pair(section, "Add the metadata", names, partial(send, holder))
    section.add_wide(refusal)
    section.add_doc("Model's doc string", model.doc, SetDoc)
    graph = state.scope.graph
    section.add_doc("Graph's doc string", graph.doc, partial(SetDoc, graph=graph.id))
