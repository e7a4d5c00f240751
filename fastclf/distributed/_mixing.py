"""Parameter mixing (McDonald, Hall and Mann, 2010).

In each epoch, a copy of the model goes through each shard's chunks with `partial_fit`. All then go
on from the copies' mean.
"""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.base import compute
from dask.system import CPU_COUNT
from distributed import get_client
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base import labels
from .._base.parts import Part, merge
from .._base.progress import progress
from .._core.jit import Array
from ..linear import Perceptron
from ..neural._descent import Plateau, after_plateau
from ..neural._outputs import Tally
from ._chunks import Chunks, shared


def fit_by_mixing(model: Any, chunks: Chunks, n_shards: int | None, earlier: Any) -> None:
    """Train `model`, from the weights of the `earlier` one if there is one."""
    random, working = check_random_state(model.random_state), np.flatnonzero(chunks.counts)
    n_shards = min(len(working), n_shards or _n_threads())
    shards = [working[first::n_shards] for first in range(n_shards)]
    mixed, plateau, is_done = _learner(model, chunks, earlier, random), Plateau(), False
    losses: list[float] = []
    with progress(model.verbose, type(model).__name__, model.max_iter, "epochs") as advance:
        while len(losses) < model.max_iter and not is_done:
            orders = [random.permutation(own) if model.shuffle else own for own in shards]
            mixed = _run_epoch(mixed, chunks, orders, random)
            losses.append(loss := mixed.loss_curve_[-1])
            advance(1, loss=loss)
            plateau = plateau.after(loss, model.tol)
            if isinstance(model, Perceptron):
                # As in a local fit, a rising loss halves the automatic rate.
                mixed._longest_row *= 2 if losses[-2:] != sorted(losses[-2:], reverse=True) else 1
                is_done = plateau.n_stale >= model.n_iter_no_change
                continue
            plateau, mixed._cooling, is_stale = after_plateau(model, plateau, mixed._cooling)
            mixed.loss_, mixed.best_loss_, mixed._plateau = loss, plateau.best, plateau
            is_done = is_stale or loss < (model.target_loss or 0)
    model.__dict__ = vars(mixed) | vars(model) | {"n_iter_": len(losses)}
    if not is_done and model.tol is not None:
        message = (
            f"The loss, {losses[-1]:.4g}, hasn't settled after max_iter={model.max_iter} epochs."
        )
        warnings.warn(f"{message} Raise max_iter, or scale X.", ConvergenceWarning, stacklevel=3)


def _n_threads() -> int:
    try:
        return max(1, sum(get_client().nthreads().values()))
    except ValueError:  # no cluster, so Dask's own pool
        return int(CPU_COUNT)


def _learner(model: Any, chunks: Chunks, earlier: Any, random: Any) -> Any:
    """The model that travels: it has its first weights, and takes Parts as they are."""
    codes, learner = np.arange(chunks.n_classes), clone(model)
    factors = labels.class_weights(model.class_weight, model.classes_, codes, chunks.masses)
    if earlier is not None:
        labels.require_same_classes(earlier.classes_, model.classes_)
        learner.__dict__ = vars(earlier) | {"classes_": codes}
        vars(learner).pop("feature_names_in_", None)
    learner.set_params(class_weight=dict(enumerate(factors)), tol=None, n_jobs=1, verbose=0)
    nothing = np.zeros((1, chunks.shape[1]), chunks.dtype)
    learner.set_params(random_state=random.randint(2**31 - 1))
    learner.partial_fit(nothing, [0], classes=codes, sample_weight=[0])
    return _with_curves(learner, earlier)


def _with_curves(model: Any, source: Any) -> Any:
    """A copy with the curves of `source`, or with empty ones."""
    model = copy.copy(model)
    for name in vars(model).keys() & {"loss_curve_", "mistake_curve_"}:
        setattr(model, name, list(getattr(source, name, [])))
    return model


def _go_on(model: Any, seed: int, part: Part) -> Any:
    model = copy.copy(model).set_params(random_state=seed)
    return model.partial_fit(part.X, part.codes, sample_weight=part.weights)


def _run_epoch(start: Any, chunks: Chunks, orders: list[Array], random: Any) -> Any:
    ends = [shared(_with_curves(start, None))] * len(orders)
    for shard, order in enumerate(orders):
        for at in order:
            ends[shard] = chunks.task(at, _go_on, ends[shard], random.randint(2**31 - 1))
    copies, counts = compute(*ends), chunks.counts
    shares = np.array([counts[order].sum() for order in orders]) / counts.sum()
    mixed = _with_curves(copies[0], start)
    losses = np.concatenate([own.loss_curve_ for own in copies])
    mixed.loss_curve_.append(float(np.average(losses, weights=counts[np.concatenate(orders)])))
    mixed.t_ = start.t_ + sum(own.t_ - start.t_ for own in copies)
    (_mix_units if isinstance(start, Perceptron) else _mix_networks)(mixed, start, copies, shares)
    return mixed


def _blend(items: Sequence[Any], factors: Any) -> Any:
    """Σ factor × item, for arrays and for lists and named tuples of them."""
    if isinstance(first := items[0], np.ndarray):
        return np.einsum("i,i...", factors, items).astype(first.dtype)
    parts = [_blend(own, factors) for own in zip(*items, strict=True)]
    return first._make(parts) if hasattr(first, "_make") else type(first)(parts)


def _mix_units(mixed: Any, start: Any, copies: Sequence[Any], shares: Array) -> None:
    mixed.mistake_curve_.append(sum(sum(own.mistake_curve_) for own in copies))
    mixed._seen = np.any([own._seen for own in copies], axis=0)
    mixed._longest_row = max(own._longest_row for own in copies)
    if not mixed.average:
        mixed.coef_, mixed.intercept_ = _blend(
            [(own.coef_, own.intercept_) for own in copies], shares
        )
        return
    # Each copy's sums began as the start's, which must count once.
    added = _blend(
        [own._average for own in (*copies, start)], [1] * len(copies) + [1 - len(copies)]
    )
    mixed._average = added._replace(last=_blend([own._average.last for own in copies], shares))
    mixed.coef_, mixed.intercept_ = mixed._average.mean()


def _mix_networks(mixed: Any, start: Any, copies: Sequence[Any], shares: Array) -> None:
    parts = [(own.coefs_, own.intercepts_, own._memory.moments) for own in copies]
    mixed.coefs_, mixed.intercepts_, moments = _blend(parts, shares)
    mixed._memory = mixed._memory._replace(moments=moments)
    for own in copies[1:]:
        seen, n_rows, weight = own._tally
        added = n_rows - start._tally.n_rows, weight - start._tally.weight
        mixed._tally = Tally(*merge(mixed._tally, (seen, *added)))
