"""Settings for fine-tuning on unlabelled chips."""

from typing import Literal

from saraug.settings.base import Settings

Method = Literal["auto", "graph", "self_training"]


class Unlabelled(Settings):
    """Unlabelled chips on which the model is fine-tuned. A chip set's name is shorthand for `{chips: NAME}`."""

    chips: str
    """The data set or chip set. Its labels are not used for training, and it may include the labelled chips."""
    alone: bool = False
    """Fine-tunes on these chips only, without the labelled chips, as `saraug adapt` does."""
    method: Method = "auto"
    """`auto` propagates labels if the chips form azimuth sequences, and otherwise keeps the supervised model. The
    controls are `graph`, which always propagates labels, and `self_training`, which uses no graph."""
    links_from: str | None = None
    """For control experiments: a chip set derived from `chips`, whose pixels are used to build the k-NN graph
    instead."""
