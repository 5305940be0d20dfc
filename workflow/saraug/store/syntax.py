"""A module's imports, and a digest of its syntax tree without docstrings."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from saraug.errors import wrap_read_errors
from saraug.store.records import read_record, write_record

CACHE_FILE_NAME = "syntax"
# Keyed by a hash of the module's name and source. It is saved in the store, because parsing takes 20% of a no-op run.
_parse_cache: dict[str, Any] = {}
_PARSER_DIGEST = hashlib.sha256(Path(__file__).read_bytes()).digest()


def load_ast_cache(store: Path) -> None:
    """Load the parse cache from `store`."""
    _parse_cache.update(read_record(store / CACHE_FILE_NAME))


def save_ast_cache(store: Path) -> None:
    """Save the parse cache to `store` if it has new entries."""
    if _parse_cache.keys() - read_record(store / CACHE_FILE_NAME).keys():
        write_record(store / CACHE_FILE_NAME, _parse_cache)


@cache
def parse_module(name: str, path: Path) -> tuple[str, list[str]]:
    """Return the AST digest and the imported names of the module `name` at `path`."""
    source = path.read_bytes()
    key = hashlib.sha256(_PARSER_DIGEST + f"{name} {path.name} ".encode() + source).hexdigest()[:32]
    if key not in _parse_cache:
        _parse_cache[key] = _parse_source(name, path, source)
    return _parse_cache[key]


def _parse_source(name: str, path: Path, source: bytes) -> tuple[str, list[str]]:
    with wrap_read_errors(path, "Python", "Correct it."):
        tree = ast.parse(source)
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    imports = []
    for node in _walk_statements([tree]):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent_package = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, (parent_package, node.module)))
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    tokens: list[str] = []
    _serialize_ast(tree, tokens)
    return hashlib.sha256(" ".join(tokens).encode()).hexdigest(), [name for name in imports if name]


def _is_docstring(node: ast.stmt) -> bool:
    """Return whether `node` is the docstring of a module, class, function or attribute."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _serialize_ast(node: Any, tokens: list[str]) -> None:
    """Append `node` to `tokens`. Unlike `ast.dump`, omit empty fields and f-string parts, which vary by version."""
    if type(node) is list:
        for child in node:
            _serialize_ast(child, tokens)
    elif not isinstance(node, ast.AST):
        tokens.append(ascii(node))
    else:
        if type(node) is ast.JoinedStr:
            node.values = [part for part in node.values if getattr(part, "value", None) != ""]
        tokens.append(type(node).__name__)
        for field in node._fields:
            if field not in ("ctx", "is_lazy") and (value := getattr(node, field, None)) is not None and value != []:
                tokens.append(field)
                _serialize_ast(value, tokens)
        tokens.append(")")


def _walk_statements(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like `ast.walk`, without the cost of visiting expressions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.Module | ast.stmt | ast.excepthandler | ast.match_case):
            for field in ("body", "orelse", "finalbody", "handlers", "cases"):
                yield from _walk_statements(getattr(node, field, ()))
