"""From Python values to JSON and arrays, and back.

None, booleans, integers, finite floats, text and lists are themselves. Anything else is an object
with one key, which names its type.
"""

import math
from collections.abc import Collection, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

from .._core.jit import Array
from . import _skops
from ._archive import Archive
from ._estimator import decode_estimator, encode_estimator
from ._layouts import LAYOUTS, RECORDS, current_names, stored_names
from ._schema import fields_of

_PLAIN_KINDS = "biufSUMm"
_RECORD_NAMES = {cls: name for name, cls in RECORDS.items()}


class Encoder:
    """Turns values into JSON, and collects the `arrays` that the JSON refers to."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and not isinstance(value, np.longdouble | np.void):
            is_time = value.dtype.kind in "Mm"
            item = value.astype(np.int64).item() if is_time else value.item()
            return {"scalar": [value.dtype.str, self(item)]}
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if type(value) is bytes:
            return {"bytes": value.hex()}
        if (cls := type(value)) in _RECORD_NAMES:
            fields = {name: self(own) for name, own in fields_of(value).items()}
            return {"record": [_RECORD_NAMES[cls], stored_names(cls, fields)]}
        if cls in LAYOUTS:
            return {"estimator": encode_estimator(value, self)}
        if isinstance(value, list):
            return list(map(self, value))
        if isinstance(value, tuple | range):
            return {"tuple": list(map(self, value))}
        if isinstance(value, Set):
            return {"set": list(map(self, value))}
        if isinstance(value, Mapping):
            return {"dict": [[self(key), self(own)] for key, own in value.items()]}
        if isinstance(value, np.dtype) and value.kind in _PLAIN_KINDS:
            return {"dtype": value.str}
        if isinstance(value, np.random.RandomState):
            if value.get_state(legacy=False)["bit_generator"] != "MT19937":
                raise TypeError("it is a RandomState on another generator than MT19937")
            return {"random": self(value.get_state())}
        if sparse.issparse(value):
            matrix = sparse.csr_array(value)
            return {
                "csr": self([matrix.data, matrix.indices, matrix.indptr, *map(int, matrix.shape)])
            }
        if hasattr(value, "__array__") and not isinstance(value, np.generic):
            return self._array(np.asarray(value))
        kind = "callable" if callable(value) else type(value).__name__
        raise TypeError(f"it holds a {kind}, where only plain text, numbers and arrays can go")

    def with_skops(self, value: Any, place: str) -> Any:
        """Have skops store another library's object, but for the parts of it that we store."""
        content, parts = _skops.dumps(value, place)
        return {"skops": [self(np.frombuffer(content, np.uint8)), self(parts)]}

    def _array(self, array: Array) -> Any:
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), self(array.ravel().tolist()), array.dtype.kind]}
        if array.dtype.kind not in _PLAIN_KINDS:
            raise TypeError(f"it is an array of {array.dtype}")
        self.arrays[name := f"array_{len(self.arrays)}"] = array
        return {"array": name}


class Decoder:
    """Turns an `Encoder`'s JSON back into values.

    `version` is the file's format, and `trusted` has the names that the user lets it import.
    """

    def __init__(
        self,
        archive: Archive,
        version: int,
        trusted: Collection[str],
        *,
        copy_on_write: bool = False,
    ) -> None:
        self._archive, self.version, self._trusted = archive, version, trusted
        self._copy_on_write = copy_on_write

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self, value))
        if not isinstance(value, dict):
            return value
        match next(iter(value.items())) if len(value) == 1 else None:
            case "array", name:
                return _plain(self._archive.array(name, copy_on_write=self._copy_on_write))
            case "scalar", [dtype, item]:
                # Text takes its own length, whatever the header says.
                dtype = _plain(np.dtype(dtype))
                return np.array(self(item), dtype.kind if dtype.kind in "SU" else dtype)[()]
            case "float", text:
                return float(text)
            case "bytes", text:
                return bytes.fromhex(text)
            case "record", [name, fields]:
                fields = current_names(cls := RECORDS[name], fields)
                return cls(**{key: self(own) for key, own in fields.items()})
            case "estimator", header:
                return decode_estimator(header, self._with(copy_on_write=False))
            case "skops", [content, [*parts]]:
                # scikit-learn's SGD writes even to read-only weights, which would kill the process.
                parts = self._with(copy_on_write=True)(parts)
                return _skops.loads(self(content).tobytes(), parts, self._trusted)
            case "tuple", [*items]:
                return tuple(self(items))
            case "set", [*items]:
                return set(self(items))
            case "dict", [*pairs]:
                return dict(self(pairs))
            case "dtype", text:
                return _plain(np.dtype(text))
            case "random", state:
                random = np.random.RandomState()
                random.set_state(state := self(state))
                if not 0 <= state[2] <= len(state[1]):  # which NumPy takes on trust
                    raise ValueError("a random generator's position is out of range")
                return random
            case "csr", [*parts]:
                data, indices, indptr, *shape = self(parts)
                matrix = sparse.csr_array((data, indices, indptr), tuple(shape))
                matrix.check_format()
                if (np.diff(matrix.indptr) < 0).any():  # which SciPy skips in an empty matrix
                    raise ValueError("a sparse matrix's rows overlap")
                return matrix
            case "objects", [shape, [*items], "O" | "T" as kind]:
                return np.fromiter(self(items), object, len(items)).reshape(shape).astype(kind)
        raise ValueError(f"it holds a value of the unknown type {list(value)[:3]}")

    def _with(self, *, copy_on_write: bool) -> "Decoder":
        return Decoder(self._archive, self.version, self._trusted, copy_on_write=copy_on_write)


def _plain(typed: Any) -> Any:
    if getattr(typed, "dtype", typed).kind not in _PLAIN_KINDS:
        raise ValueError("it holds a type of array that is never stored")
    return typed
