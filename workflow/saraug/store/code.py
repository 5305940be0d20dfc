"""Hashes the modules that a job runs, and lists the libraries that they import."""

import hashlib
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from saraug.errors import InputError
from saraug.locations import PACKAGE_DIRECTORY
from saraug.store.syntax import parse_module

# Modules excluded from the hash: they only report errors or progress, import by name, or move and verify files.
UNHASHED_MODULES = tuple(
    f"saraug.{name}"
    for name in ("errors", "events", "plugins", "store.atomic", "store.download", "store.records", "store.checksums")
)


@dataclass(frozen=True)
class SourceDigest:
    digest: str
    # Top-level import names.
    libraries: tuple[str, ...]


@cache
def compute_source_digest(import_paths: tuple[str, ...]) -> SourceDigest:
    """Hash the modules in `import_paths` and their transitive imports from saraug or from their own source root."""
    digests: dict[str, str] = {}
    libraries: set[str] = set()
    pending = [(name, _find_source_root(name)) for name in (path.partition(":")[0] for path in import_paths)]
    while pending:
        name, root = pending.pop()
        package = name.partition(".")[0]
        if name in digests or name.startswith(UNHASHED_MODULES):
            continue
        if name == "saraug":
            pending += [("saraug.api", PACKAGE_DIRECTORY.parent), ("saraug.api_learning", PACKAGE_DIRECTORY.parent)]
        elif path := _find_module_file(name, root):
            digests[name], imports = parse_module(name, path)
            parents = [] if package == "saraug" or "." not in name else [name.rpartition(".")[0]]
            for imported in (*imports, *parents):
                if imported_root := _resolve_import_root(imported.partition(".")[0], package, root):
                    pending.append((imported, imported_root))
                else:
                    libraries.add(imported.partition(".")[0])
    digest = hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()
    return SourceDigest(digest, tuple(sorted(libraries - sys.stdlib_module_names)))


@cache
def _resolve_import_root(package: str, importing_package: str, root: Path) -> Path | None:
    """Return the source root of `package`, or None for a library, which is hashed by version instead of by source."""
    if package == "saraug":
        return PACKAGE_DIRECTORY.parent
    if importing_package == "saraug" or root.name == "site-packages":
        return root if package == importing_package else None
    return root if _find_module_file(package, root) or (root / package).is_dir() else None


def _find_source_root(name: str) -> Path:
    if name.startswith("saraug."):
        return PACKAGE_DIRECTORY.parent
    for directory in (Path.cwd(), *map(Path, sys.path)):
        if _find_module_file(name, directory):
            return directory
    raise InputError(f"No module '{name}' is installed or in {Path.cwd()}. Correct the import path.")


@cache
def _find_module_file(name: str, root: Path) -> Path | None:
    base = os.path.join(root, *name.split("."))  # noqa: PTH118 (called hundreds of times per job, and pathlib is slow)
    return next(map(Path, filter(os.path.isfile, (f"{base}/__init__.py", f"{base}.py"))), None)
