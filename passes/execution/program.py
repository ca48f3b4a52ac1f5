"""What the worker is sent and what it sends back, all as plain data."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import DataType
from stitchboard.model.ir.tensor_data import Array, TensorData
from stitchboard.model.ir.value_types import Shape
from stitchboard.model.ops.definition import Op
from stitchboard.model.support.progress import Progress

Value = Any  # an array; or a list, dict or None for a sequence, a map or an empty optional
Constant = Array | TensorData  # the worker gets an array for either; see send_job
FEWEST_FOR_BATCHES = 16  # fewer samples do not repay the sessions that batches need
_FEWEST_PER_CHANNEL = 16


class NodeRef(NamedTuple):
    """A node: its id, its label, and the tensors that it reads and writes."""

    node: int
    label: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    standard_type: str = ""  # its op type, if that is one of ONNX's own


@dataclass(frozen=True)
class Stretch:
    """Standard nodes for one onnxruntime session."""

    sites: tuple[NodeRef, ...]
    nodes: tuple[bytes, ...]
    aliases: dict[str, str]  # what the encoded nodes call each tensor
    preambles: tuple[bytes, ...]  # opsets and functions; the first that the runtime takes is used

    def only(self, places: Iterable[int]) -> Stretch:
        sites, nodes = zip(*((self.sites[k], self.nodes[k]) for k in places), strict=True)
        return Stretch(sites, nodes, self.aliases, self.preambles)


@dataclass(frozen=True)
class Kernel:
    site: NodeRef
    op: Op
    dtypes: tuple[Any, ...]  # of the outputs; None follows the first input


@dataclass(frozen=True)
class Literal:
    """A large Constant node, whose value would be copied many times on its way into a session."""

    site: NodeRef
    value: Constant


@dataclass(frozen=True)
class Call:
    """A partition, or a function with custom ops in it."""

    site: NodeRef
    program: Program
    prefix: str | None  # for a partition: what its inner tensors' names begin with
    dtypes: tuple[Any, ...]


@dataclass(frozen=True)
class Branch:
    """An If with custom ops in it."""

    site: NodeRef
    then: Program
    otherwise: Program


@dataclass(frozen=True)
class Loop:
    """A Loop with custom ops in it."""

    site: NodeRef
    body: Program


@dataclass(frozen=True)
class Unrunnable:
    """A node that cannot run. All that does not come after it still does."""

    site: NodeRef
    reason: str
    is_listed: bool = False  # the checks report the same fault


Step = Stretch | Kernel | Literal | Call | Branch | Loop | Unrunnable


def sites_of(step: Step) -> tuple[NodeRef, ...]:
    return step.sites if isinstance(step, Stretch) else (step.site,)


@dataclass
class Program:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: dict[str, Constant] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    datatypes: dict[str, DataType] = field(default_factory=dict)  # those other than FLOAT32
    shapes: dict[str, Shape] = field(default_factory=dict)  # as the file records them
    containers: dict[str, bytes] = field(default_factory=dict)  # the types of non-tensors
    channel_axes: dict[str, int] = field(default_factory=dict)  # counted from the end
    shared: set[str] = field(default_factory=set)  # computed, but the same for all samples
    is_random: bool = False


class Chunk(NamedTuple):
    """Some of a run's samples, for the program that the worker was sent last."""

    stacks: dict[str, Array | list[Value]]  # each input's samples, or one that serves for all
    first: int  # its place in the run
    size: int
    total: int  # samples in the run
    budget: float  # bytes of inner tensors to send back, for the whole run
    is_timed: bool = False  # the answer is the time of each node, and no tensors

    def sample(self, number: int) -> dict[str, Value]:
        return {
            name: stack[0] if isinstance(stack, list) else stack[number % len(stack), ...]
            for name, stack in self.stacks.items()
        }

    def part(self, start: int, size: int) -> Chunk:
        stacks = {n: s if len(s) == 1 else s[start : start + size] for n, s in self.stacks.items()}
        size = min(size, self.size - start)
        return self._replace(stacks=stacks, first=self.first + start, size=size)

    def parts(self, size: int) -> list[Chunk]:
        return [self.part(start, size) for start in range(0, self.size, size)]


Job = Program | Chunk | None  # None lets the program go


class TensorSummary(NamedTuple):
    """The range and zeros of a tensor, known even if the budget had no room for it."""

    minimum: float
    maximum: float
    zeros: int
    size: int
    channels: tuple[Array, Array] | None = None  # the least and the greatest value of each

    def merged(self, other: TensorSummary) -> TensorSummary:
        low, high = np.fmin(self.minimum, other.minimum), np.fmax(self.maximum, other.maximum)
        ours, theirs, channels = self.channels, other.channels, None
        if ours and theirs and ours[0].shape == theirs[0].shape:
            channels = np.minimum(ours[0], theirs[0]), np.maximum(ours[1], theirs[1])
        zeros, size = self.zeros + other.zeros, self.size + other.size
        return TensorSummary(float(low), float(high), zeros, size, channels)

    @property
    def dead_channels(self) -> list[int]:
        """The channels that kept one value. None counts until enough of its values were seen."""
        if self.channels is None or self.size < _FEWEST_PER_CHANNEL * self.channels[0].size:
            return []
        return list(map(int, np.flatnonzero(self.channels[0] == self.channels[1])))


class ValueFinding(NamedTuple):
    code: str
    node: int | None
    tensor: str
    message: str


class StepReport(NamedTuple):
    """The tensors and findings of one step, or of a whole batch."""

    sample: int
    nodes_done: int
    values: dict[str, Value]
    summaries: dict[str, TensorSummary]
    findings: list[ValueFinding]
    is_batch: bool = False  # the values have the samples on a first axis of their own
    times: Mapping[int, float] = {}  # in seconds, by node


class RunFailure(NamedTuple):
    node: int | None
    message: str
    is_listed: bool = False


class Finished(NamedTuple):
    failure: RunFailure | None


_awaited: list[Array] = []  # in the worker: the arrays whose values are still to come


def _placeholder(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    _awaited.append(np.empty(shape, dtype))
    return _awaited[-1]


class _Pickler(pickle.Pickler):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.weights: list[TensorData] = []

    def reducer_override(self, item: Any) -> Any:
        if not isinstance(item, TensorData):
            return NotImplemented
        self.weights.append(item)
        return _placeholder, (item.shape, next(item.blocks()).dtype)


def send_job(job: Job, stream: IO[bytes], progress: Progress) -> None:
    """Sends a job, then its large weights in blocks. After a DataError the stream is unusable."""
    pickler = _Pickler(stream)
    pickler.dump(job)
    for number, data in enumerate(pickler.weights):
        for block in data.blocks():
            progress.report("Reading weights", number / len(pickler.weights))
            stream.write(np.ascontiguousarray(block).view(np.uint8).data)
    stream.flush()


def receive_job(stream: Any) -> Job:
    job: Job = pickle.load(stream)
    for values in _awaited:
        if stream.readinto(values.reshape(-1).view(np.uint8).data) < values.nbytes:
            raise EOFError
        values.flags.writeable = False
    _awaited.clear()
    return job
