"""An open model in Python, with a method for each command."""

import os
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict
from html import escape
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
from google.protobuf.message import EncodeError
from onnx import ModelProto

from stitchboard.app.api.editing import Editor, Messages
from stitchboard.app.api.graph import (
    NodeName,
    Nodes,
    NodeView,
    TensorView,
    find_node,
    find_tensor,
    nodes_of,
    with_partitions,
)
from stitchboard.app.api.results import DiffResult, Result, ResultList, html_block, html_table
from stitchboard.app.api.signatures import PathName, as_path, checked_methods
from stitchboard.app.operations import (
    deployment,
    estimation,
    evaluation,
    execution,
    extraction,
    finn_export,
    projects,
    simulation,
    stitching,
)
from stitchboard.app.operations.arguments import RECIPE, ArgumentError, check_target
from stitchboard.app.operations.description import info_json, versions_json
from stitchboard.app.operations.problems import Problem, problems_json, problems_of
from stitchboard.app.operations.samples import Names, Samples, samples_of
from stitchboard.app.operations.targets import chosen_target
from stitchboard.app.shown_progress import shown_progress
from stitchboard.app.workspace import Workspace
from stitchboard.model.design_target import stored_target
from stitchboard.model.formats.loading import load_bytes
from stitchboard.model.ir.edits import Paste, UpdateVersions
from stitchboard.model.ir.records import Model
from stitchboard.model.support.errors import Error, LoadError, ToolError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import plural, printable
from stitchboard.passes.analysis.versions.report import version_report
from stitchboard.passes.comparison.values import Tolerance
from stitchboard.passes.core.subprocesses import cancelled_by_signals
from stitchboard.passes.deployment.preparation import prepare_deployment
from stitchboard.passes.deployment.runner import deploy
from stitchboard.passes.edits.recipes.recipe import record, write_recipe
from stitchboard.passes.edits.structure.clips import copy_nodes
from stitchboard.passes.evaluation.evaluate import Reference
from stitchboard.passes.flow.builders import builder_report
from stitchboard.passes.flow.compilation import CompileRequest, compile_design
from stitchboard.passes.folding.reports import summary
from stitchboard.passes.simulation.simulate import MOST_STALL_PERCENT, SimulationSettings
from stitchboard.passes.stitching.preparation import Preparation, prepare
from stitchboard.passes.stitching.reports import VivadoReport
from stitchboard.passes.stitching.request import MARKED_MODEL, SCRIPT

_MOST_DRAWN_NODES = 300  # in a notebook, whose file keeps the picture
Seed = Annotated[int, 0, inf]
Tolerated = Annotated[float, 0, inf]
Typed = Mapping[str, Any] | None


def open_workspace(source: object, outside_data: bool = False) -> Workspace:
    """Opens a path, or a copy of a ModelProto or of a qonnx ModelWrapper."""
    if isinstance(source, str | os.PathLike):
        with shown_progress("Opening") as progress:
            return Workspace.open(as_path(source), progress, outside_data)
    proto = source if isinstance(source, ModelProto) else getattr(source, "model", None)
    if not isinstance(proto, ModelProto):
        kind = type(source).__name__
        raise LoadError(f"Cannot open a {kind}. Give a path, a ModelProto or a ModelWrapper.")
    try:
        content = proto.SerializeToString()
    except (EncodeError, ValueError) as cause:
        message = "The model is over 2 GB. Save it with external data and open it by its path."
        raise LoadError(message) from cause
    return Workspace(load_bytes(content, "The ModelProto"))


