"""`saraug inspect` and `saraug example PATH`, in process."""

import numpy as np
import pytest
import saraug
import yaml
from chip_files import count_chips, create_parent_directories, make_speckle_image, write_image, write_noise_image
from PIL import Image
from saraug.cli import main

FINDINGS = (
    "Near-duplicates",
    "conflicting labels",
    "larger than the crop",
    "background leaks",
    "near-duplicate in training",
    "cannot be read",
)


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        main(list(arguments))
        return capfd.readouterr().out

    return run


def write_classes(root, **class_b_options):
    for index in range(16):
        write_image(root / f"train/a/{index}.png", make_speckle_image(index, (128, 128)))
        write_image(root / f"train/b/{index}.png", make_speckle_image(100 + index, (128, 128), **class_b_options))


def extract_findings(output):
    return [finding for finding in FINDINGS if finding in " ".join(output.split())]


def test_a_valid_data_set_has_no_findings_and_the_sheet_overwrites_only_a_sheet(tmp_path, run_cli):
    write_classes(tmp_path / "chips")
    for _ in range(2):
        output = run_cli("inspect", "chips")
    assert "Chips: 32; classes: 2" in output and "128×128" in output and "No problems found" in output
    assert np.asarray(Image.open("contact-sheet.png")).std() > 10
    with pytest.raises(SystemExit, match="0.png exists and is not a contact sheet"):
        run_cli("inspect", "chips", "--sheet", "chips/train/a/0.png")


def test_each_problem_is_reported(tmp_path, run_cli):
    write_classes(tmp_path / "chips", target=(20, 100), background_level=30)
    write_image(tmp_path / "chips/test/a/copy.png", np.fliplr(make_speckle_image(1, (128, 128))))
    write_image(tmp_path / "chips/train/b/copy.jpg", make_speckle_image(2, (128, 128)), quality=90)
    (tmp_path / "chips/train/b/broken.png").write_text("no")
    assert extract_findings(run_cli("inspect", "chips")) == list(FINDINGS)


def test_the_printed_config_includes_inferred_settings(tmp_path, run_cli):
    for seed, directory in enumerate(("2021/tug", "2021/ferry", "2022/tug")):
        np.save(
            create_parent_directories(tmp_path / "my: chips" / directory / "1.npy"),
            20 * np.log10(make_speckle_image(seed) / 255),
        )
    printed = yaml.safe_load(run_cli("inspect", "my: chips").partition("For your config:")[2])
    for config in (printed, yaml.safe_load(run_cli("example", "my: chips"))):
        [entry] = config["datasets"].values()
        chips = saraug.read_chips(**entry)
        assert count_chips(chips, "label") == {"ferry": 1, "tug": 2}
        np.testing.assert_allclose(chips.image.values[0], make_speckle_image(1) / 255, rtol=1e-4)


def test_inspecting_the_working_directory_writes_nothing_into_it(tmp_path, run_cli):
    write_noise_image(tmp_path / "a/1.png")
    run_cli("inspect", ".")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
