"""Pairs the tensors of two runs, like with like, and measures each pair.

The matcher's pairs serve while both graphs compute alike. Across quantisation or lowering, a
tensor's counterpart is sought among those of its kind, size and depth, and the values decide.
"""

from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest
from operator import itemgetter
from statistics import median
from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.tensor_data import Array, computable, is_real
from stitchboard.model.support.progress import Progress
from stitchboard.passes.comparison.matching import Matching
from stitchboard.passes.comparison.run_tensors import Role, RunTensor, run_tensors
from stitchboard.passes.comparison.scales import dequantised, fitted, step_of, through_step
from stitchboard.passes.comparison.tied_samples import on_ties
from stitchboard.passes.comparison.values import (
    ROUNDING,
    Gap,
    Tolerance,
    Way,
    arrangements,
    measure,
)
from stitchboard.passes.execution.run import Run
from stitchboard.passes.samples.outputs import Ranking, ranking_of

_TRIED_SAMPLES = 16
_DEPTH_DOUBT = 2  # products; lowering may make one of a pool
_LIKENESS = 0.25  # the share of a tensor's variance that its counterpart must explain
_SAME_NAMES_DB = 3


class Pair(NamedTuple):
    counterpart: str
    way: Way = Way.DIRECT
    is_guess: bool = False  # found by the values


