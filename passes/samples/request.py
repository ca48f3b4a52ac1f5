"""The inputs that a run is asked to use: from files, typed, or random."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.formats.arrays import array_names
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.execution.inputs import expected_inputs, random_inputs
from stitchboard.passes.samples.feed import fitted, open_feed
from stitchboard.passes.samples.ports import Port, ports_of
from stitchboard.passes.samples.reading import Question, Reading
from stitchboard.passes.samples.sources import Column, Data, find
from stitchboard.passes.samples.typed import sizes_in, typed_inputs


class Inputs(NamedTuple):
    values: dict[str, Any]  # as `prepare` takes them
    notes: list[str]


class Source(NamedTuple):
    """Where one input's values come from."""

    origin: Path | str  # a file or a folder, or numbers as they were typed
    reading: Reading = Reading()

    def keyed_by(self, name: str) -> "Source":
        """The source with its array of this name chosen, if it has one and none was chosen."""
        names = array_names(self.origin) if isinstance(self.origin, Path) else []
        array = self.reading.array or ((name,) if name in names else ())
        return self._replace(reading=replace(self.reading, array=array))


@dataclass(frozen=True)
class RunRequest:
    """The inputs for a run in the window. One without a source gets random values."""

    sources: Mapping[str, Source] = field(default_factory=dict)
    seed: int = 0
    sizes: Mapping[str, int] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()  # all of the model's, since lowering renames them
    sample: int | None = None  # the only one to run

    @property
    def text(self) -> str:
        origins = (source.origin for source in self.sources.values())
        names = dict.fromkeys(o.name if isinstance(o, Path) else "typed values" for o in origins)
        lead = "" if self.sample is None else f"sample {self.sample:,} of "
        return lead + listing(names) if names else f"random values, seed {self.seed}"

    def following(self, analysis: Analysis) -> "RunRequest":
        """The request for a model whose inputs may have been renamed. They go by position."""
        names, former = analysis.model.graph.index.fed_inputs, self.inputs or tuple(self.sources)
        if self.sources.keys() <= set(names) or len(former) != len(names):
            return self
        renamed = dict(zip(former, names, strict=True))
        sources = {renamed[name]: item.keyed_by(name) for name, item in self.sources.items()}
        return replace(self, sources=sources, inputs=tuple(names))

    def answered(self, question: Question, value: str) -> "RunRequest":
        """The request with the answer given to the source that was asked about, or else to all."""
        sources = {
            name: source._replace(reading=question.answered(source.reading, value))
            if name == question.input or question.input not in self.sources
            else source
            for name, source in self.sources.items()
        }
        return replace(self, sources=sources)


def _read(ports: Sequence[Port], data: Data, reading: Reading, progress: Progress) -> Inputs:
    found = find(data, ports, reading, False, progress)
    inputs, is_literal = Inputs({}, found.notes), not isinstance(data, Path)
    for port in ports:
        column = found.columns[port.name]
        inputs.values[port.name], note = fitted(port, column, reading, is_literal and column.is_own)
        inputs.notes.extend(filter(None, [note]))
    return inputs


def _completed(
    analysis: Analysis,
    inputs: Inputs,
    typed: Mapping[str, Any],
    seed: int,
    sizes: Mapping[str, int],
) -> Inputs:
    """The inputs with the typed ones, and random values for the rest."""
    values = inputs.values
    for name, numbers in typed_inputs(analysis, typed, values, sizes).items():
        values[name], _ = fitted(Port(analysis, name), Column(numbers, True), Reading(), True)
    values |= random_inputs(analysis, seed, {**sizes, **sizes_in(analysis, values)}, but=values)
    return inputs


def read_inputs(
    analysis: Analysis,
    data: Data | None,
    reading: Reading,
    progress: Progress,
    typed: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Inputs:
    """All inputs of a run: those that are `typed`, and the others from `data` or else random."""
    typed, inputs = typed or {}, Inputs({}, [])
    ports = [port for port in ports_of(analysis) if port.name not in typed]
    names = analysis.model.graph.index.input_names
    if isinstance(data, Mapping) and not reading.array and _is_keyed(data, ports, names):
        # The run checks the names, and takes sequences and values in place of initializers.
        arrays = [p for p in ports if p.name in data and p.facts.type.container is None]
        own = {port.name: data[port.name] for port in arrays}
        inputs = _read(arrays, own, reading, progress)
        inputs = Inputs({**data, **inputs.values}, inputs.notes)
        if any(port.name not in data for port in ports):
            return inputs
    elif not isinstance(data, Path | Mapping | None):
        raise InputError(f"Give the inputs as a dict of name to array. {expected_inputs(analysis)}")
    elif data is not None:
        inputs = _read(ports, data, reading, progress)
    return _completed(analysis, inputs, typed, seed, {})


def _is_keyed(data: Mapping[str, Any], ports: Sequence[Port], inputs: Collection[str]) -> bool:
    """Whether a dict is meant to have the inputs' names, and is no test set with its own."""
    folded = {port.name.lower() for port in ports}
    return data.keys() <= set(inputs) or {str(name).lower() for name in data} <= folded


def gather(analysis: Analysis, request: RunRequest, progress: Progress) -> Inputs:
    request, inputs = request.following(analysis), Inputs({}, [])
    ports = [port for port in ports_of(analysis) if port.name in request.sources]
    sources = [request.sources[port.name] for port in ports]
    if request.sample is not None and sources and isinstance(path := sources[0].origin, Path):
        arrays = tuple(name for source in sources for name in source.reading.array)
        feed = open_feed(analysis, path, replace(sources[0].reading, array=arrays), progress)
        if request.sample >= feed.count:
            raise InputError(f"{path.name} no longer has a sample {request.sample:,}.")
        return Inputs(feed.take(np.array([request.sample])), feed.notes)
    typed = {}
    for port, (origin, reading) in zip(ports, sources, strict=True):
        if isinstance(origin, str):
            typed[port.name] = origin
            continue
        try:
            values, notes = _read([port], origin, reading, progress)
        except Question as question:
            question.input = port.name
            raise
        inputs.values.update(values)
        inputs.notes.extend(notes)
    return _completed(analysis, inputs, typed, request.seed, request.sizes)
