"""Forests whose trees grow on the samples that scikit-learn draws.

It keeps no sample, and draws one again from its tree's seed: for `estimators_samples_`, for the
out-of-bag score after a warm start, and in libraries that work out confidence intervals.
"""

from typing import Any

import numpy as np

from .. import tree
from .._base.source import Block
from .._core.jit import Array
from ..io._sklearn import private
from ..tree._bootstrap import Bootstrap
from ..tree._ensemble import Recipe
from ..tree._forest import Forest


class _Samples(Bootstrap):
    @property
    def weights(self) -> Array | None:
        return np.diff(self.totals, prepend=0) if len(self.totals) else None

    def write_counts(self, seed: int, out: Array) -> None:
        weights = self.weights
        shares = None if weights is None else weights / weights.sum()
        rows = np.random.RandomState(seed).choice(self.n_rows, self.n_draws, p=shares)
        out[:] = np.bincount(rows, minlength=self.n_rows)


class _Forest(Forest):
    def _recipe(self, block: Block, n_trees: int) -> Recipe:
        recipe = super()._recipe(block, n_trees)
        samples = _Samples(*recipe.bootstrap)
        if samples.weights is not None and not private.forests_draw_by_weight():
            raise ValueError("this version of scikit-learn doesn't draw samples by weight")
        return recipe._replace(bootstrap=samples)


class RandomForestClassifier(_Forest, tree.RandomForestClassifier):
    pass


class ExtraTreesClassifier(_Forest, tree.ExtraTreesClassifier):
    pass


CLASSES = {cls.__name__: cls for cls in (RandomForestClassifier, ExtraTreesClassifier)}


def copy_bootstrap(ours: Any, theirs: Any) -> None:
    """Tell scikit-learn's forest how to draw the samples again."""
    (samples,) = ours._bootstraps
    private.set_bootstrap(theirs, samples.n_rows, samples.n_draws or None, samples.weights)
