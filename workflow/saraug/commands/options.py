"""Parses `--configfile` and `--config` as `saraug run` does."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import yaml

from saraug.errors import wrap_read_errors
from saraug.settings.files import merge_user_values


def parse_config_values(arguments: Namespace) -> dict[str, Any]:
    """Return the KEY=VALUE entries of `arguments.config` as a mapping. Scalars stay strings."""
    values: dict[str, Any] = {}
    for entry in arguments.config:
        with wrap_read_errors(entry, "KEY=VALUE", "Correct it."):
            key, value = entry.split("=", 1)
            values[key] = yaml.load(value, yaml.BaseLoader)
    return values


def load_config_overrides(arguments: Namespace) -> dict[str, Any]:
    """Return the values of `arguments.configfile`, overridden by those of `arguments.config`."""
    return merge_user_values(map(Path, arguments.configfile), parse_config_values(arguments))
