"""A vector type for kernels.

A vector holds a fixed number of lanes and may span several registers: LLVM splits it for the
target. Vectors support `+ - * /`, `< > ==` and the functions below. A scalar operand
takes the vector's precision, and float32 with float64 gives float64.

Loads and stores run along an array's last axis, which must be contiguous. They are checked
under `NUMBA_BOUNDSCHECK=1`, like any other index.
"""

import ctypes
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from .compiler.indexing import Indexer, index_parts
from .cpu import CACHE_LINE_BYTES, REGISTER_BYTES
from .jit import Array

Vector = Any  # for annotations: vectors exist only inside kernels

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """Allocate on a cache line, so that no vector load straddles two."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Allocate likewise, for scratch that is written before it is read."""
    return _aligned(np.empty, shape, dtype)


def _aligned(allocate: Callable[..., Array], shape: int | tuple[int, ...], dtype: Any) -> Array:
    n_values = math.prod(map(int, shape)) if isinstance(shape, tuple) else int(shape)
    raw = allocate(n_values * np.dtype(dtype).itemsize + CACHE_LINE_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # sooner than NumPy tells it
    return np.ndarray(shape, dtype, raw, -address % CACHE_LINE_BYTES)


# Building blocks, which emit LLVM instructions.


def _suffix(llvm_type: Any) -> str:
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return str(llvm_type.intrinsic_name)


def call_llvm(builder: Any, name: str, result: Any, operands: Sequence[Any]) -> Any:
    """Call the LLVM intrinsic `name`, in its variant for the type `result`."""
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    name = name.format(_suffix(result if result != ir.VoidType() else operands[0].type))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def pick(builder: Any, vector: Any, lanes: Sequence[int], beyond: Any = None) -> Any:
    """Those lanes of `vector`, which the vector `beyond` may continue."""
    picks = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, beyond or vector, picks)


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
    return pick(builder, builder.insert_element(single, scalar, _INT32(0)), [0] * lanes)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    """Turn a scalar or a vector of any precision into a `target`."""
    if not isinstance(source, VectorType):
        return broadcast(builder, context.cast(builder, value, source, target.dtype), target.lanes)
    if source == target:
        return value
    if isinstance(source.dtype, types.Integer):
        to_float = builder.sitofp if source.dtype.signed else builder.uitofp
        return to_float(value, context.get_value_type(target))
    resize = builder.fpext if source.dtype.bitwidth < target.dtype.bitwidth else builder.fptrunc
    return resize(value, context.get_value_type(target))


def _common_type(operands: Sequence[Any]) -> VectorType | None:
    vectors = [operand for operand in operands if isinstance(operand, VectorType)]
    if len({vector.lanes for vector in vectors}) != 1:
        return None
    return max(vectors, key=lambda vector: vector.dtype.bitwidth)


def _unify(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    common: Any = _common_type(kinds)
    return [_convert(context, builder, *pair, common) for pair in zip(values, kinds, strict=True)]


def _address(context: Any, builder: Any, kinds: Any, values: Any, count: Any) -> Any:
    """Point at `array[index]`, the first two arguments. `count` lanes from it will be used."""
    array = Indexer(context, builder, kinds[0], values[0])
    parts = index_parts(builder, kinds[1], values[1])
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    if config.BOUNDSCHECK and count is not None:
        last = builder.add(index[-1], builder.sub(count, _INT64(1)))
        with builder.if_then(builder.icmp_signed(">", count, _INT64(0))):
            for end in (index, [*index[:-1], last]):
                array.pointer(end, is_checked=True)
    return array.pointer(index)


def emit_load(context: Any, builder: Any, vector: VectorType, kinds: Any, values: Any) -> Any:
    """Read a `vector` from `array[index]`, the first two arguments."""
    address = _address(context, builder, kinds, values, _INT64(vector.lanes))
    pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
    return builder.load(pointer, align=1)


def _emit_prefetch(builder: Any, pointer: Any) -> None:
    for_reading, into_level_2, as_data = _INT32(0), _INT32(2), _INT32(1)
    operands = [builder.bitcast(pointer, cgutils.voidptr_t), for_reading, into_level_2, as_data]
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), operands)


