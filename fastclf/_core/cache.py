"""Machine code kept on disk between processes.

Numba's own cache hashes only the defining file, leaves flags out of the key, serves one model of
CPU, and keeps an index that concurrent processes corrupt. This one has none of those faults. An
entry that can't be read or written is compiled instead.
"""

import pickle
from collections.abc import Callable
from typing import Any

from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from . import cache_files, sources
from .cache_files import Entry
from .cpu import LEVEL
from .target import level_codegen


def kernel_cache(function: Callable[..., Any], flags: dict[str, Any]) -> Any:
    """Return the cache of `function`: none, if its code can't be told from others."""
    # Read at import, so that a later edit can't lend its name to the code loaded now.
    code = sources.of_package(function.__module__.rpartition(".")[0])
    return KernelCache(function, code, flags) if code else caching.NullCache()


class KernelCache(caching.NullCache):
    """The stored builds of one function, behind the interface that a Numba dispatcher calls."""

    def __init__(
        self, function: Callable[..., Any], code: sources.Sources, flags: dict[str, Any]
    ) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}".replace("<locals>", "")
        self._code, self._flags = code, sorted(flags.items())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Machine code needs only Numba's runtime, and not the quarter second of all its registries.
        rtsys.initialize(context)
        if (payload := self._entry(signature).read(cache_files.searched_folders(LEVEL))) is None:
            return None
        context = context.subtarget(_internal_codegen=level_codegen())
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self.name} holds an address of this process, so can't be cached")
        if result.library.codegen is not level_codegen():
            raise TypeError(f"{self.name} was not compiled for {LEVEL.name}, so can't be cached")
        self._entry(signature).write(serialize.dumps(result._reduce()))

    def _entry(self, signature: Any) -> Entry:
        code = cache_files.hash_of(self._code)
        return Entry.of(self.name, code, str(signature), self._flags, LEVEL)
