"""The foldings of one layer that can be built."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from math import prod
from typing import NamedTuple

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ops.finn.common import PARALLEL
from stitchboard.model.ops.finn.layer import Layer
from stitchboard.passes.analysis.streams import window_faults
from stitchboard.passes.hardware.streams import Stage


class Choice(NamedTuple):
    settings: Mapping[str, object]
    layer: Layer
    inside: "tuple[tuple[Stage, Choice], ...]" = ()  # for the layers in a loop's body

    @property
    def parallelism(self) -> int:
        if self.inside:
            return sum(choice.parallelism for _, choice in self.inside)
        window, lanes = self.layer.window_out, prod(item.lanes for item in self.layer.foldings)
        return lanes * window.taps_per_beat if window else lanes


def folding_faults(layer: Layer) -> Iterator[Diagnostic]:
    """What is wrong with its folding. Warnings count, since IP generation fails on them."""
    return (fault for fault in layer.check_attributes() if fault.code.startswith("fold."))


def is_buildable(layer: Layer) -> bool:
    return next(folding_faults(layer), None) is None


def choices(
    stage: Stage,
    max_weight_bits: int = 0,
    may_be_parallel: bool = False,
    accepts: Callable[[Layer], bool] = is_buildable,
) -> Iterator[Choice]:
    """The layer's foldings, the least parallel first.

    `max_weight_bits` caps an MVAU's SIMD times its weight bits. `may_be_parallel` says that the
    reader of a depthwise window can take a whole window at once.
    """
    offered = stage.layer.folding_values(max_weight_bits, may_be_parallel)
    offered = {name: values for name, values in offered.items() if stage.has(name)}
    if not offered:
        yield Choice({}, stage.layer)
        return
    for values in product(*offered.values()):
        settings = dict(zip(offered, values, strict=True))
        trial = stage.trial(settings)
        is_idle = settings.get(PARALLEL) and (window := trial.window_out) and not window.is_parallel
        if not is_idle and accepts(trial):
            yield Choice(settings, trial)


def can_feed(window: Stage, sender: Layer, reader: Layer) -> bool:
    """Whether a window, folded as `sender`, gives the elements in the order that `reader` needs."""
    return not any(window_faults(window.node, window.label, sender, reader))


def is_needlessly_parallel(sender: Layer, reader: Layer) -> bool:
    """Whether a depthwise window comes whole to a reader that is folded to one tap."""
    sent, read = sender.window_out, reader.window_in
    if not (sent and read and sent.is_depthwise and read.taps_attribute):
        return False
    return sent.taps_per_beat > 1 and read.taps_per_beat == 1
