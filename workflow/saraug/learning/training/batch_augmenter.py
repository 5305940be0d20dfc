"""Online augmentation: a random affine crop, then a list of transforms, sampled anew for every batch."""

from torch import Tensor

from saraug.learning.training.affine_crop import DeviceChips, RandomAffineCrop
from saraug.learning.training.scattering import RandomGlint, RandomSpeckle
from saraug.learning.training.transforms import Power, RandomErasing, RandomGain, RandomGamma, Transform
from saraug.settings.learning import OnlineAugmentationConfig


class BatchAugmenter:
    """Loads augmented batches of `crop_px` from `chips`, whose intensity scale is `scale`.

    `config` sets the transforms' parameters, and `clutter` is the transform that replaces the background, if any.
    """

    def __init__(
        self,
        config: OnlineAugmentationConfig,
        crop_px: int,
        scale: str,
        chips: DeviceChips,
        clutter: Transform | None = None,
    ) -> None:
        self.chips, self.crop = chips, RandomAffineCrop(crop_px, config)
        # Speckle and glints are defined in QPM, which is the square root of a "display" image.
        needs_qpm = scale == "display" and (config.speckle_share or config.glint_share)
        # Each with its condition. The order is that of the random draws, so changing it changes a seed's weights.
        transforms = [
            (RandomGamma(config.target_gamma, scale, target_only=True), config.target_gamma != (1, 1)),
            (clutter, True),
            (RandomErasing(config.erase_px), config.erase_px),
            (RandomGain(config.gain_db, scale), config.gain_db),
            (RandomGamma(config.gamma, scale), config.gamma != (1, 1)),
            (Power(0.5), needs_qpm),
            (RandomSpeckle(probability=config.speckle_share), config.speckle_share),
            (RandomGlint(probability=config.glint_share), config.glint_share),
            (Power(2), needs_qpm),
        ]
        self.transforms = [transform for transform, is_enabled in transforms if transform and is_enabled]

    def __call__(self, indices: Tensor) -> Tensor:
        """Return the augmented N×1×crop×crop images, in 0..1, for N sample `indices`."""
        return self.load_images_and_masks(indices)[0]

    def load_images_and_masks(self, indices: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the augmented images for `indices`, and their masks in the same shape if the chips have masks."""
        images, masks = self.crop(self.chips, indices)
        for transform in self.transforms:
            images = transform(images, masks, indices)
        return images, masks
