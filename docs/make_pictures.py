"""Generates the documentation's figures from simulated chips: `python docs/make_pictures.py`."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import saraug
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from saraug.settings.data import Simulation
from saraug.simulation import terrain
from saraug.simulation.datasets import write_simulated_datasets
from saraug.simulation.radar import Radar
from saraug.simulation.vehicle import make_vehicle

OUTPUT_DIRECTORY = Path(__file__).parent / "pictures"
RADAR, WIDTH_PX, DPI = Radar(64), 800, 100
BLUE, ORANGE, GREY = "#1f6fb4", "#c75b00", "#666666"


class Diagram:
    """A figure with pixel coordinates, whose origin is the top left corner."""

    def __init__(self, height_px: int) -> None:
        self.figure = Figure((WIDTH_PX / DPI, height_px / DPI), DPI)
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH_PX), ylim=(height_px, 0))
        self.axes.set_axis_off()

    def draw_text(self, x: float, y: float, text: str, colour: str = "black", **style: object) -> None:
        self.axes.text(x, y, text, **{"color": colour, "ha": "center", "va": "center", "size": 9} | style)

    def draw_box(self, x: float, y: float, text: str, colour: str = BLUE) -> None:
        self.draw_text(x, y, text, linespacing=1.5, bbox={"boxstyle": "round,pad=0.7", "fc": "white", "ec": colour})

    def draw_arrow(self, start: tuple[float, float], end: tuple[float, float], style: str = "->") -> None:
        self.axes.annotate("", end, start, arrowprops={"arrowstyle": style, "color": GREY})

    def draw_chips(self, x: float, y: float, images: Sequence[np.ndarray], size_px: int = 64, gap_px: int = 4) -> None:
        for index, image in enumerate(images):
            left = x + index * (size_px + gap_px)
            self.axes.imshow(image, "gray", vmin=0, vmax=1, extent=(left, left + size_px, y + size_px, y))

    def save(self, name: str) -> None:
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        image.quantize(128, Image.Quantize.MAXCOVERAGE).save(OUTPUT_DIRECTORY / f"{name}.png", optimize=True)


def render_images(chips: xr.Dataset) -> np.ndarray:
    return saraug.render(chips).image.values


def simulate_view(name: str, azimuth_deg: float, depression_deg: float = 17, clutter: float = 1) -> np.ndarray:
    generator = np.random.default_rng(int(azimuth_deg))
    image, _ = RADAR.simulate_chip(make_vehicle(name, 0), azimuth_deg, depression_deg, clutter, 0, generator)
    return render_images(saraug.as_chips(image))[0]


def draw_augmentations() -> None:
    with TemporaryDirectory() as directory:
        root = Path(directory)
        write_simulated_datasets(
            root, Simulation(size_px=64, mstar_classes=["alpha"], mstar_chips={17: 4}, ships=1, aircraft=1)
        )
        chip = saraug.read_chips(root / "mstar_raw", masks=root / "sarbake").isel(chip=[0])
        pool = saraug.read_chips(root / "mstar_clutter", size_px=64)
    panels = {
        "One chip\n(simulated)": render_images(chip),
        "Pose synthesis\n6° to either side": render_images(
            saraug.synthesize_poses(saraug.fit_phase_history(chip), [-6, 6])
        ),
        "Clutter transfer\nonto a new background": render_images(saraug.transfer_clutter(chip, pool, copies=2)),
        "Contrast levels\nγ = 0.7 and 0.5": saraug.vary_contrast(saraug.render(chip), gammas=[0.7, 0.5]).image.values,
    }
    diagram, left = Diagram(160), 12
    for title, images in panels.items():
        width = 104 * len(images) - 4
        diagram.draw_chips(left, 50, images, 100)
        diagram.draw_text(left + width / 2, 25, title)
        left += width + 21
    diagram.save("augmentations")


def draw_own_chips() -> None:
    diagram, generator = Diagram(262), np.random.default_rng(3)
    diagram.draw_text(140, 18, "One directory per class", weight="bold")
    diagram.draw_text(665, 18, "New chips and predictions", weight="bold")
    for row, name in enumerate(("alpha", "bravo", "charlie")):
        diagram.draw_text(72, 72 + 72 * row, f"{name}/", ha="right", family="monospace")
        diagram.draw_chips(80, 40 + 72 * row, [simulate_view(name, 35 + 70 * row + 50 * index) for index in range(3)])
    aircraft = RADAR.simulate_clutter(terrain.make_outlier_reflectivity(64, (32, 32), True, generator), generator)
    test_images = [
        simulate_view("bravo", 300),
        simulate_view("alpha", 160),
        render_images(saraug.as_chips(aircraft))[0],
    ]
    for row, (image, prediction) in enumerate(zip(test_images, ("bravo", "alpha", "rejected as unknown"), strict=True)):
        diagram.draw_chips(570, 40 + 72 * row, [image])
        diagram.draw_text(644, 72 + 72 * row, prediction, ORANGE if row == 2 else BLUE, ha="left")
    diagram.draw_box(425, 144, "a model,\nin one file")
    for left, command in ((288, "run"), (475, "predict")):
        diagram.draw_arrow((left, 144), (left + 88, 144))
        diagram.draw_text(left + 44, 120, f"saraug\n{command}", family="monospace")
    diagram.save("own-chips")


def draw_few_labels() -> None:
    diagram, azimuths = Diagram(250), range(20, 76, 8)
    for row, (name, labelled_column, colour) in enumerate((("alpha", 0, BLUE), ("bravo", 4, ORANGE))):
        top = 36 + 108 * row
        diagram.draw_chips(20, top, [simulate_view(name, azimuth) for azimuth in azimuths], 76, 38)
        for column, azimuth in enumerate(azimuths):
            middle, is_labelled = 58 + 114 * column, column == labelled_column
            text, weight = (f"{name}, labelled", "bold") if is_labelled else (f"{name}?", "normal")
            diagram.draw_text(middle, top + 88, text, colour, weight=weight)
            if not row:
                diagram.draw_text(middle, 22, f"{azimuth}°", GREY)
            if column:
                diagram.draw_arrow(
                    (middle - 74, top + 38), (middle - 40, top + 38), "->" if column > labelled_column else "<-"
                )
    diagram.save("few-labels")


def draw_new_collection() -> None:
    diagram, scores = Diagram(235), np.linspace(330, 780, 200)
    diagram.draw_text(555, 16, "Similarity to the training chips (schematic)", weight="bold")
    rows = (("Training chips, at 17°", 17, 1, BLUE, 690), ("The new collection, at 30°", 30, 2, ORANGE, 560))
    for row, (title, depression, clutter, colour, peak) in enumerate(rows):
        diagram.draw_text(150, 16 + 112 * row, title, colour, weight="bold")
        diagram.draw_chips(
            20, 30 + 112 * row, [simulate_view("alpha", azimuth, depression, clutter) for azimuth in (30, 100, 240)], 84
        )
        diagram.axes.fill_between(
            scores, 190, 190 - 105 * np.exp(-0.5 * ((scores - peak) / 35) ** 2), color=colour, alpha=0.5, lw=0
        )
    for x, text in ((632, "threshold\nas trained"), (502, "threshold\nrecalibrated")):
        diagram.axes.plot([x, x], [68, 190], "--", color="black", lw=1)
        diagram.draw_text(x, 50, text)
    diagram.draw_arrow((330, 190), (785, 190))
    diagram.draw_text(555, 208, "ood_score: a chip to the left of the threshold is rejected", GREY)
    diagram.save("new-collection")


def draw_cluster() -> None:
    diagram = Diagram(235)
    diagram.draw_box(135, 65, "Login node\nsaraug run --profile slurm\nplans, downloads, writes the report")
    diagram.draw_box(400, 65, "Slurm queue")
    for row, text in enumerate(("Node: a group of short jobs", "Node: training, seed 0", "Node: training, seed 1")):
        diagram.draw_box(660, 24 + 41 * row, text)
        diagram.draw_arrow((460, 65), (555, 24 + 41 * row))
    diagram.draw_arrow((262, 65), (340, 65))
    shared = "the Python environment, the config, the data, the download cache and the results directory"
    diagram.draw_box(400, 195, f"Shared file system\n{shared}", ORANGE)
    diagram.draw_arrow((135, 112), (135, 164), "<->")
    diagram.draw_arrow((660, 128), (660, 164), "<->")
    diagram.save("cluster")


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for draw in (draw_augmentations, draw_own_chips, draw_few_labels, draw_new_collection, draw_cluster):
        draw()
