"""An open FINN build folder: its steps in the Build panel, and one tab that steps through them."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from stitchboard.app.features.model_diff import Candidate, ModelDiffFeature
from stitchboard.app.shell.commands import Command, Group
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.documents import Then
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.support.progress import Progress
from stitchboard.passes.analysis.results import Analysis
from stitchboard.passes.flow.build_outputs import (
    StepCheck,
    StepVerdict,
    check_outputs,
    first_change,
    random_samples,
    verdict,
)
from stitchboard.passes.flow.finn_build import Build, is_build
from stitchboard.passes.samples.request import RunRequest, gather
from stitchboard.views.panels.build import BuildPanel, StepRow
from stitchboard.views.state import Work

T = TypeVar("T")
_STYLES = {StepVerdict.CHANGED: "error", StepVerdict.RARE: "warning"}


class FinnBuildFeature(Feature):
    def __init__(self, context: FeatureContext, model_diff: ModelDiffFeature) -> None:
        self.panel = panel = BuildPanel()
        super().__init__(context, panel)
        self._model_diff = model_diff
        self.build: Build | None = None
        self._summaries: list[str] = []
        self._findings: list[StepCheck] = []
        self._inputs = ""
        panel.step_requested.connect(self.show_step)
        panel.changes_requested.connect(self.show_changes)
        panel.check_requested.connect(self.check)
        self.documents.openers.append(self._open_if_build)
        self.documents.front_changed.connect(self._follow_front)

    def command_groups(self) -> Iterable[Group]:
        in_build = partial(Command, submenu="FINN build")

        def step(name: str, by: int, keys: str) -> Command:
            run, when = partial(self._step_by, by), partial(self._can_step_by, by)
            return in_build(f"file.{name.lower()}-step", f"{name} build step", run, (keys,), when)

        yield [
            Command(
                "file.open-build",
                "Open a FINN build folder…",
                self._choose_and_open,
                ("Ctrl+Shift+O",),
                also_known_as=("intermediate_models",),
            ),
            step("Previous", -1, "Alt+PgUp"),
            step("Next", 1, "Alt+PgDown"),
            in_build(
                "file.step-changes",
                "What this build step changed…",
                lambda _: self.show_changes(),
                when=partial(self._can_step_by, -1),
            ),
            in_build(
                "file.check-build",
                "Find the first build step that changes the outputs",
                lambda _: self.check(),
                when=lambda _: self.build and len(self.build.steps) > 1,
                also_known_as=("Check outputs",),
            ),
        ]

    def _start(
        self, title: str, compute: Callable[[Progress], T], done: Callable[[T], object]
    ) -> None:
        """Starts work in place of the earlier work with that title."""
        failed = self.messages.reporter(f"{title} did not finish")
        self.tasks.request(Work(title, title, compute, done, failed=failed, can_cancel=True), self)

    def _choose_and_open(self) -> None:
        if folder := self.documents.choose_folder("Open a FINN build folder"):
            self.open(folder)

    def _open_if_build(self, path: Path) -> bool:
        if found := is_build(path):
            self.open(path)
        return found

    def open(self, folder: Path) -> None:
        def arrive(build: Build) -> None:
            for title in self.tasks.owners(self):
                self.tasks.withdraw(title, self)
            self.build, self._summaries, self._findings = build, [], []
            self._refresh()
            self.show_step(0, lambda _: self.docks.bring_forward(self.panel.title))
            self._start("Comparing the build's steps", build.summaries, summed_up)

        def summed_up(summaries: list[str]) -> None:
            self._summaries = summaries
            self._refresh()

        self._start("Opening the build", lambda _: Build(folder), arrive)

    def _refresh(self) -> None:
        assert self.build is not None
        names = [path.stem for path in self.build.steps]
        summaries = self._summaries or ["…"] * len(names)
        findings: list[StepCheck | None] = [*self._findings] or [None] * len(names)
        rows = [StepRow(*parts) for parts in zip(names, summaries, findings, strict=True)]
        first = first_change(self._findings)
        style = "strong" if first is None else _STYLES[self._findings[first].outcome]
        said = verdict(names, self._findings, self._inputs) if self._findings else ""
        self.panel.show_steps(self.build.title, rows, said, style)

    def step_of(self, document: Controller | None) -> int | None:
        steps = self.build.steps if self.build else []
        path = document and self.documents.partitions.root_of(document).workspace.path
        return steps.index(path) if isinstance(path, Path) and path in steps else None

    def _follow_front(self) -> None:
        self.panel.mark(self.step_of(self.documents.front))

    def show_step(self, step: int, then: Then | None = None) -> None:
        """Opens a step in the tab of the step in front, unless that has been edited."""
        assert self.build is not None
        documents, path = self.documents, self.build.steps[step]
        front = documents.front and documents.partitions.root_of(documents.front)
        had_focus = self.panel.rows.hasFocus()

        def arrived(document: Controller) -> None:
            if had_focus:  # so that the arrow keys go on stepping
                self.panel.rows.setFocus()
            if then is not None:
                then(document)

        self.tasks.withdraw(self)
        is_spare = front and self.step_of(front) is not None and not front.would_lose_work
        if front and is_spare and documents.showing(path) is None:
            documents.replace_tab(self, front, path, arrived)
        else:
            documents.open_path(path, arrived)

    def _can_step_by(self, steps: int, document: Controller) -> bool:
        step = self.step_of(document)
        return bool(self.build and step is not None and 0 <= step + steps < len(self.build.steps))

    def _step_by(self, steps: int, document: Controller) -> None:
        step = (self.step_of(document) or 0) + steps
        self.panel.mark(step)
        self.show_step(step)

    def show_changes(self) -> None:
        build, step = self.build, self.panel.current
        if build is None or not step:
            return
        candidates = [
            Candidate(
                path.stem,
                partial(build.analyse, number),
                partial(self.show_step, number),
                is_build_step=True,
            )
            for number, path in enumerate(build.steps)
        ]
        self._model_diff.show(candidates, (step - 1, step), len(candidates))

    def check(self) -> None:
        build, front = self.build, self.documents.front
        if build is None or front is None:
            return
        request, tolerance = front.run_request, front.compare_request.tolerance

        def done(findings: list[StepCheck]) -> None:
            self._findings = findings
            self._inputs = request.text if request.sources else "random inputs"
            self._refresh()
            self.docks.bring_forward(self.panel.title)
            if (first := first_change(findings)) is not None:
                self.panel.mark(first)
                self.show_step(first)

        work = partial(check_outputs, build, partial(_samples, request), tolerance)
        self._start("Checking the build's outputs", work, done)


def _samples(request: RunRequest, analysis: Analysis) -> list[Mapping[str, Any]]:
    """The inputs chosen under Run, or random ones."""
    if not request.sources:
        return random_samples(analysis, request.seed, request.sizes)
    return [gather(analysis, request, Progress()).values]
