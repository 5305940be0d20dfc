"""Labels, splits and boxes in each data set layout."""

import json
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import saraug
from chip_files import count_chips, create_parent_directories, write_image, write_noise_image
from PIL import Image
from saraug.chips.reading import ChipReader
from saraug.formats.listing import list_chips
from saraug.settings.data import Reader
from saraug.store.raw import fingerprint_dataset

# File stems, and the expected `label[/split]` of each. A stem with a leading `-` must be skipped.
TREE_CASES = {
    "any case": ("Train/a/1 VAL/a/1 Testing/b/1", "a/train a/val b/test"),
    "any depth": ("set/v1/a/train/1 set/v1/a/valid/1 set/v1/b/test/images/1", "a/train a/val b/test"),
    "prefixed split names": ("SOC_train/a/1 SOC_train/b/1 SOC_test/a/1", "a/train b/train a/test"),
    "common prefix and a figure": ("images/a/1 images/a/2 images/b/1 images/b/2 -figure", "a a b b"),
    "sibling mask directory": ("images/a/1 images/b/1 -masks/a/1 -masks/b/1", "a b"),
    "a class named train": ("car/1 train/1 test_rig/1", "car train test_rig"),
    "classes named real and synth": ("train/real/1 train/synth/1", "real/train synth/train"),
    "domains above classes": ("real/a/1 synth/a/1 synth/b/1", "a a b"),
    "numeric and null-like names": ("NA/1 None/1 null/1 no/1 010/1", "NA None null no 010"),
    "class first": ("bulk_carrier_1 bulk_carrier_2 tug_1 tug_2", "bulk_carrier bulk_carrier tug tug"),
    "class last": ("train/1-tug train/2-tug test/3-ferry train/4-ferry", "tug/train tug/train ferry/test ferry/train"),
    "vehicles in names": ("v1/center/m35-scan_a v1/center/zsu234_a v2/random/m35_m35_b", "m35 zsu23 m35"),
    "dated products": (
        "20160131/Patch/Oil-rig_x1_y2 20160131/Patch/Tug_x3_y4 20170101/Tug_x1_y5 20170101/Oil-rig_x9_y9",
        "Oil-rig Tug Tug Oil-rig",
    ),
    "class in the middle": ("1_tug_HH 2_tug_HH 3_ferry_HH 4_ferry_HH", "tug tug ferry ferry"),
    "split in the name": (
        "tug_train_1 tug_test_1 ferry_train_1 ferry_train_2",
        "tug/train tug/test ferry/train ferry/train",
    ),
    "directories override file names": ("tank/m1_1 tank/m60_1 truck/m35_1", "tank tank truck"),
    "a class named chips, and a mask": ("chips/1 clutter/1 -clutter/1_mask", "chips clutter"),
    "test-only serials": ("train/T72_132/HB03787 test/T72_812/HB03333 test/A64/HB15000", "t72/train t72/test t72/test"),
    "polarisations are not classes": ("1_vv 1_vh 2_vv 2_vh", "root root root root"),
}


@pytest.mark.parametrize("name", TREE_CASES)
def test_directory_tree_yields_labels_and_splits(tmp_path, name):
    files, expected = (words.split() for words in TREE_CASES[name])
    for file in files:
        write_noise_image(tmp_path / "root" / f"{file.lstrip('-')}.png")
    chips = saraug.read_chips(tmp_path / "root")
    splits = [f"/{split}" for split in chips.split.values] if "split" in chips else [""] * chips.sizes["chip"]
    actual = {
        file: label + split for file, label, split in zip(chips.file.values, chips.label.values, splits, strict=True)
    }
    assert actual == dict(zip((f"{file}.png" for file in files if file[0] != "-"), expected, strict=True))


def test_label_pattern_parses_file_names_and_distinct_drops_duplicates(tmp_path):
    for seed, name in ((0, "old/x-tug-010-az5"), (0, "new/y-tug-010-az5"), (1, "new/x-ferry-132-az7.5")):
        write_noise_image(tmp_path / f"{name}.png", seed)
    pattern = r"-(?P<label>\w+)-(?P<serial>\d+)-az(?P<azimuth>.+)"
    chips = saraug.read_chips(tmp_path, label_pattern=pattern, distinct=True)
    assert count_chips(chips, "label", "serial", "azimuth") == {"tug/010/5.0": 1, "ferry/132/7.5": 1}
    with pytest.raises(saraug.InputError, match="y-tug-010-az5.png does not match `label_pattern`"):
        saraug.read_chips(tmp_path, label_pattern="x-([a-z]+)")


