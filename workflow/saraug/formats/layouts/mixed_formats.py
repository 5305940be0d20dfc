"""Selection of the chip files in a directory tree that contains several formats."""

from pathlib import Path

from saraug.errors import format_list
from saraug.formats.ambiguity import AmbiguousInputError
from saraug.formats.files import (
    get_depth,
    get_directories,
    get_directory,
    get_file_format,
    get_file_name,
    get_stem,
    group_by,
)
from saraug.formats.layouts.directories import SERIAL_DIRECTORY, STORAGE_DIRECTORY, drop_auxiliary_files
from saraug.formats.vehicles import MSTAR_NAME, get_class_key


def select_chip_files(root: Path, files: list[str], requested_format: str) -> list[str]:
    """Return the `files` to read as chips, without masks and previews. `requested_format` is the `format` setting."""
    formats = {path: name for path in files if (name := get_file_format(path)) and requested_format in (name, "auto")}
    paths_by_format = group_by(drop_auxiliary_files(list(formats)), formats.__getitem__)
    images = paths_by_format.pop("image", [])
    if phoenix_paths := paths_by_format.get("phoenix"):
        return sorted(phoenix_paths + (images and _select_image_chips(images, phoenix_paths)))
    # SAMPLE and the clutter CDs include a preview image of each data file.
    stems = {get_stem(path) for paths in paths_by_format.values() for path in paths}
    if "scenes" not in paths_by_format and not all(get_stem(path) in stems for path in images):
        paths_by_format["image"] = images
    if len(paths_by_format) > 1:
        examples = format_list(f"{name} ({paths[0]})" for name, paths in sorted(paths_by_format.items()))
        raise AmbiguousInputError(
            f"{root} mixes formats: {examples}. Set `format` to the one to read.",
            format=max(paths_by_format, key=lambda name: len(paths_by_format[name])),
        )
    return next(iter(paths_by_format.values()), [])


def _select_image_chips(images: list[str], phoenix_paths: list[str]) -> list[str]:
    """Return the `images` that are neither previews of `phoenix_paths` nor the CDs' vehicle photographs."""
    measurements, directories = set(map(_get_measurement_key, phoenix_paths)), get_directories(phoenix_paths)
    depths = set(map(get_depth, directories))
    return [
        path
        for path in images
        if _get_measurement_key(path) not in measurements
        and not any(f"{directory}/".startswith(f"{get_directory(path)}/".lstrip("/")) for directory in directories)
        and (MSTAR_NAME.match(get_file_name(path)) or get_depth(get_directory(path)) in depths)
    ]


def _get_measurement_key(path: str) -> tuple[str, str]:
    *directories, file_name = path.split("/")
    names = [
        name for name in directories if not (SERIAL_DIRECTORY.fullmatch(name) or STORAGE_DIRECTORY.fullmatch(name))
    ]
    return get_class_key(names[-1] if names else ""), file_name.partition(".")[0].lower()
