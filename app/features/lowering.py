"""The flow strip's steps, and single rewrites in a node's context menu."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QMenu

from stitchboard.app.features.target import TargetFeature
from stitchboard.app.shell.commands import is_editable
from stitchboard.app.shell.controller import Controller
from stitchboard.app.shell.feature import Feature, FeatureContext
from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ir.edits import RunPass
from stitchboard.passes.flow.stages import FlowStatus, NextStep, flow_status
from stitchboard.passes.lowering.reasons import SOFTWARE, Reason, software_warnings
from stitchboard.passes.lowering.single_rule import RuleMatch, offers
from stitchboard.views.state import Work
from stitchboard.views.widgets.controls import tooltip

_COMMANDS = {
    NextStep.SPECIALISE: "passes.specialize",
    NextStep.FOLD: "hardware.fold",
    NextStep.STITCH: "hardware.stitch",
    NextStep.DEPLOY: "hardware.deploy",
    NextStep.COMPILE: "hardware.compile",
    NextStep.SIZE: "hardware.size-and-simulate",
    NextStep.SCALE: "passes.merge-input-scaling",
    NextStep.TOP_K: "passes.append-topk",
}


class _SoftwareWarnings:
    """The warnings that say why nodes are in software. The last model's stay until new ones are
    found, so that an edit which leaves them alone neither makes them blink nor redraws twice."""

    def __init__(self, document: Controller) -> None:
        self._document = document
        self._reasons: Mapping[int, Reason] = {}

    def carry_over(self) -> None:
        workspace = self._document.workspace
        if (found := self._changed_findings()) is not None:
            workspace.note_findings(workspace.model, found)

    def show(self, reasons: Mapping[int, Reason]) -> None:
        """Lists the reasons for the current model."""
        self._reasons = reasons
        if (found := self._changed_findings()) is not None:
            self._document.note_findings(found)

    def _changed_findings(self) -> tuple[Diagnostic, ...] | None:
        """The findings with these warnings, or None if unchanged. A run's or a pass's stay."""
        workspace = self._document.workspace
        of_step = workspace.history.steps[workspace.history.position].diagnostics
        noted = workspace.findings[len(of_step) :]
        explained = {item.node for item in of_step if item.code == SOFTWARE}
        reasons = {key: text for key, text in self._reasons.items() if key not in explained}
        others = (item for item in noted if item.code != SOFTWARE)
        found = (*others, *software_warnings(workspace.model, reasons))
        return None if found == noted else found


class LoweringFeature(Feature):
    def __init__(self, context: FeatureContext, targets: TargetFeature) -> None:
        super().__init__(context)
        self._targets = targets

    def watch(self, document: Controller) -> None:
        warnings = _SoftwareWarnings(document)
        document.state.history_changed.connect(warnings.carry_over)
        document.state.scene_changed.connect(partial(self._find_standing, document, warnings))
        document.view.flow.move_requested.connect(partial(self._make_move, document))
        simulate = partial(self.commands.run, "hardware.simulate")
        document.view.flow.simulation_requested.connect(simulate)

    def _find_standing(self, document: Controller, warnings: _SoftwareWarnings) -> None:
        state, strip = document.state, document.view.flow
        analysis = state.analysis
        if analysis is None or state.read_only:
            return

        target = self._targets.stored(document)

        def done(found: FlowStatus | None) -> None:
            if analysis.model is state.history.model:
                strip.target = target
                strip.show_standing(found)
                reasons = found.reasons if found else {}
                faulty = {item.node for item in analysis.errors}  # the error says it already
                warnings.show({key: text for key, text in reasons.items() if key not in faulty})

        compute = partial(flow_status, analysis, target=target)
        document.request(Work(strip, "Flow", compute, done, lambda _: done(None)))

    def _make_move(self, document: Controller, move: NextStep) -> None:
        found = document.view.flow.standing
        if document.has_pending or found is None:  # a second click, while the first is at work
            return
        if move in _COMMANDS:
            self.commands.run(_COMMANDS[move])
        elif move is NextStep.OPEN:
            document.state.partition_requested.emit(found.partition)
        else:
            document.edit(RunPass(move.value))

    def extend_context_menu(self, menu: QMenu, document: Controller) -> None:
        state, strip = document.state, document.view.flow
        analysis = state.analysis
        if analysis is None or not is_editable(document) or len(state.selection) != 1:
            return
        node = state.selection[0]
        if not isinstance(node, int) or node not in analysis.main.nodes:
            return
        rewrites = menu.addMenu("Rewrite")
        rewrites.setToolTipsVisible(True)
        rewrites.addAction("Looking…").setEnabled(False)
        show = partial(self._list_offers, rewrites, document)
        document.request(
            Work(self, "Rewrites", lambda _: offers(analysis, node), show, lambda _: show([]))
        )
        menu.aboutToHide.connect(lambda: document.withdraw(self))
        if strip.standing is not None and node in strip.standing.reasons:
            place = QCursor.pos()
            menu.addAction("Why is it in software?", lambda: strip.show_reasons(node, place))
        menu.addSeparator()

    def _list_offers(self, menu: QMenu, document: Controller, found: list[RuleMatch]) -> None:
        menu.clear()
        if all(offer.obstacle for offer in found):
            menu.addAction("No rewrite applies here").setEnabled(False)
        for offer in sorted(found, key=lambda offer: bool(offer.obstacle)):
            rule, edit = offer.rule, RunPass("rewrite", {"rule": offer.rule.name}, (offer.node,))
            action = menu.addAction(rule.title, partial(document.edit, edit))
            action.setEnabled(not offer.obstacle)
            obstacle = offer.obstacle and f"Not here: {offer.obstacle}."
            finn = f"In FINN: {', '.join(rule.finn_names)}" if rule.finn_names else ""
            action.setToolTip(tooltip(rule.summary, obstacle, finn))
