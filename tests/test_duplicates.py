"""Near-duplicate detection, label conflicts and grouped splits."""

import io

import numpy as np
import pandas as pd
import pytest
import saraug
from chip_files import make_speckle_image, write_image
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from saraug.augment.split import select_split
from saraug.chips.model import get_chip_table
from saraug.chips.splitting import draw_holdout, find_label_conflicts, find_near_duplicates, group_duplicates
from saraug.chips.storage import Chips
from saraug.learning.training.sampling import sample_split
from saraug.settings.learning import SamplingConfig
from saraug.settings.steps import Split


def recompress_jpeg(levels):
    Image.fromarray(levels).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file))


TRANSFORMS = {
    "jpeg": recompress_jpeg,
    "cropped": lambda levels: levels[9:, 3:-12],
    "toned": lambda levels: (255 * (levels / 255) ** 0.6).astype(np.uint8),
    "mirrored": np.fliplr,
    "turned": np.rot90,
    "resized": lambda levels: np.asarray(Image.fromarray(levels).resize((80, 80))),
}


@pytest.fixture(scope="module")
def duplicated_chips(tmp_path_factory):
    """Two classes of 12 images that differ only in speckle, each with a duplicate. Image 0 is in both classes."""
    root = tmp_path_factory.mktemp("copied")
    for index in range(24):
        transform, levels = list(TRANSFORMS)[index % 6], make_speckle_image(index)
        write_image(root / "ab"[index // 12] / f"{index}_first.png", levels)
        write_image(root / "ab"[index // 12] / f"{index}_{transform}.png", TRANSFORMS[transform](levels))
    write_image(root / "b/0_mislabelled.png", make_speckle_image(0)[2:, 2:])
    chips = Chips([saraug.read_chips(root)])
    table = chips.table.assign(image_id=chips.table.file.str.extract(r"/(\d+)_")[0])
    return table, find_near_duplicates(table, chips), chips


def test_duplicates_share_a_partition_and_similar_images_are_not_linked(duplicated_chips):
    table, duplicates, _ = duplicated_chips
    links = {
        (table.image_id[first], table.image_id[second])
        for first, second in zip(duplicates["first"], duplicates.second, strict=True)
    }
    assert links == {(image_id, image_id) for image_id in table.image_id}
    for seed in range(5):
        holdout = draw_holdout(table, 0.25, seed, copies=duplicates)
        assert (holdout.groupby(table.image_id).nunique() == 1).all()
        assert holdout.groupby(table.label).mean().between(0.2, 0.3).all()


def test_an_image_with_two_labels_is_a_label_conflict(duplicated_chips):
    table, duplicates, _ = duplicated_chips
    assert find_label_conflicts(table, duplicates).equals(table.image_id == "0")


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 11)), min_size=30, max_size=60), st.integers(0, 9))
def test_a_group_that_spans_classes_stays_in_one_partition(rows, seed):
    rows += [(label, group) for label in "abc" for group in (f"{label}1", f"{label}2")]
    table = pd.DataFrame(rows, columns=["label", "group"]).astype(str)
    table = table.assign(source=table.index.astype(str), serial="", depression=np.nan, azimuth=np.nan)
    holdout = draw_holdout(table, 0.3, seed)
    assert (holdout.groupby(table.group).nunique() == 1).all() and (holdout.groupby(table.label).nunique() == 2).all()


def test_real_duplicates_are_detected_and_adjacent_azimuths_are_not(real):
    aircraft = Chips([saraug.read_chips(real / "aircraft")])
    holdout = draw_holdout(aircraft.table, 0.2, 0, copies=find_near_duplicates(aircraft.table, aircraft)).to_numpy()
    # Independent reference: the correlation of thumbnails.
    thumbnails = np.stack(
        [np.ravel(Image.open(real / "aircraft" / file).resize((32, 32))) for file in aircraft.table.file]
    )
    is_similar = np.corrcoef(thumbnails) > 0.95
    assert is_similar.sum() - len(thumbnails) > 200 and not is_similar[holdout][:, ~holdout].any()
    tanks = saraug.read_chips(real / "mstar_jpeg", classes=["t72", "bmp2"], depressions=15)
    table = get_chip_table(tanks).assign(source=tanks.digest.values)
    assert group_duplicates(table, find_near_duplicates(table, Chips([tanks]))).is_unique


def select_partition(chips, table, part, **settings):
    return select_split(chips, table, Split(part=part, **settings))


def test_split_step_and_validation_split_keep_duplicates_together(duplicated_chips, caplog):
    table, _, chips = duplicated_chips
    train, test = (set(select_partition(chips, table, part).image_id) for part in ("train", "test"))
    assert not train & test and train | test == set(table.image_id) - {"0"}
    assert "leaves out 3 of 49 chips" in caplog.text
    split = sample_split(chips.parts, [], SamplingConfig(validation_fraction=0.3, seed=0))
    assert not set(table.image_id[split.training.index]) & set(table.image_id[split.validation.index])


def test_val_is_excluded_from_train_and_is_the_fallback_for_test(raw):
    chips = Chips([raw])
    for names, test_split in ((["train", "val"], "val"), (["train", "val", "test"], "test")):
        table = chips.table.assign(split=np.resize(names, 36))
        splits = [set(select_partition(chips, table, part).split) for part in ("train", "test")]
        assert splits == [{"train"}, {test_split}]
    split = select_partition(chips, chips.table, "test").index
    assert select_partition(chips, table, "test", redraw=True).index.equals(split)
    assert select_partition(chips, table.replace({"split": {"val": ""}}), "test").index.equals(split)
