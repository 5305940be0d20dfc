"""Interpretation of axes, bands, scales and labels in array and image files."""

import h5py
import imagecodecs
import numpy as np
import pytest
import saraug
import tifffile
from chip_files import count_chips, create_parent_directories
from PIL import Image
from saraug.formats.mask import load_mask
from scipy.io import savemat

RNG = np.random.default_rng(0)
STACK = (RNG.normal(size=(6, 12, 12)) + 1j * RNG.normal(size=(6, 12, 12))).astype(np.complex64)
CHIP, MAGNITUDE, PHASE = STACK[0, :, :10], np.abs(STACK[0, :, :10]), np.angle(STACK[0, :, :10])
MAGNITUDE_UINT16 = (MAGNITUDE * 9000).astype(np.uint16)
CLASS_INDICES, CLASS_NAMES = np.array([0, 1, 2, 0, 1, 2]), ["no", "010", "tug"]
LABELS = [CLASS_NAMES[index] for index in CLASS_INDICES]


def save_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            stored = (
                np.rec.fromarrays([value.T.real, value.T.imag], names="real,imag")
                if value.dtype.kind == "c"
                else value.T
            )
            file.create_dataset(name, data=stored).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def make_tiff_writer(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def make_npy_writer(array):
    return lambda path: np.save(path, array)


def make_mat_writer(**variables):
    return lambda path: savemat(path, variables)


# The file suffix, its writer, the expected pixels, and the settings without which reading must raise.
SINGLE_CHIP_CASES = {
    "magnitude and phase": ("mat", make_mat_writer(image=MAGNITUDE, phase=PHASE), CHIP, {}),
    "prefixed names": ("npz", lambda path: np.savez(path, img_amp=MAGNITUDE, imgPhase=PHASE), CHIP, {}),
    "real and imaginary": ("mat", make_mat_writer(I=CHIP.real, Q=CHIP.imag), CHIP, {}),
    "degrees": ("mat", make_mat_writer(mag=MAGNITUDE, phase=np.degrees(PHASE)), CHIP, {"parts": "magnitude_degrees"}),
    "unconventional names": (
        "mat",
        make_mat_writer(a=MAGNITUDE, b=PHASE),
        CHIP,
        {"variable": ["a", "b"], "parts": "magnitude_phase"},
    ),
    "a struct": ("mat", make_mat_writer(chip={"pixels": CHIP, "name": "x"}), CHIP, {}),
    "two planes": ("npy", make_npy_writer(np.dstack([CHIP.real, CHIP.imag])), CHIP, {"parts": "real_imaginary"}),
    "bands first": ("npy", make_npy_writer(np.stack([PHASE**2, MAGNITUDE])), MAGNITUDE, {"band": 1}),
    "decibels": ("npy", make_npy_writer(20 * np.log10(MAGNITUDE)), MAGNITUDE, {"scale": "decibel"}),
    "MATLAB 7.3": ("mat", lambda path: save_mat73(path, z=CHIP), CHIP, {}),
    "complex TIFF": ("tif", make_tiff_writer(CHIP), CHIP, {}),
    "64-bit TIFF": ("tif", make_tiff_writer(MAGNITUDE.astype(float), compression="lzw"), MAGNITUDE, {}),
    "16-bit colour TIFF": (
        "tif",
        make_tiff_writer(np.dstack([MAGNITUDE_UINT16] * 3), photometric="rgb"),
        MAGNITUDE_UINT16 / 65535,
        {},
    ),
    "16-bit colour PNG": (
        "png",
        lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([MAGNITUDE_UINT16] * 3))),
        MAGNITUDE_UINT16 / 65535,
        {},
    ),
    "pages": (
        "tif",
        make_tiff_writer(np.stack([PHASE**2, MAGNITUDE]), photometric="minisblack"),
        MAGNITUDE,
        {"band": 1},
    ),
    "two complex bands": (
        "tif",
        make_tiff_writer(
            np.stack([MAGNITUDE, MAGNITUDE, CHIP.real, CHIP.imag]), photometric="minisblack", planarconfig="separate"
        ),
        CHIP,
        {"band": [2, 3], "parts": "real_imaginary"},
    ),
}


@pytest.mark.parametrize("name", SINGLE_CHIP_CASES)
def test_file_yields_expected_pixels_or_error_names_the_required_setting(tmp_path, name):
    suffix, write_file, expected, settings = SINGLE_CHIP_CASES[name]
    write_file(path := tmp_path / f"x.{suffix}")
    np.testing.assert_allclose(saraug.read_chips(path, **settings).image.values, [expected], atol=1e-5)
    if settings:
        with pytest.raises(saraug.InputError, match=f"x.{suffix}.*`{next(iter(settings))}"):
            saraug.read_chips(path)


