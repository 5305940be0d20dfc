"""The SAMPLE data set: reading, rendering, contrast levels, the measured fraction K, and the preset."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest
import saraug
from helpers import run_workflow
from saraug.augment.match_tone import match_histograms
from saraug.chips.model import get_chip_table
from saraug.learning.training.sampling import substitute_measured_chips
from saraug.planning.plan import Plan
from saraug.settings.data import Simulation
from saraug.simulation.datasets import write_simulated_datasets
from scipy.io import loadmat, savemat
from scipy.signal import correlate

TABLE_5 = {"2s1": (116, 58), "bmp2": (55, 52), "btr70": (43, 49), "m1": (78, 51), "m2": (75, 53)}
TABLE_5 |= {"m35": (76, 53), "m548": (75, 53), "m60": (116, 60), "t72": (56, 52), "zsu23": (116, 58)}


def test_rendering_matches_official_pngs(real):
    pngs = sorted((real / "sample_formats" / "png_images").rglob("*.png"))
    assert len(pngs) == 3
    for png in pngs:
        official = saraug.read_chips(png)
        actual = saraug.render(
            saraug.read_chips(next((real / "sample_formats").rglob(f"{png.stem}.mat"))), png.parts[-4]
        )
        assert official.attrs["scale"] == png.parts[-4]
        difference = 255 * float(abs(actual.image.values - official.image.values).mean())
        print(f"{png.name}: {difference:.2f} levels")
        assert difference < 1


def test_sample_chip_matches_its_mstar_source(real):
    sample = saraug.read_chips(next((real / "sample_formats").rglob("2s1*_010_22*.mat")))
    jpeg = saraug.read_chips(next((real / "mstar_jpeg").rglob("2S1/HB15079*")))
    assert sample.source.values[0] == jpeg.source.values[0]
    actual, expected = saraug.render(sample, "linear").image.values[0, 16:112, 16:112], jpeg.image.values[0]
    # SAMPLE recentred its chips, so search for the translation; there is no rotation.
    top, left = np.unravel_index(
        correlate(expected, actual - actual.mean(), "valid").argmax(), np.subtract(expected.shape, 95)
    )
    correlation = np.corrcoef(actual.ravel(), expected[top : top + 96, left : left + 96].ravel())[0, 1]
    print(f"correlation {correlation:.3f}")
    assert correlation > 0.95


def check_unregistered_reading(path):
    """Assert that `unregistered` selects the unshifted variable of the `.mat` file `path`, with the same `source`.

    Returns whether that variable differs from the registered image.
    """
    variables = loadmat(path)
    registered, unregistered = saraug.read_chips(path), saraug.read_chips(path, unregistered=True)
    for chips, name in ((registered, "complex_img"), (unregistered, "complex_img_unshifted")):
        # SAMPLE's arrays are the transposes of MSTAR's.
        np.testing.assert_array_equal(chips.image.values[0], variables[name].T.astype(np.complex64))
    assert list(unregistered.source.values) == list(registered.source.values)
    return not np.array_equal(registered.image.values, unregistered.image.values)


def test_unregistered_reads_unshifted_variable_of_simulated_files(simulated):
    paths = sorted((simulated / "sample" / "mat_files").rglob("*.mat"))[::7]
    assert {path.parts[-3] for path in paths} == {"real", "synth"}
    shifted_paths = [path for path in paths if check_unregistered_reading(path)]
    assert {path.parts[-3] for path in shifted_paths} == {"real"}


def test_unregistered_reads_unshifted_variable_of_real_files(real):
    paths = [path for path in (real / "sample_formats").rglob("*.mat") if "complex_img_unshifted" in loadmat(path)]
    shifted_paths = [path for path in paths if check_unregistered_reading(path)]
    assert shifted_paths


def test_unregistered_raises_on_png(simulated):
    directory = simulated / "sample" / "png_images" / "qpm"
    for path in (directory, min(directory.rglob("*.png"))):
        with pytest.raises(saraug.InputError, match=r"`unregistered` is true.*\.png has no variable.*\.mat files"):
            saraug.read_chips(path, unregistered=True)


def test_unregistered_raises_on_mat_file_without_unshifted_variable(simulated, tmp_path):
    original = min((simulated / "sample").rglob("*.mat"))
    variables = {name: value for name, value in loadmat(original).items() if not name.startswith("__")}
    del variables["complex_img_unshifted"]
    savemat(path := tmp_path / original.name, variables)
    assert saraug.read_chips(path).sizes["chip"] == 1
    with pytest.raises(saraug.InputError, match=f"{re.escape(path.name)} has no variable complex_img_unshifted"):
        saraug.read_chips(path, unregistered=True)


@pytest.fixture(scope="module")
def paired(simulated):
    return saraug.read_chips(simulated / "sample" / "mat_files", depressions=[14, 15, 16])


def test_contrast_is_power_of_magnitude_for_complex_and_rendered_chips(paired, simulated):
    magnitude = abs(paired.image.values[3])
    normalized = np.minimum(magnitude / np.percentile(magnitude, 99.8), 1)
    actual = saraug.vary_contrast(paired.isel(chip=3))
    np.testing.assert_allclose(actual.image, [normalized**0.5, normalized**0.35, normalized**0.25], atol=1e-5)
    stem = paired.source.values[3].replace("_a_elevdeg", "_A_elevDeg").replace("azcenter", "azCenter")
    png = next((simulated / "sample").rglob(f"{stem}.png"))
    assert abs(saraug.vary_contrast(saraug.read_chips(png)).image.values - actual.image.values).mean() < 1 / 255


def test_histogram_matching_preserves_rank_order(paired, raw):
    reference = saraug.render(paired.isel(chip=0))
    matched = match_histograms(raw.isel(chip=[0]), None, reference).image.values.ravel()
    np.testing.assert_array_equal(
        matched[np.argsort(abs(raw.image.values[0]).ravel())], np.sort(reference.image.values.ravel())
    )


def swap_domains(table, fraction, seed=0):
    return substitute_measured_chips(table, (table.domain == "measured").to_numpy(), fraction, seed)


@pytest.mark.parametrize(("fraction", "count"), [(0.04, 0), (0.25, 3), (1, 10)])
def test_measured_fraction_swaps_pairs_per_class_with_all_contrast_levels(paired, fraction, count):
    table = swap_domains(get_chip_table(saraug.vary_contrast(paired)), fraction)
    assert (table.groupby("pair").domain.agg(["size", "nunique"]) == [3, 1]).all(axis=None) and len(table) == 60
    assert list((table.domain == "measured").groupby(table.label).sum()) == [3 * count] * 2


def test_measured_fraction_depends_on_seed_and_supports_unpaired_chips(paired):
    table = get_chip_table(paired)
    assert set(swap_domains(table, 0.3, 0).source) != set(swap_domains(table, 0.3, 1).source)
    unpaired = swap_domains(table.drop(columns="pair").drop(index=0), 0.3)
    assert unpaired.groupby(["label", "domain"]).size().tolist() == [3, 7, 3, 7]


def test_invalid_sample_input_raises_input_error(paired, tmp_path):
    with pytest.raises(saraug.InputError, match=f"{paired.pair.values[0]}: the twin is missing"):
        swap_domains(get_chip_table(paired).drop(index=0), 0.1)
    (tmp_path / "x.mat").write_bytes(b"not a MAT file" * 20)
    with pytest.raises(saraug.InputError, match="x.mat cannot be read as a MATLAB file"):
        saraug.read_chips(tmp_path)
    with pytest.raises(saraug.InputError, match="measured_fraction: Input should be less than or equal to 1"):
        Plan(
            {
                "preset": "sample",
                "experiments": {"contrast": {"train_sets": {"original_k0.1": {"measured_fraction": 5}}}},
            }
        )


def test_sample_preset_runs_from_download_to_table_6(tmp_path):
    write_simulated_datasets(
        tmp_path, Simulation(size_px=64, mstar_classes=["a"], mstar_chips={}, sample_chips=TABLE_5, clutter_scenes=1)
    )
    git_command = ["git", "-C", tmp_path / "sample", "-c", "core.compression=0"]
    git_command += ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (
        ["init", "-q", "--object-format=sha1"],
        ["config", "uploadpack.allowFilter", "true"],
        ["config", "uploadpack.allowAnySHA1InWant", "true"],
        ["add", "."],
        ["commit", "-qm", "Simulated"],
    ):
        subprocess.run([*git_command, *arguments], check=True)
    commit = subprocess.check_output([*git_command, "rev-parse", "HEAD"], text=True).strip()
    budget = {"train_sets": ["original_k0", "contrast_k0.1"]}
    config = {
        "preset": "sample",
        "seeds": 1,
        "cache_dir": "cache",
        "datasets": {"sample": {"size_px": 64, "download": {"url": (tmp_path / "sample").as_uri(), "commit": commit}}},
        "recipes": {"paper": {"epochs": 1, "crop_px": 32}},
        "experiments": {
            "contrast": {
                "models": ["smpl"],
                "objectives": ["lsm"],
                "budget": {"all": budget},
                "details": ["original_k0"],
            }
        },
    }
    config["datasets"]["sample_unregistered"] = config["datasets"]["sample"]
    run_workflow(tmp_path, config, "contrast")
    results = tmp_path / "results" / "sample"
    runs = pd.read_csv(results / "tables" / "contrast-trainings.csv")
    assert list(runs.training_chips) == [806, 2418]
    assert len(pd.read_csv(results / runs.scores[0] / "scores.csv")) == 2 * 539
    assert {path.suffix for path in (tmp_path / "cache").glob("*/*/*/*/*/*")} == {".mat"}
    table = (results / "tables" / "contrast.md").read_text()
    assert "paper (other protocol)" in table and "86.7 ± 3.41" in table and "settings edited" in table
    assert "contrast → unregistered" in table