def test_mstar_cd_paths_yield_source_depression_and_split(tmp_path):
    for file in (
        "TARGETS/TRAIN/17_DEG/T72/SN_812/HB03787.016",
        "TARGETS/TEST/15_DEG/BMP2/SN_C21/HB03333.002",
        "VARIANTS/17_DEG/COL2/SCENE1/A04/HB19377.017",
        "MIXED/30_DEG/COL2/SCENE1/ZSU_23_4/HB15000.026",
        "MIXED/30_DEG/COL2/SCENE2/ZSU_23_4/HB16000.026",
    ):
        write_noise_image(tmp_path / f"{file}.jpeg")
    chips = saraug.read_chips(tmp_path, without_files="scene2")
    assert set(count_chips(chips, "source", "depression", "split")) == {
        *("t72/812/hb03787/17.0/train", "bmp2/c21/hb03333/15.0/test", "t72/a04/hb19377/17.0/", "zsu23/hb15000/30.0/")
    }


@pytest.mark.parametrize(
    "files",
    [
        "train/T72/SN_132/HB03333 test/T72/SN_812/HB03333",
        "train/T72/132/HB03333 test/T72/812/HB03333",
        "train/T72/HB03333 test/T72/HB03333",
        "train/T72/HB19377.017 test/T72/HB19377.024",
        "train/tank/SN_1/HB03333 test/tank/SN_2/HB03333",
    ],
)
def test_vehicles_with_equal_file_names_have_distinct_sources(tmp_path, files):
    for file in files.split():
        write_noise_image(tmp_path / f"{file}.jpeg")
    chips = saraug.read_chips(tmp_path)
    assert len(set(chips.source.values)) == 2 and len(set(chips.label.values)) == 1


def test_mixed_formats_include_jpeg_classes_and_skip_previews(simulated, tmp_path):
    shutil.copytree(simulated / "mstar_raw/15_DEG/ALPHA", tmp_path / "15_DEG/ALPHA")
    for name in ("ALPHA", "BRAVO"):
        shutil.copytree(simulated / "mstar_jpeg/15_DEG" / name, tmp_path / "15_DEG" / name, dirs_exist_ok=True)
    chips = saraug.read_chips(tmp_path)
    assert count_chips(chips, "label") == {"alpha": 12, "bravo": 12} and chips.attrs["scale"] == "display"
    preview = saraug.read_chips(simulated / "mstar_jpeg/15_DEG/ALPHA").image.values[0]
    assert np.corrcoef(chips.image.values[0].ravel(), preview.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    "line_format",
    [
        "images/{name} {index}",
        "{name},{label}",
        "/home/x/set/images/{name}\t{label}",
        ".\\images\\{name} {label}",
        "{index} {name}",
    ],
)
def test_headerless_lists_yield_labels_and_splits(tmp_path, line_format):
    rows = {"train": [("a b.png", 0), ("c.png", 1)], "val": [("d.png", 1)]}
    (tmp_path / "classes.txt").write_text("no\n010\n")
    for split, split_rows in rows.items():
        for name, _ in split_rows:
            write_noise_image(tmp_path / "images" / name)
        lines = [line_format.format(name=name, index=index, label=("no", "010")[index]) for name, index in split_rows]
        (tmp_path / f"{split}.txt").write_text("\r\n".join(lines))
    assert count_chips(saraug.read_chips(tmp_path), "label", "split") == {"no/train": 1, "010/train": 1, "010/val": 1}
    assert count_chips(saraug.read_chips(tmp_path / "val.txt"), "file", "label") == {"images/d.png/010": 1}


def test_manifest_preserves_numeric_and_null_like_strings(tmp_path):
    rows = [("1", "NA", "010"), ("2", "None", "132"), ("3", "null", "132")]
    for name, *_ in rows:
        write_noise_image(tmp_path / "chips" / f"{name}.png")
    (tmp_path / "my ships.csv").write_text(
        "id,category,serial,group\n" + "".join(f"{','.join(row)},07\n" for row in rows)
    )
    saraug.save_chips(saraug.read_chips(tmp_path), tmp_path / ".store")
    actual = count_chips(saraug.open_chips(tmp_path / ".store"), "label", "serial", "group")
    assert actual == {"NA/010/07": 1, "None/132/07": 1, "null/132/07": 1}


