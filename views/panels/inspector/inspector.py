"""Shows the page for the selection, and keeps the user's place when it is rebuilt."""

from collections.abc import Callable, Iterable
from functools import partial

from PySide6.QtCore import QEvent, Qt, SignalInstance
from PySide6.QtWidgets import QApplication, QLineEdit, QScrollArea, QWidget

from stitchboard.model.ir.edits import Edit
from stitchboard.model.support.errors import Error
from stitchboard.views.canvas.name_field import NameField
from stitchboard.views.panels.inspector.editors import ChoiceEditor, DocEditor, TextEditor
from stitchboard.views.panels.inspector.model_page import fill_model
from stitchboard.views.panels.inspector.node_page import SelectionSummary, fill_node, fill_nodes
from stitchboard.views.panels.inspector.page import Page
from stitchboard.views.panels.inspector.tensor_page import fill_tensor
from stitchboard.views.state import DocumentState, Work
from stitchboard.views.widgets.controls import clear, column, configured, container, next_turn
from stitchboard.views.widgets.panel import RIGHT, Panel, hint

_SURVEYED_AT_ONCE = 3  # nodes


class Inspector(Panel):
    title, area = "Inspector", RIGHT

    def __init__(self) -> None:
        super().__init__()
        self._opened: dict[str, bool] = {}
        self._subject: object = None
        self._surveyed: DocumentState | None = None  # whose selection is being read
        self._scroll = configured(
            QScrollArea(), widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus
        )
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._pages = column()
        self._holder = container(self._pages, "page")
        self._scroll.setWidget(self._holder)
        self._page: QWidget | None = None
        self.setLayout(column(self._scroll))
        self.setMinimumWidth(290)
        self._soon = next_turn(self, self.refresh)  # the canvas takes a scene or selection first

    def editor(self, name: str) -> QWidget | None:
        if self._soon.isActive():
            self.refresh()
        if name and self._named(name) is None:
            self._complete()
        return self._named(name) if name else None

    def _named(self, name: str) -> QWidget | None:
        widgets = self._page.findChildren(QWidget) if self._page else []
        return next((widget for widget in widgets if widget.accessibleName() == name), None)

    def connections(self, state: DocumentState) -> list[tuple[SignalInstance, object]]:
        return [
            (state.scene_changed, self._refresh_soon),
            (state.selection_changed, self._refresh_soon),
            (state.edit_refused, self._explain),
        ]

    def finish_typing(self) -> None:
        """Sends what is still being typed, so that Save and Close see it."""
        focused = QApplication.focusWidget()
        if isinstance(focused, TextEditor | ChoiceEditor | DocEditor | NameField):
            focused.finish()

    def open_at(self, sections: Iterable[str], name: str) -> None:
        """Opens these sections, and gives the focus to the editor of that name."""
        self._opened.update(dict.fromkeys(sections, True))
        self.refresh()
        self._complete()
        if (editor := self.editor(name)) is not None:
            editor.setFocus()
            self._scroll.ensureWidgetVisible(editor, 0, 200)

    def explains(self, edit: Edit) -> bool:
        page = self._page
        return isinstance(page, Page) and id(edit) in page.sent and self.isVisible()

    def _explain(self, edit: Edit, fault: Error) -> None:
        page = self._page
        if isinstance(page, Page) and id(edit) in page.sent:
            refusal = page.sent[id(edit)][1]
            refusal.setText(f"Not changed. {fault}")
            refusal.show()

    def _refresh_soon(self) -> None:
        if isinstance(self._page, Page):  # what it still waits for is about the last scene
            self._page.withdraw()
        self._soon.start()

    def refresh(self) -> None:
        self._soon.stop()
        if self._surveyed is not None:
            self._surveyed.work_withdrawn.emit(self)
        state, self._surveyed = self.state, None
        if state is None or state.scene is None or not self.is_in_front:
            self._replace(lambda: hint("Checking…"))
            return
        known, selection = state.graph_analysis.nodes, state.selection

        def survey() -> SelectionSummary | None:
            nodes = [known[item] for item in selection if isinstance(item, int)]
            return SelectionSummary(nodes) if len(nodes) > 1 else None

        if len(selection) <= _SURVEYED_AT_ONCE:
            self._show(state, survey())
            return
        if self._subject != (state, state.graph_id, selection):
            self._replace(lambda: hint(f"Reading {len(selection):,} items…"))
        self._surveyed, show = state, partial(self._show, state)
        state.work_requested.emit(
            Work(self, "Inspector", lambda _: survey(), show, lambda _: show(None))
        )

    def _show(self, state: DocumentState, survey: SelectionSummary | None) -> None:
        if not self._soon.isActive():  # or the survey is of an earlier scene
            self._replace(partial(self._build, state, survey))

    def _replace(self, build: Callable[[], QWidget]) -> None:
        state, popup = self.state, QApplication.activePopupWidget()
        # The click that opens a list may also end an edit, whose new page must not close the list.
        listing = popup.parentWidget() if popup else None
        focused = listing if isinstance(listing, ChoiceEditor) else QApplication.focusWidget()
        subject = (state, state.graph_id, state.selection) if state else None
        is_same, self._subject = subject == self._subject, subject
        typing = focused if focused is not None and self.isAncestorOf(focused) else None
        if typing is not None and (not is_same or isinstance(typing, DocEditor)):
            self.finish_typing()
        name = typing.accessibleName() if typing is not None and is_same else ""
        draft = typing.text() if isinstance(typing, QLineEdit) and typing.isModified() else None
        scrolled = self._scroll.verticalScrollBar().value() if is_same else 0
        if typing is not None:
            typing.blockSignals(True)
            if popup is not None and typing is listing:
                popup.hide()
            self._scroll.setFocus()  # or Qt would pass the focus on to some other panel
        if isinstance(self._page, Page):
            self._page.withdraw()
        clear(self._pages)
        self._page = build()
        self._pages.addWidget(self._page)
        self._page.show()
        if scrolled:
            self._complete()
        self._scroll.verticalScrollBar().setValue(scrolled)
        if (editor := self.editor(name)) is not None:
            editor.setFocus()
            if isinstance(editor, QLineEdit) and draft is not None:
                editor.setText(draft)
                editor.setModified(True)
            elif isinstance(editor, QLineEdit):
                editor.selectAll()
            elif isinstance(editor, ChoiceEditor) and typing is listing:
                self._complete()
                editor.showPopup()
        elif state and (editor := self.editor(state.focus_attribute or "")) is not None:
            self._complete()
            self._scroll.ensureWidgetVisible(editor, 0, 90)

    def _complete(self) -> None:
        """Builds the rest of the page at once, so that it can be scrolled to a place."""
        if isinstance(self._page, Page):
            self._page.complete()
            self._page.adjustSize()
        self._pages.activate()
        QApplication.sendEvent(self._scroll, QEvent(QEvent.Type.LayoutRequest))

    def _build(self, state: DocumentState, survey: SelectionSummary | None) -> Page:
        page = Page(self._holder, state, self._opened)
        node = next((item for item in state.selection if isinstance(item, int)), None)
        if survey is not None:
            fill_nodes(page, survey)
        elif node is not None:
            fill_node(page, state.graph_analysis.nodes[node])
        elif state.selection:
            fill_tensor(page, str(state.selection[-1]))
        else:
            fill_model(page)
        return page
