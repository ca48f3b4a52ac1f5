"""A MultiThreshold, as rules read and write it."""

from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.datatypes import BIPOLAR, FLOAT32, DataType
from stitchboard.model.ir.layouts import NCHW, NHWC
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ops.qonnx.domains import GENERAL
from stitchboard.model.ops.qonnx.general import MultiThreshold
from stitchboard.model.ops.ranges import narrowest
from stitchboard.passes.lowering.algebra import View, along, varying_axes
from stitchboard.passes.lowering.network import NetworkNode
from stitchboard.passes.lowering.rule import Blocked, Site

_LAYOUTS = {(3, 1): "NCW", (3, 2): "NWC", (4, 1): "NCHW", (4, 3): "NHWC"}
ABOVE_ZERO = float(np.finfo(np.float32).tiny)  # the threshold that stands for "more than 0"
JUST = 2.0**-32  # relative: well above float64's errors, and well below float32's spacing


class ThresholdSteps(NamedTuple):
    """A staircase that gives `bias`, plus `scale` for each threshold that the input reaches."""

    table: Array  # a row for each channel, or one for all
    axis: int  # of the channels
    bias: float = 0
    scale: float = 1

    @property
    def length(self) -> int:
        return int(self.table.shape[1])

    @property
    def is_bipolar(self) -> bool:
        return (self.length, self.bias, self.scale) == (1, -1, 2)

    @property
    def is_plain(self) -> bool:
        """Whether a hardware layer can give its outputs."""
        return self.is_bipolar or (self.scale == 1 and float(self.bias).is_integer())

    @property
    def datatype(self) -> DataType:
        """The output's datatype, if the steps are plain."""
        return BIPOLAR if self.is_bipolar else narrowest(self.bias, self.bias + self.length)

    def after_adding(self, bias: Array) -> "ThresholdSteps":
        """The steps that absorb an Add before them. `bias` has a value for each row."""
        excess = np.where(self.table == ABOVE_ZERO, JUST * np.abs(bias), 0)
        return self._replace(table=self.table - bias + excess)

    def filling(self, least: float, beyond: float) -> "ThresholdSteps":
        """The steps for every value of the datatype. All inputs reach `least`, none `beyond`."""
        low, high = int(self.datatype.minimum), int(self.datatype.maximum)
        added = (int(self.bias) - low, high - int(self.bias) - self.length)
        table = np.pad(self.table, ((0, 0), added), constant_values=(least, beyond))
        return self._replace(table=np.sort(table), bias=low)

    def column(self, operand: Array, what: str) -> tuple["ThresholdSteps", Array]:
        """An operand of the input as a value for each row. One row for all fits any axis."""
        axes = varying_axes(operand) | ({self.axis} if len(self.table) > 1 else set())
        if len(axes) > 1 or not is_channel_axis(axis := min(axes or {self.axis}), operand.ndim):
            raise Blocked(f"{what} varies within a channel, and thresholds cannot")
        return self._replace(axis=axis), operand.reshape(-1, 1)

    def through(self, view: View) -> "ThresholdSteps | None":
        """The same steps for the tensor after `view`, if its channels still lie along one axis."""
        rank = len(view.after)
        if view.perm is not None:
            table, axes = self.table, {view.perm.index(self.axis)}
        else:
            distinct, rows = np.unique(self.table, axis=0, return_inverse=True)
            rows = view.carry(along(rows, self.axis, len(view.before)))
            table, axes = distinct[rows.astype(np.intp).reshape(-1)], varying_axes(rows)
        if len(axes) == 1 and is_channel_axis(min(axes), rank):
            return self._replace(table=table, axis=min(axes))
        return self._replace(table=table, axis=1) if len(table) == 1 and rank > 1 else None

    def emit(
        self,
        site: Site,
        source: str,
        heir_of: NetworkNode | None = None,
        held_in: DataType = FLOAT32,
    ) -> str:
        """Emits the MultiThreshold, with thresholds of the datatype `held_in`."""
        axis, layout = self.axis, site.facts(source).layout
        if len(self.table) == 1 and layout in (NCHW, NHWC):  # any axis will do
            axis = layout.index("C")
        return site.emit(
            "MultiThreshold",
            source,
            site.constant(self.table, held_in, rounds_up=True),
            domain=GENERAL,
            heir_of=heir_of,
            out_dtype=self.datatype,
            out_scale=None if self.scale == 1 else float(self.scale),
            out_bias=float(self.bias) or None,
            data_layout=_LAYOUTS.get((len(site.shape(source)), axis)),
        )


def is_channel_axis(axis: int, rank: int) -> bool:
    return rank > 1 and (axis == 1 or (rank, axis) in _LAYOUTS)


def read_steps(site: Site, entry: NetworkNode | None, plain: bool = True) -> ThresholdSteps | None:
    """The steps of a MultiThreshold; with `plain`, only if they need no further scale or bias."""
    if entry is None or not entry.kind or not isinstance(op := entry.op, MultiThreshold):
        return None
    table, rank = site.values(entry.node.inputs[1]), len(site.shape(entry.node.inputs[0]))
    if table is None or np.isnan(table).any() or not is_channel_axis(op.channel_axis(rank), rank):
        return None
    steps = ThresholdSteps(table.astype(np.float64), op.channel_axis(rank), op.bias, op.scale)
    return steps if steps.is_plain or not plain else None