def test_intensity_is_converted_to_magnitude(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", MAGNITUDE**2)
    chips = saraug.read_chips(tmp_path, scale="intensity")
    np.testing.assert_allclose(chips.image.values[0], MAGNITUDE, rtol=1e-5)
    assert chips.attrs["scale"] == "linear"


def write_npy_pair(root):
    np.save(root / "x_train.npy", STACK[:, None])
    np.save(root / "y_train.npy", LABELS)


STACK_WRITERS = {
    "npz": lambda root: np.savez(root / "x.npz", images=STACK, labels=LABELS),
    "one-hot": lambda root: np.savez(
        root / "x.npz", X=STACK[..., None], y=np.eye(3)[CLASS_INDICES], class_names=CLASS_NAMES
    ),
    "positional": lambda root: np.savez(root / "x.npz", STACK, LABELS),
    "cells": lambda root: savemat(root / "x.mat", {"XTrain": np.array([*STACK, None], object)[:6], "YTrain": LABELS}),
    "two files": write_npy_pair,
    "MATLAB": lambda root: savemat(
        root / "x.mat", {"data": STACK.transpose(1, 2, 0), "labels": np.array(LABELS, object)}
    ),
    "1-based labels": lambda root: savemat(
        root / "x.mat", {"data": STACK.transpose(1, 2, 0), "label": CLASS_INDICES + 1.0, "classes": CLASS_NAMES}
    ),
}


@pytest.mark.parametrize("name", STACK_WRITERS)
def test_stack_yields_one_chip_per_label(tmp_path, name):
    STACK_WRITERS[name](tmp_path)
    chips = saraug.read_chips(tmp_path)
    np.testing.assert_array_equal(chips.image.values, STACK)
    assert list(chips.label.values) == LABELS and len(set(chips.source.values)) == 6


def test_stack_names_yield_labels_or_splits(tmp_path):
    for name in ("tug", "ferry"):
        np.save(create_parent_directories(tmp_path / "classes" / f"{name}.npy"), STACK)
    assert count_chips(saraug.read_chips(tmp_path / "classes"), "label") == {"tug": 6, "ferry": 6}
    assert count_chips(saraug.read_chips(tmp_path / "classes", classes="tug"), "label") == {"tug": 6}
    for split in ("train", "test"):
        save_mat73(
            create_parent_directories(tmp_path / "splits" / f"{split}.mat"), x=STACK.T, y=CLASS_INDICES[None] % 2.0
        )
    np.savez(
        tmp_path / "both.npz", x_train=STACK, y_train=CLASS_INDICES % 2, testData=STACK, testLabels=CLASS_INDICES % 2
    )
    for path in ("splits", "both.npz"):
        actual = count_chips(saraug.read_chips(tmp_path / path), "label", "split")
        assert actual == {"0/train": 4, "1/train": 2, "0/test": 4, "1/test": 2}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": STACK[:3]}, "axis order is ambiguous"),
        ({"images": STACK, "labels": LABELS[:5]}, "and 5 labels"),
        ({"images": STACK.reshape(6, -1), "labels": LABELS}, "and 6 labels"),
        ({"real": MAGNITUDE, "imag": MAGNITUDE}, "no real and imaginary parts"),
        ({"phase": PHASE}, "Set `variable`"),
    ],
)
def test_ambiguous_arrays_raise_input_error(tmp_path, arrays, message):
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(saraug.InputError, match=message):
        saraug.read_chips(tmp_path)


def test_axes_setting_distinguishes_short_stack_from_bands(tmp_path):
    np.save(tmp_path / "x.npy", STACK[:3])
    np.testing.assert_array_equal(saraug.read_chips(tmp_path, axes="NHW").image.values, STACK[:3])


def test_palette_and_binary_masks_yield_mask_values(tmp_path):
    values = np.array([[0, 1, 2], [2, 0, 0]], np.uint8)
    image = Image.fromarray(values)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(tmp_path / "palette.png")
    Image.fromarray((values == 1).astype(np.uint8) * 255).save(tmp_path / "white.png")
    np.testing.assert_array_equal(load_mask(tmp_path / "palette.png"), values)
    np.testing.assert_array_equal(load_mask(tmp_path / "white.png"), values == 1)
