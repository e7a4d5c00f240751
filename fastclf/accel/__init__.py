"""Run unchanged scikit-learn programs on fastclf.

scikit-learn's classes stay the objects that they were, and only some methods are wrapped. `fit`
trains our namesake, and leaves scikit-learn's own attributes in the model. So whatever reads, edits
or stores the model finds a plain one. And whatever we can't do is left to the original method.

__main__     `python -m fastclf.accel`
_patch       turning it on and off
_imports     acting on a module once the program imports it
_workers     passing the patch on to other processes
_methods     the wrapped methods, which choose where a call runs
_training    our model for scikit-learn's parameters, and its fit
_departures  undoing what our classes do otherwise on purpose
_forests     forests that grow on scikit-learn's samples
_queries     our model for scikit-learn's fitted attributes, where that predicts much faster
"""

from typing import Any

from ._patch import patch_sklearn, unpatch_sklearn

__all__ = ["patch_sklearn", "unpatch_sklearn"]


def load_ipython_extension(shell: Any) -> None:
    """Answer `%load_ext fastclf.accel`."""
    patch_sklearn()


def unload_ipython_extension(shell: Any) -> None:
    """Answer `%unload_ext fastclf.accel`."""
    unpatch_sklearn()
