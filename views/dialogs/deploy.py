"""The Deploy dialog."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFormLayout

from stitchboard.model.design_target import FINN_LAYERS
from stitchboard.model.support.wording import listing, plural, printable
from stitchboard.passes.deployment.preparation import Deployment
from stitchboard.passes.deployment.request import DESIGN, DeployRequest, processor_of
from stitchboard.passes.stitching.preparation import Preparation
from stitchboard.passes.stitching.request import StitchRequest
from stitchboard.views.dialogs.vivado_run import VivadoDialog
from stitchboard.views.widgets.controls import configured


class DeployDialog(VivadoDialog):
    ACTION = "Deploy"
    EXPORT = ("Write folder only", "Prove the design and write the folder, to build it elsewhere")
    WITHOUT_VIVADO = (
        "Deploy proves the design and writes a folder, which any machine with Vivado can build.",
        "The folder is ready to write.",
    )
    NEEDS_VIVADO = False
    PARTS = "Zynq-7000 or Zynq UltraScale+"

    def add_choices(self, form: QFormLayout, request: StitchRequest) -> None:
        proves = not isinstance(request, DeployRequest) or request.proves
        self.proof = configured(QCheckBox("Prove it in Verilator first"), checked=proves)
        self.proof.setToolTip("Runs the driver against the shell, and compares with software")
        super().add_choices(form, request)
        form.addRow("", self.proof)
        self.proof.toggled.connect(self.outdate)
        self.part.list_only(processor_of)

    def wait_for_board(self) -> None:
        self._show_finn_rows(False)
        super().wait_for_board()

    def _show_finn_rows(self, is_shown: bool) -> None:
        for place in self.finn_rows:
            self.form.setRowVisible(place, is_shown)

    def request(self, finn_root: Path | None) -> DeployRequest:
        choices = replace(super().request(finn_root), ip_name=DESIGN)
        return DeployRequest(**vars(choices), proves=self.proof.isChecked())

    def show_preparation(self, prepared: Preparation) -> None:
        self._show_finn_rows(prepared.request.layers == FINN_LAYERS)
        super().show_preparation(prepared)

    def all_clear(self, prepared: Preparation) -> str:
        if not isinstance(prepared, Deployment) or prepared.bus is None or prepared.host is None:
            return super().all_clear(prepared)
        bus, nodes = prepared.bus, prepared.host.nodes
        lines = (
            "The preflight finds no fault. The speed is an estimate until the proof measures it.",
            f"On the {bus.bits}-bit bus, a frame is {plural(bus.request_words, 'word')} in "
            f"and {plural(bus.reply_words, 'word')} out.",
            f"The driver computes {listing(nodes, 6)}." if nodes else "The host has no nodes.",
        )
        return "\n".join(map(printable, lines))
