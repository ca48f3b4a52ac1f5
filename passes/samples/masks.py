"""Reads a folder of masks as the labels of pictures, matched by file name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from stitchboard.model.formats.pictures import picture_size, pictures_by_class, read_mask
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing

_ENDING = re.compile(r"[-_.][A-Za-z]+$")  # as in 17_mask


def _key(path: Path, root: Path) -> str:
    return path.relative_to(root).with_suffix("").as_posix()


def masks_for(
    pictures: Sequence[Path], root: Path, folder: Path, size: tuple[int, int], progress: Progress
) -> Array:
    """The mask of each picture under `root`. One of its picture's size is stretched with it."""
    named, ended = defaultdict[str, list[Path]](list), defaultdict[str, list[Path]](list)
    for path in chain.from_iterable(pictures_by_class(folder, progress).values()):
        named[key := _key(path, folder)].append(path)
        ended[_ENDING.sub("", key)].append(path)
    masks: list[Array] = []
    for picture in pictures:
        progress.report("Reading the masks", len(masks) / len(pictures))
        found = named.get(key := _key(picture, root)) or ended.get(key, [])
        if len(found) != 1:
            has = listing(path.name for path in found) if found else "no mask"
            raise InputError(
                f"{folder} has {has} for {picture.name}. Give each picture one mask, with its name."
            )
        is_alike = picture_size(found[0]) == picture_size(picture)
        masks.append(read_mask(found[0], size if is_alike else None))
        if masks[-1].shape != masks[0].shape:
            raise InputError(
                f"{found[0]} is {shape_text(masks[-1].shape)}, unlike the other masks. Give each "
                "the size of its picture, or all the size of the model's output."
            )
    return np.stack(masks)
