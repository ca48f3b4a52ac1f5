"""A Gather from a constant table: an embedding, or the levels of an activation."""

import numpy as np

from stitchboard.model.ir.value_types import FLOAT
from stitchboard.model.ops.finn.parameters import two_bits
from stitchboard.model.ops.ranges import is_nominal, narrowest
from stitchboard.passes.lowering.algebra import aligned, scaled, varying_axes
from stitchboard.passes.lowering.layers import NO_BATCH, elementwise, layer
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.reshapes import restreamed
from stitchboard.passes.lowering.rules.weights import quantised


def _reads_table(site: Site) -> bool:
    """Whether it gathers rows of a constant by computed indices."""
    rank = len(site.shape(site.input))
    is_table = site.facts(site.input).constant and not site.facts(site.operand(1)).constant
    return is_table and rank > 0 and site.node.get("axis", 0) % rank == 0


@rule("Gather", phases=Phase.IMPORT, rank=125)
def integer_table(site: Site) -> Outcome:
    """The quantised table of an embedding becomes typed integers, and its scale a Mul after it."""
    table = quantised(site, site.input) if _reads_table(site) else None
    if table is None:
        return None
    if 0 in varying_axes(table.scale):
        raise Blocked(
            "its table has a scale for each row, which no later layer could absorb. "
            "Export it with one scale for the tensor"
        )
    rows = site.again(site.entry, site.constant(table.levels, table.datatype))
    return scaled(site, rows, aligned(table.scale[0], len(site.shape(rows))))


@rule("Gather", phases=Phase.LAYERS, rank=667)
def make_valley(site: Site) -> Outcome:
    """A table of levels that fall and then rise by one, as SiLU's and GELU's do, becomes the
    distance from its lowest entry and an Add. Unlike a Lookup, these layers fold."""
    table = site.values(site.input) if _reads_table(site) and site.is_integer(site.input) else None
    if table is None or table.ndim != 1 or len(site.shape(site.output)) < 2:
        return None
    place, lowest = int(table.argmin()), int(table.min())
    distances = np.abs(np.arange(len(table)) - place)
    if not np.array_equal(table, distances + lowest):
        return None
    indices, datatype = _indices(site, len(table)), site.datatype(site.input)
    own = narrowest(0, distances.max()) if lowest else datatype
    distance = elementwise(site, "AbsDiff", indices, place, own)
    return elementwise(site, "Add", distance, lowest, datatype) if lowest else distance


@rule("Gather", phases=Phase.LAYERS, rank=668, finn="InferLookupLayer")
def make_lookup(site: Site) -> Outcome:
    """A Gather of rows from a table of integers becomes Lookup."""
    if not _reads_table(site):
        return None
    table, shape = site.values(site.input), site.shape(site.output)
    if table is None or not site.is_integer(site.input):
        raise Blocked("its table is not quantised. Train and export it with a quantiser")
    if len(shape) < 2 or not site.shape(site.operand(1)):
        raise Blocked(NO_BATCH)
    indices, rows = _indices(site, len(table)), table.reshape(len(table), -1)
    datatype = two_bits(site.datatype(site.input))
    made = layer(
        site,
        "Lookup",
        indices,
        site.constant(rows.astype(np.float32), datatype),
        heir_of=site.entry,
        NumEmbeddings=len(rows),
        EmbeddingDim=rows.shape[1],
        EmbeddingType=datatype,
        InputType=site.datatype(indices),
        InputShape=site.shape(indices),
    )
    return restreamed(site, made, shape)


def _indices(site: Site, rows: int) -> str:
    """The indices as an unsigned stream."""
    tensor = site.operand(1)
    cast = site.network.producer(tensor)
    if cast is not None and cast.kind == "Cast" and site.is_integer(cast.node.inputs[0]):
        tensor = cast.node.inputs[0]
    datatype = site.datatype(tensor)
    if datatype.is_integer and not datatype.signed:
        return tensor
    if datatype.is_integer and (cast is not None or not is_nominal(datatype)):
        raise Blocked(
            f"its indices are {datatype}, and hardware takes none below 0. "
            "Give them an unsigned datatype"
        )
    datatype = narrowest(0, rows - 1)
    site.patch.notes.append(
        f"The indices of {site.network.label(site.entry)} now count as {datatype}: "
        "hardware takes none below 0."
    )
    return site.declare(site.emit("Cast", site.operand(1), to=FLOAT), datatype)
