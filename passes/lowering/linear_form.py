"""A tensor as a scale and a bias of an earlier one."""

from typing import NamedTuple

import numpy as np

from stitchboard.model.ir.tensor_data import Array
from stitchboard.passes.lowering.algebra import read_affine
from stitchboard.passes.lowering.rule import Site


class LinearForm(NamedTuple):
    """`source` · `scale` + `bias`, with operands at the tensor's rank."""

    source: str
    scale: Array
    bias: Array


def linear_form(site: Site, tensor: str) -> LinearForm:
    """The tensor in terms of what stands before all its Muls and Adds with constants."""
    scale = np.ones((1,) * len(site.shape(tensor)))
    bias = 0 * scale
    while affine := read_affine(site, site.network.producer(tensor)):
        tensor = affine.source
        if affine.is_mul:
            scale = scale * affine.constant
        else:
            bias = bias + scale * affine.constant
    return LinearForm(tensor, scale, bias)
