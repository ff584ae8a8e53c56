"""Text in columns, padded as kubectl pads it."""

from collections.abc import Sequence
from itertools import groupby


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table whose rows have equally many cells."""
    widths = [max(6, max(map(len, column)) + 3) for column in zip(*rows, strict=True)]
    layout = "".join(f"%-{width}s" for width in widths[:-1]) + "%s\n"
    return "".join([layout % tuple(row) for row in rows])


def tabbed(text: str) -> str:
    """Lay out the text of `describe`: a tab ends a cell, and a column spans the adjacent lines that have it."""
    lines = [line.split("\t") for line in text.split("\n")]
    for column in range(max(map(len, lines)) - 1):
        for has_column, adjacent in groupby(lines, key=lambda cells: len(cells) > column + 1):
            block = list(adjacent) if has_column else []
            width = max((len(cells[column]) for cells in block), default=0) + 2
            for cells in block:
                cells[column] = cells[column].ljust(width)
    return "\n".join(map("".join, lines))
