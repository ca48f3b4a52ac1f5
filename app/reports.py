"""What the commands print, as JSON objects and for people."""

import sys
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stitchboard.app.api import problems_of
from stitchboard.model.facts import TensorFacts
from stitchboard.model.history import Step
from stitchboard.model.ops.registry import classify
from stitchboard.model.wording import plural, printable
from stitchboard.passes.analysis.results import Analysis, totals
from stitchboard.passes.catalogue import PASSES

_STYLES = {"error": "bold red", "warning": "yellow"}


def _console() -> Console:
    # No markup: names come from the file. Piped output is for grep, so it is never wrapped.
    width = None if sys.stdout.isatty() else 10_000
    return Console(markup=False, emoji=False, highlight=False, width=width)


def info(analysis: Analysis) -> dict[str, Any]:
    model, found = analysis.model, analysis.main
    graph, scope = model.graph, model.scopes[model.graph.id]
    return {
        "inputs": graph.index.fed_inputs,
        "outputs": [item.name for item in graph.outputs],
        "nodes": [
            {
                "name": node.name,
                "label": scope.label(node),
                "op_type": node.op_type,
                "domain": node.domain,
                "inputs": node.inputs,
                "outputs": node.outputs,
                "class": classify(node).value,
                "cycles": found.cycles.get(node.id),
            }
            for node in graph.nodes
        ],
        "tensors": {name: _tensor(facts) for name, facts in found.tensors.items()},
        "counts": found.counts,
    }


def _tensor(facts: TensorFacts) -> dict[str, Any]:
    return {
        "shape": facts.shape,
        "element_type": facts.type.element_text if facts.type.known else None,
        "datatype": facts.datatype.name,
        "layout": facts.layout or None,
    }


def print_info(name: str, analysis: Analysis) -> None:
    model, found, console = analysis.model, analysis.main, _console()
    graph, scope = model.graph, model.scopes[model.graph.id]
    opsets = ", ".join(f"{domain or 'ai.onnx'} {n}" for domain, n in model.opsets.items())
    console.print(f"{name}: {plural(len(graph.nodes), 'node')}, IR {model.ir_version}, {opsets}")
    ports = [("input", name) for name in graph.index.fed_inputs]
    for role, port in ports + [("output", item.name) for item in graph.outputs]:
        console.print(f"  {role:6} {printable(port)}: {found.tensor(port).summary}")
    table = Table("Node", "Op", "Output", box=None, padding=(0, 1, 0, 2), pad_edge=True)
    if found.cycles:
        table.add_column("Cycles", justify="right")
    for node in graph.nodes:
        output = ", ".join(found.tensor(name).summary for name in node.outputs if name)
        row = [printable(text) for text in (scope.label(node), node.op_type, output)]
        cycles = [f"{found.cycles[node.id]:,}"] if node.id in found.cycles else []
        table.add_row(*row, *cycles)
    console.print("", table, "", sep="\n")
    total = totals(found.counts)
    console.print(f"{total.macs:,} MACs, {total.parameters:,} parameters")
    if found.slowest is not None:
        slowest = printable(scope.label(found.nodes[found.slowest].node))
        console.print(f"Slowest layer: {slowest}, {found.cycles[found.slowest]:,} cycles")
    console.print(_tally(analysis))


def _tally(analysis: Analysis) -> str:
    errors = len(analysis.errors)
    if not analysis.diagnostics:
        return "No problems found."
    return f"{plural(errors, 'error')}, {plural(len(analysis.diagnostics) - errors, 'warning')}."


def diagnostics(analysis: Analysis) -> list[dict[str, Any]]:
    return [asdict(problem) for problem in problems_of(analysis)]


def print_problems(analysis: Analysis) -> None:
    console = _console()
    for problem in problems_of(analysis):
        line = Text(f"{printable(str(problem))} [{problem.code}]")
        line.stylize(_STYLES[problem.severity], 0, len(problem.severity))
        console.print(line, soft_wrap=True)
    console.print(_tally(analysis))


def print_new_problems(before: Analysis, after: Analysis) -> None:
    known = set(problems_of(before))
    for problem in problems_of(after):
        if problem not in known:
            print(f"The model now has this {printable(str(problem))}", file=sys.stderr)


def print_step(step: Step, changed: bool) -> None:
    notes = step.notes if changed else ("Nothing to change.", *step.notes)
    print(printable(" ".join((f"{step.title}.", *notes))))


def passes() -> list[dict[str, Any]]:
    return [
        {
            "name": item.name,
            "title": item.title,
            "summary": item.summary(),
            "options": [
                {"name": o.name, "type": o.type.__name__, "default": o.default, "help": o.help}
                for o in item.options()
            ],
        }
        for item in PASSES.values()
    ]


def print_passes() -> None:
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(no_wrap=True)
    for item in PASSES.values():
        table.add_row(Text(item.name, "bold"), item.summary())
        for option in item.options():
            table.add_row(f"  {option.name}={str(option.default).lower()}", option.help)
    console = _console()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
