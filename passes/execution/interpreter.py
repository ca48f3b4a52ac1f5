"""Carries out a program step by step, and checks and keeps each tensor as it is made."""

import traceback
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from itertools import count
from math import isfinite, nan, prod
from typing import Any

import numpy as np

from stitchboard.model.ir.datatypes import DataType, Kind
from stitchboard.model.ir.tensor_data import Array, computable, find_outliers, is_real
from stitchboard.model.ir.value_types import shape_text, shapes_conflict
from stitchboard.model.ops.definition import NoKernel
from stitchboard.model.support.wording import number
from stitchboard.passes.execution.program import (
    Branch,
    Call,
    Chunk,
    Kernel,
    Literal,
    Loop,
    NodeRef,
    Program,
    RunFailure,
    Step,
    StepReport,
    Stretch,
    TensorSummary,
    Unrunnable,
    Value,
    ValueFinding,
    sites_of,
)

ROUNDING_GAP = 0.01  # as in qonnx: nearer than this to an integer is floating-point noise
_MOST_TRACED_BYTES = 1 << 30
NOT_FINITE = (("run.nan", "NaN", np.isnan), ("run.infinity", "infinite", np.isinf))
Context = MutableMapping[str, Value]


class Observer:
    """Gathers a run's tensors and findings, and sends them after each step.

    The first sample decides which tensors the budget has room for.
    """

    def __init__(self, run: Chunk, send: Callable[[StepReport], None]) -> None:
        self._room, self._total, self._send = run.budget, run.total, send
        self.summarises = run.budget > 0 or run.total == 1
        self.kept: set[str] = set()
        self.faults: set[tuple[str, str]] = set()  # each tensor with a code that held for it
        self.trace: dict[str, Value] | None = None  # if a dict, it takes every tensor
        self._traced = 0
        self.begin(0)

    def begin(self, sample: int) -> None:
        self.report = StepReport(sample, 0, {}, {}, [])
        self._nodes_done = 0

    def keep(self, name: str, value: Value, always: bool, is_shared: bool) -> None:
        if self.report.sample == 0:
            size = 0 if always else getattr(value, "nbytes", 0) * (1 if is_shared else self._total)
            if size <= self._room:
                self._room -= size
                self.kept.add(name)
        if name in self.kept and not (is_shared and self.report.sample):
            self.report.values[name] = value

    def note(self, name: str, value: Value) -> None:
        if self.trace is not None:
            self.trace[name] = value
            self._traced += getattr(value, "nbytes", 0)
            self.trace = self.trace if self._traced <= _MOST_TRACED_BYTES else None

    def flush(self, nodes_done: int) -> None:
        self._nodes_done += nodes_done
        self._send(self.report._replace(nodes_done=self._nodes_done))
        self.report = StepReport(self.report.sample, 0, {}, {}, [])


class GraphObserver:
    """The observer's view of one graph. In a partition, findings go to the outermost node."""

    def __init__(
        self, observer: Observer, program: Program, prefix: str = "", owner: NodeRef | None = None
    ) -> None:
        self.observer = observer
        self.prefix = prefix
        self.owner = owner
        self.faulty: dict[str, set[str]] = {}  # by tensor: the codes that hold for it
        self._program = program

    def see(self, site: NodeRef | None, name: str, value: Value, is_checked: bool = True) -> Value:
        """Checks and keeps a value, and returns it denoised. `site` is None for a graph input."""
        if isinstance(value, np.ndarray):
            if is_real(value) and value.size:
                value = self._examine(site, name, value, is_checked)
            recorded = self._program.shapes.get(name)
            if site is not None and shapes_conflict(recorded, value.shape):
                shapes = f"{shape_text(value.shape)}, but is recorded as {shape_text(recorded)}"
                self._flag("run.shape", site, name, f"{name} came out as {shapes}.", is_checked)
        self.observer.note(self.prefix + name, value)
        if self._is_own(name):
            always, is_shared = name in self._program.outputs, name in self._program.shared
            self.observer.keep(self.prefix + name, value, always, is_shared)
        return value

    def _is_own(self, name: str) -> bool:
        """Whether this graph reports the tensor. A partition's outputs are left to its parent."""
        return not (self.prefix and name in self._program.outputs)

    def _examine(self, site: NodeRef | None, name: str, value: Array, is_checked: bool) -> Array:
        numbers = computable(value)
        low, high = float(numbers.min()), float(numbers.max())
        datatype = self._program.datatypes.get(name)
        if not (np.isfinite(low) and np.isfinite(high)):
            for code, word, test in NOT_FINITE:
                if count := np.count_nonzero(test(numbers)):
                    message = f"{count:,} of the {value.size:,} values of {name} are {word}."
                    self._flag(code, site, name, message, is_checked)
        elif datatype is not None:
            rounded, fits = _denoised(numbers, datatype, low, high)
            value = value if rounded is numbers else rounded.astype(value.dtype)
            if not fits and (outliers := find_outliers(rounded, datatype)):
                message = (
                    f"{outliers.total:,} of the {value.size:,} values of {name} lie outside its "
                    f"datatype {datatype} ({datatype.range_text}), "
                    f"such as {number(outliers.example)}."
                )
                self._flag("run.datatype", site, name, message, is_checked)
        is_repeat = self.observer.report.sample and name in self._program.shared
        if self._is_own(name) and self.observer.summarises and not is_repeat:
            summary = summarise(numbers, self._program.channel_axes.get(name))
            self.observer.report.summaries[self.prefix + name] = summary
        return value

    def _flag(
        self, code: str, site: NodeRef | None, name: str, message: str, is_checked: bool
    ) -> None:
        """Reports a fault only where it first appears."""
        self.faulty.setdefault(name, set()).add(code)
        self.observer.faults.add((self.prefix + name, code))
        if not is_checked or (site and any(code in self.faulty.get(n, ()) for n in site.inputs)):
            return
        if self.owner is not None:
            message = f"Inside the partition{f', at {site.label}' if site else ''}: {message}"
        blamed = self.owner or site
        finding = ValueFinding(code, blamed.node if blamed else None, self.prefix + name, message)
        self.observer.report.findings.append(finding)


