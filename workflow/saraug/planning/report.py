"""Formats the config for the report."""

from typing import Any

from saraug.planning.chips import STEP_NAMES
from saraug.settings.config import Config


def format_config(config: Config) -> dict[str, Any]:
    """Return `config` in config file syntax, omitting default values."""
    dump_options: dict[str, Any] = {"mode": "json", "by_alias": True, "exclude_defaults": True}
    config_values = config.model_dump(**dump_options)
    for name, chipset in config.chipsets.items():
        steps = [(STEP_NAMES[type(step)], step.model_dump(**dump_options)) for step in chipset.steps]
        if steps:
            config_values["chipsets"][name]["steps"] = [{step: values} if values else step for step, values in steps]
    return config_values
