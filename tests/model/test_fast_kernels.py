"""The kernels' short cuts for large tensors give what plain counting and integers give."""

import numpy as np
import pytest

import stitchboard
from stitchboard.model.ops.kernels import thresholds_reached
from support.builders import dense_pair


def staircase(kind, random, rows, steps):
    even = np.arange(steps) * random.uniform(0.01, 40, (rows, 1)) - random.uniform(0, 90, (rows, 1))
    return {
        "even": even,
        "clipped": np.clip(np.ceil(even), -20, 700),
        "flat": np.full((rows, steps), 3.0),
        "uneven": random.normal(size=(rows, steps)) ** 5,
        "unreachable": np.where(even > 50, np.inf, even),
    }[kind].astype(np.float32)


@pytest.mark.parametrize("kind", ["even", "clipped", "flat", "uneven", "unreachable"])
@pytest.mark.parametrize(
    ("rows", "steps", "axis"), [(6, 63, -1), (6, 63, 1), (1, 40, -1), (6, 7, 3)]
)
def test_thresholds_are_counted(kind, rows, steps, axis):
    random = np.random.default_rng(steps)
    table = staircase(kind, random, rows, steps)
    table.flags.writeable = False
    edges = random.choice(table.ravel(), (80, 6, 6, 6))
    values = np.nextafter(edges, edges + random.integers(-1, 2, edges.shape).astype(np.float32))
    values.flat[:4] = np.nan, np.inf, -np.inf, 1e30
    counted = (np.moveaxis(values, axis, -1)[..., None] >= table).sum(-1)
    assert np.array_equal(thresholds_reached(values, table, axis), np.moveaxis(counted, -1, axis))


def test_sums_beyond_float32_are_exact():
    document = stitchboard.open(dense_pair())
    layer = next(iter(document._workspace.analyse().main.layers.values()))
    values, weights = (
        np.float32([[2**24, 1, 1, 1, -(2**24), 0, 0, 0]]),
        np.ones((8, 12), np.float32),
    )
    thresholds = np.tile(np.float32([2, 3, 4]), (12, 1))
    assert layer.run([values, weights, thresholds])[0].tolist() == [[2 + layer.bias] * 12]
