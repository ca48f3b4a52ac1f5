"""A scene as pixels, for views in which each card is a few pixels or less."""

import numpy as np
from PySide6.QtGui import QImage

from stitchboard.passes.diagram.overlay import Overlay
from stitchboard.passes.diagram.scene import Area, Scene
from stitchboard.views.canvas.colours import card_colour
from stitchboard.views.theme import Theme


class Overview:
    def __init__(self, scene: Scene, theme: Theme, overlay: Overlay | None) -> None:
        self.scene = scene
        self.theme = theme
        colours = [card_colour(card, theme, overlay).rgba() for card in scene.cards]
        self._colours = np.array(colours, np.uint32)

    def image(self, area: Area, width: int, height: int) -> QImage:
        left, top, right, bottom = area
        shown = self.scene.cards_in(area)
        scale = np.array([width / (right - left), height / (bottom - top)] * 2)
        boxes = np.rint((self.scene.boxes[shown] - (left, top, left, top)) * scale).astype(np.int64)
        starts = np.clip(boxes[:, :2], 0, (width - 1, height - 1))
        sizes = np.maximum(np.minimum(boxes[:, 2:], (width, height)) - starts, 1)
        # Every pixel of every box at once: which box it is in, and its place there.
        counts = sizes.prod(axis=1)
        owner = np.repeat(np.arange(len(shown)), counts)
        down, across = np.divmod(
            np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner], sizes[owner, 0]
        )
        pixels = np.zeros((height, width), np.uint32)
        pixels[starts[owner, 1] + down, starts[owner, 0] + across] = self._colours[shown][owner]
        return QImage(pixels.data, width, height, QImage.Format.Format_ARGB32_Premultiplied).copy()
