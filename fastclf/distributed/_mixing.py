"""Parameter mixing on a cluster, by the rules of `fastclf._base.mixing`.

The rows are first shuffled into blocks. In each epoch, a copy of the model goes through each
shard's blocks with `partial_fit`. All then go on from the copies' mean: a perceptron
once in an epoch, and a network in several `_rounds`.
"""

import contextlib
import copy
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base import labels, mixing
from .._base.progress import progress
from .._base.scaling import measure_columns
from .._base.stopping import Plateau
from .._base.weights import class_weights, require_some_weight
from .._core.jit import Array
from ..linear import Perceptron
from ..neural._outputs import RowCounts
from ..neural._scaling import ColumnScaling
from ._rounds import SEEDS, Blocks, NetworkRounds, SingleRound
from ._shuffle import shuffled
from ._source import DaskSource

# Averaging steadies a perceptron's last weights, but a network needs many steps in each epoch.
_PERCEPTRON_SHARD_ROWS, _NETWORK_SHARD_ROWS = 2_000, 100_000
_MOST_DEFAULT_SHARDS = 64


def fit_by_mixing(model: Any, source: DaskSource, n_shards: int | None, earlier: Any) -> None:
    """Train `model`, from the weights of the `earlier` one if there is one."""
    random = check_random_state(model.random_state)
    is_network, codes = not isinstance(model, Perceptron), np.arange(source.n_classes)
    factors = class_weights(model.class_weight, model.classes_, codes, source.weight_sums)
    if is_network:  # whose class weights only multiply those of the rows
        source, factors = source.reweighted(factors), np.ones(len(codes))
        require_some_weight(source.weight_sums)
    most_shards = source.n_weighted if model.shuffle else int(np.count_nonzero(source.counts))
    n_shards = min(n_shards or _default_shards(model, source.n_weighted), most_shards)
    mixed = _model_for_workers(model, source, factors, earlier, random)
    if is_network:
        _begin_network(mixed, source, is_warm=earlier is not None)
    rounds: SingleRound | NetworkRounds = SingleRound()
    if is_network and n_shards > 1:
        rounds = NetworkRounds(model, source, n_shards, random)
    plateau, n_epochs, has_converged = Plateau(), 0, False
    with (
        _blocks(source, n_shards * rounds.n_rounds, random if model.shuffle else None) as blocks,
        progress(model.verbose, type(model).__name__, model.max_iter, "epochs") as advance,
    ):
        shards = mixing.deal_blocks(blocks.counts, n_shards)
        while n_epochs < model.max_iter and not has_converged:
            orders = [random.permutation(own) if model.shuffle else own for own in shards]
            mixed = rounds.run_epoch(mixed, blocks, orders, random)
            n_epochs += 1
            advance(1, loss=mixed.loss_curve_[-1])
            plateau, has_converged = mixing.end_epoch(mixed, plateau, model.tol, n_epochs)
    # The model keeps its own parameters, classes and column names, and takes all that was learned.
    vars(model).update(vars(mixed) | vars(model), n_iter_=n_epochs)
    if not has_converged and model.tol is not None:
        warnings.warn(
            f"The loss, {model.loss_curve_[-1]:.4g}, hasn't settled after "
            f"max_iter={model.max_iter} epochs. Raise max_iter, or scale X.",
            ConvergenceWarning,
            stacklevel=3,
        )


def _default_shards(model: Any, n_rows: int) -> int:
    least_rows = _PERCEPTRON_SHARD_ROWS if isinstance(model, Perceptron) else _NETWORK_SHARD_ROWS
    return int(np.clip(n_rows // least_rows, 1, _MOST_DEFAULT_SHARDS))


@contextlib.contextmanager
def _blocks(source: DaskSource, multiple: int, random: Any) -> Iterator[Blocks]:
    """Yield shuffled blocks, whose number is a `multiple`. Without `random`, yield the chunks."""
    if random is None:
        yield source
        return
    # No block is much larger than a chunk.
    n_blocks = multiple * math.ceil(np.count_nonzero(source.counts) / multiple)
    with shuffled(source, n_blocks, random.randint(SEEDS)) as blocks:
        yield blocks


def _model_for_workers(
    model: Any, source: DaskSource, factors: Array, earlier: Any, random: Any
) -> Any:
    """Copy `model` with its first weights, to take blocks: class codes, and unnamed columns."""
    codes = np.arange(source.n_classes)
    if earlier is None:
        learner = clone(model)
    else:
        labels.require_same_classes(earlier.classes_, model.classes_)
        learner = copy.copy(earlier)
        learner.classes_ = codes
        if hasattr(learner, "feature_names_in_"):
            del learner.feature_names_in_
    learner.set_params(class_weight=dict(enumerate(factors)), tol=None, n_jobs=1, verbose=0)
    learner.set_params(random_state=random.randint(SEEDS))
    # A row without weight teaches nothing, but makes the model draw its first weights.
    blank = np.zeros((1, source.shape[1]), source.dtype)
    learner.partial_fit(blank, [0], classes=codes, sample_weight=[0])
    return mixing.with_curves(learner, earlier)


def _begin_network(network: Any, source: DaskSource, *, is_warm: bool) -> None:
    """Choose the columns' scaling from all rows, as `fit` does, and not from a shard's first."""
    scaling = None
    if network._standardize:
        scaling = ColumnScaling.for_columns(source.reduce(measure_columns), network._standardize)
    network._reset_solver()
    network._adopt(scaling, keeps_scores=is_warm)
    # One that has met rows chooses no more. Their mean weight is also the unit of every block's.
    sums = source.weight_sums
    network._row_counts = RowCounts(sums > 0, source.n_weighted, float(sums.sum()))
