"""Plot layout and rendering. Margins come from measured text, because a layout engine draws each figure twice."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from saraug.report.image_grid import DPI, FONT_PT, measure_width_px

# A class named `$x$` must be drawn as text, not as a formula.
rcParams.update({"text.parse_math": False, "font.size": FONT_PT, "axes.titlesize": FONT_PT, "axes.titley": 1.0})
rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "axes.axisbelow": True, "grid.alpha": 0.3})
LINE_HEIGHT_INCHES = 0.2


def measure_width_inches(texts: Sequence[str]) -> float:
    """Return the width of the widest line of `texts`."""
    return measure_width_px(texts) / DPI


def get_colour(index: int) -> Any:
    """Return the colour of series `index`: the ten saturated colours of tab20, then their light variants."""
    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def create_axes_grid(
    shape: tuple[int, int], size: Sequence[float], left: float = 0.65, bottom: float = 0.5, legend: Sequence[str] = ()
) -> np.ndarray:
    """Return a new figure's axes, as an array of `shape` (rows, columns), with space for the `legend` entries.

    Each axes' `size` (width, height) and its `left` and `bottom` margins are in inches.
    """
    (row_count, column_count), (width, height) = shape, size
    cell_width, cell_height = left + width + 0.2, bottom + height + 0.25
    figure_width = column_count * cell_width + (measure_width_inches(legend) + 0.7 if legend else 0)
    figure_height = max(row_count * cell_height, LINE_HEIGHT_INCHES * (len(legend) + 1.5))
    figure, axes = Figure((figure_width, figure_height), DPI), np.empty(shape, object)
    for row, column in np.ndindex(shape):
        box = np.array([column * cell_width + left, figure_height - (row + 1) * cell_height + bottom, width, height])
        axes[row, column] = figure.add_axes(tuple(box / np.tile([figure_width, figure_height], 2)))
    return axes


def compute_tick_margins(labels: Sequence[str], width: float) -> dict[str, float]:
    """Return the margins in inches that the x tick `labels` need, on axes that are `width` inches wide."""
    if not _needs_rotation(labels, width):
        return {"bottom": 0.5 + 0.15 * max(label.count("\n") for label in labels)}
    left = 0.82 * measure_width_inches(labels[:2]) - width / len(labels) / 2
    return {"bottom": 0.55 + 0.58 * measure_width_inches(labels), "left": max(0.65, left)}


def set_tick_labels(axis: Axes, labels: Sequence[str], width: float) -> None:
    """Set the x tick `labels` of `axis`, rotated if they do not fit in `width` inches."""
    rotation: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axis.set_xticks(range(len(labels)), labels, **(rotation if _needs_rotation(labels, width) else {}))


def _needs_rotation(labels: Sequence[str], width: float) -> bool:
    return measure_width_inches(labels) + 0.08 > width / len(labels)


def add_legend(axes: np.ndarray, handles: Sequence[Any], labels: Sequence[str], title: str = "") -> None:
    """Add a legend of `handles` and `labels`, with an optional `title`, to the right of the grid `axes`."""
    axes[0, -1].legend(handles, labels, title=title, alignment="left", loc=2, bbox_to_anchor=(1, 1.04), frameon=False)


def render_figure(axes: np.ndarray) -> Image.Image:
    """Render the figure that contains the grid `axes` as an RGB image."""
    canvas = FigureCanvasAgg(axes[0, 0].figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
