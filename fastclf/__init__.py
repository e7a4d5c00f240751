"""The classical classifiers, compiled for large data sets, with scikit-learn's interface.

The public names are those in `__all__`, `fastclf.distributed` and `fastclf.plot`. Every other
module path may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._models import MODELS as _MODELS
from ._version import __version__ as __version__

# The package of each public name.
_PACKAGES = {model.name: model.family for model in _MODELS} | {
    "GridSearchCV": "search",
    "RandomizedSearchCV": "search",
    "RecallTrace": "hopfield",
    "StepTransformer": "neural",
    "export_text": "tree",
    "gram": "svm",
    "load": "io",
    "patch_sklearn": "accel",
    "save": "io",
    "to_sklearn": "io",
    "unpatch_sklearn": "accel",
}

if TYPE_CHECKING:
    from . import distributed as distributed
    from . import plot as plot
    from .accel import *  # noqa: F403
    from .bayes import *  # noqa: F403
    from .hopfield import *  # noqa: F403
    from .io import *  # noqa: F403
    from .linear import *  # noqa: F403
    from .neighbors import *  # noqa: F403
    from .neural import *  # noqa: F403
    from .search import *  # noqa: F403
    from .svm import *  # noqa: F403
    from .tree import *  # noqa: F403
else:
    __all__ = sorted(_PACKAGES)

    def __getattr__(name: str) -> Any:
        """Import a family on its first use, so that a program pays only for its own models."""
        if name in ("distributed", "plot"):
            return importlib.import_module(f"fastclf.{name}")
        if name in _PACKAGES:
            return getattr(importlib.import_module(f"fastclf.{_PACKAGES[name]}"), name)
        raise AttributeError(f"module 'fastclf' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
