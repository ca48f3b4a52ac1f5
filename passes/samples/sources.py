"""Finds a model's inputs and the labels in arrays, a table, or a folder of pictures."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isqrt, prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stitchboard.model.formats.arrays import UNNAMED, array_shapes, read_arrays
from stitchboard.model.formats.pictures import (
    MOST_PIXELS,
    is_picture,
    picture_size,
    pictures_by_class,
    read_picture,
)
from stitchboard.model.formats.tables import Table, is_table, read_table
from stitchboard.model.ir.tensor_data import Array
from stitchboard.model.ir.value_types import shape_text
from stitchboard.model.support.errors import InputError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, nearest, plural
from stitchboard.passes.execution.inputs import expected_inputs
from stitchboard.passes.samples.axes import Sizes, could_feed
from stitchboard.passes.samples.feature_order import feature_order
from stitchboard.passes.samples.masks import masks_for
from stitchboard.passes.samples.outputs import class_count
from stitchboard.passes.samples.ports import PICTURE_CHANNELS, Port
from stitchboard.passes.samples.reading import NO_LABELS, Order, Question, Reading

Data = Path | Mapping[str, Any]
_LABEL_WORDS = {"label", "labels", "y", "ys", "target", "targets", "class", "classes", "category"}
_LABEL_WORDS |= {"gt", "truth", "mask", "masks"}
_NAMES_OF_CLASSES = ("class_names", "classes", "label_names", "target_names")
_INDEX_WORDS = {"id", "idx", "index", "unnamed", "file", "filename", "name", "path"}
_SPLITS = ("test", "val", "valid", "validation", "train")


@dataclass(frozen=True, eq=False)
class Pictures:
    """Pictures that are read when they are needed, as samples × height × width × channels."""

    paths: Sequence[Path]
    frame: tuple[int, int, int]
    progress: Progress

    @property
    def shape(self) -> Sizes:
        return len(self.paths), *self.frame

    def take(self, indices: Array) -> Array:
        frames = np.empty((len(indices), *self.frame), np.uint8)
        for place, index in enumerate(indices):
            self.progress.report(self.progress.stage, self.progress.fraction)
            frames[place] = read_picture(self.paths[index], *self.frame)
        return frames


class Column(NamedTuple):
    """The samples for one input."""

    values: Array | Pictures
    is_own: bool = False  # it has the input's name or none, so it may be in the input's form


@dataclass
class Found:
    columns: dict[str, Column]  # by input
    labels: Array | None = None
    class_names: tuple[str, ...] = ()  # in the order of the scores, if the test set says it
    arrays: tuple[str, ...] = ()  # the names that the columns have in a .npz
    notes: list[str] = field(default_factory=list)


def find(
    data: Data, ports: Sequence[Port], reading: Reading, with_labels: bool, progress: Progress
) -> Found:
    """The columns for `ports`, and the labels if they are wanted and the data has some."""
    from_file = with_labels and _is_label_file(reading.labels)
    wants_labels = with_labels and not from_file and reading.labels != NO_LABELS
    if reading.features and not (isinstance(data, Path) and is_table(data)):
        raise InputError("Only a CSV file has features to put in order. Leave that choice out.")
    if not isinstance(data, Path):
        arrays = {str(name): _as_array(name, value) for name, value in data.items()}
        shapes = {name: values.shape for name, values in arrays.items()}
        found = _Arrays("The data", shapes, lambda _: arrays, reading).find(ports, wants_labels)
    elif data.is_dir() or is_picture(data):
        found = _in_pictures(data, _lone(data, ports), reading, wants_labels, progress)
    elif is_table(data):
        found = _in_table(data, _lone(data, ports), reading, wants_labels, progress)
    else:
        found = _in_array_file(data, ports, reading, wants_labels)
    if from_file:
        found.labels = _labels_in(Path(reading.labels).expanduser(), progress)
    return found


def _as_array(name: object, value: Any) -> Array:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as cause:
        raise InputError(f"The input {name} is not an array: {cause}") from None


def _lone(path: Path, ports: Sequence[Port], what: str = "samples for one input") -> Port:
    if len(ports) != 1:
        takes = expected_inputs(ports[0].analysis) if ports else "The model takes no other input."
        raise InputError(f"{path.name} holds {what}. Give a .npz file with names. {takes}")
    return ports[0]


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _is_label_name(name: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(_words(name)) or name == "arr_1"


def _is_label_file(name: str) -> bool:
    return is_table(Path(name)) or Path(name).suffix.lower() in (".npy", ".npz")


def _labels_in(path: Path, progress: Progress) -> Array:
    if not is_table(path):
        arrays = read_arrays(path)
        names = list(arrays) if len(arrays) == 1 else list(filter(_is_label_name, arrays))
        if len(names) != 1:
            raise InputError(f"{path.name} has {listing(arrays)}. Give a file of labels alone.")
        return arrays[names[0]]
    table = read_table(path, progress)
    columns = range(len(table.headings))
    if len(table.texts) == len(columns):  # in a table of text, only a name shows the header
        for words in table.texts.values():
            if _is_label_name(words[0]) and words[0] not in words[1:]:
                return np.array(words[1:])
        return np.array(table.texts[columns[-1]])
    kept = [at for at in columns if _is_label_name(table.headings[at])]
    kept = kept or [at for at in columns if not _is_index(table, at)] or [0]
    return _column(table, kept[0]) if len(kept) == 1 else table.numbers[:, kept]


# Arrays


def _in_array_file(path: Path, ports: Sequence[Port], reading: Reading, labelled: bool) -> Found:
    shapes = array_shapes(path)
    if list(shapes) not in ([], ["arr_0"]):
        arrays = _Arrays(path.name, shapes, lambda names: read_arrays(path, names), reading)
        return arrays.find(ports, labelled)
    values = read_arrays(path)[UNNAMED]
    port = _lone(path, ports, "one array without a name")
    if labelled and reading.labels:
        raise InputError(f"{path.name} holds one array. Give the labels as a .npy or CSV file.")
    return Found({port.name: Column(values, is_own=True)})


def _split_of(name: str) -> set[str]:
    return _words(name).intersection(_SPLITS)


@dataclass(frozen=True)
class _Arrays:
    """Named arrays, of which only those that are needed are read."""

    title: str
    shapes: Mapping[str, Sizes | None]  # None: reading it will say what is wrong
    read: Callable[[set[str]], Mapping[str, Array]]
    reading: Reading

    def find(self, ports: Sequence[Port], wants_labels: bool) -> Found:
        if len(self.reading.array) > len(ports):
            raise InputError(
                f"{plural(len(self.reading.array), 'array')} were chosen, and "
                f"{plural(len(ports), 'input')} need one. Choose one for each, in their order."
            )
        chosen = list(map(self._known, self.reading.array))
        for port in ports[len(chosen) :]:
            chosen.append(self._for_input(port, ports, chosen))
        label = self._for_labels(chosen, ports) if wants_labels and chosen else None
        spare = (name for name in _NAMES_OF_CLASSES if name not in (*chosen, label))
        naming = next((name for name in spare if label and self.shapes.get(name)), None)
        arrays = self.read({*chosen, *filter(None, (label, naming))})
        pairs = list(zip(ports, chosen, strict=True))
        found = Found({port.name: Column(arrays[key], key == port.name) for port, key in pairs})
        found.arrays, found.labels = tuple(chosen), arrays[label] if label else None
        if naming and arrays[naming].dtype.kind in "SU":
            found.class_names = tuple(as_texts(arrays[naming].reshape(-1)).tolist())
        if len(self.shapes) > len(chosen) + 1 and any(port.name != key for port, key in pairs):
            labelled = f", labelled by {label}" if label else ""
            found.notes.append(f"The samples are {listing(chosen)}{labelled}.")
        return found

    def _known(self, name: str) -> str:
        if name not in self.shapes:
            hint = nearest(name, self.shapes, "It has")
            raise InputError(f"{self.title} has no array called {name}. {hint}")
        return name

    def _offers(self, names: Sequence[str]) -> dict[str, str]:
        return {name: f"{name} ({shape_text(self.shapes[name])})" for name in names}

    def _for_input(self, port: Port, ports: Sequence[Port], chosen: list[str]) -> str:
        if port.name in self.shapes:
            return port.name
        index = port.analysis.model.graph.index
        taken = {*chosen, *index.input_names, *index.output_names, self.reading.labels}
        fitting = [
            name
            for name, shape in self.shapes.items()
            if name not in taken and shape is not None and could_feed(shape, port)
        ]
        plain = [name for name in fitting if not _is_label_name(name)]
        alike = [name for name in fitting if _words(name) == _words(port.name)]
        # A spare array does not stand in for an input that a file of named inputs lacks.
        is_keyed = any(other.name in self.shapes for other in ports)
        names = alike or ([] if is_keyed else (len(ports) == 1 and plain) or fitting)
        for split in [*(split for name in chosen for split in _split_of(name)), "test"]:
            names = [name for name in names if split in _words(name)] or names
        if not names:
            lacks = f"called {port.name}" if is_keyed else "of a shape that fits the model"
            has = listing(self._offers(list(self.shapes)).values()) or "none"
            raise InputError(
                f"{self.title} has no array {lacks}. It has {has}. {expected_inputs(port.analysis)}"
            )
        if len(names) > 1:
            text = f"Several arrays fit the input {port.name}. Which holds its samples?"
            raise Question(text, "array", self._offers(names), tuple(chosen))
        return names[0]

    def _for_labels(self, chosen: list[str], ports: Sequence[Port]) -> str | None:
        if self.reading.labels:
            return self._known(self.reading.labels)
        count = max((self.shapes[name] or (1,))[0] for name in chosen)
        index, split = ports[0].analysis.model.graph.index, _split_of(chosen[0])
        others = [n for n in self.shapes if n not in chosen and _split_of(n) in (split, set())]
        others = [n for n in others if n not in index.producer or n in index.output_names]
        fitting = [n for n in others if count in (self.shapes[n] or (count,))[:2]]
        # Labels of the wrong length are taken too, so that the fault is named.
        named = [n for n in others if _is_label_name(n) and n not in _NAMES_OF_CLASSES]
        names = [name for name in fitting if _is_label_name(name)] or named
        names = [name for name in names if _split_of(name) == split] or names
        if len(names) == 1:
            return names[0]
        if names := names or [name for name in fitting if name not in index.output_names]:
            choices = {**self._offers(names), NO_LABELS: "There are no labels"}
            raise Question("Which array holds the labels?", "labels", choices)
        return None


def as_texts(values: Array) -> Array:
    is_bytes = values.dtype.kind == "S"
    return np.char.strip(
        np.char.decode(values, errors="replace") if is_bytes else values.astype(str)
    )


# Tables


def _column(table: Table, at: int) -> Array:
    return np.array(table.texts[at]) if at in table.texts else table.numbers[:, at].copy()


def _is_index(table: Table, at: int) -> bool:
    """Whether a column numbers or names the rows."""
    heading = table.headings[at]
    if heading:
        return not _is_label_name(heading) and not _INDEX_WORDS.isdisjoint(_words(heading))
    return at == 0 and any(table.headings)


def _title(table: Table, at: int) -> str:
    name = f" ({table.headings[at]})" if table.headings[at] else ""
    first = (str(cell).removesuffix(".0") for cell in _column(table, at)[:4])
    return f"Column {at + 1:,}{name}: {', '.join(first)}, …"


def _named_column(path: Path, table: Table, name: str) -> int:
    headings = [heading.lower() for heading in table.headings]
    if name.isdecimal() and 1 <= int(name) <= len(headings):
        return int(name) - 1
    if name.lower() in headings:
        return headings.index(name.lower())
    hint = nearest(name, filter(None, table.headings), "Its headings are")
    raise InputError(
        f"{path.name} has no column {name}. {hint} Or give a number from 1 to {len(headings):,}."
    )


def _label_columns(table: Table, kept: list[int], port: Port) -> list[int]:
    """The column of the labels, or those of one-hot labels. Raises Question if it is in doubt."""
    spare = len(kept) - (port.sample_size or len(kept))
    named = [at for at in kept if _is_label_name(table.headings[at])]
    if spare <= 0:  # a feature may be called y
        named = [at for at in named if port.sample_size is None or table.headings[at] != "y"]
    worded = [at for at in kept if at in table.texts]
    for likely in (named, worded):
        if len(likely) == 1 or (likely and len(likely) == spare and _is_one_hot(table, likely)):
            return likely
    if len(worded) == spare > 1:
        raise _ask_for_labels(table, worded)
    if spare > 1:
        return next((end for end in (kept[-spare:], kept[:spare]) if _is_one_hot(table, end)), [])
    if spare < 1:
        return []
    most = class_count(port.analysis) or np.inf

    def could_be_labels(at: int) -> bool:
        values = table.numbers[:, at]
        return bool((values % 1 == 0).all() and values.min() >= -1 and values.max() <= most)

    offered = named or list(dict.fromkeys((kept[0], kept[-1])))
    likely = list(filter(could_be_labels, offered))
    # The corner of a picture is often 0 throughout, and labels never are.
    likely = [at for at in likely if np.ptp(table.numbers[:, at])] or likely
    if len(likely) != 1:
        raise _ask_for_labels(table, offered)
    return likely


def _ask_for_labels(table: Table, columns: list[int]) -> Question:
    choices = {str(at + 1): _title(table, at) for at in columns}
    return Question("Which column holds the labels?", "labels", choices)


def _is_one_hot(table: Table, columns: list[int]) -> bool:
    values = table.numbers[:, columns]
    return bool(np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all())


def _in_table(
    path: Path, port: Port, reading: Reading, wants_labels: bool, progress: Progress
) -> Found:
    table, size = read_table(path, progress), port.sample_size
    kept = list(range(len(table.headings)))
    is_chosen = reading.labels not in ("", NO_LABELS) and not _is_label_file(reading.labels)
    labels = [_named_column(path, table, reading.labels)] if is_chosen else []
    indexes = [at for at in kept if _is_index(table, at) and at not in labels]
    has_label = is_chosen or any(map(_is_label_name, table.headings))
    if size is None or len(kept) - len(indexes) >= size + has_label:
        kept = [at for at in kept if at not in indexes]
    labels = labels or _label_columns(table, kept, port)
    kept = [at for at in kept if at not in labels]
    if len(numeric := [at for at in kept if at not in table.texts]) == size:
        kept = numeric  # the others are remarks
    if worded := [at for at in kept if at in table.texts]:
        raise InputError(
            f"{path.name} has text where {port.name} takes numbers. {_title(table, worded[0])} "
            "Remove that column, or turn it into numbers."
        )
    if size is not None and len(kept) != size:
        beside = " beside its labels" if labels else ""
        raise InputError(
            f"{path.name} has {plural(len(kept), 'column')}{beside}, but the input {port.name} "
            f"takes {plural(size, 'value')}. Give a row for each sample, and no other columns."
        )
    kept = [kept[at] for at in feature_order([table.headings[at] for at in kept], reading.features)]
    found = Found({port.name: Column(table.numbers[:, kept])})
    headings = [table.headings[at] for at in kept]
    if not reading.features and len({re.sub(r"[\W\d]", "", name) for name in headings}) > 1:
        found.notes.append(
            f"The features were taken in the file's order: {listing(headings)}. If the model has "
            "another, reorder the columns, or give --features."
        )
    if labels and wants_labels:
        found.labels = _column(table, labels[0]) if len(labels) == 1 else table.numbers[:, labels]
        if len(labels) == 1 and not is_chosen and not _is_label_name(table.headings[labels[0]]):
            found.notes.append(f"The labels are in column {labels[0] + 1:,}.")
    return found


# Pictures


def _in_pictures(
    path: Path, port: Port, reading: Reading, wants_labels: bool, progress: Progress
) -> Found:
    classes = pictures_by_class(path, progress) if path.is_dir() else {"": [path]}
    loose = classes.pop("")
    paths = [file for files in classes.values() for file in files]
    if paths and loose:
        raise InputError(
            f"{path} has pictures in subfolders, and {listing((p.name for p in loose), 3)} beside "
            "them. Move each picture into the subfolder of its class."
        )
    if not paths and not loose:
        raise InputError(
            f"{path} holds no pictures. Give a folder with a subfolder for each class."
        )
    if splits := [name for name in classes if name.lower() in _SPLITS and classes[name]]:
        first = classes[splits[0]][0]
        if first.parent.parent != path:
            raise InputError(
                f"{path} holds {listing(splits)}, which are not classes. Give one of those folders."
            )
    frame = _frame(port, reading.layout, (paths or loose)[0])
    found = Found({port.name: Column(Pictures(paths or loose, frame, progress))})
    if picture_size((paths or loose)[0]) != frame[:2]:
        found.notes.append(f"The pictures were stretched to {shape_text(frame[:2])}.")
    if wants_labels and reading.labels:
        if not (masks := Path(reading.labels).expanduser()).is_dir():
            raise InputError(
                f"There is no folder {reading.labels}. The labels of pictures are their "
                "subfolders, a folder of masks, or a .npy or CSV file."
            )
        root = path if path.is_dir() else path.parent
        found.labels = masks_for(paths or loose, root, masks, frame[:2], progress)
    elif paths and wants_labels:
        found.labels = np.repeat(list(classes), [len(files) for files in classes.values()])
        if not all(classes.values()) and len(classes) == class_count(port.analysis):
            found.class_names = () if all(map(str.isdecimal, classes)) else tuple(classes)
    return found


def _frame(port: Port, layout: Order | None, first: Path) -> tuple[int, int, int]:
    """The height, width and channels in which an input takes pictures."""
    sizes = [dim if isinstance(dim, int) else None for dim in port.sample_shape or ()]
    height = width = channels = None
    if len(sizes) == 3:
        is_first = (layout or port.order) is Order.FIRST
        height, width, channels = (*sizes[1:], sizes[0]) if is_first else sizes
        channels = 3 if channels is None else channels
    elif len(sizes) == 2:
        (height, width), channels = sizes, 1
    elif len(sizes) == 1 and (count := sizes[0]):  # flattened, as an MNIST classifier takes them
        area = prod(own := picture_size(first))
        for each in (1, 3):
            side = isqrt(count // each)
            if area * each == count or (channels is None and side * side * each == count):
                height, width, channels = (*(own if area * each == count else (side, side)), each)
    takes = f"The input {port.name} is {shape_text(port.facts.shape)}"
    if channels is None or channels not in PICTURE_CHANNELS:
        raise InputError(
            f"{takes}, which is no picture of 1, 3 or 4 channels. "
            "Choose another layout, or an array file."
        )
    if height is None or width is None:
        own = picture_size(first)
        height, width = own[0] if height is None else height, own[1] if width is None else width
    if min(height, width) < 1 or height * width > MOST_PIXELS:
        raise InputError(
            f"{takes}, and a picture may have from 1 to {MOST_PIXELS:,} pixels. "
            "Choose an array file."
        )
    return height, width, channels
