"""Numba's type inference, with the answers remembered.

It asks what `int64 + int64` is anew at every sum, in every round, and each time tries all that
implement `+`. It also compiles `min`, `max` and `int` as functions, once for each list of types.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

Emit = Callable[[Any, Any, Any, Any], Any]  # (context, builder, signature, values) to a value


def function_type(function: Any, resolve: Callable[..., Any], emit: Emit) -> Any:
    """The type of a `function` whose calls have the signature `resolve(*argument_types)`."""

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, _: Any) -> Any:
            return resolve(*arguments)

        def get_impl_key(self, _: Any) -> Any:
            return emit

    lower_builtin(emit, types.VarArg(types.Any))(emit)
    return types.Function(Template)


def _extreme(function: Any, is_better: Any) -> Any:
    def resolve(*numbers: Any) -> Any:
        common = cpu_target.typing_context.unify_types(*numbers)
        is_scalar = isinstance(common, types.Number | types.Boolean)
        return common(*[common] * len(numbers)) if is_scalar else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compare = context.get_function(is_better, types.boolean(*[signature.return_type] * 2))
        best, *others = values
        for value in others:  # in Python's order, which decides about NaN
            best = builder.select(compare(builder, (value, best)), value, best)
        return best

    return function_type(function, resolve, emit)


def _resolve_int(number: Any) -> Any:
    return (number if isinstance(number, types.Integer) else types.intp)(number)


def _emit_int(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.cast(builder, values[0], signature.args[0], signature.return_type)


_BUILTINS = {
    id(min): _extreme(min, operator.lt),
    id(max): _extreme(max, operator.gt),
    id(int): function_type(int, _resolve_int, _emit_int),
}


class KernelTyping:
    """Stands in for Numba's typing context, which the user's code keeps."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self.resolve_getattr = functools.cache(context.resolve_getattr)
        self.resolve_setitem = functools.cache(context.resolve_setitem)
        self.resolve_call = functools.cache(lambda *call: context.resolve_function_type(*call, {}))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return self._context.resolve_function_type(function, arguments, keywords)
        return self.resolve_call(function, tuple(arguments))

    def resolve_value_type(self, value: Any) -> Any:
        return _BUILTINS.get(id(value)) or self._context.resolve_value_type(value)


@functools.cache
def kernel_typing() -> KernelTyping:
    return KernelTyping(cpu_target.typing_context)
