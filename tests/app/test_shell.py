"""The shell: features, stored panel places and background work."""

import shutil
from pathlib import Path
from threading import Event

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QDockWidget, QMenu

from stitchboard.app import launch
from stitchboard.app.shell.commands import Command, is_open
from stitchboard.app.shell.feature import Feature
from stitchboard.app.shell.tasks import Tasks
from stitchboard.model.ir.edits import RunPass
from stitchboard.model.support.errors import Error
from stitchboard.model.support.progress import Cancelled
from stitchboard.resources.examples import EXAMPLES
from stitchboard.views.panels.hardware.sheet import COLUMNS
from stitchboard.views.state import Work
from stitchboard.views.widgets.panel import BOTTOM, LEFT, RIGHT, Panel
from support.builders import dense_pair
from support.window_driver import Driver

MOVED_PANELS = Path(__file__).parents[1] / "data" / "moved_panels.ini"  # from the first release


def test_panels_return_to_the_places_that_an_earlier_release_stored(qtbot, tmp_path):
    shutil.copy(MOVED_PANELS, tmp_path / "settings.ini")
    user = Driver(qtbot, tmp_path)
    user.open(dense_pair())
    window = user.window
    docks = {dock.objectName(): dock for dock in window.findChildren(QDockWidget)}
    areas = [window.dockWidgetArea(docks[title]) for title in ("Tasks", "History", "Hardware")]
    closed = {title for title, dock in docks.items() if dock.isHidden()}
    in_front = set(filter(window.docks.is_in_front, docks))
    user.finish()
    assert areas == [LEFT, RIGHT, BOTTOM]
    assert closed == {"Versions", "Accuracy"}  # which is newer, and waits for its first use
    assert in_front == {"Tasks", "Passes", "History", "Inspector", "Hardware"}


def test_a_listed_feature_gets_its_panel_and_command_into_the_window(qtbot, tmp_path, monkeypatch):
    class NotesPanel(Panel):
        title, area = "Notes", LEFT

    class NotesFeature(Feature):
        def command_groups(self):
            yield [Command("graph.note", "Note", lambda d: noted.append(d), when=is_open)]

    noted, listed, panel = [], launch.build_features, NotesPanel()
    monkeypatch.setattr(launch, "build_features", lambda c: [*listed(c), NotesFeature(c, panel)])
    user = Driver(qtbot, tmp_path)
    user.open(dense_pair())
    user.run_from_palette("Notes panel")
    assert panel.isVisible() and panel.state is user.document.state
    assert user.window.dockWidgetArea(panel.parent()) == LEFT
    assert user.window.commands.menu("Graph").actions()[-1].text() == "Note"
    panel.command_requested.emit("graph.note")
    assert noted == [user.document]
    user.finish()


def test_each_request_ends_in_one_handler_unless_it_is_withdrawn(qtbot):
    parent, may_end, calls = QObject(), Event(), []
    tasks = Tasks(parent, lambda title, fault: calls.append((title, "reported", type(fault))))

    def request(title, owner=None, fault=None, scope=None, handlers=("refused", "failed")):
        def compute(_):
            may_end.wait(20)
            if fault:
                raise fault("no")

        def handler(name):
            return lambda value: calls.append((title, name, type(value)))

        given = {name: handler(name) for name in handlers}
        return tasks.request(Work(owner, title, compute, handler("done"), **given), scope)

    request("replaced", "owner")
    request("newer", "owner")
    request("of another document", "owner", scope=parent)
    request("withdrawn", "other")
    tasks.withdraw("other")
    request("error", fault=Error)
    request("bug", fault=KeyError)
    request("unhandled", fault=Error, handlers=())
    request("cancelled").cancel()
    may_end.set()
    qtbot.waitUntil(lambda: not tasks.running)
    assert sorted(calls) == [
        ("bug", "failed", KeyError),
        ("cancelled", "failed", Cancelled),
        ("error", "refused", Error),
        ("newer", "done", type(None)),
        ("of another document", "done", type(None)),
        ("unhandled", "reported", Error),
    ]


def test_the_edge_of_the_hardware_table_cuts_no_column(user):
    user.window.resize(1358, 728)  # a screen of 1366x768
    user.window.documents.open_example(EXAMPLES[1])
    user.window.docks.bring_forward("Hardware")
    table = user.window.docks.panels["Hardware"].table
    for width in (1358, 1200, 1500):
        user.window.resize(width, 728)
        user.settle()
        edges = [table.columnViewportPosition(number) for number in range(len(COLUMNS))]
        assert table.viewport().width() in edges


def test_every_menu_fits_below_the_menu_bar_of_a_low_screen(user):
    heights = {menu.title(): menu.sizeHint().height() for menu in user.window.findChildren(QMenu)}
    assert "&Hardware" in heights
    assert {title: height for title, height in heights.items() if height > 640} == {}


def test_history_comes_forward_with_the_current_step_in_view(user):
    user.window.resize(1280, 680)
    user.open(dense_pair())
    for period in range(2, 18):
        user.document.edit(RunPass("set-target", {"clock_ns": period}))
        user.settle()
    user.window.docks.bring_forward("History")
    user.settle()
    steps = user.window.docks.panels["History"].steps
    assert steps.count() == 17
    assert steps.viewport().rect().contains(steps.visualItemRect(steps.currentItem()).center())
