"""Scores a test set on the board, and measures frames per second.

python3 score.py test.npz    # with arrays such as inputs and labels
python3 score.py             # only the speed
"""

from __future__ import annotations

import argparse
import math
import sys
import time
import zipfile
from typing import Any

import numpy as np
from driver import Accelerator, AcceleratorError, scale_fault

Array = Any
Entry = Any  # a part of design.json

_INPUT_NAMES = ("inputs", "x_test", "test_x", "test_images", "images", "x", "input", "data")
_LABEL_NAMES = ("labels", "y_test", "test_y", "test_labels", "targets", "y", "label", "target")
_UNDO = {"Sub": np.add, "Mul": np.divide, "Div": np.multiply}
_SPEED_VALUES = 1 << 20  # in the batch that is made up when there is no test set


def _find(names: list[str], wanted: list[str]) -> str | None:
    by_lower = {name.lower(): name for name in names}
    return next((by_lower[name.lower()] for name in wanted if name.lower() in by_lower), None)


def read_test_set(options: argparse.Namespace, inputs: list[Entry]) -> tuple[list[Array], Array]:
    """An array for each input, and the labels or None."""
    with open(options.data, "rb") as stream:
        if not zipfile.is_zipfile(stream):
            raise ValueError(f"{options.data} is no .npz file. Write one with numpy.savez.")
    with np.load(options.data) as stored:
        names, usual = list(stored.files), list(_INPUT_NAMES) * (len(inputs) == 1)
        keys = options.inputs or [_find(names, [item["name"], *usual]) for item in inputs]
        others = [name for name in names if name not in keys]
        label = options.labels or _find(others, list(_LABEL_NAMES))
        if len(keys) != len(inputs) or not {*keys, *filter(None, [label])} <= set(names):
            raise ValueError(
                f"{options.data} has the arrays {names}. Choose one for each of "
                f"{[item['name'] for item in inputs]} with --inputs, and the labels with --labels."
            )
        arrays, labels = [stored[key] for key in keys], stored[label] if label else None
    counts = [len(x) if x.ndim else 0 for x in (*arrays, labels) if x is not None]
    if len(set(counts)) > 1 or not counts[0]:
        raise ValueError(f"The arrays must have one length above 0, but have {counts}.")
    return arrays, labels


def shaped(samples: Array, item: Entry) -> Array:
    """Samples in the shape that the input takes. They may be flat, or have channels elsewhere."""
    shape = item["shape"][1:]
    ours, theirs = ([size for size in s if size != 1] for s in (shape, samples.shape[1:]))
    samples = samples.reshape(len(samples), *theirs)
    is_flat = min(len(ours), len(theirs)) <= 1 and math.prod(ours) == math.prod(theirs)
    if ours == theirs or is_flat:
        return samples.reshape(len(samples), *shape)
    for source, target in ((-1, 1), (1, -1)) if len(theirs) == 3 else ():
        if list((moved := np.moveaxis(samples, source, target)).shape[1:]) == ours:
            return moved.reshape(len(samples), *shape)
    raise ValueError(f"A sample has the shape {theirs}, but {item['name']} takes {shape}.")


def divisor_for(samples: Array, name: str, form: Entry, options: argparse.Namespace) -> Any:
    """What makes the samples the export's real values, or None if they go in as they are."""
    if samples.dtype.kind not in "biuf":
        raise ValueError(f"The samples for {name} must be numbers, not {samples.dtype}.")
    if options.as_is and form["takes_integers"]:
        return None
    low, high = float(samples.min()), float(samples.max())
    fault = scale_fault(samples, form, options.divide)
    if fault and form["takes_pixels"] and not options.divide:
        least, most = form["integers"]
        if least <= low and high <= most and all((x == np.rint(x)).all() for x in samples):
            return None
    if fault:
        divided = f"divided by {options.divide:g} " if options.divide else ""
        said = f"The samples for {name} run from {low:g} to {high:g}, and {divided}they {fault}."
        if not (options.anyway or options.as_is):
            could_be_pixels = low >= 0 and 1 < high <= 255
            advice = (
                "Give --divide 255 for pixels" if could_be_pixels else "Give the export's values"
            )
            advice = "Correct --divide or leave it out" if options.divide else advice
            raise ValueError(f"{said} {advice}, or add --anyway.")
        print(f"Warning: {said}", file=sys.stderr)
    return options.divide or (1 if "steps" in form else None)


