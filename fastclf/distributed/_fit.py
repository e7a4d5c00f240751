"""`distributed.fit`."""

from typing import Any

from sklearn.base import clone

from .._base import constraints
from .._base.weights import require_some_weight
from ._alignment import feature_columns
from ._chunks import Chunks
from ._routes import learn, require_scalable
from ._source import DaskSource
from ._text import refuse_text


def fit(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    n_shards: int | None = None,
    verbose: int = 0,
) -> Any:
    """Fit `model` to a Dask array or frame, and return it, as an ordinary fitted estimator.

    Parameters
    ----------
    model : estimator
        `NearestCentroid`, a Bayes or discriminant model, a linear or Nyström `LSSVC`, or
        `LinearSVC` with its default objective: these get the result of a local fit. Or
        `Perceptron` or `MLPClassifier`, which train on shards that are averaged after each epoch.
    X : Dask array or frame of shape (n_samples, n_features)
        The training rows, in chunks of any size.
    y : column name, or Dask or local array or series of shape (n_samples,)
        The labels. A named column of `X` is no feature. A series that has the index of `X` is
        matched with its rows by that, and anything else by position, however it is chunked.
    sample_weight : column name, or array or series of shape (n_samples,), default=None
        Each row's weight, matched in the same way.
    n_shards : int or None, default=None
        How many copies train at once, for the two that are averaged. None chooses by the number
        of rows, so that a seed gives the same model on any cluster.
    verbose : int, default=0
        Whether a bar follows each pass through the chunks. The model's own `verbose` shows it too.

    Returns
    -------
    estimator
        `model` itself, fitted.
    """
    require_scalable(model)
    constraints.check_parameters(model)
    constraints.require(
        n_shards, constraints.integer(1) | constraints.NONE, "n_shards", "distributed.fit"
    )
    refuse_text(model, feature_columns(X, y, sample_weight))
    fresh, chunks = clone(model), Chunks(X, y, sample_weight)
    with (
        chunks.showing_progress(verbose or getattr(model, "verbose", 0), type(model).__name__),
        DaskSource(fresh, chunks) as source,
    ):
        require_some_weight(source.weight_sums)
        learn(fresh, source, n_shards, model)
    model.__dict__ = vars(fresh)
    return model
