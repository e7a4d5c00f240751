"""LLVM code for `array[index]`, where the index has integers, and slices without a step."""

import functools
from typing import Any

from numba import types
from numba.core import cgutils

_N_ITEMS, _ITEM_BYTES, _DATA, SHAPE, _STRIDES = range(2, 7)  # among an array's fields
_ZERO = cgutils.intp_t(0)

Parts = list[tuple[Any, Any]]  # an index: its value and its type, for each axis that it names


def _kinds(index: Any) -> Any:
    return index if isinstance(index, types.BaseTuple) else [index]


def is_item(array: Any, index: Any) -> bool:
    """Tell whether those types are an array, and an integer for each of its axes."""
    n_integers = sum(isinstance(kind, types.Integer) for kind in _kinds(index))
    return _is_known(array, index) and n_integers == array.ndim


def is_view(array: Any, index: Any) -> bool:
    """Tell whether they are an array, and an index of this module's that leaves some axes."""
    return _is_known(array, index) and not is_item(array, index)


def _is_known(array: Any, index: Any) -> bool:
    return isinstance(array, types.Array) and all(
        isinstance(kind, types.Integer) or kind == types.slice2_type for kind in _kinds(index)
    )


def index_parts(builder: Any, kind: Any, index: Any) -> Parts:
    values = cgutils.unpack_tuple(builder, index) if isinstance(kind, types.BaseTuple) else [index]
    return list(zip(values, _kinds(kind), strict=True))


class Indexer:
    """Emits code for one `array` of the type `kind`. Indices mean what they do in NumPy."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self._context, self._builder, self._kind, self._array = context, builder, kind, array
        self._shape, self._alignment = self._axes(SHAPE), None if kind.aligned else 1

    def load(self, parts: Parts) -> Any:
        pointer, _ = self._select(parts)
        return self._context.unpack_value(self._builder, self._kind.dtype, pointer, self._alignment)

    def store(self, parts: Parts, value: Any) -> None:
        pointer, _ = self._select(parts)
        self._context.pack_value(self._builder, self._kind.dtype, value, pointer, self._alignment)

    def view(self, parts: Parts, kind: Any) -> Any:
        builder, (data, sizes), strides = self._builder, self._select(parts), self._axes(_STRIDES)
        view = self._context.get_constant_null(kind)
        for field, value in {
            _N_ITEMS: functools.reduce(builder.mul, sizes.values()),
            _ITEM_BYTES: builder.extract_value(self._array, _ITEM_BYTES),
            _DATA: data,
            SHAPE: cgutils.pack_array(builder, list(sizes.values())),
            _STRIDES: cgutils.pack_array(builder, [strides[axis] for axis in sizes]),
        }.items():
            view = builder.insert_value(view, value, field)
        return view

    def pointer(self, index: list[Any], *, is_checked: bool = False) -> Any:
        """Point at an item. `index` has an intp for each axis, and never counts from the end."""
        data, layout = self._builder.extract_value(self._array, _DATA), self._kind.layout
        array = data, self._shape, self._axes(_STRIDES) if layout == "A" else None, layout
        return cgutils.get_item_pointer2(
            self._context, self._builder, *array, index, boundscheck=is_checked
        )

    def _axes(self, field: int) -> list[Any]:
        axes = range(self._kind.ndim)
        return [self._builder.extract_value(self._array, [field, axis]) for axis in axes]

    def _select(self, parts: Parts) -> tuple[Any, dict[int, Any]]:
        """Point at the first item of `array[parts]`. Also return the size of each axis it keeps."""
        first, sizes = [_ZERO] * self._kind.ndim, dict(enumerate(self._shape))
        for axis, (value, kind) in enumerate(parts):
            if isinstance(kind, types.Integer):
                first[axis] = self._position(value, kind, sizes.pop(axis), axis)
            else:
                first[axis], sizes[axis] = self._span(value, sizes[axis])
        return self.pointer(first), sizes

    def _position(self, value: Any, kind: Any, size: Any, axis: int) -> Any:
        context, builder = self._context, self._builder
        position = context.cast(builder, value, kind, types.intp if kind.signed else types.uintp)
        position = self._wrapped(position, size) if kind.signed else position
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, position, size, axis)
        return position

    def _span(self, bounds: Any, size: Any) -> tuple[Any, Any]:
        """Return a slice's start and length."""
        ends = (self._wrapped(self._builder.extract_value(bounds, i), size) for i in (0, 1))
        start, stop = (self._pick("<", self._pick(">", end, _ZERO), size) for end in ends)
        return start, self._pick(">", self._builder.sub(stop, start), _ZERO)

    def _wrapped(self, position: Any, size: Any) -> Any:
        is_negative = self._builder.icmp_signed("<", position, _ZERO)
        return self._builder.select(is_negative, self._builder.add(position, size), position)

    def _pick(self, comparison: str, value: Any, other: Any) -> Any:
        """The smaller or the larger."""
        holds = self._builder.icmp_signed(comparison, value, other)
        return self._builder.select(holds, value, other)
