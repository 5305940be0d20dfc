"""A model's metadata: everything in its file but the tensors. Reading it imports no torch."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from safetensors import safe_open

from saraug.errors import InputError, wrap_read_errors
from saraug.settings.learning import DETECTORS, MODELS, DetectorChoice, SamplingConfig

FORMAT_VERSION = 3
MODEL_FILE_NAME = "model.safetensors"
FILE_KIND = "a saraug model"
READ_ERROR_HINT = "Give a complete .safetensors file from `save` or from a results directory."
Scale = Literal["linear", "display", "qpm", "decibel"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class PixelStep(Record):
    """One step of the training chips' preprocessing history."""

    name: str
    settings: dict[str, Any]
    # False for an augmentation, which new chips do not need.
    repeat: bool = True

    @property
    def entry(self) -> dict[str, Any]:
        """The step in the form of the config and of a chip set's `preparation`."""
        return {self.name: self.settings}


class Preprocessing(Record):
    # The data set's reader settings, and the shape and scale that the training chips were read in.
    reader: dict[str, Any]
    read_shape: tuple[int, int]
    read_scale: Scale
    # True if they were real arrays without an explicit `scale`.
    scale_guessed: bool = False
    steps: list[PixelStep]
    # The scale and size of the network's input.
    scale: Scale
    crop_px: Annotated[int, Field(ge=1, le=1024)]
    # If set, the central window of this size is resized to `crop_px`.
    window_px: Annotated[int, Field(ge=1, le=2048)] | None = None
    # The crop's offset in range, away from the radar, so that it covers more of the shadow.
    rise_px: Annotated[int, Field(ge=0, le=512)] = 0


class Threshold(Record):
    """Chips that score below `score` are rejected. The fraction `tpr` of the calibration chips reached it."""

    score: float
    tpr: float
    calibration_chips: int


class TrainingMetadata(Record):
    objective: str
    # Not validated, so that a file still loads after the recipe's keys change.
    recipe: dict[str, Any]
    draw: SamplingConfig
    # The settings that were selected automatically from the training chips, as sentences.
    choices: list[str] = []
    training_chips: int
    steps: int
    learnt: bool
    device: str
    bfloat16: bool
    # For the leak check: the IDs and classes of all training samples, including those of the `start_from` model.
    seen: list[str] = Field(repr=False)
    classes_seen: list[str] = Field(repr=False)
    # The subset of `seen` whose labels were never used.
    seen_unlabelled: list[str] = Field(default=[], repr=False)
    epochs: list[dict[str, int | float]] = Field([], repr=False)


class ModelMetadata(Record):
    # A built-in network's name, or the user's import path.
    network: str
    classes: list[str]
    integer_labels: bool = False
    preprocessing: Preprocessing
    average_shifts: bool = False
    detector: DetectorChoice | None = None
    threshold: Threshold | None = None
    training: TrainingMetadata


def resolve_model_path(path: str | Path) -> Path:
    """Return the file that `path` names: the path itself, or the model in an artifact's directory."""
    path = Path(path).expanduser()
    return path / MODEL_FILE_NAME if path.is_dir() else path


def read_metadata(path: str | Path, shown_as: str = "") -> ModelMetadata:
    """Read the metadata alone. Error messages name `shown_as`, if it is given, in place of `path`."""
    with (
        wrap_read_errors(shown_as or path, FILE_KIND, READ_ERROR_HINT),
        safe_open(resolve_model_path(path), "numpy") as file,
    ):
        return parse_metadata(json.loads(file.metadata()["saraug"]), shown_as or path)


def parse_metadata(metadata: dict[str, Any], path: str | Path) -> ModelMetadata:
    """Validate `metadata` of any format version. Unknown keys, such as the obsolete `stack`, are ignored."""
    version = metadata["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} has format version {version}; this saraug reads up to {FORMAT_VERSION}. Upgrade it.")
    return ModelMetadata.model_validate(_migrate_version_1(metadata) if version == 1 else metadata)


def _migrate_version_1(metadata: dict[str, Any]) -> dict[str, Any]:
    """Version 1 was one flat mapping, and named built-in code by its module."""
    built_in = {f"saraug.learning.models.{name}:build": name for name in MODELS}
    built_in |= {f"saraug.learning.detectors.{name}:Detector": name for name in DETECTORS}
    preprocessing = metadata["preprocessing"]
    history = preprocessing.get("preparation", [])
    steps = [{"name": name, "settings": settings} for entry in history for name, settings in entry.items()]
    objective = metadata["objective"].partition(":")[2]
    migrated = {
        "network": built_in.get(metadata["model"], metadata["model"]),
        "classes": metadata["classes"],
        "preprocessing": preprocessing | {"steps": steps},
        "average_shifts": metadata["recipe"].get("average_shifts", False),
        "training": metadata | {"objective": objective, "classes_seen": metadata["classes"]},
    }
    if detector := metadata.get("detector"):
        method = built_in.get(detector["code"], detector["code"])
        migrated["detector"] = {"name": detector["name"], "method": method, "options": detector["options"]}
        migrated["threshold"] = detector | {"score": detector["threshold"]}
    return migrated
