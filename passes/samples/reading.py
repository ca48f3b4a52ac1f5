"""How to read a test set where it leaves room for doubt, and the questions that settle that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from stitchboard.model.support.errors import InputError
from stitchboard.model.support.wording import listing

NO_LABELS = "none"
# Orders of classes and of features.
BY_NUMBER, ALPHABETICAL, AS_WRITTEN = "by-number", "alphabetical", "as-written"


class Scaling(StrEnum):
    """The range that pixels are brought to, from 0 to 255 or from 0 to 1."""

    NONE = "none"
    UNIT = "0..1"
    SIGNED = "-1..1"
    BYTES = "0..255"
    SIGNED_BYTES = "-128..127"
    IMAGENET = "imagenet"
    INTEGERS = "integers"

    @property
    def title_text(self) -> str:
        return _TITLES.get(self) or self.replace("..", " to ")


_TITLES = {
    Scaling.NONE: "As they are",
    Scaling.IMAGENET: "ImageNet mean and std",
    Scaling.INTEGERS: "The input's own integers",
}
_UP_TO = re.compile(r"0\.\.(\d{1,9}(?:\.\d{1,9})?)")


def full_scale_in(text: str) -> float | None:
    """The N of a scaling 0..N, which says that the values run to N and are divided by it."""
    match = None if text in list(Scaling) else _UP_TO.fullmatch(text)
    return float(match[1]) or None if match else None


def divided_title(full_scale: float) -> str:
    return f"0 to 1, dividing by {full_scale:g}"


class Order(StrEnum):
    FIRST = "NCHW"
    LAST = "NHWC"

    @property
    def title_text(self) -> str:
        return f"Channels {self.name.lower()} ({self})"


@dataclass(frozen=True)
class Reading:
    """The user's choices, named as the flags are. What is left out is worked out, or asked."""

    array: tuple[str, ...] = ()  # of a .npz, in the order of the model's inputs
    labels: str = ""  # an array, a column, a file, or NO_LABELS
    scaling: Scaling | None = None
    layout: Order | None = None  # of the side that does not show it, such as a flat row
    bgr: bool = False
    classes: tuple[str, ...] = ()  # the labels in the order of the scores, or an order's name
    score: str = ""  # the output that is scored
    full_scale: float | None = None  # what Scaling.UNIT brings to 1, in place of 255
    features: tuple[str, ...] = ()  # a table's headings in the model's order, or an order's name


class Question(InputError):
    """An ambiguity. The window asks it, and a command names the flag that answers it."""

    def __init__(
        self, text: str, keyword: str, choices: Mapping[str, str], settled: tuple[str, ...] = ()
    ) -> None:
        """`choices` has each value with its title. `settled` are the arrays before this one."""
        self.text, self.keyword, self.choices, self.settled = text, keyword, dict(choices), settled
        self.input = ""  # the input that it concerns, if it is about one
        before = "".join(f"--{keyword} {name} " for name in settled)
        super().__init__(
            f"{text} Answer with {before}--{keyword} (in Python, {keyword}=) and one of: "
            f"{listing(choices, 12)}."
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Question, (self.text, self.keyword, self.choices, self.settled)

    def answered(self, reading: Reading, value: str) -> Reading:
        match self.keyword:
            case "array":
                return replace(reading, array=(*self.settled, value))
            case "scaling":
                full_scale = full_scale_in(value)
                scaling = Scaling.UNIT if full_scale else Scaling(value)
                return replace(reading, scaling=scaling, full_scale=full_scale)
            case "layout":
                return replace(reading, layout=Order(value))
            case "classes":
                return replace(reading, classes=tuple(value.split(",")))
            case "features":
                return replace(reading, features=(value,))
            case "score":
                return replace(reading, score=value)
        return replace(reading, labels=value)
