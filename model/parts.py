"""FPGA parts and boards: those that we ship, and those that the user adds."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from stitchboard.model.storage.user_folders import UserFile
from stitchboard.model.support.errors import UsageError
from stitchboard.model.support.wording import listing, nearest

RESOURCES = ("LUT", "FF", "BRAM_18K", "URAM", "DSP")
DEFAULT_BOARD = "ZCU104"
DEFAULT_CLOCK_NS = 10.0  # a model does not name its clock
_FILE = UserFile("parts", 1)
_PART_NAME = re.compile(r"x[caq][a-z0-9][a-z0-9_.-]{2,60}", re.IGNORECASE)
_VERSAL = ("xcvc", "xcve", "xcvp", "xcvm", "xqvc", "xqvm", "xqrvc", "xcv80")


@dataclass(frozen=True)
class Part:
    name: str  # as Vivado knows it
    board: str = ""
    resources: Mapping[str, int] | None = None  # by RESOURCES; None if the device is not known

    @property
    def title(self) -> str:
        return self.board or self.name

    @property
    def is_versal(self) -> bool:
        return self.name.lower().startswith(_VERSAL)

    @property
    def is_7_series(self) -> bool:
        return self.name[2:3] == "7"

    def lacks(self, needed: Mapping[str, float]) -> dict[str, int]:
        """What it has of each resource of which it has too little; nothing if that is unknown."""
        has = self.resources or {}
        return {kind: has[kind] for kind, count in needed.items() if count > has.get(kind, count)}


@cache
def _shipped() -> dict[str, dict[str, Any]]:
    return tomllib.loads((files("stitchboard.resources") / "parts.toml").read_text("utf-8"))


def _resources_of(name: str) -> Mapping[str, int] | None:
    # xcu250 must not be taken for an xcu25 or an xcu2500.
    devices = _shipped()["devices"].items()
    return next((r for device, r in devices if re.match(rf"{device}(?!\d)", name.lower())), None)


def shipped_parts() -> list[Part]:
    return [Part(name, board, _resources_of(name)) for board, name in _shipped()["boards"].items()]


def board_files_name(part: Part) -> str:
    """The board's name among Vivado's board files, or "" if we know of none."""
    is_shipped = _shipped()["boards"].get(part.board) == part.name
    return str(_shipped()["board_files"].get(part.board, "")) if is_shipped else ""


def known_parts() -> list[Part]:
    """All parts, with the user's first, so that theirs win over ours."""
    return [*user_parts(), *shipped_parts()]


def _plain(name: str) -> str:
    return re.sub(r"_som$|_8gb$|[\s_-]|^alveo", "", name.strip().lower())


def find_part(text: str) -> Part:
    """The part with this board or part name. One that we have no figures for is still a part."""
    parts, name = known_parts(), text.strip()
    for part in parts:
        if part.board and _plain(part.board) == _plain(name):
            return part
    if _PART_NAME.fullmatch(name):
        same = next((part for part in parts if part.name.lower() == name.lower()), None)
        return Part(same.name, "", same.resources) if same else Part(name, "", _resources_of(name))
    hint = nearest(name, [part.title for part in parts], "The boards are")
    raise UsageError(
        f"{name or 'An empty name'} is neither a known board nor a part name such as "
        f"xc7z020clg400-1. {hint}"
    )


def user_parts() -> list[Part]:
    def parse(stored: dict[str, Any]) -> list[Part]:
        if not isinstance(stored.get("parts"), list):
            raise UsageError('it needs a list called "parts"')
        return [checked_part(entry) for entry in stored["parts"]]

    return _FILE.read(parse) or []


def checked_part(entry: object) -> Part:
    """The part in an entry of the user's file. Raises UsageError."""
    if not isinstance(entry, dict) or not _PART_NAME.fullmatch(str(entry.get("part"))):
        raise UsageError("Each entry needs a part name such as xc7z020clg400-1.")
    if bad := [key for key in RESOURCES if type(entry.get(key)) is not int or entry[key] < 0]:
        raise UsageError(f"{entry['part']} needs a whole number, 0 or more, for {listing(bad)}.")
    return Part(
        entry["part"], str(entry.get("board") or ""), {key: entry[key] for key in RESOURCES}
    )


def save_user_parts(parts: Sequence[Part]) -> None:
    entries = [{"board": p.board, "part": p.name, **(p.resources or {})} for p in parts]
    _FILE.write({"parts": entries})
