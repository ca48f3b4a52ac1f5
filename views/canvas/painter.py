"""The painter of scenes, for the canvas and for exported pictures."""

from collections.abc import Iterable
from itertools import compress, pairwise, zip_longest

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from stitchboard.model.ir.diagnostics import Diagnostic
from stitchboard.model.ops.definition import Family
from stitchboard.model.support.wording import plural
from stitchboard.views.canvas.block_painter import BlockPainter
from stitchboard.views.canvas.brush import CENTRE, RIGHT
from stitchboard.views.canvas.card_style import (
    HEADER,
    LINE,
    PADDING,
    RADIUS,
    TITLES_ONLY,
    ink_on,
)
from stitchboard.views.canvas.geometry import (
    ARROW,
    as_rect,
    box_rect,
    label_rect,
    small_rect,
    wire_path,
)
from stitchboard.views.diagram.boxes import Area
from stitchboard.views.diagram.cards import SMALL_FORMS, Card, CardKind, Form


class ScenePainter(BlockPainter):
    def paint(self, area: Area, zoom: float) -> None:
        """Paints an area. The QPainter must already map scene coordinates to the device."""
        cards, wires = self._scene.cards_in(area).tolist(), self._scene.wires_in(area).tolist()
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing, zoom >= TITLES_ONLY)
        view = as_rect(area)
        frames = [piece for piece in self._scene.frame_boxes if view.intersects(as_rect(piece.box))]
        for piece in frames:
            self.paint_frame(piece, piece.frame in self._emphasis.frames, zoom)
        if zoom < TITLES_ONLY:
            self._paint_patches(cards, wires)
        else:
            lit = [number for number in wires if self._is_lit(number)]
            loose = {n for n in wires if self._is_loose(n)}
            sound, width = [n for n in wires if n not in loose], max(1.3, 0.9 / zoom)
            self._paint_wires(sound, self._theme["wire"], width)
            self._paint_wires(loose, self._theme["error"], width, Qt.PenStyle.DashLine)
            self._paint_wires(lit, self._theme["accent"], max(2.0, 1.5 / zoom))
            for number in wires if zoom >= self._detail else ():
                self._paint_label(number)
            for piece in frames:
                self.paint_frame_title(piece, zoom)
            for number in cards:
                self._paint_card(number, zoom)
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for number in cards:
            self._paint_marks(number, zoom)

    def _is_loose(self, number: int) -> bool:
        return self._scene.cards[self._scene.wires[number].source].kind is CardKind.LOOSE

    def _is_lit(self, number: int) -> bool:
        emphasis = self._emphasis
        return number in emphasis.wires or self._scene.wires[number].tensor in emphasis.tensors

    def _paint_patches(self, cards: list[int], wires: list[int]) -> None:
        routes = (self._scene.wires[number].route for number in wires)
        self._painter.setPen(QPen(self._theme["wire"], 0))
        self._painter.drawLines([QLineF(*a, *b) for route in routes for a, b in pairwise(route)])
        for number in cards:
            card = self._scene.cards[number]
            area = small_rect(card, box_rect(self._scene, number))
            self._painter.fillRect(area, self._colour(card))

    def _paint_wires(
        self,
        numbers: Iterable[int],
        colour: QColor,
        width: float,
        line: Qt.PenStyle = Qt.PenStyle.SolidLine,
    ) -> None:
        painter, sideways = self._painter, self._scene.sideways
        wires = [self._scene.wires[number] for number in numbers]
        painter.setPen(QPen(colour, width, line))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        is_pointed = [self._scene.cards[wire.target].form not in SMALL_FORMS for wire in wires]
        for wire, has_arrow in zip(wires, is_pointed, strict=True):
            painter.drawPath(wire_path(wire, sideways, has_arrow))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        corners = ((0, 0), (-4, -ARROW - 1), (4, -ARROW - 1))
        arrow = QPolygonF([QPointF(y, x) if sideways else QPointF(x, y) for x, y in corners])
        for wire in compress(wires, is_pointed):
            painter.drawPolygon(arrow.translated(*wire.route[-1]))

    def _paint_label(self, number: int) -> None:
        wire = self._scene.wires[number]
        text, is_alarming = self._scene.label(wire) if wire.label_at else ("", False)
        if text:
            area, lit = label_rect(wire, text, self._style), self._is_lit(number)
            ink = "warning" if is_alarming else "accent" if lit else ""
            edge = QPen(self._theme[ink or "border"], 1)
            self._rounded_rect(area, 8, self._theme["canvas"], edge)
            inner = area.adjusted(6, 0, -6, 0)
            self._write(inner, text, self._style.small, ink or "muted", CENTRE)

    def _paint_card(self, number: int, zoom: float) -> None:
        card, area = self._scene.cards[number], box_rect(self._scene, number)
        if card.kind is not CardKind.NODE:
            self._paint_port(card, area, zoom)
        elif card.form is Form.BLOCK:
            self.paint_block(card, area, zoom)
        elif card.form in SMALL_FORMS:
            self.paint_small(card, area, zoom)
        elif zoom >= self._detail:
            self._paint_unused_end(number, area)
            self._paint_node(card, area)
        else:
            self.paint_far(card, area, zoom)

    def _paint_unused_end(self, number: int, area: QRectF) -> None:
        """Paints the short wire and ring in which a node that feeds nothing ends."""
        if end := self._scene.unused_end(number):
            self._painter.setPen(QPen(self._theme["wire"], 1.3))
            self._painter.setBrush(self._theme["canvas"])
            self._painter.drawLine(area.center(), QPointF(*end))
            self._painter.drawEllipse(QPointF(*end), 3.5, 3.5)

    def _paint_port(self, card: Card, area: QRectF, zoom: float) -> None:
        theme, style = self._theme, self._style
        edge = QPen(theme["error" if card.kind is CardKind.LOOSE else "wire"], 1.2)
        if card.kind in (CardKind.LOOSE, CardKind.STUB):
            edge.setStyle(Qt.PenStyle.DashLine)
        self._rounded_rect(area, area.height() / 2, theme["card"], edge)
        if card.kind is CardKind.STUB:
            face = style.small if zoom >= self._detail else style.sized(14)
            self._write(area.adjusted(9, 0, -9, 0), card.title, face, "accent", CENTRE, True)
        elif zoom < self._detail:
            text = f"{card.title} {card.subtitle}" if card.block else card.title
            inner = area.adjusted(10, 0, -10, 0)
            face = style.fitting(text, inner.width(), 21, is_strong=True)
            self._write(inner, text, face, "text", CENTRE)
        else:
            role = "error" if card.kind is CardKind.LOOSE else "muted"
            self._write(area.adjusted(14, 3, -14, -20), card.subtitle, style.small, role, CENTRE)
            self._write(
                area.adjusted(14, 15, -14, -4), card.title, style.title, "text", CENTRE, True
            )

    def _paint_node(self, card: Card, area: QRectF) -> None:
        theme, style = self._theme, self._style
        for shift in (8, 4) if card.leads_to else ():  # it stands for one node of each block
            behind = area.translated(shift, shift)
            self._rounded_rect(behind, RADIUS, theme["card"], QPen(theme["card_border"], 1))
        self._rounded_rect(area.translated(0, 2), RADIUS, QColor(0, 0, 0, 20), None)
        self._rounded_rect(area, RADIUS, theme["card"], QPen(theme["card_border"], 1))
        self._paint_header(card, QRectF(area.x() - 0.5, area.y() - 0.5, area.width() + 1, HEADER))
        line = QRectF(area.x() + PADDING, area.y() + HEADER + 3, area.width() - 2 * PADDING, LINE)
        folded = len(card.holds) // len(card.selects) - 1
        figure = self._figure(card) or (f"+{folded:,}" if folded else "")
        self._write(line, figure, style.strong, "text" if self._figure(card) else "muted", RIGHT)
        taken = style.strong.width(figure) + 8 if figure else 0
        self._write(
            line.adjusted(0, 0, -taken, 0), card.subtitle, style.body, "muted", keep_end=True
        )
        for (name, value), tag in zip_longest(card.lines, card.line_tags):
            line.translate(0, LINE)
            if not name:
                self._write(line, value, style.strong, "text")
                continue
            rest = self._paint_line_tag(line, tag) if tag else line
            taken = min(style.body.width(value), rest.width() - min(style.body.width(name), 48) - 8)
            self._write(rest.adjusted(0, 0, -taken - 6, 0), name, style.body, "muted")
            self._write(
                rest.adjusted(rest.width() - taken, 0, 0, 0), value, style.body, "text", RIGHT
            )
        if card.cycles is not None:
            self._paint_cycles(card, line.translated(0, LINE))

    def _paint_line_tag(self, line: QRectF, tag: str) -> QRectF:
        """Paints a quantiser's type at the end of a line, and returns the rest of the line."""
        width = min(self._style.small.width(tag) + 10, line.width() / 2)
        pill, colour = (
            line.adjusted(line.width() - width, 1.5, 0, -1.5),
            self._theme.families[Family.QUANTISE],
        )
        self._rounded_rect(pill, 7, colour, None)
        self._write(pill.adjusted(3, 0, -3, 0), tag, self._style.small, ink_on(colour), CENTRE)
        return line.adjusted(0, 0, -width - 4, 0)

    def _paint_header(self, card: Card, area: QRectF) -> None:
        colour, style = self._colour(card), self._style
        ink = ink_on(colour)
        self._rounded_rect(area, RADIUS, colour, None)
        self._painter.fillRect(area.adjusted(0, RADIUS, 0, 0), colour)
        inner = area.adjusted(PADDING, 0, -PADDING, 0)
        if card.opens:
            self._paint_chevrons(inner, ink)
        if card.tag:
            tag = QRectF(inner.right() - 26, inner.center().y() - 7.5, 26, 15)
            self._rounded_rect(tag, 4, QColor(255, 255, 255, 50), None)
            self._write(tag, card.tag, style.small, ink, CENTRE)
            inner.adjust(0, 0, -32, 0)
        self._write(inner, card.title, style.title, ink)

    def _paint_cycles(self, card: Card, line: QRectF) -> None:
        """Paints a layer's cycles, with a bar for their share of the slowest layer's."""
        track = QRectF(line.x(), line.bottom() + 2, line.width(), 4)
        self._rounded_rect(track, 2, self._theme["grid"], None)
        slowest = self._analysis.slowest
        if not card.cycles or slowest is None:
            self._write(line, "no estimate: illegal folding", self._style.body, "error")
            return
        self._write(line, plural(card.cycles, "cycle"), self._style.body, "text")
        if card.item == slowest:
            self._write(line, "slowest", self._style.strong, "slowest", RIGHT)
        track.setWidth(max(4, track.width() * card.cycles / self._analysis.cycles[slowest]))
        self._rounded_rect(
            track, 2, self._theme["slowest" if card.item == slowest else "accent"], None
        )

    def _paint_marks(self, number: int, zoom: float) -> None:
        """Paints outlines and the problem badge, which keep their size when zoomed out."""
        card, emphasis = self._scene.cards[number], self._emphasis
        problem = self._scene.problems.get(number)
        is_selected = number in emphasis.selected
        if is_selected:
            colour, width = self._theme["text"], 3.0  # the accent is too like the blue cards
        elif number in emphasis.found:
            colour, width = self._theme["slowest"], 2.5
        elif number in emphasis.near:
            colour, width = self._theme["accent"], 1.0
        elif problem and problem.is_error:
            colour, width = self._theme["error"], 1.5
        elif problem:
            width = 0
        else:
            return
        area, scale = small_rect(card, box_rect(self._scene, number)), max(1.0, 0.7 / zoom)
        if width:
            gap = (width / 2 + (2.5 if is_selected else 1)) * scale
            is_round = card.kind is not CardKind.NODE or card.form is Form.TAG
            radius = area.height() / 2 if is_round else RADIUS
            outline = area.adjusted(-gap, -gap, gap, gap)
            self._rounded_rect(outline, radius + gap, None, QPen(colour, width * scale))
        if problem:
            is_bead = card.form is Form.BEAD  # its text is on its right
            corner = area.topLeft() + QPointF(-10 * scale, 5) if is_bead else area.topRight()
            self._paint_badge(problem, corner, scale * (0.8 if card.form in SMALL_FORMS else 1))

    def _paint_badge(self, worst: Diagnostic, centre: QPointF, scale: float) -> None:
        """Paints a disc for an error or a triangle for a warning: colour is not the only sign."""
        painter, theme = self._painter, self._theme
        painter.save()
        painter.translate(centre)
        painter.scale(scale, scale)
        painter.setPen(QPen(theme["canvas"], 1.5))
        painter.setBrush(theme[worst.severity.value])
        if worst.is_error:
            painter.drawEllipse(QPointF(0, 0), 9.5, 9.5)
        else:
            painter.drawPolygon([QPointF(0, -12), QPointF(11, 8), QPointF(-11, 8)])
        painter.setPen(QPen(theme["canvas"], 2.2, c=Qt.PenCapStyle.RoundCap))
        painter.drawLine(QLineF(0, -4.5, 0, 0.5))
        painter.drawLine(QLineF(0, 4.3, 0, 4.5))
        painter.restore()
