"""Scores a test set on the board, and measures frames per second.

python3 score.py test.npz    # with arrays such as inputs and labels
python3 score.py             # only the speed
"""

from __future__ import annotations

import argparse
import sys
import time
import zipfile
from typing import Any

import numpy as np
from driver import Accelerator, AcceleratorError

Array = Any
Entry = Any  # a part of design.json

_INPUT_NAMES = ("inputs", "x_test", "test_x", "test_images", "images", "x", "input", "data")
_LABEL_NAMES = ("labels", "y_test", "test_y", "test_labels", "targets", "y", "label", "target")
_UNDO = {"Add": np.subtract, "Sub": np.add, "Mul": np.divide, "Div": np.multiply}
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


def in_model_form(samples: Array, item: Entry, is_real: bool) -> Array:
    """Samples in the shape that the input takes, and as its integers if they are real values."""
    shape = item["shape"][1:]
    ours, theirs = ([size for size in s if size != 1] for s in (shape, samples.shape[1:]))
    if ours != theirs and len(ours) == len(theirs) == 3:  # channels at the other end
        samples = samples.reshape(len(samples), *theirs)
        if ours == [theirs[2], *theirs[:2]]:
            samples, theirs = np.moveaxis(samples, 3, 1), ours
        elif ours == [*theirs[1:], theirs[0]]:
            samples, theirs = np.moveaxis(samples, 1, 3), ours
    if np.prod(ours) != np.prod(theirs) or (ours != theirs and min(len(ours), len(theirs)) > 1):
        raise ValueError(f"A sample has the shape {theirs}, but {item['name']} takes {shape}.")
    samples = samples.reshape(len(samples), *shape)
    if not is_real:
        return samples
    encoding = item["encoding"]
    for op, operand in reversed(encoding["steps"]):
        samples = _UNDO[op](samples, np.array(operand))
    return np.clip(np.rint(samples), encoding["lowest"], encoding["highest"])


def holds_real_values(samples: Array, item: Entry) -> bool:
    """Whether the samples are those of the export, for an input that now takes integers."""
    if "encoding" not in item or samples.dtype.kind != "f":
        return False
    low, high = item["encoding"]["real_range"]
    is_inside = low - 1e-3 <= samples.min() and samples.max() <= high + 1e-3
    return bool(is_inside or not np.array_equal(samples, np.rint(samples)))


def count_right(output: Array, labels: Array, item: Entry) -> tuple[int, int]:
    """How many labels the best class matches, and how many labels there are."""
    axis = item["class_axis"]
    if item["holds_classes"]:
        best = output.take(0, axis)
    elif output.shape[axis] == 1:  # one score for two classes
        best, labels = output > item["boundary"], labels > 0
    else:
        best = output.argmax(axis)
        if labels.shape == output.shape:  # one-hot
            labels = labels.argmax(axis)
    if best.size != labels.size:
        raise ValueError(f"There are {labels.size:,} labels for {best.size:,} answers.")
    return int((best.ravel() == labels.ravel()).sum()), labels.size


def made_up(design: Entry) -> list[Array]:
    count = max(2, min(1000, _SPEED_VALUES // max(np.prod(i["shape"]) for i in design["inputs"])))
    return [np.ones((count * i["shape"][0], *i["shape"][1:]), i["dtype"]) for i in design["inputs"]]


def score(accelerator: Any, options: argparse.Namespace) -> None:
    design = accelerator.design
    inputs, first = design["inputs"], design["outputs"][0]
    arrays, labels = read_test_set(options, inputs) if options.data else (made_up(design), None)
    are_real = [holds_real_values(x, item) for x, item in zip(arrays, inputs)]
    count, together = len(arrays[0]), inputs[0]["shape"][0]
    step = max(options.batch // together, 1) * together
    right = total = 0
    seconds, before = 0.0, accelerator.transfer_seconds
    for start in range(0, count, step):
        size = min(step, count - start)
        chosen = start + np.arange(size + -size % together) % size  # a whole number of batches
        batch = [in_model_form(x[chosen], *form) for x, *form in zip(arrays, inputs, are_real)]
        started = time.perf_counter()
        result = accelerator.run(*batch)
        seconds += time.perf_counter() - started
        if labels is not None:
            output = result[0] if isinstance(result, tuple) else result
            output = output.reshape(len(chosen), *first["shape"][1:])[:size]
            found = count_right(output, labels[start : start + size], first)
            right, total = right + found[0], total + found[1]
    if labels is not None:
        print(f"Top-1 accuracy: {right / total:.2%} ({right:,} of {total:,})")
    elif options.data:
        print("No labels were found. Name their array with --labels.")
    in_transfers = accelerator.transfer_seconds - before
    estimate = design["clock_mhz"] * 1e6 / design["cycles_per_frame"] * together
    print(f"{count / seconds:,.1f} frames/s in all, over {count:,} frames")
    print(
        f"{count / in_transfers:,.1f} frames/s in transfers alone; the estimate is {estimate:,.1f}"
    )


def main(arguments: list[str] | None = None, accelerator: Any = None) -> int:
    parser = argparse.ArgumentParser(description="Scores a test set, and measures the speed.")
    parser.add_argument("data", nargs="?", help="a .npz file; without one, only speed is measured")
    parser.add_argument("--inputs", nargs="+", metavar="NAME", help="the array for each input")
    parser.add_argument("--labels", metavar="NAME", help="the array of class numbers")
    parser.add_argument("--batch", type=int, default=1000, help="samples at a time (1000)")
    options = parser.parse_args(arguments)
    try:
        score(accelerator or Accelerator(), options)
    except (AcceleratorError, OSError, ValueError, zipfile.BadZipFile) as fault:
        print(f"Error: {fault}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
