"""COCO annotations: one JSON file per split, with the boxes of all its images."""

import json
from pathlib import Path
from typing import Any

from saraug.errors import wrap_read_errors
from saraug.formats.files import get_stem
from saraug.formats.layouts.boxes import Annotations, Box, build_bounding_box
from saraug.formats.layouts.list_parsing import PathResolver
from saraug.formats.layouts.splits import SPLITS, detect_splits

PROBE_BYTES = 65536


def find_annotations(root: Path, images: list[str], files: list[str]) -> Annotations | None:
    """Return the COCO annotations in `files` for `images`, or None. The last of train, val and test takes priority."""
    json_paths = [path for path in files if path.lower().endswith(".json") and _has_coco_keys(root / path)]
    if not json_paths:
        return None
    annotations, resolver = Annotations("COCO", {}, []), PathResolver(images)
    # A file such as `train_test.json` covers both splits, so its name defines none.
    stems = map(get_stem, json_paths)
    splits = detect_splits(stem for stem in stems if not ("train" in stem.lower() and "test" in stem.lower()))
    for path in sorted(json_paths, key=lambda path: (None, *SPLITS).index(splits.get(get_stem(path)))):
        split = splits.get(get_stem(path))
        with wrap_read_errors(root / path, "COCO annotations", "Correct it."):
            boxes_by_file = _parse_boxes(json.loads((root / path).read_bytes()))
        for file_name, boxes in boxes_by_file.items():
            if image := resolver.resolve_path(file_name, path, split):
                annotations.box_loaders[image] = boxes.copy
                annotations.splits |= {image: split} if split else {}
        annotations.files += [path] if boxes_by_file else []
    return annotations if annotations.box_loaders else None


def _has_coco_keys(path: Path) -> bool:
    with path.open("rb") as file:
        prefix = file.read(PROBE_BYTES)
    return b'"images"' in prefix or b'"annotations"' in prefix


def _parse_boxes(document: Any) -> dict[str, list[Box]]:
    if not isinstance(document, dict) or not {"images", "annotations", "categories"} <= document.keys():
        return {}
    class_names = {category["id"]: str(category["name"]) for category in document["categories"]}
    boxes: dict[Any, list[Box]] = {image["id"]: [] for image in document["images"]}
    for annotation in document["annotations"]:
        if not annotation.get("iscrowd") and annotation["image_id"] in boxes:
            x, y, width, height = map(float, annotation["bbox"])
            box = build_bounding_box(class_names[annotation["category_id"]], (x, x + width), (y, y + height))
            boxes[annotation["image_id"]].append(box)
    return {image["file_name"]: boxes[image["id"]] for image in document["images"]}
