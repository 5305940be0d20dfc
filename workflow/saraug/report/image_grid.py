"""Grids of captioned images, composed with Pillow: one Matplotlib axes per chip would take fifty times as long."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from saraug.evaluation.explanations import Explanations
from saraug.report.formatting import truncate_middle

DPI, FONT_PT = 150, 9
LINE_PX, GAP_PX, TILE_PX = 25, 14, 192
FILE_NAME_LINE_LENGTH, MAX_FILE_NAME_LINES = 15, 4
HEATMAP_RGB = np.array([255, 70, 0])


@cache
def _load_font() -> ImageFont.FreeTypeFont:
    """Load the font that the plots use."""
    path = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(path, FONT_PT * DPI / 72, layout_engine=ImageFont.Layout.BASIC)


def measure_width_px(texts: Iterable[str]) -> int:
    """Return the width of the widest line of `texts`."""
    return 1 + int(max((_load_font().getlength(line) for text in texts for line in text.splitlines()), default=0))


def add_title(image: Image.Image, title: str) -> Image.Image:
    """Return `image` with `title` drawn above it, so that a copy of the file still states what data it shows."""
    width, lines = max(image.width, 600), [""]
    for word in title.split():
        if lines[-1] and measure_width_px([lines[-1] + word]) > width:
            lines.append("")
        lines[-1] += f"{word} "
    top = LINE_PX * len(lines) + GAP_PX
    output = Image.new(image.mode, (width, top + image.height), "white")
    output.paste(image, (0, top))
    _draw_lines(output, 0, 2, lines)
    return output


def draw_image_grid(
    images: Sequence[Sequence[np.ndarray]],
    captions: Sequence[Sequence[str]],
    row_labels: Sequence[str] = (),
    column_labels: Sequence[str] = (),
) -> Image.Image:
    """Draw rows of uint8 `images`, each H×W or H×W×3, above their `captions`, with optional row and column labels."""
    line_count = max(caption.count("\n") + 1 for row in captions for caption in row)
    left = min(measure_width_px(row_labels), 2 * TILE_PX) + GAP_PX if row_labels else 0
    top = 2 * LINE_PX if column_labels else 0
    cell_width, cell_height = TILE_PX + GAP_PX, TILE_PX + line_count * LINE_PX + GAP_PX
    mode = "RGB" if any(image.ndim == 3 for row in images for image in row) else "L"
    grid = Image.new(mode, (left + cell_width * max(map(len, images)), top + cell_height * len(images)), "white")
    for column, label in enumerate(column_labels):
        _draw_lines(grid, left + column * cell_width, 0, label.splitlines())
    for row, label in enumerate(row_labels):
        _draw_lines(grid, 0, top + row * cell_height, [_fit_text(line, left - GAP_PX) for line in label.splitlines()])
    for row, (row_images, row_captions) in enumerate(zip(images, captions, strict=True)):
        for column, (image, caption) in enumerate(zip(row_images, row_captions, strict=True)):
            x, y, scale = left + column * cell_width, top + row * cell_height, TILE_PX / max(image.shape[:2])
            size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
            resampling = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
            grid.paste(Image.fromarray(image).resize(size, resampling), (x, y))
            _draw_lines(grid, x, y + TILE_PX + 2, [_fit_text(line, TILE_PX) for line in caption.splitlines()])
    return grid


def draw_explanations(errors: Explanations) -> Image.Image:
    """Draw a row per chip in `errors`, most confident first: the chip, its attribution map and its neighbours."""
    images, captions, row_labels = [], [], []
    for row in np.argsort(-errors.confidence, kind="stable"):
        neighbours = zip(errors.nearest_labels[row], errors.similarity[row], errors.nearest_files[row], strict=True)
        texts = [f"{label}, {cosine:.2f}\n{_wrap_file_name(file)}" for label, cosine, file in neighbours]
        heatmap = overlay_heatmap(errors.images[row], errors.attributions[row])
        images.append([errors.images[row], heatmap, *errors.nearest_images[row]])
        captions.append([_wrap_file_name(errors.files[row]), "", *texts[: errors.nearest_images.shape[1]]])
        prediction = f"predicted as\n{errors.predicted[row]}\n(confidence {errors.confidence[row]:.0%})"
        row_labels.append(f"{errors.labels[row]}\n{prediction}")
    headings = ["\nInput chip", "\nAttribution map", "Nearest training\nchips; similarity"]
    headings += [""] * (len(images[0]) - 5) + ["Nearest of the\npredicted class", "Nearest of the\ntrue class"]
    return draw_image_grid(images, captions, row_labels, headings[: len(images[0])])


def overlay_heatmap(image: np.ndarray, attribution: np.ndarray) -> np.ndarray:
    """Tint the grey `image` orange by `attribution`. Both are (..., H, W) in 0..255; the result is uint8 RGB."""
    alpha = 0.85 * attribution[..., None] / 255
    return ((1 - alpha) * 0.8 * image[..., None] + alpha * HEATMAP_RGB).astype(np.uint8)


def quantize_heatmap(image: Image.Image) -> Image.Image:
    """Convert the RGB `image` to a palette of 256 grey and heatmap colours, which cuts its PNG size to a third."""
    grey_levels, attributions = np.meshgrid(np.linspace(0, 255, 12), np.linspace(16, 255, 16))
    colours = np.r_[np.r_[0:252:4, 255].repeat(3), overlay_heatmap(grey_levels, attributions).ravel()]
    palette = Image.new("P", (1, 1))
    palette.putpalette(colours.astype(np.uint8).tobytes())
    return image.quantize(palette=palette, dither=Image.Dither.NONE)


def _wrap_file_name(file: str) -> str:
    """Wrap the base name of `file` over a few lines, because some names carry their information in the middle."""
    name = truncate_middle(file.rpartition("/")[2], FILE_NAME_LINE_LENGTH * MAX_FILE_NAME_LINES)
    count = -(-len(name) // FILE_NAME_LINE_LENGTH) if _load_font().getlength(name) > TILE_PX else 1
    return "\n".join(name[len(name) * line // count : len(name) * (line + 1) // count] for line in range(count))


def _fit_text(text: str, max_width_px: int) -> str:
    """Replace the middle of `text` by an ellipsis until it fits, because names tend to differ at their ends."""
    truncated, length = text, min(len(text), 60)
    while length > 2 and _load_font().getlength(truncated) > max_width_px:
        length -= 1
        truncated = f"{text[: length // 2]}…{text[-((length + 1) // 2) :]}"
    return truncated


def _draw_lines(image: Image.Image, x: int, y: int, lines: Sequence[str]) -> None:
    for index, line in enumerate(lines):
        ImageDraw.Draw(image).text((x, y + index * LINE_PX), line, "black", _load_font())