class Pairing:
    """The pairs that one run of each model shows, which then serve for further samples."""

    def __init__(
        self, ours: Run, theirs: Run, matching: Matching, tolerance: Tolerance, progress: Progress
    ) -> None:
        self._progress = progress
        self.tensors, self._others = run_tensors(ours.analysis), run_tensors(theirs.analysis)
        self._tolerance, self._matching = tolerance, matching
        samples = max(ours.samples, theirs.samples)  # an open batch axis makes them one run
        self._runs = _first_samples(ours, samples), _first_samples(theirs, samples)
        self._is_lowered = _is_lowered(self.tensors), _is_lowered(self._others)
        self.spans_lowering = self._is_lowered[0] != self._is_lowered[1]
        self.are_both_lowered = all(self._is_lowered)
        pairs = {name: Pair(other) for name, other in matching.tensors.items()}
        self._pairs = pairs
        if not matching.same_computation:
            self._pairs = {name: pair for name, pair in pairs.items() if self._is_like(name, pair)}
            self._pair_by_name()
            self._pair_integers()
            self._pair_quantised()
        self._rankings: dict[str, tuple[Ranking | None, Ranking | None]] = {}
        for name, other in matching.outputs.items():
            self._pairs[name] = Pair(other)
            rankings = ranking_of(ours.analysis, name), ranking_of(theirs.analysis, other)
            if any(rankings):
                self._pairs[name], self._rankings[name] = Pair(other, Way.LABELS), rankings
        made = [name for name, tensor in self.tensors.items() if tensor.maker]
        order = dict.fromkeys([*made, *matching.outputs])
        self.pairs = {name: self._pairs[name] for name in order if name in self._pairs}
        del self._runs

    def gaps(self, ours: Run, theirs: Run) -> dict[str, Gap]:
        """Those of the pairs that both runs kept."""
        found = {name: self._gap(name, pair, ours, theirs) for name, pair in self.pairs.items()}
        return {name: gap for name, gap in found.items() if gap is not None}

    # Finding the pairs.

    def _tried(self, name: str, pair: Pair) -> Gap | None:
        return self._gap(name, pair, *self._runs)

    def _sqnr(self, name: str, pair: Pair | None) -> float:
        gap = pair and self._tried(name, pair)
        return gap.sqnr_db if gap else -np.inf

    def _is_like(self, name: str, pair: Pair) -> bool:
        own, other = self.tensors.get(name), self._others.get(pair.counterpart)
        if own is None or other is None or (own.role is Role.CODES) != (other.role is Role.CODES):
            return False
        gap = self._tried(name, pair)
        return gap is None or not gap.differing or (gap.size >= 0 and not self.spans_lowering)

    def _pair_by_name(self) -> None:
        """Names count if they have kept their meaning. FINN's have not: it renumbers them."""
        theirs = {other.own_name: other for other in self._others.values() if other.maker}
        named = {
            own.name: Pair(other.name)
            for own in self.tensors.values()
            if own.maker and (other := theirs.get(own.own_name))
            if (own.role is Role.CODES) == (other.role is Role.CODES)
            if own.name not in self._matching.outputs
        }
        gaps = {name: gap for name, pair in named.items() if (gap := self._tried(name, pair))}
        fit = all(gap.size >= 0 for gap in gaps.values())
        are_kept = fit and gaps and median(gap.sqnr_db for gap in gaps.values()) > _SAME_NAMES_DB
        # Lowering renames what it changes, so there a name that differs in value is one of FINN's.
        are_kept = are_kept and not self.spans_lowering
        for name, gap in gaps.items():
            known = self._pairs.get(name)
            is_offer = (are_kept or not gap.differing) and known != named[name]
            if is_offer and gap.sqnr_db >= self._sqnr(name, known):
                self._pairs[name] = named[name]

    def _neighbours(self, own: RunTensor, doubt: int, side: int = 0) -> Iterator[RunTensor]:
        """The other side's tensors of the same size and about the same depth."""
        size = getattr(self._runs[side].values.get(own.name), "size", None)
        for other in (self._others, self.tensors)[side].values():
            if abs(other.products - own.products) <= doubt and not other.facts.constant:
                values = self._runs[1 - side].values.get(other.name)
                if isinstance(values, np.ndarray) and values.size == size:
                    yield other

    def _unpaired(self) -> Iterator[RunTensor]:
        for own in self.tensors.values():
            is_array = isinstance(self._runs[0].values.get(own.name), np.ndarray)
            is_free = own.name not in self._pairs and own.name not in self._matching.outputs
            if own.maker and is_array and is_free and not own.facts.constant:
                yield own

    def _pair_integers(self) -> None:
        """Pairs levels and sums with the export's, or with those in or outside a partition."""
        sides = (self.tensors, self._others)
        has_partition = [any(t.name != t.own_name for t in side.values()) for side in sides]
        if not self.spans_lowering and not (self.are_both_lowered and any(has_partition)):
            return
        real_side = sides[self._is_lowered[0]].values()
        is_quantised = any(t.role is Role.QUANTISED and not t.facts.constant for t in real_side)
        levels = {Role.LEVELS, Role.QUANTISED if is_quantised else Role.ACTIVATION}
        offers: list[tuple[float, int, int, str, Pair]] = []
        for own in self._unpaired():
            for other in self._neighbours(own, _DEPTH_DOUBT):
                roles = {own.role, other.role}
                if not self.spans_lowering:
                    way = Way.DIRECT if roles in ({Role.LEVELS}, {Role.SUMS}) else None
                elif roles == levels:
                    way = Way.SCALE if is_quantised else Way.FIT
                else:
                    way = Way.FIT if roles == {Role.SUMS} else None
                if way and (gap := self._tried(own.name, pair := Pair(other.name, way, True))):
                    distance, likeness = abs(own.products - other.products), _likeness(gap)
                    if likeness > _LIKENESS or not distance:
                        offers.append((-max(likeness, 0), distance, len(offers), own.name, pair))
        taken = {pair.counterpart for pair in self._pairs.values()}
        for *_, name, pair in sorted(offers):
            if name not in self._pairs and pair.counterpart not in taken:
                self._pairs[name] = pair
                taken.add(pair.counterpart)

    def _pair_quantised(self) -> None:
        """Pairs what only one model quantises with the value that the other leaves as it is."""
        if any(self._is_lowered):
            return
        paired = {*self._pairs}, {pair.counterpart for pair in self._pairs.values()}
        for side, tensors in enumerate((self.tensors, self._others)):
            for seeker in _seekers(tensors, paired[side], with_sources=not side):
                way, tried = Way.CODES if seeker.role is Role.CODES else Way.DIRECT, []
                for other in self._neighbours(seeker, 0, side):
                    name, counterpart = (seeker.name, other.name)[:: -1 if side else 1]
                    if other.role is not Role.CODES:
                        pair = Pair(counterpart, way, is_guess=True)
                        tried.append((self._sqnr(name, pair), name, pair))
                for sqnr, name, pair in nlargest(1, tried, key=itemgetter(0)):
                    if sqnr > self._sqnr(name, self._pairs.get(name)):
                        self._pairs[name] = pair

    # Measuring a pair.

    def _gap(self, name: str, pair: Pair, ours: Run, theirs: Run) -> Gap | None:
        self._progress.report(self._progress.stage, self._progress.fraction)
        own, other = ours.values.get(name), theirs.values.get(pair.counterpart)
        if not (isinstance(own, np.ndarray) and isinstance(other, np.ndarray)):
            return None
        tensors = self.tensors.get(name), self._others.get(pair.counterpart)
        layouts = tuple(tensor.facts.layout if tensor else () for tensor in tensors)

        def measured(own: Array, other: Array, tolerance: Tolerance = self._tolerance) -> Gap:
            gap = measure(own, other, pair.counterpart, tolerance, (layouts[0], layouts[1]))
            return gap._replace(way=pair.way, ours=None if pair.way is Way.DIRECT else own)

        if pair.way is Way.LABELS:
            own, other = _as_labels(own, other, self._rankings[name], self._tolerance)
            return measured(own, other)._replace(noise=None)
        if pair.way is Way.DIRECT or tensors[0] is None or tensors[1] is None:
            return measured(own, other)
        if not (is_real(own) and is_real(other)):
            return None
        if pair.way is Way.CODES:
            are_ours = tensors[0].role is Role.CODES
            arguments = (ours, tensors[0], own) if are_ours else (theirs, tensors[1], other)
            if (real := dequantised(*arguments)) is None:
                return None
            return measured(real, other) if are_ours else measured(own, real)
        are_ours = self._is_lowered[0]
        step = step_of(theirs, tensors[1]) if are_ours else step_of(ours, tensors[0])
        real_shape = (other if are_ours else own).shape
        steps = None if step is None or pair.way is Way.FIT else _spread(step, real_shape)
        unrounded = _unrounded(theirs, tensors[1]) if are_ours else _unrounded(ours, tensors[0])
        gaps = []

        def as_ours(values: Array, turn: int) -> Array:
            """Values in the shape of the real tensor, turned as that is."""
            turns = arrangements(values, own.shape, (layouts[0], layouts[1]))
            return list(turns)[turn] if are_ours else values

        for turn, turned in enumerate(arrangements(other, own.shape, (layouts[0], layouts[1]))):
            integers, real = map(computable, (own, turned) if are_ours else (turned, own))
            shift, tolerance, way = 0.0, self._tolerance, Way.SCALE
            if steps is None:
                scaled, way = fitted(integers, real, layouts[0]), Way.FIT
                reach = ROUNDING * float(np.abs(real[np.isfinite(real)]).max(initial=0))
                tolerance = tolerance._replace(absolute=tolerance.absolute + reach)
            else:
                scaled, shift = through_step(integers, real, as_ours(steps, turn))
            if scaled is not None:
                both = (scaled, real) if are_ours else (real, scaled)
                gap = measure(*both, pair.counterpart, tolerance)
                has_source = unrounded is not None and unrounded.shape == real_shape
                if gap.differing and steps is not None and unrounded is not None and has_source:
                    ties = on_ties(as_ours(unrounded, turn), *both, as_ours(steps, turn))
                    gap = gap._replace(ties=ties)
                gaps.append(gap._replace(way=way, ours=both[0], shift=shift))
                if not gap.differing:
                    break
        return max(gaps, key=lambda gap: gap.sqnr_db, default=None)


