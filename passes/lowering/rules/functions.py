"""Thresholds take in the element-wise function before them, whatever its ops."""

import numpy as np

from stitchboard.model.ir.datatypes import FLOAT32_MAX
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import INT64
from stitchboard.passes.lowering.algebra import read_affine, type_of, view_before
from stitchboard.passes.lowering.crossings import (
    TOO_WAVY,
    find_pieces,
    samples_between,
)
from stitchboard.passes.lowering.linear_form import linear_form
from stitchboard.passes.lowering.pointwise import Chain, ChainFunction, chains_before
from stitchboard.passes.lowering.ranges import value_range
from stitchboard.passes.lowering.rule import Blocked, Outcome, Phase, Site, rule
from stitchboard.passes.lowering.rules.layout import entrance_after
from stitchboard.passes.lowering.rules.thresholds import least_integers
from stitchboard.passes.lowering.threshold_steps import ThresholdSteps, read_steps

_FEW_INPUTS = 2**16  # up to here, the function is evaluated on every input that it can get
_PIECES_PER_LEVEL = 4  # of the widest quantiser; a larger table is not small


@rule("MultiThreshold", phases=Phase.IMPORT | Phase.ALGEBRA, rank=330)
def absorb_activation(site: Site) -> Outcome:
    """An element-wise function before thresholds goes into them, if their count never falls."""
    steps, chains = read_steps(site, site.entry), _chains(site)
    if steps is None or not chains:
        return None
    function = ChainFunction(site, chains[0])
    steps, rows = steps.column(function.rows, "the function before it")
    inputs = samples_between(-FLOAT32_MAX, FLOAT32_MAX, len(rows))
    pieces = find_pieces(function, len(rows), steps.table, inputs, must_rise=True)
    return pieces and _emit_rising(site, steps._replace(table=pieces.starts), chains[0])


@rule("MultiThreshold", phases=Phase.IMPORT | Phase.FALLBACKS, rank=335)
def tabulate_activation(site: Site) -> Outcome:
    """Any other element-wise function and its thresholds become thresholds that find the piece of
    the function, and a Gather from a table of the pieces' levels."""
    steps, chains = read_steps(site, site.entry), _chains(site)
    if steps is None or not chains:
        return None
    chain, function = chains[-1], ChainFunction(site, chains[-1])
    steps, rows = steps.column(function.rows, "the function before it")
    pieces = find_pieces(function, len(rows), steps.table, *_inputs(site, chain.source, len(rows)))
    assert pieces is not None
    if pieces.reached is None:
        return _emit_rising(site, steps._replace(table=pieces.starts), chain)
    if len(pieces.reached) > _PIECES_PER_LEVEL << site.choices.max_bits:
        raise Blocked(TOO_WAVY)
    site.take(site.input)
    piece = ThresholdSteps(pieces.starts, steps.axis).emit(site, chain.source)
    levels = (steps.bias + steps.scale * pieces.reached).astype(np.float32)
    index = site.declare(site.emit("Cast", piece, to=INT64), site.datatype(piece))
    table = site.constant(levels, type_of(levels, steps.datatype))
    return site.emit("Gather", table, index, heir_of=site.entry)


def _chains(site: Site) -> list[Chain]:
    """The chains before the thresholds, once those have absorbed what varies by channel."""
    last = read_affine(site, site.network.producer(site.input), "Mul", "Add", "Sub", "Div")
    if last and last.constant.size > 1 and (np.abs(last.constant) != 1).any():
        return []
    return chains_before(site, site.input)


def _inputs(site: Site, tensor: str, rows: int) -> tuple[Array, bool]:
    """The values at which to evaluate a function of the tensor, and whether it has no others."""
    source, scale, bias = linear_form(site, tensor)
    if not site.is_integer(source):
        return samples_between(-FLOAT32_MAX, FLOAT32_MAX, rows), False
    low, high = value_range(site, source)
    if scale.size == bias.size == 1 and (high - low) * rows < _FEW_INPUTS:
        return np.unique(np.arange(low, high + 1) * scale.item() + bias.item()), True
    ends = np.array([end * scale + bias for end in (low - 1, high + 1)])
    return samples_between(ends.min(), ends.max(), rows), False


def _emit_rising(site: Site, steps: ThresholdSteps, chain: Chain) -> str:
    site.take(site.input)
    negative = int(-steps.bias)
    is_unsigned = 0 < negative < steps.length and np.isneginf(steps.table[:, :negative]).all()
    if steps.scale == 1 and is_unsigned:
        steps = steps._replace(table=steps.table[:, negative:], bias=0)
    return steps.emit(site, chain.source, site.entry)


@rule("Gather", phases=Phase.LAYOUT | Phase.FINISH, rank=475)
def table_before_view(site: Site) -> Outcome:
    """A Gather from a 1-D table moves to the channels-last side of a Transpose or a flatten."""
    cast = site.feeder(site.operand(1), "Cast")
    if cast is None or not site.facts(site.input).constant or len(site.shape(site.input)) != 1:
        return None
    pieces = cast.node.inputs[0]
    if (found := view_before(site, pieces)) and found[0].leaves_image:
        back, source = found
    else:
        view = entrance_after(site)
        if view is None or not site.is_integer(pieces):
            return None
        back, source = view.inverse, view.emit(site, pieces)
    index = site.declare(site.again(cast, source), site.datatype(site.operand(1)))
    return back.emit(site, site.again(site.entry, site.input, index))


@rule("MultiThreshold", "Add", phases=Phase.FINISH, rank=545)
def absorb_into_table(site: Site) -> Outcome:
    """Thresholds or a whole Add after a 1-D table go into it, if all channels have the same."""
    steps, add = read_steps(site, site.entry), read_affine(site, site.entry)
    gather = site.feeder(add.source if add else site.input, "Gather")
    table = gather and site.values(gather.node.inputs[0])
    if gather is None or table is None or table.ndim != 1 or not site.is_integer(site.output):
        return None
    if add and add.constant.size == 1:
        table = table + add.constant.item()
    elif steps and len(steps.table) == 1 and site.is_integer(gather.node.inputs[0]):
        reached = (table[:, None] >= least_integers(steps.table)).sum(1)
        table = steps.bias + steps.scale * reached
    else:
        return None
    stored = site.constant(table.astype(np.float32), type_of(table))
    return site.emit("Gather", stored, gather.node.inputs[1], heir_of=site.entry)
