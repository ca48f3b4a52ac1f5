"""The contract of a layer's RTL: its module, its limits, and its beat rate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import isabstract
from math import gcd
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stitchboard.model.ir.datatypes import BIPOLAR, DataType
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.passes.builtin.packing import Memory
from stitchboard.passes.builtin.varying_bits import VaryingBits

Beats = NDArray[np.int64]  # counted from the start of a frame
Constants = Mapping[int, Array]  # by input port
# A string is the ending of a memory file's name, or of the stem that several share. A tuple
# is packed into one parameter, with 32 bits for each number and the first in the lowest.
Parameters = dict[str, int | str | tuple[int, ...]]
L = TypeVar("L", bound=Layer)


class Module(NamedTuple):
    """A Verilog module as one layer instantiates it."""

    name: str
    parameters: Parameters
    memories: Mapping[str, Memory] = {}  # by the ending of the file's name
    source: Path | None = None  # a plug-in's own file; None for a module of resources/rtl
    cycles_per_beat: int = 1  # of its output
    ones: tuple[float, ...] = ()  # for its cost: the share of set bits in each plane of weights
    varying: tuple[tuple[VaryingBits, ...], ...] = ()  # of its table, or of each round's


@dataclass(frozen=True)
class LayerRtl(ABC, Generic[L]):
    """The RTL of one class of layer. Only `module` is required: every default is safe.

    The order of the elements in its streams follows from the layer's `window_in` and `window_out`.
    """

    LOCKSTEP: ClassVar[bool] = False  # it moves one beat of each of its streams at a time
    WAY_OUT: ClassVar[str] = "Keep it in software, or use FINN's layers."  # for a `NoRtl`

    layer: L

    @abstractmethod
    def module(self, constants: Constants) -> Module:
        """The module for this layer, given the inputs that are not streams."""

    def unsupported(self) -> str | None:
        """What the module cannot compute, as the end of "No built-in layer computes ..."."""
        return None

    @property
    def alternatives(self) -> Mapping[str, Sequence[object]]:
        """The values of each attribute that change its cost alone, for the folding search."""
        return {}

    @property
    def constant_types(self) -> Sequence[DataType]:
        """The datatypes of its constants, which must be integers, like those of its streams."""
        return ()

    @property
    def float_bits(self) -> int:
        """The width of the integers that `module` works out as float64."""
        return 0

    @property
    def in_lockstep(self) -> bool:
        streams = (*self.layer.streams_in, *self.layer.streams_out)
        return self.LOCKSTEP and len({stream.beats for stream in streams}) == 1

    def beats_given(self, taken: Beats) -> Beats | None:
        """The beats that it can give once it has taken so many, whatever the timing.

        It must be able to take that many without giving more. None means unknown, and FIFOs are
        then made deep enough for any order of work within a frame.
        """
        if self.layer.FORWARDS_STREAM:
            return self._in_even_runs(taken)
        return taken if self.in_lockstep else None

    def beats_joined(self, port: int, taken: Beats) -> Beats | None:
        """Like `beats_given`, for a join that has taken so many at one input and lacks no other."""
        return taken if self.in_lockstep else None

    def beats_dealt(self, port: int, taken: Beats) -> Beats | None:
        """The beats that go to one output of a fork, of the first so many that it takes."""
        return taken if self.in_lockstep else None

    def _in_even_runs(self, taken: Beats) -> Beats:
        return rescaled(taken, self.layer.streams_in[0].beats, self.layer.streams_out[0].beats)


class NoRtl(LayerRtl[Any]):
    """A layer that has no module, which the preflight reports."""

    def module(self, constants: Constants) -> Module:
        raise TypeError(f"{type(self.layer).__name__} has no RTL")


# By exact class: a subclass may compute something else, so it does not inherit its parent's RTL.
IMPLEMENTATIONS: dict[type[Layer], type[LayerRtl[Any]]] = {}
R = TypeVar("R", bound=type[LayerRtl[Any]])


def implements(*layers: type[Layer]) -> Callable[[R], R]:
    """Registers the decorated `LayerRtl` as the RTL of these layer classes."""

    def register(rtl: R) -> R:
        if not issubclass(rtl, LayerRtl) or isabstract(rtl):
            raise TypeError(f"{rtl.__name__} must be a subclass of LayerRtl with a module method.")
        for layer in layers:
            if IMPLEMENTATIONS.setdefault(layer, rtl) is not rtl:
                raise ValueError(f"{layer.__name__} already has its RTL.")
        return rtl

    return register


def rescaled(taken: Beats, beats_in: int, beats_out: int) -> Beats:
    """The beats given by a block that works on the shortest runs that divide a frame evenly."""
    runs = gcd(beats_in, beats_out)
    return taken // (beats_in // runs) * (beats_out // runs)


def rank_parameters(role: str, datatype: DataType) -> dict[str, int]:
    """The parameters needed to compare codes. Bipolar codes compare as unsigned bits."""
    signed = datatype.signed and datatype != BIPOLAR
    return {f"{role}_BITS": datatype.bits, f"{role}_SIGNED": signed}


def type_parameters(role: str, datatype: DataType) -> dict[str, int]:
    """The parameters needed to decode values: ROLE_BITS, ROLE_SIGNED and ROLE_BIPOLAR."""
    return {**rank_parameters(role, datatype), f"{role}_BIPOLAR": datatype == BIPOLAR}