def _own(value: Any) -> Any:
    """The value, or a copy of a read-only array, which may be one of the model's constants."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value


def _names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _pictures() -> ModuleType:
    try:
        from stitchboard.app import pictures
    except ImportError as fault:
        if "PySide6" not in (fault.path or ""):
            raise
        raise ToolError(f"Qt cannot be loaded: {fault}.", "Install that system library.") from fault
    return pictures


@checked_methods
class Document(Editor):
    """An open model. Each change is one undo step; a failed one changes nothing."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._listed: tuple[Model, Nodes] | None = None
        self._drawn: tuple[Model, str | None] | None = None
        workspace.history.listeners.append(workspace.weights_on_disk.take_digests_soon)

    # Reading

    @property
    def nodes(self) -> Nodes:
        """The main graph's nodes, in the order of the file."""
        model = self._workspace.model
        if self._listed is None or self._listed[0] is not model:
            self._listed = model, nodes_of(model.main_scope)
        return self._listed[1]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that a run needs."""
        return tuple(self._workspace.model.graph.index.fed_inputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the graph's outputs."""
        return tuple(item.name for item in self._workspace.model.graph.outputs)

    @property
    def history(self) -> tuple[str, ...]:
        """The titles of the steps that led here, oldest first."""
        history = self._workspace.history
        return tuple(step.title for step in history.steps[1 : history.position + 1])

    def all_nodes(self) -> Nodes:
        """Every node, with those in subgraphs, functions and partitions."""
        homes = with_partitions(self._workspace)
        return nodes_of(*(scope for home in homes for scope in home.model.scopes.values()))

    def node(self, name: NodeName) -> NodeView:
        """The node with a name, also inside a partition, or at an index such as 3 or "#3"."""
        return NodeView(*find_node(self._workspace, name)[1:])

    def tensor(self, name: str) -> TensorView:
        """The tensor with a name, also inside a partition."""
        home, scope = find_tensor(self._workspace, name)
        return TensorView(name, home.analyse().graphs[scope.graph.id].tensor(name))

    def info(self) -> Result:
        """The inputs, outputs, nodes, tensors and counts, with inference applied."""
        with shown_progress("Analysing") as progress:
            return Result(info_json(self._workspace.analyse(progress)))

    def check(self) -> ResultList[Problem]:
        """Every problem in the model, errors first, with what the last pass and run found."""
        with shown_progress("Checking") as progress:
            analysis = self._workspace.analyse(progress)
        found = problems_of(analysis.including(self._workspace.findings))
        return ResultList(found, lambda: problems_json(found))

    def versions(self, output: PathName | None = None) -> Result:
        """The version of each op, and which FINN can build each hardware op.

        With `output`, a TFLite file is then updated and saved there.
        """
        analysis = self._workspace.analyse()
        report = Result(versions_json(version_report(analysis), builder_report(analysis)))
        if output is not None:
            self._workspace.refuse_target(as_path(output))
            step = self._workspace.attempt(
                UpdateVersions(), self._workspace.model, Progress(), None
            )
            self._workspace.save(as_path(output), step.model)
            self._workspace.history.push(step)
        return report

    def recipe(self, output: PathName | None = None) -> dict[str, Any]:
        """The steps that led here, for `apply_recipe`. The .json file `output` gets them."""
        recipe = record(self._workspace.history)
        if output is not None:
            check_target(as_path(output), "output", ".json", kind=RECIPE)
            write_recipe(recipe, as_path(output))
        return deepcopy(recipe.document)

    # Running and comparing

    def _data(self, given: Any) -> Any:
        """A path, or arrays by name, which the run checks."""
        if isinstance(given, np.ndarray) and len(self.inputs) == 1:
            return {self.inputs[0]: given}
        return as_path(given) if isinstance(given, str | os.PathLike) else given

    def run(
        self,
        inputs: Any = None,
        all_tensors: bool = False,
        seed: int = 0,
        *,
        output: PathName | None = None,
        input: Any = None,
        all: bool = False,
        feed: Typed = None,
        array: Names = (),
        labels: str | int | None = None,
        scaling: str | None = None,
        layout: str | None = None,
        bgr: bool = False,
        features: Names = (),
    ) -> dict[str, Any]:
        """The outputs by name, or every tensor. `output` is a .npz file to write them to.

        `inputs` is a dict of arrays, their file or a lone input's array, and by default random.
        `input` and `all`, the command's flags, mean `inputs` and `all_tensors`. The keywords
        from `feed` on say how to read the inputs, as for `evaluate`.
        """
        if inputs is not None and input is not None:
            raise ArgumentError("give either it or `inputs`, not both.", "input")
        data, path = self._data(input if inputs is None else inputs), as_path(output)
        samples = samples_of(data, array, labels, scaling, layout, bgr, feed, features)
        with shown_progress("Running") as progress:
            _, values = execution.run(
                self._workspace, path, samples, all_tensors or all, seed, progress
            )
        return {name: _own(value) for name, value in values.items()}

    def diff(
        self,
        other: Any,
        *,
        values: bool = False,
        input: Any = None,
        seed: Seed = 0,
        atol: Tolerated = 1e-5,
        rtol: Tolerated = 1e-5,
        feed: Typed = None,
        array: Names = (),
        labels: str | int | None = None,
        scaling: str | None = None,
        layout: str | None = None,
        bgr: bool = False,
        features: Names = (),
    ) -> DiffResult:
        """The nodes that differ, and with `values` the first tensor that does. True if any does.

        `other` is a Document, anything that `open` takes, or expected tensors as a dict or a file.
        """
        samples = samples_of(self._data(input), array, labels, scaling, layout, bgr, feed, features)
        if isinstance(other, Document | str | os.PathLike | Mapping):
            source = other
        else:
            source = Document(open_workspace(other))
        with shown_progress("Comparing") as progress:
            if isinstance(source, Document):
                theirs = source._workspace
                counterpart = execution.Counterpart(theirs.name, theirs.analyse(progress))
            elif isinstance(source, Mapping):
                arrays = {name: np.asarray(value) for name, value in source.items()}
                counterpart = execution.Counterpart("the given tensors", arrays)
            else:
                outside_data = self._workspace.analyser.files.outside_data
                counterpart = execution.read_counterpart(as_path(source), progress, outside_data)
            analysis, tolerance = self._workspace.analyse(progress), Tolerance(atol, rtol)
            found = execution.diff(
                analysis, counterpart, values, samples, seed, tolerance, progress
            )
        message = found.comparison.verdict if found.comparison else None
        doubts = list(found.comparison.doubts) if found.comparison else []
        return DiffResult(
            execution.diff_json(*found), differs=found.differs, message=message, doubts=doubts
        )

    def _test_set(self, data: Any, array: Names, labels: Any, *reading: Any) -> Samples:
        data = self._data(data)
        if isinstance(labels, os.PathLike):
            labels = os.fsdecode(labels)
        elif not isinstance(labels, str | int | None):
            if not isinstance(data, Mapping):
                raise ArgumentError("beside a file, give their name or their file.", "labels")
            data, labels = {**data, "labels": labels}, "labels"
        return samples_of(data, array, labels, *reading)

    def evaluate(
        self,
        data: Any,
        *,
        reference: Any = None,
        rtl: bool = False,
        sensitivity: bool = False,
        feed: Typed = None,
        array: Names = (),
        labels: Any = None,
        scaling: str | None = None,
        layout: str | None = None,
        bgr: bool = False,
        features: Names = (),
        classes: Names = (),
        score: str | None = None,
    ) -> Result:
        """Scores the model on a test set: a file, a folder of pictures, or a dict of arrays.

        `reference` is a Document or anything that `open` takes. `labels` may be the labels
        themselves, beside data that is in memory. `wrong` has the indices of the wrong samples,
        and `confusion` counts the answers (columns) for each label (rows).
        """
        samples = self._test_set(
            data, array, labels, scaling, layout, bgr, feed, features, classes, score
        )
        theirs = reference._workspace if isinstance(reference, Document) else None
        if theirs is None and reference is not None:
            theirs = open_workspace(reference, self._workspace.analyser.files.outside_data)
        with shown_progress("Evaluating") as progress:
            other = Reference(theirs.name, theirs.analyse(progress)) if theirs else None
            analysis = self._workspace.analyse(progress)
            found = evaluation.evaluate_on(analysis, samples, other, rtl, sensitivity, progress)
        wrong, confusion = np.sort(found.score.wrong), found.score.confusion
        return Result(evaluation.accuracy_json(found), wrong=wrong, confusion=confusion)

    # Hardware

    @property
    def target(self) -> Result:
        """The stored `part`, `board`, `clock_ns`, `fps` and `layers`. set-target changes them."""
        return Result(asdict(stored_target(self._workspace.model)))

    def compile(
        self,
        output: PathName | None = None,
        *,
        part: str | None = None,
        clock_ns: float | None = None,
        target_fps: float | None = None,
        data: Any = None,
        layers: Literal["finn", "builtin"] | None = None,
        pixels: bool = False,
        top_k: int | None = None,
        external_data: bool | None = None,
        feed: Typed = None,
        array: Names = (),
        labels: Any = None,
        scaling: str | None = None,
        layout: str | None = None,
        bgr: bool = False,
        features: Names = (),
        classes: Names = (),
        score: str | None = None,
    ) -> Result:
        """Makes the document a design that meets a frame rate in simulation, and saves it to
        `output`. Each pass is an undo step. If the target cannot be met, nothing changes."""
        workspace, path = self._workspace, as_path(output)
        samples = self._test_set(
            data, array, labels, scaling, layout, bgr, feed, features, classes, score
        )
        trial = projects.trial_of(samples)
        projects.check_output(path, workspace)
        request = CompileRequest(part, clock_ns, target_fps, layers, pixels, top_k, trial)
        with shown_progress("Compiling") as progress, cancelled_by_signals(progress):
            result = compile_design(workspace.model, workspace.analyser, request, progress)
        projects.take_steps(workspace, result.steps)
        if path is not None:
            self.save(path, external_data=external_data)
        return Result(projects.compile_json(result, path))

    def update(
        self,
        new_export: Any,
        output: PathName | None = None,
        *,
        data: Any = None,
        no_proof: bool = False,
        external_data: bool | None = None,
        feed: Typed = None,
        array: Names = (),
        labels: Any = None,
        scaling: str | None = None,
        layout: str | None = None,
        bgr: bool = False,
        features: Names = (),
        classes: Names = (),
        score: str | None = None,
    ) -> Result:
        """Replays this design's steps on a Document, or on anything that `open` takes. Neither
        changes. The result's `document` is the new design, which is saved if `output` is given."""
        design, path = self._workspace, as_path(output)
        samples = self._test_set(
            data, array, labels, scaling, layout, bgr, feed, features, classes, score
        )
        if isinstance(new_export, Document):
            source = new_export._workspace
            projects.check_output(path, source)
            export = source.offshoot(source.model, source.name)
        else:
            export = open_workspace(new_export, design.analyser.files.outside_data)
        projects.check_output(path, export, design)
        with shown_progress("Updating") as progress, cancelled_by_signals(progress):
            trial = projects.trial_of(samples)
            result = projects.updated(design, design.model, export, trial, not no_proof, progress)
        made = Document(export)
        if path is not None:
            projects.refuse_faulty(result, path, design)
            made.save(path, external_data=external_data)
        return Result(projects.update_json(result, path), document=made)

    def estimate(
        self,
        part: str | None = None,
        *,
        clock_ns: float | None = None,
        layers: str | None = None,
        reports: PathName | None = None,
        html: PathName | None = None,
        csv: PathName | None = None,
        export_config: PathName | None = None,
    ) -> Result:
        """Cycles and resources on a part, of "finn" or "builtin" layers. The paths get reports."""
        folder, table, config, page = map(as_path, (reports, csv, export_config, html))
        device, clock_ns, layers = estimation.estimated_target(
            self._workspace, part, clock_ns, layers
        )
        with shown_progress("Estimating"):
            found = estimation.estimate(
                self._workspace, device, clock_ns, folder, table, config, page, layers
            )
            if page is not None:
                _pictures().write_html(found, clock_ns, self._workspace.name, page)
            return Result(summary(found, clock_ns))

    def simulate(
        self,
        output: PathName | None = None,
        *,
        input: Any = None,
        seed: Seed = 0,
        stalls: Annotated[int, 0, MOST_STALL_PERCENT] = 0,
        max_cycles: Annotated[int, 1, 2**62] | None = None,
        waveform: PathName | None = None,
        feed: Typed = None,
        array: Names = (),
        labels: str | int | None = None,
        scaling: str | None = None,
        layout: str | None = None,
        bgr: bool = False,
        features: Names = (),
    ) -> Result:
        """Simulates the built-in layers with Verilator. `exact` says whether software agrees.

        `outputs` has the arrays by name. If the run finishes, the .npz file `output` gets them.
        """
        settings = SimulationSettings(seed, stalls, max_cycles, as_path(waveform))
        samples = samples_of(self._data(input), array, labels, scaling, layout, bgr, feed, features)
        with shown_progress("Simulating") as progress:
            result = simulation.simulate_to(
                self._workspace, as_path(output), samples, settings, progress
            )
        return Result(simulation.simulation_json(result), outputs=deepcopy(result.outputs))

    def synthesize(self, part: str = "") -> Result:
        """Counts the cells of the built-in layers with Yosys, for the family of a board or part."""
        with shown_progress("Synthesising") as progress:
            result = simulation.synthesise_for(self._workspace, part, progress)
        return Result(simulation.synthesis_json(result))

    def export_verilog(self, output: PathName, *, top: str = "stitched_design") -> Result:
        """Writes the built-in layers into a folder. The result has `top`, `files` and `warning`."""
        folder = as_path(output)
        with shown_progress("Exporting") as progress:
            analysis = self._workspace.analyse(progress)
            design = simulation.export_verilog(analysis, folder, top, progress)
        files = [str(folder / name) for name in design.files]
        return Result({"top": design.top, "files": files, "warning": design.split_warning or None})

    def export_finn(
        self,
        output: PathName,
        *,
        part: str | None = None,
        dialect: str | None = None,
        clock_ns: float | None = None,
    ) -> Result:
        """Writes a folder for FINN's own builder. The result has `dialect`, `files` and `notes`."""
        workspace, folder = self._workspace, as_path(output)
        target = finn_export.chosen_dialect(dialect)
        chosen, clock_ns, _ = chosen_target(workspace, part, clock_ns)
        with shown_progress("Exporting") as progress:
            export = finn_export.export_finn(
                workspace.model, workspace.analyser, folder, target, chosen, clock_ns, progress
            )
        return Result(finn_export.export_json(export, folder))

    def stitch(
        self,
        output: PathName,
        *,
        part: str | None = None,
        clock_ns: float | None = None,
        ip_name: str = "finn_design",
        vitis: bool = False,
        layers: Literal["finn", "builtin"] | None = None,
        finn_root: PathName | None = None,
        dialect: str | None = None,
        remap: str | Mapping[PathName, PathName] | Iterable[str] = (),
        vivado: PathName | None = None,
        prefix: str | None = None,
        script_only: bool = False,
    ) -> Result:
        """Stitches the layers into one Vivado IP in a folder. The document is unchanged."""
        settings = stitching.tool_settings(vivado=vivado, vivado_prefix=prefix, finn_root=finn_root)
        request = stitching.request_for(
            self._workspace, as_path(output), part, clock_ns, ip_name, vitis, layers, dialect,
            _remaps(remap), script_only, settings,
        )  # fmt: skip
        with shown_progress("Stitching") as progress, cancelled_by_signals(progress):
            prepared = prepare(self._workspace.analyse(progress), request, progress)
            if prepared.errors:
                raise _preflight_error(prepared)
            return _stitch_result(prepared, stitching.stitch(prepared, settings, progress))

    def deploy(
        self,
        output: PathName,
        *,
        part: str | None = None,
        clock_ns: float | None = None,
        script_only: bool = False,
        no_proof: bool = False,
        layers: Literal["finn", "builtin"] | None = None,
        finn_root: PathName | None = None,
        dialect: str | None = None,
        remap: str | Mapping[PathName, PathName] | Iterable[str] = (),
        vivado: PathName | None = None,
        prefix: str | None = None,
    ) -> Result:
        """Proves the design in a DMA shell, and writes it with a driver and, if there is a Vivado,
        a bitfile. The document is unchanged."""
        settings = stitching.tool_settings(vivado=vivado, vivado_prefix=prefix, finn_root=finn_root)
        request = deployment.request_for(
            self._workspace, as_path(output), part, clock_ns, layers, dialect, _remaps(remap),
            script_only, not no_proof, settings,
        )  # fmt: skip
        with shown_progress("Deploying") as progress, cancelled_by_signals(progress):
            prepared = prepare_deployment(self._workspace.analyse(progress), request, progress)
            if prepared.errors:
                raise _preflight_error(prepared)
            with stitching.naming_layers(prepared):
                return Result(deployment.deployment_json(deploy(prepared, settings, progress)))

    # Other models and files

    def extract(
        self,
        output: PathName | None = None,
        *,
        from_: str | Iterable[str] = (),
        to: str | Iterable[str] = (),
        external_data: bool = False,
    ) -> "Document":
        """The part between tensors as a new document, which is saved if `output` is given."""
        starts, ends, path = _names(from_), _names(to), as_path(output)
        if not starts and not ends:
            raise ArgumentError("Give from_, to or both. `info().tensors` lists the tensors.")
        piece = extraction.extract(self._workspace, starts, ends, path)
        piece.external_data = external_data
        if path is not None:
            piece.save(path)
        return Document(piece)

    def paste(self, source: Any, *, graph: str = "") -> Messages:
        """Adds the nodes of a Document, or of anything that `open` takes, as one step."""
        other = source._workspace if isinstance(source, Document) else open_workspace(source)
        nodes = tuple(node.id for node in other.model.graph.nodes)
        content = copy_nodes(other.analyse(), other.model.graph.id, nodes)
        return self._do(Paste(self._graph(graph), content))

    def save(self, path: PathName | None = None, *, external_data: bool | None = None) -> list[str]:
        """Writes the file whole or not at all, and takes its external data along.

        With `external_data` the weights go to a second file, as they must past 2 GB. Later saves
        keep that choice. Returns its messages, such as which file is now unused.
        """
        if external_data is not None:
            self._workspace.external_data = external_data
        with shown_progress("Saving"):
            return self._workspace.save(as_path(path))

    def to_onnx(self) -> ModelProto:
        """A copy of the model, with its external data loaded."""
        return self._workspace.to_proto()

    # Pictures

    def render(
        self,
        output: PathName,
        *,
        theme: Literal["light", "dark"] = "light",
        left_right: bool = False,
        overview: bool = False,
    ) -> list[str]:
        """Draws the graph into a .png, .svg or .pdf file. Returns a note if it lost detail."""
        with shown_progress("Drawing") as progress:
            note = _pictures().render(
                self._workspace, as_path(output), theme, left_right, overview, progress
            )
        return [note] if note else []

    def __repr__(self) -> str:
        nodes = len(self._workspace.model.graph.nodes)
        return f"<stitchboard.Document {self._workspace.name}, {nodes} nodes>"

    def _repr_svg_(self) -> str | None:
        """The graph, or None if it is too large or Qt cannot be loaded."""
        model = self._workspace.model
        if self._drawn is None or self._drawn[0] is not model:
            drawing = None
            if 0 < len(model.graph.nodes) <= _MOST_DRAWN_NODES:
                with TemporaryDirectory() as folder, suppress(Error):
                    self.render(picture := Path(folder, "graph.svg"))
                    drawing = picture.read_text("utf-8")
            self._drawn = model, drawing
        return self._drawn[1]

    def _repr_html_(self) -> str:
        nodes, drawing = self._workspace.model.graph.nodes, self._repr_svg_()
        name = escape(printable(self._workspace.name))
        caption = f"<b>{name}</b>, {plural(len(nodes), 'node')}"
        if drawing is not None:
            source = f"data:image/svg+xml;base64,{b64encode(drawing.encode()).decode()}"
            return html_block(caption) + html_block(
                f'<img src="{source}" alt="The graph of {name}">'
            )
        if len(nodes) > _MOST_DRAWN_NODES:
            caption += ": too many to draw here. Use render() or extract()."
        ops = Counter(node.op_type for node in nodes).most_common()
        rows = ({"op_type": op_type, "nodes": count} for op_type, count in ops)
        return html_block(caption) + html_table(rows, len(ops))


