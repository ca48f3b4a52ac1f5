"""A model's inputs: checked, converted to their types, split into samples, or made up."""

from collections.abc import Container, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.formats.onnx.tensors import numpy_type
from stitchboard.model.ir.datatypes import EXACT_LIMIT, FLOAT32, Kind
from stitchboard.model.ir.facts import TensorFacts
from stitchboard.model.ir.tensor_data import Array, computable, is_real
from stitchboard.model.ir.value_types import (
    BOOL,
    STRING,
    element_bits,
    element_name,
    is_integer_element,
    shape_text,
    shapes_conflict,
)
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.limits import MOST_AXES
from stitchboard.model.support.wording import listing, nearest
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.program import Value

MOST_RANDOM_BYTES = 512 << 20  # of all inputs together
_BLOCK = 1 << 20  # values drawn at a time, since they are drawn as 64 bits


class Batch(NamedTuple):
    stacks: dict[str, Array | list[Value]]  # each input's samples, or one that serves for all
    size: int
    is_stacked: bool  # the samples came on an axis of their own, not on the model's batch axis


def fed_inputs(analysis: Analysis) -> dict[str, TensorFacts]:
    return {name: analysis.main.tensor(name) for name in analysis.model.graph.index.fed_inputs}


def expected_inputs(analysis: Analysis) -> str:
    inputs = (f"{name} ({facts.summary})" for name, facts in fed_inputs(analysis).items())
    return f"The model takes {listing(inputs) or 'no input'}."


def prepare(analysis: Analysis, given: Mapping[str, Any]) -> Batch:
    if not isinstance(given, Mapping):
        raise InputError(f"Give the inputs as a dict of name to array. {expected_inputs(analysis)}")
    wanted = fed_inputs(analysis)
    for name in given.keys() - analysis.model.graph.index.input_names:
        hint = nearest(str(name), wanted, "The inputs are")
        raise InputError(f"The model has no input {name}. {hint} {expected_inputs(analysis)}")
    if missing := [name for name in wanted if name not in given]:
        raise InputError(f"No value is given for {listing(missing)}. {expected_inputs(analysis)}")
    parts: dict[str, Array | list[Value]] = {}
    is_stacked = False
    for name, value in given.items():
        facts = analysis.main.tensor(name)
        if facts.type.container is not None:
            parts[name] = [value]
        else:
            values = _converted(name, value, facts)
            parts[name] = _samples(name, values, facts)
            is_stacked |= np.ndim(parts[name]) <= values.ndim
    counts = {len(samples) for samples in parts.values()} - {1}
    if len(counts) > 1:
        sizes = listing(f"{name} has {len(samples)}" for name, samples in parts.items())
        raise InputError(f"The inputs hold different numbers of samples: {sizes}.")
    return Batch(parts, max(counts, default=1), is_stacked)


def _converted(name: str, value: Any, facts: TensorFacts) -> Array:
    dtype, wanted = numpy_type(facts.type.element), element_name(facts.type.element)
    try:
        values = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as cause:
        raise InputError(f"The input {name} is not an array: {cause}") from None
    if dtype is None or (values.dtype == dtype and facts.type.element != STRING):
        return values
    if facts.type.element == STRING and values.dtype.kind in "OSU":
        is_bytes = values.dtype.kind == "S"
        return (np.char.decode(values, errors="replace") if is_bytes else values).astype(object)
    if is_real(values) and facts.type.element != STRING:
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
            same_sign = np.array_equal(computable(converted) < 0, computable(values) < 0)
            back = computable(converted.astype(values.dtype))
        # Floats are rounded, as any framework does it, unless they would overflow.
        is_rounded = values.dtype.kind == "f" and not is_integer_element(facts.type.element)
        is_rounded = is_rounded and facts.type.element != BOOL
        if is_rounded and np.array_equal(np.isfinite(back), np.isfinite(values)):
            return converted
        if same_sign and np.array_equal(back, computable(values), equal_nan=True):
            return converted
    raise InputError(
        f"The input {name} is {values.dtype}, but the model takes {wanted}, and converting would "
        f"change its values. If that is intended, convert it first: .astype('{wanted}')."
    )


