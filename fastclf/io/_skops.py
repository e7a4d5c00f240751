"""Storing scikit-learn's objects with skops, and reading them without trusting the file."""

import io
import json
import pkgutil
import zipfile
from collections.abc import Collection
from typing import Any

from ._archive import require_uncompressed
from ._layouts import LAYOUTS
from ._separation import Separator, is_only_state
from ._stand_ins import DISTRIBUTIONS, PARTS
from ._trust import OBJECT, Use, harmless_uses


class ForeignPartError(ValueError):
    """The file may be sound, but this process can't or mustn't rebuild what skops stored."""


def dumps(value: Any, place: str) -> tuple[bytes, list[Any]]:
    """Return skops's file, and the parts that it lacks. It is read back once, to be sure of it."""
    separator = Separator()
    try:
        rest = separator(value, place)
    except RecursionError:
        raise ValueError(f"{place} can't be stored: something in it refers to itself.") from None
    skops = _skops()
    try:
        content = skops.dumps(rest)
        for name, loader in sorted(_uses_in(content)):
            if loader == OBJECT:
                _require_whole(name)
        _construct(content, separator.parts, skops.get_untrusted_types(data=content))
    except Exception as error:  # the objects' own methods may raise anything
        raise ValueError(f"{place} can't be stored by skops: {error}") from error
    return content, separator.parts


def loads(content: bytes, parts: list[Any], trusted: Collection[str]) -> Any:
    """Return what `dumps` stored, if it names nothing but what is harmless or `trusted`."""
    doubtful = {name for name, _ in _uses_in(content) - harmless_uses()}
    asked = set(_skops().get_untrusted_types(data=content))
    harmless = {name for name, _ in harmless_uses()} - doubtful
    if unknown := sorted(asked - harmless - set(trusted)):
        raise ForeignPartError(
            f"it names {unknown}, which load would have to import and may call. If they are your "
            "own, or you know them to be harmless, pass them as trusted=[...]."
        )
    try:
        return _construct(content, parts, asked)
    except Exception as error:
        raise ForeignPartError(
            f"skops can't rebuild it ({type(error).__name__}: {error}). It needs the version of "
            "scikit-learn that stored it, and your own classes and functions in the same modules."
        ) from error


def _construct(content: bytes, parts: list[Any], trusted: Collection[str]) -> Any:
    token = PARTS.set(parts)
    try:
        return _skops().loads(content, sorted(trusted))
    finally:
        PARTS.reset(token)


def _uses_in(content: bytes) -> set[Use]:
    """Return each name in skops's file, with each way in which it would be loaded."""
    uses = set()

    def note(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("__loader__"), str):
            uses.add((f"{node['__module__']}.{node['__class__']}", node["__loader__"]))
        return node

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        require_uncompressed(archive)
        json.loads(archive.read("schema.json"), object_hook=note)
    return uses


def _require_whole(name: str) -> None:
    """Refuse a class that skops would store by its state, though that won't do."""
    module, _, attribute = name.rpartition(".")
    cls = pkgutil.resolve_name(f"{module}:{attribute}")
    if not is_only_state(cls):
        raise TypeError(f"it would lose the contents of a {name}.")
    if cls in LAYOUTS or issubclass(cls, DISTRIBUTIONS):
        raise TypeError(f"its {attribute} is out of reach, as behind a bound method.")


def _skops() -> Any:
    try:
        import skops.io
    except ModuleNotFoundError as error:
        error.add_note(
            'Storing pipelines needs it. Install the extra: pip install "fastclf[skops]"'
        )
        raise
    return skops.io
