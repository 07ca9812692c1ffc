"""Tables and figures that commands put out."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..io.files import PathLike, atomic_write
from ..io.names import printable


def print_table(rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Print aligned columns, the first `left` of them flush left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c.ljust(widths[i]) if i < left else c.rjust(widths[i]) for i, c in enumerate(row))
        print("  ".join(padded).rstrip())


def new_axes(size: tuple[float, float] = (6.4, 4.2), n_columns: int = 1) -> Any:
    """Axes on a figure that needs no display."""
    from .._extras import needs_extra

    with needs_extra("plots"):
        from matplotlib.figure import Figure
    return Figure(size, layout="constrained").subplots(1, n_columns)


def save_figure(ax: Any, path: PathLike) -> None:
    with atomic_write(path) as file:
        ax.figure.savefig(file, format=Path(path).suffix[1:] or "png")
