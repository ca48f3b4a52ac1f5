"""Compiles an export and updates a design, and reports on both."""

import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from stitchboard.app.operations.arguments import ArgumentError, is_same_file
from stitchboard.app.operations.evaluation import required_trial
from stitchboard.app.operations.samples import Samples
from stitchboard.app.workspace import Workspace
from stitchboard.model.ir.history import Step
from stitchboard.model.ir.records import Model
from stitchboard.model.ops.finn.resources import KINDS
from stitchboard.model.support.errors import PassError
from stitchboard.model.support.progress import Progress
from stitchboard.model.support.wording import listing, plural
from stitchboard.passes.deployment.request import processor_of
from stitchboard.passes.edits.replay import Remark
from stitchboard.passes.evaluation.evaluate import Accuracy, Trial
from stitchboard.passes.evaluation.wording import percent
from stitchboard.passes.flow.compilation import Compilation
from stitchboard.passes.flow.figures import Figures
from stitchboard.passes.flow.updating import Update, update_design
from stitchboard.passes.folding.auto_fold import shortfall
from stitchboard.passes.folding.estimates import figure
from stitchboard.passes.partitioning.hardware import hardware_of

_MOST_LISTED = 6
_NUMBER = re.compile(r"-?\b\d[\d.,e+-]*")


def trial_of(samples: Samples) -> Trial | None:
    return None if samples.data is None else required_trial(samples)


def check_output(output: Path | None, export: Workspace, *others: Workspace) -> None:
    """Refuses, before the long work, a file that the design cannot or must not be saved to."""
    if output is None:
        return
    if not output.absolute().parent.is_dir():
        raise ArgumentError(f"The folder {output.parent} does not exist.", "output")
    if is_same_file(output, export.origin):
        opened = export.analyser.fork().analyse(export.history.steps[0].model)
        if not hardware_of(opened).main.has_layers:
            message = f"{output.name} is the export, which would be lost. Choose another name."
            raise ArgumentError(message, "output")
    for workspace in (export, *others):
        workspace.refuse_target(output)


def take_steps(workspace: Workspace, steps: Iterable[Step]) -> None:
    for step in steps:
        workspace.history.push(step)


def updated(
    design: Workspace,
    model: Model,
    export: Workspace,
    trial: Trial | None,
    simulates: bool,
    progress: Progress,
) -> Update:
    """Gives `export` the steps that made `model`, a snapshot of `design`, and a name of its own."""
    analysis = design.analyser.fork().analyse(design.remembering(model), progress)
    update = update_design(analysis, export.model, export.analyser, trial, simulates, progress)
    take_steps(export, update.steps)
    export.detach(f"{Path(design.name).stem.removesuffix('_updated')}_updated.onnx")
    return update


def refuse_faulty(update: Update, output: Path | None, design: Workspace) -> None:
    """Raises PassError if a result with faults would replace the design that it came from."""
    if update.faults and is_same_file(output, design.path):
        lead = f"The result has faults, so {design.name} stays. Give another output to see it."
        raise PassError("\n".join([lead, *update.faults[:_MOST_LISTED]]))


def next_command(figures: Figures, file: Path | None) -> str:
    """The command that takes a saved design further."""
    name, part = str(file or "DESIGN"), figures.target.device
    name = f"./{name}" if name.startswith("-") else name
    if figures.estimate is None or part is None or shortfall(figures.cycles, figures.target):
        words = ["compile", name, "-o", name, *([] if part else ["--part", "BOARD"])]
    elif processor_of(part):
        words = ["deploy", name, "-o", f"{name.removesuffix('.onnx')}_deployed"]
    else:
        words = ["stitch", name, "-o", f"{name.removesuffix('.onnx')}_stitched"]
    return shlex.join(["stitchboard", *words])


def _top1(accuracy: Accuracy | None) -> float | None:
    return accuracy.score.top1 if accuracy else None


def _figures_json(figures: Figures) -> dict[str, Any]:
    estimate, simulation = figures.estimate, figures.simulation
    return {
        "top1": _top1(figures.accuracy),
        "fps": figures.fps,
        "cycles_per_frame": simulation and simulation.cycles_per_frame,
        "estimated_cycles_per_frame": estimate and estimate.max_cycles,
        "exact": simulation and simulation.exact,
        "total": estimate and estimate.built_total,
        "share": estimate and {kind: estimate.share(kind) for kind in KINDS},
    }


def _target_json(figures: Figures) -> dict[str, Any]:
    target = figures.target
    is_met = not shortfall(figures.cycles, target) if target.fps and figures.cycles else None
    return {
        "part": target.part,
        "board": target.board,
        "clock_ns": target.clock,
        "target_fps": target.fps,
        "meets_target": is_met,
    }


