"""The samples that a command or a call is given, with its choices of how to read them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from stitchboard.app.operations.arguments import ArgumentError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.samples.reading import Order, Reading, Scaling, full_scale_in
from stitchboard.passes.samples.request import read_inputs
from stitchboard.passes.samples.sources import Data

E = TypeVar("E", bound=StrEnum)
Names = str | Iterable[str]
_OR_DIVIDED = ", or 0..N to divide by N"


@dataclass(frozen=True)
class Samples:
    data: Data | None = None  # None for random values
    reading: Reading = field(default_factory=Reading)
    typed: Mapping[str, Any] = field(default_factory=dict)  # by input
    notes: list[str] = field(default_factory=list)  # how they were read, once they have been

    @property
    def is_random(self) -> bool:
        return self.data is None and not self.typed

    @property
    def files(self) -> list[Path]:
        return [self.data] if isinstance(self.data, Path) else []

    def read(self, analysis: Analysis, seed: int, progress: Progress) -> Mapping[str, Any]:
        inputs = read_inputs(analysis, self.data, self.reading, progress, self.typed, seed)
        self.notes[:] = inputs.notes
        return inputs.values


def _member(kind: type[E], text: str | None, keyword: str, more: str = "") -> E | None:
    by_text = {member.lower(): member for member in kind}
    if text is not None and text.lower() not in by_text:
        raise ArgumentError(f"give one of {listing(kind)}{more}, not {text!r}.", keyword)
    return None if text is None else by_text[text.lower()]


def _listed(given: Names) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else given
    return tuple(filter(None, (name.strip() for name in names)))


def samples_of(
    data: Data | None,
    array: Names = (),
    labels: str | int | None = None,
    scaling: str | None = None,
    layout: str | None = None,
    bgr: bool = False,
    feed: Mapping[str, Any] | None = None,
    features: Names = (),
    classes: Names = (),
    score: str | None = None,
) -> Samples:
    """Checks the arguments, which are named as the flags are."""
    full_scale = full_scale_in(scaling or "")
    reading = Reading(
        (array,) if isinstance(array, str) else tuple(array),
        "" if labels is None else str(labels),
        Scaling.UNIT if full_scale else _member(Scaling, scaling, "scaling", _OR_DIVIDED),
        _member(Order, layout, "layout"),
        bgr,
        _listed(classes),
        score or "",
        full_scale,
        _listed(features),
    )
    return Samples(data, reading, feed or {})
