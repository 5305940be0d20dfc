"""The fingerprint of a data set: its files, and the metadata parsed from their paths."""

import hashlib
from pathlib import Path

from saraug.formats.files import list_masks
from saraug.formats.listing import Listing
from saraug.store.fingerprint import fingerprint_files


def fingerprint_dataset(listing: Listing, masks: Path | None, store: Path) -> str:
    """Hash `listing` and `masks`. Parent directories count only through the labels, splits or scales they supply."""
    files_digest = fingerprint_files(str(listing.root), listing.get_input_files(), store / "fingerprints")
    digest = hashlib.sha256(repr((files_digest, listing.entries)).encode()).hexdigest()[:16]
    return digest + fingerprint_masks(masks, store)


def fingerprint_masks(masks: Path | None, store: Path) -> str:
    """Hash the mask files in the directory `masks`. Returns "" if it is None."""
    return fingerprint_files(str(masks), list_masks(masks), store / "fingerprints")[:16] if masks else ""
