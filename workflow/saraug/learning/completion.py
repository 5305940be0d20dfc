"""Fits the detector and sets the threshold of a newly trained network, in one call."""

from saraug.learning.calibration import fit_detectors, select_threshold
from saraug.learning.recognizer import Recognizer
from saraug.learning.training.sampling import TrainValSplit
from saraug.settings.learning import DetectorChoice, Recipe


def fit_detector_and_threshold(
    recognizer: Recognizer, split: TrainValSplit, choice: DetectorChoice, recipe: Recipe, tpr: float
) -> Recognizer:
    """Return `recognizer` with the detector `choice` fitted on `split`, and a threshold if `recipe` asks for one."""
    recognizer = recognizer.with_detector(choice, fit_detectors(recognizer, split, [choice])[choice.name])
    return select_threshold(recognizer, split, tpr) if recipe.threshold or len(split.validation) else recognizer
