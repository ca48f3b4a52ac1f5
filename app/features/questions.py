"""Asks a question about the inputs of a run, and keeps the answer for the runs that follow."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from stitchboard.app.shell.controller import Controller
from stitchboard.passes.samples.reading import Question
from stitchboard.views.dialogs.samples import QuestionDialog


def ask_about_inputs(
    parent: QWidget, document: Controller, question: Question, again: Callable[[], object]
) -> None:
    def answered(value: str) -> None:
        request, analysis = document.run_request, document.state.analysis
        request = request.following(analysis) if analysis else request
        document.run_request = request.answered(question, value)
        again()

    QuestionDialog(parent, question, answered).open()
