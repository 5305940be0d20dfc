"""Reads YAML config files without YAML's lossy implicit type conversions."""

import re
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from saraug.errors import InputError, wrap_read_errors

TAG_PREFIX = "tag:yaml.org,2002:"
STRING_TAG, NULL_TAG = f"{TAG_PREFIX}str", f"{TAG_PREFIX}null"
# YAML parses a no-break space as an ordinary character, so one in indentation or beside a delimiter changes the syntax.
NO_BREAK_SPACE = re.compile(r"(?:^|[:,\[{-]) *[\u00a0\u2007\u202f]|[\u00a0\u2007\u202f] *(?:$|[:,\]}])")
# By YAML type, the scalars that convert without loss. Others, such as 010, 1.10, no and all timestamps, stay strings.
LOSSLESS_SCALARS = {
    "int": r"-?[1-9]\d*|0",
    "float": r"-?(0|[1-9]\d*)\.(\d*[1-9]|0)",
    "bool": "true|false",
    "timestamp": "",
}


def read_config(path: Path) -> dict[str, Any]:
    """Parse the file at `path`. Ambiguous scalars stay strings, which validation converts to their field's type."""
    with wrap_read_errors(path, "a YAML config", "Correct it."):
        text = path.read_text("utf-8-sig")
        for line_number, line in enumerate(text.splitlines(), 1):
            if not line.isascii() and NO_BREAK_SPACE.search(line.partition("#")[0]):
                raise InputError(
                    f"{path}, line {line_number} has a no-break space, which is common in text copied from a web page. "
                    "Replace it with an ASCII space."
                )
        loader = yaml.CSafeLoader(text)
        root = loader.get_single_node()
        if root is None:
            return {}
        if not isinstance(root, MappingNode):
            raise InputError(f"{path} is not a YAML mapping. Write `key: value` lines, as `saraug example` does.")
        _normalize_node(root, path, "", set())
        return dict(loader.construct_document(root))


def merge_user_values(paths: Iterable[Path], command_line_values: dict[str, Any]) -> dict[str, Any]:
    """Merge the `--configfile` files at `paths`, in order, and then the `--config` values."""
    return reduce(_merge_keeping_nulls, (*map(read_config, paths), command_line_values), {})


def _merge_keeping_nulls(base: Any, overrides: Any) -> Any:
    """Merge recursively. Nulls are kept so that they can later delete entries of the preset."""
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {key: _merge_keeping_nulls(base.get(key), value) for key, value in overrides.items()}


def _normalize_node(node: Node, path: Path, context: str, visited: set[Node]) -> None:
    """Retag ambiguous scalars as strings, remove keys without a value, and raise `InputError` for duplicate keys.

    `context` is "list" inside a list, and "options" inside a plugin's untyped options, which keep YAML's types.
    """
    if node in visited:
        return
    visited.add(node)
    if isinstance(node, ScalarNode):
        pattern = LOSSLESS_SCALARS.get(node.tag.removeprefix(TAG_PREFIX))
        if context != "options" and pattern is not None and not re.fullmatch(pattern, node.value):
            node.tag = STRING_TAG
    elif isinstance(node, SequenceNode):
        for item in node.value:
            if context != "options" and item.tag in (f"{TAG_PREFIX}bool", NULL_TAG) and item.value:
                item.tag = STRING_TAG
            _normalize_node(item, path, context or "list", visited)
    else:
        line_numbers: dict[str, int] = {}
        for key, value in node.value:
            if isinstance(key, ScalarNode) and key.tag != f"{TAG_PREFIX}merge":
                if key.value in line_numbers:
                    raise InputError(
                        f"{path} defines `{key.value}` twice, in lines {line_numbers[key.value]} and "
                        f"{key.start_mark.line + 1}. Merge the two entries."
                    )
                line_numbers[key.value] = key.start_mark.line + 1
                key.tag = key.tag if context == "options" else STRING_TAG
            _normalize_node(value, path, "options" if key.value == "options" else context, visited)
        if not context:
            # A key with no value, such as a section that is commented out, is ignored. Only an explicit null deletes.
            node.value = [(key, value) for key, value in node.value if (value.tag, value.value) != (NULL_TAG, "")]
