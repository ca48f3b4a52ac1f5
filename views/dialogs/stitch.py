"""The Stitch dialog."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFormLayout, QWidget

from stitchboard.passes.stitching.request import StitchRequest
from stitchboard.views.dialogs.vivado_run import VivadoDialog
from stitchboard.views.widgets.controls import Field, button, configured


class StitchDialog(VivadoDialog):
    ACTION = "Stitch"
    EXPORT = ("Export script", "Write the script into the output folder, to run it yourself")
    WITHOUT_VIVADO = (
        "Set its place under Tools, or export the script and run it elsewhere.",
        "The script is ready to export.",
    )

    def offers_without_vivado(self) -> list[QWidget]:
        return [
            button("Export Verilog…", self.command("hardware.export-verilog"), "small"),
            button("Simulate", self.command("hardware.simulate"), "small"),
        ]

    def add_choices(self, form: QFormLayout, request: StitchRequest) -> None:
        self.ip_name = configured(Field(request.ip_name), accessibleName="IP name")
        self.vitis = configured(QCheckBox("Package as a Vitis kernel"), checked=request.vitis)
        self.vitis.setToolTip("Also synthesises the design, which gives reports and takes longer")
        form.addRow("IP name", self.ip_name)
        super().add_choices(form, request)
        form.addRow("", self.vitis)
        self.ip_name.textChanged.connect(self.outdate)
        self.vitis.toggled.connect(self.outdate)

    def request(self, finn_root: Path | None) -> StitchRequest:
        name, vitis = self.ip_name.text().strip(), self.vitis.isChecked()
        return replace(super().request(finn_root), ip_name=name, vitis=vitis)
