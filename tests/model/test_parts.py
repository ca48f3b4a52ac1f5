import pytest

from stitchboard.model.parts import Part, find_part, save_user_parts, shipped_parts
from stitchboard.model.storage.user_folders import config_folder
from stitchboard.model.support.errors import UsageError


@pytest.mark.parametrize(
    ("text", "luts"),
    [
        ("pynq_z2", 53_200), ("KV260_SOM", 117_120), ("Alveo U250", 1_728_000),
        ("xc7z020clg484-1", 53_200), ("XCZU7EV-FFVC1156-2-E", 230_400),
        ("U200", 1_182_240), ("vek280", 520_704), ("Alveo V80", 2_574_208),
        ("AUP-ZU3", 70_560), ("AUP-ZU3_8GB", 70_560),
    ],
)  # fmt: skip
def test_boards_and_parts_as_people_write_them(text, luts):
    assert find_part(text).resources["LUT"] == luts


def test_every_board_has_figures_and_an_unknown_part_has_none():
    assert all(part.resources for part in shipped_parts())
    assert find_part("xcu25-ffvc1760-2LV-e") == Part("xcu25-ffvc1760-2LV-e")
    with pytest.raises(UsageError, match="Did you mean ZCU104"):
        find_part("ZCU140")


def test_the_versal_boards_are_those_that_finn_counts():
    versal = {part.board for part in shipped_parts() if part.is_versal}
    assert versal == {"VCK190", "VEK280", "V80"}


def test_the_users_parts_win_and_a_damaged_file_is_named():
    own = Part("xc7z010clg400-1", "ZCU104", {"LUT": 1, "FF": 2, "BRAM_18K": 3, "URAM": 0, "DSP": 5})
    save_user_parts([own])
    assert find_part("zcu104") == own
    (config_folder() / "parts.json").write_text('{"version": 1, "parts": [{"part": "xc7z010"}]}')
    with pytest.raises(
        UsageError, match=r"parts\.json cannot be read: xc7z010 needs a whole number"
    ):
        find_part("zcu104")
