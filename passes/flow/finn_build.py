"""A FINN build folder: the models that it saved, their order, and what each step changed."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stitchboard.model.children import partition_of, with_child
from stitchboard.model.formats.loading import load
from stitchboard.model.ir.records import Model
from stitchboard.model.storage.stamps import stamp_of
from stitchboard.model.storage.text_files import UnreadableFile, read_json, read_lines
from stitchboard.model.support.errors import Error, LoadError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural
from stitchboard.passes.analysis.analyser import Analyser
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.comparison.structure import compare_structure
from stitchboard.passes.partitioning.partition import is_hardware

MODELS_FOLDER = "intermediate_models"
PARENT = "dataflow_parent"  # saved along the way by the step that partitions
_PARTITIONING = "create_dataflow_partition"
# FINN's standard steps. Releases agree on the order of the first seven, but not of the rest.
_STANDARD = (
    "qonnx_to_finn", "tidy", "streamline", "convert_to_h", "bit_width_initial", _PARTITIONING,
    "specialize_layers", "target_fps", "folding_config", "minimize_bit_width",
    "transpose_decomposition", "estimate_reports", "ddr_weight_offsets", "codegen", "ipgen",
    "fifo_depths", "generate_hardware", "stitched_ip", "rtlsim_performance", "out_of_context",
    "prepare_synthesis", "bitfile", "driver", "deployment",
)  # fmt: skip
_AGREED = 7
_STARTED = re.compile(r"Running step: (\w+)")
_NUMBERED = re.compile(r"([0-9]{1,4})_")


class Build:
    """A FINN build folder. Its models are read on demand, since it may hold many large ones."""

    def __init__(self, folder: Path) -> None:
        self.steps = find_steps(folder)
        models = self.steps[0].parent
        self.title = (models.parent if models.name == MODELS_FOLDER else models).name
        self.title += " · order guessed" * is_order_guessed(self.steps)

    def analyse(self, step: int, progress: Progress) -> Analysis:
        """Analyses a step. A parent whose child is gone gets the next step's model instead."""
        path = self.steps[step]
        analyser = Analyser(path)
        analysis = analyser.analyse(load(path, progress), progress)
        node = only_partition(analysis.model)
        is_orphaned = node is not None and analysis.main.nodes[node].evaluation.inner is None
        if node is not None and is_orphaned and path.stem == PARENT and path != self.steps[-1]:
            child = load(self.steps[step + 1], progress)
            return analyser.analyse(with_child(analysis.model, node, child), progress)
        return analysis

    def summaries(self, progress: Progress) -> list[str]:
        """What each step changed, or why it cannot be read."""
        found, earlier = [], None
        for step in range(len(self.steps)):
            progress.report(self.steps[step].stem, step / len(self.steps))
            try:
                analysis = self.analyse(step, progress)
            except Error as fault:
                found.append(f"Cannot be read: {str(fault).replace(str(self.steps[step]), 'it')}")
                continue
            if earlier is None:
                found.append(plural(len(analysis.model.graph.nodes), "node"))
            else:
                difference = compare_structure(counterpart(earlier, analysis), analysis)
                found.append(difference.tally)
            earlier = analysis
        return found


def counterpart(earlier: Analysis, later: Analysis) -> Analysis:
    """The model to compare `later` with: `earlier`, or its child if `later` is a child."""
    node = only_partition(earlier.model)
    inner = earlier.main.nodes[node].evaluation.inner if node is not None else None
    return inner if inner and is_child_of(later, earlier) else earlier


def only_partition(model: Model) -> int | None:
    nodes = [node.id for node in model.graph.nodes if partition_of(node)]
    return nodes[0] if len(nodes) == 1 else None


def is_child_of(analysis: Analysis, whole: Analysis) -> bool:
    """Whether `analysis` is all hardware, while `whole` has software or a partition around it."""
    results = analysis.main.nodes.values()
    if not results or only_partition(analysis.model) is not None:
        return False
    if not all(is_hardware(result) or partition_of(result.node) for result in results):
        return False
    kinds = {is_hardware(result) for result in whole.main.nodes.values()}
    return kinds == {True, False} or only_partition(whole.model) is not None


