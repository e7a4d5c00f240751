"""`distributed.fit`."""

from typing import Any

from sklearn.base import clone

from .._base import constraints
from .._base.weights import require_some_weight
from ._alignment import feature_columns
from ._chunks import Chunks
from ._composites import is_step, steps_of
from ._routes import require_scalable, route_of
from ._source import DaskSource
from ._steps import fit_transformers
from ._text import refuse_text


def fit(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    n_shards: int | None = None,
    sample_size: int = 100_000,
    verbose: int = 0,
) -> Any:
    """Fit `model` to a Dask array or frame, and return it, as an ordinary fitted estimator.

    Parameters
    ----------
    model : estimator
        `NearestCentroid`, `KNeighborsClassifier`, a Bayes or discriminant model, `SVC`, `NuSVC`, a
        linear or Nyström `LSSVC`, a ridge classifier, `LogisticRegression`, `LinearSVC` with its
        default objective, or a forest: these get the result of a local fit. Or `Perceptron` or
        `MLPClassifier`, which train on shards that are averaged. Or a `Pipeline` that ends in one
        of them, whose scalers and encoders learn from all rows.
    X : Dask array or frame of shape (n_samples, n_features)
        The training rows, in dense or sparse chunks of any size. A pipeline also takes a series.
    y : column name, or Dask or local array or series of shape (n_samples,)
        The labels. A named column of `X` is no feature. A series that has the index of `X` is
        matched with its rows by that, and anything else by position, however it is chunked.
    sample_weight : column name, or array or series of shape (n_samples,), default=None
        Each row's weight, matched in the same way. In a pipeline it goes to the last step, and to
        any other that asks for it with `set_fit_request`.
    n_shards : int or None, default=None
        How many copies train at once, for the two that are averaged. None chooses by the number
        of rows, so that a seed gives the same model on any cluster.
    sample_size : int, default=100_000
        The rows to draw for those steps of a pipeline that can't learn from all chunks.
    verbose : int, default=0
        Whether a bar follows each pass through the chunks. The model's own `verbose` shows it too.

    Returns
    -------
    estimator
        `model` itself, fitted.
    """
    earlier = steps_of(model)[-1]
    require_scalable(earlier)
    constraints.check_parameters(earlier)
    positive = constraints.integer(1)
    constraints.require(n_shards, positive | constraints.NONE, "n_shards", "distributed.fit")
    constraints.require(sample_size, positive, "sample_size", "distributed.fit")
    refuse_text(model, feature_columns(model, X, y, sample_weight))

    *transformers, last = fitted = steps_of(clone(model))
    verbose = verbose or any(getattr(own, "verbose", 0) for own in (model, last))
    chunks = Chunks(X, y, sample_weight)
    with (
        chunks.showing_progress(verbose, type(last).__name__),
        fit_transformers(transformers, chunks, sample_size) as prepared,
        DaskSource(last, prepared) as source,
    ):
        require_some_weight(source.weight_sums)
        route_of(last, n_shards, earlier)(source)
    for step, own in zip(steps_of(model), fitted, strict=True):
        if is_step(step):
            step.__dict__ = vars(own)
    return model
