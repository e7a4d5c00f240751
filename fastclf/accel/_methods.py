"""The wrapped methods of scikit-learn's classes, which choose where each call runs.

A patch imports this module, so it loads NumPy and scikit-learn only once a method is called.
"""

import contextlib
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from .._models import MODELS, Model

Method = Callable[..., Any]
Route = Callable[..., Any]  # takes the original method, the model and the call's arguments

settings = SimpleNamespace(verbose=False)

_ENTRIES: dict[type, Model] = {}  # of each patched class
_WRAPPERS: dict[tuple[Any, str], Any] = {}  # by their holder and name
_IS_OUR_CALL = ContextVar("is_our_call", default=False)  # a conversion may call scikit-learn


def wrap_methods(module: str) -> None:
    """Patch the namesakes in one of scikit-learn's modules."""
    for entry in MODELS:
        if module == f"sklearn.{entry.sklearn_module}":
            cls = getattr(sys.modules[module], entry.name)
            _ENTRIES[cls] = entry
            for name, route in _routes(entry).items():
                if hasattr(cls, name):
                    _wrap(cls, name, route)


def restore_methods() -> None:
    """Undo every `wrap_methods`."""
    for (holder, name), wrapper in _WRAPPERS.items():
        # Another library may have wrapped ours. Then that stays, and passes every call on.
        if vars(holder).get(name) is wrapper:
            setattr(holder, name, wrapper.__wrapped__)
    _ENTRIES.clear()


def _routes(entry: Model) -> dict[str, Route]:
    """Name the methods to wrap. Other models' predictions cost little beside their fit."""
    if entry.name in ("KNeighborsClassifier", "NearestNeighbors"):
        queries = "kneighbors", "radius_neighbors", "predict", "predict_proba"
        return {"fit": _fit_neighbors} | dict.fromkeys(queries, _query)
    if entry.name in ("SVC", "NuSVC", "OneClassSVM"):
        return {"fit": _fit, "predict": _query, "decision_function": _query}
    return {"fit": _fit, "partial_fit": _partial_fit}


def _wrap(cls: type, name: str, route: Route) -> None:
    """Wrap a method in the class that defines it, so that subclasses resolve it as they did."""
    holder: Any = next(base for base in cls.__mro__ if name in vars(base))
    if hasattr(vars(holder)[name], "fn"):  # the descriptor of `available_if`
        holder, name = vars(holder)[name], "fn"
    original = vars(holder)[name]
    if _is_wrapper(inspect.unwrap(original, stop=_is_wrapper)):
        return
    if not _home(original).startswith("sklearn."):  # we would skip it, and what it logs
        warnings.warn(
            "Another library has wrapped some of scikit-learn's methods, so fastclf leaves those "
            "alone. Patch before that library does, as `python -m fastclf.accel` would.",
            stacklevel=1,
        )
        return

    @functools.wraps(original)
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(self) in _ENTRIES and not _IS_OUR_CALL.get():
            return route(original, self, *arguments, **keywords)
        if route is not _query and settings.verbose and _is_subclassed(self):
            _report(self, original, "a subclass may rely on scikit-learn's own steps")
        return original(self, *arguments, **keywords)

    _WRAPPERS[holder, name] = method
    setattr(holder, name, method)


def _home(method: Any) -> str:
    """Name the module of a function's code. `functools.wraps` overwrites `__module__`."""
    return getattr(method, "__globals__", {}).get("__name__", "")


def _is_wrapper(method: Any) -> bool:
    return _home(method) == __name__


def _is_subclassed(model: Any) -> bool:
    return type(model) not in _ENTRIES and isinstance(model, tuple(_ENTRIES))


def _fit(original: Method, model: Any, /, *arguments: Any, **keywords: Any) -> Any:
    from ._training import fit

    with _attempt() as refusals:
        call = inspect.signature(original).bind(model, *arguments, **keywords)  # ours takes more
        fit(_ENTRIES[type(model)], *call.args, **call.kwargs)
    _report(model, original, *refusals)
    if not refusals:
        return model
    with _unpatched():  # or a base class's `fit` would try us again
        return original(model, *arguments, **keywords)


def _fit_neighbors(original: Method, model: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Let scikit-learn keep the rows. The work lies in the queries, for which we index those."""
    from ._queries import predictor

    original(model, *arguments, **keywords)
    with _attempt() as refusals:
        predictor(_ENTRIES[type(model)], model)
    _report(model, original, *refusals)
    return model


def _partial_fit(original: Method, model: Any, /, *arguments: Any, **keywords: Any) -> Any:
    _report(model, original, "it goes on from scikit-learn's state")
    return original(model, *arguments, **keywords)


def _query(original: Method, model: Any, /, *arguments: Any, **keywords: Any) -> Any:
    from ._queries import predictor

    with _attempt():
        ours = predictor(_ENTRIES[type(model)], model)
        return getattr(ours, original.__name__)(*arguments, **keywords)
    return original(model, *arguments, **keywords)


@contextlib.contextmanager
def _attempt() -> Iterator[list[str]]:
    """Swallow any error, and add its message to the list.

    The original method comes next. If the fault is in the data, that raises its own error.
    """
    refusals: list[str] = []
    try:
        with _unpatched():
            yield refusals
    except Exception as error:
        refusals.append(" ".join(str(error).split()) or type(error).__name__)


@contextlib.contextmanager
def _unpatched() -> Iterator[None]:
    """Give this thread's calls the original methods."""
    token = _IS_OUR_CALL.set(True)
    try:
        yield
    finally:
        _IS_OUR_CALL.reset(token)


def _report(model: Any, method: Method, refusal: str | None = None) -> None:
    if settings.verbose:
        place = f"scikit-learn: {refusal}" if refusal else "fastclf"
        line = f"fastclf.accel: {type(model).__name__}.{method.__name__} in {place}\n"
        print(line, end="", file=sys.stderr, flush=True)  # one write, since workers share the file