def is_build(folder: Path) -> bool:
    return os.path.isdir(folder if folder.name == MODELS_FOLDER else folder / MODELS_FOLDER)


def find_steps(folder: Path) -> list[Path]:
    """The models of a build in order, given its folder or its `intermediate_models`."""
    folder = folder.absolute()
    try:
        folder = folder / MODELS_FOLDER if (folder / MODELS_FOLDER).is_dir() else folder
        found = [i for i in folder.iterdir() if i.suffix.lower() == ".onnx" and i.is_file()]
    except OSError as cause:
        raise LoadError(f"{folder} cannot be read: {cause.strerror}.") from cause
    if not found:
        raise LoadError(
            f"{folder} holds no models of a FINN build. Choose the build's output folder, which "
            f"has {MODELS_FOLDER} in it. FINN fills that if save_intermediate_models is on."
        )
    files = {item.stem: item for item in sorted(found)}
    names = [name for name in files if name != PARENT]
    recorded = _recorded_order(folder.parent, names)
    in_turn = iter(recorded)
    order = [next(in_turn) if name in recorded else name for name in _likely_order(names, files)]
    if PARENT in files:
        later = (n for n, name in enumerate(order) if _rank(name) >= _STANDARD.index(_PARTITIONING))
        exact = (n for n, name in enumerate(order) if _PARTITIONING in name)
        order.insert(next(exact, next(later, len(order))), PARENT)
    return [files[name] for name in order]


def is_order_guessed(steps: list[Path]) -> bool:
    """Whether there is a custom step that only its file's time can place."""
    names = [path.stem for path in steps if path.stem != PARENT]
    recorded = _recorded_order(steps[0].parent.parent, names)
    return len(names) > 1 and any(_rank(name) < 0 and name not in recorded for name in names)


def _rank(name: str) -> int:
    """The place of the standard step that this one is, or is named after; -1 if there is none."""
    return next((rank for rank, word in enumerate(_STANDARD) if word in name), -1)


def _recorded_order(build: Path, names: list[str]) -> list[str]:
    numbers = {name: int(found[1]) for name in names if (found := _NUMBERED.match(name))}
    if numbers:  # as early releases name them
        return sorted(numbers, key=numbers.__getitem__)
    started: list[str] = []
    known = set(names)
    with suppress(UnreadableFile):
        for line in read_lines(build / "build_dataflow.log"):
            started += filter(known.__contains__, _STARTED.findall(line))
    for folder in (build, build / "report"):  # finn-plus keeps it among the reports
        with suppress(UnreadableFile):
            if isinstance(timed := read_json(folder / "time_per_step.json"), dict):
                started += filter(known.__contains__, timed)
    return _as_one_flow(started)


def _as_one_flow(started: Iterable[str]) -> list[str]:
    """The logged steps in one order. A resumed or repeated build logs more, perhaps new ones."""
    order, place = list[str](), 0
    for name in started:
        if name not in order:
            order.insert(place, name)
        place = order.index(name) + 1
    return order


def _likely_order(names: list[str], files: dict[str, Path]) -> list[str]:
    """The steps by their files' times, unless those contradict FINN's order, as a copy's do."""
    times = {name: (stamp_of(files[name]) or (0, 0))[0] for name in names}
    by_time = sorted(names, key=lambda name: (times[name], _rank(name)))
    ranks = [_rank(name) for name in by_time if _rank(name) >= 0]
    if sum(rank < _AGREED for rank in ranks) > 2:
        ranks = [min(rank, _AGREED) for rank in ranks]
    if ranks == sorted(ranks):
        return by_time
    return sorted(by_time, key=lambda name: _rank(name) if _rank(name) >= 0 else len(_STANDARD))