def _seekers(
    tensors: dict[str, RunTensor], paired: set[str], with_sources: bool
) -> Iterator[RunTensor]:
    """The quantised tensors without a pair. Of integers that are dequantised, only the result.

    Sources of a QuantizeLinear seek too: tools give a product the name of a Relu that they drop.
    """

    def read_by(op_type: str) -> set[str]:
        readers = (t for t in tensors.values() if t.maker and t.maker.node.op_type == op_type)
        return {name for reader in readers for name in reader.reads[:1]}

    sources, settled = read_by("QuantizeLinear"), paired | read_by("DequantizeLinear")
    for name, tensor in tensors.items():
        is_open = tensor.role in (Role.QUANTISED, Role.CODES) and name not in settled
        is_source = with_sources and name in sources
        if tensor.maker and not tensor.facts.constant and (is_open or is_source):
            yield tensor


def _unrounded(run: Run, tensor: RunTensor) -> Array | None:
    """The input of the quantiser that makes a tensor. That of a QDQ pair is before its codes."""
    if tensor.maker is None or not tensor.reads:
        return None
    source, producer = tensor.reads[0], run.analysis.model.graph.index.producer
    if tensor.maker.node.op_type == "DequantizeLinear":
        for op_type in ("Clip", "QuantizeLinear"):
            if (node := producer.get(source)) and node.op_type == op_type:
                source = node.inputs[0]
    values = run.values.get(source)
    return computable(values) if isinstance(values, np.ndarray) else None


