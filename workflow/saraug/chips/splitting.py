"""A seeded, stratified split that keeps duplicates and near-identical views in one partition."""

import numpy as np
import pandas as pd

from saraug.chips.duplicates import count_descriptor_matches
from saraug.chips.storage import Chips
from saraug.errors import InputError
from saraug.formats.vehicles import get_class_key

# Chips with this many matching descriptors are grouped. If similar chips chain much of a class into one group, the next
# threshold is tried. Chips that reach the last threshold are duplicates.
MATCH_THRESHOLDS = (2, 3, 5)
MAX_GROUP_FRACTION, MAX_CHAIN_CHIPS = 0.6, 100
# Above this fraction of label conflicts, the matches come from a shared background, not from mislabelling.
MAX_CONFLICT_FRACTION = 0.6
MSTAR_SOURCE_PATTERN = r"/hb\d{5}$"


def find_near_duplicates(table: pd.DataFrame, chips: Chips | None) -> pd.DataFrame:
    """Return near-duplicate pairs: the positions `first` and `second` in `table`, and their `match_count`.

    The pixel search is skipped if every chip has an azimuth or an MSTAR source, which its duplicates would share.
    """
    identity = _get_identity(table)
    if chips is None or table.azimuth.notna().all() or table.source.str.contains(MSTAR_SOURCE_PATTERN).all():
        return pd.DataFrame({"first": [], "second": [], "match_count": []}, dtype=int)
    rows = np.flatnonzero(~identity.duplicated())
    rows = rows[np.argsort(table.index[rows])]
    pairs = count_descriptor_matches(chips.iter_blocks(table.index[rows]))
    pairs = pairs[pairs.match_count >= MATCH_THRESHOLDS[0]]
    return pairs.assign(first=rows[pairs["first"]], second=rows[pairs["second"]])


def filter_pairs(pairs: pd.DataFrame, keep: pd.Series) -> pd.DataFrame:
    """Drop the pairs with a row outside `keep`, and renumber the rest for the filtered table."""
    is_selected, position = keep.to_numpy(), keep.to_numpy().cumsum() - 1
    pairs = pairs[is_selected[pairs["first"]] & is_selected[pairs["second"]]]
    return pairs.assign(first=position[pairs["first"]], second=position[pairs["second"]])


def group_duplicates(table: pd.DataFrame, duplicates: pd.DataFrame) -> pd.Series:
    """Return a group ID per row, shared by the duplicates of one image."""
    return _label_components(table, [_get_identity(table)], duplicates[duplicates.match_count >= MATCH_THRESHOLDS[-1]])


def find_label_conflicts(table: pd.DataFrame, duplicates: pd.DataFrame) -> pd.Series:
    """Return a boolean mask of the rows whose duplicate group has more than one label."""
    # Chips cropped from a scene, or composited on clutter, may share a background across classes.
    shares_background = (_get_column(table, "scene").notna() | _get_column(table, "clutter_source").notna()).to_numpy()
    duplicates = duplicates[~shares_background[duplicates["first"]] & ~shares_background[duplicates["second"]]]
    labels = table.label.map(get_class_key)
    has_conflict = labels.groupby(group_duplicates(table, duplicates)).transform("nunique") > 1
    if has_conflict.mean() <= MAX_CONFLICT_FRACTION:
        return has_conflict
    return labels.groupby(_get_identity(table)).transform("nunique") > 1


