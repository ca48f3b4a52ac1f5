"""A result in sentences, for the command and the window."""

from collections.abc import Iterator

from stitchboard.model.support.wording import number, plural
from stitchboard.passes.comparison.noise import decibels
from stitchboard.passes.evaluation.evaluate import Accuracy


def percent(share: float | None) -> str:
    """A share to two decimals. Only all or nothing is shown as 100% or 0%."""
    if share is None:
        return ""
    shown = min(max(share, 0.0001), 0.9999) if 0 < share < 1 else share
    return f"{100 * shown:.2f}%"


def score_line(result: Accuracy) -> str:
    score = result.score
    samples = plural(score.samples, "sample") + " in RTL" * (result.rtl is not None)
    if score.top1 is None:
        return f"Ran {samples}, which have no labels."
    top5 = (
        ""
        if score.top5 is None or (score.head.classes or 6) <= 5
        else f", top-5 {percent(score.top5)}"
    )
    over = f"{score.counted:,} labels of " if score.head.places > 1 else ""
    return f"Top-1 {percent(score.top1)}{top5}, on {over}{samples}."


def further_lines(result: Accuracy) -> Iterator[str]:
    if (reference := result.reference) is not None:
        own = reference.score.top1
        scores = "" if own is None else f", which scores {percent(own)}"
        yield f"{percent(reference.share)} of the answers agree with {reference.name}{scores}."
        if (noise := reference.noise) is not None and not noise.error:
            yield "The outputs are equal."
        elif noise is not None:
            yield (
                f"The output has an SQNR of {decibels(noise.sqnr_db)}, a cosine of "
                f"{noise.cosine:.6f}, and differs by up to {number(noise.largest)}."
            )
    if result.rtl is not None:
        yield result.rtl.text
