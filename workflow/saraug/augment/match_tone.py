"""The step `match_tone`: histogram matching of each chip to a random chip of another set."""

import numpy as np
import xarray as xr

from saraug.augment.seeding import make_chip_generators
from saraug.chips.model import extend_preparation, replace_images
from saraug.chips.rendering import ensure_grey_levels
from saraug.settings.steps import MatchTone


def match_histograms(chips: xr.Dataset, settings: MatchTone, like: xr.Dataset) -> xr.Dataset:
    """Give each of `chips` the grey-level histogram of a random chip of `like`. `settings` is unused."""
    like = ensure_grey_levels(like)
    references = like.image.values
    images = np.abs(chips.image.values).reshape(chips.sizes["chip"], -1)
    ranks = np.linspace(0, references[0].size - 1, images.shape[1]).round().astype(int)
    indices = []
    for image, generator in zip(images, make_chip_generators(chips, 0), strict=True):
        indices.append(generator.integers(len(references)))
        # Ties are broken at random; otherwise a JPEG's few distinct levels would leave gaps in the histogram.
        order = generator.permutation(image.size)
        image[order[np.argsort(image[order], kind="stable")]] = np.sort(references[indices[-1]], axis=None)[ranks]
    history = extend_preparation(chips, "match_tone", {})
    result = replace_images(chips, images.reshape(chips.image.shape), scale=like.attrs["scale"], preparation=history)
    # The leak check needs each chip's reference.
    return result.assign_coords({f"tone_{name}": ("chip", like[name].values[indices]) for name in ("source", "digest")})
