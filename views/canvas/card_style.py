"""The sizes, fonts and colours of cards."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF

from stitchboard.model.support.wording import printable
from stitchboard.views.diagram.cards import Card, CardKind, Form
from stitchboard.views.diagram.layout import Point
from stitchboard.views.diagram.overlay import Overlay
from stitchboard.views.diagram.scene import Scene
from stitchboard.views.widgets.theme import Theme, font

HEADER, LINE, PADDING, RADIUS = 26.0, 17.0, 10.0, 7.0
CYCLES_ROW = 25.0
BLOCK_HEADER, BLOCK_LINE = 32.0, 20.0
FULL_DETAIL, TITLES_ONLY = 0.62, 0.16  # the zoom down to which each is drawn
_FIXED_SIZES = {Form.BEAD: (216.0, 14.0), Form.TAG: (84.0, 20.0)}
_TITLE = (13, QFont.Weight.DemiBold)
_NARROW, _WIDE, _WIDEST = 164.0, 216.0, 320.0
# Viridis: its lightness rises evenly, so it reads with any kind of colour blindness.
SCALE = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))
_SHADES = 64
_STOPS = np.linspace(0, _SHADES - 1, len(SCALE))
_RAMP = [
    QColor(*(int(np.interp(shade, _STOPS, channel)) for channel in zip(*SCALE, strict=True)))
    for shade in range(_SHADES)
]


class MeasuredFont:
    """A font, with cached measuring. Each thread needs its own."""

    def __init__(self, pixels: int, weight: QFont.Weight = QFont.Weight.Normal) -> None:
        self.font = font(pixels, weight)
        self._metrics = QFontMetricsF(self.font)
        self.width = lru_cache(maxsize=4096)(self._width)
        self.fitted = lru_cache(maxsize=4096)(self._fitted)

    def _width(self, text: str) -> float:
        return self._metrics.horizontalAdvance(text)

    def _fitted(self, text: str, room: float, keep_end: bool = False) -> str:
        mode = Qt.TextElideMode.ElideLeft if keep_end else Qt.TextElideMode.ElideRight
        short = text[-200:] if keep_end else text[:200]
        return self._metrics.elidedText(printable(short), mode, room + 0.5)


class CardStyle:
    def __init__(self) -> None:
        self.title = MeasuredFont(*_TITLE)
        self.body = MeasuredFont(11)
        self.strong = MeasuredFont(11, QFont.Weight.DemiBold)
        self.small = MeasuredFont(10)
        self._sized: dict[tuple[int, bool], MeasuredFont] = {}

    def sized(self, pixels: int, is_strong: bool = False) -> MeasuredFont:
        if (pixels, is_strong) not in self._sized:
            weight = QFont.Weight.DemiBold if is_strong else QFont.Weight.Normal
            self._sized[pixels, is_strong] = MeasuredFont(pixels, weight)
        return self._sized[pixels, is_strong]

    def usual_fonts(self) -> Iterator[MeasuredFont]:
        """The fonts that a first picture is likely to need."""
        yield from (self.title, self.body, self.strong, self.small)
        yield from (self.sized(pixels, pixels > 17) for pixels in range(14, 22))

    def fitting(self, text: str, room: float, pixels: int, is_strong: bool = False) -> MeasuredFont:
        """The font of this size, or one up to a fifth smaller if the text then fits."""
        width = self.sized(pixels, is_strong).width(text[:200])
        share = min(1, max(0.8, room / (width + 2)))
        return self.sized(int(pixels * share) if share > 0.8 else round(pixels * share), is_strong)

    @staticmethod
    def measure(card: Card) -> Point:
        """A card's size. A node's width depends on its op alone, so that edits move nothing."""
        if card.kind is not CardKind.NODE:
            return (132, 20) if card.kind is CardKind.STUB else (_NARROW, 38)
        if card.form is Form.BLOCK:
            lines = 1 + len(card.subtitle_lines) + bool(card.lines[1][0])
            return (200 if card.is_narrow else 256), BLOCK_HEADER + 8 + BLOCK_LINE * lines
        if card.form is not Form.CARD:
            return _FIXED_SIZES[card.form]
        height = HEADER + 8 + LINE * (1 + len(card.lines)) + CYCLES_ROW * (card.cycles is not None)
        return node_card_width(card.title, card.is_custom, bool(card.tag), card.opens), height


@lru_cache(maxsize=4096)  # for all threads, each of which would otherwise load the font again
def node_card_width(title: str, is_custom: bool, has_tag: bool, opens: bool) -> float:
    room = round(MeasuredFont(*_TITLE).width(title)) + 3 * PADDING + 32 * has_tag + 20 * opens
    return min(max(_WIDE if is_custom else _NARROW, room), _WIDEST)


def detail_zoom(scene: Scene) -> float:
    """The zoom from which cards have small print. Among blocks, large type lasts longer."""
    return FULL_DETAIL if scene.level.is_flat else 0.84


def tone_colour(tone: float | str, theme: Theme) -> QColor:
    return theme[tone] if isinstance(tone, str) else _RAMP[round(tone * (_SHADES - 1))]


def card_colour(card: Card, theme: Theme, overlay: Overlay | None) -> QColor:
    if card.kind is not CardKind.NODE or isinstance(card.item, str):
        return theme["error" if card.kind is CardKind.LOOSE else "card_border"]
    if overlay is None:
        return theme.families[card.family]
    return tone_colour(overlay.tones.get(card.item, "card_border"), theme)


def ink_on(colour: QColor) -> str:
    """The theme colour for text on this background."""
    brightness = 0.299 * colour.red() + 0.587 * colour.green() + 0.114 * colour.blue()
    return "on_light" if brightness > 140 else "on_family"
