"""Writes every data set that the presets read, under the presets' directory names."""

from pathlib import Path

import numpy as np

from saraug.formats.vehicles import SERIALS
from saraug.settings.data import Simulation
from saraug.simulation import terrain
from saraug.simulation.radar import Radar
from saraug.simulation.vehicle import make_vehicle
from saraug.simulation.writers import write_grey_image, write_mask, write_phoenix, write_sample

CENTRING_ERROR_M = 0.12
SYNTHETIC_CLUTTER_LEVEL = 0.15
# The rms shift, on each axis, that registers a measured SAMPLE chip to its synthetic twin.
REGISTRATION_SHIFT_PX = 3.3
TILES_PER_SCENE_SIDE = 5
VOC_BOX_TEMPLATE = """<annotation><object><bndbox>
<ymin>{}</ymin><xmin>{}</xmin><ymax>{}</ymax><xmax>{}</xmax>
</bndbox></object></annotation>"""


def write_simulated_datasets(root: Path, settings: Simulation) -> None:
    """Write simulated MSTAR, SAMPLE, clutter and outlier data sets, sized by `settings`, under the directory `root`."""
    for index, write_dataset in enumerate((_write_mstar, _write_sample, _write_clutter, _write_outliers)):
        write_dataset(root, settings, np.random.default_rng([settings.seed, index]))
    (root / "README.TXT").write_text("Every file here is simulated. None is a measurement.\n")


def _write_mstar(root: Path, settings: Simulation, generator: np.random.Generator) -> None:
    radar = Radar(settings.size_px)
    for class_index, label in enumerate(settings.mstar_classes):
        vehicle, chip_number = make_vehicle(label, settings.seed), 0
        serial = next(iter(SERIALS.get(label, {0: "sim"}).values()))
        # The clutter level depends on the class, as in MSTAR.
        clutter_level = generator.uniform(0.9, 1.3)
        for depression, count in settings.mstar_chips.items():
            # Views come in groups of four, 1° to 6° apart, so that synthesized poses can be compared with them.
            groups, members = np.divmod(np.arange(count), 4)
            azimuths = groups * 4 * 360 / count + np.array([0, 1, 4, 6])[members] + generator.uniform(0, 360)
            for azimuth in azimuths % 360:
                offset_m = complex(*generator.normal(0, CENTRING_ERROR_M, 2))
                image, mask = radar.simulate_chip(vehicle, azimuth, depression, clutter_level, offset_m, generator)
                chip_number += 1
                name = f"HB{chip_number:05d}.{class_index:03d}"
                path = Path(f"{depression}_DEG", label.upper(), f"SN_{serial.upper()}", name)
                fields = {"TargetType": label, "TargetSerNum": serial, "TargetAz": azimuth}
                write_phoenix(root / "mstar_raw" / path, image, radar, depression, **fields)
                write_grey_image(root / "mstar_jpeg" / f"{path}.jpeg", np.abs(image), 99)
                write_grey_image(root / "mstar_jpeg_dark" / f"{path}.jpeg", np.abs(image), 100)
                write_mask(root / "sarbake" / label.upper() / f"{name}.csv", mask)


def _write_sample(root: Path, settings: Simulation, generator: np.random.Generator) -> None:
    radar = Radar(settings.size_px)
    [offset_generator] = generator.spawn(1)
    for label, (train_count, test_count) in settings.sample_chips.items():
        vehicle = make_vehicle(label, settings.seed)
        cad_model = vehicle.add_model_error(settings.model_error_m, generator)
        views = [(14 + n % 3, 10 + 70 * n / train_count) for n in range(train_count)]
        views += [(17, 11 + 68 * n / test_count) for n in range(test_count)]
        for depression, azimuth in views:
            angles = f"elevDeg_{depression:03d}_azCenter_{azimuth:06.2f}".replace(".", "_")
            for domain, target, clutter_level in (("real", vehicle, 1), ("synth", cad_model, SYNTHETIC_CLUTTER_LEVEL)):
                image, _ = radar.simulate_chip(target, azimuth, depression, clutter_level, 0, generator)
                name = f"{domain}/{label}/{label}_{domain}_A_{angles}_serial_sim"
                row, column = offset_generator.normal(0, REGISTRATION_SHIFT_PX if domain == "real" else 0, 2).round()
                write_sample(root / "sample", name, image, radar, azimuth, depression, (int(row), int(column)))


def _write_clutter(root: Path, settings: Simulation, generator: np.random.Generator) -> None:
    radar = Radar(TILES_PER_SCENE_SIDE * settings.size_px)
    for index in range(settings.clutter_scenes):
        image = radar.simulate_clutter(terrain.make_scene_reflectivity(radar.size_px, generator), generator)
        write_phoenix(root / "mstar_clutter" / f"HB{90000 + index}", image, radar, 15)


def _write_outliers(root: Path, settings: Simulation, generator: np.random.Generator) -> None:
    radar = Radar(96)
    for index in range(settings.ships):
        row, column = generator.integers(24, 72, 2)
        image = radar.simulate_clutter(
            terrain.make_outlier_reflectivity(96, (row, column), False, generator), generator
        )
        write_grey_image(path := root / "ships" / f"{index:05d}.jpg", np.sqrt(np.abs(image)), 99.8)
        path.with_suffix(".xml").write_text(VOC_BOX_TEMPLATE.format(row - 9, column - 9, row + 9, column + 9))
    for index in range(settings.aircraft):
        radar = Radar(int(generator.integers(50, 100)))
        image = radar.simulate_clutter(
            terrain.make_outlier_reflectivity(radar.size_px, (radar.size_px // 2,) * 2, True, generator), generator
        )
        write_grey_image(root / "aircraft" / f"{index:05d}.png", np.sqrt(np.abs(image)), 99.8)
