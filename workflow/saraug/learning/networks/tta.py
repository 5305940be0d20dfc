"""Test-time augmentation (TTA): the mean of a network's outputs over five circular shifts of the image.

A strided network's output changes when the image moves by a pixel, and the mean is more stable.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

# In rows and columns, besides the unshifted image.
SHIFTS_PX = ((1, -2), (2, 1), (-1, 2), (-2, -1))
# Maps N images to tensors with N rows each, of which the first is the logits.
type ForwardFn = Callable[[Tensor], list[Tensor]]


def average_over_shifts(
    forward: ForwardFn,
    images: Tensor,
    unshifted: list[Tensor],
    min_margin: float | None = None,
    skipped: Tensor | None = None,
) -> list[Tensor]:
    """Average `unshifted`, which is `forward(images)`, with the outputs for each of SHIFTS_PX.

    A sample keeps its unshifted logits if their margin reaches `min_margin`. The samples in the boolean mask `skipped`
    keep all of their unshifted outputs, and cost no further pass.
    """
    if skipped is None:
        totals = unshifted
    elif skipped.all():
        return unshifted
    else:
        images, totals = images[~skipped], [tensor[~skipped] for tensor in unshifted]
    for shift in SHIFTS_PX:
        totals = list(map(torch.add, totals, forward(images.roll(shift, (2, 3))), strict=True))
    means = [total / (1 + len(SHIFTS_PX)) for total in totals]
    if skipped is not None:
        means = [tensor.index_put((~skipped,), mean) for tensor, mean in zip(unshifted, means, strict=True)]
    if min_margin is not None:
        means[0] = torch.where(compute_margins(unshifted[0])[:, None] >= min_margin, unshifted[0], means[0])
    return means


def compute_margins(logits: Tensor) -> Tensor:
    """Return each row's largest logit minus its second largest."""
    largest = logits.topk(2).values
    return largest[:, 0] - largest[:, 1]


class ShiftAveraged(nn.Module):
    """The logits of `layers` with TTA, as a differentiable module."""

    def __init__(self, layers: nn.Module, min_margin: float | None = None) -> None:
        super().__init__()
        self.layers, self.min_margin = layers, min_margin

    def forward(self, inputs: Tensor) -> Tensor:
        unshifted = [self.layers(inputs)]
        return average_over_shifts(lambda shifted: [self.layers(shifted)], inputs, unshifted, self.min_margin)[0]