def _samples(name: str, values: Array, facts: TensorFacts) -> Array:
    """A view of the values, with the samples along a first axis of their own."""
    shape = facts.shape
    if shape is None or not shapes_conflict(values.shape, shape):
        return values[None]
    if values.ndim and len(values) and not shapes_conflict(values.shape[1:], shape):
        return values
    if shape[:1] == (1,) and values.size and not shapes_conflict(values.shape[1:], shape[1:]):
        return np.atleast_1d(values)[:, None]
    if not shapes_conflict((1, *values.shape), shape):
        return values[None, None]
    layout = f" ({''.join(facts.layout)})" if len(facts.layout) > 2 else ""
    raise InputError(
        f"The shape of the input {name} is {shape_text(values.shape)}, "
        f"but the model takes {shape_text(shape)}{layout}."
    )


def open_sizes(analysis: Analysis) -> dict[str, int]:
    """The inputs' symbolic sizes, with the value that each gets unless the user says otherwise."""
    sizes: dict[str, int] = {}
    for facts in fed_inputs(analysis).values():
        for axis, dim in enumerate(facts.shape or ()):
            if not isinstance(dim, int):
                sizes.setdefault(dim or f"axis {axis}", 8 if axis else 1)
    return sizes


def random_inputs(
    analysis: Analysis,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    but: Container[str] = (),
) -> dict[str, Array]:
    """Seeded values of each input's datatype, for all inputs `but` those named."""
    if seed < 0:
        raise InputError(f"The seed is {seed}, but it must be 0 or more.")
    sizes, generator = {**open_sizes(analysis), **(sizes or {})}, np.random.default_rng(seed)
    made, room = {}, MOST_RANDOM_BYTES
    for name, facts in fed_inputs(analysis).items():
        dtype = numpy_type(facts.type.element)
        if name in but:
            continue
        if facts.shape is None or dtype is None or facts.type.element == STRING:
            reason = f"The input {name} is {facts.summary or 'of unknown type'}"
            raise InputError(f"{reason}, so no random values can be made for it. Give a file.")
        shape = [
            dim if isinstance(dim, int) else sizes[dim or f"axis {axis}"]
            for axis, dim in enumerate(facts.shape)
        ]
        if min(shape, default=0) < 0 or len(shape) > MOST_AXES:
            raise InputError(f"The input {name} is {shape_text(shape)}, which no array can be.")
        room -= prod(side or 1 for side in shape) * dtype.itemsize
        if room < 0:
            raise InputError(
                f"The input {name}, {shape_text(shape)}, is too large to make up: random inputs "
                f"may take {MOST_RANDOM_BYTES >> 20} MiB in all. Give a file, or smaller sizes."
            )
        flat = np.empty(prod(shape), dtype)
        for start in range(0, flat.size, _BLOCK):
            count = min(_BLOCK, flat.size - start)
            flat[start : start + count] = _random(generator, facts, count).astype(dtype)
        made[name] = flat.reshape(shape)
    return made


def _random(generator: np.random.Generator, facts: TensorFacts, count: int) -> Any:
    datatype, element = facts.datatype, facts.type.element
    if datatype.kind is Kind.BIPOLAR:
        return 2 * generator.integers(0, 2, count) - 1
    if datatype.kind in (Kind.INTEGER, Kind.FIXED):
        low = max(int(datatype.minimum / datatype.step), -EXACT_LIMIT)
        high = min(int(datatype.maximum / datatype.step), EXACT_LIMIT)
        return generator.integers(low, high + 1, count) * datatype.step
    if element == BOOL or is_integer_element(element):
        # Wide integers are mostly indices or masks, for which only 0 and 1 are always safe.
        return generator.integers(
            0, 256 if element_bits(element) <= 8 and element != BOOL else 2, count
        )
    values = generator.uniform(-1, 1, count)
    if datatype.kind is Kind.FLOAT and datatype != FLOAT32:
        values = np.clip(values, datatype.minimum, datatype.maximum)
        spacing = np.maximum(
            np.ldexp(1.0, np.frexp(values)[1] - 1 - datatype.mantissa_bits), datatype.step
        )
        return np.trunc(values / spacing) * spacing
    return values
