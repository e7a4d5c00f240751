"""Turning the patch on and off."""

import functools

from .._models import MODELS
from ._imports import ImportWatcher
from ._methods import restore_methods, settings, wrap_methods
from ._workers import call_in_workers

_WATCHER = ImportWatcher(
    {f"sklearn.{entry.sklearn_module}" for entry in MODELS if entry.sklearn_module}, wrap_methods
)


def patch_sklearn(*, verbose: bool = False) -> None:
    """Let fastclf train scikit-learn's classifiers, here and in worker processes.

    It holds for every class that has a namesake in fastclf, whether it is imported earlier or
    later. What fastclf can't do still runs in scikit-learn.

    Parameters
    ----------
    verbose : bool, default=False
        Whether to say on standard error where each fit runs, and why.

    See Also
    --------
    unpatch_sklearn : Undoes it.

    Examples
    --------
    >>> import fastclf
    >>> from sklearn.svm import SVC
    >>> fastclf.patch_sklearn()
    >>> SVC().fit([[0], [1]], ["off", "on"]).predict([[0.9]]).tolist()
    ['on']
    >>> fastclf.unpatch_sklearn()
    """
    unpatch_sklearn()
    settings.verbose = verbose
    _WATCHER.start()
    call_in_workers(functools.partial(patch_sklearn, verbose=verbose))


def unpatch_sklearn() -> None:
    """Give scikit-learn its own methods back. Models that were fitted meanwhile go on working.

    See Also
    --------
    patch_sklearn : What it undoes.
    """
    _WATCHER.stop()
    restore_methods()
    call_in_workers(None)
