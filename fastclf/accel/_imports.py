"""Acting on modules once the program imports them.

Importing them ourselves would load NumPy before a script has set its environment variables, and
would slow down every worker process that needs no scikit-learn.
"""

import sys
from collections.abc import Callable, Collection
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportWatcher:
    """A finder for `sys.meta_path`, which calls `action` with each of some modules' `names`."""

    def __init__(self, names: Collection[str], action: Callable[[str], None]) -> None:
        self._names, self._action = names, action

    def start(self) -> None:
        """Act on the modules that are loaded, and from now on as each is."""
        sys.meta_path.insert(0, self)
        for name in self._names:
            if name in sys.modules:
                self._action(name)

    def stop(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (own.find_spec(name, path, target) for own in later)), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._action(name)

            spec.loader.exec_module = execute_and_act
        return spec
