"""Inputs that are typed as numbers, such as a few token ids."""

import re
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.wording import nearest, printable
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.inputs import open_sizes
from stitchboard.passes.samples.ports import ports_of

_TYPED = re.compile(r"[-+.,;\s\d\[\]()eE]*\d[-+.,;\s\d\[\]()eE]*")
_MOST_FILLED = 1 << 26  # values


def is_typed(text: str) -> bool:
    return _TYPED.fullmatch(text) is not None


def _typed_numbers(name: str, given: Any) -> Array:
    """Numbers between commas or spaces. A semicolon or a closing bracket ends a row."""
    try:
        if not isinstance(given, str):
            return np.asarray(given)
        rows = (re.sub(r"[\[(,]", " ", row).split() for row in re.split(r"[;\])]", given))
        is_whole = not re.search("[.eE]", given)
        values = np.array([row for row in rows if row], np.int64 if is_whole else np.float64)
    except (ValueError, OverflowError):
        values = np.zeros(0)
    if not values.size:
        raise InputError(
            f"The values for {name}, {printable(str(given)[:60])}, are not rows of numbers of one "
            "length. Type them as 101, 2023, 102, with a semicolon between rows."
        )
    return values[0] if len(values) == 1 else values


def sizes_in(analysis: Analysis, given: Mapping[str, Any]) -> dict[str, int]:
    """The open sizes, as far as the given inputs settle them."""
    sizes: dict[str, int] = {}
    for name, values in given.items():
        shape = analysis.main.tensor(name).shape or ()
        found = (1, *np.shape(values))[-len(shape) :] if isinstance(values, np.ndarray) else ()
        if len(found) == len(shape):
            pairs = enumerate(zip(shape, found, strict=True))
            sizes |= {d or f"axis {at}": n for at, (d, n) in pairs if not isinstance(d, int)}
    return sizes


def typed_inputs(
    analysis: Analysis,
    typed: Mapping[str, Any],
    others: Mapping[str, Any],
    sizes: Mapping[str, int],
) -> dict[str, Array]:
    """Typed values as arrays. One number fills its input, in the open sizes of the others."""
    ports = {port.name: port for port in ports_of(analysis)}
    for name in typed.keys() - ports.keys():
        hint = nearest(name, ports, "The inputs are")
        raise InputError(f"The model has no input {name}. {hint}")
    made = {name: _typed_numbers(name, given) for name, given in typed.items()}
    rows = {name: values for name, values in made.items() if values.size > 1}
    sizes = {**open_sizes(analysis), **sizes, **sizes_in(analysis, {**others, **rows})}
    for name in made.keys() - rows.keys():
        dims = enumerate(ports[name].facts.shape or ())
        shape = [dim if isinstance(dim, int) else sizes[dim or f"axis {at}"] for at, dim in dims]
        if min(shape, default=0) < 0 or prod(shape) > _MOST_FILLED:
            raise InputError(f"The input {name}, {shape_text(shape)}, is too large to fill.")
        made[name] = np.full(shape, made[name].item())
    return made
