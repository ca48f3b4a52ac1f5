"""The page for one tensor."""

from functools import partial

from stitchboard.model.datatypes import parse_datatype
from stitchboard.model.edits import SetDatatype, SetLayout
from stitchboard.model.layouts import COMMON, parse_layout
from stitchboard.model.records import DATATYPE_KEY, LAYOUT_KEY, Node, Scope
from stitchboard.model.tensor_data import TensorData
from stitchboard.model.value_types import shape_text
from stitchboard.model.wording import byte_size, number
from stitchboard.views.panels.inspector.editors import DATATYPES, TextEditor
from stitchboard.views.panels.inspector.page import MOST_LISTED, Page, Section, selectable
from stitchboard.views.widgets import Elided, label, row

_MOST_READ = 4_000_000  # elements; more would hold up the window
_MOST_SHOWN = 48


def fill_tensor(page: Page, name: str) -> None:
    state = page.state
    assert state.analysis is not None
    home, facts = state.scope.defining(name), state.graph_analysis.tensor(name)
    page.add_top(row(Elided(name, "heading"), None, label(_role(home, name), "muted")))
    page.add_problems(item for item in state.analysis.diagnostics if item.tensor == name)
    page.section("Type", partial(_fill_type, home, name))
    if facts.data is not None:
        page.section("Values", partial(_fill_values, facts.data))
    page.section("Connections", partial(_fill_connections, home, name))


def _role(home: Scope, name: str) -> str:
    index = home.graph.index
    if name in index.constants:
        return "constant"
    if name in index.input_names or name in index.output_names:
        return "graph input" if name in index.input_names else "graph output"
    return "tensor" if index.defines(name) else "undefined"


def _fill_type(home: Scope, name: str, section: Section) -> None:
    page = section.page
    facts, graph = page.state.graph_analysis.tensor(name), page.state.graph_id
    annotations = home.graph.index.annotations.get(name, {})
    size = f" ({facts.size:,} elements)" if (facts.size or 0) > 1 else ""
    section.add("Shape", shape_text(facts.shape) + size)
    section.add("Element type", facts.type.element_text, "How ONNX stores the values.")

    def add_editor(
        title: str, stored: str, actual: str, edit: type[SetDatatype | SetLayout], offers: list[str]
    ) -> None:
        refusal = page.refusal_label()
        source = "inferred" if name in home.graph.index.producer else "assumed"
        editor = TextEditor(
            stored,
            f"{actual} ({source})" if actual else "unknown",
            lambda text: page.send(edit(graph, name, text), refusal),
            offers,
        )
        editor.setAccessibleName(title)
        section.add(title, editor, "An annotation in the file. Empty the field to remove it.")
        section.add_wide(refusal)
        if stored and actual and stored != actual:
            note = f"The annotation says {stored}, but {actual} is what holds here."
            section.add_wide(selectable(note, "warning"))

    for key in (key for key in annotations if key not in (DATATYPE_KEY, LAYOUT_KEY)):
        section.add(key, annotations[key])
    if page.state.read_only:
        return
    datatype = annotations.get(DATATYPE_KEY, "")
    datatype = str(parse_datatype(datatype) or datatype)
    add_editor("Datatype", datatype, facts.datatype.name, SetDatatype, list(DATATYPES))
    layouts = ["".join(layout) for layout in COMMON if len(layout) == len(facts.shape or ())]
    layout = "".join(parse_layout(annotations.get(LAYOUT_KEY, "")) or ())
    add_editor("Layout", layout, "".join(facts.layout), SetLayout, layouts)
    if facts.datatype.is_integer:
        section.add("Range", facts.datatype.range_text)
    if facts.scaled is not None:
        section.add("Quantised to", f"{facts.scaled}, times a scale")
    if facts.data is None and facts.values is not None:
        section.add("Known values", ", ".join("?" if v is None else str(v) for v in facts.values))


def _fill_values(data: TensorData, section: Section) -> None:
    section.add("Stored", f"{byte_size(data.byte_count)}, {data.storage}")
    values = data.numbers() if 0 < data.size <= _MOST_READ else None
    if values is not None:
        section.add("From, to", f"{number(float(values.min()))} to {number(float(values.max()))}")
        first = ", ".join(number(float(value)) for value in values.flat[:_MOST_SHOWN])
        section.add_wide(selectable(first + (", …" if data.size > _MOST_SHOWN else "")))


def _fill_connections(home: Scope, name: str, section: Section) -> None:
    state = section.page.state

    def link(scope: Scope, node: Node) -> Elided:
        return Elided(scope.label(node), action=partial(state.go_to, scope.graph.id, node.id))

    producer = home.graph.index.producer.get(name)
    if producer is not None:
        section.add("Made by", link(home, producer))
    readers = list(dict.fromkeys(state.scope.graph.index.consumers.get(name, ())))
    for place, reader in enumerate(readers[:MOST_LISTED]):
        section.add("" if place else f"Used by {len(readers):,}", link(state.scope, reader))
    section.add_rest(len(readers))
    if not readers:
        section.add("Used by", "no node")
