"""The HTML page that `saraug predict --explain` writes."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from saraug.evaluation.explanations import Explanations
from saraug.report.image_grid import overlay_heatmap

SIGNATURE = b'<meta name="generator" content="saraug predict --explain">'


def is_explanation_page(path: Path) -> bool:
    """Return whether `path` is a file that `render_explanation_page` generated."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return SIGNATURE in file.read(300)


def render_explanation_page(
    explanations: Explanations, decisions: Sequence[str], model_name: str, notes: Sequence[str]
) -> str:
    """Return self-contained HTML for `explanations`. `decisions` has one entry per chip; `notes` go at the top."""
    template = jinja2.Template(Path(__file__).with_name("explanation_page.html").read_text("utf-8"), autoescape=True)
    arrays = {"files": explanations.files, "predicted": explanations.predicted, "confidence": explanations.confidence}
    arrays |= {
        "images": explanations.images,
        "heatmaps": overlay_heatmap(explanations.images, explanations.attributions),
    }
    arrays |= {"nearest_files": explanations.nearest_files, "nearest_labels": explanations.nearest_labels}
    arrays |= {"nearest_images": explanations.nearest_images, "similarity": explanations.similarity}
    return template.render(arrays, decisions=decisions, model_name=model_name, notes=notes, encode_png=_encode_png)


def _encode_png(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
