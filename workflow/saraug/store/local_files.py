"""The fingerprint of a data set's local files: those that are neither downloaded nor simulated."""

from pathlib import Path
from typing import Any

from saraug.formats.listing import list_chips
from saraug.specs.raw import IngestSpec
from saraug.store.raw import fingerprint_dataset, fingerprint_masks


def fingerprint_local_files(spec: IngestSpec[Any], store: Path) -> str:
    """Hash the local chips and masks of `spec`. Returns "" if neither is local."""
    masks = Path(spec.masks) if spec.masks and not spec.source_names[1] else None
    if not spec.source_names[0]:
        return fingerprint_dataset(list_chips(Path(spec.path), spec.reader), masks, store)
    return fingerprint_masks(masks, store)
