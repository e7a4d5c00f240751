"""From Numba's typed code to LLVM's, in fewer instructions.

Numba passes every variable, array and range through the stack. LLVM undoes that, but writing and
undoing it is slow. So the commonest statements are written directly, and Numba does the rest.
"""

import collections
import operator
from typing import Any

from numba import types
from numba.core import ir, lowering

from .arguments import ByReference, ByValue
from .indexing import SHAPE, Indexer, Parts, index_parts, is_item, is_view
from .inference import kernel_typing
from .ranges import advance_range, begin_range

_ON_ONE_VALUE = "getattr", "getiter", "iternext", "pair_first", "pair_second"


class KernelLower(lowering.Lower):
    def _find_singly_assigned_variable(self) -> None:
        """These stay off the stack. Numba allows that only to those that one block uses."""
        assignments = (own for block in self.blocks.values() for own in block.find_insts(ir.Assign))
        counts = collections.Counter(own.target.name for own in assignments)
        self._singly_assigned_vars = {name for name, count in counts.items() if count == 1}
        self._blk_local_varmap: dict[str, Any] = {}

    def emit_environment_object(self) -> None:
        """Only the wrapper for Python has a use for one, and that declares it."""

    def setup_function(self, fndesc: Any) -> None:
        # A callee that isn't inlined takes separate words, so that LLVM drops the unused ones.
        if fndesc.inline or not self.flags.no_cpython_wrapper:
            passed = ByValue if fndesc.inline else ByReference
            fndesc.argtypes = tuple(
                passed(kind) if isinstance(kind, types.Array | types.BaseTuple) else kind
                for kind in fndesc.argtypes
            )
        super().setup_function(fndesc)

    def extract_function_arguments(self) -> None:
        arguments = zip(super().extract_function_arguments(), self.fndesc.argtypes, strict=True)
        self.fnargs = [
            self.builder.load(value) if isinstance(kind, ByReference) else value
            for value, kind in arguments
        ]

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Numba would type the operation all over again, and compile a loop for a square."""
        signature, operands = self.fndesc.calltypes[expr], (expr.lhs, expr.rhs)
        kinds, result, typing = signature.args, signature.return_type, kernel_typing()
        if op is operator.pow and self.typeof(expr.rhs.name) == types.literal(2):
            op, operands, kinds = operator.mul, (expr.lhs, expr.lhs), (result, result)
        function = typing.resolve_value_type(op)
        emit = self.context.get_function(function, typing.resolve_call(function, kinds))
        value = emit(self.builder, list(map(self._cast_var, operands, kinds)))
        return self.context.cast(self.builder, value, result, resty)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> None:
        array = self.typeof(target.name)
        if is_item(array, self.typeof(index.name)):
            self._indexer(target).store(self._parts(index), self._cast_var(value, array.dtype))
        else:
            super().lower_setitem(target, index, value, signature)

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        kinds, result = (self.typeof(value.name), self.typeof(index.name)), signature.return_type
        if is_item(*kinds):
            item = self._indexer(value).load(self._parts(index))
        elif is_view(*kinds):
            item = self._indexer(value).view(self._parts(index), result)
        else:
            return super().lower_getitem(resty, expr, value, index, signature)
        return self.context.cast(self.builder, item, result, resty)

    def lower_call(self, resty: Any, expr: Any) -> Any:
        if getattr(self.typeof(expr.func.name), "typing_key", None) is len:
            (sized,) = expr.args
            if isinstance(self.typeof(sized.name), types.Array):
                length = self.builder.extract_value(self.loadvar(sized.name), [SHAPE, 0])
                return self.context.cast(self.builder, length, types.intp, resty)
        return super().lower_call(resty, expr)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op in _ON_ONE_VALUE and (result := self._lower_directly(expr)):
            return self.context.cast(self.builder, *result, resty)
        return super().lower_expr(resty, expr)

    def _lower_directly(self, expr: Any) -> tuple[Any, Any] | None:
        """Return the value and the type of an array's sizes, or of a part of a `for` loop."""
        builder, value = self.builder, self.loadvar(expr.value.name)
        match expr.op, self.typeof(expr.value.name):
            case "getattr", types.Array(ndim=ndim) if expr.attr == "shape":
                return builder.extract_value(value, SHAPE), types.UniTuple(types.intp, ndim)
            case "getattr", types.Array(dtype=dtype) if expr.attr == "itemsize":
                # As a constant, which strides and divisions can then use.
                size = self.context.get_abi_sizeof(self.context.get_data_type(dtype))
                return self.context.get_constant(types.intp, size), types.intp
            case "getiter", types.RangeType(iterator_type=iterator):
                return begin_range(self.context, builder, value), iterator
            case "iternext", types.RangeIteratorType(yield_type=kind):
                return advance_range(builder, value), types.Pair(kind, types.boolean)
            case "pair_first", types.Pair(first_type=kind):
                return builder.extract_value(value, 0), kind
            case "pair_second", types.Pair(second_type=kind):
                return builder.extract_value(value, 1), kind
        return None

    def _indexer(self, array: Any) -> Indexer:
        return Indexer(
            self.context, self.builder, self.typeof(array.name), self.loadvar(array.name)
        )

    def _parts(self, index: Any) -> Parts:
        return index_parts(self.builder, self.typeof(index.name), self.loadvar(index.name))
