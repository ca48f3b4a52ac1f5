"""Runs a program on many samples at once, with the values that each would give alone.

A tensor is a stack, which has the samples on a first axis of its own. What all samples share, such
as quantised weights, is computed once. Each step takes the fastest way that keeps the samples apart
and rounds alike. The slowest, one sample after the other, suits any step.
"""

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from math import isfinite
from typing import Any, NamedTuple, Self

import numpy as np

from stitchboard.model.ir.datatypes import DataType, Kind
from stitchboard.model.ir.tensor_data import Array, is_exotic, is_real
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.model.ops.kernels import is_whole
from stitchboard.model.ops.qonnx.quantisers import Quantiser
from stitchboard.passes.execution.interpreter import (
    NOT_FINITE,
    ROUNDING_GAP,
    Observer,
    converted,
    results_of,
    summarise,
)
from stitchboard.passes.execution.program import (
    Call,
    Chunk,
    Kernel,
    NodeRef,
    Program,
    Step,
    StepReport,
    Stretch,
    Value,
    sites_of,
)

_MEAN_BYTES = 600_000  # of a batch's tensors: they stay in the cache, and yet repay a call
_STAGE_BYTES = 12 << 20  # of all that one step makes of a batch
_MOST_IN_BATCH = 256
_SMALL = 16 << 10  # bytes of a sample's tensor; beyond, a Scan's turn costs next to nothing
# Not such as Exp, whose last digit may depend on where in a vector a value lies.
_EXACT_ELEMENTWISE = {
    "Abs", "Add", "Cast", "Ceil", "Div", "Equal", "Floor", "Greater", "Identity", "Less", "Max",
    "Min", "Mul", "Neg", "Relu", "Round", "Sign", "Sub", "Where",
}  # fmt: skip
_BY_IMAGE = {"AveragePool", "BatchNormalization", "Clip", "Conv", "GlobalAveragePool", "MaxPool"}

Way = Callable[[Sequence[Array]], Sequence[Array]]  # from the stacks read to those made


class _Tensor(NamedTuple):
    name: str  # with the prefix of its partition
    datatype: DataType | None
    channel_axis: int | None
    is_reported: bool
    copies: str = ""  # a tensor of its datatype that all its values come from


@dataclass
class _Stage:
    reads: list[str]
    makes: list[_Tensor]
    ways: Iterator[Way]  # the fastest first
    way: Way = list
    frees: Sequence[str] = ()


class _Unusual(Exception):
    """A batch has a fault that no sample has shown before."""


