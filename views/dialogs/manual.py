"""The manual, read from the pages that are installed with the program."""

import re
from itertools import product

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import (
    QDesktopServices,
    QImage,
    QTextBlock,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextTable,
)
from PySide6.QtWidgets import QListWidget, QTextBrowser, QWidget

from stitchboard.model.storage.text_files import read_text
from stitchboard.views.dialogs.form import Dialog
from stitchboard.views.widgets.controls import configured, row
from stitchboard.views.widgets.theme import RESOURCES, theme

MANUAL = RESOURCES.resolve().parent / "docs"
_FIRST = ("tutorial.md", "tutorial-onnx.md", "tour.md")  # the other pages follow by title
_PICTURE, _PICTURE_WIDTH = "\ufffc", 690  # the character that stands for one in a document


def _slug(heading: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _is_paragraph(block: QTextBlock) -> bool:
    is_code = block.blockFormat().hasProperty(QTextFormat.Property.BlockCodeFence)
    return not (is_code or block.textList() or QTextCursor(block).currentTable())


def _rule_rows(table: QTextTable) -> None:
    """Draws a line under each row. With collapsed borders, Qt draws only the cells' own."""
    look = table.format()
    look.setCellPadding(5)
    look.setBorder(0)
    look.setBorderCollapse(True)
    look.setTopMargin(6)
    look.setBottomMargin(10)
    table.setFormat(look)
    for place in product(range(table.rows()), range(table.columns())):
        cell = table.cellAt(*place)
        line = cell.format().toTableCellFormat()
        line.setBottomBorder(1)
        line.setBottomBorderStyle(look.BorderStyle.BorderStyle_Solid)
        line.setBottomBorderBrush(theme()["border"])
        cell.setFormat(line)


class _Page(QTextBrowser):
    def loadResource(self, kind: int, name: QUrl | str) -> object:
        if kind != QTextDocument.ResourceType.ImageResource.value:
            return super().loadResource(kind, name)
        picture, ratio = QImage(str(MANUAL / QUrl(name).path())), self.devicePixelRatioF()
        width = round(min(picture.width(), _PICTURE_WIDTH) * ratio)
        picture = picture.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
        picture.setDevicePixelRatio(ratio)
        return picture

    def show_text(self, markdown: str) -> None:
        self.setMarkdown(markdown)
        document = self.document()
        document.setDocumentMargin(18)
        for table in document.rootFrame().childFrames():
            if isinstance(table, QTextTable):
                _rule_rows(table)
        block = document.begin()
        while block.isValid():
            look_of_block = block.blockFormat()
            if look_of_block.headingLevel():
                look_of_block.setTopMargin(16)
                look_of_block.setBottomMargin(6)
            elif block.text() == _PICTURE:
                look_of_block.setTopMargin(10)
                look_of_block.setBottomMargin(12)
            elif _is_paragraph(block):
                look_of_block.setTopMargin(8)
                look_of_block.setBottomMargin(8)
            look_of_block.setNonBreakableLines(False)
            QTextCursor(block).setBlockFormat(look_of_block)
            block = block.next()

    def scroll_to_heading(self, slug: str) -> None:
        block, layout = self.document().begin(), self.document().documentLayout()
        while block.isValid():
            if block.blockFormat().headingLevel() and _slug(block.text()) == slug:
                self.verticalScrollBar().setValue(int(layout.blockBoundingRect(block).top()))
                return
            block = block.next()


class ManualDialog(Dialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Stitchboard manual")
        texts = {path.name: read_text(path) for path in MANUAL.glob("*.md")}
        order = (*_FIRST, *sorted(texts, key=texts.__getitem__))
        self._texts = {name: texts[name] for name in order}
        self.pages = configured(QListWidget(), accessibleName="Pages", wordWrap=True)
        self.pages.setFixedWidth(240)
        self.pages.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.pages.addItems([text.partition("\n")[0].lstrip("# ") for text in self._texts.values()])
        self.page = configured(_Page(), accessibleName="Page", openLinks=False)
        self.setLayout(row(self.pages, self.page, gap=10, margins=(10, 10, 10, 10)))
        self.resize(min(1060, parent.width() - 40), min(860, parent.height() - 40))
        self.pages.currentRowChanged.connect(self._show_page)
        self.page.anchorClicked.connect(self.follow)
        self.pages.setCurrentRow(0)

    def _show_page(self, number: int) -> None:
        self.page.show_text(list(self._texts.values())[number])

    def follow(self, link: QUrl) -> None:
        if link.path() in self._texts:
            self.pages.setCurrentRow(list(self._texts).index(link.path()))
        elif link.path():
            QDesktopServices.openUrl(QUrl.fromLocalFile(f"{MANUAL}/").resolved(link))
        self.page.scroll_to_heading(link.fragment())