def _is_lowered(tensors: dict[str, RunTensor]) -> bool:
    return any(t.role is Role.LEVELS or (t.maker and t.maker.layer) for t in tensors.values())


def _first_samples(run: Run, samples: int) -> Run:
    if samples <= _TRIED_SAMPLES:
        return run
    values = dict(run.values)
    for name, tensor in run_tensors(run.analysis).items():
        shape = getattr(values.get(name), "shape", ())
        if not tensor.facts.constant and shape[:1] == (samples,):
            values[name] = values[name][:_TRIED_SAMPLES]
    return replace(run, values=values)


def _spread(step: Array, shape: tuple[int, ...]) -> Array | None:
    try:
        return np.broadcast_to(step, shape)
    except ValueError:  # a scale that is computed for each sample
        return None


def _likeness(gap: Gap) -> float:
    """The share of the reference's variance that our values explain."""
    if gap.noise is None or not gap.differing:
        return float(not gap.differing)
    spread = float(np.var(computable(gap.reference), dtype=np.float64)) * gap.size
    return 1 - gap.noise.error / spread if spread > 0 else 0.0


def _as_labels(
    own: Array, other: Array, rankings: tuple[Ranking | None, Ranking | None], tolerance: Tolerance
) -> tuple[Array, Array]:
    """Both outputs as labels, if one holds scores. Of labels with equal scores, either is right."""
    if all(rankings) or not (is_real(own) and is_real(other)):
        return own, other
    ranking = rankings[0] or rankings[1]
    labels, scores = (own, other) if rankings[0] else (other, own)
    assert ranking is not None
    if scores.ndim < -ranking.axis or scores.shape[ranking.axis] < ranking.k:
        return own, other
    derived, scores = ranking.of(scores), computable(scores)
    if derived.size == labels.size:
        given = labels.reshape(derived.shape).astype(np.int64)
        places = (derived, given.clip(0, scores.shape[ranking.axis] - 1))
        best, chosen = (np.take_along_axis(scores, item, ranking.axis) for item in places)
        is_tie = np.isclose(chosen, best, tolerance.relative, tolerance.absolute)
        derived = np.where(is_tie, places[1], derived).reshape(labels.shape)
    return (labels, derived) if rankings[0] else (derived, labels)
