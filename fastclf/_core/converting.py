"""Numbers of any type, read at an address as floats.

The type is a value, its place in `TYPES`, and not part of a signature. So one build of a kernel
reads them all. Nothing here is checked, even under `NUMBA_BOUNDSCHECK=1`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import call_llvm

_NATIVE = [np.dtype(code) for code in "BbHhIiQqefd?"]
TYPES = _NATIVE + [dtype.newbyteorder() for dtype in _NATIVE if dtype.itemsize > 1]

_LANES = 16
_WORD, _INT32 = cgutils.intp_t, ir.IntType(32)
_FLOATS = {4: ir.FloatType(), 8: ir.DoubleType()}


def _emit_load(builder: Any, dtype: np.dtype[Any], address: Any, target: Any) -> Any:
    """Read as many values of `dtype` as the vector type `target` has lanes."""
    words = ir.VectorType(ir.IntType(8 * dtype.itemsize), target.count)
    values = builder.load(builder.inttoptr(address, words.as_pointer()), align=1)
    if not dtype.isnative:
        values = call_llvm(builder, "llvm.bswap.{}", words, [values])
    if dtype.kind == "b":  # NumPy takes any byte but 0 as true
        values = builder.icmp_unsigned("!=", values, words(None))
    if dtype.kind != "f":
        return (builder.sitofp if dtype.kind == "i" else builder.uitofp)(values, target)
    if dtype.itemsize == 2:
        values = _emit_halves(builder, values)
    else:
        values = builder.bitcast(values, ir.VectorType(_FLOATS[dtype.itemsize], target.count))
    resize = builder.fptrunc if dtype.itemsize == 8 else builder.fpext
    return values if values.type == target else resize(values, target)


def _emit_halves(builder: Any, bits: Any) -> Any:
    """Decode float16. LLVM's own way calls, on some CPUs, a library that Numba doesn't link."""
    words, floats = (ir.VectorType(lane, bits.type.count) for lane in (_INT32, _FLOATS[4]))

    def each(value: float, kind: Any = words) -> Any:
        return ir.Constant(kind, [value] * kind.count)

    bits = builder.zext(bits, words)
    size, sign = builder.and_(bits, each(0x7FFF)), builder.and_(bits, each(0x8000))
    is_finite = builder.icmp_unsigned("<", size, each(0x7C00))
    bias = builder.select(is_finite, each((127 - 15) << 23), each((255 - 31) << 23))
    normal = builder.add(builder.shl(size, each(13)), bias)
    tiny = builder.fmul(builder.sitofp(size, floats), each(2.0**-24, floats))
    is_tiny = builder.icmp_unsigned("<", size, each(0x400))
    size = builder.select(is_tiny, builder.bitcast(tiny, words), normal)
    return builder.bitcast(builder.or_(size, builder.shl(sign, each(16))), floats)


def _for_type(builder: Any, number: Any, emit: Callable[[np.dtype[Any]], None]) -> None:
    """Emit one branch for each of `TYPES`."""
    end = builder.append_basic_block()
    switch = builder.switch(number, end)
    for at, dtype in enumerate(TYPES):
        switch.add_case(at, block := builder.append_basic_block())
        builder.position_at_end(block)
        emit(dtype)
        builder.branch(end)
    builder.position_at_end(end)


def _emit_copy(builder: Any, dtype: Any, address: Any, out: Any, at: Any, lanes: int) -> None:
    vector = ir.VectorType(out.type.pointee, lanes)
    place = builder.bitcast(builder.gep(out, [at]), vector.as_pointer())
    builder.store(_emit_load(builder, dtype, address, vector), place, align=1)


@intrinsic
def convert(_: Any, number: Any, address: Any, out: Any) -> Any:
    """Fill `out` with the values of `TYPES[number]` that lie side by side from `address` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array = context.make_array(out)(context, builder, values[2])
        count = builder.extract_value(array.shape, 0)

        def loop(dtype: np.dtype[Any], lanes: int) -> None:
            last = builder.sub(count, _WORD(lanes))  # where a vector may overlap the one before
            with cgutils.for_range_slice(builder, _WORD(0), count, _WORD(lanes)) as (at, _):
                at = call_llvm(builder, "llvm.smin.{}", _WORD, [at, last])
                source = builder.add(values[1], builder.mul(at, _WORD(dtype.itemsize)))
                _emit_copy(builder, dtype, source, array.data, at, lanes)

        with builder.if_else(builder.icmp_signed("<", count, _WORD(_LANES))) as branches:
            for branch, lanes in zip(branches, (1, _LANES), strict=True):
                with branch:
                    _for_type(builder, values[0], functools.partial(loop, lanes=lanes))

    return types.none(types.intp, types.intp, out), emit


@intrinsic
def gather(_: Any, number: Any, address: Any, stride: Any, indices: Any, out: Any) -> Any:
    """Write the values of `TYPES[number]` at `address + stride * indices` to the start of `out`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        steps, array = (
            context.make_array(signature.args[at])(context, builder, values[at]) for at in (3, 4)
        )

        def loop(dtype: np.dtype[Any]) -> None:
            with cgutils.for_range(builder, builder.extract_value(steps.shape, 0)) as item:
                offset = builder.mul(builder.load(builder.gep(steps.data, [item.index])), values[2])
                source = builder.add(values[1], offset)
                _emit_copy(builder, dtype, source, array.data, item.index, 1)

        _for_type(builder, values[0], loop)

    return types.none(types.intp, types.intp, types.intp, indices, out), emit


@intrinsic
def gather_runs(_: Any, number: Any, address: Any, indices: Any, out: Any) -> Any:
    """Do `gather` for values that lie side by side, and rising indices that are mostly in runs."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        steps, array = (
            context.make_array(signature.args[at])(context, builder, values[at]) for at in (2, 3)
        )
        count = builder.extract_value(steps.shape, 0)
        done = cgutils.alloca_once_value(builder, _WORD(0))

        def loop(dtype: np.dtype[Any]) -> None:
            test, body, end = (builder.append_basic_block() for _ in range(3))
            builder.branch(test)
            builder.position_at_end(test)
            builder.cbranch(builder.icmp_signed("<", at := builder.load(done), count), body, end)
            builder.position_at_end(body)
            last = builder.add(at, _WORD(_LANES - 1))
            last = builder.select(builder.icmp_signed("<", last, count), last, at)
            low, high = (builder.load(builder.gep(steps.data, [own])) for own in (at, last))
            source = builder.add(values[1], builder.mul(low, _WORD(dtype.itemsize)))
            is_run = builder.icmp_signed("==", builder.sub(high, low), _WORD(_LANES - 1))
            with builder.if_else(is_run) as branches:
                for branch, lanes in zip(branches, (_LANES, 1), strict=True):
                    with branch:
                        _emit_copy(builder, dtype, source, array.data, at, lanes)
                        builder.store(builder.add(at, _WORD(lanes)), done)
            builder.branch(test)
            builder.position_at_end(end)

        _for_type(builder, values[0], loop)

    return types.none(types.intp, types.intp, indices, out), emit


@intrinsic
def value_at(_: Any, number: Any, address: Any) -> Any:
    """Return the value of `TYPES[number]` at `address`, as float64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out = cgutils.alloca_once(builder, _FLOATS[8])
        _for_type(
            builder, values[0], lambda own: _emit_copy(builder, own, values[1], out, _WORD(0), 1)
        )
        return builder.load(out)

    return types.float64(types.intp, types.intp), emit