class BatchedProgram:
    def __init__(self, program: Program, trace: Mapping[str, Value], first: Chunk) -> None:
        inputs = list(first.stacks)
        entry = _Stage(inputs, [_tensor(program, "", name) for name in inputs], iter([list]))
        self._stages = [entry, *_stages(program, "", inputs, trace)]
        sizes = [[trace[item.name].nbytes for item in stage.makes] for stage in self._stages]
        mean = sum(map(sum, sizes)) // (sum(map(len, sizes)) or 1) or 1
        fullest = max(map(sum, sizes)) or 1
        self.size = max(1, min(_MEAN_BYTES // mean, _STAGE_BYTES // fullest, _MOST_IN_BATCH))
        self.bytes_at_once = 4 * self.size * fullest  # with what is read, and temporaries
        later: set[str] = set()
        for stage in reversed(self._stages):
            stage.frees = list({*stage.reads, *(item.name for item in stage.makes)} - later)
            later.update(stage.reads)
        stacks = _inputs(first.part(0, min(first.size, self.size + 1)))
        for stage in self._stages:
            self._choose_way(stage, stacks, trace)

    @classmethod
    def of(cls, program: Program, trace: Mapping[str, Value], first: Chunk) -> Self | None:
        """None if batches do not suit it. `trace` has the tensors of the first of `first`."""
        if not all(map(_is_plain, trace.values())) or _draws(program):
            return None
        with suppress(_Unusual):
            return cls(program, trace, first)
        return None

    @staticmethod
    def _choose_way(stage: _Stage, stacks: dict[str, Array], trace: Mapping[str, Value]) -> None:
        """Takes the first way that works, and that gives the traced sample's values bit for bit."""
        while True:
            with suppress(Exception):  # such as an opset that has no Scan
                if (way := next(stage.ways, None)) is None:
                    break
                made = zip(stage.makes, way([stacks[name] for name in stage.reads]), strict=True)
                found = {item.name: _denoised(stack, item.datatype) for item, stack in made}
                if all(_is_same(stack[0, ...], trace[name]) for name, stack in found.items()):
                    stage.way, stage.ways = way, iter(())
                    stacks.update(found)
                    for name in stage.frees:
                        del stacks[name]
                    return
        raise _Unusual

    def run(self, batch: Chunk, observer: Observer) -> StepReport | None:
        """None if the samples must run one at a time after all, to find what is wrong."""
        report = StepReport(batch.first + batch.size, 0, {}, {}, [], is_batch=True)
        stacks, sound = _inputs(batch), set[str]()
        try:
            for stage in self._stages:
                results = stage.way([stacks[name] for name in stage.reads])
                for item, stack in zip(stage.makes, results, strict=True):
                    if item.copies in sound or _is_sound(stack, item.datatype):
                        sound.add(item.name)
                    else:
                        stack = _denoised(stack, item.datatype)
                        if not observer.faults.issuperset(_faults(item, stack)):
                            return None
                    stacks[item.name] = stack
                    if item.is_reported and item.name in observer.kept:
                        report.values[item.name] = stack
                    if item.is_reported and observer.summarises and stack.size:
                        report.summaries[item.name] = summarise(stack, item.channel_axis)
                for name in stage.frees:
                    del stacks[name]
        except Exception:  # such as a shape that depends on the values
            return None
        return report


def _inputs(batch: Chunk) -> dict[str, Array]:
    return {
        name: np.ascontiguousarray(np.broadcast_to(stack, (batch.size, *np.shape(stack)[1:])))
        for name, stack in batch.stacks.items()
    }


def _is_plain(value: Value) -> bool:
    """Not float16, whose rounding in onnxruntime depends on how the nodes are split up."""
    is_array = isinstance(value, np.ndarray)
    return is_array and is_real(value) and not is_exotic(value) and value.dtype != np.float16


def _draws(program: Program) -> bool:
    calls = (step.program for step in program.steps if isinstance(step, Call))
    return program.is_random or any(map(_draws, calls))


def _is_same(one: Array, other: Array) -> bool:
    return one.dtype == other.dtype and np.array_equal(one, other, equal_nan=True)


def _is_sound(stack: Array, datatype: DataType | None) -> bool:
    """A quick test that all values are finite and fit. False only says to look closer."""
    if datatype is None or datatype.kind is Kind.SCALED:
        return stack.dtype.kind != "f" or isfinite(np.vdot(stack, stack))
    if datatype.kind is Kind.BIPOLAR:
        return bool((np.abs(stack) == 1).all())
    if datatype.kind is not Kind.INTEGER or not stack.size:
        return False
    low, high = float(stack.min()), float(stack.max())
    return datatype.minimum <= low and high <= datatype.maximum and is_whole(stack)


def _denoised(stack: Array, datatype: DataType | None) -> Array:
    """The stack, with each sample rounded in which all values are nearly whole."""
    if datatype is None or not datatype.is_integer or stack.dtype.kind != "f" or not stack.size:
        return stack
    rounded = np.rint(stack)
    gaps = np.abs(rounded - stack).max(tuple(range(1, stack.ndim)), keepdims=True)
    return np.where(gaps <= ROUNDING_GAP, rounded, stack)


def _faults(item: _Tensor, stack: Array) -> Iterator[tuple[str, str]]:
    yield from ((item.name, code) for code, _, test in NOT_FINITE if test(stack).any())
    if item.datatype is not None and not item.datatype.holds(stack[np.isfinite(stack)]).all():
        yield item.name, "run.datatype"


def _tensor(program: Program, prefix: str, name: str, source: str = "") -> _Tensor:
    datatype, is_reported = program.datatypes.get(name), not (prefix and name in program.outputs)
    copies = prefix + source if source and program.datatypes.get(source) == datatype else ""
    return _Tensor(prefix + name, datatype, program.channel_axes.get(name), is_reported, copies)


def _stages(
    program: Program, prefix: str, inputs: Sequence[str], trace: Mapping[str, Value]
) -> Iterator[_Stage]:
    """The stages of a program, with those of its partitions in line."""
    example = dict[str, Value](program.constants)
    made = (name for step in program.steps for site in sites_of(step) for name in site.outputs)
    example |= {name: trace[prefix + name] for name in (*inputs, *made) if name}
    varying = example.keys() - program.shared - (program.constants.keys() - inputs)
    for name in example.keys() - varying:
        example[name].flags.writeable = False  # so that kernels keep what they derive from it
    for step in program.steps:
        sites = [site for site in sites_of(step) if varying.intersection(site.outputs)]
        if not sites:
            continue
        reads, makes = _ports(sites, varying)
        source = sites[0].inputs[0] if _only_moves(step) else ""
        tensors = [_tensor(program, prefix, name, source) for name in makes]
        if isinstance(step, Call) and step.prefix and _passes_stacks(step, varying):
            inner, within = step.program, prefix + step.prefix
            ports = [_tensor(inner, within, name) for name in inner.inputs]
            yield _Stage([prefix + name for name in step.site.inputs], ports, iter([list]))
            yield from _stages(inner, within, inner.inputs, trace)
            leave = partial(converted, dtypes=[example[name].dtype for name in makes])
            yield _Stage([within + name for name in inner.outputs], tensors, iter([leave]))
        elif isinstance(step, Call) and step.prefix:
            raise _Unusual  # its inner tensors would go unseen
        else:
            needed = {n: example[n] for s in sites_of(step) for n in (*s.inputs, *s.outputs) if n}
            ways = _ways(step, program, needed, reads, makes)
            yield _Stage([prefix + name for name in reads], tensors, ways)


def _ports(sites: Sequence[NodeRef], varying: set[str]) -> tuple[list[str], list[str]]:
    """The varying tensors that the nodes read from outside, and all that they make."""
    makes = [name for site in sites for name in site.outputs if name]
    outside = varying - set(makes)
    return list(dict.fromkeys(n for site in sites for n in site.inputs if n in outside)), makes


def _only_moves(step: Step) -> bool:
    """Whether its outputs hold only values of its first input, or zeros."""
    return isinstance(step, Kernel) and isinstance(step.op, Layer) and step.op.KEEPS_DATATYPE


def _passes_stacks(call: Call, varying: set[str]) -> bool:
    inner, site = call.program, call.site
    is_fixed = inner.shared.union(inner.constants).intersection(inner.outputs)
    return varying.issuperset((*site.inputs, *site.outputs)) and not is_fixed


def _ways(
    step: Step, program: Program, example: dict[str, Array], reads: list[str], makes: list[str]
) -> Iterator[Way]:
    fixed = {name: value for name, value in example.items() if name not in (*reads, *makes)}
    if isinstance(step, Stretch):
        with suppress(Exception):
            yield _in_runtime(step, example, reads, makes)
    elif isinstance(step, Kernel) and _takes_stacks(step, example, reads):
        shapes = [example[name].shape for name in makes]
        dtypes = [example[name].dtype for name in makes]
        yield partial(_at_once, step, fixed, reads, shapes, dtypes)
    yield partial(_in_turn, step, program, fixed, reads, makes)


def _takes_stacks(step: Kernel, example: Mapping[str, Array], reads: list[str]) -> bool:
    """Whether the kernel's op, and the axes of its tensors, prove the samples independent."""
    op, site = step.op, step.site
    streams = op.streams_in if isinstance(op, Layer) else ()
    data = [stream.port for stream in streams] or [0]
    if data != [port for port, name in enumerate(site.inputs) if name in reads]:
        return False
    if not all(site.outputs) or len(site.outputs) != op.output_count:
        return False
    shapes = [example[name].shape for name in (*reads, *site.outputs)]
    if isinstance(op, Quantiser):  # its parameters broadcast from the last axis
        return shapes[0] == shapes[1]
    shapes += [stream.shape for stream in streams]
    ranks = {len(stream.shape) for stream in streams}
    is_one_row = all(len(shape) > 1 and shape[0] == 1 for shape in shapes)
    return op.KEEPS_ROWS_APART and is_one_row and len(ranks) <= 1


def _at_once(
    step: Kernel,
    fixed: Mapping[str, Array],
    reads: list[str],
    shapes: Sequence[tuple[int, ...]],
    dtypes: Sequence[np.dtype[Any]],
    stacks: Sequence[Array],
) -> list[Array]:
    rows = stacks if isinstance(step.op, Quantiser) else [stack[:, 0] for stack in stacks]
    given = ChainMap(dict(zip(reads, rows, strict=True)), dict(fixed))
    made = converted(step.op.run([given[name] for name in step.site.inputs if name]), dtypes)
    return [item.reshape(len(stacks[0]), *shape) for item, shape in zip(made, shapes, strict=True)]


def _in_turn(
    step: Step,
    program: Program,
    fixed: Mapping[str, Array],
    reads: list[str],
    makes: list[str],
    stacks: Sequence[Array],
) -> list[Array]:
    samples = []
    for number in range(len(stacks[0])):
        context = {**fixed, **{n: s[number, ...] for n, s in zip(reads, stacks, strict=True)}}
        for site, results in results_of(step, program, context, Counter(), None):
            context.update(zip(site.outputs, results, strict=False))
        samples.append([context[name] for name in makes])
    return [np.stack(values) for values in zip(*samples, strict=True)]


def _in_runtime(
    stretch: Stretch, example: Mapping[str, Array], reads: list[str], makes: list[str]
) -> Way:
    """Nodes that compute each row alone take all samples as rows. The rest take turns in a Scan.

    A product is of the rest, since the order of its sums depends on the number of rows.
    """
    from stitchboard.passes.execution import runtime

    varying, sites = {*reads, *makes}, stretch.sites
    outside = {n for s in sites for n in s.inputs if n} - {n for s in sites for n in s.outputs}
    is_heavy = runtime.needs_threads(example[name] for name in outside)

    def takes_rows(place: int) -> bool:
        site = sites[place]
        data = [name for name in site.inputs if name in varying]
        if (
            is_heavy
            or len(site.outputs) > 1
            or (result := example[site.outputs[0]]).nbytes > _SMALL
        ):
            return False
        starts = {(example[n].ndim, *example[n].shape[:1]) for n in (*data, *site.outputs)}
        is_by_image = site.standard_type in _BY_IMAGE and data == [site.inputs[0]]
        is_apart = is_by_image or site.standard_type in _EXACT_ELEMENTWISE
        return is_apart and starts == {(result.ndim, 1)}

    places = [k for k, site in enumerate(sites) if varying.intersection(site.outputs)]
    parts = []
    for as_rows, group in groupby(places, takes_rows):
        part = stretch.only(group)
        given, made = _ports(part.sites, varying)
        session = partial(runtime.over_stacks, part, example, given, is_heavy)
        way = partial(_as_rows, session(in_turn=False)) if as_rows else None
        is_alike = way is not None and _rounds_alike(way, [example[name] for name in given])
        parts.append((given, made, way if way and is_alike else session(in_turn=True)))

    def run(stacks: Sequence[Array]) -> list[Array]:
        known = dict(zip(reads, stacks, strict=True))
        for given, made, way in parts:
            known.update(zip(made, way([known[name] for name in given]), strict=True))
        return [known[name] for name in makes]

    return run


def _as_rows(way: Way, stacks: Sequence[Array]) -> list[Array]:
    return [rows[:, None] for rows in way([stack[:, 0] for stack in stacks])]


def _rounds_alike(way: Way, examples: Sequence[Array]) -> bool:
    """Tries it on dense random values, in which any other order of arithmetic would show."""
    random = np.random.default_rng(0)
    stacks = [
        random.standard_normal((3, *item.shape)).astype(item.dtype)
        if item.dtype.kind == "f"
        else np.stack([item] * 3)
        for item in examples
    ]
    alone = (way([stack[number : number + 1] for stack in stacks]) for number in range(3))
    return all(map(_is_same, way(stacks), map(np.concatenate, zip(*alone, strict=True))))