def _remaps(remap: str | Mapping[PathName, PathName] | Iterable[str]) -> Iterable[str]:
    if isinstance(remap, Mapping):
        return [f"{old}={new}" for old, new in remap.items()]
    return _names(remap)


def _preflight_error(prepared: Preparation) -> ToolError:
    lines = [
        f"The preflight found {plural(len(prepared.errors), 'obstacle')}. Nothing was written."
    ]
    lines += map(str, problems_of(prepared.hardware, prepared.errors))
    calls = [
        f"apply({name!r}{''.join(f', {key}={value!r}' for key, value in options.items())})"
        for name, options in stitching.helpful_passes(prepared).items()
    ]
    return ToolError("\n".join(lines), f"This may help: {', '.join(calls)}." if calls else "")


def _stitch_result(prepared: Preparation, made: Path | VivadoReport | None) -> Result:
    folder, is_stitched = prepared.request.folder, not isinstance(made, Path)
    return Result(
        {
            "script": str(folder / SCRIPT),
            "ip": str(folder / "ip") if is_stitched else None,
            "model": str(folder / MARKED_MODEL) if is_stitched else None,
            **stitching.report_json(prepared, None if isinstance(made, Path) else made),
            **problems_json(problems_of(prepared.hardware, prepared.diagnostics)),
        }
    )
