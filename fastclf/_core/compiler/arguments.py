"""Passing an array or a tuple as one argument.

Numba takes each apart into words, of which a solver's state has hundreds, and joins them again.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox


class _Passed(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(f"{type(self).__name__}({kind})")

    @property
    def key(self) -> Any:
        return self.kind


class ByValue(_Passed):
    """One LLVM value, for a function that is inlined."""


class ByReference(_Passed):
    """The address of a value that doesn't change, for a kernel that Python calls."""


@register_model(ByValue)
@register_model(ByReference)
class _PassedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, passed: _Passed) -> None:
        value = manager.lookup(passed.kind).get_value_type()
        super().__init__(manager, passed, value if type(passed) is ByValue else value.as_pointer())


def address_of(builder: Any, value: Any) -> Any:
    """Point at `value`: where it lies if it came `ByReference`, and else at a copy."""
    indices, whole = list[int](), value
    while isinstance(whole, ir.ExtractValue):
        indices, whole = [*whole.indices, *indices], whole.aggregate
    if isinstance(whole, ir.LoadInstr) and isinstance(whole.operands[0], ir.Argument):
        return cgutils.gep_inbounds(builder, whole.operands[0], 0, *indices)
    return cgutils.alloca_once_value(builder, value)


@unbox(ByReference)
def _unbox(passed: ByReference, value: Any, unboxing: Any) -> Any:
    """Read a Python object, whose type the dispatcher has checked, straight into the stack."""
    with unboxing.builder.goto_entry_block():
        pointer = unboxing.builder.alloca(unboxing.context.get_value_type(passed.kind))
    cleanups = [own for own in _unbox_into(pointer, passed.kind, value, unboxing) if own]
    return NativeValue(pointer, unboxing.pyapi.c_api_error(), lambda: [own() for own in cleanups])


def _unbox_into(pointer: Any, kind: Any, value: Any, unboxing: Any) -> Iterator[Any]:
    """Yield the parts' cleanups."""
    builder, python = unboxing.builder, unboxing.pyapi
    if isinstance(kind, types.Array):
        python.numba_array_adaptor(value, builder.bitcast(pointer, cgutils.voidptr_t))
    elif isinstance(kind, types.BaseTuple):
        for i, part in enumerate(kind):
            field = cgutils.gep_inbounds(builder, pointer, 0, i)
            yield from _unbox_into(field, part, python.tuple_getitem(value, i), unboxing)
    elif kind == types.int64:
        builder.store(python.long_as_longlong(value), pointer)
    elif kind == types.float64:
        builder.store(python.float_as_double(value), pointer)
    else:
        native = unboxing.unbox(kind, value)
        builder.store(native.value, pointer)
        yield native.cleanup