# One scene per split. Each box is (label, left, top, right, bottom).
SCENES = {"train": [("tug", 30, 40, 50, 60), ("no", 100, 50, 140, 70)], "val": [("no", 60, 20, 80, 50)]}


def write_yolo(root, split, boxes):
    (root / "data.yaml").write_text("names: {0: tug, 1: no}")
    lines = [
        f"{int(label == 'no')} {(x0 + x1) / 400} {(y0 + y1) / 200} {(x1 - x0) / 200} {(y1 - y0) / 100}"
        for label, x0, y0, x1, y1 in boxes
    ]
    create_parent_directories(root / "labels" / split / "1.txt").write_text("\n".join(lines))
    return root / "images" / split / "1.png"


def write_dota(root, split, boxes):
    lines = [f"{x0} {y0} {x1} {y0} {x1} {y1} {x0} {y1} {label} 0" for label, x0, y0, x1, y1 in boxes]
    create_parent_directories(root / split / "labelTxt/1.txt").write_text("\n".join(["gsd:1", *lines]))
    return root / split / "images/1.png"


def write_voc(root, split, boxes):
    template = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    )
    create_parent_directories(root / f"Annotations/{len(boxes)}.xml").write_text(
        f"<a>{''.join(template.format(*box) for box in boxes)}</a>"
    )
    create_parent_directories(root / f"ImageSets/Main/{split}.txt").write_text(f"{len(boxes)}\n")
    (root / "ImageSets/Main/trainval.txt").write_text("1\n2\n")
    return root / f"JPEGImages/{len(boxes)}.png"