def _doubts(*scores: Accuracy | None) -> list[str]:
    """Each doubt once, as the first stage has it: later ones differ a little in their figures."""
    first: dict[str, str] = {}
    for doubt in (doubt for score in scores if score for doubt in score.doubts):
        first.setdefault(_NUMBER.sub("", doubt), doubt)
    return [*first.values()]


def compile_warnings(result: Compilation) -> list[str]:
    return [*result.warnings, *_doubts(*(score for _, score in result.scores))]


def compile_json(result: Compilation, file: Path | None) -> dict[str, Any]:
    return {
        **_target_json(result.figures),
        **_figures_json(result.figures),
        "accuracy": [{"stage": stage, "top1": _top1(score)} for stage, score in result.scores],
        "steps": [step.title for step in result.steps],
        "notes": result.notes,
        "warnings": compile_warnings(result),
        "next": next_command(result.figures, file),
    }


def _speed(figures: Figures) -> str:
    fps = figures.target.fps
    return figures.speed_text + (f", for a target of {fps:,.10g}" if fps else "")


def compile_summary(result: Compilation) -> Iterator[tuple[str, str]]:
    """The lines of the summary, each with its heading."""
    figures = result.figures
    assert figures.estimate is not None and figures.simulation is not None
    if result.scores:
        stages = listing(f"{stage} {percent(_top1(score))}" for stage, score in result.scores)
        yield "Accuracy", f"{stages}, on {plural(result.scores[0][1].score.samples, 'sample')}"
    yield "Speed", _speed(figures)
    yield figures.estimate.design.part.title, f"Estimated use: {listing(figures.use_texts)}"
    yield "Simulation", figures.simulation.verdict
    yield from (("Note", note) for note in result.notes)


def _update_warnings(update: Update) -> list[str]:
    return [*update.warnings, *_doubts(update.export_accuracy, update.after.accuracy)]


def update_json(update: Update, file: Path | None) -> dict[str, Any]:
    def remarks(found: Iterable[Remark]) -> list[dict[str, Any]]:
        return [{"step": item.number, "name": item.title, "message": str(item)} for item in found]

    return {
        **_target_json(update.after),
        **_figures_json(update.after),
        "before": _figures_json(update.before),
        "export_top1": _top1(update.export_accuracy),
        "same_folding": not (update.folding or update.unmatched),
        "folding": [change._asdict() for change in update.folding],
        "shapes": [change._asdict() for change in update.shapes],
        "widths": [change._asdict() for change in update.widths],
        "unmatched_layers": update.unmatched,
        "steps": [step.title for step in update.steps],
        "skipped": remarks(update.skipped),
        "kept": remarks(update.kept),
        "warnings": _update_warnings(update),
        "faults": update.faults,
        "next": next_command(update.after, file),
    }


def _from_to(before: str, after: str) -> str:
    return f"{after}, as before" if before == after else f"{before or 'unknown'} → {after}"


def update_summary(update: Update) -> Iterator[tuple[str, str]]:
    before, after = update.before, update.after
    was, now, own = _top1(before.accuracy), _top1(after.accuracy), _top1(update.export_accuracy)
    if now is not None:
        text = _from_to(percent(was), percent(now))
        if was is not None and was != now:
            text += f", a {'fall' if now < was else 'rise'} of {100 * abs(now - was):.2f} points"
        yield "Accuracy", f"{text}. The new export scores {percent(own)}"
    if (old := before.estimate) is not None and (new := after.estimate) is not None:
        refolded = listing((*update.folding, *update.unmatched), _MOST_LISTED)
        if update.shapes:
            yield "Shapes", listing(update.shapes, _MOST_LISTED)
        yield "Folding", refolded or "as before"
        yield "Bit widths", listing(update.widths, _MOST_LISTED) or "as before"
        cycles = (figure(estimate.max_cycles or 0) for estimate in (old, new))
        yield "Estimated cycles", _from_to(*cycles)
        used = [kind for kind in KINDS if old.built_total[kind] or new.built_total[kind]]
        changed = (
            f"{kind} {figure(old.built_total[kind], bool(old.caveat(kind)))} → {new.use_text(kind)}"
            if old.built_total[kind] != new.built_total[kind]
            else f"{kind} {new.use_text(kind)}"
            for kind in used
        )
        yield "Resources", "Estimated use: " + listing(changed)
        yield "Speed", _speed(after)
    if after.simulation is not None and after.simulation.exact:
        yield "Simulation", after.simulation.verdict
    lost = f"{len(update.skipped):,} could not be applied in full, as the warnings say"
    yield "Steps", lost if update.skipped else "All still apply"
    yield from (("Note", str(remark)) for remark in update.kept)
    yield from (("Warning", str(text)) for text in (*update.skipped, *_update_warnings(update)))
    yield from (("Error", text) for text in update.faults)
