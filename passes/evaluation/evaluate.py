"""Scores a model on a test set, against its labels, a reference model, or both."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.ir.records import Model
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.support.errors import InputError, RunError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, nearest, plural
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.noise import Noise
from stitchboard.passes.comparison.sensitivity import Harm, activation_notes, rank_quantisers
from stitchboard.passes.evaluation.heads import Head, Kind, head_of
from stitchboard.passes.evaluation.input_ranges import range_doubts
from stitchboard.passes.evaluation.labels import Labels, class_labels, labels_for
from stitchboard.passes.evaluation.scores import Score
from stitchboard.passes.execution.run import Runner, Span
from stitchboard.passes.samples.axes import Sizes
from stitchboard.passes.samples.feed import Feed, open_feed
from stitchboard.passes.samples.reading import ALPHABETICAL, Question, Reading
from stitchboard.passes.samples.sources import Data
from stitchboard.passes.simulation.bulk import BulkSimulation, RtlVerdict

_CHUNK_VALUES, _MOST_IN_CHUNK = 1 << 20, 2048  # of inputs and outputs; samples
_PROBED, _RANKED_ON = 64, 256  # samples, to find a threshold and to rank quantisers
_FEWEST_PROBED = 4  # samples, to see their range
_BETTER, _GOOD = 0.05, 0.5  # top-1: a gain that chance does not give a model that is good
_FEWEST_JUDGED = 20  # samples, below which a poor score may be chance


class Reference(NamedTuple):
    name: str
    analysis: Analysis


@dataclass(frozen=True)
class Trial:
    """What to evaluate a model on."""

    data: Data
    reading: Reading = field(default_factory=Reading)
    typed: Mapping[str, Any] = field(default_factory=dict)
    rtl: bool = False
    sensitivity: bool = False


@dataclass(eq=False)
class Agreement:
    """How a model's answers stand to those of its reference."""

    name: str
    score: Score  # the reference's own
    noise: Noise | None = None  # None where either model gives class numbers
    agreeing: int = 0  # places

    @property
    def share(self) -> float:
        return self.agreeing / (self.score.samples * self.score.head.places)


@dataclass(frozen=True, eq=False)
class Accuracy:
    model: Model
    feed: Feed
    labels: Labels | None
    score: Score
    reference: Agreement | None
    rtl: RtlVerdict | None
    harms: list[Harm] | None
    notes: list[str]  # how the test set was read
    doubts: list[str]  # why the score may not mean what it seems to

    def class_name(self, position: int) -> str:
        names = self.labels.names if self.labels else {}
        return names.get(position, str(position)) if position >= 0 else "NaN"


def spread(count: int, most: int) -> Array:
    """Samples from all over a test set, which is often sorted by class."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


@dataclass(frozen=True, eq=False)
class _Subject:
    """A model that is ready to answer for any samples."""

    runner: Runner
    feed: Feed
    title: str = ""  # before its errors

    def outputs(self, indices: Array, progress: Progress, span: Span) -> Mapping[str, Any]:
        try:
            return self.runner.run(self.feed.take(indices), progress, span).succeeded().outputs
        except RunError as cause:
            if not self.title:
                raise
            raise type(cause)(f"{self.title}: {cause}") from cause

    def by_place(self, head: Head, indices: Array, progress: Progress, span: Span) -> Array:
        return _by_place(head, self.outputs(indices, progress, span)[head.output], len(indices))

    def head(self, wanted: str, label_shape: Sizes | None, progress: Progress) -> Head:
        """How to read the output `wanted`, or else the one that the labels fit."""
        analysis, span = self.runner.analysis, Span("Trying a sample", 0, 0)
        outputs = self.outputs(np.zeros(1, np.int64), progress, span)
        if wanted and wanted not in outputs:
            raise InputError(f"There is no output {wanted}. {nearest(wanted, outputs, 'It has')}")
        tried = {name: values for name, values in outputs.items() if wanted in ("", name)}
        shapes = {name: f"{name} ({analysis.main.tensor(name).summary})" for name in tried}
        found = (head_of(analysis, *item, self.feed.batch, label_shape) for item in tried.items())
        heads = list(filter(None, found))
        if not heads:
            labels = "" if label_shape is None else f" labels of {shape_text(label_shape or (1,))}"
            raise InputError(
                f"{self.title or 'The model'} gives {listing(shapes.values()) or 'no output'}, "
                f"which cannot be scored{labels and f' against{labels} for each sample'}. "
                "It takes scores or class numbers, with a label for each sample or each pixel."
            )
        if len(heads) > 1 and label_shape is not None and not self.title:
            choices = {head.output: shapes[head.output] for head in heads}
            raise Question(
                "The labels fit several outputs. Which is to be scored?", "score", choices
            )
        head = heads[0]
        if head.kind is Kind.SINGLE:
            probed = spread(self.feed.count, _PROBED)
            head = head.with_threshold_for(self.by_place(head, probed, progress, span))
        return head


def _by_place(head: Head, values: object, count: int) -> Array:
    size = head.places * head.sizes[1]
    if not isinstance(values, np.ndarray) or values.size % size or values.size < count * size:
        raise RunError(f"The output {head.output} changes its shape with the sample.")
    return head.by_place(values)[:count]  # without the samples that filled up a batch


def _chunks(feed: Feed, head: Head, most: int) -> list[Array]:
    size = _CHUNK_VALUES // (feed.sample_size + head.places * head.sizes[1])
    size = max(min(size, most) // feed.batch, 1) * feed.batch
    return [np.arange(at, min(at + size, feed.count)) for at in range(0, feed.count, size)]


def _answers(
    subject: _Subject, head: Head, bench: BulkSimulation | None, progress: Progress
) -> Iterator[tuple[Array, Array]]:
    """Each chunk's samples, with the output by place."""
    feed = subject.feed
    if bench is None:
        chunks = _chunks(feed, head, _MOST_IN_CHUNK)
        for number, indices in enumerate(chunks):
            span = Span("Evaluating").part(number, len(chunks))
            yield indices, subject.by_place(head, indices, progress, span)
    else:
        for indices, values in bench.outputs(_chunks(feed, head, bench.chunk_size), feed.take):
            yield indices, _by_place(head, values, len(indices))