def summarise(numbers: Array, channel_axis: int | None) -> TensorSummary:
    channels = None
    if channel_axis is not None and numbers.ndim >= -channel_axis:
        rows = numbers.reshape(-1, prod(numbers.shape[channel_axis:]))
        ends = rows.min(0), rows.max(0)
        low, high = (end.reshape(numbers.shape[channel_axis], -1) for end in ends)
        channels = low.min(1), high.max(1)
    low, high = channels or (numbers, numbers)
    least, most = float(low.min()), float(high.max())
    if not (isfinite(least) and isfinite(most)):
        finite = numbers[np.isfinite(numbers)]
        least, most = (float(finite.min()), float(finite.max())) if finite.size else (nan, nan)
    zeros = numbers.size - int(np.count_nonzero(numbers != 0))
    return TensorSummary(least, most, zeros, numbers.size, channels)


def _denoised(numbers: Array, datatype: DataType, low: float, high: float) -> tuple[Array, bool]:
    """The values without rounding noise, and whether they are sure to fit."""
    if not datatype.is_integer:
        return numbers, False
    in_range = (
        datatype.kind is Kind.INTEGER and datatype.minimum <= low and high <= datatype.maximum
    )
    if numbers.dtype.kind != "f":
        return numbers, in_range
    rounded = np.asarray(np.rint(numbers))
    if np.array_equal(rounded, numbers):
        return numbers, in_range
    return rounded if np.abs(rounded - numbers).max() <= ROUNDING_GAP else numbers, False


class NodeFailed(Exception):
    def __init__(self, site: NodeRef, reason: str, is_listed: bool = False) -> None:
        super().__init__(reason)
        self.failure = RunFailure(site.node, f"{site.label} cannot run: {reason}.", is_listed)


def execute(
    program: Program,
    inputs: Mapping[str, Value],
    watch: GraphObserver | None = None,
    outer: Context | None = None,
) -> list[Value]:
    own: dict[str, Value] = {**program.constants, **inputs}
    context = own if outer is None else ChainMap(own, outer)
    if watch is not None:
        for name in inputs:
            own[name] = watch.see(None, name, own[name], is_checked=watch.owner is None)
    uses = Counter(name for step in program.steps for s in sites_of(step) for name in s.inputs)
    uses.update(program.outputs)
    for step in program.steps:
        try:
            for site, results in results_of(step, program, context, uses, watch):
                for name, value in zip(site.outputs, results, strict=False):
                    if name:
                        is_new = not (isinstance(step, Call) and step.prefix)
                        own[name] = watch.see(site, name, value, is_new) if watch else value
        finally:
            if watch is not None:
                watch.observer.flush(0 if watch.owner else len(sites_of(step)))
        for site in sites_of(step):  # what nothing reads any more is freed
            uses.subtract(site.inputs)
            for name in (*site.inputs, *site.outputs):
                if uses[name] <= 0:
                    own.pop(name, None)
    return [context[name] for name in program.outputs]


