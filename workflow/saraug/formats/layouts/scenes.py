"""Listing of scenes with bounding boxes, in any supported annotation layout."""

from itertools import takewhile
from pathlib import Path

from saraug.errors import InputError, format_list
from saraug.formats.ambiguity import AmbiguousInputError
from saraug.formats.files import get_file_format, get_file_name, make_absolute, walk_directory
from saraug.formats.layouts import coco, voc, yolo
from saraug.formats.layouts.directories import AUXILIARY_DIRECTORY, STORAGE_DIRECTORY
from saraug.formats.layouts.entries import Listing, drop_excluded
from saraug.formats.layouts.list_parsing import PathResolver, find_lists_by_name
from saraug.formats.layouts.manifest import read_lines
from saraug.formats.layouts.mixed_formats import select_chip_files
from saraug.formats.layouts.splits import SPLITS, parse_split
from saraug.formats.layouts.tree import build_entries
from saraug.settings.data import Reader

ANNOTATION_FINDERS = (voc.find_annotations, coco.find_annotations, yolo.find_annotations)
# A directory that contains any of these is the root of a detection data set.
ROOT_MARKERS = ("labels", "labelTxt", "Annotations", "annotations", "data.yaml")


def list_scenes(root: Path, images: list[str], metadata_files: list[str], settings: Reader) -> Listing | None:
    """List the `images` that have boxes in `metadata_files`. Return None if no annotation layout matches."""
    if not (
        annotations := next(filter(None, (find(root, images, metadata_files) for find in ANNOTATION_FINDERS)), None)
    ):
        return None
    box_loaders = annotations.box_loaders
    unannotated = [path for path in images if path not in box_loaders]
    if unannotated and settings.boxes == "largest":
        raise InputError(f"{unannotated[0]} has no box file in {root}. Add it or remove the image.")
    if settings.boxes == "auto" and len(unannotated) > 4 * len(box_loaders):
        raise AmbiguousInputError(
            f"In {root}, only {len(box_loaders)} of {len(images)} images have boxes. Set `boxes: each` to crop chips "
            "from those, or `boxes: ignore` to read every image as a chip.",
            boxes="each",
        )
    entries = build_entries(root, [path for path in images if path in box_loaders], settings)
    listing = Listing(root, entries, f"their {annotations.layout} boxes", annotations.files, box_loaders)
    if unannotated:
        listing.notes.append(f"Skipped images that have no box file: {format_list(unannotated, 3)}.")
    splits = annotations.splits or _read_split_lists(listing, metadata_files)
    path_labels = {entry.get("label") or "" for entry in entries}
    has_label_level = settings.label_folder is not None and not all(map(STORAGE_DIRECTORY.fullmatch, path_labels))
    use_path_labels = has_label_level or bool(settings.label_pattern) or settings.boxes == "largest"
    # Class directories take priority if all boxes have one label, or have only class indices.
    if not use_path_labels and len(path_labels) > 1 and all(path_labels):
        label_count = len(annotations.sample_labels())
        use_path_labels = label_count == 1 or (not annotations.has_class_names and label_count == len(path_labels))
    for entry in entries:
        entry["has_path_label"] = use_path_labels
        if not use_path_labels:
            entry.pop("label", None)
        if entry["path"] in splits:
            entry.setdefault("split", splits[entry["path"]])
    return listing


def _read_split_lists(listing: Listing, metadata_files: list[str]) -> dict[str, str]:
    """Return splits by image from lists such as VOC's `ImageSets/Main/test.txt`. Test overrides val, and val train."""
    images = [entry["path"] for entry in listing.entries]
    voc_lists = [path for path in metadata_files if "imagesets/main/" in path.lower()]
    list_splits = find_lists_by_name(voc_lists or metadata_files, images, max_depth=99)
    resolver, splits = PathResolver(images if list_splits else []), {}
    for split in SPLITS:
        for list_path in (path for path in list_splits if list_splits[path] == split):
            listing.metadata_files.append(list_path)
            for line in filter(None, map(str.strip, read_lines(listing.root / list_path))):
                image = resolver.resolve_path(line, list_path, split)
                if image := image or resolver.resolve_path(
                    get_file_name(line.replace("\\", "/")).split()[0], list_path
                ):
                    splits[image] = split
    return splits


def list_enclosing_scenes(path: Path, settings: Reader) -> Listing | None:
    """List scenes from a `data.yaml`, a COCO file, or an image directory whose annotations are in an ancestor."""
    path = make_absolute(path)
    if path.is_file():
        root, prefix = path.parent.parent if AUXILIARY_DIRECTORY.fullmatch(path.parent.name) else path.parent, ""
    else:
        # Ascend only through directories such as `images` and `train`, which are never the root of a data set.
        directories = takewhile(
            lambda directory: STORAGE_DIRECTORY.fullmatch(directory.name) or parse_split(directory.name),
            (path, path.parent),
        )
        roots = [child.parent for child in directories if any((child.parent / name).exists() for name in ROOT_MARKERS)]
        if not roots:
            return None
        root, prefix = roots[-1], f"{path.relative_to(roots[-1]).as_posix()}/"
    files = drop_excluded(walk_directory(root)[0], settings)
    metadata_files = [file for file in files if not get_file_format(file)]
    if path.suffix.lower() == ".json":
        metadata_files = [path.relative_to(root).as_posix()]
        settings = settings.model_copy(update={"boxes": "each"}) if settings.boxes == "auto" else settings
    images = select_chip_files(root, [file for file in files if file.startswith(prefix)], settings.format)
    listing = list_scenes(root, images, metadata_files, settings) if images else None
    # A directory with a single split, such as `images/train`, is read as a data set without splits.
    if listing and prefix and len({entry.get("split") for entry in listing.entries}) == 1:
        for entry in listing.entries:
            entry.pop("split", None)
    return listing
