"""The hardware part of a model: the model itself, or the child of its one partition.

To read it, use `hardware_of`. To change it from a pass, use `in_hardware`; from an edit, give
the changed hardware to `with_hardware`. Either way it is one step of the parent.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from stitchboard.model.children import with_child
from stitchboard.model.errors import PassError
from stitchboard.model.records import Model, Node
from stitchboard.passes.analysis.results import Analysis, NodeAnalysis
from stitchboard.passes.contract import Workbench


def hardware_partition(analysis: Analysis) -> NodeAnalysis | None:
    """The one partition with hardware layers in it, in a model that has no layers of its own."""
    if analysis.main.has_layers:
        return None
    found = [
        result
        for result in analysis.main.nodes.values()
        if (inner := result.evaluation.inner) and inner.main.has_layers
    ]
    return found[0] if len(found) == 1 else None


def hardware_of(analysis: Analysis) -> Analysis:
    """The analysis of the child of `hardware_partition`, or `analysis` if there is none."""
    partition = hardware_partition(analysis)
    return (partition and partition.evaluation.inner) or analysis


def with_hardware(analysis: Analysis, hardware: Model) -> Model:
    """The analysed model, with `hardware` in the place of what `hardware_of` gives."""
    partition = hardware_partition(analysis)
    if hardware is hardware_of(analysis).model:
        return analysis.model
    return with_child(analysis.model, partition.node.id, hardware) if partition else hardware


@contextmanager
def in_hardware(bench: Workbench) -> Iterator[Workbench]:
    """The bench for what `hardware_of` gives. A pass that works through it suits a parent too:

    with in_hardware(bench) as hardware:
        hardware.editor.graph(hardware.model.graph).set_attribute(...)
    """
    bench.advance()
    partition = hardware_partition(bench.analysis)
    if partition is None:
        yield bench
    else:
        with in_child(bench, partition.node) as inner:
            yield inner


@contextmanager
def in_child(bench: Workbench, node: Node) -> Iterator[Workbench]:
    """A bench for a partition's child. What is done on it becomes part of the parent's step."""
    found = bench.analyser.child_of(node)
    if found is None:
        raise PassError(f"the model of the partition {node.name} is missing. Correct its path.")
    child, analyser = found
    selection = () if node.id in bench.selection else bench.selection
    inner = Workbench(child, analyser, bench.progress, selection)
    inner.notes, inner.diagnostics = bench.notes, bench.diagnostics
    yield inner
    inner.advance()
    if inner.model is not child:
        bench.advance()
        bench.adopt(with_child(bench.model, node.id, inner.model))
