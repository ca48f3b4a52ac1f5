"""Works the real window with mouse and key events."""

import onnx
from PySide6.QtCore import QSettings, Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QLabel, QMessageBox

from stitchboard.app.launch import open_window
from stitchboard.app.shell.settings import Settings
from stitchboard.views.canvas.geometry import box_rect
from stitchboard.views.widgets.controls import TURN_MS

LEFT = Qt.MouseButton.LeftButton
PLAIN = Qt.KeyboardModifier.NoModifier


class Driver:
    def __init__(self, qtbot, folder):
        self.qtbot, self.folder = qtbot, folder
        store = QSettings(str(folder / "settings.ini"), QSettings.Format.IniFormat)
        self.window = open_window(Settings(store))
        self.window.resize(1400, 1000)
        self.settle()

    def finish(self):
        self.settle()
        for document in self.window.documents.controllers:
            document.workspace.saved = document.workspace.model
        self.window.close()
        self.window.deleteLater()

    def settle(self):
        for _ in range(2):
            self.qtbot.waitUntil(self._is_idle, timeout=60_000)
            self.qtbot.wait(5)

    def _is_idle(self):
        """Panels put off part of their work to the next turn."""
        timers = (timer for timer in self.window.findChildren(QTimer) if timer.isActive())
        put_off = any(timer.isSingleShot() and timer.interval() == TURN_MS for timer in timers)
        return not self.window.tasks.running and not put_off

    @property
    def document(self):
        return self.window.documents.front

    @property
    def canvas(self):
        return self.document.view.canvas

    def open(self, source, name="model.onnx"):
        path = source
        if isinstance(source, onnx.ModelProto):
            path = self.folder / name
            onnx.save(source, path)
        self.window.documents.open_path(path)
        self.settle()
        return path

    @property
    def dialog(self):
        return next(item for item in self.window.findChildren(QDialog) if item.isVisible())

    def node(self, label):
        return self.document.workspace.find_node(label)

    def card(self, label):
        scene = self.canvas.scene
        return scene.cards[scene.card_of[self.node(label).id]]

    def place(self, label):
        """The middle of a node's card, in the canvas's pixels."""
        scene = self.canvas.scene
        centre = box_rect(scene, scene.card_of[self.node(label).id]).center()
        return self.canvas.camera.to_view(centre).toPoint()

    def click_node(self, label, modifier=PLAIN):
        self.canvas.reveal(self.node(label).id)
        self.settle()
        self.click(self.canvas, self.place(label), modifier)

    def click(self, widget, point=None, modifier=PLAIN):
        QTest.mouseClick(widget, LEFT, modifier, point or widget.rect().center())
        self.settle()

    def double_click_node(self, label):
        QTest.mouseDClick(self.canvas, LEFT, PLAIN, self.place(label))
        self.settle()

    def drag(self, start, end, modifier=PLAIN, widget=None):
        widget = widget or self.canvas
        QTest.mousePress(widget, LEFT, modifier, start)
        for point in ((start + end) / 2, end):
            QTest.mouseEvent(QTest.MouseAction.MouseMove, widget, LEFT, modifier, point)
        QTest.mouseRelease(widget, LEFT, modifier, end)
        self.settle()

    def press(self, keys):
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow)
        QTest.keySequence(QApplication.focusWidget() or self.window, QKeySequence(keys))
        self.settle()

    def run_from_palette(self, text):
        self.press("Ctrl+K")
        field = QApplication.activePopupWidget().field
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.settle()

    def editor(self, name):
        return self.window.docks.panels["Inspector"].editor(name)

    def offered(self, name):
        box = self.editor(name)
        return [box.itemText(number) for number in range(box.count())]

    def choose(self, name, first_word):
        box = self.editor(name)
        number = [text.split()[0] for text in self.offered(name)].index(first_word)
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(number, 0))
        QTest.keyClick(box.view(), Qt.Key.Key_Return)
        self.settle()

    def type_into(self, field, text):
        field = self.editor(field) if isinstance(field, str) else field
        field.setFocus()
        field.selectAll()
        QTest.keyClick(field, Qt.Key.Key_Delete)
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.settle()

    def choose_board(self, name="ZCU104"):
        """Answers the open dialog's question for a board."""
        QTest.keyClicks(self.dialog.part, name)
        QTest.keyClick(self.dialog.part, Qt.Key.Key_Return)
        self.settle()

    def button(self, text, within=None):
        buttons = (within or self.window).findChildren(QAbstractButton)
        return next(b for b in buttons if b.isVisible() and text in (b.text(), b.accessibleName()))

    def text_of(self, widget):
        shown = (item.text() for item in widget.findChildren(QLabel) if item.isVisible())
        return "\n".join(shown).replace("\u200b", "")

    def answer_next(self, text):
        """Presses a button of the next modal box, whenever that opens."""

        def look():
            if isinstance(box := QApplication.activeModalWidget(), QMessageBox):
                timer.stop()
                self.button(text, box).click()

        timer = QTimer(self.window, interval=20)
        timer.timeout.connect(look)
        timer.start()

    def dismiss_message(self):
        box = next(box for box in self.window.findChildren(QMessageBox) if box.isVisible())
        text = box.text()
        box.accept()
        return text
