"""Imports run one way."""

import ast
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fastclf

PACKAGE = Path(fastclf.__file__).parent
NUMERIC = {"numpy", "numba", "llvmlite"}
THIRD_PARTY = NUMERIC | {"scipy", "sklearn", "joblib", "tqdm"}
ON_TOP = {
    "fastclf.io": {"skops", "pandas"},
    "fastclf._commands": set(),
    "fastclf.search": set(),
    "fastclf.accel": set(),
    "fastclf.distributed": {"dask", "distributed", "pandas"},
    "fastclf.plot": {"matplotlib"},
}


def imports_of(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def dotted(folder):
    return ".".join(folder.relative_to(PACKAGE.parent).parts)


def allowed_in(package):
    layer = ".".join(package.split(".")[:2])
    if layer == "fastclf.reference":
        return {"numpy", "scipy", layer}
    if layer == "fastclf._core" or package.endswith("._kernels"):
        kernels = PACKAGE.joinpath(layer.split(".")[1]).rglob("_kernels")
        return NUMERIC | {"fastclf._core", *map(dotted, kernels)}
    if layer in ON_TOP:
        return THIRD_PARTY | ON_TOP[layer] | {"fastclf"}
    return THIRD_PARTY | {"fastclf._core", "fastclf._base", layer}


def violations(source, package):
    return [
        name
        for name in imports_of(source, package)
        if name.split(".")[0] not in sys.stdlib_module_names
        and not any(f"{name}.".startswith(f"{root}.") for root in allowed_in(package))
    ]


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda p: str(p.relative_to(PACKAGE))
)
def test_each_module_keeps_to_its_layer(path):
    assert violations(path.read_text(encoding="utf-8"), dotted(path.parent)) == []


@pytest.mark.parametrize(
    ("source", "package"),
    [
        ("import sklearn", "fastclf._core"),
        ("from ..svc import SVC", "fastclf.svm._exact._kernels"),
        ("from ..linear import Perceptron", "fastclf.svm"),
        ("from .. import svm", "fastclf._base"),
        ("from .._core import tile", "fastclf.reference"),
    ],
)
def test_a_wrong_import_is_noticed(source, package):
    assert violations(source, package)
