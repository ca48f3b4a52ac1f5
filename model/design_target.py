"""What a design is built for. It travels in the model's metadata, and its locks in the nodes'."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from stitchboard.model.ir.editor import ModelEditor
from stitchboard.model.ir.records import Model, Node
from stitchboard.model.parts import DEFAULT_CLOCK_NS, Part, find_part
from stitchboard.model.support.errors import UsageError

TARGET_KEY = "stitchboard_target"
LOCK = ("stitchboard_locked", "1")
FINN_LAYERS, BUILTIN_LAYERS = LAYERS = ("finn", "builtin")
CLOCK_RANGE, FPS_RANGE = (1e-3, 1e9), (1e-6, 1e12)
_VERSION, _LONGEST = 1, 1000


@dataclass(frozen=True)
class DesignTarget:
    """None is a choice that has not been made."""

    part: str | None = None  # as Vivado knows it
    board: str | None = None
    clock_ns: float | None = None
    fps: float | None = None
    layers: str | None = None  # one of LAYERS

    @property
    def device(self) -> Part | None:
        """The board, or only its part on a machine that does not know the board."""
        with suppress(UsageError):
            if self.board and (found := find_part(self.board)).name == self.part:
                return found
        return find_part(self.part) if self.part else None

    @property
    def clock(self) -> float:
        return self.clock_ns or DEFAULT_CLOCK_NS

    def on(self, part: Part) -> "DesignTarget":
        """The target on that part. A board stays if the part is its own."""
        board = part.board or (self.board if part.name == self.part else None)
        return replace(self, part=part.name, board=board)

    def including(self, other: "DesignTarget") -> "DesignTarget":
        """The target with the choices that `other` has made."""
        made = {key: value for key, value in asdict(other).items() if value is not None}
        return replace(replace(self, board=None) if other.part else self, **made)

    @property
    def text(self) -> str:
        parts = (
            self.board or self.part,
            self.clock_ns and f"{self.clock_ns:g} ns",
            self.fps and f"{self.fps:,.10g} frames/s",
            self.layers and ("FINN's layers" if self.layers == FINN_LAYERS else "built-in layers"),
        )
        return ", ".join(part for part in parts if part)


def stored_target(model: Model) -> DesignTarget:
    """Raises UsageError if the record is damaged, since a default in its place would mislead."""
    text = dict(model.metadata).get(TARGET_KEY)
    if text is None:
        return DesignTarget()
    with suppress(ValueError, TypeError, RecursionError):
        stored = json.loads(text) if len(text) <= _LONGEST else None
        if isinstance(stored, dict) and stored.pop("version", None) == _VERSION:
            target = DesignTarget(**stored)
            if _is_sound(target):
                return target
    raise UsageError(
        f"The model's target (its metadata {TARGET_KEY}) is damaged, or was written by a later "
        "Stitchboard. Give the part and the clock, or store them again with set-target."
    )


def _is_sound(target: DesignTarget) -> bool:
    numbers = ((target.clock_ns, CLOCK_RANGE), (target.fps, FPS_RANGE))
    return (
        all(isinstance(name, str | None) for name in (target.part, target.board))
        and all(n is None or (type(n) in (int, float) and a <= n <= b) for n, (a, b) in numbers)
        and target.layers in (None, *LAYERS)
    )


def typed_fps(text: str) -> float | None:
    """A frame rate as it is typed, such as "20,000 fps". None for no rate. Raises ValueError."""
    groups = text.lower().strip().removesuffix("frames/s").removesuffix("fps").strip().split(",")
    if any(len(group.partition(".")[0]) != 3 for group in groups[1:]):
        raise ValueError("A comma parts thousands only.")
    fps = float("".join(groups).replace(" ", "") or 0)
    if fps and not FPS_RANGE[0] <= fps <= FPS_RANGE[1]:
        raise ValueError("The frame rate is out of range.")
    return fps or None


def readable_target(model: Model) -> DesignTarget:
    """The stored target, or none in place of a damaged one."""
    try:
        return stored_target(model)
    except UsageError:
        return DesignTarget()


def with_target(model: Model, target: DesignTarget) -> Model:
    made = {key: value for key, value in asdict(target).items() if value is not None}
    editor = ModelEditor(model)
    editor.set_metadata({TARGET_KEY: json.dumps({"version": _VERSION, **made}) if made else None})
    return editor.commit()


def is_locked(node: Node) -> bool:
    return LOCK in node.metadata
