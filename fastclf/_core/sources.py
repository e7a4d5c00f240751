"""The source code that decides a kernel's machine code."""

import ast
import functools
import hashlib
from collections.abc import Iterable
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any, NamedTuple

_LIBRARY = __package__.partition(".")[0]


class Sources(NamedTuple):
    """The content of some modules."""

    package: str
    modules: tuple[tuple[str, bytes], ...]  # by the names of their files

    def hash_bytes(self) -> str:
        return digest(content for _, content in self.modules)

    def hash_syntax(self) -> str:
        """Ignore docstrings, comments and layout. It takes far longer."""
        return digest(_syntax(*module) for module in self.modules)


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:20]


@functools.cache
def of_package(package: str) -> Sources | None:
    """All that a kernel of `package` may call: the core, its package, its family's kernels."""
    if not package or not (own := _modules_in(resources.files(package))):
        return None
    library, *path = package.split(".")
    if library == _LIBRARY and len(path) > 1:
        own += _kernels_under(resources.files(library) / path[0])
    return _with_core(package, own)


@functools.cache
def of_library() -> Sources:
    return _with_core(_LIBRARY, _kernels_under(resources.files(_LIBRARY)))


def _with_core(package: str, modules: list[Traversable]) -> Sources:
    core = resources.files(__package__)
    modules = [*_modules_in(core), *_modules_in(core / "compiler"), *modules]
    return Sources(package, tuple((module.name, module.read_bytes()) for module in modules))


def _modules_in(folder: Traversable) -> list[Traversable]:
    """The folder may be in a zip file, and may hold bytecode alone."""
    return [entry for entry in _entries(folder) if entry.name.endswith((".py", ".pyc"))]


def _kernels_under(folder: Traversable) -> list[Traversable]:
    if folder.name == "_kernels":
        return _modules_in(folder)
    packages = (own for own in _entries(folder) if own.name != "__pycache__" and own.is_dir())
    return [module for package in packages for module in _kernels_under(package)]


def _entries(folder: Traversable) -> list[Traversable]:
    return sorted(folder.iterdir(), key=lambda entry: entry.name) if folder.is_dir() else []


@functools.cache
def _syntax(name: str, content: bytes) -> bytes:
    if name.endswith(".pyc"):
        return content
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):  # in a file that is never imported, such as an editor's
        return content
    _drop_docstrings(tree)
    return ast.dump(tree, annotate_fields=False).encode()


def _drop_docstrings(node: Any) -> None:
    if hasattr(node, "body"):
        node.body = [statement for statement in node.body if not _is_docstring(statement)]
        for statement in node.body:
            _drop_docstrings(statement)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
