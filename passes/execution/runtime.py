"""Runs stretches of standard nodes in onnxruntime, for the worker."""

import ctypes
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime

from stitchboard.model.formats.onnx import runtime_model
from stitchboard.model.formats.profiles import kernel_seconds
from stitchboard.model.ir.tensor_data import Array, is_exotic
from stitchboard.model.ir.value_types import ELEMENT_CODES, FLOAT, STRING
from stitchboard.passes.execution.program import Stretch, Value

_EXOTIC_OUTPUT = re.compile(r"tensor\((bfloat16|float[468]e|u?int[24]\))")
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code.*?Status Message: "
    r"|\S+\.(cc|h):\d+ .*?\)( const)?( \[with [^]]*\])? |(for node )?with name ''|Node \(\) "
)
_TIMED_RUNS = 5
_KEPT_SESSION_BYTES = 1 << 20

onnxruntime.set_default_logger_severity(4)
onnxruntime.disable_telemetry_events()


def explain(fault: Exception) -> str:
    """The runtime's message without its C++ file names and signatures."""
    return " ".join(_NOISE.sub("", str(fault)).split()).rstrip(". ")[:500]


def _session(model: bytes, is_heavy: bool, profile: str = "") -> Any:
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = bool(profile), profile
    # Fused nodes would round differently, and hide the tensors between them.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    if not is_heavy:  # starting threads costs more than a small stretch takes
        options.intra_op_num_threads = 1
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


_kept_session = lru_cache(maxsize=256)(_session)


def _element(values: Array) -> int:
    if is_exotic(values):
        from stitchboard.model.formats.onnx.tensors import element_of  # imports onnx, which is slow

        return element_of(values)
    return STRING if values.dtype.kind in "OSU" else ELEMENT_CODES[values.dtype.name]


def _type_of(value: Value) -> bytes:
    if isinstance(value, np.ndarray):
        return runtime_model.tensor_type(_element(value), value.shape)
    return runtime_model.sequence_type(_element(value[0]) if value else FLOAT)


def _tensors(stretch: Stretch) -> tuple[list[str], dict[str, None]]:
    """The tensors that its nodes make, and those that they read."""
    made = [name for site in stretch.sites for name in site.outputs if name]
    return made, dict.fromkeys(name for site in stretch.sites for name in site.inputs if name)


def _feeds(
    stretch: Stretch, context: Mapping[str, Value], containers: Mapping[str, bytes]
) -> tuple[dict[str, Value], dict[str, bytes]]:
    """The values and types of what it reads from outside, under the names that its nodes use."""
    alias, (made, read) = stretch.aliases, _tensors(stretch)
    outside = read.keys() - made
    given = {name: context[name] for name in read if name in outside}
    types = {alias[name]: containers.get(name) or _type_of(given[name]) for name in given}
    return {alias[name]: value for name, value in given.items()}, types


def time_stretch(
    stretch: Stretch, context: Mapping[str, Value], containers: Mapping[str, bytes]
) -> dict[int, float]:
    """The median seconds of each node, as the runtime's profiler gives them."""
    feeds, types = _feeds(stretch, context, containers)
    made, read = _tensors(stretch)
    outputs = [stretch.aliases[name] for name in made if name not in read]
    names = {f"node {site.node}": site.node for site in stretch.sites}
    nodes = list(map(runtime_model.named_node, stretch.nodes, names))
    if not outputs:
        return {}
    with TemporaryDirectory() as folder:
        session = _open(stretch, nodes, types, outputs, False, str(Path(folder, "profile")))
        for _ in range(_TIMED_RUNS):
            _run(session, outputs, feeds)
        seconds = kernel_seconds(json.loads(Path(session.end_profiling()).read_bytes()))
    return {names[name]: time for name, time in seconds.items() if name in names}