def _reference(
    stack: ExitStack, reference: Reference, ours: _Subject, head: Head, progress: Progress
) -> tuple[_Subject, Head]:
    runner = stack.enter_context(Runner(reference.analysis, by_rows=True))
    subject = _Subject(runner, ours.feed.for_stage(reference.analysis), reference.name)
    own, other = (
        [item.name for item in analysis.model.graph.outputs]
        for analysis in (ours.runner.analysis, reference.analysis)
    )
    by_position = dict(zip(own, other, strict=False)) if len(own) == len(other) else {}
    name = head.output if head.output in other else by_position.get(head.output, "")
    return subject, subject.head(name, (head.places,), progress)


def evaluate(
    analysis: Analysis, trial: Trial, reference: Reference | None, progress: Progress
) -> Accuracy:
    """Raises Question where the test set can be read in more than one way."""
    feed = open_feed(analysis, trial.data, trial.reading, progress, trial.typed)
    given, one_hot = (None, None) if feed.labels is None else class_labels(feed.labels, feed.count)
    if given is None and not (reference or trial.rtl or trial.sensitivity):
        raise InputError(
            "The test set has no labels, so there is nothing to score. Give them with --labels, "
            "or a model to agree with as --reference (in the window, Labels and Reference)."
        )
    with ExitStack() as stack:
        subject = _Subject(stack.enter_context(Runner(analysis, by_rows=True)), feed)
        head = subject.head(
            trial.reading.score, None if given is None else given.shape[1:], progress
        )
        if one_hot and head.classes and one_hot != head.classes:
            raise InputError(
                f"The one-hot labels have {one_hot:,} classes, and the model has {head.classes:,}."
            )
        chosen, stored = trial.reading.classes, feed.found.class_names
        labels = None if given is None else labels_for(given, head, chosen, stored)
        harms = None
        if trial.sensitivity:
            inputs = feed.take(spread(feed.count, _RANKED_ON))
            harms = rank_quantisers(analysis, inputs, progress, reference and reference.analysis)
        score, agreement, bench = Score(head, feed.count), None, None
        if reference is not None:
            other, other_head = _reference(stack, reference, subject, head, progress)
            agreement = Agreement(reference.name, Score(other_head, feed.count))
        if trial.rtl:
            subject.runner.close()  # the simulation has a runner of its own
            bench = stack.enter_context(BulkSimulation(analysis, head.output, feed.count, progress))
        for indices, values in _answers(subject, head, bench, progress):
            truth = labels.take(indices) if labels else None
            best = score.add(indices, values, truth)
            if agreement is not None:
                here = Span(progress.stage, progress.fraction, progress.fraction)
                theirs = other.by_place(other_head, indices, progress, here)
                agreement.agreeing += int(
                    (agreement.score.add(indices, theirs, truth) == best).sum()
                )
                if Kind.RANKED not in (head.kind, other_head.kind) and theirs.shape == values.shape:
                    agreement.noise = (agreement.noise or Noise()) + Noise.between(values, theirs)
        verdict = bench.verdict(feed.take) if bench else None
    notes = [*feed.notes, *(labels.notes if labels else ()), *activation_notes(harms or ())]
    if labels and head.kind is Kind.SINGLE:
        notes.append(f"The single score counts as the second class above {head.threshold:g}.")
    if len(analysis.model.graph.outputs) > 1:
        notes.append(f"The figures are of the output {head.output}.")
    probed = spread(feed.count, max(_CHUNK_VALUES // feed.sample_size, _FEWEST_PROBED))
    doubts = [*range_doubts(feed, probed), *_doubts(score, labels)]
    return Accuracy(analysis.model, feed, labels, score, agreement, verdict, harms, notes, doubts)


def _doubts(score: Score, labels: Labels | None) -> Iterator[str]:
    """Signs that the test set was misread. Raises Question if our own guess may be the cause."""
    if score.undefined:
        yield f"The output holds NaN for {plural(score.undefined, 'sample')}, which count as wrong."
    if labels is None or score.top1 is None or score.samples < _FEWEST_JUDGED:
        return
    order, better = score.best_renumbering()
    if better > max(score.top1 + _BETTER, _GOOD):
        if labels.is_guessed:
            names = [labels.names[order.index(at)] for at in range(len(order))]
            raise Question(
                f"With the classes in alphabetical order the model scores {score.top1:.1%}, and in "
                f"another order {better:.1%}. Which order was it trained with?",
                "classes",
                {",".join(names): listing(names), ALPHABETICAL: listing(labels.names.values())},
            )
        yield (
            f"With its classes in another order the model would score {better:.1%}. If the labels "
            "are numbered otherwise than the scores, name the classes in the order of the scores."
        )
    elif score.confusion.size and score.head.places == 1:
        chance = float(score.confusion.sum(1).max() / score.counted)
        if chance < 1 and score.top1 < chance + 2 * sqrt(chance * (1 - chance) / score.counted):
            yield (
                "That is no better than always answering the commonest class. Check the scaling, "
                "the layout and the labels."
            )
