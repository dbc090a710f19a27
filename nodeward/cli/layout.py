"""Lines and tables for a terminal. Rich would take longer to load than a command takes to run."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

import typer

_GAP, _NARROWEST = "  ", 24


class Styled(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


def line(*pieces: Styled | str) -> str:
    return "".join(_paint(_styled(piece)) for piece in pieces)


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Only the last column wraps. In a pipe it does not, so that grep finds a whole row."""
    grid = [[Styled(heading, bold=True) for heading in headings]]
    grid += ([*map(_styled, row)] for row in rows)
    *widths, _ = (
        max(len(part) for cell in column for part in cell.text.split("\n"))
        for column in zip(*grid, strict=True)
    )
    room = shutil.get_terminal_size().columns - sum(widths) - len(_GAP) * len(widths)
    for row in grid:
        parts = [cell.text.split("\n") for cell in row]
        if sys.stdout.isatty():
            parts[-1] = [short for long in parts[-1] for short in _wrap(long, room)]
        for texts in zip_longest(*parts, fillvalue=""):
            cells = zip(row, texts, [*widths, 0], strict=True)
            yield _GAP.join(
                _paint(cell._replace(text=text)) + " " * (width - len(text))
                for cell, text, width in cells
            ).rstrip()


def _wrap(text: str, room: int) -> list[str]:
    return textwrap.wrap(text, max(room, _NARROWEST), break_on_hyphens=False)


def _styled(cell: object) -> Styled:
    """Outside text must not be able to move the cursor, or to change colours."""
    styled = cell if isinstance(cell, Styled) else Styled(str(cell))
    if styled.text.isprintable():
        return styled
    safe = (c if c.isprintable() or c == "\n" else " " for c in styled.text)
    return styled._replace(text="".join(safe))


def _paint(styled: Styled) -> str:
    text, colour, bold = styled
    if text and (colour or bold) and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return typer.style(text, fg=colour, bold=bold or None)
    return text
