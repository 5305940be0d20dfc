"""`saraug example`."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from saraug.locations import WORKFLOW_DIRECTORY

PLACEHOLDER_ENTRY = "    path: chips\n"
# Enough files to trigger any ambiguous-setting error.
SAMPLE_FILE_COUNT = 200


def main(arguments: Namespace) -> None:
    """Print an example config, with a data set entry for `arguments.path` if it is given."""
    text = (WORKFLOW_DIRECTORY / "config" / "example.yaml").read_text("utf-8")
    if path := arguments.path:
        text = text.replace(PLACEHOLDER_ENTRY, _format_dataset_entry(Path(path).expanduser()))
    sys.stdout.buffer.write(text.encode())


def _format_dataset_entry(path: Path) -> str:
    from saraug.chips.survey import survey_dataset  # slow to import

    survey = survey_dataset(path, {}, SAMPLE_FILE_COUNT)
    lines = [f"path: {json.dumps(path.as_posix(), ensure_ascii=False)}"]
    for key, reason in survey.inferred_settings.items():
        print(f"saraug: `{key}` was inferred; verify it with `saraug inspect`. {reason}", file=sys.stderr)
        lines.append(f"{key}: {json.dumps(survey.settings[key], ensure_ascii=False)}  # inferred: verify it")
    return "".join(f"    {line}\n" for line in lines)
