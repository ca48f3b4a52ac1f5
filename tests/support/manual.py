"""Reads the README and docs/ for the tests that keep them true."""

import re
import shlex

from markdown_it import MarkdownIt

from support.builders import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_MARKDOWN = MarkdownIt().enable("table")


def _tokens(page):
    return _MARKDOWN.parse(page.read_text("utf-8"))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page):
    """The language and text of each. Without a language it is output, unless it is a command."""
    for token in _tokens(page):
        if token.type in ("fence", "code_block"):
            is_command = token.content.startswith(("stitchboard ", "scripts/", "python "))
            yield token.info or ("sh" if is_command else "output"), token.content


def commands(script):
    """Each as its words, with the exit status that its comment gives."""
    lines = script.replace("\\\n", " ").splitlines()
    return [
        (words, int(line.endswith("# exits with 1")))
        for line in lines
        if (words := shlex.split(line, comments=True))
    ]


def code_spans(page):
    return [" ".join(item.content.split()) for item in _inline(page) if item.type == "code_inline"]


def links(page):
    """Of links and pictures."""
    found = [item.attrs.get("href") or item.attrs.get("src") for item in _inline(page)]
    return [*filter(None, found), *re.findall(r'<img src="([^"]+)"', page.read_text("utf-8"))]


def anchors(page):
    tokens = _tokens(page)
    titles = (tokens[n + 1].content for n, item in enumerate(tokens) if item.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def menu_paths(page):
    """Such as **View > Tidy layout**."""
    bold = re.findall(r"\*\*(.+?)\*\*", " ".join(page.read_text("utf-8").split()))
    return [path for text in bold if len(path := re.split(" [>›] ", text)) > 1]
