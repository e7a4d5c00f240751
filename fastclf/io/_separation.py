"""Taking out of a pipeline what skops must not store.

Our estimators keep our format. So do arrays and vocabularies, which it maps, or reads far faster.
"""

import copy
import copyreg
import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from ._layouts import LAYOUTS
from ._stand_ins import SEARCHES, as_call, stand_in

_PLAIN_TYPES = {str, int, float, bool, type(None), np.str_, np.bool_}
_PLAIN_TYPES |= {np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd"}


class Separator:
    """Copies objects with stand-ins in them, and collects the `parts` that are for our format."""

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self._copies: dict[int, tuple[Any, Any]] = {}  # with each original, so its id stays its own

    def __call__(self, value: Any, place: str) -> Any:
        """Return the copy. `place` tells the user where a value is that can't be stored."""
        if type(value) in _PLAIN_TYPES:
            return value
        if id(value) not in self._copies:
            try:
                self._copies[id(value)] = value, self._copy(value, place)
            except TypeError as reason:
                raise ValueError(f"{place} can't be stored: {reason}.") from None
        return self._copies[id(value)][1]

    def _copy(self, value: Any, place: str) -> Any:
        inside, cls = partial(self, place=place), type(value)
        if cls in LAYOUTS or _is_plain(value):
            self.parts.append(value)
            return stand_in("part", len(self.parts) - 1)
        if cls in SEARCHES.values():
            return stand_in("search", cls.__name__, self._state(value, place))
        if call := as_call(value):
            return stand_in(*map(inside, call))
        if cls in (list, tuple, set):
            return cls(map(inside, value))
        if cls.__bases__ == (tuple,) and hasattr(cls, "_make"):
            return cls._make(map(inside, value))
        if _would_be_stripped(value):
            raise TypeError(f"of a {cls.__name__}, only the built-in value would come back")
        if cls is dict and all(type(key) is str for key in value):
            return {key: inside(own) for key, own in value.items()}
        if isinstance(value, dict):  # whose keys skops turns into text, and False into True
            (empty := copy.copy(value)).clear()
            return stand_in("dict", empty, inside(list(value.items())))
        if isinstance(value, np.ma.MaskedArray):
            return np.ma.MaskedArray(_with_items(value.data, inside), value.mask)
        if isinstance(value, np.ndarray):
            return _with_items(value, inside)
        if cls is partial:
            keywords = {key: inside(own) for key, own in value.keywords.items()}
            return partial(inside(value.func), *inside(value.args), **keywords)
        if cls is GeneratorType:
            raise TypeError("it is a generator. Use a list of its items")
        if isinstance(value, FunctionType | type):
            return _importable(value)
        if isinstance(value, tuple(LAYOUTS)):
            raise TypeError(f"{cls.__name__} is a subclass of one of fastclf's estimators")
        if sparse.issparse(value):  # which skops knows
            return value
        if hasattr(value, "__dict__") and cls.__new__ is object.__new__ and is_only_state(cls):
            # The class's own `__getstate__` has run, and must never meet a stand-in.
            shell, state = object.__new__(_importable(cls)), self._state(value, place)
            vars(shell)["__getstate__"] = lambda: state
            return shell
        return value

    def _state(self, value: Any, place: str) -> Any:
        if not isinstance(state := value.__getstate__(), dict):
            return self(state, place)
        if type(value).__module__ == MetadataRequest.__module__ and "owner" in state:
            # Only messages use it. skops can't store the cycle, and scikit-learn takes a name too.
            owner = state["owner"]
            state = state | {"owner": owner if isinstance(owner, str) else type(owner).__name__}
        name = type(value).__name__
        return {key: self(own, f"{key!r} of this {name}") for key, own in state.items()}


def is_only_state(cls: type) -> bool:
    """Tell whether `__getstate__` has all that such an object holds, as skops assumes."""
    return cls.__reduce__ is object.__reduce__ and cls not in copyreg.dispatch_table


def _would_be_stripped(value: Any) -> bool:
    """Tell a subclass of a built-in type whose class or attributes skops would drop silently."""
    if isinstance(value, str | int | float | tuple):
        return True
    is_container = isinstance(value, list | set | dict) and not isinstance(value, Bunch)
    return is_container and bool(getattr(value, "__dict__", None))


def _is_plain(value: Any) -> bool:
    """Tell whether it is an array, a list or a dict of nothing but numbers and text."""
    if type(value) is list:
        return bool(value) and set(map(type, value)) <= _PLAIN_TYPES
    if type(value) is dict:
        return bool(value) and {*map(type, value), *map(type, value.values())} <= _PLAIN_TYPES
    if type(value) not in (np.ndarray, np.memmap, sparse.csr_array):
        return False
    if value.dtype == object:
        return set(map(type, value.flat)) <= _PLAIN_TYPES
    return value.dtype.kind in "biufSUMmT"


def _with_items(array: Any, change: Callable[[Any], Any]) -> Any:
    if array.dtype != object:
        return array
    return np.fromiter(map(change, array.flat), object, array.size).reshape(array.shape)


def _importable(named: Any) -> Any:
    """Return a function or a class, if its name, which is all that is stored, finds it."""
    if getattr(sys.modules.get(named.__module__), named.__name__, None) is not named:
        raise TypeError(
            f"a file holds only the name of a function or a class, and {named.__qualname__} can't "
            "be imported by its name. Define it with def or class, at the top level of a module"
        )
    return named
