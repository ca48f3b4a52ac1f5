"""The painting of what stands for more than it shows: blocks, frames, beads, tags and far cards."""

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPen

from stitchboard.model.ops.finn.stream_adapters import Fifo
from stitchboard.model.support.wording import plural
from stitchboard.views.canvas.brush import CENTRE, RIGHT, Brush
from stitchboard.views.canvas.card_style import (
    BLOCK_HEADER,
    BLOCK_LINE,
    PADDING,
    RADIUS,
    TITLES_ONLY,
    ink_on,
)
from stitchboard.views.canvas.geometry import as_rect, frame_title_rect, small_rect
from stitchboard.views.diagram.cards import Card, Form
from stitchboard.views.diagram.frames import FrameBox
from stitchboard.views.diagram.marks import mark_of
from stitchboard.views.diagram.reduced_graph import brief_shape

_ONE_LINE = 0.3  # below this zoom, a card has room for its title alone


def _faded(colour: QColor, alpha: int) -> QColor:
    return QColor(colour.red(), colour.green(), colour.blue(), alpha)


class BlockPainter(Brush):
    def paint_frame(self, piece: FrameBox, is_selected: bool, zoom: float) -> None:
        ink = self._theme["accent" if is_selected else "wire"]
        edge = QPen(
            _faded(ink, 255 if is_selected else 150), max(1.0, 0.9 / zoom) * (1 + is_selected)
        )
        self._rounded_rect(as_rect(piece.box), 12, _faded(self._theme["wire"], 20), edge)

    def paint_frame_title(self, piece: FrameBox, zoom: float) -> None:
        frame, style = self._scene.outline.frames[piece.frame], self._style
        text = f"… {frame.title}" if piece.is_continued else frame.title
        area = frame_title_rect(piece)
        room = area.width() - 2 * PADDING
        face = style.fitting(text, room, 14 if zoom >= self._detail else 19, is_strong=True)
        if frame.block.copies:  # its count is never cut
            name, times, count = text.rpartition(" ×")
            text = face.fitted(name, room - face.width(times + count)) + times + count
        area.setWidth(min(room, face.width(text)) + 2 * PADDING)
        fill, ink = ("text", "canvas") if frame.is_sample else ("grid", "text")
        self._rounded_rect(area, RADIUS, self._theme[fill], None)
        self._write(area.adjusted(PADDING - 2, 0, 2 - PADDING, 0), text, face, ink, CENTRE)

    def paint_block(self, card: Card, area: QRectF, zoom: float) -> None:
        theme, style, colour = self._theme, self._style, self._colour(card)
        edge = QPen(theme["card_border"], max(1.0, 0.7 / zoom))
        for shift in (10, 5) if card.tag else ():  # equal blocks are a stack
            self._rounded_rect(
                area.adjusted(shift, 5, shift, -5 + shift), RADIUS, theme["card"], edge
            )
        if zoom < _ONE_LINE:
            self.paint_far(card, area, zoom)
            return
        self._rounded_rect(area.translated(0, 2), RADIUS, QColor(0, 0, 0, 20), None)
        self._rounded_rect(area, RADIUS, theme["card"], edge)
        header = QRectF(area.x() - 0.5, area.y() - 0.5, area.width() + 1, BLOCK_HEADER)
        self._rounded_rect(header, RADIUS, colour, None)
        self._painter.fillRect(header.adjusted(0, RADIUS, 0, 0), colour)
        is_near, ink = zoom >= self._detail, ink_on(colour)
        inner, largest = header.adjusted(PADDING, 0, -PADDING, 0), 15 if is_near else 21
        if is_near:
            self._paint_chevrons(inner, ink)
        if card.tag:
            face = style.sized(largest - 1, is_strong=True)
            pill = inner.adjusted(inner.width() - face.width(card.tag) - 14, 4, 3, -4)
            self._rounded_rect(pill, pill.height() / 2, theme[ink], None)
            self._write(pill, card.tag, face, colour, CENTRE)
            inner.setRight(pill.left() - 5)
        self._write(inner, card.title, style.fitting(card.title, inner.width(), largest, True), ink)
        self._paint_block_lines(
            card, area.adjusted(PADDING, BLOCK_HEADER + 3, -PADDING, -5), is_near
        )

    def _paint_block_lines(self, card: Card, area: QRectF, is_near: bool) -> None:
        style, size = self._style, 12 if is_near else 17
        line = QRectF(area.x(), area.y(), area.width(), BLOCK_LINE)
        (_, shapes), (total, count) = card.lines
        if style.sized(size - 2).width(shapes) > line.width():
            shapes = shapes.rpartition(" → ")[2]
        if style.sized(size - 2).width(total) > line.width():
            total = total.replace("parameters", "params")
        texts = [*card.subtitle_lines, shapes, total] if total else [*card.subtitle_lines, shapes]
        *above, total = texts
        for text in above:
            ink = "muted" if text is shapes else "text"
            self._write(line, text, style.fitting(text, line.width(), size), ink)
            line.translate(0, BLOCK_LINE)
        slowest = self._analysis.slowest
        is_slowest = slowest is not None and card.cycles == self._analysis.cycles[slowest]
        figure = self._figure(card)
        aside = figure or ("slowest" if is_slowest else count if is_near else "")
        face = style.sized(size, is_strong=bool(figure or is_slowest))
        self._write(
            line, aside, face, "text" if figure else "slowest" if is_slowest else "muted", RIGHT
        )
        line.adjust(0, 0, -face.width(aside) - 6 * bool(aside), 0)
        if not aside or style.sized(size - 3).width(total) <= line.width():
            self._write(line, total, style.fitting(total, line.width(), size), "muted")

    def paint_far(self, card: Card, area: QRectF, zoom: float) -> None:
        """Paints a card from afar: its title, and in large type what else there is room for."""
        colour, style, figure = self._colour(card), self._style, self._figure(card)
        self._rounded_rect(area, RADIUS, colour, None)
        if card.form is Form.BLOCK:
            lines = [f"{card.title} {card.tag}".strip(), figure]
        else:
            result = self._analysis.nodes[int(card.item)]
            mark = mark_of(result)
            shape = brief_shape(result.outputs[0]) if result.outputs else ""
            cycles = plural(card.cycles, "cycle") if card.cycles else ""
            lines = [
                mark.caption if mark.kernel else mark.op,
                figure or shape,
                shape if figure else cycles,
            ]
        lines = list(filter(None, lines))[: int(area.height() // 25)]
        lines = [figure or lines[0]] if zoom < _ONE_LINE else lines
        height = 30 if zoom < _ONE_LINE else 23
        line = QRectF(
            area.x() + 6, area.center().y() - height * len(lines) / 2, area.width() - 12, height
        )
        for number, text in enumerate(lines):
            size = 17 if number else 26 if zoom < _ONE_LINE else 21
            face = style.fitting(text, line.width(), size, is_strong=not number)
            self._write(line, text, face, ink_on(colour), CENTRE)
            line.translate(0, height)

    def paint_small(self, card: Card, area: QRectF, zoom: float) -> None:
        """Paints a bead or a tag, with its wire running through it."""
        theme, sideways, centre = self._theme, self._scene.sideways, area.center()
        reach = QPointF(area.width() / 2, 0) if sideways else QPointF(0, area.height() / 2)
        self._painter.setPen(QPen(theme["wire"], max(1.3, 0.9 / zoom)))
        self._painter.drawLine(centre - reach, centre + reach)
        colour, figure, body = self._colour(card), self._figure(card), small_rect(card, area)
        face = self._style.sized(11 if zoom >= self._detail else 15, card.form is Form.TAG)
        if card.form is Form.TAG:
            self._rounded_rect(body, body.height() / 2, colour, None)
            text = figure or card.tag
            face = self._style.fitting(text, body.width() - 8, face.font.pixelSize(), True)
            self._write(body.adjusted(4, 0, -4, 0), text, face, ink_on(colour), CENTRE)
            return
        self._paint_bead(card, body, colour)
        text = f"{card.tag} · {figure}" if figure and not sideways else figure or card.tag
        if sideways and zoom >= self._detail:
            self._write(area.adjusted(-4, 0, 4, -28), text, self._style.small, "muted", CENTRE)
        elif not sideways and zoom > 2 * TITLES_ONLY:
            beside = QRectF(
                body.right() + 6, area.y(), area.right() - body.right() - 6, area.height()
            )
            self._write(beside, text, face, "muted")

    def _paint_bead(self, card: Card, area: QRectF, colour: QColor) -> None:
        """Paints a FIFO as a ribbed box, and a converter as a diamond."""
        painter, centre = self._painter, area.center()
        if isinstance(self._analysis.nodes[int(card.item)].evaluation.op, Fifo):
            self._rounded_rect(area, 4, colour, None)
            painter.setPen(QPen(self._theme[ink_on(colour)], 1))
            for y in (centre.y() - 2.5, centre.y() + 2.5):
                painter.drawLine(QLineF(area.left() + 5, y, area.right() - 5, y))
            return
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        across, down = QPointF(area.width() / 2, 0), QPointF(0, area.height() / 2 + 1)
        painter.drawPolygon([centre - across, centre - down, centre + across, centre + down])