def _first_lanes(builder: Any, count: Any, lanes: int) -> tuple[Any, Any]:
    """Cap `count` at `lanes`, and return it with the mask of that many lanes."""
    count = call_llvm(builder, "llvm.smin.{}", _INT64, [count, _INT64(lanes)])
    positions = ir.Constant(ir.VectorType(_INT32, lanes), list(range(lanes)))
    limit = broadcast(builder, builder.trunc(count, _INT32), lanes)
    return count, builder.icmp_signed("<", positions, limit)


# Making vectors, and moving them to and from memory.


@intrinsic(prefer_literal=True)
def lanes_in(_: Any, registers: Any, array: Any) -> Any:
    """How many of `array`'s values fill that many registers: a constant, to pass as `lanes`."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    lanes = registers.literal_value * REGISTER_BYTES * 8 // array.dtype.bitwidth
    return types.IntegerLiteral(lanes)(registers, array), lambda *_: _INT64(lanes)


@intrinsic
def lanes_of(_: Any, vector: Any) -> Any:
    """The lanes of `vector`: a constant, to pass as `lanes`."""
    return types.IntegerLiteral(vector.lanes)(vector), lambda *_: _INT64(vector.lanes)


@intrinsic(prefer_literal=True)
def full(_: Any, lanes: Any, value: Any, like: Any) -> Any:
    """A vector of `value`, a scalar or another vector, in the precision of `like`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(like.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _convert(context, builder, values[1], value, vector)

    return vector(lanes, value, like), emit


@intrinsic(prefer_literal=True)
def positions(_: Any, lanes: Any) -> Any:
    """The float64 vector 0, 1, 2, ..."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(types.float64, lanes.literal_value)
    values = [float(lane) for lane in range(vector.lanes)]
    return vector(lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), values)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Read `lanes` values, from `array[index]` on."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_load(context, builder, vector, signature.args, values)

    return vector(array, index, lanes), emit


@intrinsic(prefer_literal=True)
def load_part(_: Any, array: Any, index: Any, lanes: Any, count: Any) -> Any:
    """Like `load`, but read at most `count` values. The other lanes are zero."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count, mask = _first_lanes(builder, values[3], vector.lanes)
        result = context.get_value_type(vector)
        address = _address(context, builder, signature.args, values, count)
        operands = [builder.bitcast(address, result.as_pointer()), _INT32(1), mask, result(None)]
        return call_llvm(builder, "llvm.masked.load.{}.p0", result, operands)

    return vector(array, index, lanes, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` from `array[index]` on, in the array's precision."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = _convert(context, builder, values[2], vector, VectorType(array.dtype, vector.lanes))
        address = _address(context, builder, signature.args, values, _INT64(vector.lanes))
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)

    return types.none(array, index, vector), emit


@intrinsic
def store_part(_: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Like `store`, but write at most `count` values."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = _convert(context, builder, values[2], vector, VectorType(array.dtype, vector.lanes))
        count, mask = _first_lanes(builder, values[3], vector.lanes)
        address = _address(context, builder, signature.args, values, count)
        operands = [value, builder.bitcast(address, value.type.as_pointer()), _INT32(1), mask]
        # Before AVX-512, a masked store can cost as much as twenty plain ones.
        is_whole = builder.icmp_signed("==", count, _INT64(vector.lanes))
        is_plain = builder.and_(is_whole, cgutils.bool_t(REGISTER_BYTES < 64))
        with builder.if_else(is_plain, likely=True) as (plain, masked):
            with plain:
                builder.store(value, operands[1], align=1)
            with masked:
                call_llvm(builder, "llvm.masked.store.{}.p0", ir.VoidType(), operands)

    return types.none(array, index, vector, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch the cache line of `array[index]`. An index out of range does no harm."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _emit_prefetch(builder, _address(context, builder, signature.args, values, None))

    return types.none(array, index), emit


@intrinsic
def prefetch_address(_: Any, address: Any) -> Any:
    """Do the same for an address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _emit_prefetch(builder, builder.inttoptr(values[0], cgutils.voidptr_t))

    return types.none(types.intp), emit


# Arithmetic, lane by lane.


def _lanewise(emit: Callable[..., Any]) -> Any:
    """Make a function of vectors and scalars from `emit(builder, *vectors)`."""

    def resolve(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *_unify(context, builder, signature.args, values))

        common = _common_type(kinds)
        return common and (common(*kinds), generate)

    by_arity = {
        1: lambda _, x: resolve(x),
        2: lambda _, x, y: resolve(x, y),
        3: lambda _, x, y, z: resolve(x, y, z),
    }
    return intrinsic(by_arity[emit.__code__.co_argcount - 1])


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


def _smaller(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), x, y)


# Both give their second operand where either is NaN.
maximum = _lanewise(_larger)
minimum = _lanewise(_smaller)
sqrt = _lanewise(lambda builder, x: call_llvm(builder, "llvm.sqrt.{}", x.type, [x]))
magnitude = _lanewise(lambda builder, x: call_llvm(builder, "llvm.fabs.{}", x.type, [x]))
fma = _lanewise(lambda builder, x, y, z: call_llvm(builder, "llvm.fmuladd.{}", x.type, [x, y, z]))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Take `chosen` in the lanes where `mask` holds. One of the two may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_unify(context, builder, signature.args[1:], values[1:]))

    common = _common_type([chosen, otherwise])
    return common and (common(mask, chosen, otherwise), emit)


@intrinsic
def folded_maximum(_: Any, vector: Any) -> Any:
    """The lane-wise maximum of a vector's registers, as one register. It takes integers too."""
    lanes = min(vector.lanes, 8 * REGISTER_BYTES // vector.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_integer, value = isinstance(vector.dtype, types.Integer), values[0]
        while (half := value.type.count // 2) >= lanes:
            x, y = pick(builder, value, range(half)), pick(builder, value, range(half, 2 * half))
            if is_integer:
                value = builder.select(builder.icmp_signed(">", x, y), x, y)
            else:
                value = _larger(builder, x, y)
        return value

    return VectorType(vector.dtype, lanes)(vector), emit


def _define_operator(function: Any, emit: Callable[..., Any], *, gives_mask: bool) -> None:
    @templates.infer_global(function)
    class Typing(templates.AbstractTemplate):
        def generic(self, kinds: Any, _: Any) -> Any:
            common = _common_type(kinds)
            if common and gives_mask:
                return VectorType(types.boolean, common.lanes)(*kinds)
            return common and common(*kinds)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_unify(context, builder, signature.args, values))

    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *kinds)(generate)


def _define_operators() -> None:
    for name, instruction in {
        "add": "fadd",
        "sub": "fsub",
        "mul": "fmul",
        "truediv": "fdiv",
    }.items():
        for function in getattr(operator, name), getattr(operator, f"i{name}"):
            _define_operator(function, getattr(ir.IRBuilder, instruction), gives_mask=False)
    for name, symbol in {"lt": "<", "gt": ">", "eq": "=="}.items():

        def compare(builder: Any, x: Any, y: Any, symbol: str = symbol) -> Any:
            return builder.fcmp_ordered(symbol, x, y)

        _define_operator(getattr(operator, name), compare, gives_mask=True)


_define_operators()


# From a vector to a scalar.


@intrinsic
def lanes_where(_: Any, mask: Any) -> Any:
    """An integer with a bit for each lane, set where `mask` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), _INT64)

    return types.int64(mask), emit


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    """The number of an integer's bits that are set."""
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


def _reduction(combine: Callable[..., Any]) -> Any:
    def resolve(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value, half = values[0], vector.lanes // 2
            while half:
                halves = range(half), range(half, 2 * half)
                value = combine(builder, *(pick(builder, value, lanes) for lanes in halves))
                half //= 2
            return builder.extract_element(value, _INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(resolve)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_larger)
smallest = _reduction(_smaller)
