"""The order in which a table's columns feed a model, which has no names for its features."""

import re
from collections import defaultdict
from collections.abc import Sequence

from stitchboard.model.support.errors import InputError
from stitchboard.model.support.wording import listing
from stitchboard.passes.samples.reading import AS_WRITTEN, BY_NUMBER, Question

_NUMBERED = re.compile(r"(\D*)(\d{1,9})(\D*)")


def feature_order(headings: Sequence[str], chosen: Sequence[str]) -> list[int]:
    """The places of the headings in the model's order. Raises Question if they put it in doubt."""
    as_written, by_number = list(range(len(headings))), _by_number(headings)
    named: dict[tuple[str, ...], list[int]] = {(AS_WRITTEN,): as_written, (BY_NUMBER,): by_number}
    if chosen:
        return named.get(tuple(chosen)) or _as_named(headings, chosen)
    if by_number == as_written:
        return as_written
    # Training may have read this very file, so sorting them could be as wrong as leaving them.
    first = next(at for at in as_written if by_number[at] != at)
    lead = "…, " * bool(first)
    raise Question(
        f"The column {headings[first]} stands before {headings[by_number[first]]}, and a model "
        "does not name its features. In which order was it trained on them?",
        "features",
        {
            BY_NUMBER: f"By number: {lead}{listing((headings[at] for at in by_number[first:]), 4)}",
            AS_WRITTEN: f"As in the file: {lead}{listing(headings[first:], 4)}",
        },
    )


def _by_number(headings: Sequence[str]) -> list[int]:
    """Headings that differ only in a number are sorted among their own places. The rest stay."""
    series = defaultdict[tuple[str, str], list[tuple[int, int]]](list)
    for at, heading in enumerate(headings):
        if parts := _NUMBERED.fullmatch(heading.lower()):
            series[parts[1], parts[3]].append((int(parts[2]), at))
    order = list(range(len(headings)))
    for members in series.values():
        if len(dict(members)) == len(members):  # a series that starts again has no one order
            for (_, place), (_, source) in zip(members, sorted(members), strict=True):
                order[place] = source
    return order


def _as_named(headings: Sequence[str], names: Sequence[str]) -> list[int]:
    places = {heading.lower(): at for at, heading in enumerate(headings)}
    order = [places.get(name.lower(), -1) for name in names]
    if sorted(order) != list(range(len(headings))):
        has = f"are {listing(headings, 12)}" if any(headings) else "have no headings"
        raise InputError(
            f"The features were given as {listing(names, 12)}, but the table's {has}. "
            "Name each once, in the model's order."
        )
    return order