def run_stretch(
    stretch: Stretch,
    context: Mapping[str, Value],
    containers: Mapping[str, bytes],
    needed_later: Set[str],
) -> dict[str, Value]:
    """The outputs of all its nodes. Constants are fed like inputs, so weights are never copied."""
    alias, (made, read) = stretch.aliases, _tensors(stretch)
    feeds, types = _feeds(stretch, context, containers)

    def fetch(names: list[str]) -> dict[str, Value]:
        outputs = [alias[name] for name in names]
        session = _open(stretch, stretch.nodes, types, outputs, needs_threads(feeds.values()))
        return dict(zip(names, _run(session, outputs, feeds), strict=True))

    results = fetch(made)
    # The runtime works on float16 in float32, and rounds only what it is asked for. Looking at
    # the inner tensors must not change the results, so those come from a run of their own.
    inner = read.keys() - needed_later
    if any(getattr(results.get(name), "dtype", None) == np.float16 for name in inner):
        results |= fetch([name for name in made if name not in inner])
    return results


def needs_threads(feeds: Iterable[Value]) -> bool:
    return sum(getattr(value, "nbytes", 0) for value in feeds) > 4e6


def over_stacks(
    stretch: Stretch,
    example: Mapping[str, Array],
    varying: Sequence[str],
    is_heavy: bool,
    in_turn: bool,
) -> Callable[[Sequence[Array]], list[Array]]:
    """A function from the stacks of the `varying` inputs to those of all the nodes' outputs.

    `example` has one sample's tensors, and the constants. `in_turn` puts the nodes in a Scan,
    which gives them one sample after the other without a return to Python.
    """
    alias, nodes = stretch.aliases, stretch.nodes
    made, read = _tensors(stretch)
    fixed = {alias[n]: example[n] for n in read if n not in varying and n not in made}
    inputs, outputs = [alias[name] for name in varying], [alias[name] for name in made]
    if in_turn:
        ports = ({alias[n]: _type_of(example[n]) for n in names} for names in (varying, made))
        inputs, outputs = ([f"all of {name}" for name in names] for names in (inputs, outputs))
        nodes = (runtime_model.scan_node(nodes, next(ports), next(ports), inputs, outputs),)
    types = {name: _type_of(values) for name, values in fixed.items()}
    for name, own in zip(inputs, varying, strict=True):
        types[name] = runtime_model.tensor_type(_element(example[own]), None)
    session = _open(stretch, nodes, types, outputs, is_heavy)
    return lambda stacks: session.run(outputs, fixed | dict(zip(inputs, stacks, strict=True)))


def _open(
    stretch: Stretch,
    nodes: Sequence[bytes],
    types: Mapping[str, bytes],
    outputs: list[str],
    is_heavy: bool,
    profile: str = "",
) -> Any:
    refusals = []
    for preamble in stretch.preambles:
        model = runtime_model.assemble(preamble, nodes, types, outputs)
        is_kept = len(model) < _KEPT_SESSION_BYTES and not is_heavy and not _is_random(stretch)
        try:
            return (_kept_session if is_kept and not profile else _session)(
                model, is_heavy, profile
            )
        except Exception as refusal:
            refusals.append(refusal)
    raise refusals[-1]


def _is_random(stretch: Stretch) -> bool:
    """Whether a node has a seeded generator, which must start anew in each run."""
    return any(b"seed" in node for node in stretch.nodes)


def _run(session: Any, outputs: list[str], feeds: dict[str, Value]) -> Sequence[Value]:
    if not any(_EXOTIC_OUTPUT.match(output.type) for output in session.get_outputs()):
        exotic = {
            n: _to_runtime(v)
            for n, v in feeds.items()
            if isinstance(v, np.ndarray) and is_exotic(v)
        }
        return list(session.run(outputs, feeds | exotic))
    wrapped = {name: _to_runtime(value) for name, value in feeds.items()}
    return [_from_runtime(value) for value in session.run_with_ort_values(outputs, wrapped)]


def _to_runtime(values: Array) -> Any:
    if not is_exotic(values):
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.require(values, requirements="C"))
    from stitchboard.model.formats.onnx.tensors import pack

    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(values.shape, _element(values))
    raw = pack(values)
    ctypes.memmove(value.data_ptr(), raw, min(len(raw), value.tensor_size_in_bytes()))
    return value


def _from_runtime(value: Any) -> Array:
    if not _EXOTIC_OUTPUT.match(value.data_type()):
        return np.array(value.numpy())
    from stitchboard.model.formats.onnx.tensors import unpack

    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return unpack(raw, value.element_type(), tuple(value.shape()))
