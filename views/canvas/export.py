"""The graph as a PNG, SVG or PDF file, and the HTML hardware report that shows it."""

from math import ceil, sqrt
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QBuffer, QMarginsF, QRectF, QSize, QSizeF
from PySide6.QtGui import QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator

from stitchboard.model.storage.atomic import atomic_write
from stitchboard.model.support.errors import SaveError
from stitchboard.model.support.progress import Progress
from stitchboard.passes.folding.estimates import Estimate
from stitchboard.passes.folding.html_report import html_report
from stitchboard.views.canvas.brush import Emphasis
from stitchboard.views.canvas.card_style import CardStyle
from stitchboard.views.canvas.geometry import as_rect
from stitchboard.views.canvas.painter import ScenePainter
from stitchboard.views.diagram.overlay import Overlay
from stitchboard.views.diagram.scene import Scene, build_scene
from stitchboard.views.widgets.theme import Theme, load_theme

FILE_FILTER = "PNG picture (*.png);;SVG drawing (*.svg);;PDF document (*.pdf)"
_MARGIN = 24
_PNG_SCALE, _PNG_MAX_SIDE, _PNG_MAX_PIXELS = 2.0, 32_000, 64e6
_PDF_MAX_SIDE = 14_400  # points; readers refuse larger pages


def export_picture(scene: Scene, theme: Theme, overlay: Overlay | None, path: Path) -> str | None:
    """Writes the picture, and returns a note if it had to lose detail."""
    area = as_rect(scene.bounds).adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)
    longest, note = max(area.width(), area.height()), None

    def paint(device: QPaintDevice, scale: float, detail: float = 1) -> None:
        with QPainter(device) as painter:
            painter.fillRect(QRectF(0, 0, device.width() + 1, device.height() + 1), theme["canvas"])
            painter.scale(scale, scale)
            painter.translate(-area.topLeft())
            emphasis = Emphasis(overlay=scene.overlaid(overlay))
            ScenePainter(painter, scene, theme, CardStyle(), emphasis).paint(scene.bounds, detail)

    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    match path.suffix.lower():
        case ".png":
            by_area = sqrt(_PNG_MAX_PIXELS / (area.width() * area.height()))
            scale = min(_PNG_SCALE, _PNG_MAX_SIDE / longest, by_area)
            size = QSize(ceil(area.width() * scale), ceil(area.height() * scale))
            image = QImage(size, QImage.Format.Format_RGB32)
            paint(image, scale, detail=scale)
            image.save(buffer, "PNG")  # type: ignore[call-overload]
            if scale < 1:
                note = f"The graph is large, so it was drawn at {scale:.0%}. SVG keeps all detail."
        case ".svg":
            drawing = QSvgGenerator()
            drawing.setOutputDevice(buffer)
            drawing.setSize(area.size().toSize())
            drawing.setViewBox(QRectF(0, 0, area.width(), area.height()))
            drawing.setTitle("Model graph")
            drawing.setDescription("Drawn by Stitchboard")
            paint(drawing, 1)
        case ".pdf":
            scale = min(1.0, _PDF_MAX_SIDE / longest)
            document = QPdfWriter(buffer)
            document.setCreator("Stitchboard")
            document.setResolution(72)
            page, exact = QSizeF(area.size() * scale), QPageSize.SizeMatchPolicy.ExactMatch
            document.setPageSize(QPageSize(page, QPageSize.Unit.Point, "", exact))
            document.setPageMargins(QMarginsF())
            paint(document, scale)
        case _:
            raise SaveError(f"Cannot write {path.name}: the name must end in .png, .svg or .pdf.")
    with atomic_write(path) as temporary:
        temporary.write_bytes(buffer.data().data())
    return note


def write_report(
    estimate: Estimate, clock_ns: float, name: str, path: Path, progress: Progress
) -> None:
    design = estimate.design
    scene = build_scene(design.analysis, design.graph.id, True, CardStyle.measure, progress)
    with TemporaryDirectory() as folder:
        picture = Path(folder, "graph.svg")
        export_picture(scene, load_theme("light"), None, picture)
        report = html_report(estimate, clock_ns, name, picture.read_bytes())
    with atomic_write(path) as temporary:
        temporary.write_text(report, "utf-8")