def write_coco(root, split, boxes):
    content = {
        "images": [{"id": 7, "file_name": "1.png"}],
        "categories": [{"id": 3, "name": "tug"}, {"id": 1, "name": "no"}],
        "annotations": [
            {"image_id": 7, "category_id": 3 if label == "tug" else 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for label, x0, y0, x1, y1 in boxes
        ],
    }
    create_parent_directories(root / f"annotations/instances_{split}2017.json").write_text(json.dumps(content))
    return root / f"{split}2017/1.png"


def write_box_manifest(root, split, boxes):
    rows = [f"{len(boxes)}.png,{', '.join(map(str, box))}\n" for box in boxes]
    (root / f"{split}.csv").write_text("filename,class,xmin,ymin,xmax,ymax\n" + "".join(rows))
    return root / f"images/{len(boxes)}.png"


@pytest.mark.parametrize("write_annotations", [write_yolo, write_dota, write_voc, write_coco, write_box_manifest])
def test_each_box_yields_one_chip(tmp_path, write_annotations):
    expected = {}
    for split, boxes in SCENES.items():
        pixels = write_noise_image(write_annotations(tmp_path, split, boxes), shape=(100, 200))
        for label, x0, y0, x1, y1 in boxes:
            row, column = (y0 + y1) // 2, (x0 + x1) // 2
            expected[label, split] = pixels[row - 32 : row + 32, column - 32 : column + 32] / 255
    chips = saraug.read_chips(tmp_path)
    assert chips.sizes["chip"] == 3 and len(set(chips.scene.values)) == 2
    for label, split, image in zip(chips.label.values, chips.split.values, chips.image.values, strict=True):
        np.testing.assert_allclose(image, expected[label, split], rtol=1e-6)
    assert count_chips(saraug.read_chips(tmp_path, classes="tug"), "label") == {"tug": 1}


@pytest.mark.parametrize(
    ("write_annotations", "subpath"),
    [
        (write_yolo, "data.yaml"),
        (write_yolo, "images/train"),
        (write_voc, "JPEGImages"),
        (write_coco, "annotations/instances_train2017.json"),
    ],
)
def test_annotations_are_found_from_a_subpath_of_the_data_set(tmp_path, write_annotations, subpath):
    write_noise_image(write_annotations(tmp_path, "train", SCENES["train"]), shape=(100, 200))
    assert count_chips(saraug.read_chips(tmp_path / subpath), "label") == {"tug": 1, "no": 1}


def test_box_file_is_not_matched_to_equal_stem_in_another_split(tmp_path):
    write_noise_image(write_yolo(tmp_path, "train", SCENES["train"]), shape=(100, 200))
    write_noise_image(tmp_path / "images/val/1.png", shape=(100, 200))
    assert count_chips(saraug.read_chips(tmp_path), "split") == {"train": 2}


def test_clutter_tiles_do_not_overlap_boxes(tmp_path):
    scene = np.full((200, 300), 40, np.uint8)
    scene[70 - 24 : 90 + 24, 130 - 24 : 150 + 24] = 255
    write_image(write_voc(tmp_path, "train", [("tug", 130, 70, 150, 90)]), scene)
    write_image(tmp_path / "JPEGImages/unannotated.png", scene)
    chips = saraug.read_chips(tmp_path, boxes="clutter", size_px=50)
    assert count_chips(chips, "label", "scene") == {"clutter/JPEGImages/1.png": 24 - 6} and chips.image.max() < 0.2
    assert saraug.read_chips(tmp_path, boxes="clutter", size_px=50, per_scene=2).sizes["chip"] == 2


def test_filter_is_applied_before_reading_pixels_and_masks(simulated, tmp_path):
    for name in ("mstar_jpeg", "mstar_raw"):
        root = shutil.copytree(simulated / name, tmp_path / name)
        for path in root.glob("*/BRAVO/*/*"):
            path.write_bytes(path.read_bytes()[:-2000])
        masks = shutil.copytree(simulated / "sarbake/ALPHA", tmp_path / f"{name}_masks/ALPHA").parent
        assert count_chips(saraug.read_chips(root, masks, classes="alpha", depressions=15), "label") == {"alpha": 12}


@pytest.mark.parametrize("marker", [".saraug-results", "store/fingerprints/x.json"])
@pytest.mark.parametrize("results_directory", ["results", "results/none"])
def test_results_directories_are_skipped(tmp_path, results_directory, marker):
    for file in ("a/1", "b/1", f"{results_directory}/figures/1"):
        write_noise_image(tmp_path / f"{file}.png")
    create_parent_directories(tmp_path / results_directory / marker).touch()
    assert count_chips(saraug.read_chips(tmp_path), "label") == {"a": 1, "b": 1}


def test_fingerprint_depends_on_parsed_metadata_and_not_on_root_path(tmp_path):
    def compute_fingerprint(directory, *files):
        for file in files:
            write_noise_image(tmp_path / directory / file, 0)
        return fingerprint_dataset(list_chips(tmp_path / directory), None, tmp_path / "store")

    assert compute_fingerprint("here", "a/1.png", "b/1.png") == compute_fingerprint("there/x", "a/1.png", "b/1.png")
    assert (
        compute_fingerprint("one/tank", "1.png")
        == compute_fingerprint("two/tank", "1.png")
        != compute_fingerprint("two/truck", "1.png")
    )
    assert compute_fingerprint("15_DEG/x", "T72/HB03333.jpg") != compute_fingerprint("17_DEG/x", "T72/HB03333.jpg")
    name = "m1/m1_real_A_elevDeg_015_azCenter_011_22_serial_x.png"
    assert compute_fingerprint("qpm/real", name) != compute_fingerprint("decibel/real", name)


def test_listing_does_not_import_numpy(tmp_path):
    write_noise_image(write_voc(tmp_path, "train", SCENES["train"]))
    code = (
        "import sys, pathlib; from saraug.formats.listing import list_chips; "
        "list_chips(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code, tmp_path], check=True, capture_output=True).stdout.split()
    assert b"saraug.formats.layouts.voc" in modules and b"numpy" not in modules


def test_large_images_raise_early_or_are_streamed(tmp_path):
    Image.new("L", (4000, 4000), 9).save(create_parent_directories(tmp_path / "a/0.png"), compress_level=1)
    for number in range(1, 100):
        (tmp_path / f"a/{number}.png").hardlink_to(tmp_path / "a/0.png")
    with pytest.raises(saraug.InputError, match="100 images of 4000×4000.*limit is 1 GB"):
        saraug.read_chips(tmp_path)
    tracemalloc.start()
    block = next(ChipReader(list_chips(tmp_path), Reader(size_px=64)).iter_blocks(8))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert block.sizes["chip"] == 8 and peak_bytes < 4 * 4000 * 4000 * 4
    assert next(ChipReader(list_chips(tmp_path), Reader(size_px=2048)).iter_blocks()).image.nbytes < 128e6


def test_real_data_sets_are_labelled_by_directory_names(real):
    variants = saraug.read_chips(real / "mstar_variants", depressions=30, size_px=8)
    assert count_chips(variants, "label", "serial").keys() == {"t72/a64"}
    approximate = saraug.read_chips(real / "approx_sample")
    assert list(approximate.label.values) == [file.split("/")[1] for file in approximate.file.values]
