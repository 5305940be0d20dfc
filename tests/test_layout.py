"""Imports follow the layer order in docs/development.md."""

import ast

from helpers import ROOT

PACKAGE = ROOT / "workflow" / "saraug"
# Each layer may import from the preceding layers.
LAYERS = [
    *("errors", "events", "overwrite", "locations", "plugins", "settings", "specs", "formats", "store"),
    *("chips", "simulation", "augment", "learning", "evaluation", "report"),
    *("planning", "jobs", "api", "api_learning", "commands", "cli"),
]
# Planning must start quickly, so it may not import the numerical layers.
PLANNING_DEPENDENCIES = {*LAYERS[: LAYERS.index("store") + 1], "planning"}


def iterate_imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            for name in [f"{node.module}.{alias}" for alias in names] if isinstance(node, ast.ImportFrom) else names:
                if name.startswith("saraug."):
                    yield path.relative_to(PACKAGE).with_suffix("").parts, tuple(name.split(".")[1:])


def test_no_package_imports_a_higher_layer():
    dependencies = {(importer[0], imported[0]) for importer, imported in iterate_imports()}
    assert ("learning", "chips") in dependencies
    assert [pair for pair in dependencies if LAYERS.index(pair[0]) < LAYERS.index(pair[1])] == []
    assert {imported for importer, imported in dependencies if importer == "planning"} <= PLANNING_DEPENDENCIES


def test_kernels_networks_and_detectors_do_not_import_training_or_recognizers():
    sublayers = ["kernels", "networks", "detectors"]
    for importer, imported in iterate_imports():
        if importer[0] == imported[0] == "learning" and importer[1] in sublayers:
            assert imported[1] in sublayers[: sublayers.index(importer[1]) + 1], (importer, imported)
