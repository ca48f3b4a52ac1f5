"""Turns labels, be they numbers, names or one-hot rows, into the positions of the scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stitchboard.model.ir.tensor_data import Array, computable, is_real
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.wording import listing, number, plural
from stitchboard.passes.evaluation.heads import Head
from stitchboard.passes.samples.reading import ALPHABETICAL, BY_NUMBER, Question
from stitchboard.passes.samples.sources import as_texts

IGNORED = -2  # the class of a pixel that has no label
_VOID = 255  # as segmentation sets mark such pixels; others use a negative number
_WHOLE = re.compile(r"[-+]?\d{1,18}")


@dataclass(frozen=True, eq=False)
class Labels:
    values: Array  # samples × places, as the test set has them
    distinct: Array  # sorted
    positions: Array  # the class of each of those
    names: dict[int, str]  # by class, where it is not just the number
    is_guessed: bool = False  # names were put in an order that nobody gave
    notes: list[str] = field(default_factory=list)

    def take(self, indices: Array) -> Array:
        return np.asarray(self.positions[np.searchsorted(self.distinct, self.values[indices])])


def class_labels(given: Array, count: int) -> tuple[Array, int | None]:
    """The labels with a class in each place, and the classes that one-hot labels stood for."""
    values = computable(given) if is_real(given) else as_texts(given)
    if values.shape[:1] != (count,):
        lead = values.shape[:2] if values.ndim > 1 else ()
        if values.size == count:
            values = values.reshape(count)
        elif lead and lead[0] * lead[1] == count:  # in batches, as the inputs may be
            values = values.reshape(count, *values.shape[2:])
        else:
            raise InputError(
                f"There are {plural(count, 'sample')}, but the labels are "
                f"{shape_text(values.shape)}. Give one label for each sample."
            )
    if values.dtype.kind == "U":
        return values, None
    if values.dtype.kind == "f" and not (is_whole := values == np.rint(values)).all():
        raise InputError(
            f"The labels hold {values[~is_whole][0]:g}, so they are not classes. Give class "
            "numbers, names or one-hot rows; or the labels none, and a reference."
        )
    if values.ndim > 1 and values.min() >= -1 and values.max() == 1:
        for axis in (-1, 1):
            if values.shape[axis] > 1 and ((values == 1).sum(axis) == 1).all():
                return values.argmax(axis), values.shape[axis]
    return values.astype(np.uint8) if values.dtype.kind == "b" else values, None


def _text(label: object) -> str:
    return label if isinstance(label, str) else number(float(label))  # type: ignore[arg-type]


def _orders(texts: Sequence[str]) -> dict[str, list[str]]:
    orders = {ALPHABETICAL: sorted(texts)}
    if all(map(_WHOLE.fullmatch, texts)):
        orders = {BY_NUMBER: sorted(texts, key=int), **orders}
    return orders


def _ask(text: str, orders: dict[str, list[str]]) -> Question:
    by_title = {
        f"In the order {listing(order, 6)}": name for name, order in reversed(orders.items())
    }
    choices = {name: title for title, name in reversed(by_title.items())}
    asked = "Which order do the model's scores have?"
    if len(choices) == 1:
        only = listing(next(iter(orders.values())), 6)
        asked = f"Do the scores stand for {only}, in that order?"
    return Question(f"{text} {asked}", "classes", choices)


def labels_for(values: Array, head: Head, chosen: Sequence[str], stored: Sequence[str]) -> Labels:
    """`chosen` is the user's order of the classes, and `stored` the one in the test set."""
    values = values.reshape(len(values), -1)
    distinct = np.unique(values)
    texts, classes, notes = list(map(_text, distinct.tolist())), head.classes, []
    is_numbered = all(map(_WHOLE.fullmatch, texts))
    if is_numbered and head.places > 1 and set(texts) != {"-1", "1"}:
        is_binary_mask = classes == 2 and set(texts) == {"0", str(_VOID)}
        void = [t for t in texts if int(t) < 0 or int(t) == _VOID >= (classes or 0)]
        if (void := [t for t in void if t not in chosen]) and not is_binary_mask:
            notes.append(f"Places with the label {listing(void)} were left out.")
            texts = [text for text in texts if text not in void]
        if not texts:
            raise InputError(f"Every place has the label {listing(void)}, so none can be scored.")
    order, is_guessed = _order(
        texts, classes, chosen, stored, is_numbered, values.dtype.kind == "U"
    )
    position = {text: at for at, text in enumerate(order)} if order else {t: int(t) for t in texts}
    names = dict(enumerate(order or (stored if len(stored) == classes else ())))
    if is_guessed:
        notes.append(f"The classes were taken in the order {listing(order, 6)}.")
    positions = np.array([position.get(_text(label), IGNORED) for label in distinct.tolist()])
    return Labels(values, distinct, positions, names, is_guessed, notes)


def _order(
    texts: list[str],
    classes: int | None,
    chosen: Sequence[str],
    stored: Sequence[str],
    is_numbered: bool,
    is_text: bool,
) -> tuple[Sequence[str], bool]:
    """The labels in the order of the scores, or none if they are the positions themselves."""
    orders, is_complete = _orders(texts), len(texts) == classes
    are_positions = is_numbered and all(0 <= int(text) < (classes or np.inf) for text in texts)
    found = listing(orders.get(BY_NUMBER, orders[ALPHABETICAL]), 6)
    has = f"The test set has {plural(len(texts), 'label')} ({found})"
    scores = f"the model tells apart {classes:,} classes" if classes else "the model gives numbers"
    if len(chosen) == 1 and chosen[0] in (BY_NUMBER, ALPHABETICAL):
        if chosen[0] == BY_NUMBER and are_positions:
            return (), False
        if chosen[0] in orders and (is_complete or classes is None):
            return orders[chosen[0]], False
    elif chosen:
        if len(set(chosen)) != len(chosen) or len(chosen) != (classes or len(chosen)):
            given = f"{plural(len(set(chosen)), 'different name')} were given for the classes"
            raise InputError(f"{given}, and {scores}. Name each once, in the order of the scores.")
        if missing := [text for text in texts if text not in chosen]:
            raise InputError(f"The classes lack the label {listing(missing)}. Name every one.")
        return chosen, False
    elif are_positions:
        # torchvision and Keras sort the folders 0, 1, 2, … 10 as text.
        if is_text and is_complete and orders[BY_NUMBER] != orders[ALPHABETICAL]:
            raise _ask(f"{has}, and a training script may have sorted them as text.", orders)
        return (), False
    elif set(stored) >= set(texts) and len(stored) == (classes or len(stored)):
        return stored, False
    elif is_complete and (not is_numbered or set(texts) in ({"-1", "1"}, {"0", str(_VOID)})):
        return orders[ALPHABETICAL], not is_numbered
    elif is_complete:
        offered = orders if is_text else {BY_NUMBER: orders[BY_NUMBER]}
        raise _ask(f"{has}, and the scores are counted from 0.", offered)
    raise InputError(
        f"{has}, and {scores}. Check that they belong together, or name the classes in the order "
        "of the scores: --classes A,B,C (in Python, classes=; in the window, Classes)."
    )
