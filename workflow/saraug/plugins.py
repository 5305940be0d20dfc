"""Loads built-in and user-defined steps, networks and detectors by import path."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from saraug.errors import InputError


def load_import_path(import_path: str) -> Any:
    """Import and return `module:name`. Modules outside saraug are also searched for in the working directory."""
    module_name, _, name = import_path.partition(":")
    if not module_name.startswith("saraug.") and str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    module = import_module(module_name)
    if not hasattr(module, name):
        raise InputError(f"{module.__file__} defines no '{name}'. Correct the import path {import_path}.")
    return getattr(module, name)
