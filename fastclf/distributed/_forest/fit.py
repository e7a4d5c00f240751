"""The set-up of a forest on a cluster. The workers' memory picks the route, but not the model."""

import contextlib
import math

import numpy as np

from ..._base import labels
from ..._base.progress import Advance, progress
from ..._base.weights import require_some_weight
from ..._core.jit import Array
from ...tree._bootstrap import Bootstrap, count_of_draws
from ...tree._forest import Forest
from .._source import DaskSource
from .memory import Room
from .sampled import grow_on_samples
from .whole import whole_rows

_MARGIN = 0.9  # which keeps an advised size valid, though the free memory changes a little


def fit_forest(model: Forest, source: DaskSource, earlier: Forest) -> None:
    """Do what the own `fit` of `earlier` does, to its clone `model`."""
    is_warm = earlier.warm_start and hasattr(earlier, "_trees")
    if is_warm:
        _take_over(model, earlier)
    seeds, room = model._new_seeds(len(model._trees.seeds) if is_warm else 0), Room.of(source)
    if source.shape[0] > room.most_rows:
        _fit_on_samples(model, source, room, seeds, is_warm)
        return
    with whole_rows(source, needs_order=bool(model.oob_score)) as rows:
        block = rows.labels
        factors = model._class_factors(block.codes, block.weights)
        block = block._replace(weights=block.weights * factors[block.codes])
        require_some_weight(block.weights)
        if len(seeds):
            recipe = model._recipe(block, len(seeds))
            with _bar(model, source, seeds) as advance:
                grown = rows.grow(recipe, factors, seeds, advance)
            model._keep(grown, seeds, recipe.bootstrap, is_warm)
        if model.oob_score:
            model._score_out_of_bag(block, rows.votes(model._trees, model._bootstraps))


def _fit_on_samples(
    model: Forest, source: DaskSource, room: Room, seeds: Array, is_warm: bool
) -> None:
    factors = model._class_factors(np.arange(source.n_classes), source.weight_sums)
    source = source.reweighted(factors)
    require_some_weight(source.weight_sums)
    n_rows, total = source.shape[0], float(source.weight_sums.sum())
    n_draws = count_of_draws(model.max_samples, source.n_weighted, total)
    _require_samples_that_fit(model, room, n_rows, n_draws)
    if not len(seeds):
        return
    bootstrap = Bootstrap(len(seeds), n_rows, n_draws, np.empty(0))
    recipe = model._recipe_for(bootstrap, source.n_weighted, n_draws)
    with _bar(model, source, seeds) as advance:
        grown = grow_on_samples(source, recipe, seeds, room.samples_by_task(n_draws), advance)
    # To draw by weight again, the model would have to hold a number for every row.
    is_unweighted = source.max_weight == 1 and total == n_rows
    model._keep(
        grown, seeds, bootstrap if is_unweighted else Bootstrap.unknown(len(seeds)), is_warm
    )


def _require_samples_that_fit(model: Forest, room: Room, n_rows: int, n_draws: int) -> None:
    """Refuse, since a smaller sample than was asked for would tie the model to the cluster."""
    changes = ["bootstrap=True"] * (not model.bootstrap)
    if n_draws > room.most_draws:
        most = int(_MARGIN * room.most_draws)
        if most < 1:
            raise ValueError("The workers have no room to grow a tree. Give them more memory.")
        unit = 10 ** max(0, int(math.log10(most)) - 1)
        changes.append(f"max_samples={most // unit * unit:_}")
    changes += ["oob_score=False"] * bool(model.oob_score)
    if changes:
        raise ValueError(
            f"X has {n_rows:,} rows, and a worker has room to grow trees on {room.most_rows:,}. "
            f"Pass {', '.join(changes)}, and each tree is sent only its own sample of all chunks. "
            "Or give the workers more memory, or fewer threads."
        )


def _take_over(model: Forest, earlier: Forest) -> None:
    """Give `model`, which has met the new rows, the fitted state of `earlier`."""
    labels.require_same_classes(earlier.classes_, model.classes_)
    if model.n_features_in_ != earlier.n_features_in_:
        raise ValueError(
            f"X has {model.n_features_in_} features, but warm_start keeps trees of "
            f"{earlier.n_features_in_}. Pass the same columns, or warm_start=False."
        )
    names = [list(own.feature_names_in_) for own in (model, earlier) if _has_names(own)]
    if names and names[0] != names[-1]:
        raise ValueError(
            "The feature names differ from those of the trees that warm_start keeps. Pass the "
            "same columns in the same order, or warm_start=False."
        )
    model.__dict__ = vars(earlier) | vars(model)


def _has_names(model: Forest) -> bool:
    return hasattr(model, "feature_names_in_")


def _bar(
    model: Forest, source: DaskSource, seeds: Array
) -> contextlib.AbstractContextManager[Advance]:
    return progress(source.is_verbose, type(model).__name__, len(seeds), "trees")
