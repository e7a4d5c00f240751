"""A small language for what a stored value must be, so that no kernel indexes by a wrong one.

A kind is a function of a value and the sizes known so far, which says whether the value fits. A
size is a number, a function of the sizes, or a name, which takes its value where it first appears.
"""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from ._values import fields_of

Sizes = dict[str, Any]
Kind = Callable[[Any, Sizes], bool]
Size = int | str | Callable[[Sizes], int] | None  # None is any

FLOAT = np.float32, np.float64


def _has_size(actual: int, size: Size, sizes: Sizes) -> bool:
    if isinstance(size, str):
        return bool(sizes.setdefault(size, actual) == actual)
    return size is None or bool(actual == (size(sizes) if callable(size) else size))


def array(dtypes: Any, *shape: Size, finite: bool = True) -> Kind:
    """`dtypes` is one, several, or None for any."""
    allowed = dtypes if isinstance(dtypes, tuple) else (dtypes,)

    def fits(value: Any, sizes: Sizes) -> bool:
        return (
            isinstance(value, np.ndarray)
            and (dtypes is None or value.dtype in allowed)
            and _has_shape(value, shape, sizes)
            and not (finite and value.dtype.kind == "f" and not _is_finite(value))
        )

    return fits


def _has_shape(value: Any, shape: tuple[Size, ...], sizes: Sizes) -> bool:
    pairs = zip(value.shape, shape, strict=False)
    return value.ndim == len(shape) and all(_has_size(*pair, sizes) for pair in pairs)


def _is_finite(values: Any) -> bool:
    return bool(np.isfinite(values.min(initial=0)) and np.isfinite(values.max(initial=0)))


def doubles(*shape: Size, finite: bool = True) -> Kind:
    return array(np.float64, *shape, finite=finite)


def floats(*shape: Size) -> Kind:
    return array(FLOAT, *shape)


def masses(*shape: Size) -> Kind:
    return both(doubles(*shape), lambda value, _: value.min(initial=0) >= 0)


def priors(size: Size) -> Kind:
    return both(masses(size), lambda value, _: value.any())


def indices(
    *shape: Size, below: Callable[[Sizes], float] = lambda _: np.inf, least: int = 0
) -> Kind:
    def is_in_range(value: Any, sizes: Sizes) -> bool:
        return not value.size or least <= value.min() <= value.max() < below(sizes)

    return both(array((np.int32, np.int64), *shape), is_in_range)


def table(*shape: Size) -> Kind:
    """Floats, dense or in canonical CSR form."""

    def is_csr(value: Any, sizes: Sizes) -> bool:
        is_sound = sparse.issparse(value) and value.has_canonical_format
        return is_sound and floats(None)(value.data, sizes) and _has_shape(value, shape, sizes)

    return either(floats(*shape), is_csr)


def whole(size: Size = None, least: int = 0, most: int = 2**63 - 1) -> Kind:
    def fits(value: Any, sizes: Sizes) -> bool:
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)
        return is_whole and least <= value <= most and _has_size(int(value), size, sizes)

    return fits


def one_of(*options: Any, name: str = "_") -> Kind:
    """Later sizes may look the choice up by its `name`."""

    def fits(value: Any, sizes: Sizes) -> bool:
        sizes[name] = value
        return (value is None or np.isscalar(value)) and value in options

    return fits


def instance(cls: Any) -> Kind:
    return lambda value, _: isinstance(value, cls)


def each(kind: Kind, length: Size = None) -> Kind:
    """A list or a tuple. While an item is checked, the size "at" is its position."""

    def fits(value: Any, sizes: Sizes) -> bool:
        is_sequence = isinstance(value, list | tuple) and _has_size(len(value), length, sizes)
        return is_sequence and all(kind(own, sizes | {"at": at}) for at, own in enumerate(value))

    return fits


def row_of(*kinds: Kind) -> Kind:
    return lambda value, sizes: each(lambda own, s: kinds[s["at"]](own, s), len(kinds))(
        value, sizes
    )


def record(cls: type, **kinds: Kind) -> Kind:
    def fits(value: Any, sizes: Sizes) -> bool:
        if type(value) is not cls or (fields := fields_of(value)).keys() != kinds.keys():
            return False
        return all(kind(fields[name], sizes) for name, kind in kinds.items())

    return fits


def either(*kinds: Kind) -> Kind:
    def fits(value: Any, sizes: Sizes) -> bool:
        for kind in kinds:
            if kind(value, trial := dict(sizes)):
                sizes.update(trial)
                return True
        return False

    return fits


def both(*kinds: Kind) -> Kind:
    return lambda value, sizes: all(kind(value, sizes) for kind in kinds)


def when(test: Callable[[Sizes], Any], kind: Kind, otherwise: Kind) -> Kind:
    return lambda value, sizes: (kind if test(sizes) else otherwise)(value, sizes)


def noting(name: str, measure: Callable[[Any], Any]) -> Kind:
    """Always fits, and makes a size of the value for later kinds."""

    def fits(value: Any, sizes: Sizes) -> bool:
        sizes[name] = measure(value)
        return True

    return fits


MISSING = object()  # the value of an attribute that the model doesn't have
ABSENT: Kind = lambda value, _: value is MISSING  # noqa: E731
NONE, FLAG, NUMBER = one_of(None), instance((bool, np.bool_)), instance(Real)
NUMBERS = both(instance(list), each(NUMBER))


def optional(kind: Kind) -> Kind:
    return either(ABSENT, kind)


def or_none(kind: Kind) -> Kind:
    return either(NONE, kind)
