"""The step `pool`: a diverse set of clutter chips, split so that no scene is in both parts."""

import numpy as np
import pandas as pd
from scipy.stats import zscore

from saraug.chips.intensity import to_magnitude
from saraug.chips.scenes import get_clutter_categories, get_scene_names
from saraug.chips.storage import Chips
from saraug.errors import InputError, format_list
from saraug.settings.steps import Pool

TEXTURE_CLUSTER_COUNT = 6


def select_clutter_pool(chips: Chips, table: pd.DataFrame, settings: Pool) -> pd.DataFrame:
    """Sample `settings.count` rows of `table`, which describes `chips`, and return those of `settings.part`."""
    if len(table) < settings.count:
        raise InputError(
            f"The clutter pool needs {settings.count} chips, and there are {len(table)} "
            f"({format_list(table.file.unique(), 3)}). Lower `count` or add clutter."
        )
    if (categories := get_clutter_categories(table)).isna().any():
        categories = pd.Series(_cluster_textures(chips, table, settings.seed), table.index)
    shuffled = table.assign(category=categories).sample(frac=1, random_state=settings.seed)
    # Round-robin over the categories, so that grass does not outnumber rare textures.
    ranks = shuffled.groupby("category").cumcount()
    selected = shuffled.loc[ranks.sort_values(kind="stable").index[: settings.count]]
    if (scenes := get_scene_names(selected)).nunique() < 2:
        raise InputError(
            f"The clutter pool is too small to split: all of it comes from the scene '{scenes.iloc[0]}'. "
            "Add clutter from another scene or tile."
        )
    fractions = scenes.value_counts(normalize=True).sort_index().sample(frac=1, random_state=settings.seed)
    test_scene_count = 1 + np.abs(fractions.cumsum().to_numpy()[:-1] - settings.test_fraction).argmin()
    is_test = scenes.isin(fractions.index[:test_scene_count])
    return table.loc[selected.index[is_test == (settings.part == "test")]].sort_index()


def _cluster_textures(chips: Chips, table: pd.DataFrame, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans  # slow to import, and needed only without categories

    magnitudes = (to_magnitude(block.image.values, block.attrs["scale"]) for block in chips.iter_blocks(table.index))
    features = np.nan_to_num(zscore(np.concatenate([_compute_texture_features(block) for block in magnitudes])))
    return KMeans(min(TEXTURE_CLUSTER_COUNT, len(table)), n_init=4, random_state=seed).fit_predict(features)


def _compute_texture_features(magnitude: np.ndarray) -> np.ndarray:
    """Return N×5: the log mean, and the coefficient of variation of pixels, 8×8 cells, cell columns and cell rows."""
    count, height, width = magnitude.shape
    mean = magnitude.mean((1, 2), dtype=float) + 1e-12
    cells = magnitude[:, : height // 8 * 8, : width // 8 * 8].reshape(count, height // 8, 8, -1, 8).mean((2, 4))
    deviations = [magnitude.std((1, 2)), cells.std((1, 2)), cells.mean(1).std(1), cells.mean(2).std(1)]
    return np.stack([np.log(mean), *(deviation / mean for deviation in deviations)], 1)