def scaled(samples: Array, form: Entry, divisor: Any) -> Array:
    if divisor is None:
        return samples
    samples = samples.astype(np.float32) / np.float32(divisor)
    if "steps" not in form:
        return samples
    for op, operand in reversed(form["steps"]):
        samples = _UNDO[op](samples.astype(np.float64), np.array(operand))
    return np.clip(np.rint(samples), *form["integers"])


def count_right(output: Array, labels: Array, classes: Entry) -> int:
    """How many labels the best class matches. `output` is samples x places x values x places."""
    if classes["kind"] == "ranked":
        best = output[:, :, 0]
    elif classes["kind"] == "single":  # a probability, or else a logit, of the class 1
        is_probability = output.min() >= 0 and output.max() <= 1
        best, labels = output[:, :, 0] > 0.5 * is_probability, labels > 0
    else:
        best = output.argmax(2)
        if labels.size == output.size:  # one-hot
            labels = labels.reshape(output.shape).argmax(2)
    if best.size != labels.size or labels.dtype.kind not in "biuf":
        found = f"{labels.size:,} labels of {labels.dtype}"
        raise ValueError(f"There are {found} for {best.size:,} answers. Give a number for each.")
    return int((best.ravel() == labels.ravel()).sum())


def made_up(inputs: list[Entry]) -> list[Array]:
    count = max(2, min(1000, _SPEED_VALUES // max(math.prod(item["shape"]) for item in inputs)))
    return [np.ones((count * i["shape"][0], *i["shape"][1:]), i["dtype"]) for i in inputs]


def score(accelerator: Any, options: argparse.Namespace) -> None:
    design = accelerator.design
    accelerator.warns = False  # the whole test set is judged here, and not each batch
    inputs, forms = design["inputs"], design["scoring"]["inputs"]
    classes, together = design["scoring"]["classes"], inputs[0]["shape"][0]
    arrays, labels = read_test_set(options, inputs) if options.data else (made_up(inputs), None)
    divisors = [
        divisor_for(x, item["name"], form, options) if options.data else None
        for x, item, form in zip(arrays, inputs, forms)
    ]
    if labels is not None and classes is None:
        raise ValueError("The model's first output holds no classes to score.")
    count, step = len(arrays[0]), max(options.batch // together, 1) * together
    right, seconds, before = 0, 0.0, accelerator.transfer_seconds
    for start in range(0, count, step):
        size = min(step, count - start)
        chosen = start + np.arange(size + -size % together) % size  # a whole number of batches
        batch = [
            scaled(shaped(x[chosen], item), form, divisor)
            for x, item, form, divisor in zip(arrays, inputs, forms, divisors)
        ]
        started = time.perf_counter()
        result = accelerator.run(*batch)
        seconds += time.perf_counter() - started
        if labels is not None:
            output = result[0] if isinstance(result, tuple) else result
            output = output.reshape(-1, *classes["sizes"])[:size]
            right += count_right(output, labels[start : start + size], classes)
    if labels is not None:
        total = count * classes["sizes"][0] * classes["sizes"][2]
        print(f"Top-1 accuracy: {right / total:.2%} ({right:,} of {total:,})")
    elif options.data:
        print("No labels were found. Name their array with --labels.")
    alone = count / (accelerator.transfer_seconds - before)
    estimate = design["clock_mhz"] * 1e6 / design["cycles_per_frame"] * together
    print(f"{count / seconds:,.1f} frames/s in all, over {count:,} frames")
    print(f"{alone:,.1f} frames/s in transfers alone; the estimate is {estimate:,.1f}")


def main(arguments: list[str] | None = None, accelerator: Any = None) -> int:
    parser = argparse.ArgumentParser(description="Scores a test set, and measures the speed.")
    parser.add_argument("data", nargs="?", help="a .npz file; without one, only speed is measured")
    parser.add_argument("--inputs", nargs="+", metavar="NAME", help="the array for each input")
    parser.add_argument("--labels", metavar="NAME", help="the array of class numbers")
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument("--divide", type=float, metavar="N", help="gives the export's own values")
    scale.add_argument("--as-is", action="store_true", help="the input takes these very values")
    parser.add_argument("--anyway", action="store_true", help="scores samples on a doubtful scale")
    parser.add_argument("--batch", type=int, default=1000, help="samples at a time (1000)")
    options = parser.parse_args(arguments)
    for flag, value in (("--divide", options.divide), ("--batch", options.batch)):
        if value is not None and not 0 < value < math.inf:
            parser.error(f"{flag} must be a number above 0, not {value:g}")
    try:
        score(accelerator or Accelerator(), options)
    except (AcceleratorError, OSError, ValueError, zipfile.BadZipFile) as fault:
        print(f"Error: {fault}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