def draw_holdout(
    table: pd.DataFrame, fraction: float, seed: int, azimuth_block_deg: float = 15, copies: pd.DataFrame | None = None
) -> pd.Series:
    """Return a boolean mask of about `fraction` of each class, in whole groups and at least one per class.

    `copies` holds the near-duplicate pairs of `table`.
    """
    generator = np.random.default_rng(seed)
    groups = _build_groups(
        table, fraction, azimuth_block_deg, find_near_duplicates(table, None) if copies is None else copies
    )
    # A group may span classes; the first class assigns its partition.
    is_group_held_out: dict[int, bool] = {}
    for label, class_groups in groups.groupby(table.label):
        fractions = class_groups.value_counts(normalize=True).sort_index()
        if len(fractions) < 2:
            raise InputError(
                f"Class {label} has only one distinct chip or `group`, so it cannot be split. Add chips or exclude it."
            )
        fractions = fractions.iloc[generator.permutation(len(fractions))]
        unassigned = fractions.drop([group for group in fractions.index if group in is_group_held_out])
        held_out_fraction = fractions[[group for group in fractions.index if is_group_held_out.get(group)]].sum()
        cumulative = held_out_fraction + np.r_[0, unassigned.cumsum()]
        errors = np.abs(cumulative - fraction) + (cumulative == 0) + (cumulative > 1 - 1e-9)
        is_group_held_out |= {group: position < errors.argmin() for position, group in enumerate(unassigned.index)}
    holdout = groups.map(is_group_held_out).astype(bool)
    if missing_classes := sorted(set(table.label) - set(table.label[~holdout])):
        raise InputError(f"All groups of class {missing_classes[0]} are held out via other classes. Change `seed`.")
    return holdout


def _build_groups(table: pd.DataFrame, fraction: float, azimuth_block_deg: float, pairs: pd.DataFrame) -> pd.Series:
    views = pd.concat(_group_views(rows, fraction, azimuth_block_deg) for _, rows in table.groupby("label"))
    mstar_sources = table.source.where(table.source.str.contains(MSTAR_SOURCE_PATTERN))
    keys = [views[table.index], _get_identity(table), _get_column(table, "group"), mstar_sources]
    scenes, threshold_index = _get_column(table, "scene"), pd.Series(0, table.index)
    while True:
        thresholds = np.take(MATCH_THRESHOLDS, threshold_index, mode="clip")
        links = pairs[pairs.match_count >= np.maximum(thresholds[pairs["first"]], thresholds[pairs["second"]])]
        can_refine = threshold_index < len(MATCH_THRESHOLDS)
        groups = _label_components(table, [*keys, scenes.where(can_refine)], links)
        by_class = groups.groupby(table.label)
        largest = by_class.transform(lambda class_groups: class_groups.value_counts(normalize=True).max())
        size = by_class.transform("size")
        is_chain = (largest > MAX_GROUP_FRACTION) | (largest * size > np.maximum(MAX_CHAIN_CHIPS, fraction * size))
        # A scene is split only if it contains a whole class.
        is_too_coarse = np.where(threshold_index < len(MATCH_THRESHOLDS) - 1, is_chain, largest == 1) & can_refine
        if not is_too_coarse.any():
            return groups
        threshold_index += is_too_coarse


def _group_views(rows: pd.DataFrame, fraction: float, azimuth_block_deg: float) -> pd.Series:
    """Group one class by the coarsest of serial, depression and azimuth sector that can approximate `fraction`."""
    azimuth = (rows.azimuth - rows.get("azimuth_offset_deg", pd.Series(0.0, rows.index)).fillna(0)) % 360
    for groups in (_get_column(rows, "serial"), rows.depression, azimuth.round(3) // azimuth_block_deg):
        if groups.notna().all() and groups.value_counts(normalize=True).max() <= min(2 * fraction, MAX_GROUP_FRACTION):
            break
    else:
        groups = _get_identity(rows)
    return rows.label + "/" + groups.rank(method="dense").astype(int).astype(str).str.zfill(9)


def _label_components(table: pd.DataFrame, keys: list[pd.Series], links: pd.DataFrame) -> pd.Series:
    """Label the connected components of rows that share a key or a link, numbered in the order of `keys[0]`."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    rows = pd.Series(np.arange(len(table)), table.index)
    roots = [rows.groupby(key).transform("min").fillna(rows).to_numpy(int) for key in keys if key.notna().any()]
    edges = np.concatenate([*[rows] * len(roots), links["first"]]), np.concatenate([*roots, links["second"]])
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(len(table),) * 2)
    _, component = csgraph.connected_components(graph, directed=False)
    return pd.Series(pd.factorize(keys[0], sort=True)[0], table.index).groupby(component).transform("min")


def _get_identity(table: pd.DataFrame) -> pd.Series:
    return _get_column(table, "digest").fillna(table.source)


def _get_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the string column `name`, with NaN where it is empty or absent."""
    column = table.get(name, pd.Series("", table.index)).astype(object)
    return column.where(column != "")
