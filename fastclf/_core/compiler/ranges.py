"""LLVM code for a loop over a range.

The iterator is Numba's: where the next value lies, the stop, the step, and where the count lies.
"""

from typing import Any

from numba.core import cgutils


def begin_range(context: Any, builder: Any, bounds: Any) -> Any:
    """Return the iterator of a range, with the count of its values."""
    start, stop, step = cgutils.unpack_tuple(builder, bounds)
    cgutils.guard_null(context, builder, step, (ValueError, "a range's step must not be zero"))
    zero, span = start.type(0), builder.sub(stop, start)
    is_rising, rest = builder.icmp_signed(">", span, zero), builder.srem(span, step)
    has_rest = builder.icmp_signed(">", builder.select(is_rising, rest, builder.neg(rest)), zero)
    count = builder.add(builder.sdiv(span, step), builder.zext(has_rest, span.type))
    is_empty = builder.xor(is_rising, builder.icmp_signed(">", step, zero))
    current = cgutils.alloca_once_value(builder, start)
    n_left = cgutils.alloca_once_value(builder, builder.select(is_empty, zero, count))
    return cgutils.make_anonymous_struct(builder, [current, stop, step, n_left])


def advance_range(builder: Any, iterator: Any) -> Any:
    """Return the next value, and whether there is one."""
    current, _, step, n_left = cgutils.unpack_tuple(builder, iterator)
    value, count = builder.load(current), builder.load(n_left)
    is_valid = builder.icmp_signed(">", count, count.type(0))
    with builder.if_then(is_valid):
        builder.store(builder.sub(count, count.type(1), flags=["nsw"]), n_left)
        builder.store(builder.add(value, step), current)
    return cgutils.make_anonymous_struct(builder, [value, is_valid])