def results_of(
    step: Step, program: Program, context: Context, uses: Counter[str], watch: GraphObserver | None
) -> Iterator[tuple[NodeRef, Sequence[Value]]]:
    if isinstance(step, Stretch):
        yield from _through_runtime(step, program, context, uses)
        return
    site = step.site
    if isinstance(step, Unrunnable):
        raise NodeFailed(site, step.reason, step.is_listed)
    try:
        results = _compute(step, [context[n] if n else None for n in site.inputs], context, watch)
    except NodeFailed as inner:
        raise NodeFailed(site, f"inside it, {inner.failure.message.rstrip('.')}") from inner
    except NoKernel:
        raise NodeFailed(site, "its op has no kernel") from None
    except MemoryError:
        raise NodeFailed(site, "there is not enough memory") from None
    except (ValueError, TypeError, LookupError, ArithmeticError) as cause:
        raise NodeFailed(site, f"its inputs do not fit it ({cause})") from cause
    except Exception as cause:  # a plug-in's kernel may raise anything
        frame = traceback.extract_tb(cause.__traceback__)[-1]
        place = f"{frame.filename}, line {frame.lineno}"
        raise NodeFailed(site, f"its code raised {cause!r} at {place}") from cause
    yield site, results


def _through_runtime(
    stretch: Stretch, program: Program, context: Context, uses: Counter[str]
) -> Iterator[tuple[NodeRef, Sequence[Value]]]:
    from stitchboard.passes.execution import runtime  # a model of custom ops alone never needs it

    inside = Counter(name for site in stretch.sites for name in site.inputs)
    needed_later = {name for name, count in inside.items() if uses[name] > count}
    try:
        made = runtime.run_stretch(stretch, context, program.containers, needed_later)
    except Exception as cause:
        if len(stretch.sites) == 1:
            raise NodeFailed(stretch.sites[0], runtime.explain(cause)) from cause
        # In halves, to find the node and to keep the tensors before it.
        middle = len(stretch.sites) // 2
        for half in (range(middle), range(middle, len(stretch.sites))):
            yield from _through_runtime(stretch.only(half), program, context, uses)
        return
    for site in stretch.sites:
        yield site, [made.get(name) for name in site.outputs]


def _compute(
    step: Kernel | Literal | Call | Branch | Loop,
    inputs: list[Value],
    context: Context,
    watch: GraphObserver | None,
) -> Sequence[Value]:
    match step:
        case Kernel():
            made = step.op.run([value for value in inputs if value is not None])
            if isinstance(made, np.ndarray):  # whose rows would pass for the outputs
                raise RuntimeError("a kernel must return a list, with an array for each output")
            results = list(made)
            results += [np.zeros(1)] * (len(step.dtypes) - len(results))  # hardware's side outputs
            return converted(results, [dtype or inputs[0].dtype for dtype in step.dtypes])
        case Literal():
            return [step.value]
        case Call():
            given = dict(zip(step.program.inputs, inputs, strict=False))
            inner = None
            if watch is not None and step.prefix is not None:
                prefix, owner = watch.prefix + step.prefix, watch.owner or step.site
                inner = GraphObserver(watch.observer, step.program, prefix, owner)
                inherited = (watch.faulty.get(name, set()) for name in step.site.inputs)
                inner.faulty = {n: set(codes) for n, codes in zip(given, inherited, strict=False)}
            results = execute(step.program, given, inner)
            return converted(results, step.dtypes) if step.prefix else results
        case Branch():
            return execute(step.then if inputs[0].item() else step.otherwise, {}, None, context)
        case Loop():
            return _loop(step.body, inputs, context)


def converted(values: Sequence[Value], dtypes: Sequence[Any]) -> list[Value]:
    return [
        value if dtype is None else np.asarray(value, dtype, order="C")
        for value, dtype in zip(values, dtypes, strict=False)
    ]


def _loop(body: Program, inputs: list[Value], context: Context) -> list[Value]:
    limit, condition, *carried = inputs[: len(body.inputs)]
    going = np.array(True) if condition is None else condition
    rows: list[list[Value]] = [[] for _ in body.outputs[1 + len(carried) :]]
    for turn in count() if limit is None else range(limit.item()):
        if not going.item():
            break
        given = dict(zip(body.inputs, (np.array(turn), going, *carried), strict=True))
        again, *results = execute(body, given, None, context)
        going = going if condition is None else again
        carried, scanned = results[: len(carried)], results[len(carried) :]
        for row, value in zip(rows, scanned, strict=True):
            row.append(value)
    return [*carried, *(np.stack(row) if row else np.zeros(0, np.float32) for row in rows)]
